"""The tables of the CPMamba paper, as printed there. None of this was measured here.

"CPMamba" is the paper's own model. Its "PAD" is the method that is called `prony` here.
"""

PROPOSED = "CPMamba"

# RMSE and MAE, averaged over speeds: Tables II and III.
ERRORS = {
    "TDD": {
        "hold": (0.3984, 0.2540),
        "prony": (0.0983, 0.0774),
        "lstm": (0.1395, 0.0979),
        "cnn": (0.1037, 0.0771),
        "transformer": (0.1077, 0.0800),
        "llm4cp": (0.0948, 0.0725),
        PROPOSED: (0.0932, 0.0716),
    },
    "FDD": {
        "hold": (0.6810, 0.4477),
        "lstm": (0.3963, 0.2552),
        "cnn": (0.4828, 0.3223),
        "transformer": (0.3499, 0.2198),
        "llm4cp": (0.3342, 0.2110),
        PROPOSED: (0.3341, 0.2064),
    },
}
# NMSE, RMSE and MAE: Table IV.
ABLATIONS = {
    PROPOSED: (0.0375, 0.0931, 0.0715),
    "no-se-resnet": (0.0666, 0.1237, 0.0909),
    "no-patching": (0.0381, 0.0938, 0.0719),
    "attention": (0.0450, 0.0962, 0.0737),
}
# Parameters, and inference time in ms: Table V.
COSTS = {
    "lstm": (1_140_000, 17.785),
    "cnn": (3_147_000, 13.854),
    "transformer": (1_765_000, 11.255),
    "llm4cp": (976_000, 23.107),
    "cpmamba": (487_000, 15.801),
}
