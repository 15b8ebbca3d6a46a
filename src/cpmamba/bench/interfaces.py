"""Each way to get a forecast, as an endless series of calls. Input is made between the calls."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cpmamba import io
from cpmamba.bench import models
from cpmamba.bench.inputs import WARM_FRAMES, WINDOW
from cpmamba.bench.plan import Case
from cpmamba.bench.timing import Call
from cpmamba.csi import CSI
from cpmamba.deploy.programs import NEXT_STATE, STATE
from cpmamba.graph import open_session


@dataclass(frozen=True)
class Trial:
    """A case, and what it runs on."""

    case: Case
    tracks: np.ndarray  # complex [user, time, antenna, subcarrier]
    model_file: Path | None  # an ONNX file or a run folder, if the case needs one made
    scratch: Path

    def groups(self) -> Iterator[np.ndarray]:
        """Yield the next users in turn. A group larger than `tracks` repeats them."""
        for first in count(0, self.case.users):
            yield np.arange(first, first + self.case.users) % len(self.tracks)

    def read(self, users: np.ndarray, frames: int | slice = slice(WINDOW)) -> Any:
        """Return NumPy input for the CPU, and otherwise a tensor that is already on the device."""
        values = self.tracks[users, frames]
        on_cpu = torch.device(self.case.device).type == "cpu"
        return values if on_cpu else torch.from_numpy(values).to(self.case.device)


def _windows(trial: Trial, forecast: Callable[[Any], object]) -> Iterator[Call]:
    for turn, users in enumerate(trial.groups()):
        yield Call(partial(forecast, trial.read(users)), timed=turn > 0)


def _steps(trial: Trial, new_stream: Callable[[], Callable[[Any], object]]) -> Iterator[Call]:
    """Each group of users has a new stream, so that no stream sees a jump."""
    for users in trial.groups():
        step = new_stream()
        for frame in range(trial.tracks.shape[1]):
            yield Call(partial(step, trial.read(users, frame)), timed=frame >= WARM_FRAMES)


def _predict(trial: Trial) -> Iterator[Call]:
    return _windows(trial, models.load(trial.case.model, trial.case.device).predict)


def _stream(trial: Trial) -> Iterator[Call]:
    predictor = models.load(trial.case.model, trial.case.device)
    return _steps(trial, lambda: predictor.stream().step)


def _onnx(trial: Trial) -> Iterator[Call]:
    session = open_session(str(trial.model_file), trial.case.threads)
    return _windows(trial, lambda history: session.run(None, {"history": _as_pairs(history)}))


def _onnx_step(trial: Trial) -> Iterator[Call]:
    session = open_session(str(trial.model_file), trial.case.threads)
    outputs = [entry.name for entry in session.get_outputs()]

    def new_stream() -> Callable[[np.ndarray], None]:
        state = {
            entry.name: np.zeros((trial.case.users, *entry.shape[1:]), np.float32)
            for entry in session.get_inputs()
            if entry.name.startswith(STATE)
        }

        def step(frame: np.ndarray) -> None:
            results = session.run(None, state | {"frame": _as_pairs(frame)})
            for name, value in zip(outputs, results, strict=True):
                if name.startswith(NEXT_STATE):
                    state[STATE + name.removeprefix(NEXT_STATE)] = value

        return step

    return _steps(trial, new_stream)


def _as_pairs(values: np.ndarray) -> np.ndarray:
    return values[..., None].view(np.float32)


def _command_line(trial: Trial) -> Iterator[Call]:
    """Each call is a whole process, from its imports to its written file."""
    case, history = trial.case, trial.scratch / "history.npy"
    command = [sys.executable, "-m", "cpmamba", "predict", str(history), "--overwrite"]
    command += [f"--out={trial.scratch / 'future.npy'}", f"--device={case.device}"]
    command += [f"--model={trial.model_file or case.model}"]
    threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(case.threads))

    def run() -> None:
        done = subprocess.run(command, env=os.environ | threads, capture_output=True, text=True)
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2]
            raise ValueError(f"the command ended with status {done.returncode}: {cause}")

    for users in trial.groups():
        io.write(history, CSI(trial.tracks[:, :WINDOW])[users], overwrite=True)
        yield Call(run, timed=True)


INTERFACES: dict[str, Callable[[Trial], Iterator[Call]]] = {
    "predict": _predict,
    "stream": _stream,
    "cli": _command_line,
    "onnx": _onnx,
    "onnx-step": _onnx_step,
}
