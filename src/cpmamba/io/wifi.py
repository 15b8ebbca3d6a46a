"""A Wi-Fi capture as one measured sample, whose antenna axis is [sent stream, card's antenna]."""

from array import array
from collections import defaultdict
from typing import Any

import numpy as np

from cpmamba.csi import CSI, Grid
from cpmamba.io.arrays import Array, Box
from cpmamba.io.axes import Axes
from cpmamba.io.bands import SPARE_VALUES
from cpmamba.io.source import Source
from cpmamba.io.wifi_packets import CAPTURES, FramingError, Link

_TIME, _OFFSET, _SIZE, _NUMBER, _STREAM, _ANTENNA = range(6)  # columns of a table of packets
OTHER_KINDS = (
    f"for a Wi-Fi capture add --layout and one of {', '.join(CAPTURES)}, "
    "and for raw I/Q add --shape and --dtype"
)


def read(source: Source, layout: str, path: object) -> CSI:
    """Index the packets of the commonest link. They are decoded when their frames are read."""
    capture, origin = CAPTURES[layout], dict[str, Any](measured=True, layout=layout)
    links: dict[Link, array] = defaultdict(lambda: array("q"))
    file = source.open()
    try:
        for link, time, offset, size, part in capture.packets(file):
            links[link].extend((time % (1 << 62), offset, size, *(part or (-1, 0, 0))))
    except EOFError:
        origin["cut_short"] = True  # as a recorder that was stopped leaves it
    except FramingError:
        if links:
            raise ValueError(f"it is damaged before byte {file.tell():,}") from None
    if not links:
        raise ValueError(f"it is truncated, or not a capture from {layout}; {OTHER_KINDS}")
    link = max(links, key=lambda link: len(links[link]))
    frames = _frames(np.array(links[link]).reshape(-1, 6))
    if left_out := (sum(map(len, links.values())) - frames.size) // 6:
        origin["packets_left_out"] = left_out
    capture.decoder(link)  # a missing extra shows now

    streams, antennas = link.streams * frames.shape[1], link.antennas * frames.shape[2]
    shape = (len(frames), streams, antennas, link.tones)

    def decode(box: Box) -> np.ndarray:
        decoder, wanted = capture.decoder(link), frames[box[0]]
        places = wanted[..., [_OFFSET, _SIZE]].reshape(-1, 2).tolist()
        source.require(max(offset + size for offset, size in places))
        values = np.array([decoder(source.read(*place)) for place in places], np.complex64)
        return values.reshape(-1, *shape[1:])[(slice(None), *box[1:])]

    # Decoding is slow, so the grain is one that a band keeps.
    grain = (2 * SPARE_VALUES // (streams * antennas * link.tones) + 128, *shape[1:])
    axes = Axes(("time", "user_antenna", "antenna", "subcarrier"), shape, path)
    times = frames[:, 0, 0, _TIME]
    steps = np.diff(times) % (1 << 32) if capture.wraps else np.diff(np.maximum.accumulate(times))
    return CSI(
        axes.band(Array(shape, np.dtype(np.complex64), grain, decode)),
        Grid(carrier_hz=link.carrier_hz, spacing_hz=link.spacing_hz, user_antennas=streams),
        origin=origin,
        timestamps_s=np.r_[0, steps.cumsum()] / 1e6,
    )


def _frames(packets: np.ndarray) -> np.ndarray:
    """Group packets as [frame, stream, antenna, column], and leave out frames that lack one."""
    streams, stream = np.unique(packets[:, _STREAM], return_inverse=True)
    antennas, antenna = np.unique(packets[:, _ANTENNA], return_inverse=True)
    parts = len(streams) * len(antennas)
    whole: list[list[int]] = []
    frame: dict[int, int] = {}
    numbers = packets[:, _NUMBER].tolist()
    for row, part in enumerate((stream * len(antennas) + antenna).tolist()):
        if part in frame or numbers[row] != numbers[row - 1]:
            frame = {}
        frame[part] = row
        if len(frame) == parts:
            whole.append([frame[part] for part in range(parts)])
    if not whole:
        raise ValueError(f"no frame has all of its {len(streams)} x {len(antennas)} packets")
    return packets[np.array(whole)].reshape(-1, len(streams), len(antennas), packets.shape[1])
