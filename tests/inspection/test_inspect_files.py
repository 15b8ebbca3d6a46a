"""Files, the bounded sample of them, and the command."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.io import savemat

import cpmamba
from cpmamba.cli import main
from cpmamba.inspection import sampling
from cpmamba.io import hdf5_arrays

FILES = Path(__file__).parents[3] / "shared" / "reference" / "files"
needs_files = pytest.mark.skipif(not FILES.is_dir(), reason="the reference files are absent")


@pytest.mark.parametrize("seed", range(10))
def test_a_sample_is_the_files_own_values_within_the_budget(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    names = rng.permutation(["sample", "sample", "time", "antenna", "antenna", "subcarrier"])
    longest = {"sample": 6, "time": 150, "antenna": 4, "subcarrier": 12}
    shape = tuple(int(rng.integers(2, longest[name])) for name in names)
    chunks = tuple(int(rng.integers(1 + length // 4, length + 1)) for length in shape)
    with h5py.File(path := tmp_path / "data.h5", "w") as root:
        values = rng.normal(size=(*shape, 2)).view(complex)[..., 0]
        root.create_dataset("csi", data=values, chunks=chunks)
        root["mask"] = values.real > 0
    unpacked, array_of = [], hdf5_arrays._array

    def counting(source, dataset):
        def read(box):
            spans = zip(box, chunks, shape, strict=True)
            sides = [min(n, -(-b.stop // c) * c) - b.start // c * c for b, c, n in spans]
            unpacked.append(16 * np.prod(sides))
            return array.read(box)

        array = array_of(source, dataset)
        return replace(array, read=read) if dataset.name == "/csi" else array

    monkeypatch.setattr(hdf5_arrays, "_array", counting)
    monkeypatch.setattr(sampling, "UNPACKED_BYTES", budget := values.nbytes // 4)
    data = cpmamba.read(path, axes=list(names))
    found = sampling.read_sample(data, sampling.whole_band)
    # The least that can be read is one value of each frame, with all that shares its chunks.
    least = 16 * np.prod(np.where(names == "time", shape, chunks))
    assert sum(unpacked) <= max(budget, least)
    whole = np.asarray(data)[:, :, : found.cut.antennas][..., found.cut.subcarriers]
    assert len({(own.sample, own.frames) for own in found.stretches}) == len(found.stretches) > 0
    for own in found.stretches:
        np.testing.assert_array_equal(own.values, whole[own.sample, own.frames])
        np.testing.assert_array_equal(own.sounded, own.values.real > 0)


def test_windows_spread_over_a_long_recording_and_over_alternating_samples():
    endless = cpmamba.CSI(np.broadcast_to(np.complex64(1), (1, 50_000_000, 1, 2)))
    starts = [
        own.frames.start for own in sampling.read_sample(endless, sampling.whole_band).stretches
    ]
    assert len(starts) == sampling.MOST_READ
    assert np.ptp(np.histogram(starts, 8, (0, 5e7))[0]) <= 2
    assert len(set(sampling.evenly(320, 32) % 10)) == 10


def test_large_frames_are_checked_along_both_axes(channel, monkeypatch):
    monkeypatch.setattr(sampling, "WINDOW_VALUES", 20 * 4 * 64)
    csi = channel((1, 20, 16, 64)).csi
    csi[:, :, 13] = csi[..., 2] = 0
    found = cpmamba.inspect(csi)
    assert (found.coverage.antennas, found.antenna_coverage.subcarriers) == (4, (24, 40))
    assert (found.antennas.dead, found.null_subcarriers) == ((13,), (2,))
    assert "antennas 0-3 only" in " ".join(str(found).split())


def test_the_next_command_runs_and_names_stay_text(channel, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    name, variable = "-it's [red]<b> $(x).npz", "[/bold]<i>"
    np.savez(name, **{variable: channel((1, 20, 4, 32)).csi[0].T})
    options = ["--axes", "subcarrier antenna time", "--interval-s", "0.001"]
    assert main(["inspect", *options, "--out", "page.html", "--", name]) == 0
    said = capsys.readouterr().out
    assert name in said and f"{variable}: subcarrier 32 x antenna 4 x time 20" in said
    page = Path("page.html").read_text()
    assert "data:image/png" in page and "&lt;i&gt;" in page and "<i>" not in page
    command = shlex.split(said.splitlines()[-1])
    assert main(command[1:]) == 0
    assert np.load("forecast.npy").shape == (1, int(command[-3]), 4, 32)


def test_json_has_the_facts(channel, tmp_path, capsys):
    cpmamba.write(path := tmp_path / "data.h5", channel((1, 20, 4, 32), np.inf).csi)
    assert main(["inspect", str(path), "--json", "--level-db", "-20"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["shape"] == facts["stored"]["lengths"] == [1, 20, 4, 32]
    assert facts["noise_free"] and facts["snr_db"]["median"] is None
    assert facts["verdict"]["level_db"] == -20


def test_a_file_that_is_no_csi_is_still_listed(tmp_path, capsys):
    savemat(
        path := tmp_path / "two.mat", {"up": np.ones((3, 4, 5), complex), "down": 1j * np.eye(3)}
    )
    assert main(["inspect", str(path)]) == 1
    said, cause = capsys.readouterr()
    assert "(3, 4, 5)" in said and "down" in said
    assert cause.count("\n") == 1 and "--variable" in cause
    assert main(["inspect", str(path), "--json"]) == 1
    facts = json.loads(capsys.readouterr().out)
    assert [own["name"] for own in facts["stored"]["variables"]] == ["up", "down"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--out", "x.jpg"], ".png"), (["--level-db", "3"], "below 0 dB"), ([], "does not exist")],
)
def test_refusals(capsys, arguments, cause):
    assert main(["inspect", "absent.h5", *arguments]) == 1
    said, error = capsys.readouterr()
    assert not said and cause in error


@needs_files
def test_the_wifi_capture_is_static_behind_its_jumps(monkeypatch):
    pytest.importorskip("csiread")
    monkeypatch.setattr("cpmamba.inspection.window.MOST_ANALYSED", 4)
    found = cpmamba.inspect(FILES / "intel5300.dat")
    assert found.shape == (1, 2998, 3, 30)
    assert found.grid.interval_s == pytest.approx(1e-3, rel=0.01)
    assert found.verdict.kind == "static" and found.jumps.keys() >= {"phase", "timing"}
    # Aligned, one frame is 19 dB from the next, and both bring noise.
    assert found.snr_db.median == pytest.approx(22, abs=3)


@needs_files
def test_llm4cp_files_are_clean_and_predictable():
    found = cpmamba.inspect(FILES / "llm4cp-v73")
    assert (found.layout, found.stored.lengths) == ("llm4cp", (2, 3, 16, 48, 4, 4, 2))
    assert found.noise_free and found.coherent and not found.antennas.duplicates
    assert (found.verdict.frames, found.verdict.hold_frames) == (4, 0)
    assert found.doppler.shift_kmh.low < 30 and found.doppler.shift_kmh.high < 90  # their speeds
