"""The software that made a result."""

import platform
from importlib.metadata import version

_PACKAGES = ("cpmamba", "torch", "numpy", "sionna-no-rt", "onnxruntime")


def software_versions() -> dict[str, str]:
    return {**{name: version(name) for name in _PACKAGES}, "python": platform.python_version()}


def versions_text(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {number}" for name, number in versions.items())
