"""The content of `results.json`."""

import json
import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from cpmamba.evaluation import robustness
from cpmamba.evaluation.link import Link
from cpmamba.evaluation.scores import Estimate

if TYPE_CHECKING:
    from cpmamba.evaluation.result import Result

JSON_VERSION = 1


def as_json(result: "Result") -> str:
    setup = result.setup
    document = {
        "version": JSON_VERSION,
        "protocol": setup.protocol,
        "snr_db": setup.snrs_db,
        "seed": setup.seed,
        **setup.task.model_dump(),
        "data": {"shape": setup.shape, "grid": setup.grid.model_dump(), "origin": setup.origin},
        "handling": {**asdict(setup.handling), "notes": setup.handling.notes()},
        "versions": setup.versions,
        "link": setup.link and _link_section(result, setup.link),
        "robustness": {case: _robustness(each) for case, each in result.robustness.items()},
        "predictors": {
            name: {
                "training": setup.training[name],
                **_section(result, name, None),
                "by_snr": [{"snr_db": snr, **_section(result, name, snr)} for snr in setup.snrs_db],
            }
            for name in result.names
        },
    }
    return json.dumps(_finite(document), indent=1, allow_nan=False)


def _link_section(result: "Result", link: Link) -> dict[str, Any]:
    def at(name: str, snr_db: float) -> dict[str, Any]:
        estimates = {key: result.estimate(name, key, snr_db=snr_db) for key in link.headings}
        return {"snr_db": snr_db, **{key: value._asdict() for key, value in estimates.items()}}

    scores = {name: [at(name, snr) for snr in result.setup.snrs_db] for name in result.link_names}
    return {**link.model_dump(), "scores": scores}


def _robustness(result: "Result") -> dict[str, Any]:
    return {
        name: {
            metric: Estimate.of(robustness.draws(result, name, metric))._asdict()
            for metric in robustness.METRICS
        }
        for name in result.names
    }


def _section(result: "Result", name: str, snr_db: float | None) -> dict[str, Any]:
    by_speed = result.breakdown(name, "speed", snr_db).items()
    by_step = result.breakdown(name, "step", snr_db).items()
    return {
        **asdict(result.score(name, snr_db=snr_db)),
        "by_speed": [
            {"speed_kmh": speed, "range_kmh": limits.tolist(), **asdict(score)}
            for (speed, score), limits in zip(by_speed, result.speeds.ranges_kmh, strict=True)
        ],
        "by_step": [{"step": step, **asdict(score)} for step, score in by_step],
    }


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
