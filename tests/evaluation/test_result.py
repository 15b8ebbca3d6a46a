import json
import math

import numpy as np
import pytest
from matplotlib.figure import Figure

from cpmamba.csi import CSI
from cpmamba.evaluation import evaluate, plot_nmse
from cpmamba.evaluation.speeds import SpeedGroups

ODD_NAME = r"_[/bold] :smile: $\oops{$"


def with_speeds(speeds):
    values = np.random.default_rng(0).normal(size=(len(speeds), 20, 2, 8)).view(complex)
    return CSI(values, facts={"speed_kmh": np.array(speeds)})


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


@pytest.fixture(scope="module")
def result():
    predictors = {ODD_NAME: "hold", "wiener": "wiener"}
    return evaluate(predictors, with_speeds([10, 10, 60, 60, 90]), snr_db=[10, math.inf])


@pytest.mark.parametrize(
    ("speeds", "labels"),
    [
        ([60, 10, 60], ["10", "60"]),
        ([2.5] * 4, ["2.5"]),
        ([12.5], ["12.5"]),
        (np.linspace(10, 100, 50), [f"{low}-{low + 10}" for low in range(10, 100, 10)]),
        ([10.5, 12.1, 99.7], ["10-20", "90-100"]),
        ([10, np.nan], []),
    ],
)
def test_speeds_are_kept_or_binned(speeds, labels):
    groups = SpeedGroups.of(with_speeds(speeds))
    assert groups.labels == labels
    assert not labels or list(map(groups.find, speeds)) == groups.group.tolist()


def test_names_stay_text(result):
    assert ODD_NAME in str(result)
    assert result.table("speed").columns[1].header.plain == ODD_NAME
    figure = Figure()
    plot_nmse(axes := figure.subplots(), result, snr_db=10)
    figure.draw_without_rendering()
    assert len(axes.get_legend().get_texts()) == 2
    expected = [result.nmse_db("wiener", snr_db=10, speed_kmh=speed) for speed in (10, 60, 90)]
    np.testing.assert_allclose(axes.lines[1].get_data(), [[10, 60, 90], expected])


def test_json_is_strict_and_complete(result):
    hold, wiener = strict_json(result.to_json())["predictors"].values()
    assert hold["expected_nmse"] is None and 0 < wiener["expected_nmse"] <= 1
    assert [level["snr_db"] for level in hold["by_snr"]] == [10, None]
    assert hold["by_snr"][0]["by_step"][2]["nmse"] == result.nmse(ODD_NAME, snr_db=10, step=3)
    assert hold["by_speed"][2]["nmse_interval"] == [None, None]  # one track


def test_saving_spares_other_files(result, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="overwrite"):
        result.save(tmp_path)
    result.save(tmp_path, overwrite=True)
    names = {path.name for path in tmp_path.iterdir()}
    assert names > {"notes.txt", "results.json", "report.html", "nmse.png", "nmse.pdf"}
    assert names > {"scores.csv", "differences.tex", "nmse-by-speed.csv", "training.csv"}
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for stated in ("clean protocol", "seed of noise", f"numpy {np.__version__}", "none needed"):
        assert stated in page


@pytest.mark.filterwarnings("error")
def test_one_perfect_sample_without_speed_is_reported(tmp_path):
    result = evaluate("hold", np.ones((1, 20, 1, 1), complex), snr_db=math.inf)
    result.save(tmp_path / "out")
    assert (
        "-inf" in str(result) and strict_json(result.to_json())["predictors"]["hold"]["nmse"] == 0
    )
    with pytest.raises(ValueError, match="speed"):
        plot_nmse(Figure().subplots(), result)


@pytest.mark.parametrize(
    ("name", "where", "cause"),
    [
        ("weiner", {}, "did you mean"),
        ("wiener", {"snr_db": 18}, "snr_db"),
        ("wiener", {"speed_kmh": 30}, "10, 60, 90"),
        ("wiener", {"step": 0}, "step"),
    ],
)
def test_a_score_that_was_not_measured_is_refused(result, name, where, cause):
    with pytest.raises(ValueError, match=cause):
        result.nmse(name, **where)


def test_a_paired_interval_sees_what_separate_intervals_cannot():
    values = np.random.default_rng(0).normal(size=(400, 2, 2, 4)).view(complex)
    gains = {"a": 0.9, "b": 0.91}
    predictors = {name: lambda past, gain=gain: gain * past for name, gain in gains.items()}
    result = evaluate(predictors, values, snr_db=math.inf, frames=1, horizon=1)
    power = np.sum(abs(values[:, 1]) ** 2, (1, 2))
    a, b = (np.sum(abs(g * values[:, 0] - values[:, 1]) ** 2, (1, 2)) for g in gains.values())
    gaps = (a - b) / power
    value, low, high = result.difference("a", "b", "nmse")
    assert value == pytest.approx(gaps.mean(), rel=1e-4) and high < 0
    assert high - low == pytest.approx(2 * 1.96 * gaps.std() / 20, rel=0.12)
    assert result.estimate("a", "nmse").high > result.estimate("b", "nmse").low
    assert result.difference("a", "a") == (0, 0, 0)
    alone = evaluate({"b": predictors["b"]}, values, snr_db=math.inf, frames=1, horizon=1)
    np.testing.assert_array_equal(alone.draws("b", "mae"), result.draws("b", "mae"))


def test_the_training_of_a_checkpoint_is_stated(users):
    result = evaluate({"net": "cpmamba-small", "mine": lambda past: past[:, -4:]}, users(10)[:1])
    assert "steps of the fast recipe" in result.setup.training["net"]
    assert result.setup.training["mine"] == "not recorded"


def test_by_the_papers_protocol_a_perfect_forecast_has_the_floor_in_every_resample():
    rng = np.random.default_rng(0)
    static = rng.normal(size=(200, 1, 4, 12, 2)).view(complex)[..., 0].repeat(20, 1)
    static *= 10 ** rng.normal(0, 0.5, (200, 1, 1, 1))  # a few users hold most of the power
    score = evaluate("hold", static, snr_db=np.inf, protocol="paper").score("hold")
    assert score.nmse_interval == pytest.approx([1 / (1 + 10**1.8)] * 2, rel=0.05)
    assert np.isnan(score.rmse_interval).all()
