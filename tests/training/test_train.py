import json

import numpy as np
import pytest
import torch
from filelock import FileLock

import cpmamba
from cpmamba.training import Recipe, loop, pieces, window_examples
from cpmamba.training.optimizers import _orthogonalize
from cpmamba.training.window_examples import WindowExamples
from cpmamba.windows import Task, Windows
from cpmamba.zoo.checkpoint import read_tensors

TINY = {"conv_channels": 8, "res_blocks": 1, "width": 32, "mamba_layers": 1, "dropout": 0.1}


@pytest.fixture(scope="module")
def data():
    return cpmamba.simulate(samples=100, columns=2, rows=1, subcarriers=8, subcarrier_offset=8)


def train(data, out, **arguments):
    return cpmamba.train(
        "cpmamba-small", data, out, **{"config": TINY, "batch_size": 32} | arguments
    )


def weights(folder):
    return read_tensors(folder / "weights.safetensors")[0]


def test_a_short_run_beats_hold_and_leaves_its_files(data, tmp_path):
    predictor = train(data, tmp_path, steps=150, learning_rate=0.01)
    unseen = cpmamba.simulate(samples=40, split="test", columns=2, rows=1, subcarriers=8)
    result = cpmamba.evaluate({"mine": predictor, "hold": "hold"}, unseen)
    assert result.nmse("mine") < 0.4 * result.nmse("hold")
    assert {path.name for path in tmp_path.glob("[!.]*")} == {
        *("model.json", "weights.safetensors", "state.safetensors", "log.csv", "loss.png")
    }


@pytest.mark.parametrize("budget", [{"epochs": 3}, {"steps": 20}])
def test_an_interrupted_run_resumes_to_the_same_weights(data, tmp_path, monkeypatch, budget):
    monkeypatch.setattr(loop, "_FAST_VALIDATIONS", 2)
    train(data, tmp_path / "whole", **budget)
    take_step, steps = loop._step, iter(range(100))

    def interrupt(*arguments):
        if next(steps) == 15:
            raise KeyboardInterrupt
        return take_step(*arguments)

    monkeypatch.setattr(loop, "_step", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(data, tmp_path / "parts", **budget)
    train(data, tmp_path / "parts", **budget)
    torch.testing.assert_close(
        weights(tmp_path / "parts"), weights(tmp_path / "whole"), rtol=0, atol=0
    )
    assert next(steps) < 16 + (36 if "epochs" in budget else 20)


def test_an_fdd_run_predicts_only_its_own_band(data, tmp_path):
    predictor = train(data, tmp_path, epochs=1, subcarrier_offset=8, frames=10, horizon=2)
    history = np.asarray(data[:2])
    assert predictor.predict(history).shape == (2, 2, 4, 8)
    with pytest.raises(ValueError, match="subcarrier_offset 8"):
        predictor.predict(history, subcarrier_offset=0)


def test_another_run_or_foreign_files_are_never_overwritten(data, tmp_path):
    train(data, tmp_path / "run", epochs=1)
    with pytest.raises(ValueError, match="epochs is 1, not 2"):
        train(data, tmp_path / "run", epochs=2)
    with pytest.raises(ValueError, match="fingerprint"):
        train(data[::-1], tmp_path / "run", epochs=1)
    with FileLock(tmp_path / "run" / ".lock"), pytest.raises(ValueError, match="another job"):
        train(data, tmp_path / "run", epochs=1)
    with pytest.raises(ValueError, match="not a training run"):
        train(data, tmp_path, epochs=1)


def test_no_change_of_the_data_slips_past_a_resume(data, tmp_path):
    csi, tracks = np.asarray(data), {"track": np.arange(100) // 2}
    train(cpmamba.CSI(csi, facts=tracks), tmp_path, steps=1)
    changed = csi.copy()
    changed[2, 7, 3, 5] *= 1.001  # in a window that the fingerprint skips
    for other in (cpmamba.CSI(changed, facts=tracks), csi):
        with pytest.raises(ValueError, match="checksum"):
            train(other, tmp_path, steps=1)
    with pytest.raises(ValueError, match="condition is True, not False"):
        train(cpmamba.CSI(csi, facts=tracks), tmp_path, steps=1, condition=False)


def test_a_run_that_blows_up_without_overflowing_stops_too(data, tmp_path):
    with pytest.raises(ValueError, match=r"diverged at step [23];"):
        cpmamba.train(torch.nn.Conv1d(16, 4, 1), data, tmp_path, steps=12, learning_rate=1e5)


def test_a_diverged_run_stops_and_keeps_its_best_weights(data, tmp_path):
    with pytest.raises(ValueError, match="diverged"):
        train(data, tmp_path, epochs=3, learning_rate=1e9)
    with pytest.warns(UserWarning, match="has not finished"):
        assert np.isfinite(cpmamba.load(tmp_path).predict(data[:2])).all()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"frames": 30}, "too few frames"),
        ({"minutes": 1, "epochs": 1}, "only one of"),
        ({"minuts": 1}, "did you mean 'minutes'"),
        ({"config": {"widht": 3}}, "did you mean 'width'"),
        ({"config": {"frames": 8}}, "belongs to the task"),
        ({"device": "meta"}, "only cpu and cuda"),
        ({"subcarrier_offset": 5}, "not in one band"),
        ({"start_from": "spectral"}, "not of cpmamba-small"),
        ({"device": "quantum"}, "cannot use device"),
    ],
)
def test_bad_arguments_write_nothing(data, tmp_path, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        train(data, tmp_path / "run", **arguments)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("sample", range(0, 20, 3))
def test_a_stray_nan_anywhere_writes_nothing(data, tmp_path, monkeypatch, sample):
    monkeypatch.setattr(window_examples, "_POOL_VALUES", 4 * 20 * 4 * 8)
    csi = np.asarray(data[:20])
    csi[sample, 3, 1, 2] = np.nan
    with pytest.raises(ValueError, match=f"sample {sample}, frame 3"):
        train(csi, tmp_path / "run", epochs=1)
    assert not any(tmp_path.iterdir())


def test_validation_takes_whole_tracks_and_an_epoch_every_other_sequence():
    rng = np.random.default_rng(0)
    csi = rng.normal(size=(30, 40, 2, 4, 2)).view(complex)[..., 0]
    windows = Windows(cpmamba.CSI(csi, facts={"track": np.arange(30) // 3}), Task())
    recipe = Recipe.choose("paper", True, False, batch_size=16, min_snr_db=300, max_snr_db=300)
    examples = WindowExamples(windows, None, recipe, per_antenna=True)

    def tracks_of(batches):
        phases = np.angle(np.concatenate([batch.history[:, 0, :, 0].ravel() for batch in batches]))
        distance = abs(np.angle(csi[:, ::20, :, 0]).reshape(30, -1, 1) - phases)
        return distance.min(1).argmin(0) // 3

    trained = tracks_of(examples.batch(step)[0] for step in range(examples.steps_per_epoch))
    held_out = tracks_of(examples.validation())
    assert (len(trained), len(held_out)) == (108, 12)
    assert not set(trained) & set(held_out)


def test_a_pool_is_the_same_when_a_piece_of_it_is_unusable(data, monkeypatch):
    csi = np.asarray(data[:20])
    csi[3:9, -1] = 0
    recipe, batches = Recipe.choose("fast", True, False), []
    for values in (1 << 20, 8 * 16 * 4 * 8, 1):
        monkeypatch.setattr(pieces, "_PIECE_VALUES", values)
        drawn = WindowExamples(Windows(cpmamba.CSI(csi), Task()), None, recipe, per_antenna=True)
        batches.append(drawn.batch(0)[0].history)
    assert all(torch.equal(batch, batches[0]) for batch in batches[1:])


def test_the_papers_recipe_is_table_one():
    recipe = Recipe.choose(None, per_antenna=True, tuning=False)
    assert (recipe.epochs, recipe.batch_size, recipe.min_snr_db, recipe.max_snr_db) == (
        300,
        256,
        5,
        20,
    )
    rates = [recipe.rate(recipe.progress(epoch * 7, 0, 7)) for epoch in (0, 199, 200, 299)]
    assert rates == pytest.approx([1e-3, 1e-3, 1e-4, 1e-4])


def test_a_time_budget_ends(data, tmp_path):
    train(data, tmp_path, minutes=0.005)
    assert read_tensors(tmp_path / "state.safetensors")[1]["seconds"] >= 0.3


def test_muon_steps_have_singular_values_near_one():
    matrix = torch.randn(40, 16, generator=torch.Generator().manual_seed(0))
    values = torch.linalg.svdvals(_orthogonalize(matrix).float())
    assert 0.6 < values.min() <= values.max() < 1.25


@pytest.mark.parametrize("name", ["spectral", "spectral-fast"])
def test_fine_tuning_starts_from_the_shipped_weights_and_keeps_any_grid(data, tmp_path, name):
    tuned = cpmamba.train(None, data[:20], tmp_path, start_from=name, epochs=1)
    first = float((tmp_path / "log.csv").read_text().splitlines()[1].split(",")[-1])
    assert first < -12
    assert json.loads((tmp_path / "model.json").read_text())["training"]["start_from"] == name
    assert tuned.predict(cpmamba.simulate(samples=1, interval_s=1e-3)).shape == (1, 4, 32, 48)


@pytest.mark.parametrize("name", ["spectral", "spectral-fast"])
def test_the_spectral_models_learn(data, tmp_path, name, monkeypatch):
    monkeypatch.setattr(loop, "_FAST_VALIDATIONS", 1)
    cpmamba.train(name, data, tmp_path, steps=25, batch_size=2)
    before, after = (
        row["validation_db"] for row in read_tensors(tmp_path / "state.safetensors")[1]["log"]
    )
    assert after < before - 0.05


def test_a_diverged_solve_stops_the_run_as_cleanly(data, tmp_path):
    with pytest.raises(ValueError, match="diverged"):
        cpmamba.train("spectral", data[:10], tmp_path, steps=30, batch_size=1, learning_rate=1000)


def test_fine_tuning_keeps_the_parents_grid_and_band(data, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    train(data, "~/parent", epochs=1, subcarrier_offset=8)
    bare = cpmamba.CSI(data.observed, target=data.target, subcarrier_offset=8)
    child = train(bare, "~/child", epochs=1, start_from="~/parent")
    assert (child.grid, child.default_offset) == (data.grid, 8)
