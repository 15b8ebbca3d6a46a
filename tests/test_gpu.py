import numpy as np
import pytest
import torch

import cpmamba
from cpmamba.zoo import PREDICTORS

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
