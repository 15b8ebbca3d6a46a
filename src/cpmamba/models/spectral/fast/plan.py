"""The sizes and constant matrices for one shape of history and one set of instants."""

from functools import lru_cache

import torch
from torch import Tensor

from cpmamba.algebra import real_map
from cpmamba.models.spectral.tones import block_starts, even_frequencies, real_tones
from cpmamba.models.spectral.tracking import WINDOW

ORDER = 12  # frames that a window's filter reads; a stream's reads the whole window
BLOCK = 48  # subcarriers; up to a third more still make one block
_DESIGN_BLOCKS = 8  # statistics settle long before a wide band ends
_LOADING = 1e-5  # of the diagonal, which keeps the elimination within single precision


class Plan:
    """Complex values are real pairs here, so each complex map is stored as a real one."""

    def __init__(
        self,
        shape: tuple[int, ...],
        instants: tuple[float, ...],
        dopplers: int,
        order: int,
        device: torch.device,
    ) -> None:
        self.frames, self.antennas, self.subcarriers = shape
        self.window, self.order = min(self.frames, WINDOW), min(self.frames, order)
        self.instants, self.device = len(instants), device
        self.width = self.subcarriers if self.subcarriers <= BLOCK * 4 // 3 else BLOCK
        self.bins = 8 * -(-self.width // 6)  # of delay
        starts = torch.tensor(block_starts(self.subcarriers, self.width))
        self.blocks = len(starts)
        self.lines = self.antennas * self.blocks
        # The filter is designed from a few blocks spread over the band, as if they were all.
        self.sampled = self
        if self.blocks > _DESIGN_BLOCKS:
            narrow = (self.frames, self.antennas, BLOCK + (_DESIGN_BLOCKS - 1) * BLOCK * 3 // 4)
            self.sampled = Plan(narrow, instants, dopplers, order, device)
            chosen = torch.linspace(0, self.blocks - 1, _DESIGN_BLOCKS).round().long()
            self.sampled_lines = (
                torch.arange(self.antennas)[:, None] * self.blocks + chosen
            ).flatten()
        self._plan_blocks(starts)
        self._plan_delay()
        self._plan_doppler(torch.tensor(instants, dtype=torch.float64), even_frequencies(dopplers))

        self.facts = torch.tensor([self.window / 16, self.width / 48, self.antennas / 32]).log()
        self.ahead = torch.tensor(instants).log1p()[:, None]
        self.identity = torch.eye(2 * self.antennas)
        self.quarter_turn = torch.kron(torch.tensor([[0.0, -1], [1, 0]]), torch.eye(self.antennas))
        for name, value in list(vars(self).items()):
            if isinstance(value, Tensor):
                value = value.float() if value.is_floating_point() else value
                setattr(self, name, value.contiguous().to(device))

    def _plan_blocks(self, starts: Tensor) -> None:
        self.cut = (starts[:, None] + torch.arange(self.width)).flatten()
        # Each subcarrier is read back from the block in which it is most central.
        subcarrier = torch.arange(self.subcarriers)
        block = (subcarrier[:, None] - starts - (self.width - 1) / 2).abs().argmin(1)
        self.paste = block * self.width + subcarrier - starts[block]
        # [part out, (subcarrier, part in), position], and its transpose.
        self.to_real = _as_real(real_map(self.width)).permute(1, 2, 3, 0).flatten(1, 2)
        self.from_real = self.to_real.mT

    def _plan_delay(self) -> None:
        # A path that falls on a bin leaks least, and receivers put their first path at delay 0.
        frequency = torch.arange(self.bins).double() / self.bins - 0.5
        self.delay_tones = real_tones(self.width, frequency)  # [position, bin]
        self.delay_probes = _windowed(self.delay_tones)
        bins = torch.arange(self.bins, device=self.device)
        self.neighbours = {
            reach: torch.stack([bins.roll(-lag) for lag in range(-reach, reach + 1)], 1).flatten()
            for reach in (1, 3)
        }

    def _plan_doppler(self, instants: Tensor, frequency: Tensor) -> None:
        self.time_to_real = _as_real(real_map(self.window)).flatten(2).flatten(0, 1)
        probes = _windowed(real_tones(self.window, frequency))
        self.periodogram = (probes[:, None] * probes).flatten(0, 1)

        # `system` times a spectrum and its noise gives the covariance, and that with each instant.
        tones = real_tones(self.order, frequency)
        angle = 2 * torch.pi * (instants[:, None] + (self.order - 1) / 2) * frequency
        # The grid's tones repeat after as many frames as it has points, so fade them before that.
        fade = (-((2 * instants / len(frequency)) ** 4)).clamp_min(-30).exp()[:, None, None]
        targets = (torch.stack([angle.cos(), angle.sin()], 1) * fade).flatten(0, 1)
        noise = torch.eye(self.order + len(targets), self.order).double().reshape(-1, 1)
        products = (torch.cat([tones, targets])[:, None] * tones).flatten(0, 1)
        self.system = torch.cat([products + _LOADING * noise, noise], 1)
        # From a solution's (part, position) to the taps' (part out, frame, part in).
        turns = torch.tensor([1, 1j])[:, None, None] * real_map(self.order)
        self.to_taps = _as_real(turns.flatten(0, 1)).flatten(1)


@lru_cache(maxsize=16)
def plan_for(
    shape: tuple[int, ...],
    instants: tuple[float, ...],
    dopplers: int,
    order: int,
    device: torch.device,
) -> Plan:
    """Return the plan for histories of `shape`, which is (frames, antennas, subcarriers)."""
    with torch.inference_mode(False):  # training may use it later
        return Plan(shape, instants, dopplers, order, device)


def _as_real(matrix: Tensor) -> Tensor:
    """Return a complex [out, in] as real [out, part out, in, part in]."""
    real, imaginary = matrix.real, matrix.imag
    return torch.stack([torch.stack([real, -imaginary], 2), torch.stack([imaginary, real], 2)], 1)


def _windowed(tones: Tensor) -> Tensor:
    """Return the tones under Hann's window, which leaks little, and then under a flat one."""
    hann = torch.hann_window(len(tones) + 2, periodic=False, dtype=tones.dtype)[1:-1, None]
    return torch.cat([tones * hann / hann.norm(), tones / len(tones) ** 0.5], 1)
