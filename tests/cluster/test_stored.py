"""What the first release wrote: a run stopped after 3 of 6 steps, and a study after 1 of 2 jobs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cpmamba
from cpmamba.study import SCALES, reproduce, run
from cpmamba.study.folder import StudyFolder
from cpmamba.training import loop
from cpmamba.zoo.checkpoint import read_tensors, write_tensors

FIXTURES = Path(__file__).parents[1] / "fixtures"
CONFIG = {"se_resnet": False, "width": 8, "mamba_layers": 1, "patch": 2, "expand": 1}
STORED = dict(np.load(FIXTURES / "run-v1.npz"))  # the data, and that release's own forecasts


def resume(folder, data=STORED["csi"]):
    task = {"frames": 4, "horizon": 2, "learning_rate": 0.02}
    return cpmamba.train(
        "cpmamba-small", data, folder, config=CONFIG, steps=6, batch_size=5, **task
    )


def edit(file, **fields):
    file.write_text(json.dumps(json.loads(file.read_text()) | fields))


@pytest.fixture
def stored_run(tmp_path):
    return shutil.copytree(FIXTURES / "run-v1", tmp_path / "run")


@pytest.fixture
def study(tmp_path, monkeypatch):
    def write_set_up(report, draft):
        draft.mkdir()
        (draft / "set-up").write_text(repr(report.sections[-1]))

    monkeypatch.setattr(run, "write_report", write_set_up)
    return shutil.copytree(FIXTURES / "study-v1", tmp_path / "study")


def test_a_stored_run_forecasts_and_resumes_as_its_release_did(stored_run, monkeypatch, no_plots):
    monkeypatch.setattr(loop, "_FAST_VALIDATIONS", 2)
    assert np.abs(STORED["forecast"] - STORED["forecast_when_finished"]).max() > 0.02
    forecast = cpmamba.load(stored_run).predict(STORED["csi"])
    np.testing.assert_allclose(forecast, STORED["forecast"], atol=1e-4)
    with pytest.raises(ValueError, match="fingerprint"):
        resume(stored_run, 2 * STORED["csi"])
    forecast = resume(stored_run).predict(STORED["csi"])
    np.testing.assert_allclose(forecast, STORED["forecast_when_finished"], atol=0.005)  # bf16


def test_a_newer_state_is_refused(stored_run):
    tensors, notes = read_tensors(stored_run / "state.safetensors")
    write_tensors(stored_run / "state.safetensors", tensors, notes | {"format_version": 2})
    with pytest.raises(ValueError, match="version 2 is newer than 1; upgrade"):
        resume(stored_run)


def test_a_stored_study_goes_on_with_its_own_sizes_in_a_later_version(study):
    edit(study / "study.json", cpmamba="0.0.1")
    settings = (study / "study.json").read_text()
    assert json.loads(settings)["budget"] != SCALES["cpu"].budget
    ((first_job, first_record),) = StudyFolder(study).records.items()
    assert not reproduce(study, "cpu", parts="fdd", models="hold", progress=False).failures
    records = StudyFolder(study).records
    assert [record.notes["points"] for record in records.values()] == [[10], [60]]
    np.testing.assert_array_equal(records[first_job].arrays["nmse"], first_record.arrays["nmse"])
    assert (study / "study.json").read_text() == settings
    assert "('begun with', 'cpmamba 0.0.1')" in (study / "report/set-up").read_text()
    with pytest.raises(ValueError, match="holds another study"):
        reproduce(study, SCALES["cpu"], parts="fdd", models="hold", progress=False)


def test_another_simulator_gives_the_report_and_runs_no_job(study):
    edit(study / "study.json", **{"sionna-no-rt": "1.0"})
    with pytest.raises(ValueError, match=r"begun with sionna-no-rt 1\.0"):
        reproduce(study, "cpu", parts="fdd", models="hold", progress=False)
    assert (study / "report").is_dir() and len(StudyFolder(study).records) == 1


def test_a_newer_study_is_refused(study):
    edit(study / "study.json", format_version=2)
    with pytest.raises(ValueError, match="version 2 is newer than 1; upgrade"):
        reproduce(study, "cpu")
