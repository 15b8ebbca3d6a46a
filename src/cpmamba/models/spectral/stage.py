"""One learned update of the spectrum, from how well its filter explains the history."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cpmamba.nn.mamba import ResidualMamba
from cpmamba.nn.se_resnet import SEResBlock

Context = Literal["mamba", "conv"]

SAMPLE_FACTS = 6
_PATCH = 2  # cells on each side of one position of the network
_CELL_FEATURES = 10
_GROUP_FEATURES = 5
_TINY = 1e-9
# What each cue adds to the log power before any training: a sparse Bayesian learning step.
_CUE_WEIGHTS = (0.0, 0.0, 0.6, 0.25, 0.2, 0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Evidence:
    """What a filter found. Cells are [group, delay, Doppler]."""

    log_power: Tensor
    seen: Tensor  # power |a^T C^-1 z|^2: how much each cell was used
    expected: Tensor  # power a^T C^-1 a: how much it would be if the spectrum were right
    noise_ratio: Tensor  # [group]: the same comparison for the noise, as a log
    snapshots: Tensor  # [group]
    cell_size: Tensor  # [2, delay, Doppler]: log width of each cell, in resolution cells
    facts: Tensor  # [SAMPLE_FACTS]


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight), nn.init.zeros_(layer.bias)
    return layer


def small_mlp(inputs: int, outputs: int, width: int = 32) -> nn.Sequential:
    """Two layers that start by giving zero."""
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), zero_linear(width, outputs))


class Stage(nn.Module):
    """Looks at all groups pooled, and sets per cell how far each group follows each of its cues.

    Its hidden picture, [1, delay / 2, Doppler / 2, channel], passes from stage to stage.
    """

    def __init__(self, channels: int, blocks: int, context: Context) -> None:
        super().__init__()
        self.embed = nn.Linear(_CELL_FEATURES * _PATCH**2, channels)
        self.embed_facts = nn.Linear(SAMPLE_FACTS, channels)
        self.along_delay = _BothWays(channels) if context == "mamba" else _Convolutions(channels)
        self.along_doppler = nn.Linear(channels, channels)
        self.blocks = nn.Sequential(*(SEResBlock(channels) for _ in range(blocks)))
        self.norm = nn.LayerNorm(channels)
        self.cell_weights = zero_linear(channels, len(_CUE_WEIGHTS) * _PATCH**2)
        self.group_weights = small_mlp(channels + _GROUP_FEATURES, len(_CUE_WEIGHTS) + 1)
        self.register_buffer("prior_weights", torch.tensor(_CUE_WEIGHTS), persistent=False)

    def forward(self, evidence: Evidence, hidden: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Return the new log power, the log noise of each group, and the hidden picture."""
        cues, cells, groups = _describe(evidence)
        update = self.embed(_to_patches(cells)) + self.embed_facts(evidence.facts)
        hidden = update if hidden is None else hidden + update
        active = F.silu(hidden)
        hidden = hidden + self.along_delay(active.mean(2))[:, :, None]
        hidden = hidden + self.along_doppler(active.mean(1, keepdim=True))
        hidden = self.norm(self.blocks(hidden.permute(0, 3, 1, 2)).permute(0, 2, 3, 1))

        summary = hidden.mean((1, 2)).expand(len(groups), -1)
        per_group = self.group_weights(torch.cat([summary, groups], 1))
        weights = from_patches(self.cell_weights(hidden))
        weights = weights + (per_group[:, 1:] / 2 + self.prior_weights)[..., None, None]
        step = (weights * cues).sum(1)
        log_power = evidence.log_power + 8 * torch.tanh(step / 8)
        return log_power.clamp(-25, 20), 3 * torch.tanh(per_group[:, 0] / 3), hidden


class _BothWays(nn.Module):
    """Scans [1, delay, channel] from the first path on, and from the last one back."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.scan = ResidualMamba(channels, expand=1)
        self.merge = nn.Linear(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        forth, back = self.scan(torch.cat([x, x.flip(1)])).chunk(2)
        return self.merge(torch.cat([forth, back.flip(1)], 2))


class _Convolutions(nn.Module):
    """The ablation of `_BothWays`, with about as many weights."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv1d(channels, channels, 3, padding=1),
            nn.SiLU(),
            nn.Conv1d(channels, channels, 3, padding=3, dilation=3),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x.mT).mT


def _describe(evidence: Evidence) -> tuple[Tensor, Tensor, Tensor]:
    """Return cues [group, cue, delay, Doppler], features of cells, and features of groups."""
    log_power, count = evidence.log_power, len(evidence.snapshots)
    use = torch.stack([evidence.seen, evidence.expected]) + _TINY
    # Groups count by their snapshots. The pool is appended as one more group.
    share = evidence.snapshots / evidence.snapshots.sum()
    use = torch.cat([use, (use * share[:, None, None]).sum(1, keepdim=True)], 1)
    near = _blur(use, 0.3, 0.9)
    logs = torch.stack([use, near, _blur(use, 2.5, 5.0)]).log()
    sharp, near, wide = logs[:, 0] - logs[:, 1]
    log_use = logs[0, 1] + 4
    level = log_power.logsumexp((1, 2))
    shape = log_power - level[:, None, None]
    density = log_power - evidence.cell_size.sum(0)
    cues = [
        torch.ones_like(log_power),
        (sharp - near)[-1].expand_as(log_power),
        near[-1].expand_as(log_power),
        near[:count],
        wide[:count],
        (_blur(density, 1.0, 1.0) - density) / 2,  # towards its neighbours
        ((shape * share[:, None, None]).sum(0) - shape) / 2,  # towards the other groups
        log_use[:count] / 4,
    ]
    cells = [sharp[-1], near[-1], wide[-1], near[0], log_use[-1] / 2, log_use[0] / 2]
    cells += [density[0] / 4, (density * share[:, None, None]).sum(0) / 4, *evidence.cell_size]
    total = use[:, :count].sum((2, 3)).log()
    groups = [level / 4, total[0] - total[1], total[1] / 2, evidence.noise_ratio]
    groups.append(evidence.snapshots.log() / 2)
    return torch.stack(cues, 1), torch.stack(cells), torch.stack(groups, 1)


def _blur(cells: Tensor, delay_cells: float, doppler_cells: float) -> Tensor:
    rows, columns = cells.shape[-2:]
    blurred = cells @ _gaussian(columns, doppler_cells, cells.device).T
    return _gaussian(rows, delay_cells, cells.device) @ blurred if delay_cells > 0.5 else blurred


@lru_cache(maxsize=256)
def _gaussian(size: int, deviation: float, device: torch.device) -> Tensor:
    with torch.inference_mode(False):  # training may use it later
        index = torch.arange(size, device=device)
        distance = (index[:, None] - index) / deviation
        kernel = (distance.square() / -2).exp() * (distance.abs() < 5)
        return kernel / kernel.sum(1, keepdim=True)


def _to_patches(cells: Tensor) -> Tensor:
    return F.pixel_unshuffle(cells[None], _PATCH).permute(0, 2, 3, 1)


def from_patches(hidden: Tensor) -> Tensor:
    """Map [1, delay / 2, Doppler / 2, 4 * feature] to [1, feature, delay, Doppler]."""
    return F.pixel_shuffle(hidden.permute(0, 3, 1, 2).contiguous(), _PATCH)
