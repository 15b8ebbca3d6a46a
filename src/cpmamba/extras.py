"""The optional dependencies."""

import shlex
import sys
from importlib.metadata import requires
from importlib.util import find_spec

# A module that each extra of pyproject.toml brings.
EXTRAS = {"export": "onnxscript", "llm": "transformers", "wifi": "csiread"}


def require_extra(extra: str, purpose: str) -> None:
    """Raise `ValueError` if an extra is missing, with a command that works from any folder."""
    if find_spec(EXTRAS[extra]) is None:
        declared = (line.partition(";") for line in requires("cpmamba") or [])
        packages = [package for package, _, marker in declared if f'"{extra}"' in marker]
        command = shlex.join([sys.executable, "-m", "pip", "install", *packages])
        raise ValueError(f"{purpose} needs the {extra} extra; install it with: {command}")
