"""Which windows of a data set are trained on, and which validate."""

from dataclasses import dataclass

import numpy as np

from cpmamba.csi import CSI
from cpmamba.timeline import split_in_time
from cpmamba.training.recipe import Recipe
from cpmamba.windows import Windows

_VALIDATION_SHARE = 0.1
_RECORDING_STRIDE = 4  # frames between the training windows of a recording, which is scarce


@dataclass(frozen=True)
class Split:
    data: CSI
    in_time: bool  # it is one recording, whose end stays unread
    windows: Windows
    training: np.ndarray  # indices of `windows`
    validation: Windows  # `windows` itself, where some of its tracks are held out
    held_out: np.ndarray  # indices of `validation`

    @classmethod
    def of(cls, windows: Windows, validation: Windows | None, recipe: Recipe) -> "Split":
        data = windows.data
        if in_time := validation is None and len(data) == 1:
            windows, validation = _split_recording(windows)
        elif len(data) == 1 and data.origin.get("measured"):
            windows = Windows(data, windows.task, _RECORDING_STRIDE)
        windows = windows.without_pauses()
        if validation is None:
            validation, (training, held_out) = windows, _split_by_track(windows, recipe.seed)
        else:
            validation = validation.without_pauses()
            training, held_out = np.arange(len(windows)), np.arange(len(validation))
        # A time budget should go on training, so a fast run validates on fewer windows.
        most = 1000 if recipe.name == "paper" else 100
        held_out = np.sort(np.random.default_rng(recipe.seed).permutation(held_out)[:most])
        return cls(data, in_time, windows, training, validation, held_out)


def _split_recording(windows: Windows) -> tuple[Windows, Windows]:
    """Return windows to train on, and later ones to validate on. The test part stays unread."""
    task, total = windows.task, windows.data.shape[1]
    if total < (needed := 10 * (task.frames + task.horizon)):
        raise ValueError(
            f"the data holds one track of {total} frames, and splitting it in time needs "
            f"{needed}; give validation"
        )
    parts = split_in_time(windows.data)
    return Windows(parts["train"], task, _RECORDING_STRIDE), Windows(parts["validation"], task)


def _split_by_track(windows: Windows, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the windows to train on and those to validate on."""
    track = windows.data.tracks[windows.sample]
    names = np.unique(track)
    if len(names) < 2:
        raise ValueError(
            "the data holds one track, so none is left to validate on; give validation"
        )
    count = min(1000, max(1, round(len(names) * _VALIDATION_SHARE)))
    held_out = np.isin(track, np.random.default_rng(seed).choice(names, count, replace=False))
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)
