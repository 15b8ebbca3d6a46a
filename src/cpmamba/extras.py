"""The optional dependencies."""

import shlex
import sys
from importlib.util import find_spec

# What each extra of pyproject.toml brings, and its oldest usable version.
EXTRAS = {
    "export": ("onnxscript", "0.5"),
    "llm": ("transformers", "5.0"),
    "wifi": ("csiread", "1.4.1"),
}


def require_extra(extra: str, purpose: str) -> None:
    """Raise `ValueError` if an extra is missing, with a command that works from any folder."""
    package, oldest = EXTRAS[extra]
    if find_spec(package) is None:
        command = shlex.join([sys.executable, "-m", "pip", "install", f"{package}>={oldest}"])
        raise ValueError(f"{purpose} needs the {extra} extra; install it with: {command}")
