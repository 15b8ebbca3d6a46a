"""Keep the frames that a predictor was trained on out of its score."""

from collections.abc import Mapping

from cpmamba import zoo
from cpmamba.csi import CSI
from cpmamba.predictor import Predictor
from cpmamba.timeline import PARTS, fingerprint, split_in_time
from cpmamba.windows import Task
from cpmamba.zoo.checkpoint import read_description
from cpmamba.zoo.registry import checkpoint_folder


def unseen_part(data: CSI, task: Task, contenders: Mapping[str, Predictor]) -> tuple[CSI, str]:
    """Return the part of data on an even clock that no contender has met, and why it is a part."""
    if len(data) > 1:
        return data, ""
    recording = fingerprint(data)
    lineages = {name: _recordings(predictor) for name, predictor in contenders.items()}
    if trained := [name for name, found in lineages.items() if recording in found]:
        cause = f"{trained[0]} was trained on this recording"
    elif (unknown := [name for name, found in lineages.items() if None in found]) and (
        data.shape[1] * PARTS["test"] >= task.frames + task.horizon
    ):
        cause = f"{unknown[0]} began as a run that is not found, and may have met this recording"
    else:
        return data, ""
    reason = f"{cause}, so every predictor is scored on its last {PARTS['test']:.0%} alone"
    unseen = split_in_time(data)["test"]
    if unseen.shape[1] < task.frames + task.horizon:
        raise ValueError(f"{reason}, whose {unseen.shape[1]} frames are too few for one window")
    return unseen, reason


def _recordings(predictor: Predictor) -> set[str | None]:
    """Return the recordings that it and its ancestors were trained on. `None` is a lost run's."""
    description = predictor.description if isinstance(predictor, zoo.NetworkPredictor) else None
    found: set[str | None] = set()
    visited = set()
    while description is not None:
        found.add(description.training.get("data", {}).get("recording", ""))
        if not (parent := description.training.get("start_from")):
            break
        if parent in visited:  # its folder now holds another run
            return found | {None}
        visited.add(parent)
        try:
            description = read_description(checkpoint_folder(parent), warn=False)
        except (ValueError, OSError):
            return found | {None}
    return found
