import contextlib
import pickle
import struct
import zipfile
import zlib
from fractions import Fraction

import h5py
import numpy as np
import pytest
import scipy.io
import torch

from cpmamba import io, read

CSI = (np.arange(120).reshape(2, 3, 4, 5) * (1 + 2j)).astype(np.complex64)
AXES = "sample time antenna subcarrier"


def assert_refused(path, cause, **options):
    with pytest.raises(ValueError, match=cause) as refusal:
        read(path, **options)
    assert "\n" not in str(refusal.value)


def test_unnamed_axes_are_never_guessed(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"csi": CSI})
    torch.save(torch.from_numpy(CSI), tmp_path / "a.pt")
    with h5py.File(tmp_path / "a.h5", "w") as root:
        root["csi"] = CSI
    for path in tmp_path.iterdir():
        assert_refused(path, f'ambiguous; add --axes "{AXES}".*--layout .*quadriga')
        np.testing.assert_array_equal(read(path, axes=AXES), CSI)
    np.save(tmp_path / "a.npy", np.ones((3, 4, 5, 2)))
    assert_refused(tmp_path / "a.npy", '--axes "time antenna subcarrier complex"')


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"layout": "siona"}, "did you mean 'sionna'"),
        ({"layout": "sionna"}, "4 axes .* not the 7"),
        ({"layout": "wifo", "axes": AXES}, "not both"),
        ({"axes": "sample tim antenna subcarrier"}, "did you mean 'time'"),
        ({"axes": "time time antenna subcarrier"}, "only one"),
        ({"axes": "sample time antenna complex"}, "real numbers"),
        ({"axes": "sample time antenna complex", "variable": "real"}, "length 2, not 5"),
        ({"variable": "G"}, "no array 'G', but holds csi"),
        ({"variable": "real", "axes": AXES}, "must be complex"),
        ({"mask": "real"}, "only true"),
        ({"mask": "short"}, "mask short needs"),
        ({"timestamps": "short"}, "each of 3 frames"),
        ({"timestamps": "short:h"}, "unit"),
        ({"interval_s": 0}, "interval_s"),
        ({"shape": "2,3,4,5", "dtype": "int16"}, "only with raw"),
        ({"layout": "atheros"}, "not a capture"),
    ],
)
def test_options_that_do_not_fit(tmp_path, options, cause):
    np.savez(tmp_path / "a.npz", csi=CSI, real=CSI.real, short=np.ones(7))
    with pytest.raises(ValueError, match=cause):
        whole = np.arange(2), slice(None)
        read(tmp_path / "a.npz", **options).mask[whole]


def test_our_own_files_take_no_axes(tmp_path):
    io.write(tmp_path / "a.h5", CSI)
    assert_refused(tmp_path / "a.h5", "leave out --axes", axes=AXES)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "--shape and --dtype"),
        ({"shape": "2,3,4,5"}, "go together"),
        ({"shape": "1,3,4,5", "dtype": "complex64"}, "960 bytes do not fit"),
        ({"shape": "-1,7,1,1", "dtype": "complex64"}, "a multiple of 56"),
        ({"shape": "-1,-1,4,5", "dtype": "complex64"}, "at most one -1"),
        ({"shape": "6,4,5", "dtype": "complex64"}, "ambiguous"),
        ({"shape": "-1,3,4,5", "dtype": "uint8"}, "unsigned"),
        ({"shape": "-1,3,4,5", "dtype": "object"}, "dtype takes"),
    ],
)
def test_raw_iq_must_fit_its_description(tmp_path, options, cause):
    CSI.tofile(tmp_path / "a.bin")
    assert_refused(tmp_path / "a.bin", cause, **options)


def test_pickled_objects_are_not_loaded(tmp_path):
    torch.save({"csi": torch.from_numpy(CSI), "rate": Fraction(1, 2)}, tmp_path / "a.pt")
    assert_refused(tmp_path / "a.pt", "pickled objects", axes=AXES)
    (tmp_path / "a.pt").write_bytes(pickle.dumps(CSI))
    assert_refused(tmp_path / "a.pt", "not a file that torch.save", axes=AXES)


@pytest.mark.parametrize("kind", ["link", "virtual", "storage"])
def test_other_files_are_not_followed(tmp_path, kind):
    io.write(other := tmp_path / "other.h5", CSI)
    with h5py.File(tmp_path / "a.h5", "w") as root:
        if kind == "link":
            root["run/H"] = h5py.ExternalLink(other, "observed")
        elif kind == "virtual":
            layout = h5py.VirtualLayout(CSI.shape, CSI.dtype)
            layout[:] = h5py.VirtualSource(other, "observed", CSI.shape)
            root.create_virtual_dataset("H", layout)
        else:
            root.create_dataset("H", CSI.shape, CSI.dtype, external=[(other, 0, CSI.nbytes)])
    assert_refused(tmp_path / "a.h5", "never followed", axes=AXES)


@pytest.mark.parametrize(
    ("shape", "chunks", "cause"),
    [
        ((10**6, 20, 32, 48), (1, 20, 32, 48), "claim to unpack"),
        ((2 * 10**8, 1, 1, 1), (1024, 1, 1, 1), "limit of 100,000,000 samples"),
        ((1, 1, 1 << 14, 1 << 13), (1, 1, 8, 8), "values in a frame"),
        ((1, 1 << 28, 1, 1), (1, 1 << 28, 1, 1), "bytes in a chunk"),
    ],
)
def test_sizes_past_the_limits(tmp_path, shape, chunks, cause):
    with h5py.File(tmp_path / "a.h5", "w") as root:
        root.create_dataset("H", shape, np.complex64, chunks=chunks, compression="gzip")
    assert_refused(tmp_path / "a.h5", cause, axes=AXES)


def test_groups_that_hold_themselves_end(tmp_path, monkeypatch):
    monkeypatch.setattr(io.limits, "VARIABLES", 100)
    with h5py.File(tmp_path / "a.h5", "w") as root:
        for name in "abc":
            root[name] = root
    assert_refused(tmp_path / "a.h5", "limit of 100 arrays")


def test_compressed_files_are_measured_before_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(io.limits, "UNPACKED_BYTES", 1 << 16)
    zeros = {"csi": np.zeros((16, 16, 16, 64), np.complex64)}
    np.savez_compressed(tmp_path / "a.npz", **zeros)
    scipy.io.savemat(tmp_path / "a.mat", zeros, do_compression=True)
    for path in tmp_path.iterdir():
        assert_refused(path, "claim to unpack", axes=AXES)


def test_headers_that_overstate_the_data(tmp_path):
    np.save(tmp_path / "a.npy", CSI)
    lying = (tmp_path / "a.npy").read_bytes().replace(b"(2, 3, 4, 5), }   ", b"(2000, 3, 4, 5), }")
    (tmp_path / "a.npy").write_bytes(lying)
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(tmp_path / f"{method}.npz", "w", method) as archive:
            archive.writestr("csi.npy", lying)
            archive.writestr("padding", bytes(1 << 20))
    scipy.io.savemat(tmp_path / "a.mat", {"csi": CSI})
    lying = (tmp_path / "a.mat").read_bytes()
    lying = lying.replace(struct.pack("<4i", 2, 3, 4, 5), struct.pack("<4i", 2000, 3, 4, 5))
    (tmp_path / "a.mat").write_bytes(lying)
    for path in tmp_path.iterdir():
        assert_refused(path, "truncated|too short", axes=AXES)


def test_a_variable_that_unpacks_past_its_header_is_stopped(tmp_path):
    scipy.io.savemat(path := tmp_path / "a.mat", {"csi": CSI})
    stored = path.read_bytes()
    packed = zlib.compress(stored[128:] + bytes(1 << 20))
    path.write_bytes(stored[:128] + struct.pack("<II", 15, len(packed)) + packed)
    with pytest.raises(ValueError, match=r"a\.mat: .*longer than its header"):
        np.asarray(read(path, axes=AXES))


@pytest.mark.parametrize("name", ["a.mat", "packed.mat", "a.npz", "a.pt"])
def test_damage_gives_values_or_one_line(tmp_path, name):
    path, rng = tmp_path / name, np.random.default_rng(0)
    if name == "a.pt":
        torch.save({"csi": torch.from_numpy(CSI)}, path)
    elif name == "a.npz":
        np.savez_compressed(path, csi=CSI)
    else:
        scipy.io.savemat(path, {"run": {"csi": CSI, "a": "b"}}, do_compression=name != "a.mat")
    stored = path.read_bytes()
    for length in rng.integers(129, len(stored) - 8, 10):
        path.write_bytes(stored[:length])
        assert_refused(path, "truncated", axes=AXES)
    for place in rng.integers(min(len(stored), 400), size=60):
        path.write_bytes(stored[:place] + rng.bytes(1) + stored[place + 1 :])
        with contextlib.suppress(ValueError):
            assert np.asarray(read(path, axes=AXES)).ndim == 4


def test_unsigned_parts_are_refused_in_any_file(tmp_path):
    pairs = np.ones((2, 3, 4, 5, 2), "u1")
    compound = pairs.view([("re", "u1"), ("im", "u1")])[..., 0]
    np.savez(tmp_path / "a.npz", pairs=pairs, both=compound, i=pairs[..., 0], q=pairs[..., 1])
    for variable, axes in [("pairs", f"{AXES} complex"), ("both", AXES), ("i,q", AXES)]:
        assert_refused(tmp_path / "a.npz", "unsigned", variable=variable, axes=axes)
