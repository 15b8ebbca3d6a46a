import errno
import itertools
import os
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

import cpmamba
from cpmamba import io, ranks
from cpmamba.channels import simulation
from cpmamba.cli import main
from cpmamba.io.atomic import INCOMPLETE, atomic_output, check_output
from cpmamba.training import loop
from cpmamba.zoo.checkpoint import read_tensors

KILLED = -signal.SIGKILL
TINY = {"se_resnet": False, "width": 16, "mamba_layers": 1, "dropout": 0.1}
SIMULATE = "simulate --model cdl-c --samples 130 --columns 1 --rows 1 --subcarriers 4 --frames 3"
DATA = np.random.default_rng(0).normal(size=(12, 20, 2, 4, 2)).view(complex)[..., 0]


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def at_file_operation(number, fault=die, kinds=("open", "os.", "shutil.")):
    """From now on, let `number` operations on files pass, and meet the fault before the next."""
    count = itertools.count()
    sys.addaudithook(lambda event, _: event.startswith(kinds) and next(count) == number and fault())


def before_call(number, owner, name, action):
    calls, function = itertools.count(), getattr(owner, name)

    def counted(*arguments):
        if next(calls) == number:
            action()
        return function(*arguments)

    setattr(owner, name, counted)


def interrupt():
    raise KeyboardInterrupt


def train(out, steps):
    cpmamba.train("cpmamba-small", DATA, out, config=TINY, batch_size=8, steps=steps)


def names(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def assert_same_run(folder, wanted):
    assert names(folder) == names(wanted)
    for name in ("weights.safetensors", "state.safetensors"):
        ours, theirs = (read_tensors(Path(each, name))[0] for each in (folder, wanted))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    assert Path(folder, "model.json").read_text() == Path(wanted, "model.json").read_text()


@pytest.mark.filterwarnings("ignore:the training in")
def test_a_run_killed_at_20_random_moments_ends_with_the_same_bits(launch, monkeypatch, no_plots):
    monkeypatch.setattr(loop, "_SAVE_EVERY_S", 0)
    monkeypatch.setattr(loop, "_FAST_VALIDATIONS", 20)
    rng, inside_saves = np.random.default_rng(0), 0

    def doomed(step, operation, delay_s):
        timer = threading.Timer(delay_s, die).start
        arm = (lambda: at_file_operation(operation)) if operation < 40 else timer
        before_call(step, loop, "_step", arm)
        before_call(step + 2, loop, "_step", die)
        train("killed", 64)

    train("warm", 1)  # so that no child pays for what is imported on first use
    for _ in range(20):
        moment = rng.integers(2), rng.integers(60), rng.uniform(0, 0.01)
        assert launch(lambda moment=moment: doomed(*moment)) == [KILLED]
        inside_saves += any(Path("killed").glob(".partial-*"))
        assert np.isfinite(cpmamba.load("killed").predict(DATA[:1])).all()
    assert inside_saves >= 5
    assert launch(lambda: [train(out, 64) for out in ("killed", "whole")]) == [[None, None]]
    assert_same_run("killed", "whole")


def test_a_job_resumes_after_either_rank_is_killed(launch, monkeypatch, no_plots):
    monkeypatch.setattr(loop, "_FAST_VALIDATIONS", 3)

    def doomed(rank):
        if ranks.rank() == rank:
            before_call(3, loop, "_step", die)
        train("killed", 9)

    for rank in (1, 0):
        outcomes = launch(lambda rank=rank: doomed(rank), 2)
        assert outcomes.pop(rank) == KILLED
        assert isinstance(outcomes[0], ConnectionError)
    assert launch(lambda: [train(out, 9) for out in ("killed", "whole")], 2) == [[None, None]] * 2
    assert_same_run("killed", "whole")


RESTARTED = """
import os, signal, numpy
from cpmamba import ranks

ranks.total(1)
if ranks.rank() == 1 and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
    os.kill(os.getpid(), signal.SIGKILL)
total = ranks.total(ranks.rank() + 1)
ranks.on_first(lambda: print("total", total))
"""


def test_torchrun_starts_the_ranks_again_after_a_kill(launch, free_port):
    Path("job.py").write_text(RESTARTED)
    options = (
        f"--nproc-per-node 2 --max-restarts 1 --master-addr 127.0.0.1 --master-port {free_port()}"
    )
    command = [sys.executable, "-m", "torch.distributed.run", *options.split(), "job.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert (done.returncode, done.stdout) == (0, "total 3.0\n"), done.stderr


def test_a_full_disk_or_ctrl_c_is_one_line_and_the_run_goes_on(launch, capfd, no_plots):
    np.save("data.npy", DATA)
    sizes = " ".join(f"--config {key}={value}" for key, value in TINY.items())
    line = f"train data.npy --model cpmamba-small {sizes} --batch-size 8 --steps 4 --out"

    def job(out, fault):
        before_call(2, loop, "_step", fault)
        return main([*line.split(), out])

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    assert launch(lambda: job("run", fill_disk)) == [1]
    assert capfd.readouterr().err.endswith("File too large: 'run/state.safetensors'\n")
    with pytest.warns(UserWarning, match="has not finished"):
        cpmamba.load("run")

    def stopped():
        before_call(1, loop, "_step", lambda: signal.raise_signal(signal.SIGINT))
        return job("run", lambda: None)

    assert launch(stopped) == [130]
    assert capfd.readouterr().err.splitlines()[-1].startswith("interrupted")
    assert launch(lambda: [job(out, lambda: None) for out in ("run", "whole")]) == [[0, 0]]
    assert_same_run("run", "whole")


@pytest.mark.parametrize("suffix", [".h5", ".mat", ".npy", ".npz"])
def test_a_full_disk_keeps_the_old_file_and_names_it(launch, suffix):
    io.write(path := Path(f"a{suffix}"), DATA[:1])
    before = path.read_bytes()

    def job():
        failures = []
        for limit in (20_000, 3_000, 10):  # in the values, the metadata and the header
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit // 2, limit // 2))
            with pytest.raises(OSError) as caught:
                io.write(path, DATA, overwrite=True)
            failures.append((caught.value.errno, caught.value.filename))
        return failures

    assert launch(job) == [3 * [(errno.EFBIG, str(path))]]
    assert names() == [path.name] and path.read_bytes() == before


def test_a_disk_that_is_full_for_a_moment_leaves_no_file_with_a_hole(launch):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)

    def batches():
        for limits in (usual, (3_000, usual[1]), usual):
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            yield cpmamba.CSI(DATA[:4])

    (failure,) = launch(lambda: io.write_batches("a.h5", batches(), 12))
    assert failure.errno == errno.EFBIG and not names()


@pytest.mark.parametrize("fault", [die, interrupt])
def test_a_folder_never_holds_a_mix_and_gets_its_old_files_back(launch, fault):
    def texts():
        return {file.name: file.read_text() for file in Path("out").glob("[a-z]*")}

    def write(text, files):
        with atomic_output("out", overwrite=True) as draft:
            draft.mkdir()
            for name in files:
                (draft / name).write_text(text)

    def job(number):
        at_file_operation(number, fault, kinds=("os.rename", "os.remove"))
        try:
            write("new", "abc")
        except KeyboardInterrupt:
            return KILLED

    old, new = dict.fromkeys("ab", "old"), dict.fromkeys("abc", "new")
    for number in itertools.count():
        Path("out/c").unlink(missing_ok=True)
        write("old", "ab")
        assert names("out") == ["a", "b"]
        if launch(lambda number=number: job(number)) == [None]:
            break
        assert len(set(texts().values())) <= 1
        assert texts() in (old, new) or (fault is die and Path("out", INCOMPLETE).exists())
        check_output("out", overwrite=True)
        assert texts() in (old, new)
    assert number > 6 and texts() == new


def test_a_killed_simulation_resumes_and_refuses_other_settings(launch, capfd):
    def job(options, dies_at=None):
        drawn = []
        for number in range(6):
            before_call(number, simulation._Job, "_draw", lambda: drawn.append(1))
        before_call(dies_at, simulation._Job, "_draw", die)
        return main([*SIMULATE.split(), *options.split()]), len(drawn)

    assert launch(lambda: job("--out cell", dies_at=3)) == [KILLED]  # in the second file
    assert not Path("cell").exists()
    (draft,) = Path().rglob("new/validation.h5")
    with pytest.raises(ValueError, match="cannot read"):
        cpmamba.read(draft)
    assert launch(lambda: job("--out cell --seed 1")) == [(1, 0)]
    assert "its train.seed is 0, not 1" in capfd.readouterr().err
    assert launch(lambda: job("--out cell")) == [(0, 3)]
    assert sorted(map(str, Path().rglob("*"))) == [
        *("cell", "cell/test.h5", "cell/train.h5", "cell/validation.h5")
    ]
    stored = cpmamba.read("cell/validation.h5")
    wanted = cpmamba.simulate(samples=130, split="validation", **stored.origin["scenario"])
    np.testing.assert_array_equal(stored, wanted)
    np.testing.assert_array_equal(stored.speed_kmh, wanted.speed_kmh)
