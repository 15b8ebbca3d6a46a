"""Jobs in forked children, which need no imports of their own and can be killed."""

import multiprocessing
import os
import socket
from pathlib import Path

import pytest
import torch
import torch._dynamo  # which optimisers import on first use

import cpmamba.channels.mix
import cpmamba.training


class Child:
    def __init__(self, job, environment):
        context = multiprocessing.get_context("fork")
        self._answers, sender = context.Pipe(duplex=False)

        def run():
            os.environ.update(environment)
            torch.set_num_threads(1)
            try:
                sender.send(job())
            except (ValueError, OSError, RuntimeError) as error:
                sender.send(error)

        self.process = context.Process(target=run, daemon=True)
        self.process.start()
        sender.close()

    def outcome(self):
        """Return the job's answer or error, or minus the signal that killed it."""
        if not self._answers.poll(300):
            self.process.kill()
            pytest.fail("the job hangs")
        try:
            return self._answers.recv()
        except EOFError:
            self.process.join()
            return self.process.exitcode
        finally:
            self.process.join()


@pytest.fixture
def free_port():
    def find():
        with socket.create_server(("127.0.0.1", 0)) as server:
            return server.getsockname()[1]

    return find


@pytest.fixture
def launch(free_port, tmp_path, monkeypatch):
    """`launch(job, size)` runs it on that many ranks, in a new folder, and lists their outcomes."""
    if torch.cuda.is_available():
        pytest.skip("a forked child cannot use autograd once the parent has used a GPU")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_nameindex()[0][1])  # loopback

    def run(job, size=1):
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": size}
        environments = [shared | {"RANK": rank, "LOCAL_RANK": rank} for rank in range(size)]
        children = [
            Child(job, {key: str(value) for key, value in each.items()} if size > 1 else {})
            for each in environments
        ]
        return [child.outcome() for child in children]

    return run


@pytest.fixture
def no_plots(monkeypatch):
    """Drawing takes far longer than a tiny network's step."""

    class Blank(cpmamba.training.run_folder.Figure):
        def savefig(self, path, format):
            Path(path).write_bytes(b"plot")

    monkeypatch.setattr(cpmamba.training.run_folder, "Figure", Blank)
