"""Find the packets in each kind of Wi-Fi capture, and decode one.

csiread's parsers trust the lengths in a file, and a wrong one can crash the interpreter. So the
framing is checked here, and csiread is handed whole packets only.
"""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import IO, Any, NamedTuple

import numpy as np

from cpmamba.extras import require_extra

TONE_HZ = 312_500.0
NEXMON_CHIPS = ("4339", "43455c0", "4358", "4366c0")
# For each size of FFT, the tones that every kind of frame sounds lie this far from the centre.
_SOUNDED = {64: (1, 26), 128: (2, 58), 256: (2, 122)}


class FramingError(Exception):
    """The bytes are not a packet of this kind."""


class Link(NamedTuple):
    """What packets must share to be of one channel."""

    streams: int
    antennas: int
    tones: int  # that `decode` gives
    spacing_hz: float
    carrier_hz: float | None = None
    key: bytes = b""  # the sender's address, or the antennas that an Intel card used


class Packet(NamedTuple):
    link: Link
    microseconds: int
    offset: int  # of the bytes to decode
    size: int
    # Where a frame takes several packets: its sequence number, and this one's stream and antenna.
    part: tuple[int, int, int] | None = None


Decode = Callable[[bytes], np.ndarray]  # gives [stream, antenna, tone]


@dataclass(frozen=True)
class Capture:
    """`packets` raises `EOFError` where the file ends inside one."""

    packets: Callable[[IO[bytes]], Iterator[Packet]]
    decoder: Callable[[Link], Decode]
    wraps: bool = True  # its clock has 32 bits


def _csiread() -> Any:
    require_extra("wifi", "a Wi-Fi capture")
    return import_module("csiread")


def _take(file: IO[bytes], size: int) -> bytes:
    if len(found := file.read(size)) < size:
        raise EOFError
    return found


def _more(file: Any) -> bool:
    return bool(file.peek(1))


def _carrier_hz(channel: int) -> float | None:
    if not channel:
        return None
    return 1e6 * (2484 if channel == 14 else (2407 if channel < 14 else 5000) + 5 * channel)


def _intel_packets(file: IO[bytes]) -> Iterator[Packet]:
    found = False
    while _more(file):
        size, offset = int.from_bytes(_take(file, 2)), file.tell()
        record = _take(file, size)
        if not size or (offset > 1 << 20 and not found):
            raise FramingError
        if record[0] == 0xBB:  # other records hold no CSI
            if size < 21:
                raise FramingError
            found = True
            time, antennas, streams, order, length, rate = struct.unpack_from(
                "<xI4xBB5xBHH", record
            )
            chains = {order >> 2 * chain & 3 for chain in range(min(antennas, 3))}
            needed = 60 * antennas * streams + 12
            if not {antennas, streams} <= {1, 2, 3} or length != needed or size < 21 + needed:
                raise FramingError
            if len(chains - {3}) == antennas:
                spacing_hz = TONE_HZ * (4 if rate & 0x800 else 2)
                link = Link(streams, antennas, 30, spacing_hz, None, bytes(sorted(chains)))
                yield Packet(link, time, offset, size)


def _intel_decoder(link: Link) -> Decode:
    parser = _csiread().Intel(None, nrxnum=3, ntxnum=3)

    def decode(record: bytes) -> np.ndarray:
        parser.pmsg(record + bytes(2))
        parser.get_total_rss()[:] = 0  # csiread adds each packet's power to what this holds
        csi = parser.get_scaled_csi() if parser.csi.any() else parser.csi
        return csi[0, :, :, : link.streams][:, list(link.key)].T

    return decode


def _atheros_packets(file: IO[bytes]) -> Iterator[Packet]:
    # Fields are in the recorder's byte order. Some versions put one byte before them all.
    start = file.read(28).ljust(28, b"\xff")
    for skipped, order in ((0, "<"), (0, ">"), (1, "<"), (1, ">")):
        header = struct.Struct(order + "HQHH4xBBB4xH")
        size, _, length, *_, payload = header.unpack_from(start, skipped)
        if size == 25 + length + payload:
            break
    file.seek(skipped)
    while _more(file):
        size, time, length, mhz, tones, antennas, streams, payload = header.unpack(_take(file, 27))
        if size != 25 + length + payload:
            raise FramingError
        offset = file.tell()
        _take(file, length + payload)
        if not length:
            continue
        fits = tones * antennas * streams * 20 <= 8 * length  # at ten bits a part
        if tones not in (56, 114) or not {antennas, streams} <= {1, 2, 3} or not fits:
            raise FramingError
        link = Link(streams, antennas, {56: 57, 114: 117}[tones], TONE_HZ, mhz * 1e6 or None)
        yield Packet(link, time, offset, length)


def _atheros_decoder(link: Link) -> Decode:
    """The card leaves out the nulls in the middle of the band, which go back in as zeros."""
    tones = {57: 56, 117: 114}[link.tones]
    parser = _csiread().Atheros(None, link.antennas, link.streams, tones=tones)

    def decode(values: bytes) -> np.ndarray:
        header = struct.pack("<8xH6xBBB6x", len(values), tones, link.antennas, link.streams)
        parser.pmsg(header + values + bytes(2))
        return np.insert(parser.csi[0].T, [tones // 2] * (link.tones - tones), 0, axis=2)

    return decode


def _nexmon_packets(file: IO[bytes]) -> Iterator[Packet]:
    magic = file.read(24)[:4]
    order = "<" if magic[2:] == b"\xb2\xa1" else ">"
    if (code := magic[::-1] if order == "<" else magic) not in (b"\xa1\xb2\xc3\xd4", b"\xa1\xb2<M"):
        raise ValueError("it is not a pcap file; editcap -F pcap converts pcapng")
    while _more(file):
        seconds, fraction, size, _ = struct.unpack(order + "4I", _take(file, 16))
        if size > 1 << 18:
            raise FramingError
        offset, record = file.tell(), _take(file, size)
        # Ethernet, IP and UDP headers take 42 bytes, and Nexmon's own 18.
        width = (size - 60) // 256 * 64
        if record[6:12] == b"NEXMON" and width in _SOUNDED:
            sender, number, low, high, channel = struct.unpack_from("<6sHBBB", record, 46)
            link = Link(1, 1, 2 * _SOUNDED[width][1] + 1, TONE_HZ, _carrier_hz(channel), sender)
            time = seconds * 1_000_000 + fraction // (1000 if code.endswith(b"M") else 1)
            part = number, (low | high) >> 3 & 7, (low | high) & 7
            yield Packet(link, time, offset + 42, 18 + 4 * width, part)


def _nexmon_decoder(chip: str, link: Link) -> Decode:
    width = 1 << link.tones.bit_length()
    parser = _csiread().Nexmon(None, chip, width * 20 // 64, if_report=False)

    def decode(record: bytes) -> np.ndarray:
        parser.pmsg(b"\x11" * 4 + record[4:])  # later versions keep other fields in the magic
        return _sounded(np.fft.fftshift(parser.csi[0]))

    return decode


def _sounded(spectrum: np.ndarray) -> np.ndarray:
    """Cut the guard bands off an FFT's tones and zero its centre: they hold arbitrary values."""
    (nearest, furthest), centre = _SOUNDED[len(spectrum)], len(spectrum) // 2
    tones = np.arange(-furthest, furthest + 1)
    return np.where(abs(tones) >= nearest, spectrum[centre + tones], 0)[None, None]


def _esp32_packets(file: IO[bytes]) -> Iterator[Packet]:
    """Lines of the ESP32 CSI Tool, among whatever else came over the serial port."""
    while line := file.readline(1 << 14):
        fields = line.split(b",")
        if fields[0] != b"CSI_DATA" or len(fields) != 26 or not (values := _esp32_values(line)):
            continue
        if len(values) >= 128 and fields[16].isdigit() and fields[18].lstrip(b"-").isdigit():
            link = Link(1, 1, 53, TONE_HZ, _carrier_hz(int(fields[16])), fields[2])
            yield Packet(link, int(fields[18]), file.tell() - len(line), len(line))


def _esp32_values(line: bytes) -> list[int]:
    text, closed, _ = line.rpartition(b"[")[2].partition(b"]")
    try:
        return list(map(int, text.split())) if closed else []
    except ValueError:
        return []


def _esp32_decode(line: bytes) -> np.ndarray:
    """The first 64 pairs, imaginary part first, are the legacy field that every frame has."""
    pairs = np.array(_esp32_values(line)[:128], float).reshape(64, 2)
    pairs[:2] = 0  # a fault of the chip can spoil the first four bytes
    spectrum = pairs[:, 1] + 1j * pairs[:, 0]
    in_fft_order = line.split(b",")[17] == b"0"  # where there is no secondary channel
    return _sounded(np.fft.fftshift(spectrum) if in_fft_order else spectrum)


CAPTURES = {
    "intel5300": Capture(_intel_packets, _intel_decoder),
    "atheros": Capture(_atheros_packets, _atheros_decoder),
    **{
        f"nexmon-{chip}": Capture(_nexmon_packets, partial(_nexmon_decoder, chip), wraps=False)
        for chip in NEXMON_CHIPS
    },
    "esp32": Capture(_esp32_packets, lambda link: _esp32_decode),
}
