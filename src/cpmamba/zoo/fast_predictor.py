"""`spectral-fast` for users: through ONNX Runtime on a CPU, and with a stream of its own."""

from collections.abc import Collection
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from cpmamba.conditioning import Conditioner, following
from cpmamba.graph import Function, Graph
from cpmamba.models.spectral.fast.plan import WINDOW
from cpmamba.models.spectral.fast.step import PARTS, Step
from cpmamba.models.spectral.tracking import FEWEST_FRAMES, Track
from cpmamba.request import Request
from cpmamba.stream import State
from cpmamba.zoo.network_predictor import NetworkPredictor
from cpmamba.zoo.tracked_stream import TrackedStream, Users

_KEPT_SHAPES = 8
_TURNS = (*((part,) for part in PARTS), PARTS)  # what a step redesigns; the last is everything
_CYCLE = (0, 3, 1, 2, 3)  # of turns. Projectors are cheap and age soonest, so they come twice


class FastStream(TrackedStream):
    """Redesigns one part of the filter at each step, so that all steps are short."""

    predictor: "FastPredictor"

    def _model_state(self, shape: tuple[int, ...], device: torch.device) -> State:
        built = self.predictor.steps_for(shape[1:], self.request, device)
        self._step, self._turns, self._follow = built
        return self._step.new_state(shape[0])

    def _rewritten(self, state: State, frames: Tensor) -> State:
        return self._step.rewritten(state, torch.view_as_real(frames))

    def _track(self, frame: Tensor, state: State, users: Users) -> tuple[Tensor, Tensor, State]:
        self.predictor.network_on(frame.device)
        # A user's turn depends on their own age alone, so users do not affect each other.
        counts = [(int(age), int(calm)) for age, calm, *_ in state["track"].tolist()]
        turns = [-1 if WINDOW - 1 in count else _CYCLE[count[0] % len(_CYCLE)] for count in counts]
        inputs = state | {"frame": torch.view_as_real(frame)}
        del inputs["jumps"]  # which stays on the CPU
        if len(set(turns)) == 1:
            outputs = self._turns[turns[0]](inputs)
        else:
            outputs = self._take_turns(inputs, torch.tensor(turns))
        future, expected = outputs.pop("future"), outputs.pop("expected")
        state = state | outputs
        if min(age for age, _ in counts) < WINDOW - 1:
            self._forecast_newcomers(future, expected, state)
        return torch.view_as_complex(future), expected, state

    def _take_turns(self, inputs: State, turns: Tensor) -> State:
        outputs: State = {}
        for turn in turns.unique().tolist():
            rows = (turns == turn).nonzero()[:, 0]
            for name, part in self._turns[turn]({k: v[rows] for k, v in inputs.items()}).items():
                if name not in outputs:
                    fresh = name not in inputs or name == "rows"  # every turn writes these
                    shape = (len(turns), *part.shape[1:])
                    outputs[name] = part.new_empty(shape) if fresh else inputs[name].clone()
                outputs[name][rows] = part
        return outputs

    def _forecast_newcomers(self, future: Tensor, expected: Tensor, state: State) -> None:
        """Overwrite the rows of users who have less than a window, from the frames they have."""
        step, ages = self._step, Track.unpack(state["track"]).age.flatten()
        for age in ages[(ages >= FEWEST_FRAMES) & (ages < WINDOW)].unique().int().tolist():
            rows = ages == age
            plan = step.network.plan((age, *future.shape[2:4]), step.request)
            answer = step.network.from_rows(state["rows"][rows, -age:], plan)
            finished = step.finish(*answer, Track.unpack(state["track"][rows]))
            future[rows], expected[rows], state["next_frame"][rows] = finished


class FastPredictor(NetworkPredictor):
    """The first call with each shape takes a second or so to build its graph."""

    stream_type = FastStream
    reaches_over_gaps = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # Without the refinement it is quicker, and equals its export.
        self.conditioner = Conditioner(refine=False, compiler=Graph)
        self._window_for = lru_cache(_KEPT_SHAPES)(self._build_window)
        self.steps_for = lru_cache(_KEPT_SHAPES)(self._build_steps)

    def _forecast(self, history: Tensor, request: Request) -> tuple[Tensor, Tensor | None]:
        if not history.is_cpu:
            return super()._forecast(history, request)
        graph = self._window_for(tuple(history.shape[1:]), request)
        outputs = graph({"history": torch.view_as_real(history)})
        return torch.view_as_complex(outputs["future"]), outputs["expected"]

    def _forecast_incomplete(
        self, history: Tensor, observed: Tensor, request: Request
    ) -> tuple[Tensor, Tensor | None]:
        """Gaps give ever new shapes, which are not worth a graph each."""
        return super()._forecast(self._complete(history, observed), request)

    def _build_window(self, shape: tuple[int, ...], request: Request) -> Graph:
        network = self.network_on(torch.device("cpu"))
        plan = network.plan(shape, request)

        def window(inputs: State) -> State:
            future, expected = network.from_scaled(inputs["history"], plan)
            return {"future": future, "expected": expected}

        return Graph(window, {"history": torch.ones(1, *shape, 2)}, network)

    def _build_steps(
        self, shape: tuple[int, ...], request: Request, device: torch.device
    ) -> tuple[Step, list[Function], Function]:
        with torch.inference_mode(False):
            step = Step(self.network_on(device), shape, request)

        def take(parts: Collection[str], inputs: State) -> State:
            future, expected, changes = step(inputs["frame"], inputs, parts, len(_CYCLE))
            return {"future": future, "expected": expected, **changes}

        turns: list[Function] = [partial(take, parts) for parts in _TURNS]
        if device.type != "cpu":
            return step, turns, following.follow
        frame = {"frame": torch.ones(1, *shape, 2)}
        turns = [Graph(turn, step.new_state(1) | frame, step.network) for turn in turns]
        return (
            step,
            turns,
            Graph(following.follow, following.new_state((1, *shape), device) | frame),
        )
