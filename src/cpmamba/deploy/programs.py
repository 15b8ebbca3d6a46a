"""What is exported for each kind of network: a function of named tensors."""

from dataclasses import dataclass

import torch

from cpmamba.graph import Function
from cpmamba.models.network import Network
from cpmamba.models.per_antenna import PerAntennaNetwork
from cpmamba.models.spectral import SpectralFast
from cpmamba.models.spectral.fast.step import PARTS, Step
from cpmamba.request import Request
from cpmamba.stream import State

STATE, NEXT_STATE = "state_", "next_state_"  # prefixes of a step's inputs and outputs


@dataclass(frozen=True)
class Program:
    function: Function
    example: State  # inputs for two samples, since an exporter takes an axis of 1 to be fixed
    free_axes: dict[int, str]  # of every input


def window_program(
    network: Network, shape: tuple[int, ...], request: Request, expected_nmse: bool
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
        future, expected = network(inputs["history"][:, -plan.frames :], plan)
        return {"future": future} | ({"expected_nmse": expected} if expected_nmse else {})

    return Program(fast, {"history": torch.ones(2, *shape, 2)}, {0: "sample"})


def step_program(network: SpectralFast, shape: tuple[int, ...], request: Request) -> Program:
    """From `frame` and a state to `future` and the next state, for (antennas, subcarriers).

    The whole filter is redesigned at every step, so the state holds none of it.
    """
    step = Step(network, shape, request)
    carried = ("track", "next_frame", "rows", "memory", "span")

    def advance(inputs: State) -> State:
        state = {name: inputs[STATE + name] for name in carried}
        future, expected, changes = step(inputs["frame"], state, PARTS, period=1)
        outputs = {"future": future, "expected_nmse": expected}
        return outputs | {NEXT_STATE + name: changes[name] for name in carried}

    zeros = step.new_state(2)
    example = {"frame": torch.ones(2, *shape, 2)} | {STATE + name: zeros[name] for name in carried}
    return Program(advance, example, {0: "user"})
