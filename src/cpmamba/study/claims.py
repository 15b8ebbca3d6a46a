"""The paper's claims, each as the comparisons that it implies."""

from collections.abc import Sequence

import numpy as np

from cpmamba.study.costs import FRAMES
from cpmamba.study.findings import Findings
from cpmamba.study.plan import BASELINES, SWEEPS
from cpmamba.study.verdicts import LUCK_DB, Comparison, Verdict, judge

FEWEST_USERS = 30  # at a point, and
FEWEST_ROUNDS = 10  # of timing, for an interval to decide anything
MOST_LINEAR_GROWTH = 1.25
COMPARABLE_DB = 0.5  # where the paper says that CPMamba matches LLM4CP, not that it beats it

Points = Sequence[float | None]  # None is the mean over a sweep's points


def verdicts(findings: Findings) -> list[Verdict]:
    few_users = findings.scale.users_per_point < FEWEST_USERS
    few_rounds = findings.scale.timing_rounds < FEWEST_ROUNDS
    return [
        *(judge(*claim, few_users) for claim in _on_accuracy(findings).items()),
        *(judge(*claim) for claim in _on_size(findings).items()),
        *(judge(*claim, few_rounds) for claim in _on_time(findings).items()),
    ]


def _on_accuracy(findings: Findings) -> dict[str, list[Comparison]]:
    model = findings.scale.network

    def weak(name: str, sweep: str) -> str:
        return f"{name} is under-trained." if findings.is_under_trained(name, sweep) else ""

    def against(rival: str, sweep: str, metric: str, point: float | None, tie: bool) -> Comparison:
        theirs, own = (findings.error_db(name, sweep, metric, point) for name in (rival, model))
        margin = theirs - own + (COMPARABLE_DB if tie else 0)
        one_seed = any(findings.has_one_seed(name, sweep) for name in (rival, model))
        luck = "It rests on one seed." if one_seed and abs(margin[0]) < LUCK_DB else ""
        return Comparison(
            f"{metric.upper()} against {rival}{_place(sweep, point)}",
            margin,
            doubt_if_true=weak(rival, sweep) or luck,
            doubt_if_false=weak(model, sweep) or luck,
        )

    def beats(
        sweep: str,
        rivals: Sequence[str] = (),
        points: Points = (None,),
        metric: str = "nmse",
        matches_llm4cp: bool = False,
    ) -> list[Comparison]:
        return [
            against(rival, sweep, metric, point, matches_llm4cp and rival == "llm4cp")
            for rival in rivals or BASELINES[SWEEPS[sweep].duplex]
            for point in points
        ]

    def best_everywhere(sweep: str, matches_llm4cp: bool = False) -> list[Comparison]:
        return beats(sweep, points=findings.points(sweep), matches_llm4cp=matches_llm4cp)

    def best_by_rmse_and_mae(sweep: str, matches_llm4cp: bool = False) -> list[Comparison]:
        rivals = [name for name in BASELINES[SWEEPS[sweep].duplex] if name != "channelmamba"]
        return [
            comparison
            for metric in ("rmse", "mae")
            for comparison in beats(sweep, rivals, metric=metric, matches_llm4cp=matches_llm4cp)
        ]

    def below(name: str, sweep: str, bound: float, point: float | None = None) -> Comparison:
        margin = 10 * np.log10(bound) - findings.error_db(name, sweep, point=point)
        label = f"below {bound:g}{_place(sweep, point)}"
        return Comparison(label, margin, doubt_if_false=weak(name, sweep))

    def above(name: str, sweep: str, bound: float, point: float | None = None) -> Comparison:
        margin = findings.error_db(name, sweep, point=point) - 10 * np.log10(bound)
        label = f"above {bound:g}{_place(sweep, point)}"
        return Comparison(label, margin, doubt_if_true=weak(name, sweep))

    def trend(label: str, sweep: str, margin: np.ndarray) -> Comparison:
        doubt = weak(model, sweep)
        return Comparison(label, margin, doubt_if_true=doubt, doubt_if_false=doubt)

    def rise_db(sweep: str) -> np.ndarray:
        slow, fast = (findings.error_db(model, sweep, point=speed) for speed in (10, 100))
        return fast - slow

    tdd, fdd = "tdd-speed", "fdd-speed"
    or_tie = f"or comes within {COMPARABLE_DB:g} dB of LLM4CP's"
    return {
        "TDD: CPMamba has the lowest NMSE at every speed (Fig. 4)": best_everywhere(tdd),
        "TDD: its NMSE is below 0.07 at every speed (Fig. 4)": [
            below(model, tdd, 0.07, speed) for speed in findings.points(tdd)
        ],
        "TDD: its NMSE rises from 10 to 100 km/h (Fig. 4)": [trend("the rise", tdd, rise_db(tdd))],
        "TDD: hold's NMSE is above 1 at 70 km/h (Fig. 4)": [above("hold", tdd, 1, 70)],
        f"FDD: CPMamba has the lowest mean NMSE, {or_tie} (Fig. 5)": beats(
            fdd, matches_llm4cp=True
        ),
        "FDD: its mean NMSE is below 0.6 (Fig. 5)": [below(model, fdd, 0.6)],
        "FDD: speed matters little, taken as within 1 dB from 10 to 100 km/h (Fig. 5)": [
            trend("rising under 1 dB", fdd, 1 - rise_db(fdd)),
            trend("falling under 1 dB", fdd, 1 + rise_db(fdd)),
        ],
        "FDD: the CNN's NMSE is about 1, taken as 0.8 to 1.2 (Fig. 5)": [
            above("cnn", fdd, 0.8),
            below("cnn", fdd, 1.2),
        ],
        f"TDD: CPMamba has the lowest NMSE at every SNR, {or_tie} (Fig. 6)": best_everywhere(
            "tdd-snr", matches_llm4cp=True
        ),
        "TDD: its NMSE is below 0.02 at 25 dB (Fig. 6)": [below(model, "tdd-snr", 0.02, 25)],
        f"FDD: CPMamba has the lowest NMSE at every SNR, {or_tie} (Fig. 7)": best_everywhere(
            "fdd-snr", matches_llm4cp=True
        ),
        "FDD: its NMSE is below 0.8 at 0 dB (Fig. 7)": [below(model, "fdd-snr", 0.8, 0)],
        "TDD: CPMamba has the lowest RMSE and MAE (Table II)": best_by_rmse_and_mae(tdd),
        f"FDD: CPMamba has the lowest RMSE and MAE, {or_tie} (Table III)": best_by_rmse_and_mae(
            fdd, matches_llm4cp=True
        ),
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


def _on_size(findings: Findings) -> dict[str, list[Comparison]]:
    def smaller(rival: str, share: float = 1) -> Comparison:
        margin = share * findings.parameters(rival) - findings.parameters("cpmamba")
        return Comparison(f"against {rival}", margin / 1e6, "million")

    return {
        "CPMamba with Table I's sizes has the fewest parameters (Table V)": [
            smaller(rival) for rival in ("lstm", "cnn", "transformer", "llm4cp")
        ],
        "It has at most half of LLM4CP's parameters, counting the frozen ones (Table V)": [
            smaller("llm4cp", 0.5)
        ],
    }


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
