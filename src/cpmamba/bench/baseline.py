"""The speed baseline: CPMamba as one would first write it, in fp32 PyTorch on `mambapy`."""

from importlib.util import find_spec

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cpmamba.models.cpmamba import CPMamba, CPMambaConfig
from cpmamba.nn.se_resnet import SEResBlock, SEResNet


def has_baseline() -> bool:
    return find_spec("mambapy") is not None


def baseline_of(network: CPMamba) -> CPMamba:
    """Return the plain twin of `network`, with a copy of its weights."""
    baseline = _Baseline(network.config.replace(inference_precision="fp32"))
    baseline.load_state_dict(network.state_dict())
    return baseline.to(network.embedding.weight.device).train(network.training)


class _Baseline(CPMamba):
    def __init__(self, config: CPMambaConfig) -> None:
        from mambapy.mamba import MambaBlock, MambaConfig

        super().__init__(config)
        self.se_resnet = _PlainResNet(config.conv_channels, config.res_blocks)
        sizes = MambaConfig(
            d_model=config.width,
            n_layers=config.mamba_layers,
            d_state=config.state,
            d_conv=config.conv,
            expand_factor=config.expand,
            pscan=False,  # the faster setting on a CPU
        )
        for block in self.backbone:
            block.mixer = MambaBlock(sizes)


class _PlainResNet(SEResNet):
    def __init__(self, channels: int, blocks: int) -> None:
        super().__init__(channels, blocks)
        self.blocks = nn.Sequential(*(_PlainResBlock(channels) for _ in range(blocks)))

    def forward(self, x: Tensor) -> Tensor:
        return self.narrow(self.blocks(self.widen(x.contiguous())))


class _PlainResBlock(SEResBlock):
    def forward(self, x: Tensor) -> Tensor:
        features = self.conv2(F.relu(self.conv1(x)))
        average, peak = (
            self.excite2(F.relu(self.excite1(pooled)))
            for pooled in (features.mean((2, 3)), features.amax((2, 3)))
        )
        return x + features * torch.sigmoid(average + peak)[:, :, None, None]
