import csv
import json
from pathlib import Path

import pytest
from filelock import FileLock

from cpmamba.cli import main
from cpmamba.study import SCALES, reproduce, run
from cpmamba.study.experiments import Experiments
from cpmamba.study.folder import Job
from cpmamba.study.plan import entrants
from cpmamba.zoo import PREDICTORS, sketch

TINY = SCALES["smoke"].replace(
    budget={"steps": 1, "batch_size": 4},
    training_users=2,
    validation_users=1,
    users_per_point=2,
    speeds_kmh=(10, 100),
    timed_frames=(16, 20),
    timing_rounds=2,
)
NETWORKS = """
from torch import nn

def Mixer(frames, horizon):
    return nn.Conv1d(frames, horizon, 1)

def Broken():
    raise RuntimeError("<b>out of ideas</b>")
"""


def table(folder, stem):
    with (Path(folder) / "report" / f"{stem}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr(run, "report_of", lambda *_: None)
    monkeypatch.setattr(run, "write_report", lambda _, draft: draft.mkdir())


def test_a_study_resumes_survives_a_failure_and_grows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("study_nets.py").write_text(NETWORKS)
    scored, score = [], Experiments.score

    def interrupted_once(self, job, entrant):
        scored.append(job)
        if len(scored) == 2:
            raise KeyboardInterrupt
        return score(self, job, entrant)

    monkeypatch.setattr(Experiments, "score", interrupted_once)
    models = ["hold", "study_nets:Broken", "study_nets:Mixer"]
    with pytest.raises(KeyboardInterrupt):
        reproduce("out", TINY, parts="fdd", models=models, progress=False)
    assert not Path("out/report").exists()
    study = reproduce("out", TINY, parts=["fdd", "cost"], models=models, seeds=2, progress=False)

    assert scored.count(scored[0]) == 1 and scored.count(scored[1]) == 2
    assert len(study.failures) == len(table("out", "failures")) == 3  # two seeds and the timing
    assert "RuntimeError: &lt;b&gt;out of ideas" in study.page.read_text(encoding="utf-8")
    hold, mixer = table("out", "table-3")
    assert (hold["RMSE (published)"], mixer["RMSE (published)"]) == ("0.681", "")
    assert mixer["model"] == "study_nets:Mixer †"
    assert float(hold["NMSE low"]) <= float(hold["NMSE"]) <= float(hold["NMSE high"])
    assert [row["seed"] for row in table("out", "training")] == ["0", "1"]
    assert table("out", "table-5")[1]["parameters"] == str(16 * 4 + 4)
    assert {each.verdict for each in study.verdicts} == {"undecided"}
    for name in ("figure-5.pdf", "figure-7.png", "table-3.tex"):
        assert (study.page.parent / name).is_file()


def test_a_folder_refuses_other_settings_a_second_job_and_other_files(tmp_path, no_report):
    def start(folder=tmp_path / "out", scale=TINY, **changes):
        reproduce(folder, scale, parts="cost", models="hold", progress=False, **changes)

    start()
    with pytest.raises(ValueError, match="its seed is 0, not 1"):
        start(seed=1)
    with pytest.raises(ValueError, match="its scale is 'smoke', not 'cpu'"):
        start(scale="cpu")
    with FileLock(tmp_path / "out" / ".lock"), pytest.raises(ValueError, match="another job"):
        start()
    with pytest.raises(ValueError, match="not a study"):
        start(tmp_path)
    assert json.loads((tmp_path / "out" / "study.json").read_text())["seed"] == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--scale gpu", "unknown scale"),
        ("--part tddd", "did you mean 'tdd'"),
        ("--model lsmt", "did you mean 'lstm'"),
        ("--model absent_module:Net", "cannot import"),
        ("--model prony --part fdd", "takes part"),
        ("--seeds 0", "seeds"),
    ],
)
def test_bad_input_leaves_nothing(arguments, cause, tmp_path, capsys):
    assert main(["reproduce", "--out", str(tmp_path / "out"), *arguments.split()]) == 1
    assert cause in capsys.readouterr().err and not any(tmp_path.iterdir())


@pytest.mark.parametrize("scale", ["smoke", "cpu", "paper"])
def test_every_entrant_exists(scale):
    SCALES[scale].training_recipe()
    for entrant in entrants(SCALES[scale]).values():
        if entrant.network is None:
            assert entrant.name in PREDICTORS
        elif entrant.network != "llm4cp":  # which needs an extra
            sketch(entrant.network, **entrant.config)


def test_names_make_safe_and_distinct_files():
    stems = {Job("time", name).stem for name in ("a:B", "a:b", "a_b", "../a:b", "é" * 300)}
    assert len(stems) == 5
    assert all(stem.isascii() and len(stem) < 80 and not set("./:") & set(stem) for stem in stems)
