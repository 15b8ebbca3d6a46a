"""The `spectral` network: stages that refine a spectrum, and the forecast that follows from it."""

import math
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from cpmamba.models.network import Network
from cpmamba.models.spectral.loss import forecast_loss
from cpmamba.models.spectral.mixing import Mixing
from cpmamba.models.spectral.stage import SAMPLE_FACTS, Context, Evidence, Stage, small_mlp
from cpmamba.models.spectral.subspace import DOPPLER, MAX_BLOCKS, Subspace, find_subspace
from cpmamba.models.spectral.synthesis import probe_positions, synthesize
from cpmamba.models.spectral.wiener import Filter, Tones
from cpmamba.request import Example, Request
from cpmamba.settings import Settings

FEWEST_VALUES = 8


class SpectralConfig(Settings):
    stages: PositiveInt = 4
    channels: PositiveInt = 48
    res_blocks: PositiveInt = 1  # in each stage
    context: Context = "mamba"  # what looks along the whole delay axis
    iterations: NonNegativeInt = 3  # of conjugate gradients; 0 treats beams as independent


@dataclass(frozen=True)
class Estimate:
    """All that is inferred about one sample's channel, whatever is then asked."""

    wiener: Filter
    mixing: Tensor  # [delay, row, row]
    summary: Tensor  # [channel + SAMPLE_FACTS]

    @property
    def space(self) -> Subspace:
        return self.wiener.tones.space


class Spectral(Network):
    """A learned delay-Doppler spectrum and its Wiener filter: TDD and FDD, any array and band.

    It works on one sample at a time, because each has a subspace of its own size.
    """

    config: SpectralConfig
    per_antenna = False
    any_band = True

    def __init__(self, config: SpectralConfig) -> None:
        super().__init__()
        self.config = config
        self.stages = nn.ModuleList(
            Stage(config.channels, config.res_blocks, config.context) for _ in range(config.stages)
        )
        self.mixing = Mixing(config.channels)
        self.shrinkage = small_mlp(config.channels + SAMPLE_FACTS + 5, 1)
        self.calibration = small_mlp(config.channels + SAMPLE_FACTS + 5, 1, width=64)

    @property
    def max_frames(self) -> int:
        return DOPPLER.longest

    def check(self, name: str, shape: tuple[int, ...], request: Request) -> None:
        if math.prod(shape[1:]) < FEWEST_VALUES:
            raise ValueError(
                f"{name} needs {FEWEST_VALUES} values or more in a sample to tell signal from "
                f"noise, but the history has shape {shape}"
            )

    def forecast(self, history: Tensor, request: Request) -> tuple[Tensor, Tensor]:
        answers = [self.answer(self.estimate(sample), sample, [request])[0] for sample in history]
        csi, expected = zip(*answers, strict=True)
        return torch.stack(csi), torch.stack(expected)

    def estimate(self, history: Tensor, noise: float | None = None) -> Estimate:
        """Infer the spectrum of one sample, [time, antenna, subcarrier]."""
        space = find_subspace(history, noise)
        coordinates = space.coordinates(history, space.block_starts(history.shape[2], MAX_BLOCKS))
        tones = Tones(space)
        evidence, hidden = _first_evidence(tones, coordinates), None
        for stage in self.stages:
            log_power, log_noise, hidden = stage(evidence, hidden)
            wiener = tones.filter(log_power.exp(), log_noise.exp())
            solved = wiener.solve(coordinates)
            matched = space.to_grid(solved)
            if stage is not self.stages[-1]:
                residual = tones.members @ solved.square().mean(2).sum((0, 2)) / tones.beams
                evidence = replace(
                    evidence,
                    log_power=log_power,
                    seen=wiener.power * tones.energy(matched),
                    expected=wiener.power * wiener.expected_energy,
                    noise_ratio=(residual / wiener.inverse.diagonal(0, 1, 2).sum(1) + 1e-3).log(),
                )
        assert hidden is not None
        summary = torch.cat([hidden.mean((0, 1, 2)), evidence.facts])
        return Estimate(wiener, self.mixing(wiener, matched, hidden), summary)

    def answer(
        self, estimate: Estimate, history: Tensor, requests: list[Request]
    ) -> list[tuple[Tensor, Tensor]]:
        """Return CSI [instant, antenna, subcarrier] and expected NMSE for each request."""
        wiener, space, subcarriers = estimate.wiener, estimate.space, history.shape[2]
        forecasts = synthesize(
            space,
            history,
            lambda z: wiener.amplitudes(z, estimate.mixing, self.config.iterations),
            requests,
        )
        answers = []
        for request, beams in zip(requests, forecasts, strict=True):
            gain, expected = self._judge(estimate, request, beams.detach())
            gain = F.interpolate(gain[:, None], subcarriers, mode="linear")
            answers.append((space.beams * space.noise**0.5 @ (beams * gain), expected))
        return answers

    def _judge(self, estimate: Estimate, request: Request, beams: Tensor) -> tuple[Tensor, Tensor]:
        """Return a gain [instant, probe] and the expected NMSE, from the filter's own error."""
        space = estimate.space
        with torch.no_grad():
            instants = beams.new_tensor(request.instants, dtype=torch.float64)
            positions = probe_positions(space, beams.shape[2], request.subcarrier_offset)
            total, error = estimate.wiener.variances(
                space.doppler.tones(instants + space.doppler.length - 1),
                space.delay.tones(positions),
            )
            error = error.clamp_min(1e-5 * total)
            power = torch.view_as_real(beams).square().sum((1, 3))
            power = F.adaptive_avg_pool1d(power, len(positions))
            odds = (error / (power + 1e-4 * total)).log()  # of error against forecast
            features = torch.broadcast_tensors(
                odds / 3,
                (error / total).log() / 3,
                error.log().clamp(-6, 10) / 3,
                instants.float().clamp_min(0).log1p()[:, None],
                (space.delay.distance(positions) / space.delay.length * 4).log1p(),
            )
        summary = estimate.summary.expand(*odds.shape, -1)
        inputs = torch.cat([summary, torch.stack(features, 2)], 2)
        gain = 1 + odds.sigmoid().sqrt() * self.shrinkage(inputs)[..., 0].tanh()
        expected = (odds + self.calibration(inputs.detach())[..., 0]).sigmoid()
        return gain, expected.mean(1)

    def loss(self, example: Example) -> Tensor:
        terms = []
        for index, history in enumerate(example.history):
            estimate = self.estimate(history)
            answers = self.answer(estimate, history, list(example.futures))
            for (request, future), (csi, expected) in zip(
                example.futures.items(), answers, strict=True
            ):
                # Errors far below the noise matter less, and so do small ones in another band.
                floor = min(0.3 * estimate.space.noise, 0.1) + 2e-4
                floor += 0.02 * bool(request.subcarrier_offset)
                terms.append(forecast_loss(csi, expected, future[index], floor))
        return torch.stack(terms).mean()


@torch.no_grad()
def _first_evidence(tones: Tones, coordinates: Tensor) -> Evidence:
    """Start from the product of both axes' spectra, whose covariance is diagonal here."""
    space, delay, doppler = tones.space, tones.space.delay, tones.space.doppler
    snr = (tones.members[:, ::2] @ space.snr / tones.beams)[:, None, None]
    power = (snr * delay.share[:, None] * doppler.share).clamp_min(1e-10)
    inverse = 1 / (1 + snr * delay.strength[:, None] * doppler.strength)
    solved = coordinates * (tones.members.T @ inverse.transpose(0, 1))[:, :, None]
    snapshots = (tones.beams * coordinates.shape[2]).float()
    widths = (delay.width * delay.length * 6)[:, None], doppler.width * doppler.length * 6
    facts = snr.new_tensor(
        [
            float(space.snr.sum()) ** 0.25 / 6,
            float(snapshots.sum()) / 10,
            doppler.length / 16,
            delay.length / 48,
            len(doppler.steering) / doppler.length * 2,
            len(delay.steering) / delay.length * 2,
        ]
    )
    return Evidence(
        log_power=power.log(),
        seen=power * tones.energy(space.to_grid(solved)),
        expected=power * (delay.steering.square().T @ inverse @ doppler.steering.square()),
        noise_ratio=torch.zeros_like(snapshots),
        snapshots=snapshots,
        cell_size=torch.stack(torch.broadcast_tensors(*widths)).log(),
        facts=facts.log(),
    )
