import numpy as np
import pytest

import cpmamba
from cpmamba.channels.impairments import impair
from cpmamba.training.recipe import Recipe
from cpmamba.training.rows import read_rows
from cpmamba.training.window_examples import WindowExamples
from cpmamba.windows import Task, Windows

RECIPE = Recipe.choose("fast", per_antenna=False, tuning=False, steps=1)


@pytest.fixture(scope="module")
def recording():
    return cpmamba.simulate("paper", 1, frames=300, columns=2, rows=1, speeds_kmh=(40,))


def test_the_end_of_a_recording_is_never_read(recording):
    values = np.asarray(recording)
    values[:, 240:, 0, 0] = np.nan  # which would be refused
    examples = WindowExamples(Windows(cpmamba.CSI(values), Task()), None, RECIPE, False)
    examples.check()
    assert "last 20%" in examples.notes()[0]


def test_a_future_loses_its_jumps_with_its_history(recording, shipped, nmse):
    windows = Windows(impair(recording, "jumps,null_subcarriers=2", 0), Task())
    rows, done = read_rows(windows, np.arange(4), condition=True)
    assert done.jumps[:, :2].all()
    forecast = shipped("prony-2d").predict(rows[:, :16].numpy(), condition=False)
    assert nmse(forecast, rows[:, 16:].numpy()) < 0.05


def test_some_windows_without_a_future_do_not_stop_a_run(recording):
    validation = np.asarray(recording)[:, :180].reshape(9, 20, 4, 48)
    validation[8, 17] = 0  # the only window of its batch
    held_out = Windows(cpmamba.CSI(validation), Task())
    examples = WindowExamples(Windows(recording, Task()), held_out, RECIPE, False)
    examples.check()
    assert [len(example.history) for example in examples.validation()] == [8]


@pytest.mark.parametrize(
    ("impairments", "offset", "cause"), [("hopping", 0, "cover the band"), ("jumps", 48, "jump")]
)
def test_what_cannot_be_learned_is_refused(recording, impairments, offset, cause):
    windows = Windows(impair(recording, impairments, 0), Task(subcarrier_offset=offset))
    with pytest.raises(ValueError, match=cause):
        WindowExamples(windows, None, RECIPE, False).check()


def test_a_stray_zero_does_not_cost_a_window(recording):
    values = np.asarray(recording)[:, :40, :1].copy()
    true = values[0, 17, 0, 20] / values[0, 17, 0, 21]
    values[0, 17, 0, 20] = values[0, 37] = 0
    (row,), _ = read_rows(Windows(cpmamba.CSI(values), Task()), np.arange(2), condition=True)
    assert complex(row[17, 0, 20] / row[17, 0, 21]) == pytest.approx(true, rel=0.2)
