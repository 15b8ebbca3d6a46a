"""The check of the docs must fail when a page is wrong."""

import subprocess
import sys
from pathlib import Path

CHECK = Path(__file__).parents[1] / ".ci" / "check_docs.py"
PAGES = {
    "good": "# `A` title\n[x](good.md#a-title)\n```python file=a.py\nx = 1\n```\n"
    "```python\nassert x\n```\n```sh\ntest -f a.py\n```\n```sh no-run\nfalse\n```",
    "file": "[x](none.md)",
    "anchor": "[x](good.md#other)",
    "mention": "`cpmamba train --fast`",
    "unrun": "```sh no-run\ntorchrun -m cpmamba train a \\\n  --out b --steps many\n```",
    "command": "```sh\ncpmamba inspect none.h5\ntrue\n```",
    "shell": "```sh\nfalse | true\n```",
    "python": "```python\nx\n```",
}


def test_every_kind_of_fault_is_found(tmp_path):
    for name, text in PAGES.items():
        (tmp_path / f"{name}.md").write_text(text + "\n")
    command = [sys.executable, CHECK, *(f"{name}.md" for name in PAGES)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    lines = done.stdout.splitlines()
    blamed = {line.partition(".md:")[0] for line in lines if ".md: ok" not in line}
    assert blamed & PAGES.keys() == PAGES.keys() - {"good"}
