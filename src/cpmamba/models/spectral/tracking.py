"""How both spectral models take a frame into a stream. It is traceable, and zeros are its start.

A missing value is replaced by what was forecast for it. A frame far from that forecast means that
the channel has changed, and that nothing from before it holds any longer.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

WINDOW = 16  # frames that a forecast usually rests on
FEWEST_FRAMES = 4  # to forecast from; until then, the last frame is repeated
LONGEST_GAP = 16  # dropped frames in a row, after which a user starts afresh
_OLDEST, _CYCLE = 80, 20  # ages wrap back by a cycle, so that single precision counts them for ever
_SURPRISE = 0.1  # error above 1.5 times the usual, where 1 is an unrelated frame
ERROR_RATE = 0.25  # at which the usual error follows each frame's
_SCALE_RANGE = 1e6


class Track(NamedTuple):
    """Each field is [user, 1, 1, 1]."""

    age: Tensor  # frames since the user started
    calm: Tensor  # frames since the last surprise
    gap: Tensor  # frames dropped in a row
    usual_error: Tensor
    usual_power: Tensor
    scale: Tensor  # the first frame's peak: the unit of everything that is remembered
    peak: Tensor  # of the last observed frame

    @classmethod
    def unpack(cls, packed: Tensor) -> "Track":
        return cls(*packed.view(-1, len(cls._fields), 1, 1).split(1, 1))

    def pack(self) -> Tensor:
        return torch.cat(self, 1).view(-1, len(self._fields))


def admit(frame: Tensor, forecast: Tensor, track: Track) -> tuple[Tensor, Track]:
    """Return the complete frame in the track's unit, and the track one frame later.

    `frame` and its `forecast` are real [user, antenna, subcarrier, 2]. `frame` is at physical
    scale, with NaN where it is missing. All zeros drop it too.
    """
    missing = frame.isnan()
    frame = torch.where(missing, 0.0, frame)
    peak = frame.abs().amax((1, 2, 3), keepdim=True)
    seen = peak > 0
    gap = torch.where(seen, 0.0, track.gap + 1).clamp_max(LONGEST_GAP + 1)
    in_range = (peak < track.scale * _SCALE_RANGE) & (peak * _SCALE_RANGE > track.scale)
    continues = (track.age > 0) & ((seen & in_range) | (~seen & (gap <= LONGEST_GAP)))
    scale = torch.where(continues, track.scale, peak.clamp_min(1e-36))
    peak = torch.where(seen, peak, track.peak)
    forecast = forecast * continues
    # Forecasts that feed on themselves must not grow.
    limit = peak * continues / scale
    stand_in = torch.minimum(torch.maximum(forecast, -limit), limit)
    frame = frame / scale + stand_in * (missing | ~seen)

    pair = torch.stack([frame, forecast], 1).flatten(2)
    products = (pair @ pair.transpose(1, 2)).view(-1, 4, 1, 1)
    frame_power, shared, _, forecast_power = products.split(1, 1)
    power = frame_power + forecast_power
    # Judged against the usual power too, so that a fade is no surprise.
    error = (power - 2 * shared) / (torch.maximum(power, track.usual_power) + 1e-20)
    chance = 1.5 / int(frame[0].numel() // 2) ** 0.5
    surprised = (error > 1.5 * track.usual_error + (_SURPRISE + chance)) & (track.calm >= WINDOW)
    calm = track.calm * (continues & ~surprised) + (continues | seen)
    judged = seen & (calm > WINDOW)  # until then, any error is to be expected
    age = track.age * continues + (continues | seen)
    return frame, Track(
        age=age - _CYCLE * (age >= _OLDEST),
        calm=calm.clamp_max(_OLDEST),
        gap=gap,
        usual_error=torch.where(
            judged, (1 - ERROR_RATE) * track.usual_error + ERROR_RATE * error, 1.0
        ),
        usual_power=torch.where(judged, 0.875 * track.usual_power + 0.125 * power, power),
        scale=scale,
        peak=peak,
    )


def rewound(frames: Tensor, track: Track, length: int) -> tuple[Tensor, Track]:
    """Return a window of `length` that ends in `frames`, and a track that knows no earlier one.

    `frames` is real [user, time, antenna, subcarrier, 2] at physical scale.
    """
    count = int(frames.shape[1])
    window = F.pad(frames / track.scale[..., None], (0, 0, 0, 0, 0, 0, length - count, 0))
    return window, track._replace(calm=0 * track.calm + count)


def after_gap(expected: Tensor, ahead: Tensor, track: Track) -> Tensor:
    """Raise expected NMSE [user, instant] for the dropped frames that a forecast also bridges."""
    gap = track.gap.view(-1, 1)
    grown = expected * (1 + gap / ahead.clamp_min(1)) ** 2
    return torch.where(track.age.view(-1, 1) > 0, grown / (1 - expected + grown), 1.0)


def with_next_frame(instants: tuple[float, ...]) -> tuple[float, ...]:
    """Return the instants, and after them frame 1 if they lack it, since `admit` needs it."""
    return instants if 1.0 in instants else (*instants, 1.0)
