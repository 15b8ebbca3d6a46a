"""The paper's claims, each as the comparisons that it implies."""

from collections.abc import Sequence

import numpy as np

from cpmamba.study.costs import FRAMES
from cpmamba.study.findings import Findings
from cpmamba.study.plan import BASELINES, SWEEPS
from cpmamba.study.verdicts import Comparison, Verdict, judge

FEWEST_USERS = 30  # at a point, and
FEWEST_ROUNDS = 10  # of timing, for an interval to decide anything
MOST_LINEAR_GROWTH = 1.25

Points = Sequence[float | None]  # None is the mean over a sweep's points


def verdicts(findings: Findings) -> list[Verdict]:
    few_users = findings.scale.users_per_point < FEWEST_USERS
    few_rounds = findings.scale.timing_rounds < FEWEST_ROUNDS
    return [
        *(judge(*claim, few_users) for claim in _on_accuracy(findings).items()),
        judge("CPMamba with Table I's sizes has the fewest parameters (Table V)", _sizes(findings)),
        *(judge(*claim, few_rounds) for claim in _on_time(findings).items()),
    ]


def _on_accuracy(findings: Findings) -> dict[str, list[Comparison]]:
    model = findings.scale.network

    def beats(
        sweep: str, rivals: Sequence[str], points: Points = (None,), metric: str = "nmse"
    ) -> list[Comparison]:
        return [
            Comparison(
                f"{metric.upper()} against {rival}{_place(sweep, point)}",
                findings.error_db(rival, sweep, metric, point)
                - findings.error_db(model, sweep, metric, point),
                doubt_if_true=findings.is_under_trained(rival, sweep),
                doubt_if_false=findings.is_under_trained(model, sweep),
            )
            for rival in rivals
            for point in points
        ]

    def best_everywhere(sweep: str) -> list[Comparison]:
        return beats(sweep, BASELINES[SWEEPS[sweep].duplex], findings.points(sweep))

    def best_by_rmse_and_mae(sweep: str) -> list[Comparison]:
        rivals = [name for name in BASELINES[SWEEPS[sweep].duplex] if name != "channelmamba"]
        return beats(sweep, rivals, metric="rmse") + beats(sweep, rivals, metric="mae")

    def below(name: str, sweep: str, bound: float, point: float | None = None) -> Comparison:
        margin = 10 * np.log10(bound) - findings.error_db(name, sweep, point=point)
        label = f"below {bound:g}{_place(sweep, point)}"
        return Comparison(label, margin, doubt_if_false=findings.is_under_trained(name, sweep))

    def above(name: str, sweep: str, bound: float, point: float | None = None) -> Comparison:
        margin = findings.error_db(name, sweep, point=point) - 10 * np.log10(bound)
        label = f"above {bound:g}{_place(sweep, point)}"
        return Comparison(label, margin, doubt_if_true=findings.is_under_trained(name, sweep))

    def trend(label: str, sweep: str, margin: np.ndarray) -> Comparison:
        doubt = findings.is_under_trained(model, sweep)
        return Comparison(label, margin, doubt_if_true=doubt, doubt_if_false=doubt)

    def rise_db(sweep: str) -> np.ndarray:
        slow, fast = (findings.error_db(model, sweep, point=speed) for speed in (10, 100))
        return fast - slow

    tdd, fdd = "tdd-speed", "fdd-speed"
    return {
        "TDD: CPMamba has the lowest NMSE at every speed (Fig. 4)": best_everywhere(tdd),
        "TDD: its NMSE is below 0.07 at every speed (Fig. 4)": [
            below(model, tdd, 0.07, speed) for speed in findings.points(tdd)
        ],
        "TDD: its NMSE rises from 10 to 100 km/h (Fig. 4)": [trend("the rise", tdd, rise_db(tdd))],
        "TDD: hold's NMSE is above 1 at 70 km/h (Fig. 4)": [above("hold", tdd, 1, 70)],
        "FDD: CPMamba has the lowest mean NMSE (Fig. 5)": beats(fdd, BASELINES["FDD"]),
        "FDD: its mean NMSE is below 0.6 (Fig. 5)": [below(model, fdd, 0.6)],
        "FDD: speed matters little, taken as within 1 dB from 10 to 100 km/h (Fig. 5)": [
            trend("rising under 1 dB", fdd, 1 - rise_db(fdd)),
            trend("falling under 1 dB", fdd, 1 + rise_db(fdd)),
        ],
        "FDD: the CNN's NMSE is about 1, taken as 0.8 to 1.2 (Fig. 5)": [
            above("cnn", fdd, 0.8),
            below("cnn", fdd, 1.2),
        ],
        "TDD: CPMamba has the lowest NMSE at every SNR (Fig. 6)": best_everywhere("tdd-snr"),
        "TDD: its NMSE is below 0.02 at 25 dB (Fig. 6)": [below(model, "tdd-snr", 0.02, 25)],
        "FDD: CPMamba has the lowest NMSE at every SNR (Fig. 7)": best_everywhere("fdd-snr"),
        "FDD: its NMSE is below 0.8 at 0 dB (Fig. 7)": [below(model, "fdd-snr", 0.8, 0)],
        "TDD: CPMamba has the lowest RMSE and MAE (Table II)": best_by_rmse_and_mae(tdd),
        "FDD: CPMamba has the lowest RMSE and MAE (Table III)": best_by_rmse_and_mae(fdd),
        "UMi NLOS: CPMamba has the lowest NMSE at every speed (Fig. 8)": best_everywhere(
            "umi-nlos"
        ),
        "UMi LOS: CPMamba has the lowest NMSE at every speed (Fig. 9)": best_everywhere("umi-los"),
        "UMi: its NMSE is higher than in UMa (Figs. 8 and 9)": [
            trend(f"in {umi}", umi, findings.error_db(model, umi) - findings.error_db(model, tdd))
            for umi in ("umi-nlos", "umi-los")
        ],
        "The SE-ResNet lowers NMSE (Table IV)": beats(tdd, ["no-se-resnet"]),
        "Patching lowers NMSE (Table IV)": beats(tdd, ["no-patching"]),
        "Mamba has a lower NMSE than attention (Table IV)": beats(tdd, ["attention"]),
    }


def _sizes(findings: Findings) -> list[Comparison]:
    return [
        Comparison(
            f"against {rival}",
            (findings.parameters(rival) - findings.parameters("cpmamba")) / 1e6,
            "million",
        )
        for rival in ("lstm", "cnn", "transformer", "llm4cp")
    ]


def _on_time(findings: Findings) -> dict[str, list[Comparison]]:
    def faster(model: str, *rivals: str) -> list[Comparison]:
        own_ms = findings.latency_ms(model, FRAMES)
        return [
            Comparison(f"against {rival}", findings.latency_ms(rival, FRAMES) - own_ms, "ms")
            for rival in rivals
        ]

    growth = findings.growth(findings.scale.network)
    return {
        "CPMamba with Table I's sizes is faster than LLM4CP (Table V)": faster("cpmamba", "llm4cp"),
        "The Transformer is the fastest network (Table V)": faster(
            "transformer", "lstm", "cnn", "llm4cp", "cpmamba"
        ),
        f"CPMamba's time is linear in the history, taken as a power below {MOST_LINEAR_GROWTH}": [
            Comparison("in the power", MOST_LINEAR_GROWTH - growth, "")
        ],
        "Its time grows more slowly with the history than with attention in place of Mamba": [
            Comparison("in the power", findings.growth("attention") - growth, "")
        ],
    }


def _place(sweep: str, point: float | None) -> str:
    unit = "dB" if SWEEPS[sweep].by == "snr" else "km/h"
    return "" if point is None else f" at {point:g} {unit}"
