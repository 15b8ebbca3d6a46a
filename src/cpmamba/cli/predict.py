"""`cpmamba predict`"""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from cpmamba.cli import options


def predict(
    data: options.Data,
    out: Annotated[Path, Option(help="A .npy, .npz or .h5 file for the forecast.")],
    model: Annotated[
        str, Option(help="A name, a run folder, or package.module:name[@run].")
    ] = options.DEFAULT_MODEL,
    horizon: options.OwnHorizon = None,
    at: options.At = None,
    subcarriers: options.Subcarriers = None,
    subcarrier_offset: Annotated[
        int | None,
        Option(help="Predict the band this many subcarriers up (FDD). [default: the model's]"),
    ] = None,
    expected_out: Annotated[
        Path | None, Option(help="A .npy file for the expected NMSE of each sample and step.")
    ] = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Forecast from the last frames of each sample."""
    import numpy as np

    from cpmamba import CSI, io, zoo

    io.check_writable(out, overwrite)
    if expected_out is not None:
        if expected_out.suffix != ".npy" or expected_out.resolve() == out.resolve():
            raise ValueError(f"--expected-out takes a .npy file of its own, not {expected_out}")
        io.check_writable(expected_out, overwrite)
    history = io.read(data)
    if observed := options.subcarrier_range(subcarriers):
        history = CSI(history.band(*observed), history.grid, facts=history.facts)
    predictor = zoo.load(model, zoo.choose_device(device))
    instants = options.numbers("--at", at) if at else None
    forecast = predictor.forecast(
        history, horizon, at=instants, subcarrier_offset=subcarrier_offset
    )

    request = predictor.request(horizon, instants, subcarrier_offset)
    origin = {
        "model": model,
        "at": request.instants,
        "subcarrier_offset": request.subcarrier_offset,
    }
    grid = history.grid.replace(interval_s=None) if at else history.grid
    io.write(out, CSI(forecast.csi, grid, facts=history.facts, origin=origin), overwrite)
    if expected_out is not None:
        with io.atomic_output(expected_out, overwrite) as draft:
            np.save(draft, forecast.expected_nmse)
    expected = forecast.expected_nmse.mean()
    note = "" if np.isnan(expected) else f", expected NMSE {expected:.3g}"
    echo(f"{out}: {forecast.csi.shape} from {model}{note}")
