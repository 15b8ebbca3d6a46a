"""Run the code blocks of README.md and docs/, and check their links and inline commands.

python .ci/check_docs.py [--no-run] [PAGE.md ...]

docs/contributing.md has the rules that pages follow.
"""

import argparse
import importlib
import multiprocessing
import os
import re
import runpy
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import cache, partial
from multiprocessing.connection import wait
from pathlib import Path
from types import ModuleType
from urllib.parse import unquote, urlsplit

import typer
from markdown_it import MarkdownIt

from cpmamba import cli

ROOT = Path(__file__).resolve().parents[1]
COMMANDS = typer.main.get_command(cli.app).commands
WORKERS = 2
LIMIT_S = 300  # of one command or block
# Imported once, before any fork.
PRELOADED = ("cpmamba.demo", "cpmamba.training", "sionna.phy", "torch._dynamo")
SHELL_SYNTAX = re.compile(r"[|&;<>$`*~]")
Process = multiprocessing.get_context("fork").Process


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    """Yield each fenced block's first line number, language, flags and text."""
    for token in tokens(page):
        if token.type == "fence":
            language, *flags = token.info.split() or [""]
            yield token.map[0] + 2, language, flags, token.content


def commands(script):
    lines = map(str.strip, script.replace("\\\n", " ").splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def anchors(page):
    """Return the headings' names in GitHub's form."""
    seen, names = Counter(), set()
    for opening, heading in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children).lower()
            name = re.sub(r"[^\w -]", "", text).replace(" ", "-")
            names.add(f"{name}-{seen[name]}" if seen[name] else name)
            seen[name] += 1
    return names


def check_link(page, address):
    parts = urlsplit(address)
    if parts.scheme:
        return
    target = (page.parent / unquote(parts.path)).resolve() if parts.path else page
    if not target.exists():
        raise ValueError(f"the link {address} leads to no file")
    if parts.fragment and unquote(parts.fragment) not in anchors(target):
        raise ValueError(f"the link {address} leads to no heading")


def check_mention(text):
    """A command in running text may be a fragment, so only its names are checked."""
    if match := re.match(r"cpmamba ([a-z]+)", text):
        if match[1] not in COMMANDS:
            raise ValueError(f"`{text}` names no command")
        options = COMMANDS[match[1]].params
        known = {"--help", *(name for each in options for name in each.opts + each.secondary_opts)}
        if unknown := set(re.findall(r"(?<= )--[\w-]+", text)) - known:
            raise ValueError(f"`{text}` has no option {min(unknown)}")


def check_syntax(language, flags, text):
    """Parse a block and its cpmamba commands, without running them."""
    if unknown := [flag for flag in flags if flag != "no-run" and not flag.startswith("file=")]:
        raise ValueError(f"unknown flag {unknown[0]}")
    if language in ("bash", "shell", "console", "py"):
        raise ValueError(f"a {language} block would not be run; use sh or python")
    if language == "python":
        compile(text, "block", "exec")
    for line in commands(text) if language == "sh" else []:
        words = shlex.split(line, comments=True)
        for place, word in enumerate(words[:-1]):
            if Path(word).name == "cpmamba" and words[place + 1] in COMMANDS:
                name, *arguments = words[place + 1 :]
                if "--help" not in arguments:
                    COMMANDS[name].make_context(name, arguments)
                break
        if words[0] == "cpmamba":
            check_mention(shlex.join(words))


def faults(page):
    """Yield a line for each fault that can be found without running anything."""
    checks = [(line, partial(check_syntax, *block)) for line, *block in blocks(page)]
    line = 1
    for token in tokens(page):
        line = token.map[0] + 1 if token.map else line
        for part in token.children or []:
            if address := part.attrs.get("href") or part.attrs.get("src"):
                checks.append((line, partial(check_link, page, address)))
            elif part.type == "code_inline":
                checks.append((line, partial(check_mention, part.content)))
    for line, check in checks:
        try:
            check()
        except typer.TyperException as error:
            yield f"{os.path.relpath(page)}:{line}: {error.format_message()}"
        except (ValueError, SyntaxError) as error:
            yield f"{os.path.relpath(page)}:{line}: {error}"


def run_program(words):
    signal.alarm(LIMIT_S)
    if words[0] == "cpmamba":
        sys.exit(cli.main(words[1:]))
    sys.argv, sys.path[0] = words[1:], str(Path(words[1]).resolve().parent)
    runpy.run_path(words[1], run_name="__main__")


def run_command(line):
    """Return a line's status. `cpmamba` and Python scripts are forked, which saves the imports."""
    words = shlex.split(line, comments=True)
    if re.match(r"cpmamba |python \S+\.py\b", line) and not SHELL_SYNTAX.search(" ".join(words)):
        process = Process(target=run_program, args=[words])
        process.start()
        process.join()
        return process.exitcode
    return subprocess.run(["bash", "-e", "-o", "pipefail", "-c", line], timeout=LIMIT_S).returncode


def run_page(page, folder):
    """Run a page's blocks in order in `folder`/work, with all output in `folder`/log."""
    with (folder / "log").open("a") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    sys.stdout.reconfigure(line_buffering=True)
    shutil.copytree(ROOT / "examples", folder / "work" / "examples")
    os.chdir(folder / "work")
    sys.path[0] = str(Path.cwd())
    session = sys.modules["__main__"] = ModuleType("__main__")
    for number, language, flags, text in blocks(page):
        for name in (flag.removeprefix("file=") for flag in flags if flag.startswith("file=")):
            Path(name).write_text(text, encoding="utf-8")
        if "no-run" in flags:
            continue
        if language == "python":
            print(f">>> the block at line {number}")
            signal.alarm(LIMIT_S)
            exec(compile("\n" * (number - 1) + text, page, "exec"), vars(session))
            signal.alarm(0)
        for line in commands(text) if language == "sh" else []:
            print(f"$ {line}")
            if status := run_command(line):
                sys.exit(f"{page}:{number}: status {status} from {line}")


def run_pages(pages, verbose):
    """Run each page in a process and folder of its own, and return how many failed."""
    os.environ["OMP_NUM_THREADS"] = "1"  # threads do not survive a fork
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for module in PRELOADED:
        importlib.import_module(module)
    waiting, running, failures = list(pages), {}, 0
    while waiting or running:
        while waiting and len(running) < WORKERS:
            page, folder = waiting.pop(0), Path(tempfile.mkdtemp(prefix="cpmamba-docs-"))
            process = Process(target=run_page, args=[page, folder])
            process.start()
            running[process.sentinel] = process, page, folder, time.monotonic()
        for sentinel in wait(list(running)):
            process, page, folder, started = running.pop(sentinel)
            process.join()
            failures += bool(process.exitcode)
            if verbose or process.exitcode:
                print((folder / "log").read_text(errors="replace"), end="")
            outcome = f"FAILED with status {process.exitcode}" if process.exitcode else "ok"
            print(f"{os.path.relpath(page)}: {outcome}, {time.monotonic() - started:.0f} s")
            shutil.rmtree(folder)
    return failures


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pages", nargs="*", type=Path, help="default: README.md and docs/*.md")
    parser.add_argument("--no-run", action="store_true", help="check links and syntax only")
    parser.add_argument("--verbose", action="store_true", help="print what each block prints")
    arguments = parser.parse_args()
    every_page = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    pages = [page.resolve() for page in arguments.pages] or every_page
    sys.stdout.reconfigure(line_buffering=True)
    found = [fault for page in pages for fault in faults(page)]
    print(*found or ["links and commands: ok"], sep="\n")
    failures = 0 if arguments.no_run else run_pages(pages, arguments.verbose)
    return 1 if found or failures else 0


if __name__ == "__main__":
    sys.exit(main())
