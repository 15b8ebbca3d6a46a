import copy
import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import cpmamba
from cpmamba.channels.impairments import impair
from cpmamba.cli import main
from cpmamba.csi import CSI, Grid
from cpmamba.evaluation import Link, evaluate
from cpmamba.evaluation import result as result_module
from cpmamba.training import run_folder

GRID = Grid(spacing_hz=180e3, interval_s=5e-4)
CAPTURE = Path(__file__).parents[3] / "shared" / "reference" / "files" / "intel5300.dat"


def white(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, 2)).view(complex)[..., 0] / 2**0.5


def paths(samples=8, frames=20, antennas=4, tones=24, doppler=0.0, count=4):
    """A channel of unit power in each sample, with Doppler shifts in cycles a frame."""
    random = np.random.default_rng(1)
    shift, delay = random.uniform(-1, 1, (2, samples, count, 1))
    along_time = np.exp(2j * np.pi * doppler * shift * np.arange(frames))
    along_band = np.exp(2j * np.pi * 0.05 * delay * np.arange(tones))
    csi = np.einsum("spt,spa,spk->stak", along_time, white(samples, count, antennas), along_band)
    return csi / np.sqrt(np.mean(abs(csi) ** 2, (1, 2, 3), keepdims=True))


def with_noise(csi, power=0.01):
    return csi + power**0.5 * white(*csi.shape, seed=2)


def test_aligned_errors_match_a_search_over_slopes():
    channel = np.asarray(impair(CSI(paths(3, doppler=0.02), GRID), "jumps,gain_jitter_db=1"))
    result = evaluate("hold", channel, snr_db=math.inf)
    stale, target = channel[:, 15:16].astype(complex), channel[:, 16:].astype(complex)
    tones = np.exp(1j * np.arange(24)[:, None] * np.linspace(-0.3, 0.3, 4001))
    shared = abs((target * stale.conj()).sum(2) @ tones).max(2)
    power, stale_power = (np.sum(abs(part) ** 2, (2, 3)) for part in (target, stale))
    aligned = (power + stale_power - 2 * shared).sum(1) / power.sum(1)
    plain = np.sum(abs(target - stale) ** 2, (1, 2, 3)) / power.sum(1)
    assert result.nmse("hold") == pytest.approx(aligned.mean(), rel=1e-3)
    assert result.score("hold").unaligned_nmse == pytest.approx(plain.mean(), rel=1e-5)
    forced = evaluate("hold", channel, snr_db=math.inf, align=False)
    assert forced.nmse("hold") == pytest.approx(plain.mean(), rel=1e-5)
    assert "aligned" in str(result) and "aligned" not in str(forced)


def test_a_capture_is_conditioned_aligned_and_freed_of_its_noise_by_default():
    capture = impair(CSI(with_noise(paths(1, 600)) * 1e-6, GRID), "jumps")
    result = evaluate(["hold", "mean"], capture)
    hold, mean = map(result.score, result.names)
    assert hold.noise_floor == pytest.approx(0.01, rel=0.1)
    assert [hold.nmse, mean.nmse] == pytest.approx([0.02, 0.01 * 17 / 16], rel=0.1)
    assert hold.net_nmse == pytest.approx(0.01, rel=0.15) and mean.net_nmse < 0.002
    assert hold.tracks == 1 and hold.nmse_interval[0] < hold.nmse < hold.nmse_interval[1]
    printed, stored = " ".join(str(result).split()), json.loads(result.to_json())["handling"]
    for said in ("no added noise", "SGCS", "removed jumps of phase and timing", "10 blocks"):
        assert said in printed
    assert all(note in printed for note in stored["notes"])
    assert evaluate("mean", capture, condition=False).nmse("mean") > 5 * mean.nmse


@pytest.mark.parametrize("shape", [(1, 1), (4, 1), (32, 1), (2, 2), (2, 12), (1, 48), (8, 24)])
@pytest.mark.parametrize("doppler", [0.05, 2.0])
def test_a_clean_channel_is_not_taken_for_measured(shape, doppler):
    channel = paths(6, 20, *shape, doppler, count=60)
    setup = evaluate("hold", channel, link=False).setup
    assert setup.snrs_db == (18,) and not (setup.handling.measured or setup.handling.aligned)


@pytest.mark.parametrize("name", ["uma-nlos-5ms", "umi-los", "uma-nlos-long"])
def test_nor_is_a_reference_set(name, reference):
    handling = evaluate("hold", reference(name)[:12], link=False).setup.handling
    assert handling.notes() == []


@pytest.mark.parametrize("protocol", ["clean", "paper"])
def test_what_is_missing_changes_no_score_of_the_rest(protocol):
    channel, live = paths(doppler=0.03), (slice(None), slice(None), slice(1, None), slice(4, None))
    options = {"snr_db": math.inf, "protocol": protocol, "link": Link(users=2)}
    expected = evaluate("hold", channel[live], **options)
    mask = np.zeros(channel.shape, bool)
    mask[live] = True
    for data in (channel * mask, CSI(np.where(mask, channel, np.nan), mask=mask)):
        result = evaluate("hold", data, **options)
        for metric in result.metrics:
            near = 0.02 if protocol == "paper" and metric in result.setup.error_headings else 1e-5
            found = result.estimate("hold", metric).value
            assert found == pytest.approx(expected.estimate("hold", metric).value, rel=near)


@pytest.mark.parametrize("pattern", ["hopping", "switching", "comb", "drops,nulls"])
def test_noise_goes_on_what_was_sounded_and_only_that_is_scored(pattern):
    data, seen = impair(CSI(paths(tones=96), GRID), pattern), []
    truth = paths(tones=96)[:, 16:]
    elsewhere = np.where(np.asarray(data)[:, 16:] == 0, 5, truth)
    predictors = {"hold": "hold", "oracle": lambda history: seen.append(history) or elsewhere}
    result = evaluate(predictors, data, snr_db=10)
    np.testing.assert_array_equal(seen[0] == 0, np.asarray(data)[:, :16] == 0)
    assert result.nmse("hold") == pytest.approx(0.1, rel=0.06) and result.nmse("oracle") < 1e-10
    for metric in ("sgcs_1", "se_single"):
        assert abs(result.difference("oracle", "perfect CSI", metric).value) < 1e-6


def test_subcarriers_of_noise_alone_are_not_scored():
    channel = paths()
    channel[..., 10:14] = 0
    result = evaluate("hold", with_noise(channel))
    assert result.setup.handling.silent_subcarriers == 4
    expected = evaluate("hold", with_noise(channel) * (channel != 0)).nmse("hold")
    assert result.nmse("hold") == pytest.approx(expected, rel=1e-5)


def test_pauses_and_lost_futures_are_left_out():
    recording, times = paths(1, 200), np.arange(200) + 40 * (np.arange(200) >= 100)
    result = evaluate("hold", CSI(recording, timestamps_s=times * 1e-3), snr_db=math.inf)
    assert (result.score("hold").windows, result.setup.handling.windows_left_out) == (10, 2)
    channel = paths(doppler=0.03)
    channel[-1, 16:] = 0
    for protocol in ("clean", "paper"):
        found, expected = (evaluate("hold", x, protocol=protocol) for x in (channel, channel[:-1]))
        assert found.nmse("hold") == pytest.approx(expected.nmse("hold"), rel=5e-3)
        assert found.score("hold").windows == 7


def test_a_recording_is_scored_on_what_no_contender_was_trained_on(tmp_path, monkeypatch):
    monkeypatch.setattr(run_folder.Figure, "savefig", lambda _, path, **__: path.write_bytes(b""))
    one, other = (CSI(with_noise(paths(1, 300, 1, 4, doppler))) for doppler in (0.01, 0.02))
    first, second = (
        cpmamba.train(torch.nn.Conv1d(16, 4, 1), data, tmp_path / out, steps=1, start_from=parent)
        for data, out, parent in ((one, "a", None), (other, "b", tmp_path / "a"))
    )

    def windows(predictor, data):
        return evaluate([predictor, "hold"], data, link=False).score("hold").windows

    assert [windows(first, one), windows(second, one), windows(first, other)] == [3, 3, 15]
    result = evaluate({"mine": first, "hold": "hold"}, one, link=False)
    assert result.nmse("hold") == evaluate("hold", one.between(240, 300)).nmse("hold")
    assert result.setup.handling.held_out.startswith("mine was trained on this recording")

    def tune(data, out, parent=None):
        module, start_from = torch.nn.Conv1d(16, 4, 1), parent and tmp_path / parent
        return cpmamba.train(module, data, tmp_path / out, steps=1, start_from=start_from)

    third = CSI(with_noise(paths(1, 300, 1, 4, 0.03)))
    stored_before = copy.deepcopy(second)
    del stored_before.description.training["inherited_recordings"]
    assert [windows(stored_before, one), windows(stored_before, third)] == [3, 15]
    shutil.rmtree(tmp_path / "a")
    assert [windows(stored_before, third), windows(second, third)] == [3, 15]
    tune(third, "a")  # another run takes the first one's place
    resumed, grandchild = tune(other, "b", "a"), tune(other, "c", "b")
    for each in (resumed, grandchild):
        assert [windows(each, one), windows(each, third)] == [3, 15]


def test_impaired_histories_are_scored_against_the_true_future():
    data = CSI(paths(), GRID)
    result = evaluate(["hold", "mean"], data, snr_db=math.inf, impairments="jumps,nulls")
    assert result.nmse("mean") < 1e-5 < 1 < result.score("hold").unaligned_nmse
    comb = evaluate("hold", data, snr_db=math.inf, impairments={"comb": 2})
    assert comb.nmse("hold") == pytest.approx(0.5, abs=0.02)
    claimed = replace(data, origin={"measured": True})
    assert evaluate("hold", claimed).setup.snrs_db == (math.inf,)


def test_the_command_reports_robustness(tmp_path, capsys, monkeypatch):
    reports = []
    monkeypatch.setattr(
        result_module, "write_report", lambda report, draft: reports.append(report) or draft.mkdir()
    )
    np.save(tmp_path / "a.npy", paths(2, antennas=2))
    command = f"evaluate {tmp_path}/a.npy --model mean --robustness --spacing-hz 18e4 --no-link"
    assert main([*command.split(), "--out", str(tmp_path / "out")]) == 0
    assert "jumps, unconditioned" in capsys.readouterr().out
    cases = json.loads((tmp_path / "out" / "results.json").read_text())["robustness"]
    nmse = {case: scores["mean"]["aligned_nmse"]["value"] for case, scores in cases.items()}
    assert nmse["clean"] == pytest.approx(10**-1.8 / 16, rel=0.3)
    assert nmse["jumps"] < 2 * nmse["clean"] and nmse["jumps, unconditioned"] > 0.1
    (section,) = (each for each in reports[0].sections if each.title == "Robustness")
    assert section.blocks[0].note.endswith("frequency-offset, nulls.")


def test_the_wifi_capture_scores_as_listed(reference):
    pytest.importorskip("csiread")
    result = evaluate(["hold", "mean"], CAPTURE)
    assert result.nmse_db("hold") == pytest.approx(-19, abs=0.5)
    assert result.difference("hold", "mean").value == pytest.approx(2.4, abs=0.2)
    assert 10 * np.log10(result.score("hold").unaligned_nmse) == pytest.approx(3.5, abs=0.7)


def test_data_that_a_contender_was_trained_on_is_held_out_or_labelled(tmp_path, monkeypatch):
    monkeypatch.setattr(run_folder.Figure, "savefig", lambda _, path, **__: path.write_bytes(b""))
    for frames, windows, words in ((100, 5, "1 held-out samples"), (20, 3, "training scores")):
        data = CSI(with_noise(paths(3, frames, 1, 4, 0.01)), facts={"speed_kmh": np.arange(3)})
        mine = cpmamba.train(torch.nn.Conv1d(16, 4, 1), data, tmp_path / str(frames), steps=1)
        result = evaluate([mine, "hold"], data, link=False)
        assert result.score("hold").windows == windows
        assert words in result.setup.handling.held_out
