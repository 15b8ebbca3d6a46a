import os
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from cpmamba.extras import EXTRAS, require_extra

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize("extra", sorted(PROJECT["optional-dependencies"].keys() - {"dev"}))
def test_a_missing_extra_gives_a_command_that_needs_no_checkout(extra, monkeypatch):
    require_extra(extra, "this")
    monkeypatch.setitem(sys.modules, EXTRAS[extra][0], None)
    with pytest.raises(ValueError, match=f"this needs the {extra} extra") as refusal:
        require_extra(extra, "this")
    command = shlex.split(str(refusal.value).partition("with: ")[2])
    packages = PROJECT["optional-dependencies"][extra]
    assert command == [sys.executable, "-m", "pip", "install", *packages]


def test_onnx_runtime_is_loaded_with_its_telemetry_off(tmp_path):
    """With it on, loading stores a device id in the home folder."""
    script = "import cpmamba, onnxruntime, os; os._exit(0)"
    environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    subprocess.check_call([sys.executable, "-c", script], env=environment)
    assert not any(tmp_path.iterdir())
