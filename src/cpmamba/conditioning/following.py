"""Remove jumps from a stream, by comparing each frame with the one before it."""

import torch
from torch import Tensor

from cpmamba.conditioning import jumps
from cpmamba.conditioning.offsets import Planes, add_offsets, correlate, fit_offsets, power_of
from cpmamba.conditioning.outliers import find_bursts
from cpmamba.conditioning.window import hold_gaps


def new_state(shape: tuple[int, ...], device: torch.device) -> dict[str, Tensor]:
    """Return the state that leaves frames [user, antenna, subcarrier] as they are."""
    return {
        "followed": torch.zeros(shape[0], 3, device=device),  # 1 for each kind that is removed
        "drift": torch.zeros(shape[0], 3, device=device),  # of each step, the part that stays
        "offsets": torch.zeros(shape[0], 3, device=device),  # of the last frame
        "reference": torch.zeros(*shape, 2, device=device),  # the last frame, without them
    }


def follow(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """Take a real `frame` at physical scale, NaN where it is missing, and the state.

    Return it `aligned`, the factor [user, 1, subcarrier, 2] that will `restore` its offsets, and
    the entries of the state that change. It is traceable.
    """
    missing = inputs["frame"].isnan()
    frame = torch.where(missing, 0.0, inputs["frame"])
    peak, last_peak = (
        part.abs().amax((1, 2, 3), keepdim=True) for part in (frame, inputs["reference"])
    )
    seen = (peak > 0) & (last_peak > 0)
    peak, last_peak = (torch.where(seen, part, 1.0) for part in (peak, last_peak))
    later, earlier = Planes.of(frame / peak), Planes.of(inputs["reference"] / last_peak)
    powers = (power_of(part).sum(1) for part in (later, earlier))
    step, _ = fit_offsets(correlate(later, earlier), *powers)
    step = step + (peak.log() - last_peak.log()).view(-1, 1) * step.new_tensor([0, 0, 1])
    offsets = (step - inputs["drift"]) * inputs["followed"]
    offsets = torch.where(seen.view(-1, 1), offsets, inputs["offsets"])
    aligned = add_offsets(Planes.of(frame), -offsets).pairs()
    ones = 0 * later.real[:, :1] + 1
    return {
        "aligned": torch.where(missing, inputs["frame"], aligned),
        "restore": add_offsets(Planes(ones, 0 * ones), offsets).pairs(),
        "offsets": offsets,
        "reference": torch.where(seen, aligned, inputs["reference"]),
    }


def ends_after_burst(window: Tensor, observed: Tensor) -> bool:
    """Tell whether the frame before the last is a burst. The last could still be a new channel."""
    if not jumps.shows_jumps(window.shape[1:]) or not observed[0, -3:].all():
        return False
    held, _ = hold_gaps(window, None if observed.all() else observed)
    found = jumps.measure(Planes.of(torch.view_as_real(held)))
    return bool(find_bursts(found["power"], found["change"])[0, -2])


def find_jumps(window: Tensor, observed: Tensor) -> tuple[int, Tensor | None, Tensor]:
    """Return the first frame since the channel last changed, and steps and ways from there on."""
    start, nothing = 0, torch.zeros(1, 3, dtype=torch.long, device=window.device)
    while jumps.shows_jumps(window[0, start:].shape):
        held, whole = hold_gaps(window[:, start:], None if observed.all() else observed[:, start:])
        planes = Planes.of(torch.view_as_real(held))
        found = jumps.measure(planes)
        breaks = jumps.breaks(found["change"])[0].nonzero()
        if len(breaks):
            start += int(breaks[-1]) + 1
        elif found["rough"].any():
            return (
                start,
                found["steps"],
                jumps.choose(planes, found["steps"], found["rough"], whole),
            )
        else:
            return start, found["steps"], nothing
    return start, None, nothing
