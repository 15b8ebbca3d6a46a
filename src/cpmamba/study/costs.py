"""The jobs that count parameters and time one user's forecast."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from cpmamba import zoo
from cpmamba.bench.timing import describe_machine, time_in_turns
from cpmamba.channels.simulation import simulate
from cpmamba.noise import add_noise, generator_for
from cpmamba.predictor import Predictor
from cpmamba.study.folder import Record
from cpmamba.study.plan import SNR_DB, Entrant
from cpmamba.study.scales import Scale
from cpmamba.training.trainee import Trainee
from cpmamba.windows import Task

FRAMES = Task().frames


class Stopwatch:
    """Times all prepared entrants in turns. Networks run untrained, which costs the same."""

    def __init__(self, scale: Scale, seed: int, device: torch.device) -> None:
        self._scale, self._seed, self._device = scale, seed, device
        self._calls: dict[str, Callable[[], object]] = {}  # by frames and name

    def prepare(self, entrant: Entrant) -> Callable[[], Record]:
        """Build and warm up. Call the answer once all entrants are prepared."""
        lengths = sorted({FRAMES, *(self._scale.timed_frames if entrant.timed_by_length else ())})
        predictors = {frames: self._predictor(entrant, frames) for frames in lengths}
        calls = {
            f"{frames} {entrant.name}": partial(predictor.predict, self._history[:, :frames])
            for frames, predictor in predictors.items()
        }
        for call in calls.values():
            call()
        self._calls |= calls
        notes = {
            "frames": lengths,
            "machine": describe_machine(self._device, torch.get_num_threads()),
            **self._sizes(predictors[FRAMES]),
        }
        return lambda: Record(notes, {"seconds": np.array([self._seconds[key] for key in calls])})

    @cached_property
    def _seconds(self) -> dict[str, list[float]]:
        return time_in_turns(self._calls, self._scale.timing_rounds, str(self._device))

    @cached_property
    def _history(self) -> Tensor:
        frames = max(FRAMES, *self._scale.timed_frames)
        user = np.asarray(simulate("paper", 1, self._seed, split="test", frames=frames))
        return add_noise(torch.from_numpy(user), SNR_DB, generator_for(self._seed)).to(self._device)

    def _predictor(self, entrant: Entrant, frames: int) -> Predictor:
        if entrant.network is None:
            return zoo.load(entrant.name, self._device)
        network = Trainee.choose(entrant.network, entrant.config, None).build({"frames": frames})
        return zoo.predictor_of(entrant.name, network, device=self._device)

    def _sizes(self, predictor: Predictor) -> dict[str, object]:
        if not isinstance(predictor, zoo.NetworkPredictor):
            return {"parameters": None, "trainable": None, "precision": None}
        weights = predictor.network.parameters()
        return {
            "parameters": predictor.network.parameter_count,
            "trainable": sum(weight.numel() for weight in weights if weight.requires_grad),
            "precision": predictor.network.precision_on(self._device),
        }
