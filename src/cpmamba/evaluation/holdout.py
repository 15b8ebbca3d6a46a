"""Keep the frames that a predictor was trained on out of its score."""

from collections.abc import Mapping
from typing import Any

from cpmamba import zoo
from cpmamba.csi import CSI
from cpmamba.predictor import Predictor
from cpmamba.timeline import PARTS, fingerprint, split_in_time
from cpmamba.windows import Task
from cpmamba.zoo.lineage import recordings


def unseen_part(data: CSI, task: Task, contenders: Mapping[str, Predictor]) -> tuple[CSI, str]:
    """Return the part of data on an even clock that no contender has met, and why it is a part."""
    runs = {
        name: predictor.description
        for name, predictor in contenders.items()
        if isinstance(predictor, zoo.NetworkPredictor) and predictor.description is not None
    }
    if not runs:
        return data, ""
    recording = fingerprint(data)
    stored = {name: run.training.get("data", {}) for name, run in runs.items()}
    if met := {name: facts for name, facts in stored.items() if facts.get("whole") == recording}:
        return _unseen_samples(data, met)
    if len(data) > 1:
        return data, ""
    lineages = {name: recordings(run) for name, run in runs.items()}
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


def _unseen_samples(data: CSI, met: Mapping[str, Mapping[str, Any]]) -> tuple[CSI, str]:
    """Long recordings are scored where they were held out. Other data is a training set."""
    cause = f"{next(iter(met))} was trained on this data"
    unseen = set.intersection(*(set(facts.get("unseen_samples", ())) for facts in met.values()))
    if not unseen:
        return data, f"{cause}, so its scores are training scores"
    reason = f"{cause}, so every predictor is scored on the {len(unseen)} held-out samples alone"
    return data[sorted(unseen)], reason
