"""Write a model as an ONNX file, which appears only once it has passed its check."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from pydantic import Field

from cpmamba import zoo
from cpmamba.deploy.check import worst_difference_db
from cpmamba.deploy.programs import Program, step_program, window_program
from cpmamba.extras import require_extra
from cpmamba.graph import Traceable
from cpmamba.io import atomic_output, check_output
from cpmamba.models.network import Network
from cpmamba.models.per_antenna import PerAntennaNetwork
from cpmamba.models.spectral import SpectralFast
from cpmamba.predictor import Predictor
from cpmamba.settings import Settings

TOLERANCE_DB = -50.0
OPSET = 18


class _Shape(Settings):
    frames: int = Field(ge=1, le=1024)
    antennas: int = Field(ge=1, le=1024)
    subcarriers: int = Field(ge=1, le=16384)


def export(
    model: str | Path | Predictor,
    out: str | Path,
    *,
    step: bool = False,
    frames: int | None = None,
    antennas: int = 32,
    subcarriers: int | None = None,
    horizon: int | None = None,
    at: Sequence[float] | None = None,
    expected_nmse: bool = False,
    condition: bool = True,
    overwrite: bool = False,
) -> float:
    """Export a CPMamba or `spectral-fast` model, and return its measured error in dB.

    The graph maps `history` to `future`, both float32 [sample, time, antenna, subcarrier, 2] at
    physical scale, for any number of samples. With `step`, it takes one `frame` and its state
    instead. Sizes default to those that a CPMamba was trained for, else to 16 x 32 x 48.
    With `condition`, a `spectral-fast` graph removes jumps of phase, timing and gain.
    """
    if Path(out).suffix.lower() != ".onnx":
        raise ValueError(f"cannot write {out}: its suffix must be .onnx")
    check_output(out, overwrite)
    predictor = model if isinstance(model, Predictor) else zoo.load(model)
    network = (
        predictor.network_on(torch.device("cpu"))
        if isinstance(predictor, zoo.NetworkPredictor)
        else None
    )
    if not isinstance(network, PerAntennaNetwork | SpectralFast):
        raise ValueError(
            f"{predictor.name} cannot be exported; the CPMamba models and spectral-fast can"
        )
    if (step or expected_nmse) and not isinstance(network, SpectralFast):
        raise ValueError(f"{predictor.name} has no step and no expected NMSE; spectral-fast has")
    if step and frames is not None:
        raise ValueError("a step takes one frame; leave frames out")
    require_extra("export", "writing ONNX")
    sizes = _Shape(
        frames=getattr(network.config, "frames", 16) if frames is None else frames,
        antennas=antennas,
        subcarriers=getattr(network.config, "subcarriers", 48)
        if subcarriers is None
        else subcarriers,
    )
    shape = sizes.frames, sizes.antennas, sizes.subcarriers
    request = predictor.request(horizon, at)
    predictor.check((1, *shape), request)

    with torch.no_grad(), atomic_output(out, overwrite) as draft:
        if step and isinstance(network, SpectralFast):
            program = step_program(network, shape[1:], request, condition)
        else:
            program = window_program(network, shape, request, expected_nmse, condition)
        _write(program, network, draft)
        difference_db = worst_difference_db(program, draft, shape)
        if difference_db > TOLERANCE_DB:
            raise ValueError(
                f"the exported graph differs from {predictor.name} by {difference_db:.1f} dB, "
                f"above the limit of {TOLERANCE_DB:g} dB; nothing was written"
            )
    return difference_db


def _write(program: Program, network: Network, file: Path) -> None:
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    names = list(program.example)
    with _quiet():
        exported = torch.onnx.export(
            Traceable(program.function, names, network).eval(),
            tuple(program.example.values()),
            input_names=names,
            output_names=list(program.function(program.example)),
            dynamic_shapes=(tuple(program.free_axes for _ in names),),
            opset_version=OPSET,
            verbose=False,
        )
    assert exported is not None
    # The exporter notes each node's source file, and with it the paths of this computer.
    ClearMetadataAndDocStringPass()(exported.model)
    exported.save(file, external_data=False)


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the exporter's remarks on operators that no model here uses."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
