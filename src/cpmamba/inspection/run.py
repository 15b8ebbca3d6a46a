"""Sample a data set, and put every finding together."""

import math
import os
import shlex
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import torch

from cpmamba import io
from cpmamba.csi import CSI, as_csi
from cpmamba.inspection import gaps, receiver, spreads, stored
from cpmamba.inspection.antennas import check_antennas
from cpmamba.inspection.result import Coverage, Inspection
from cpmamba.inspection.sampling import Sample, read_sample, whole_array, whole_band
from cpmamba.inspection.sounding import find_sounding
from cpmamba.inspection.verdict import Verdict, judge
from cpmamba.inspection.window import Signal, Window, pick_windows
from cpmamba.io.source import reading
from cpmamba.torch_defaults import torch_defaults

_FEWEST_VALUES = 8  # in a window, to tell signal from noise
_ENOUGH_SUBCARRIERS = 192  # `spectral` takes no more at once


def inspect(data: Any, *, level_db: float = -10.0, **options: Any) -> Inspection:
    """Examine a path, data set, array or tensor, from a bounded sample of its windows.

    The verdict says how far ahead the NMSE stays under `level_db`. A path takes `read`'s options.
    """
    if not -math.inf < level_db < 0:
        raise ValueError(f"level_db must be an NMSE below 0 dB, such as -10, not {level_db}")
    path = os.fspath(data) if isinstance(data, str | os.PathLike) else None
    if path is None and options:
        raise ValueError(f"{min(options)} is for reading a file, but the data is no path")
    csi = as_csi(data) if path is None else io.read(path, **options)
    with nullcontext() if path is None else reading(path):
        on_disk = None if path is None else stored.describe(path, options)
        band = array = read_sample(csi, whole_band)
        if band.cut.antennas < csi.shape[2]:
            array = read_sample(csi, whole_array, share=0.5)

    timestamps = gaps.check_timestamps(csi)
    grid = csi.grid.replace(interval_s=timestamps.interval_s) if timestamps else csi.grid
    first = band.cut.subcarriers[0]
    with torch.inference_mode(), torch_defaults():
        windows = across = pick_windows(csi, band, grid.interval_s)
        if array is not band:
            across = pick_windows(csi, array, grid.interval_s)
        antennas = check_antennas(across)

        def signals_of(sample: Sample, chosen: list[Window]) -> list[Signal]:
            groups = antennas.groups(sample.cut.antennas)
            return list(filter(None, (Signal.of(window, *groups) for window in chosen)))

        signals = signals_of(band, windows)
        measured = list(map(spreads.measure, signals))
        wide = array is not band and len(array.cut.subcarriers) >= _ENOUGH_SUBCARRIERS
        forecast = signals_of(array, across) if wide and signals else signals
        verdict = judge(forecast, measured, grid.interval_s, level_db)
        shown = signals[len(signals) // 2] if signals else None
        if verdict.kind == "noise" or band.frames * band.cut.size < _FEWEST_VALUES:
            signals, measured = [], []  # no channel to speak of
        return Inspection(
            path=path,
            stored=on_disk,
            layout=csi.origin.get("layout"),
            shape=csi.shape,
            target_shape=None if csi.target is None else tuple(csi.target.shape),
            subcarrier_offset=csi.subcarrier_offset,
            grid=grid,
            facts=tuple(csi.facts),
            cut_short=bool(csi.origin.get("cut_short")),
            packets_left_out=csi.origin.get("packets_left_out", 0),
            coverage=_coverage(band, windows),
            antenna_coverage=_coverage(array, across),
            snr_db=spreads.snr_db(signals),
            doppler=spreads.doppler(measured, grid, csi.speed_kmh),
            delay=spreads.delay(measured, grid),
            jumps=receiver.measure_jumps(windows, grid.spacing_hz),
            blanks=gaps.find_blanks(band),
            timestamps=timestamps,
            antennas=antennas,
            null_subcarriers=receiver.find_null_subcarriers(windows, first),
            bursts=receiver.find_bursts(windows),
            sounding=find_sounding(windows, first, csi.mask is not None),
            verdict=verdict,
            next_command=_next_command(csi, path, options, verdict),
            _shown=shown,
        )


def _coverage(sample: Sample, windows: list[Window]) -> Coverage:
    return Coverage(
        frames_read=sum(len(own.frames) for own in sample.stretches),
        windows=len(windows),
        window_frames=len(windows[0].raw) if windows else sample.frames,
        antennas=sample.cut.antennas,
        subcarriers=(sample.cut.subcarriers.start, sample.cut.subcarriers.stop),
    )


def _next_command(
    data: CSI, path: str | None, options: Mapping[str, Any], verdict: Verdict
) -> str | None:
    """Return a line for a shell, or for Python if the data has no path."""
    if verdict.kind in ("empty", "too short", "noise"):
        return None
    static, horizon = verdict.kind == "static", max(1, verdict.frames)
    if path is None:
        asked = "at=[0]" if static else f"horizon={horizon}"
        return f'cpmamba.load("spectral").predict(data, {asked})'
    words = [os.path.expanduser(f"./{path}" if path.startswith("-") else path)]  # noqa: PTH111
    for name, value in options.items():
        if value is not None:
            text = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
            words += [f"--{name.replace('_', '-')}", getattr(text, "__name__", str(text))]
    if static or verdict.frames or not verdict.measured:
        asked = "--at 0" if static else f"--horizon {horizon}"
        return f"cpmamba predict {shlex.join(words)} {asked} --out forecast.npy"
    frames = min(16, data.shape[1] - 1)
    return f"cpmamba evaluate {shlex.join(words)} --frames {frames} --horizon 1"
