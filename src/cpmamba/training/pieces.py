"""Go through many windows in bounded memory."""

from collections.abc import Iterator

import numpy as np

from cpmamba.windows import Windows

_PIECE_VALUES = 1 << 20  # complex values read at once


def in_pieces(windows: Windows, chosen: np.ndarray) -> Iterator[np.ndarray]:
    step = max(1, _PIECE_VALUES // int(np.prod(windows.shape[1:])))
    return (chosen[start : start + step] for start in range(0, len(chosen), step))


def stored_parts(windows: Windows, chosen: np.ndarray) -> list[np.ndarray]:
    """Return the windows' values, and their masks if they have any."""
    return [part for part in (*windows.take(chosen), *windows.masks(chosen)) if part is not None]
