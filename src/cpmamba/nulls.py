"""Fill the subcarriers that a stream never sounds, with a filter that is fitted once."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cpmamba.missing import DELAY_CENTRE, WINDOW
from cpmamba.spectrum import fit_spectrum

_MOST_NULLS = 0.25  # of the band; filled values have no noise, and more would hide the noise floor
_BLOCKS = 4  # of the band, that the delay spectrum is fitted to


@dataclass(frozen=True)
class NullFiller:
    missing: Tensor  # [antenna, subcarrier]: the pattern that it fills
    nulls: Tensor  # [null]: their subcarriers
    sources: Tensor  # [null, tap]: the subcarriers that each is estimated from
    weights: Tensor  # [null, tap]

    @classmethod
    def fit(cls, frames: Tensor, missing: Tensor) -> "NullFiller | None":
        """Fit [time, antenna, subcarrier], if a few subcarriers or any antennas are `missing`."""
        null, dead = missing.all(0), missing.all(1, keepdim=True)
        if not torch.equal(missing, null | dead) or null.float().mean() > _MOST_NULLS:
            return None
        total, width = len(null), min(WINDOW, len(null))
        taps = torch.arange(width, device=null.device)
        rows = frames.where(~missing, 0)[:, ~dead[:, 0]].flatten(0, 1).to(torch.complex128)
        starts = torch.linspace(0, total - width, _BLOCKS, device=null.device).long().unique()
        blocks = (rows / rows.abs().max())[:, starts[:, None] + taps].transpose(0, 1)
        spectrum = fit_spectrum(
            (blocks.mT @ blocks.conj())[None],
            torch.full_like(starts, len(rows)),
            ~null[starts[:, None] + taps],
            DELAY_CENTRE,
        )
        nulls = null.nonzero()[:, 0]
        sources = (nulls - width // 2).clamp(0, total - width)[:, None] + taps
        weights = spectrum.smoothers(~null[sources])[0][sources == nulls[:, None]]
        return cls(missing, nulls, sources, weights.to(torch.complex64))

    def __call__(self, frame: Tensor) -> Tensor:
        """Complete [..., antenna, subcarrier]. Dead antennas become zeros."""
        frame = frame.masked_fill(self.missing, 0)
        return frame.index_copy_(-1, self.nulls, (frame[..., self.sources] * self.weights).sum(-1))
