import shlex
from pathlib import Path

import numpy as np
import pytest
import scipy.io

import cpmamba
from cpmamba.cli import main, predict


def draw(*shape):
    return np.random.default_rng(0).normal(size=(*shape, 2)).astype("f4").view("c8")[..., 0]


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(shlex.split(line)) == status
        return "".join(capsys.readouterr())

    return run


def test_a_file_with_other_axes_becomes_one_that_needs_no_options(command):
    scipy.io.savemat("a.mat", {"H": draw(8, 5, 3), "G": draw(8, 5, 3)})
    assert "--variable" in command("convert a.mat --out b.h5", 1)
    reading = '--variable H --axes "subcarrier time antenna" --interval-s 1e-3'
    printed = command(
        f"convert a.mat {reading} --subcarriers 1:3 --subcarrier-offset 4 --out b.mat"
    )
    assert printed == "b.mat: 1 x 5 x 3 x 2 [sample, time, antenna, subcarrier]\n"
    found, wanted = cpmamba.read("b.mat"), draw(8, 5, 3).transpose(1, 2, 0)[None]
    np.testing.assert_array_equal(found, wanted[..., 1:3])
    assert found.grid.interval_s == 1e-3
    command("convert b.mat --subcarriers 1:2 --out c.npz")
    np.testing.assert_array_equal(cpmamba.read("c.npz").within(4, 5), wanted[..., 6:7])
    assert "without the target band" in command("convert b.mat --out c.npy")


@pytest.mark.parametrize(("tracks", "sizes"), [(20, [28, 4, 8]), (3, [2, 2, 2])])
def test_splits_share_no_track(command, tracks, sizes):
    values, track = draw(2 * tracks, 3, 1, 2), np.tile(np.arange(tracks), 2)
    np.savez("a.npz", csi=values, track=track, row=np.arange(2 * tracks))
    command("convert a.npz --split --out set")
    parts = [cpmamba.read(f"set/{name}.h5") for name in ("train", "validation", "test")]
    assert [len(part) for part in parts] == sizes
    assert sorted(name for part in parts for name in set(part.tracks)) == list(range(tracks))
    for part in parts:
        np.testing.assert_array_equal(part, values[part.facts["row"]])


def test_one_recording_is_split_in_time(command):
    values, times = draw(1, 200, 1, 2), np.arange(200) / 1000
    np.savez("a.npz", csi=values, timestamps_s=times)
    command("convert a.npz --split --out set")
    for name, frames in {"train": (0, 140), "validation": (140, 160), "test": (160, 200)}.items():
        part = cpmamba.read(f"set/{name}.h5")
        np.testing.assert_array_equal(part, values[:, slice(*frames)])
        np.testing.assert_array_equal(part.timestamps_s[0], times[slice(*frames)])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("convert a.npy --out a.npy", "already exists"),
        ("convert a.npy --out b", "suffix"),
        ("convert a.npy --out b.h5 --split", "folder"),
        ("convert a.npy --out b --split", "too little"),
        ("convert a.npy --out b.h5 --subcarrier-offset 2", "not in one band"),
        ("predict a.npy --out b.mat --model hold", "counting from sample 1: NaN"),
    ],
)
def test_refusals_leave_nothing(command, line, cause, monkeypatch):
    monkeypatch.setattr(predict, "BATCH_VALUES", 1)
    values = draw(2, 3, 4, 5)
    values[1, 2, 0, 0] = np.nan
    np.save("a.npy", values)
    assert cause in command(line, 1)
    assert [path.name for path in Path().iterdir()] == ["a.npy"]


def test_predict_writes_batch_by_batch_for_matlab(command, monkeypatch):
    monkeypatch.setattr(predict, "BATCH_VALUES", 2 * 4 * 3 * 4)
    values, mask = draw(5, 6, 3, 8), np.arange(6).reshape(1, 6, 1, 1) < 5
    np.savez("a.npz", csi=values, mask=mask, speed_kmh=np.arange(5.0))
    printed = command("predict a.npz --model hold --subcarriers 2:6 --no-condition --out b.mat")
    assert printed.startswith("b.mat: (5, 4, 3, 4) from hold")
    found = scipy.io.loadmat("b.mat")
    np.testing.assert_allclose(found["csi"], values[:, [4] * 4, :, 2:6], rtol=1e-5)
    np.testing.assert_array_equal(found["speed_kmh"].ravel(), range(5))


def test_predict_says_when_it_starts_after_a_stored_future(command):
    values = draw(1, 2, 6, 4, 2, 1, 2)
    scipy.io.savemat("a.mat", {"H_U_his": values[:, :, :4], "H_U_pre": values[:, :, 4:]})
    line = "predict a.mat --model hold --no-condition --out b.npy --overwrite"
    for option, last in [("", 5), ("--variable H_U_his", 3)]:
        assert ("stored future" in command(f"{line} {option}")) == (last == 5)
        wanted = values[0, :, last].reshape(2, 4, 4).swapaxes(1, 2)
        np.testing.assert_allclose(np.load("b.npy")[:, 0], wanted, rtol=1e-5)
