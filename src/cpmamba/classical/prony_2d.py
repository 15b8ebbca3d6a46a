"""Linear prediction over time and frequency together, on a sample's own eigenbeams."""

import torch
from einops import rearrange
from torch import Tensor

from cpmamba.classical.linear_prediction import (
    add_mirror_images,
    extrapolate,
    fade_divergence,
    fit_filter,
    window_gram,
)
from cpmamba.predictor import Predictor
from cpmamba.request import Request

BEAMS = 16  # the strongest, to which the filters are fitted
WEAKEST_BEAM = 1e-6  # relative power below which a beam is rounding error
ORDER = 12  # frames that a patch predicts from
WIDTH = 24  # subcarriers in a patch
BAND_ORDER = 96  # subcarriers that the filter along frequency predicts from, at most
RIDGE = 1e-5
EQUATIONS_PER_TAP = 6  # on small input, filters shrink until they have this many
BAND_EQUATIONS_PER_TAP = 24
REACH = 8192  # subcarriers past the band's edge, beyond which the forecast is zero
GRAM_VALUES = 1 << 19  # bounds the samples fitted at once
PATCH_VALUES = 1 << 19  # bounds the patches filtered at once


class Prony2D(Predictor):
    """Maps 12 frames of 24 subcarriers to the next frame; in FDD, runs on along frequency."""

    name = "prony-2d"
    max_frames = 64

    def check(self, shape: tuple[int, ...], request: Request) -> None:
        request.whole_steps(self.name)

    def _forecast(self, history: Tensor, request: Request) -> tuple[Tensor, None]:
        steps = request.whole_steps(self.name)
        _, frames, antennas, subcarriers = history.shape
        order, width = _patch_size(frames, min(antennas, BEAMS), subcarriers)
        futures = []
        for part in history.split(max(1, GRAM_VALUES // (frames * width) ** 2)):
            basis, power = _eigenbeams(part)
            strongest = part.mT @ basis[:, None, :, :BEAMS].conj()  # [sample, time, tone, beam]
            if frames == 1:
                future = part.mT.expand(-1, len(steps), -1, -1)
            else:
                taps, noise = _fit_patches(strongest, order, width)
                basis = _above_noise(basis, power, noise, frames * subcarriers)[:, None]
                future = _run_patches(part[:, -order:].mT @ basis.conj(), taps, max(steps))
                future = future[:, [step - 1 for step in steps]] @ basis.mT
            if request.subcarrier_offset:
                future = _move_band(future, strongest, request.subcarrier_offset)
            futures.append(future.mT)
        return torch.cat(futures), None


def _patch_size(frames: int, beams: int, subcarriers: int) -> tuple[int, int]:
    """Return the largest order and width that the history can determine."""
    order, width = min(ORDER, max(1, 3 * frames // 4)), min(WIDTH, max(1, subcarriers // 2))
    while order * width > 1:
        equations = 2 * beams * (frames - order) * (subcarriers - width + 1)
        if equations >= EQUATIONS_PER_TAP * order * width:
            break
        if width > order or order == 1:
            width -= 1
        else:
            order -= 1
    return order, width


def _eigenbeams(history: Tensor) -> tuple[Tensor, Tensor]:
    """Return beams [sample, antenna, beam] and their power per value, strongest first."""
    snapshots = rearrange(history, "s t a f -> s a (t f)")
    covariance = (snapshots @ snapshots.mH).to(torch.complex128) / snapshots.shape[2]
    power, basis = torch.linalg.eigh(covariance)
    return basis.flip(2).to(history.dtype), power.flip(1)


def _fit_patches(beams: Tensor, order: int, width: int) -> tuple[Tensor, Tensor]:
    """Fit the map from a patch's first frames to its last, on [sample, time, tone, beam].

    Return taps [sample, (time, tone), tone], and the history's noise power [sample, 1].
    """
    _, frames, subcarriers, count = beams.shape
    whole = window_gram(beams, width)
    span = order + 1
    gram = whole[:, :, :span, :, :span].clone()
    for start in range(1, frames - order):
        gram += whole[:, :, start : start + span, :, start : start + span]
    gram = add_mirror_images(rearrange(gram, "s f t g u -> s (t f) (u g)"))
    taps, residual = fit_filter(gram, width, RIDGE)
    residual = residual.mean(1, keepdim=True) / (
        2 * count * (frames - order) * (subcarriers - width + 1)
    )
    # The residual holds the last frame's own noise, and that which the taps pass on.
    noise = residual / (1 + taps.abs().square().sum(1).mean(1, keepdim=True))
    return taps.to(beams.dtype), noise


def _above_noise(basis: Tensor, power: Tensor, noise: Tensor, snapshots: int) -> Tensor:
    """Keep the beams worth forecasting. Zeros pad a sample that has fewer than the others."""
    # The eigenvalues of white noise reach this far (Marchenko and Pastur).
    edge = noise * (1 + (power.shape[1] / snapshots) ** 0.5) ** 2
    keep = (power > edge) & (power > WEAKEST_BEAM * power[:, :1])
    keep[:, 0] = True
    return (basis * keep[:, None])[..., : int(keep.sum(1).max())]


def _run_patches(beams: Tensor, taps: Tensor, steps: int) -> Tensor:
    """Continue the last frames [sample, time, tone, beam], blending overlapping patches."""
    samples, order, subcarriers, count = beams.shape
    width = taps.shape[2]
    tone = torch.arange(subcarriers, device=beams.device).unfold(0, width, 1)  # [patch, tone]
    blend = torch.hann_window(width + 2, periodic=False, device=beams.device)[1:-1].expand_as(tone)
    cover = blend.new_zeros(subcarriers).index_add_(0, tone.flatten(), blend.flatten())
    taps = taps * blend[0]
    chunk = max(1, PATCH_VALUES // (samples * count * order * width))

    series = beams.new_zeros(samples, order + steps, subcarriers, count)
    series[:, :order] = beams
    for step in range(steps):
        patches = series[:, step : step + order].unfold(2, width, 1)
        frame = series[:, order + step]
        for part, tones in zip(patches.split(chunk, 2), tone.split(chunk), strict=True):
            guesses = taps.mT @ rearrange(part, "s t p b f -> s (t f) (p b)")
            frame.index_add_(1, tones.T.flatten(), guesses.view(samples, -1, count))
        frame /= cover[:, None]
    return fade_divergence(series[:, order:], beams)


def _move_band(future: Tensor, beams: Tensor, offset: int) -> Tensor:
    """Run [sample, instant, tone, antenna] along frequency, by a filter fitted on `beams`."""
    if offset < 0:
        return _move_band(future.flip(2), beams.flip(2), -offset).flip(2)
    _, frames, subcarriers, count = beams.shape
    if subcarriers == 1:
        return future
    if offset >= subcarriers + REACH:
        return torch.zeros_like(future)
    rows = 2 * frames * count
    affordable = subcarriers * rows // (rows + BAND_EQUATIONS_PER_TAP)
    order = max(1, min(BAND_ORDER, 5 * subcarriers // 6, affordable))
    gram = window_gram(rearrange(beams, "s t f b -> s 1 f (t b)"), order + 1)
    taps, _ = fit_filter(add_mirror_images(gram[:, :, 0, :, 0]), 1, RIDGE)
    known = rearrange(future, "s t f a -> s f (t a)")
    beyond = extrapolate(known, taps, max(0, offset - subcarriers), offset)
    band = torch.cat([known[:, offset:], beyond], 1)
    return rearrange(band, "s f (t a) -> s t f a", t=future.shape[1])
