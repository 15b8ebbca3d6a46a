"""What the study compares, and on which tests."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from cpmamba.settings import unknown_name
from cpmamba.study.scales import Scale
from cpmamba.zoo.own_code import split_code

SNR_DB = 18.0  # of the speed sweeps
SNR_SWEEP_KMH = 60.0
ROBUSTNESS = "robustness"  # a sweep, and the part that holds it
OFFSETS = {"TDD": 0, "FDD": 48}  # subcarriers from the observed band to the predicted one


@dataclass(frozen=True)
class Sweep:
    """One test set, scored by "speed", "snr" or "impairment". Models train on `paper` alone."""

    name: str
    figure: int | None  # in the paper
    channel: str
    preset: str
    duplex: str
    by: str


SWEEPS = {
    sweep.name: sweep
    for sweep in (
        Sweep("tdd-speed", 4, "UMa NLOS", "paper", "TDD", "speed"),
        Sweep("fdd-speed", 5, "UMa NLOS", "paper", "FDD", "speed"),
        Sweep("tdd-snr", 6, "UMa NLOS", "paper", "TDD", "snr"),
        Sweep("fdd-snr", 7, "UMa NLOS", "paper", "FDD", "snr"),
        Sweep("umi-nlos", 8, "UMi NLOS", "umi-nlos", "TDD", "speed"),
        Sweep("umi-los", 9, "UMi LOS", "umi-los", "TDD", "speed"),
        Sweep(ROBUSTNESS, None, "UMa NLOS", "paper", "TDD", "impairment"),
    )
}
PARTS = {
    "tdd": ("tdd-speed", "tdd-snr"),
    "fdd": ("fdd-speed", "fdd-snr"),
    "transfer": ("umi-nlos", "umi-los"),
    "ablation": ("tdd-speed",),
    ROBUSTNESS: (ROBUSTNESS,),
    "cost": (),
}

LEARNED_BASELINES = ("lstm", "cnn", "transformer", "llm4cp", "channelmamba")
BASELINES = {
    "TDD": ("hold", "prony", "pad", *LEARNED_BASELINES),
    "FDD": ("hold", *LEARNED_BASELINES),
}
ABLATIONS: dict[str, dict[str, Any]] = {
    "no-se-resnet": {"se_resnet": False},
    "no-patching": {"patching": False},
    "attention": {"backbone": "attention"},
}
OURS = ("spectral", "spectral-fast", "prony-2d", "wiener")  # as shipped, not trained here
_TDD_ONLY = ("prony", "pad", "spectral-fast", "wiener")
_TIMED_BY_LENGTH = ("attention", "transformer", "lstm")  # beside CPMamba


@dataclass(frozen=True)
class Entrant:
    name: str
    parts: frozenset[str]
    network: str | None = None  # to train; None is a predictor that is ready by its name
    config: dict[str, Any] = field(default_factory=dict)
    timed_by_length: bool = False


def entrants(scale: Scale, gpt2: str | None = None) -> dict[str, Entrant]:
    """Return the study's own entrants, in the order of its tables."""

    def entrant(name: str, parts: Collection[str], network: str | None, **config: Any) -> Entrant:
        by_length = name in (scale.network, *_TIMED_BY_LENGTH)
        if name == "llm4cp" and gpt2 is not None:
            config["gpt2"] = gpt2
        usable = frozenset(parts) - ({"fdd"} if name in _TDD_ONLY else set())
        usable -= {ROBUSTNESS} if name in LEARNED_BASELINES else set()
        return Entrant(name, usable, network, config, by_length)

    compared = PARTS.keys() - {"ablation"}
    other_size = "cpmamba-small" if scale.network == "cpmamba" else "cpmamba"
    found = [
        *(
            entrant(name, compared, name if name in LEARNED_BASELINES else None)
            for name in BASELINES["TDD"]
        ),
        entrant(scale.network, PARTS, scale.network),
        entrant(other_size, ["cost"], other_size),
        *(
            entrant(name, ["ablation", "cost"], scale.network, **config)
            for name, config in ABLATIONS.items()
        ),
        *(entrant(name, compared, None) for name in OURS),
    ]
    return {each.name: each for each in found}


def choose_entrants(names: Sequence[str] | None, scale: Scale, gpt2: str | None) -> list[Entrant]:
    """Return the named entrants, or all. `package.module:name` is a user's network."""
    known, chosen = entrants(scale, gpt2), []
    for name in dict.fromkeys(names or known):
        if name in known:
            chosen.append(known[name])
        elif split_code(name) == (name, None):
            chosen.append(Entrant(name, frozenset(PARTS) - {"ablation"}, network=name))
        else:
            raise unknown_name("model", name, [*known, "package.module:name"])
    return chosen
