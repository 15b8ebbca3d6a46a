"""What is exported for each kind of network: a function of named tensors."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cpmamba.conditioning import jumps
from cpmamba.graph import Function
from cpmamba.models.network import Network
from cpmamba.models.per_antenna import PerAntennaNetwork
from cpmamba.models.spectral import SpectralFast
from cpmamba.models.spectral.fast.maps import TINY, peak_of
from cpmamba.models.spectral.fast.step import PARTS, Step
from cpmamba.models.spectral.tracking import WINDOW, Track, admit
from cpmamba.request import Request
from cpmamba.stream import State

STATE, NEXT_STATE = "state_", "next_state_"  # prefixes of a step's inputs and outputs


@dataclass(frozen=True)
class Program:
    function: Function
    example: State  # inputs for two samples, since an exporter takes an axis of 1 to be fixed
    free_axes: dict[int, str]  # of every input


def window_program(
    network: Network, shape: tuple[int, ...], request: Request, expected_nmse: bool, condition: bool
) -> Program:
    """From `history` to `future`, for histories of (frames, antennas, subcarriers)."""
    frames, _, subcarriers = shape
    if isinstance(network, PerAntennaNetwork):
        steps = [int(instant) - 1 for instant in request.instants]

        def per_antenna(inputs: State) -> State:
            return {"future": network(inputs["history"][:, -network.max_frames :])[:, steps]}

        example = {"history": torch.ones(2, frames, 3, subcarriers, 2)}
        return Program(per_antenna, example, {0: "sample", 2: "antenna"})

    assert isinstance(network, SpectralFast)
    plan = network.plan((min(frames, network.max_frames), *shape[1:]), request)

    def fast(inputs: State) -> State:
        history = inputs["history"][:, -plan.frames :]
        peak = peak_of(history)
        history = history / peak
        if condition and jumps.shows_jumps((plan.frames, *shape[1:])):
            history, _ = jumps.align(history)
        future, expected = network.from_scaled(history, plan)
        return {"future": future * peak} | ({"expected_nmse": expected} if expected_nmse else {})

    return Program(fast, {"history": torch.ones(2, *shape, 2)}, {0: "sample"})


def step_program(
    network: SpectralFast, shape: tuple[int, ...], request: Request, condition: bool
) -> Program:
    """From `frame` and a state to `future` and the next state, for (antennas, subcarriers).

    The whole filter is redesigned at every step, so the state holds none of it.
    """
    step = Step(network, shape, request)
    condition = condition and jumps.shows_jumps((WINDOW, *shape))
    carried = ("track", "next_frame", "rows", "memory", "span")

    def advance(inputs: State) -> State:
        state = {name: inputs[STATE + name] for name in carried}
        kept = {}
        if condition:
            state, kept["window"] = _align_window(
                step, inputs["frame"], state, inputs[STATE + "window"]
            )
        future, expected, changes = step(inputs["frame"], state, PARTS, period=1)
        kept |= {name: changes[name] for name in carried}
        outputs = {"future": future, "expected_nmse": expected}
        return outputs | {NEXT_STATE + name: value for name, value in kept.items()}

    zeros = {name: value for name, value in step.new_state(2).items() if name in carried}
    if condition:
        zeros["window"] = torch.zeros(2, WINDOW - 1, *shape, 2)
    example = {"frame": torch.ones(2, *shape, 2)} | {STATE + name: zeros[name] for name in zeros}
    return Program(advance, example, {0: "user"})


def _align_window(step: Step, frame: Tensor, state: State, earlier: Tensor) -> tuple[State, Tensor]:
    """Give the state's frames the offsets of the new one, for users whose window has jumps.

    `earlier` holds the frames before it as they came. Return the state, and the next `earlier`.
    """
    track = Track.unpack(state["track"])
    complete, admitted = admit(frame, state["next_frame"], track)
    window = torch.cat([earlier, (complete * admitted.scale)[:, None]], 1)
    peak = peak_of(window)
    aligned, mended = jumps.align(window / peak)
    aligned = aligned * peak
    # The new frame goes in as it is, so the others take its gain too.
    level = [
        part[:, -1:].div(peak).square().sum((2, 3, 4), keepdim=True) for part in (window, aligned)
    ]
    aligned = aligned * (level[0] / level[1].clamp_min(TINY)).sqrt()
    mended = mended & (admitted.age.view(-1) >= WINDOW)
    rewritten = {
        name: torch.where(mended.view(-1, *[1] * (value.ndim - 1)), value, state[name])
        for name, value in step.rewritten(state, aligned[:, :-1]).items()
    }
    return state | rewritten, window[:, 1:]
