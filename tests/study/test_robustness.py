import numpy as np
import pytest

from cpmamba.csi import CSI, Grid
from cpmamba.study import SCALES, reproduce, run
from cpmamba.study.plan import entrants


def test_the_study_reports_robustness(tmp_path, monkeypatch):
    reports = []
    monkeypatch.setattr(run, "write_report", lambda page, to: reports.append(page) or to.mkdir())
    still = np.random.default_rng(0).normal(size=(2, 1, 8, 96)).view(complex).repeat(20, 1)
    data = CSI(still, Grid(spacing_hz=180e3, interval_s=5e-4))
    monkeypatch.setattr(run.Experiments, "_simulate", lambda *_: data)
    study = reproduce(tmp_path, "smoke", parts="robustness", models="hold", progress=False)
    (section,) = (each for each in reports[0].sections if each.title == "Robustness")
    nmse = {case: estimate.value for case, estimate in section.blocks[0].rows}
    assert not study.failures and nmse["comb"] == pytest.approx(0.5, abs=0.06)
    assert [nmse["clean"], nmse["jumps"]] == pytest.approx([10**-1.8] * 2, rel=0.15)
    trained = [
        each.name
        for each in entrants(SCALES["cpu"]).values()
        if each.network and "robustness" in each.parts
    ]
    assert trained == ["cpmamba-small"]
