"""The `spectral-fast` network: a Wiener filter in time for each delay bin.

It designs three linear maps from the history, and then applies them: `analysis` from subcarriers
to delay bins, `taps` from past to future in each bin, and `projectors` onto strong and weak beams.
Everything is real and traceable.
"""

import math

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from cpmamba.algebra import eliminate, invert
from cpmamba.models.network import Network
from cpmamba.models.spectral.fast.maps import (
    GROUPS,
    TINY,
    apply,
    around,
    design_projectors,
    peak_of,
    periodogram,
    sample_blocks,
    to_bins,
    to_rows,
)
from cpmamba.models.spectral.fast.plan import ORDER, WINDOW, Plan, plan_for
from cpmamba.models.spectral.loss import forecast_loss
from cpmamba.models.spectral.stage import small_mlp, zero_linear
from cpmamba.request import Example, Request
from cpmamba.settings import Settings

MEMORY_FRAMES = 24  # the memory's time constant
MEMORY_WIDTH = 32
_MEMORY_STRIDE = 4  # frames between the windows that a long history is remembered by
_WEAKEST_BIN = 1 / 300  # weight in the analysis, beside the strongest
_MIN_NOISE = 1e-4  # of the sample's power

State = dict[str, Tensor]  # each has the sample as its first axis


class FastConfig(Settings):
    dopplers: PositiveInt = 72  # points of the spectrum in each delay bin
    channels: PositiveInt = 64
    layers: PositiveInt = 2


class SpectralFast(Network):
    """The spectral method for real time and ONNX: TDD, any array and band."""

    config: FastConfig
    per_antenna = False

    def __init__(self, config: FastConfig) -> None:
        super().__init__()
        self.config = config
        channels, features = config.channels, 2 * config.dopplers
        self.profile = nn.ModuleList([nn.Linear(2 * 7, 32), zero_linear(3 * 32, 1)])
        self.embed = nn.Linear(features, channels)
        self.embed_pooled = nn.Linear(features + 5, channels)
        self.embed_level = nn.Linear(1, channels, bias=False)
        self.remember = nn.Linear(channels, MEMORY_WIDTH)
        self.recall = zero_linear(MEMORY_WIDTH, channels)
        self.layers = nn.ModuleList(nn.Linear(3 * channels, channels) for _ in range(config.layers))
        self.spectrum = zero_linear(channels, GROUPS * config.dopplers)
        self.shortcut = nn.Parameter(torch.ones(GROUPS, 1))
        self.beam_controls = zero_linear(channels, 2)
        self.calibration = small_mlp(channels + 2, 1)

    @property
    def max_frames(self) -> int:
        return 3 * WINDOW

    def check(self, name: str, shape: tuple[int, ...], request: Request) -> None:
        if request.subcarrier_offset:
            raise ValueError(f"{name} forecasts the observed band only; spectral also does FDD")

    def plan(self, shape: tuple[int, ...], request: Request, order: int = ORDER) -> Plan:
        """Return the constants for histories of (frames, antennas, subcarriers)."""
        return plan_for(shape, request.instants, self.config.dopplers, order, self.shortcut.device)

    def forecast(self, history: Tensor, request: Request) -> tuple[Tensor, Tensor]:
        history = history[:, -self.max_frames :]
        future, expected = self(torch.view_as_real(history), self.plan(history.shape[1:], request))
        return torch.view_as_complex(future), expected

    def loss(self, example: Example) -> Tensor:
        ((request, future),) = example.futures.items()
        return forecast_loss(*self.forecast(example.history, request), future, floor=0.004)

    def forward(self, history: Tensor, plan: Plan) -> tuple[Tensor, Tensor]:
        """Map real [sample, time, antenna, subcarrier, 2] to its future and the expected NMSE."""
        peak = peak_of(history)
        future, expected = self.from_scaled(history / peak, plan)
        return future * peak, expected

    def from_scaled(self, history: Tensor, plan: Plan) -> tuple[Tensor, Tensor]:
        return self.from_rows(to_rows(history, plan, plan.frames), plan)

    def from_rows(self, rows: Tensor, plan: Plan) -> tuple[Tensor, Tensor]:
        state, bins = self._design(sample_blocks(rows, plan), plan.sampled)
        if plan.sampled is plan:
            bins = bins[:, :, -2 * plan.order :]
        else:
            bins = to_bins(rows[:, -plan.order :], state["analysis"], plan, plan.order)
        return apply(bins, state["taps"], state["projectors"], plan), state["expected_nmse"]

    def _design(self, rows: Tensor, plan: Plan) -> tuple[State, Tensor]:
        """Return the whole filter, and the bins of the last window."""
        recent = rows if plan.frames == plan.window else rows[:, -plan.window :]
        state = self.design_analysis(recent, plan)
        bins = to_bins(rows, state["analysis"], plan, plan.frames)
        # Older windows pass through the memory, as they would have in a stream.
        state["memory"] = state["span"] = 0 * state["noise"]
        keep = math.exp(-_MEMORY_STRIDE / MEMORY_FRAMES)
        ends = range(plan.frames, plan.window, -_MEMORY_STRIDE)
        for end in reversed(ends[1:]):
            older = bins[:, :, 2 * (end - plan.window) : 2 * end]
            level = periodogram(older, state["bin_noise"], plan).log()
            state |= _store(self.remember(self.embed(level).relu()), state, keep)
        bins = bins if plan.frames == plan.window else bins[:, :, -2 * plan.window :]
        state |= self.estimate_spectra(bins, state, keep if ends else 1.0, plan)
        state |= self.design_taps(state, plan)
        state["projectors"] = design_projectors(recent, state["beam_controls"], plan)
        return state, bins

    def design_analysis(self, rows: Tensor, plan: Plan) -> State:
        """Return an inverse of the bins' tones that keeps strong delays out of weak bins.

        It is [sample, bin, position]. With it come the noise power in each bin, [sample, bin, 1],
        and the noise's share of the history's power, [sample, 1, 1].
        """
        snapshots = rows.reshape(-1, 2 * plan.window * plan.lines, plan.width)
        covariance = snapshots.transpose(1, 2) @ snapshots
        power = (covariance @ plan.delay_probes * plan.delay_probes).sum(1).view(-1, 2, plan.bins)
        mean = power[:, 1:].mean(2, keepdim=True) + TINY
        power = power / mean + _MIN_NOISE
        noise = power[:, 0].reshape(-1, 8, plan.bins // 8).mean(2, keepdim=True).amin(1, True)
        level = (power / noise).log().transpose(1, 2)
        change = self.profile[1](around(self.profile[0](around(level, 3, plan)).relu(), 1, plan))
        weight = level[..., :1] + change
        weight = (weight - weight.amax(1, True)).exp() * (1 - _WEAKEST_BIN) + _WEAKEST_BIN
        weighted = weight * (plan.delay_tones.T / plan.bins)
        analysis = weighted @ invert(plan.delay_tones @ weighted, plan.width, _WEAKEST_BIN, 6)
        bin_noise = (analysis * analysis).sum(2, keepdim=True) * (
            noise * mean / (plan.window * plan.lines)
        )
        return {"analysis": analysis, "bin_noise": bin_noise, "noise": noise}

    def estimate_spectra(
        self, bins: Tensor, state: State, keep: float | Tensor, plan: Plan
    ) -> State:
        """Estimate each bin's Doppler spectrum from the last window, for each group of beams.

        The state's `memory`, [sample, bin, channel], is a fading sum over windows, and `span` is
        the sum of its weights. Both decay by `keep` as this window joins them.
        """
        dopplers, systems = self.config.dopplers, plan.bins * GROUPS
        bin_noise, noise = state["bin_noise"] + TINY, state["noise"] + TINY
        snr = periodogram(bins, bin_noise, plan)
        level = snr.log()
        hidden = self.embed(level)
        latest = self.remember(hidden.relu())
        stored = _store(latest, state, keep)
        share = bin_noise / bin_noise.sum(1, keepdim=True)
        pooled = [(share.transpose(1, 2) @ snr).log(), noise.log(), plan.facts + 0 * noise]
        context = self.embed_pooled(torch.cat([*pooled, stored["span"]], 2))
        hidden = hidden + self.recall(stored["memory"] - stored["span"] * latest)
        hidden = (hidden + context + self.embed_level((share * plan.bins).log())) / 3
        for layer in self.layers:
            hidden = hidden + layer(around(hidden.relu(), 1, plan))
        hidden = hidden.relu()
        log_power = self.spectrum(hidden).view(-1, plan.bins, GROUPS, dopplers)
        log_power = log_power + self.shortcut * level[:, :, None, :dopplers] - math.log(dopplers)
        summary = hidden.mean(1, keepdim=True)
        threshold, offset = self.beam_controls(summary).split(1, 2)
        return {
            "log_power": log_power.clamp(-20, 12).view(-1, systems, dopplers),
            "summary": summary,
            "beam_controls": torch.cat([noise * threshold.clamp(-9, 5).exp(), offset.sigmoid()], 2),
            **stored,
        }

    def design_taps(self, state: State, plan: Plan) -> State:
        """Solve for each spectrum's Wiener filter, [sample, bin, (group, instant, part), tap]."""
        systems, columns = plan.bins * GROUPS, plan.order + 2 * plan.instants
        power = F.pad(state["log_power"], (0, 1)).exp()
        total = power.sum(2, keepdim=True)  # with the noise, which the padding put in as 1
        system = plan.system @ (power / total).transpose(1, 2)
        system = system.view(-1, columns, plan.order, systems)
        solution = eliminate(system, plan.order, columns)
        flat = solution.reshape(-1, 2 * plan.instants * plan.order, systems).transpose(1, 2)
        taps = flat.reshape(-1, systems * plan.instants, 2 * plan.order) @ plan.to_taps

        explained = (solution * system[:, plan.order :]).detach()
        explained = explained.view(-1, plan.instants, 2 * plan.order, systems).sum(2)
        total = total.detach().transpose(1, 2)
        return {
            "taps": taps.view(-1, plan.bins, GROUPS * plan.instants * 2, 2 * plan.order),
            "expected_nmse": self._expected_nmse(explained * total, total - 1, state, plan),
        }

    def _expected_nmse(self, explained: Tensor, total: Tensor, state: State, plan: Plan) -> Tensor:
        """Calibrate what the filters leave unexplained, [sample, instant, system]."""
        bin_noise, summary = state["bin_noise"].detach() + TINY, state["summary"].detach()
        share = bin_noise / bin_noise.sum(1, keepdim=True)
        weight = share.expand(-1, -1, GROUPS).reshape(-1, plan.bins * GROUPS, 1)
        error = (total - explained).clamp_min(0) @ weight
        odds = ((error + 1e-5 * (total @ weight) + 1e-9) / (explained.abs() @ weight + 1e-9)).log()
        inputs = torch.cat(
            [summary.expand(-1, plan.instants, -1), odds / 3, plan.ahead + 0 * odds], 2
        )
        return (odds + self.calibration(inputs)).sigmoid()[..., 0]


def _store(latest: Tensor, state: State, keep: float | Tensor) -> State:
    return {
        "memory": keep * state["memory"] + (1 - keep) * latest,
        "span": keep * state["span"] + (1 - keep),
    }
