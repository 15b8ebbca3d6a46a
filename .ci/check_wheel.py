"""Build the wheel from a clean copy, check what it holds, and run the demo from it, offline.

Its environment links to this one's copies of the declared dependencies, and sees nothing else.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
import zipfile
from importlib.metadata import Distribution, PathDistribution, distribution
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[1]
PIP = (sys.executable, "-m", "pip", "--quiet")
WANTED = re.compile(
    r"cpmamba/(.+\.py|py\.typed|zoo/weights/[^/]+/(model\.json|weights\.safetensors))"
)
NO_NETWORK = """
import os, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        print("the network was used:", event, arguments, file=sys.stderr, flush=True)
        os._exit(1)

sys.addaudithook(refuse)
"""


def build(folder: Path) -> tuple[Path, set[str]]:
    """Return the wheel, and the files of src/ that git does not ignore."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    files = [name for name in names if (ROOT / name).is_file()]
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    out = folder.with_name("dist")
    options = ["--no-deps", "--no-build-isolation", "--check-build-dependencies"]
    subprocess.check_call([*PIP, "wheel", *options, "--wheel-dir", out, folder])
    shutil.rmtree(folder)
    (wheel,) = out.iterdir()
    return wheel, {name.removeprefix("src/") for name in files if name.startswith("src/")}


def check_contents(wheel: Path, sources: set[str]) -> None:
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    needed = sources | {"cpmamba/py.typed", "cpmamba/zoo/weights/spectral/weights.safetensors"}
    if missing := sorted(needed - held):
        sys.exit(f"the wheel lacks {', '.join(missing)}")
    if stray := sorted(name for name in held if not WANTED.fullmatch(name)):
        sys.exit(f"the wheel holds stray files: {', '.join(stray)}")
    print(f"{wheel.name}: {len(held)} files, {wheel.stat().st_size / 1e6:.1f} MB", flush=True)


def dependencies(package: Distribution) -> list[Distribution]:
    """Return all that a plain install of `package` would bring."""
    found, waiting = {}, [(package, "")]
    while waiting:
        owner, extra = waiting.pop()
        for needed in map(Requirement, owner.requires or []):
            if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                for key in {(needed.name, each) for each in ("", *needed.extras)} - found.keys():
                    found[key] = distribution(needed.name)
                    waiting.append((found[key], key[1]))
    return list(found.values())


def install(wheel: Path, folder: Path) -> None:
    venv.create(folder, symlinks=True)
    subprocess.check_call([*PIP, "--python", folder, "install", "--no-deps", "--no-index", wheel])
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (record,) = site.glob("cpmamba-*.dist-info")
    links = {
        file.parts[0]: package.locate_file(file.parts[0])
        for package in dependencies(PathDistribution(record))
        for file in package.files
        if file.parts[0] not in ("..", "__pycache__")
    }
    for name, target in links.items():
        (site / name).symlink_to(target)
    (site / "no_network.py").write_text(NO_NETWORK)
    (site / "no_network.pth").write_text("import no_network\n")


def try_out(environment: Path, work: Path) -> None:
    work.mkdir()
    variables = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}

    def run(program: str, *arguments: str, status: int = 0) -> str:
        command = [environment / "bin" / program, *arguments]
        done = subprocess.run(command, cwd=work, env=variables, capture_output=True, text=True)
        if done.returncode != status:
            sys.exit(f"{done.stdout}{done.stderr}status {done.returncode} from {command}")
        return done.stdout + done.stderr

    home = Path(run("python", "-c", "import cpmamba; print(cpmamba.__file__)").strip())
    if not home.is_relative_to(environment):
        sys.exit(f"cpmamba was imported from {home}")
    print(run("cpmamba", "demo", "--samples", "20"), end="")
    if not (work / "demo.png").read_bytes().startswith(b"\x89PNG"):
        sys.exit("the demo drew no figure")
    refusal = run("cpmamba", "export", "spectral-fast", "--out", "a.onnx", status=1)
    if not re.fullmatch(r"error: .* export extra.* pip install .*onnxscript.*\n", refusal):
        sys.exit(f"a missing extra did not name itself: {refusal}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="cpmamba-wheel-") as temporary:
        scratch = Path(temporary).resolve()
        wheel, sources = build(scratch / "copy")
        check_contents(wheel, sources)
        install(wheel, scratch / "environment")
        try_out(scratch / "environment", scratch / "work")
