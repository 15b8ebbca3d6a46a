"""The predictors under test, and what is known of each without a clock."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from cpmamba import zoo
from cpmamba.bench.baseline import baseline_of
from cpmamba.bench.inputs import SNR_DB, noisy_windows
from cpmamba.bench.plan import BASELINE, PAPER
from cpmamba.bench.results import Model
from cpmamba.csi import CSI
from cpmamba.evaluation import evaluate
from cpmamba.models.cpmamba import CPMamba
from cpmamba.predictor import Predictor
from cpmamba.zoo.checkpoint import WEIGHTS, Description, write_description, write_tensors


def is_untrained(name: str) -> bool:
    return name == BASELINE or (name in zoo.NETWORKS and name not in zoo.PREDICTORS)


def load(name: str, device: str = "cpu") -> Predictor:
    """Like `zoo.load`, but a network without weights runs untrained."""
    if not is_untrained(name):
        return zoo.load(name, device)
    network = baseline_of(paper_network()) if name == BASELINE else zoo.build(name)
    return zoo.predictor_of(name, network, device=device)


def paper_network() -> CPMamba:
    network = zoo.build(PAPER)
    assert isinstance(network, CPMamba)
    return network


def save_untrained(name: str, folder: Path) -> None:
    """Write a run folder, since the command line loads no network without weights."""
    network = zoo.build(name)
    config = network.config.model_dump(mode="json")
    write_description(folder, Description(model=name, config=config, training={}))
    write_tensors(folder / WEIGHTS, network.state_dict(), {})


def describe(predictors: Iterable[Predictor], data: CSI) -> list[Model]:
    """Count and score each predictor on `data`, as far as it fits that task."""
    history, _ = noisy_windows(data[:1])
    models = []
    for predictor in predictors:
        parameters = flops = nmse_db = None
        if isinstance(predictor, zoo.NetworkPredictor):
            parameters = predictor.network.parameter_count
        with suppress(ValueError):  # trained for another task
            flops = count_flops(predictor, history)
            if not is_untrained(predictor.name):
                nmse_db = evaluate(predictor, data, snr_db=SNR_DB, link=False).nmse_db(
                    predictor.name
                )
        models.append(Model(predictor.name, parameters, flops, nmse_db))
    return models


def count_flops(predictor: Predictor, history: Tensor) -> int:
    """Count matrix products and convolutions only, at 2 per multiply-add, real or complex."""
    request = predictor.request()
    predictor.check(tuple(history.shape), request)
    history = history.to(predictor.device) / history.abs().max()
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        if isinstance(predictor, zoo.NetworkPredictor):
            # `predict` may run in ONNX Runtime, which the counter cannot see into.
            predictor.network.forecast(history, request)
        else:
            predictor.predict(history)
    return counter.get_total_flops()
