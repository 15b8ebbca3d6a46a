"""Find what a history did not observe, and fill it in."""

import torch
from torch import Tensor


def find_observed(
    history: Tensor, mask: Tensor | None, origin: tuple[slice, slice]
) -> tuple[Tensor, Tensor | None, Tensor]:
    """Return the history with zeros where it is missing, what was observed, and its peak.

    What was observed is `None` when everything was. The peak is each sample's largest real or
    imaginary part, as [sample, 1, 1, 1]. `origin` holds the samples and frames that `history`
    was cut from, so that an error names the user's own indices.
    """
    frame_peak = torch.view_as_real(history).abs().amax((2, 3, 4))
    if mask is None and bool(((frame_peak > 0) & (frame_peak < torch.inf)).all()):
        return history, None, frame_peak.amax(1).view(-1, 1, 1, 1)

    observed = torch.ones_like(history, dtype=torch.bool) if mask is None else mask
    for blank in (history.isnan(), history == 0):
        observed = observed & ~(blank | ~observed).flatten(2).all(2)[..., None, None]
    history = torch.where(observed, history, 0)
    if len(stray := (~history.isfinite()).nonzero()):
        sample, frame, antenna, subcarrier = stray[0].tolist()
        raise ValueError(
            f"NaN or infinity in sample {sample + origin[0].start}, frame "
            f"{frame + origin[1].start}, antenna {antenna}, subcarrier {subcarrier}; "
            "only a whole frame may be NaN, unless mask marks the value as missing"
        )
    peak = torch.view_as_real(history).abs().amax((1, 2, 3, 4))
    if len(empty := (peak == 0).nonzero()):
        raise ValueError(
            f"sample {int(empty[0]) + origin[0].start} has no observed frame: "
            f"its last {history.shape[1]} are all zero, NaN or masked"
        )
    return history, None if observed.all() else observed, peak.view(-1, 1, 1, 1)


def fill_missing(history: Tensor, observed: Tensor) -> Tensor:
    raise NotImplementedError
