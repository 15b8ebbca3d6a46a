"""Compare an exported file with the code that it came from, on inputs that neither has seen."""

import math
from pathlib import Path

import torch
from torch import Tensor

from cpmamba.channels.paths import Paths, response
from cpmamba.conditioning.offsets import with_offsets
from cpmamba.deploy.programs import NEXT_STATE, STATE, Program
from cpmamba.graph import open_session
from cpmamba.models.spectral.fast.plan import WINDOW
from cpmamba.noise import add_noise

_SCALES = (1e-9, 1e-6, 1e3)  # one sample at each
_PATHS, _RAYS = 8, 4


def worst_difference_db(program: Program, file: Path, shape: tuple[int, ...]) -> float:
    """Return the largest error of any output and sample, relative to that output's power."""
    session = open_session(str(file), torch.get_num_threads())
    names = [output.name for output in session.get_outputs()]

    def exported(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        outputs = session.run(None, {name: value.numpy() for name, value in inputs.items()})
        return dict(zip(names, map(torch.from_numpy, outputs), strict=True))

    if "history" in program.example:
        inputs = {"history": _channels(shape)}
        return _difference_db(exported(inputs), program.function(inputs))

    # Both sides run on their own state, through the start, a dropped frame and into the memory.
    frames = _channels((WINDOW + 8, *shape[1:]))
    frames[0, WINDOW + 2] = torch.nan
    zeros = {
        name: torch.zeros(len(frames), *value.shape[1:])
        for name, value in program.example.items()
        if name.startswith(STATE)
    }
    states, worst = [zeros, zeros], -math.inf
    for frame in frames.unbind(1):
        results = [
            side(state | {"frame": frame.contiguous()})
            for side, state in zip((exported, program.function), states, strict=True)
        ]
        states = [
            {name: result.pop(NEXT_STATE + name.removeprefix(STATE)) for name in zeros}
            for result in results
        ]
        worst = max(worst, _difference_db(*results))
    return worst


def _channels(shape: tuple[int, ...]) -> Tensor:
    """Return noisy multipath at physical scales, as real [sample, time, antenna, subcarrier, 2].

    The last sample jumps in phase and timing.
    """
    frames, antennas, subcarriers = shape
    generator, size = torch.Generator().manual_seed(0), (len(_SCALES), _PATHS, _RAYS)
    paths = Paths(
        torch.randn(*size, antennas, dtype=torch.complex64, generator=generator),
        0.04 * torch.randn(size, generator=generator),  # cycles per frame
        0.3 * torch.rand(size[:2], generator=generator),  # cycles per subcarrier
    )
    taps = paths.taps(torch.arange(frames).double())
    csi = add_noise(
        response(taps, paths.delay_s, torch.arange(subcarriers).double()), 18, generator
    )
    offsets = torch.rand(frames, 3, generator=generator) * torch.tensor([2 * torch.pi, 0.1, 0])
    csi[-1] = with_offsets(csi[-1], offsets)
    return torch.view_as_real(csi * torch.tensor(_SCALES).view(-1, 1, 1, 1))


def _difference_db(exported: dict[str, Tensor], source: dict[str, Tensor]) -> float:
    ratios = []
    for name, wanted in source.items():
        error, size = (
            part.double().flatten(1).norm(dim=1) for part in (exported[name] - wanted, wanted)
        )
        ratios.append((error / size).nan_to_num(math.inf))
    return 20 * torch.cat(ratios).max().clamp_min(1e-10).log10().item()
