"""What a run stores of its data, so that it resumes on no other. Stored runs rely on each byte."""

import hashlib
import zlib
from typing import Any

import numpy as np

from cpmamba import ranks
from cpmamba.timeline import fingerprint
from cpmamba.training.pieces import in_pieces, stored_parts
from cpmamba.training.split import Split


def identify(split: Split, condition: bool) -> dict[str, Any]:
    """All ranks share the reading."""
    return {
        "recording" if split.in_time else "whole": fingerprint(split.data),
        **_unseen(split),
        **({} if condition else {"condition": False}),
        **split.windows.task.model_dump(mode="json"),
        "shape": list(split.data.shape),
        "origin": dict(split.data.origin),
        "fingerprint": _of_some_windows(split),
        "checksum": _of_everything(split),
    }


def _unseen(split: Split) -> dict[str, list[int]]:
    """Of several long recordings, name those that are only validated on, for `evaluate`."""
    if split.validation is not split.windows or len(split.windows) <= len(split.data):
        return {}
    trained = split.windows.sample[split.training]
    return {"unseen_samples": np.setdiff1d(split.windows.sample, trained).tolist()}


def _of_some_windows(split: Split) -> str:
    """This is all that the first release's runs have."""
    digest = hashlib.sha256()
    for windows in (split.windows, split.validation):
        for window in np.unique(np.linspace(0, len(windows) - 1, 64, dtype=int)):
            digest.update(b"".join(part.tobytes() for part in windows.take(window[None])))
    return digest.hexdigest()[:16]


def _of_everything(split: Split) -> str:
    digest = hashlib.sha256(split.training.tobytes() + split.held_out.tobytes())
    for windows in dict.fromkeys([split.windows, split.validation]):
        sums = []
        with ranks.together():
            for piece in in_pieces(windows, ranks.share(np.arange(len(windows)))):
                by_window = zip(*stored_parts(windows, piece), strict=True)
                sums += [zlib.crc32(b"".join(window)) for window in by_window]
        digest.update(ranks.unshare(np.array(sums, "<u4")).tobytes())
    return digest.hexdigest()[:16]
