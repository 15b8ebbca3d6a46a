"""The pattern in which a channel was sounded: comb, hopping and antenna switching."""

from dataclasses import dataclass

import numpy as np

from cpmamba.inspection.window import Window

_MOST_SHARE = 0.8  # of the live values: without a mask, more than this is no pattern


@dataclass(frozen=True)
class Sounding:
    """`share` is of all values. The rest describes the window that lacks the most."""

    from_mask: bool  # or from zeros and NaN in the data
    share: float
    comb: int | None  # the step between sounded subcarriers, if all steps are equal and over 1
    hopping: bool  # frames differ in their subcarriers
    antenna_switching: bool
    period: int | None  # frames after which the pattern repeats
    empty_frames: int
    unsounded_antennas: tuple[int, ...]
    unsounded_subcarriers: tuple[int, ...]


def find_sounding(windows: list[Window], first: int, has_mask: bool) -> Sounding | None:
    """Return `None` if everything was sounded. `first` is the windows' first subcarrier."""
    patterns = [_pattern(window, has_mask) for window in windows]
    shares = [float(pattern[known].mean()) for pattern, known in patterns]
    if min(shares, default=1) == 1:
        return None
    pattern, known = patterns[int(np.argmin(shares))]
    frames = pattern[known & pattern.any((1, 2))]
    bands, ports = frames.any(1), frames.any(2)
    steps = {int(step) for band in bands for step in np.diff(np.flatnonzero(band))}
    ever = np.any([pattern[known].any(0) for pattern, known in patterns], 0)

    def repeats_after(lag: int) -> bool:
        both = known[lag:] & known[:-lag]
        return both.any() and np.array_equal(pattern[lag:][both], pattern[:-lag][both])

    return Sounding(
        from_mask=has_mask,
        share=float(np.mean(shares)),
        comb=min(steps) if len(steps) == 1 and steps != {1} else None,
        hopping=bool((bands != bands[:1]).any()),
        antenna_switching=bool((ports != ports[:1]).any()),
        period=next(filter(repeats_after, range(1, len(pattern) // 2 + 1)), None),
        empty_frames=int(known.sum()) - len(frames),
        unsounded_antennas=tuple(np.flatnonzero(~ever.any(1)).tolist()),
        unsounded_subcarriers=tuple((first + np.flatnonzero(~ever.any(0))).tolist()),
    )


def _pattern(window: Window, has_mask: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return what was sounded, and the frames for which that is known."""
    if has_mask:
        return window.sounded.numpy(), window.stored >= 0
    observed = window.observed.numpy()
    known = window.observed.flatten(1).any(1).numpy()
    # Lines that are always blank are dead antennas and null subcarriers, and no pattern.
    varies = observed[known][:, observed.any(0)].mean() < _MOST_SHARE
    return observed if varies else np.ones_like(observed), known
