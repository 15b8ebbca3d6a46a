"""Windows as a network learns from them: conditioned, complete, and at unit power."""

import numpy as np
import torch
from torch import Tensor

from cpmamba.conditioning import Conditioner, Conditioning
from cpmamba.missing import fill_missing, find_observed
from cpmamba.noise import sample_power
from cpmamba.windows import Windows

_CONDITIONER = Conditioner()
_FULL_SHARE = 0.95  # of each future frame. Small integers on one antenna are zero here and there


def read_rows(windows: Windows, chosen: np.ndarray, condition: bool) -> tuple[Tensor, Conditioning]:
    """Return histories joined to their futures in time, and what was done to each window.

    Gaps in a history are filled in. A window is left out if its future is incomplete, or lies in
    another band than the one that shows its jumps.
    """
    frames, fdd = windows.task.frames, bool(windows.task.subcarrier_offset)
    rows = torch.from_numpy(np.concatenate(windows.take(chosen), axis=1))
    past_mask, future_mask = windows.masks(chosen)
    masks: list[Tensor | None] = [None] * len(rows)
    if past_mask is not None and future_mask is not None:
        masks = list(torch.from_numpy(np.concatenate([past_mask, future_mask], 1)).split(1))
    usable, findings = torch.ones(len(rows), dtype=torch.bool), []
    for index, (row, mask) in enumerate(zip(rows.split(1), masks, strict=True)):
        sample, first = windows.locate(chosen[index])
        values, observed, peak = find_observed(row, mask, (slice(sample, None), slice(first, None)))
        row.copy_(values / peak)
        # In one band, the future has the history's jumps, and loses them in the same way.
        own = slice(0, frames if fdd else None)
        own_observed, own_mask = (
            None if part is None else part[:, own] for part in (observed, mask)
        )
        done = _CONDITIONER(row[:, own], own_observed, own_mask, condition)
        findings.append(done.findings)
        row[:, own] = done.history
        usable[index] = not (fdd and done.findings.jumps.any())
        if observed is not None or done.observed is not None:
            seen = torch.ones_like(row, dtype=torch.bool) if observed is None else observed.clone()
            if done.observed is not None:
                seen[:, own] = done.observed
            usable[index] &= _complete(row, seen, frames, fdd)
        row /= sample_power(row[:, :frames]).sqrt()
    return rows if usable.all() else rows[usable], Conditioning.joined(findings)


def _complete(row: Tensor, seen: Tensor, frames: int, fdd: bool) -> bool:
    """Fill one window in place, if its future lacks little but what is never sounded."""
    past, future = seen[:, :frames], seen[:, frames:]
    sounded = (future if fdd else seen).any(1, keepdim=True)
    enough = future.sum((2, 3)) >= _FULL_SHARE * sounded.sum()
    if not (past.any() and future.any() and enough.all()):
        return False
    row[:, :frames] = fill_missing(row[:, :frames], past)
    if not future.all():
        row[:, frames:] = fill_missing(row[:, frames:], future)
    return True
