"""CPMamba, the paper's network (its Section V)."""

from typing import Literal

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from cpmamba.models.per_antenna import PerAntennaConfig, PerAntennaNetwork
from cpmamba.nn.attention import AddPositions, attention_layer
from cpmamba.nn.mamba import ResidualMamba
from cpmamba.nn.patching import Patching
from cpmamba.nn.precision import without_autocast
from cpmamba.nn.se_resnet import SEResNet
from cpmamba.nn.views import from_picture, to_picture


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
    # The ablations of Table IV.
    se_resnet: bool = True
    patching: bool = True
    backbone: Literal["mamba", "attention"] = "mamba"  # either has `mamba_layers` layers
    heads: PositiveInt = 8  # of attention


SMALL = CPMambaConfig(
    conv_channels=32,
    res_blocks=3,
    width=128,
    mamba_layers=3,
    dropout=0.0,
    inference_precision="fp32",
)


class CPMamba(PerAntennaNetwork):
    """The paper's network: patching, SE-ResNet, residual Mamba blocks and a two-layer head."""

    config: CPMambaConfig

    def __init__(self, config: CPMambaConfig) -> None:
        super().__init__(config)
        features = 2 * config.subcarriers
        self.patching = Patching(config.patch) if config.patching else nn.Identity()
        self.se_resnet = (
            SEResNet(config.conv_channels, config.res_blocks) if config.se_resnet else nn.Identity()
        )
        self.embedding = nn.Linear(features, config.width)
        self.backbone = _backbone(config)
        self.feature_head = nn.Linear(config.width, features)
        self.time_head = nn.Linear(config.frames, config.horizon)

    def extrapolate(self, sequences: Tensor) -> Tensor:
        # Autocast reaches only the inside of residual blocks, which is nearly all of the work.
        with without_autocast(sequences.device):
            picture = to_picture(self.patching(sequences))
        features = from_picture(self.se_resnet(picture))
        with without_autocast(sequences.device):
            hidden = self.embedding(features)
        hidden = self.backbone(hidden)
        with without_autocast(sequences.device):
            return self.time_head(self.feature_head(hidden).mT).mT


def _backbone(config: CPMambaConfig) -> nn.Sequential:
    width, layers = config.width, range(config.mamba_layers)
    if config.backbone == "mamba":
        sizes = width, config.state, config.conv, config.expand, config.dropout
        return nn.Sequential(*(ResidualMamba(*sizes) for _ in layers))
    settings = nn.TransformerEncoderLayer, width, config.heads, 4 * width, config.dropout
    blocks = (attention_layer(*settings, norm_first=True) for _ in layers)
    return nn.Sequential(AddPositions(), *blocks)
