"""Show each batch to every predictor, and keep what its forecasts are worth, window by window."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from cpmamba import ranks
from cpmamba.channels.impairments import Impairments, impair
from cpmamba.classical.hold import Hold
from cpmamba.conditioning import Conditioning
from cpmamba.csi import CSI
from cpmamba.evaluation.batches import Batch, Batches
from cpmamba.evaluation.frames import Frames
from cpmamba.evaluation.link import PERFECT, STALE, Link, LinkMeter
from cpmamba.evaluation.noise_floor import target_noise
from cpmamba.evaluation.protocols import Levels, Protocol
from cpmamba.evaluation.scores import Terms
from cpmamba.predictor import Predictor
from cpmamba.progress import progress_bar
from cpmamba.request import Forecast

_ERRORS = ("squared", "absolute", "unaligned", "expected")


@dataclass(frozen=True)
class Method:
    """How every window is scored."""

    snrs_db: tuple[float, ...]
    seed: int
    link: Link | None
    condition: bool
    aligned: bool
    measured: bool
    impairments: Impairments


class Scorer:
    """Its arrays start as zeros, and each window is filled in by one rank."""

    def __init__(
        self, contenders: Mapping[str, Predictor], batches: Batches, rules: Protocol, method: Method
    ) -> None:
        self._contenders, self._batches = contenders, batches
        self._rules, self._method = rules, method
        self._grid, self._task = batches.windows.data.grid, batches.windows.task
        count, snrs = len(batches.windows), len(method.snrs_db)
        steps = (count, self._task.horizon)
        self.levels = Levels.zeros(*steps, snrs)
        self.conditioning = Conditioning.nothing(count)  # the most that any predictor did
        self._errors = {name: np.zeros((snrs, len(_ERRORS), *steps)) for name in contenders}
        self.on_link: dict[str, np.ndarray] = {}  # [snr, metric, window, step]
        if method.link:
            shape = (snrs, len(method.link.headings), *steps)
            self.on_link = {name: np.zeros(shape) for name in (*contenders, PERFECT, STALE)}

    def run(self, progress: bool) -> None:
        total = len(self._batches.own)
        with ranks.together(), progress_bar("evaluating", total, progress) as show:
            for done, batch in enumerate(self._batches, 1):
                self._score(batch)
                show(done)
        records = (vars(self.levels), vars(self.conditioning), self._errors, self.on_link)
        for values in (values for record in records for values in record.values()):
            values[:] = ranks.total(values)

    def terms(self, name: str) -> list[Terms]:
        """Return a predictor's terms at each SNR."""
        levels, terms = self.levels, []
        weight, power = self._rules.nmse_terms(levels)
        for snr, (squared, absolute, unaligned, expected) in enumerate(self._errors[name]):
            unit = self._rules.unit_power(levels, snr)[:, None]
            error, plain = (  # two real numbers make a complex value
                self._rules.resampled_error(2 * part * weight, levels)
                for part in (squared, unaligned)
            )
            terms.append(
                Terms(
                    error=error,
                    unaligned=plain,
                    noise=levels.target_noise[:, None] * levels.present * weight,
                    power=power,
                    squared=squared / unit,
                    absolute=absolute / np.sqrt(unit),
                    expected=expected * levels.present,
                    frames=levels.present,
                )
            )
        return terms

    def _score(self, batch: Batch) -> None:
        (chosen, history, target, _), method, levels = batch, self._method, self.levels
        meter = None
        if method.link:
            tracks = self._batches.tracks[chosen]
            meter = LinkMeter(method.link, target, tracks, self._grid.user_antennas)
            self.on_link[PERFECT][:, :, chosen] = meter.perfect()
        history_reference, target_reference = self._rules.noise_references(batch)
        levels.target_noise[chosen] = np.nan
        if method.measured:
            own = target_noise(history, target, same_band=not self._task.subcarrier_offset)
            added = target_reference * 10 ** (-self._rules.target_snr_db / 10)
            levels.target_noise[chosen] = own + added
        history_keys, target_keys = (
            [[method.seed, index, part] for index in chosen] for part in (1, 2)
        )
        target = target.with_noise(self._rules.target_snr_db, target_reference, target_keys)
        levels.present[chosen], levels.target_power[chosen] = target.present, target.power
        levels.clean_power[chosen] = history.mean_power()
        for snr, snr_db in enumerate(method.snrs_db):
            noisy = history.with_noise(snr_db, history_reference, history_keys)
            if self._rules.needs_moments:
                moments = [noisy.present, noisy.power, noisy.squared_power()]
                levels.noisy_moments[chosen, snr] = np.stack(moments, 2).sum(1)
            shown = self._shown(noisy, batch)
            for name in self._contenders:
                forecast = self._forecast(name, shown, chosen)
                guess = target.comparable(forecast.csi)
                if meter:
                    self.on_link[name][snr][:, chosen] = meter.measure(guess)
                squared, absolute = unaligned, _ = target.errors(guess)
                if method.aligned:
                    squared, absolute = target.errors(target.aligned(guess))
                errors = (squared, absolute, unaligned, forecast.expected_nmse)
                self._errors[name][snr][:, chosen] = errors
            if meter:
                stale = target.comparable(Hold().predict(shown, self._task.horizon))
                self.on_link[STALE][snr][:, chosen] = meter.measure(stale)

    def _shown(self, noisy: Frames, batch: Batch) -> CSI:
        """Return the histories as predictors get them. They read it by copying."""
        shown = CSI(noisy.physical(), self._grid, mask=batch.sounded)
        if not self._method.impairments.changes:
            return shown
        shown = impair(shown, self._method.impairments, self._method.seed, batch.chosen)
        mask = None if shown.mask is None else shown.mask[np.arange(len(shown)), slice(None)]
        return CSI(np.asarray(shown), self._grid, mask=mask)

    def _forecast(self, name: str, shown: CSI, chosen: np.ndarray) -> Forecast[np.ndarray]:
        forecast = self._contenders[name].forecast(
            shown,
            self._task.horizon,
            subcarrier_offset=self._task.subcarrier_offset,
            condition=self._method.condition,
        )
        if not (finite := np.isfinite(forecast.csi.view(np.float32)).all((1, 2, 3))).all():
            sample = self._batches.windows.sample[chosen[finite.argmin()]]
            raise ValueError(f"{name} returned NaN or infinity for sample {sample}")
        for each in fields(Conditioning):
            most = getattr(self.conditioning, each.name)
            most[chosen] = np.maximum(most[chosen], getattr(forecast.conditioning, each.name))
        return forecast
