import subprocess
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import h5py
import hdf5storage
import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st

from cpmamba import io
from cpmamba.csi import CSI, Grid
from cpmamba.io import parts
from cpmamba.io.axes import STANDARD

SUFFIXES = [".h5", ".mat", ".npy", ".npz"]
FIXTURES = Path(__file__).parents[1] / "fixtures" / "data"


def values(shape=(7, 6, 2, 5)):
    return np.random.default_rng(0).normal(size=(*shape, 2)).astype("f4").view("c8")[..., 0]


def whole(band):
    return band[np.arange(band.shape[0]), slice(None)]


@pytest.fixture
def data():
    grid = Grid(carrier_hz=2.4e9, interval_s=5e-4, array=(1, 1, 2))
    facts = {"speed_kmh": np.arange(7.0), "track": np.array(list("aabbcéé"))}
    return CSI(values(), grid, values((7, 4, 2, 3)), -5, facts, {"preset": "paper", "seed": 3})


def assert_same(found, data):
    np.testing.assert_array_equal(found, data)
    np.testing.assert_array_equal(whole(found.target), whole(data.target))
    np.testing.assert_equal(dict(found.facts), dict(data.facts))
    assert (found.grid, found.origin) == (data.grid, data.origin)
    assert found.subcarrier_offset == data.subcarrier_offset
    np.testing.assert_equal(found.timestamps_s, data.timestamps_s)
    np.testing.assert_equal(*(d.mask if d.mask is None else whole(d.mask) for d in (found, data)))


@pytest.fixture
def sounded(data):
    times = np.random.default_rng(1).uniform(1e-3, 2e-3, (7, 6)).cumsum(1)
    return replace(data, mask=values().real > -1, timestamps_s=times)


@pytest.mark.parametrize("name", ["a.h5", "a.npz", "a.mat", "large.mat", "A.H5", "A.NPZ"])
@pytest.mark.parametrize("samples", [1, 5, 6, 7])
def test_everything_survives_a_round_trip(tmp_path, data, sounded, name, samples, monkeypatch):
    if name == "large.mat":
        monkeypatch.setattr(io.mat, "VERSION_5_BYTES", 0)
    for wanted in (data[:samples], sounded[:samples]):
        io.write(tmp_path / name, wanted, overwrite=True)
        assert_same(io.read(tmp_path / name), wanted)


@pytest.mark.parametrize("load", [scipy.io.loadmat, hdf5storage.loadmat])
def test_other_matlab_readers_see_the_standard_axes(tmp_path, sounded, load, monkeypatch):
    if load is hdf5storage.loadmat:
        monkeypatch.setattr(io.mat, "VERSION_5_BYTES", 0)
        monkeypatch.setattr(io.bands, "BLOCK_VALUES", 45)
    io.write(tmp_path / "a.mat", sounded)
    assert (tmp_path / "a.mat").read_bytes().startswith(b"MATLAB 7.3") == (
        load is hdf5storage.loadmat
    )
    found = load(str(tmp_path / "a.mat"))
    np.testing.assert_array_equal(found["csi"], values())
    np.testing.assert_array_equal(found["mask"], values().real > -1)
    np.testing.assert_array_equal(found["timestamps_s"], sounded.timestamps_s)
    assert found["subcarrier_offset"] == -5
    assert "".join(found["csi_axes"].ravel()) == "sample time antenna subcarrier"


def test_a_mat_file_survives_matlab_dropping_its_last_axes(tmp_path):
    csi = values((3, 4, 1, 1))
    scipy.io.savemat(tmp_path / "a.mat", {"csi": csi[..., 0, 0], "csi_axes": " ".join(STANDARD)})
    np.testing.assert_array_equal(io.read(tmp_path / "a.mat"), csi)


def test_npy_shows_lost_frames_as_zeros_and_refuses_a_mask(tmp_path, sounded):
    io.write(tmp_path / "a.npy", CSI(values(), timestamps_s=np.array([0, 1, 2, 4, 5, 6]) * 1e-3))
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), np.insert(values(), 3, 0, axis=1))
    with pytest.raises(ValueError, match="mask"):
        io.write(tmp_path / "b.npy", sounded)
    assert [path.name for path in tmp_path.iterdir()] == ["a.npy"]


@pytest.mark.parametrize("name", ["v1.h5", "v1.npz", "v2.h5", "v2.npz", "v2.mat", "v2-7.3.mat"])
def test_every_format_version_still_opens(name):
    count = np.arange(48).reshape(2, 3, 2, 4)
    grid = Grid(carrier_hz=2.4e9, spacing_hz=180e3, interval_s=5e-4, array=(1, 1, 2))
    facts = {"speed_kmh": np.array([10.0, 20.0]), "track": np.array(["a", "é"])}
    origin = {"preset": "none", "seed": 3}
    wanted = CSI(count - 2j * count, grid, 1j * count[:, 1:], 4, facts, origin)
    if name.startswith("v2"):
        times = np.array([[0, 0.5, 1.5], [2, 2.5, 3]]) * 1e-3
        wanted = replace(wanted, mask=count % 3 > 0, timestamps_s=times)
    assert_same(io.read(FIXTURES / name), wanted)


def test_h5_has_the_lowest_version_that_holds_the_data(tmp_path, data, sounded):
    for version, written in [(1, data), (2, sounded), (2, replace(sounded, mask=None))]:
        io.write(tmp_path / "a.h5", written, overwrite=True)
        with h5py.File(tmp_path / "a.h5") as root:
            assert root.attrs["version"] == version


def test_old_facts_may_have_the_names_of_mask_and_timestamps(tmp_path):
    facts = {"mask": np.arange(7), "timestamps_s": np.arange(7.0)}
    np.savez(tmp_path / "a.npz", csi=values(), **facts)
    np.testing.assert_equal(dict(io.read(tmp_path / "a.npz").facts), facts)


def test_numpy_and_h5py_read_what_we_write(tmp_path, data, monkeypatch):
    monkeypatch.setattr(io.bands, "BLOCK_VALUES", 45)  # splits each sample in time
    for suffix in SUFFIXES:
        io.write(tmp_path / f"a{suffix}", data)
    with np.load(tmp_path / "a.npz") as archive, h5py.File(tmp_path / "a.h5") as root:
        for stored in (np.load(tmp_path / "a.npy"), archive["csi"], root["observed"]):
            np.testing.assert_array_equal(stored, values())


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    shape=st.tuples(*[st.integers(1, 5)] * 4),
    dtype=st.sampled_from(["<c8", ">c8", "<c16", ">c16"]),
    order=st.sampled_from("CF"),
    save=st.sampled_from([np.save, np.savez, np.savez_compressed]),
)
def test_any_numpy_storage_is_read(tmp_path_factory, shape, dtype, order, save):
    path = tmp_path_factory.mktemp("numpy") / ("a.npy" if save is np.save else "a.npz")
    save(path, values(shape).astype(dtype, order=order))
    found = io.read(path)
    rows = np.array([shape[0] - 1, 0, 0])
    np.testing.assert_array_equal(found.observed[rows, slice(1, 3)], values(shape)[rows, 1:3])
    assert np.asarray(found).dtype == np.complex64


def test_an_npz_gives_its_grid_and_facts(tmp_path):
    np.savez(tmp_path / "a.npz", csi=values(), speed_kmh=30, spacing_hz=180e3, tones=np.arange(5))
    found = io.read(tmp_path / "a.npz")
    assert found.grid == Grid(spacing_hz=180e3)
    np.testing.assert_equal(dict(found.facts), {"speed_kmh": np.full(7, 30)})


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_data_set_outlives_its_file(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    io.write(path, values())
    found = io.read(path)
    with pytest.raises(ValueError, match="overwrite"):
        io.write(path, found)
    io.write(path, found[:2], overwrite=True)
    np.testing.assert_array_equal(io.read(path), values()[:2])
    np.testing.assert_array_equal(found, values())


def test_a_file_cut_short_after_opening_is_an_error(tmp_path):
    np.save(tmp_path / "a.npy", values())
    found = io.read(tmp_path / "a.npy")
    np.save(tmp_path / "a.npy", values()[:1])
    with pytest.raises(ValueError, match="truncated"):
        np.asarray(found)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_writing_and_opening_need_little_memory(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(io.bands, "BLOCK_VALUES", 1 << 14)
    monkeypatch.setattr(io.mat, "VERSION_5_BYTES", 1 << 17)
    large = np.broadcast_to(np.complex64(1j), (64, 16, 32, 32))
    tracemalloc.start()
    io.write(tmp_path / f"a{suffix}", large)
    assert np.asarray(io.read(tmp_path / f"a{suffix}")[63]).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large.nbytes / 4


def test_batches_join_into_one_file(tmp_path, sounded):
    for write, name in [(io.write_batches, "a.h5"), (io.write_staged, "a.mat")]:
        write(tmp_path / name, iter([sounded[:3], sounded[3:4], sounded[4:]]), 7)
        assert_same(io.read(tmp_path / name), sounded)
    assert len(list(tmp_path.iterdir())) == 2


def test_batches_that_do_not_fit_leave_no_file(tmp_path, data):
    for batches, cause in [
        ([], "0 of the 7"),
        ([data[:3]], "3 of the 7"),
        ([data, data], "more than"),
        ([data[:3], replace(data[3:], grid=Grid())], "grid"),
    ]:
        with pytest.raises(ValueError, match=cause):
            io.write_batches(tmp_path / "a.h5", batches, 7)
    assert not list(tmp_path.iterdir())


def assert_refused(path, cause):
    with pytest.raises(ValueError, match=f"{path.name}: .*({cause})") as refusal:
        io.read(path)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_missing_empty_truncated_and_foreign_files_are_refused(tmp_path, data, suffix):
    path = tmp_path / f"a{suffix}"
    assert_refused(path, "does not exist")
    io.write(path, data)
    stored = path.read_bytes()
    for content, cause in [
        (b"", "empty"),
        (b"time,antenna\n1,2\n", "not a"),
        (stored[:-9], "truncated"),
        (stored[: len(stored) // 2], "truncated"),
        (stored[:20], "truncated"),
    ]:
        path.write_bytes(content)
        assert_refused(path, cause)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"h": np.ones((2, 3, 4, 5))}, "complex"),
        ({"h": values((3, 4, 5))}, '--axes "time antenna subcarrier"'),
        ({"h": np.array([{}])}, "pickled"),
        ({"csi": values(), "notes": np.array([{}])}, "pickled"),
        ({"up": values(), "down": values()}, "holds up .* down .*--variable"),
        ({"csi": values(), "speed_kmh": np.ones(3)}, "one value for each"),
        ({"csi": values(), "carrier_hz": -1}, "carrier_hz"),
    ],
)
def test_wrong_contents_are_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    assert_refused(tmp_path / "a.npz", cause)


def test_newer_versions_are_refused(tmp_path, data):
    io.write(tmp_path / "a.h5", data)
    with h5py.File(tmp_path / "a.h5", "r+") as root:
        root.attrs["version"] = 3
    np.savez(tmp_path / "a.npz", csi=values(), cpmamba_version=3)
    scipy.io.savemat(tmp_path / "a.mat", {"csi": values(), "cpmamba_version": 3.0})
    for path in tmp_path.iterdir():
        assert_refused(path, "version 3 is newer than 2; upgrade")


@pytest.mark.parametrize("name", ["observed", "target", "facts", "facts/speed_kmh"])
def test_links_to_other_files_are_not_followed(tmp_path, data, name):
    io.write(path := tmp_path / "a.h5", data)
    io.write(tmp_path / "other.h5", data)
    with h5py.File(path, "r+") as root:
        del root[name]
        root[name] = h5py.ExternalLink(str(tmp_path / "other.h5"), name)
    assert_refused(path, "link")


def test_io_imports_no_torch():
    code = "import sys, cpmamba.io; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_other_arrays_with_our_names_do_not_stop_a_file(tmp_path):
    csi = values((1, 6, 2, 3))
    others = {"track": np.ones((3, 6)), "speed_kmh": np.ones(6), "array": [0.5, 0.5, 0.1]}
    others |= {"origin": "{lab}", "mask": [], "timestamps_s": [], "carrier_hz": 0}
    scipy.io.savemat(tmp_path / "a.mat", {"H": csi, **others})
    found = io.read(tmp_path / "a.mat", axes="sample time antenna subcarrier", carrier_hz=2e9)
    np.testing.assert_array_equal(found, csi)
    assert (found.grid, found.facts, found.origin) == (Grid(carrier_hz=2e9), {}, {})


@pytest.mark.parametrize(
    ("suffix", "names"),
    [
        (".h5", ["day", "noise floor", "timestamps"]),
        (".npz", ["day", "noise floor", "fact_timestamps"]),
        (".mat", ["day", "noise_floor", "fact_timestamps"]),
    ],
)
def test_every_fact_that_is_read_can_be_written(tmp_path, suffix, names):
    days = np.arange("2020-01-01", "2020-01-08", dtype="M8[D]")
    facts = {"day": days, "noise floor": np.arange(7), "timestamps": np.arange(7.0)}
    np.savez(tmp_path / "a.npz", csi=values(), **facts)
    io.write(tmp_path / f"b{suffix}", io.read(tmp_path / "a.npz"))
    found = io.read(tmp_path / f"b{suffix}").facts
    for name, own in zip(names, facts.values(), strict=True):
        np.testing.assert_array_equal(found[name].astype(own.dtype), own)


def test_our_own_mask_and_timestamps_can_be_left_unread(tmp_path, sounded):
    io.write(tmp_path / "a.h5", sounded)
    untimed, unmasked = (io.read(tmp_path / "a.h5", **{key: ""}) for key in ("timestamps", "mask"))
    assert untimed.timestamps_s is None and untimed.mask is not None
    assert unmasked.mask is None and unmasked.timestamps_s is not None


def test_a_target_band_is_zero_where_it_was_not_sounded():
    csi, mask = values((2, 3, 1, 4)), np.array([1, 1, 0, 1])
    target = parts.bands(CSI(csi, mask=mask), (0, 2), 2).target
    np.testing.assert_array_equal(target[np.arange(2), slice(None)], (csi * mask)[..., 2:])
