"""Every layout in every container, against a loop over single values."""

import itertools
import math
from functools import partial

import h5py
import hdf5storage
import numpy as np
import pytest
import scipy.io
import torch

from cpmamba import io, read
from cpmamba.csi import Grid

# Each axis's role, from the tools' own documents: Sample, Time, User's antenna, Antenna, Carrier.
ROLES = {
    "llm4cp": "SSTCAAA",
    "csi-4cast": "SATC",
    "wifo": "STAC",
    "sionna": "SSUSATC",
    "sionna-uplink": "SSASUTC",
    "quadriga": "UACT",
    "matlab-5g": "CTUA",
    "deepmimo": "SUACT",
}
WORDS = {"S": "sample", "T": "time", "U": "user_antenna", "A": "antenna", "C": "subcarrier"}


def draw(shape, seed=0):
    parts = np.random.default_rng(seed).integers(-99, 100, (*shape, 2))
    return parts.astype("f8").view("c16")[..., 0]


def by_loop(stored, roles):
    """Fold the axes one value at a time."""
    groups = [
        [i for role in own for i, r in enumerate(roles) if r == role]
        for own in ("S", "T", "UA", "C")
    ]
    out = np.zeros([math.prod(stored.shape[i] for i in group) for group in groups], stored.dtype)
    for index in np.ndindex(stored.shape):
        place = [0, 0, 0, 0]
        for axis, group in enumerate(groups):
            for i in group:
                place[axis] = place[axis] * stored.shape[i] + index[i]
        out[tuple(place)] = stored[index]
    return out


def save_h5(path, arrays, compress=False):
    with h5py.File(path, "w", userblock_size=512) as root:
        for name, values in arrays.items():
            chunks = compress and tuple(-(-length // 2) for length in np.shape(values))
            options = {"chunks": chunks, "compression": "gzip"} if chunks else {}
            root.create_dataset(name, data=values, **options)


def save_73(path, arrays, compress=False):
    options = hdf5storage.Options(store_python_metadata=False, matlab_compatible=True)
    options.compress, options.compress_size_threshold = compress, 0
    hdf5storage.writes(arrays, filename=str(path), options=options)


def save_pt(path, arrays):
    torch.save({name: torch.as_tensor(values) for name, values in arrays.items()}, path)


SAVERS = {
    "plain.npz": lambda path, arrays: np.savez(path, **arrays),
    "packed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "plain.h5": save_h5,
    "packed.h5": partial(save_h5, compress=True),
    "plain.mat": scipy.io.savemat,
    "packed.mat": partial(scipy.io.savemat, do_compression=True),
    "plain73.mat": save_73,
    "packed73.mat": partial(save_73, compress=True),
    "a.pt": save_pt,
}


@pytest.fixture
def small_pieces(monkeypatch):
    """Make tiny files take the paths of huge ones."""
    for module, name, value in [
        (io.arrays, "PAGE_BYTES", 64),
        (io.arrays, "MAPPED_BYTES", 2048),
        (io.bands, "PIECE_VALUES", 150),
        (io.bands, "SPARE_VALUES", 20),
        (io.bands, "SPARE_FRAMES", 2),
    ]:
        monkeypatch.setattr(module, name, value)


def assert_reads(band, wanted, seed=0):
    rng = np.random.default_rng(seed)
    assert band.shape == wanted.shape
    frames = wanted.shape[1]
    for part in (slice(rng.integers(frames), None), slice(None), slice(-2, None, -2), slice(1, 1)):
        rows = rng.integers(len(wanted), size=3) if part.start else np.arange(len(wanted))
        np.testing.assert_array_equal(band[rows, part], wanted[rows, part])


@pytest.mark.parametrize("layout", ROLES)
def test_every_layout_in_every_container(tmp_path, layout, small_pieces):
    roles = ROLES[layout]
    lengths = (2, 3, 4, 5, 6) if len(roles) < 7 else (2, 2, 2, 3, 3, 4, 5)
    stored = draw(np.random.default_rng(len(layout)).permutation(lengths[: len(roles)]))
    wanted = by_loop(stored, roles)
    for name, save in SAVERS.items():
        save(tmp_path / name, {"H": stored})
        found = read(tmp_path / name, layout=layout)
        assert_reads(found.observed, wanted)
        assert found.grid.user_antennas == (stored.shape[roles.index("U")] if "U" in roles else 1)
    assert ROLES.keys() == io.layouts.LAYOUTS.keys()


@pytest.mark.parametrize("seed", range(36))
def test_any_axes_with_a_mask_and_timestamps(tmp_path, seed, request):
    if seed % 2:
        request.getfixturevalue("small_pieces")
    rng, (name, save) = np.random.default_rng(seed), list(SAVERS.items())[seed % 9]
    roles = "".join(rng.permutation(["T", "C", *rng.choice(list("SSAAU"), rng.integers(4), False)]))
    shape = rng.permutation([2, 3, 4, 5, 6][: len(roles)])
    stored, words = draw(shape, seed), [WORDS[role] for role in roles]
    varies = rng.random(len(shape)) < 0.8
    mask = (rng.random(np.where(varies, shape, 1)) < 0.5).astype(rng.choice(["?", "u1", "f8"]))
    steps = rng.uniform(1, 2, [n if r in "ST" else 1 for n, r in zip(shape, roles, strict=True)])
    times = steps.cumsum(roles.index("T"))
    arrays = {"H": stored, "mask": mask, "timestamps_ms": times.squeeze()}
    if seed % 4 > 1:
        axis = rng.integers(len(shape) + 1)
        arrays["H"] = np.stack([stored.real, stored.imag], axis).astype(
            rng.choice(["i1", "i2", "f4"])
        )
        words.insert(axis, "complex")
    save(tmp_path / name, arrays)
    found = read(tmp_path / name, axes=" ".join(words), variable="H", interval_s=1e-3)
    assert_reads(found.observed, by_loop(stored, roles), seed)
    assert_reads(found.mask, by_loop(np.broadcast_to(mask > 0, shape), roles), seed)
    np.testing.assert_allclose(found.timestamps_s, by_loop(times, roles)[..., 0, 0] / 1000)
    assert found.grid.interval_s == 1e-3


@pytest.mark.parametrize("fields", [("real", "imag"), ("im", "re"), ("I", "Q"), ("i", "r")])
@pytest.mark.parametrize("name", ["plain.h5", "packed.h5", "plain.npz"])
def test_compounds_are_complex(tmp_path, fields, name):
    wanted = draw((2, 3, 4, 5))
    stored = np.zeros(wanted.shape, [(field, ">i2") for field in fields])
    real, imaginary = fields[::-1] if fields[1] in ("re", "r") else fields
    stored[real], stored[imaginary] = wanted.real, wanted.imag
    SAVERS[name](tmp_path / name, {"H": stored})
    np.testing.assert_array_equal(read(tmp_path / name, layout="wifo"), wanted)


def test_parts_may_be_two_variables(tmp_path):
    wanted = draw((2, 3, 4, 5))
    save_h5(
        tmp_path / "a.h5", {"run/re": wanted.real, "run/im": wanted.imag, "run/spacing_hz": 3e4}
    )
    found = read(tmp_path / "a.h5", variable="run/re,run/im", layout="wifo")
    np.testing.assert_array_equal(found, wanted)
    assert found.grid == Grid(spacing_hz=3e4)


@pytest.mark.parametrize("name", ["plain.mat", "packed.mat", "plain73.mat"])
def test_a_matlab_workspace_with_a_struct(tmp_path, name):
    stored = draw((5, 4, 3))  # its last axis, of one transmit antenna, was dropped
    arrays = {
        "run": {"H": stored, "interval_s": 1e-3, "note": "drive 2"},
        "cells": np.array([1, "a"], object),
        "pilots": draw((1, 5)),
        "origin": np.zeros(3),
        "nothing": np.zeros((0, 0)),
    }
    SAVERS[name](tmp_path / name, arrays)
    for variable in (None, "run.H"):
        found = read(tmp_path / name, layout="matlab-5g", variable=variable)
        np.testing.assert_array_equal(found, by_loop(stored, "CTU"))
        assert found.grid == Grid(interval_s=1e-3, user_antennas=3)


def test_matlab_stores_whole_doubles_in_small_types_and_either_byte_order(tmp_path):
    def element(kind, values):
        content = values if isinstance(values, bytes) else values.tobytes("F")
        return np.array([kind, len(content)], ">u4").tobytes() + content + bytes(-len(content) % 8)

    real, imaginary = np.arange(6).reshape(2, 3), -300 * np.arange(6).reshape(2, 3)
    matrix = element(6, np.array([0x806, 0], ">u4")) + element(5, np.array([2, 3], ">i4"))
    matrix += element(1, b"H") + element(2, real.astype("u1")) + element(3, imaginary.astype(">i2"))
    (tmp_path / "a.mat").write_bytes(b"MATLAB 5.0".ljust(124) + b"\1\0MI" + element(14, matrix))
    wanted = scipy.io.loadmat(tmp_path / "a.mat")["H"]
    found = read(tmp_path / "a.mat", axes="time subcarrier")
    np.testing.assert_array_equal(np.asarray(found)[0, :, 0], wanted)


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_tensors_are_read_as_torch_shows_them(tmp_path):
    base = torch.from_numpy(draw((3, 4, 5, 6)))
    for tensor in (base.conj(), base[1:, :, ::2].transpose(1, 3), base.to(torch.complex32)):
        torch.save({"first": torch.ones(9), "H": tensor, "interval_s": 1e-3}, tmp_path / "a.pt")
        found = read(tmp_path / "a.pt", layout="wifo")
        np.testing.assert_array_equal(found, tensor.to(torch.complex64).numpy(force=True))
        assert found.grid.interval_s == 1e-3
    torch.save(torch.view_as_real(base).bfloat16(), tmp_path / "a.pt")
    found = read(tmp_path / "a.pt", axes="sample time antenna subcarrier complex")
    np.testing.assert_array_equal(found, base)


@pytest.mark.parametrize("dtype", ["int8", ">i2", "float32", "complex64", ">c16"])
def test_raw_iq(tmp_path, dtype):
    wanted, path = draw((2, 3, 4, 5)), tmp_path / "capture.dat"
    (wanted if "c" in dtype else wanted.view("f8")).astype(dtype).tofile(path)
    np.testing.assert_array_equal(read(path, shape=(2, 3, 4, 5), dtype=dtype), wanted)
    found = read(path, shape="-1,4,5", dtype=dtype, axes="time subcarrier antenna")
    np.testing.assert_array_equal(found, by_loop(wanted.reshape(6, 4, 5), "TCA"))


@pytest.mark.parametrize(
    ("layout", "shape", "offset"),
    [("llm4cp", (2, 3, 7, 4, 3, 1, 2), 4), ("csi-4cast", (2, 3, 7, 4), 6)],
)
def test_history_and_futures_are_joined(tmp_path, layout, shape, offset):
    uplink, downlink = draw(shape), draw(shape, 1)[:, :, 5:]
    names = io.layouts.LAYOUTS[layout].parts
    parts = dict(zip(names, [uplink[:, :, :5], uplink[:, :, 5:], downlink], strict=True))
    (folder := tmp_path / "set").mkdir()
    for name, values in parts.items():
        if layout == "llm4cp":
            save_73(folder / f"{name}_test.mat", {f"{name}_test": values})
        else:
            torch.save(torch.from_numpy(values), folder / f"{name}.pt")
    scipy.io.savemat(tmp_path / "all.mat", parts)
    wanted = by_loop(uplink, ROLES[layout])
    for path in (folder, tmp_path / "all.mat"):
        found = read(path)
        assert_reads(found.observed, wanted)
        assert_reads(found.target, by_loop(downlink, ROLES[layout]))
        assert found.subcarrier_offset == offset
    history = next(folder.glob("H_U_his*"))
    np.testing.assert_array_equal(read(history), wanted[:, :5])
    np.testing.assert_array_equal(read(tmp_path / "all.mat", variable=names[0]), wanted[:, :5])
    next(folder.glob("H_U_pre*")).unlink()
    with pytest.raises(ValueError, match=f"{names[1]} is missing"):
        read(folder)


def test_llm4cp_has_the_published_grid_and_speeds(tmp_path):
    for name in ("H_U_his_train", "H_U_his_test"):
        scipy.io.savemat(tmp_path / f"{name}.mat", {name: draw((10, 2, 1, 48, 4, 4, 2))})
    with pytest.raises(ValueError, match=r'2 data sets; add --variable "\*_test" or'):
        read(tmp_path)
    found = read(tmp_path, variable="*_test", carrier_hz=3.5e9)
    assert found.speed_kmh.tolist() == [speed for speed in range(10, 101, 10) for _ in range(2)]
    assert found.grid == Grid(carrier_hz=3.5e9, spacing_hz=180e3, interval_s=5e-4, array=(4, 4, 2))


def test_wifo_is_known_by_its_variable(tmp_path):
    save_73(tmp_path / "X_test.mat", {"X_val": draw((2, 3, 4, 5))})
    np.testing.assert_array_equal(read(tmp_path / "X_test.mat"), draw((2, 3, 4, 5)))


def test_timestamps_need_a_clear_unit(tmp_path):
    path, times = tmp_path / "a.npz", np.array([0, 1000, 3000, 4000])
    for stored, option, wanted in [
        ({"timestamps": times / 1e6}, None, times / 1e6),
        ({"t": times}, "t:us", times / 1e6),
        ({"timestamps": times.astype("M8[us]")}, None, times / 1e6),
    ]:
        np.savez(path, csi=draw((1, 4, 2, 3)), **stored)
        np.testing.assert_allclose(read(path, timestamps=option).timestamps_s, [wanted])
    np.savez(path, csi=draw((1, 4, 2, 3)), timestamps=times)
    with pytest.raises(ValueError, match="--timestamps timestamps:us"):
        read(path)
    assert read(path, timestamps="").timestamps_s is None


def test_interleaved_samples_are_unpacked_once_and_only_when_needed(tmp_path, monkeypatch):
    stored = draw((64, 8, 6, 40))  # as HDF5 shows MATLAB's arrays, with the sample last
    with h5py.File(tmp_path / "a.h5", "w") as root:
        root.create_dataset("H", data=stored, chunks=(4, 1, 3, 20), compression="gzip")
    monkeypatch.setattr(io.bands, "SPARE_VALUES", 1 << 10)
    monkeypatch.setattr(io.bands, "PIECE_VALUES", 1 << 13)
    sizes, fetch = [], h5py.Dataset.__getitem__

    def counted(dataset, box):
        sizes.append((values := fetch(dataset, box)).size)
        return values

    monkeypatch.setattr(h5py.Dataset, "__getitem__", counted)
    found = read(tmp_path / "a.h5", axes="subcarrier antenna time sample")
    assert not sizes
    for sample in itertools.chain(range(20), range(40)):
        np.testing.assert_array_equal(found[sample], stored.T[[sample]])
        assert sum(sizes) in (stored.size // 2, stored.size)
    assert max(sizes) <= 1 << 13
