import json

import pytest
from rich.console import Console

from cpmamba.bench import Benchmark
from cpmamba.bench.plan import FULL, Case, Plan
from cpmamba.bench.results import Model, Skip, Timing


def test_a_percentile_needs_enough_runs():
    assert Timing.of(Case("hold"), [1e-3] * 199, 0).p99_ms is None
    assert Timing.of(Case("hold"), [1e-3] * 190 + [5e-3] * 10, 0).p99_ms == pytest.approx(5)


def test_speed_ups_are_for_each_user():
    baseline = Timing.of(Case("baseline"), [0.5], 0)
    timing = Timing.of(Case("hold", users=4), [1e-3] * 150 + [5e-3] * 50, 0).against(baseline)
    assert (timing.speedup, timing.p99_speedup) == pytest.approx((2000, 400))
    assert timing.users_per_s == pytest.approx(2000)


def test_the_full_sweep_varies_users_and_size_in_turn():
    loads = {(case.users, case.size) for case in Plan(**FULL).cases()}
    assert loads == {(1, (32, 48)), (1024, (32, 48)), (1, (64, 3276))}


def test_a_folder_name_stays_text_and_no_number_is_cut(tmp_path):
    name = r"[/bold]$\x$" + "long" * 10
    timing = Timing(Case(name, "onnx-step"), 3000, 12345, 23456, 123456, 3999, 123456, 65432)
    skip = Skip(timing.case, f"{name} does not fit")
    result = Benchmark(Plan(), "cpu", "data", [Model(name, 1, 1, -9.0)], [timing], [skip])
    console = Console(width=100)
    with console.capture() as capture:
        console.print(result.table())
    assert "[/bold]" in capture.get()
    assert "…" not in capture.get()
    assert "65,432x" in capture.get()

    result.save(tmp_path / "out")
    assert {file.suffix for file in (tmp_path / "out").iterdir()} == {".json", ".png", ".pdf"}
    saved = json.loads((tmp_path / "out" / "bench.json").read_text())
    assert saved["timings"][0]["case"]["model"] == name
