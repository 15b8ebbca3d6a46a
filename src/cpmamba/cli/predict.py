"""`cpmamba predict`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from cpmamba.cli import options
from cpmamba.cli.reading import Reader, with_reading_options

BATCH_VALUES = 1 << 22  # of the forecast, held at once


@with_reading_options
def predict(
    data: options.Data,
    out: Annotated[Path, Option(help="A .npy, .npz, .mat or .h5 file for the forecast.")],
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
    condition: options.Condition = True,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    *,
    read: Reader,
) -> None:
    """Forecast from the last frames of each sample."""
    import numpy as np

    from cpmamba import CSI, io, zoo
    from cpmamba.conditioning import Conditioning
    from cpmamba.progress import progress_bar
    from cpmamba.timeline import on_even_clock

    io.check_writable(out, overwrite)
    if expected_out is not None:
        if expected_out.suffix != ".npy" or expected_out.resolve() == out.resolve():
            raise ValueError(f"--expected-out takes a .npy file of its own, not {expected_out}")
        io.check_writable(expected_out, overwrite)
    history = read(data)
    if observed := options.subcarrier_range(subcarriers):
        history = history.within(*observed)
    timed = history.timestamps_s is not None
    history = on_even_clock(history)  # one clock for all batches
    predictor = zoo.load(model, zoo.choose_device(device))
    instants = options.numbers("--at", at) if at else None
    request = predictor.request(horizon, instants, subcarrier_offset)
    origin = {
        "model": model,
        "at": request.instants,
        "subcarrier_offset": request.subcarrier_offset,
    }
    grid = history.grid.replace(interval_s=None) if at else history.grid
    shape = (len(history), len(request.instants), *history.shape[2:])
    expected, findings = np.empty(shape[:2], np.float32), []

    def batches() -> Iterator[CSI]:
        size = max(1, BATCH_VALUES // int(np.prod(shape[1:])))
        with progress_bar("predict", len(history), shown=True) as show:
            for start in range(0, len(history), size):
                batch = history[start : start + size]
                try:
                    forecast = predictor.forecast(
                        batch,
                        horizon,
                        at=instants,
                        subcarrier_offset=subcarrier_offset,
                        condition=condition,
                    )
                except ValueError as error:
                    if not start:
                        raise
                    raise ValueError(f"counting from sample {start}: {error}") from error
                expected[start : start + size] = forecast.expected_nmse
                findings.append(forecast.conditioning)
                yield CSI(forecast.csi, grid, facts=batch.facts, origin=origin)
                show(start + size)

    io.write_staged(out, batches(), len(history), overwrite)
    if expected_out is not None:
        with io.atomic_output(expected_out, overwrite) as draft:
            np.save(draft, expected)
    note = "" if np.isnan(mean := expected.mean()) else f", expected NMSE {mean:.3g}"
    echo(f"{out}: {shape} from {model}{note}")
    if timed and history.grid.interval_s:
        echo(f"by the timestamps, a frame is {1e3 * history.grid.interval_s:.4g} ms")
    if done := str(Conditioning.joined(findings)):
        echo(f"conditioning: {done}")
    if (frames := history.origin.get("history_frames", np.inf)) < history.shape[1]:
        echo(
            f"This forecast follows all {history.shape[1]} frames, the stored future included. To "
            f"forecast that future from the first {frames}, give the history's file or variable."
        )
