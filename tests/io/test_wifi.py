"""Captures are built here, bit by bit, from known values."""

import struct
import sys

import csiread
import numpy as np
import pytest

from cpmamba import read
from cpmamba.csi import Grid

WRAPPING = (2**32 - 1500 + np.array([0, 1000, 2000, 4000])) % 2**32
SECONDS = [[0, 0.001, 0.002, 0.004]]


def draw(*shape, limit=100):
    parts = np.random.default_rng(shape).integers(-limit, limit, (*shape, 2))
    return parts.astype("f8").view("c16")[..., 0]


def pack_bits(fields, size):
    """Join (value, width) pairs, lowest bit first."""
    number = 0
    for value, width in reversed(fields):
        number = number << width | int(value) % (1 << width)
    return number.to_bytes(size, "little")


def intel_packet(time, values, order):
    """`values` are [tone, chain, stream], and chain i was on antenna `order[i]`."""
    _, antennas, streams = values.shape
    fields = []
    for tone in values:
        fields += [(0, 3), *((part, 8) for v in tone.ravel() for part in (v.real, v.imag))]
    size, selection = 60 * antennas * streams + 12, sum(a << 2 * i for i, a in enumerate(order))
    header = (0xBB, time, antennas, streams, 30, 32, 28, -90, 20 + time % 7, selection, size, 0x101)
    record = struct.pack("<BI4x5BbBBHH", *header) + pack_bits(fields, size)
    return struct.pack(">H", len(record)) + record


def test_intel(tmp_path):
    values, path = draw(4, 30, 2, 2), tmp_path / "a.dat"
    packets = [intel_packet(*each, (2, 0)) for each in zip(WRAPPING, values, strict=True)]
    path.write_bytes(b"".join(packets))
    peer = csiread.Intel(str(path), 3, 3, if_report=False)
    peer.read()
    scaled = peer.get_scaled_csi()[:, :, [0, 2], :2]
    gain = scaled[:, :1, :1, :1] / values[:, :1, 1:, :1]
    wanted = (gain * values[:, :, ::-1]).transpose(0, 3, 2, 1).reshape(1, 4, 4, 30)

    frame = struct.pack(">HB", 2001, 0xC1) + bytes(2000)  # longer than csiread's buffer
    other = intel_packet(5, draw(30, 3, 1), (0, 1, 2))
    path.write_bytes(b"".join([frame, *packets[:2], other, *packets[2:], other[:50]]))
    found = read(path)
    np.testing.assert_allclose(found, wanted, rtol=1e-6)
    np.testing.assert_allclose(found.timestamps_s, SECONDS)
    assert found.grid == Grid(spacing_hz=625e3, user_antennas=2)
    assert found.origin == {
        "measured": True,
        "layout": "intel5300",
        "cut_short": True,
        "packets_left_out": 1,
    }


@pytest.mark.parametrize(("lead", "order", "tones"), [(b"", "<", 56), (b"\xff", ">", 114)])
def test_atheros(tmp_path, lead, order, tones):
    values, content = draw(4, tones, 3, 2, limit=500), lead
    size = -(-tones * 6 * 20 // 32) * 4
    for time, packet in zip(WRAPPING, values, strict=True):
        fields = [(part, 10) for v in packet.ravel() for part in (v.imag, v.real)]
        content += struct.pack(order + "HQHH4xBBB4xH", 28 + size, time, size, 2437, tones, 3, 2, 3)
        content += pack_bits(fields, size) + b"abc"
    (tmp_path / "a.dat").write_bytes(content)
    found = read(tmp_path / "a.dat", layout="atheros")
    reach = found.shape[3] // 2
    sounded = abs(np.arange(-reach, reach + 1)) >= (1 if tones == 56 else 2)
    wanted = values.transpose(0, 3, 2, 1).reshape(1, 4, 6, tones)
    np.testing.assert_array_equal(np.asarray(found)[..., sounded], wanted)
    assert not np.asarray(found)[..., ~sounded].any()
    np.testing.assert_allclose(found.timestamps_s, SECONDS)
    assert found.grid == Grid(carrier_hz=2.437e9, spacing_hz=312500, user_antennas=2)
    with pytest.raises(ValueError, match="atheros"):
        read(tmp_path / "a.dat")


@pytest.mark.parametrize("magic", [b"\x11\x11\x11\x11", b"\x11\x11\xc4\x88"])
def test_nexmon(tmp_path, magic):
    values = draw(4, 2, 128, limit=2000)

    def packet(frame, core, sender=b"sender"):
        header = bytes(6) + b"NEXMON" + bytes(30) + magic + sender
        body = header + struct.pack("<HBBHH", frame, 0, core, 0xD826, 0x65)
        body += values[frame, core].view("f8").astype("<i2").tobytes()
        return struct.pack("<4I", 7, round(SECONDS[0][frame] * 1e6), len(body), len(body)) + body

    packets = [packet(frame, core) for frame in range(4) for core in (1, 0)]
    packets[4:4] = [packet(1, 0, b"others")]
    content = struct.pack("<IHH4I", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1) + packet(3, 0)
    (tmp_path / "a.pcap").write_bytes(content + b"".join(packets))
    found = read(tmp_path / "a.pcap", layout="nexmon-43455c0")
    tones = np.arange(-58, 59)
    np.testing.assert_array_equal(found, [values[..., tones] * (abs(tones) > 1)])
    np.testing.assert_allclose(found.timestamps_s, SECONDS)
    assert (found.grid.carrier_hz, found.origin["packets_left_out"]) == (5.19e9, 2)


@pytest.mark.parametrize("secondary", [0, 1])
def test_esp32(tmp_path, secondary):
    values, lines = draw(4, 64), ["booting", "type,role,mac"]
    for time, frame in zip(WRAPPING, values, strict=True):
        pairs = " ".join(f"{v.imag:.0f} {v.real:.0f}" for v in frame)
        fields = ["CSI_DATA", "AP", "a:b", *[0] * 13, 6, secondary, time, *[0] * 5, 128]
        lines.append(",".join(map(str, fields)) + f",[{pairs} ]")
    (tmp_path / "a.csv").write_text("\r\n".join([*lines, lines[-1][:-30]]))
    found = read(tmp_path / "a.csv", layout="esp32")
    tones = np.arange(-26, 27)
    valid = (tones != 0) & ((tones != 1) | bool(secondary))
    np.testing.assert_array_equal(found, [values[:, None, tones + 32 * secondary] * valid])
    np.testing.assert_allclose(found.timestamps_s, SECONDS)


@pytest.mark.parametrize("layout", ["intel5300", "atheros", "nexmon-4358", "esp32"])
def test_other_bytes_are_no_capture(tmp_path, layout):
    for content in (np.random.default_rng(0).bytes(300_000), bytes(5000), b"\xbb" * 99_999, b"x"):
        (tmp_path / "a.dat").write_bytes(content)
        with pytest.raises(ValueError, match=r"not a (capture|pcap)"):
            read(tmp_path / "a.dat", layout=layout)


def test_the_missing_extra_names_itself(tmp_path, monkeypatch):
    (tmp_path / "a.dat").write_bytes(intel_packet(0, draw(30, 1, 1), (0,)))
    monkeypatch.setitem(sys.modules, "csiread", None)
    with pytest.raises(ValueError, match="wifi extra"):
        read(tmp_path / "a.dat")
