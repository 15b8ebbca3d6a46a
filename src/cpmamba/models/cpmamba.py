"""CPMamba, the paper's network (its Section V)."""

from typing import Literal

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from cpmamba.models.per_antenna import PerAntennaConfig, PerAntennaNetwork
from cpmamba.nn.mamba import ResidualMamba
from cpmamba.nn.patching import Patching
from cpmamba.nn.precision import without_autocast
from cpmamba.nn.se_resnet import SEResNet


class CPMambaConfig(PerAntennaConfig):
    """The defaults are the paper's Table I."""

    patch: PositiveInt = 4  # N_p, in frames
    conv_channels: PositiveInt = 64  # C
    res_blocks: PositiveInt = 4  # N_res
    width: PositiveInt = 768  # d_model
    mamba_layers: PositiveInt = 6  # N_mamba
    state: PositiveInt = 4  # d_state
    conv: PositiveInt = 4  # d_conv, in frames
    expand: PositiveInt = 2
    dropout: float = Field(default=0.1, ge=0, lt=1)
    inference_precision: Literal["fp32", "bf16"] = "bf16"


SMALL = CPMambaConfig(
    conv_channels=32,
    res_blocks=3,
    width=128,
    mamba_layers=3,
    dropout=0.0,
    inference_precision="fp32",
)


class CPMamba(PerAntennaNetwork):
    """Patching, SE-ResNet, embedding, residual Mamba blocks, and a head over features and time."""

    Config = CPMambaConfig
    config: CPMambaConfig

    def __init__(self, config: CPMambaConfig) -> None:
        super().__init__(config)
        features = 2 * config.subcarriers
        self.patching = Patching(config.patch)
        self.se_resnet = SEResNet(config.conv_channels, config.res_blocks)
        self.embedding = nn.Linear(features, config.width)
        self.backbone = nn.Sequential(
            *(
                ResidualMamba(
                    config.width, config.state, config.conv, config.expand, config.dropout
                )
                for _ in range(config.mamba_layers)
            )
        )
        self.feature_head = nn.Linear(config.width, features)
        self.time_head = nn.Linear(config.frames, config.horizon)

    def extrapolate(self, sequences: Tensor) -> Tensor:
        # Autocast reaches only the inside of residual blocks, which is nearly all of the work.
        with without_autocast(sequences.device):
            # As a picture [batch, real or imaginary, time, subcarrier], this is channels-last.
            picture = self.patching(sequences).unflatten(2, (-1, 2)).permute(0, 3, 1, 2)
        features = self.se_resnet(picture).permute(0, 2, 3, 1).flatten(2)
        with without_autocast(sequences.device):
            hidden = self.embedding(features)
        hidden = self.backbone(hidden)
        with without_autocast(sequences.device):
            return self.time_head(self.feature_head(hidden).mT).mT
