import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import cpmamba
from cpmamba.zoo import PREDICTORS
from cpmamba.zoo.checkpoint import read_tensors

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("name", PREDICTORS)
def test_a_gpu_gives_what_a_cpu_gives(users, noisy, nmse, name):
    history = noisy(users(10)[:3, :16])
    predictor, on_gpu = cpmamba.load(name), torch.from_numpy(history).cuda()
    wanted, stream = predictor.predict(history), predictor.stream()
    streamed = [stream.step(frame) for frame in on_gpu.unbind(1)][-1]
    for forecast in (predictor.predict(on_gpu), streamed):
        assert forecast.is_cuda
        assert nmse(forecast.cpu().numpy(), wanted) < 1e-4


@pytest.mark.parametrize("name", ["cpmamba-small", "spectral", "spectral-fast"])
def test_weights_trained_on_a_gpu_run_on_a_cpu(users, tmp_path, name):
    cpmamba.train(name, users(10), tmp_path, steps=3, device="cuda")
    assert np.isfinite(cpmamba.load(tmp_path, "cpu").predict(users(10))).all()


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")
@pytest.mark.parametrize("name", ["cpmamba-small", "spectral"])
def test_two_gpus_train_as_one_does(users, tmp_path, name):
    np.save(tmp_path / "data.npy", users(10))
    losses = []
    for count in (1, 2):
        line = (
            f"-m torch.distributed.run --master-addr 127.0.0.1 --nproc-per-node {count} "
            f"-m cpmamba train data.npy --model {name} --steps 4 --out {count}"
        )
        loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
        command = [sys.executable, *line.split()]
        subprocess.run(command, cwd=tmp_path, env=os.environ | loopback, check=True, timeout=600)
        log = read_tensors(tmp_path / str(count) / "state.safetensors")[1]["log"]
        losses.append([row["loss"] for row in log[1:]])
    assert losses[1] == pytest.approx(losses[0], abs=1e-4)
