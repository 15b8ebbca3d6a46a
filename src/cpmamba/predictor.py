"""The one interface of every predictor."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cpmamba.conditioning import Conditioned, Conditioner, Conditioning
from cpmamba.csi import CSI, Grid, broadcast_mask, check_layout
from cpmamba.missing import as_tensor, fill_missing, find_observed
from cpmamba.request import Forecast, Request
from cpmamba.stream import Stream, WindowStream
from cpmamba.timeline import on_even_clock
from cpmamba.torch_defaults import torch_defaults

_EDGE_REACH = 4  # subcarriers past the last observed one that are still forecast


class Predictor(ABC):
    """Forecasts CSI. This class checks, conditions and batches; a subclass does the arithmetic."""

    name: str
    grid: Grid | None = None  # the only grid that it works on, if it is tied to one
    device: torch.device | None = None  # where it computes; None follows the input
    max_frames: int | None = None  # older frames than these are not read
    reaches_over_gaps: bool = False  # it does better from further back than from filled frames
    stream_frames: int = 16  # that a stream keeps
    stream_type: Callable[[Any, Request, bool], Stream] = WindowStream
    conditioner = Conditioner()
    reads_history: bool = True  # if not, earlier frames need no conditioning
    default_horizon: int | None = None  # None is 4
    default_offset: int = 0
    batch_values: int = 1 << 18  # complex values of history handled at once

    @abstractmethod
    def _forecast(self, history: Tensor, request: Request) -> tuple[Tensor, Tensor | None]:
        """Return CSI [sample, instant, antenna, subcarrier] and, if known, its expected NMSE.

        `history` is complex64, complete and finite, and each sample's largest part is near 1.
        """

    def check(self, shape: tuple[int, ...], request: Request) -> None:  # noqa: B027
        """Raise `ValueError` if a history of this shape cannot answer the request."""

    def check_grid(self, grid: Grid) -> None:
        """Raise `ValueError` if this predictor is tied to another grid."""
        if self.grid and (differences := self.grid.differences(grid)):
            raise ValueError(f"{self.name} was trained on another grid: {'; '.join(differences)}")

    def _complete(self, history: Tensor, observed: Tensor) -> Tensor:
        """Replace the values that were not observed, which arrive as zeros."""
        return fill_missing(history, observed)

    def _forecast_incomplete(
        self, history: Tensor, observed: Tensor, request: Request
    ) -> tuple[Tensor, Tensor | None]:
        """Like `_forecast`, for one sample that was cut down to what it observed."""
        return self._forecast(self._complete(history, observed), request)

    def accepts(self, shape: tuple[int, ...], request: Request) -> bool:
        try:
            self.check(shape, request)
        except ValueError:
            return False
        return True

    def predict(
        self,
        history: Any,
        horizon: int | None = None,
        *,
        at: Sequence[float] | None = None,
        subcarrier_offset: int | None = None,
        mask: Any = None,
        condition: bool = True,
    ) -> Any:
        """Return the CSI of `forecast`, as [sample, instant, antenna, subcarrier]."""
        return self.forecast(
            history,
            horizon,
            at=at,
            subcarrier_offset=subcarrier_offset,
            mask=mask,
            condition=condition,
        ).csi

    def forecast(
        self,
        history: Any,
        horizon: int | None = None,
        *,
        at: Sequence[float] | None = None,
        subcarrier_offset: int | None = None,
        mask: Any = None,
        condition: bool = True,
    ) -> Forecast[Any]:
        """Forecast from the last frames of `history`, complex [sample, time, antenna, subcarrier].

        `horizon=4` asks for frames 1 to 4 ahead, and `at` for any instants, in frames.
        `subcarrier_offset` moves the predicted band (FDD). `mask` is true where the history was
        observed, and broadcasts against it; a frame that is all NaN or all zero is dropped.
        `condition` removes a receiver's jumps of phase, timing and gain, where there are any; the
        forecast then has the offsets of the last frame.
        A tensor gives complex64 tensors on its device, and anything else NumPy arrays.
        """
        request = self.request(horizon, at, subcarrier_offset)
        if isinstance(history, CSI):
            if mask is not None:
                history = history.masked(mask)
            history = on_even_clock(history)
            self.check_grid(history.grid)
            mask = history.mask
        else:
            history = history if isinstance(history, Tensor) else np.asarray(history)
            is_complex = (
                history.is_complex() if isinstance(history, Tensor) else history.dtype.kind == "c"
            )
            check_layout(tuple(history.shape), is_complex, "the history")
            mask = None if mask is None else broadcast_mask(mask, tuple(history.shape))
        shape = tuple(history.shape)
        self.check(shape, request)

        home = history.device if isinstance(history, Tensor) else torch.device("cpu")
        steps = (shape[0], len(request.instants))
        csi = torch.empty((*steps, *shape[2:]), dtype=torch.complex64, device=home)
        expected = torch.full(steps, torch.nan, dtype=torch.float32, device=home)
        findings = []
        with torch.inference_mode(), torch_defaults():
            for samples, frames in self._batches(shape):
                batch = _read(history, samples, frames).to(self.device or home)
                sounded = None
                if mask is not None:
                    stored = mask[np.arange(samples.start, samples.stop), frames]
                    sounded = torch.from_numpy(np.array(stored, bool)).to(batch.device)
                batch, observed, peak = find_observed(batch, sounded, (samples, frames))
                batch = torch.view_as_complex(torch.view_as_real(batch) / peak[..., None])
                wanted = condition and self.reads_history
                conditioned = self.conditioner(batch, observed, sounded, wanted)
                csi[samples], nmse = self._forecast_scaled(conditioned, peak, request)
                if nmse is not None:
                    expected[samples] = nmse
                findings.append(conditioned.findings)
        if isinstance(history, Tensor):
            return Forecast(csi, expected, Conditioning.joined(findings))
        return Forecast(csi.numpy(), expected.numpy(), Conditioning.joined(findings))

    def stream(
        self,
        horizon: int | None = None,
        *,
        at: Sequence[float] | None = None,
        subcarrier_offset: int | None = None,
        condition: bool = True,
    ) -> Stream:
        """Return a stream, whose `step` takes one frame and answers as `predict` would."""
        return self.stream_type(self, self.request(horizon, at, subcarrier_offset), condition)

    def request(
        self,
        horizon: int | None = None,
        at: Sequence[float] | None = None,
        subcarrier_offset: int | None = None,
    ) -> Request:
        """Check a user's arguments, and put this predictor's defaults in place of `None`."""
        if horizon is None and at is None:
            horizon = self.default_horizon
        offset = self.default_offset if subcarrier_offset is None else subcarrier_offset
        return Request.parse(horizon, at, offset)

    def _forecast_scaled(
        self, batch: Conditioned, peak: Tensor, request: Request
    ) -> tuple[Tensor, Tensor | None]:
        """Forecast a batch that was divided by its `peak`, and answer at physical scale."""
        if batch.observed is None:
            future, nmse = self._forecast(batch.history, request)
        else:
            future, nmse = self._forecast_each(batch.history, batch.observed, request)
        if batch.null is not None and not request.subcarrier_offset:
            future = future * ~batch.null[:, None]
        return future * peak, nmse

    def _forecast_each(
        self, history: Tensor, observed: Tensor, request: Request
    ) -> tuple[Tensor, Tensor]:
        """Forecast a batch in which some samples may have gaps."""
        csi = history.new_zeros(len(history), len(request.instants), *history.shape[2:])
        expected = csi.real.new_full(csi.shape[:2], torch.nan)
        for row, (sample, seen) in enumerate(zip(history.split(1), observed.split(1), strict=True)):
            if seen.all():
                future, nmse = self._forecast(sample, request)
                csi[row] = future[0]
            else:
                frames, band, shifted = self._observed_part(seen[0], request)
                seen = seen[:, frames, :, band]
                future, nmse = self._forecast_incomplete(sample[:, frames, :, band], seen, shifted)
                csi[row, ..., band] = future[0]
                if nmse is not None:  # filled values look cleaner than they are
                    share = seen[:, :, seen.any(3).any(1)[0]].float().mean()
                    nmse = nmse / (nmse + (1 - nmse) * share**2)
            if nmse is not None:
                expected[row] = nmse[0]
        return csi, expected

    def _observed_part(self, seen: Tensor, request: Request) -> tuple[slice, slice, Request]:
        """Cut unobserved ends off [time, antenna, subcarrier], as far as this predictor allows."""
        total, antennas, width = seen.shape
        (first, last), (low, high) = (
            seen.any(others).nonzero()[[0, -1], 0].tolist() for others in ((1, 2), (0, 1))
        )
        frames, band = slice(first, last + 1 if self.reaches_over_gaps else total), slice(0, width)
        later = total - frames.stop
        shifted = replace(request, instants=tuple(instant + later for instant in request.instants))
        if not self.accepts((1, frames.stop - first, antennas, width), shifted):
            frames, shifted = slice(0, total), request
        inner = slice(max(0, low - _EDGE_REACH), min(width, high + 1 + _EDGE_REACH))
        shape = (1, frames.stop - frames.start, antennas, inner.stop - inner.start)
        if not request.subcarrier_offset and self.accepts(shape, shifted):
            band = inner
        return frames, band, shifted

    def _batches(self, shape: tuple[int, ...]) -> Iterator[tuple[slice, slice]]:
        samples, total, antennas, subcarriers = shape
        frames = min(total, self.max_frames or total)
        size = max(1, self.batch_values // (frames * antennas * subcarriers))
        for start in range(0, samples, size):
            yield slice(start, min(start + size, samples)), slice(total - frames, total)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"


def _read(history: CSI | Tensor | np.ndarray, samples: slice, frames: slice) -> Tensor:
    if isinstance(history, CSI):
        return as_tensor(history.observed[np.arange(samples.start, samples.stop), frames])
    return as_tensor(history[samples, frames])
