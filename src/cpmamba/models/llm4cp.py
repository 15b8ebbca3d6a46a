"""LLM4CP (Liu et al., 2024), the paper's strongest baseline."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import torch
from pydantic import Field, PositiveInt, field_validator
from torch import Tensor, nn

from cpmamba.models.per_antenna import PerAntennaConfig, PerAntennaNetwork
from cpmamba.nn.attention import FrameEmbedding
from cpmamba.nn.gpt2 import GPT2, FrozenGPT2
from cpmamba.nn.patching import Patching
from cpmamba.nn.precision import without_autocast
from cpmamba.nn.se_resnet import SEResNet
from cpmamba.nn.views import from_picture, to_delays, to_picture

_EMBEDDING_GAIN = 4.0


class LLM4CPConfig(PerAntennaConfig):
    patch: PositiveInt = 4  # in frames
    conv_channels: PositiveInt = 64
    res_blocks: PositiveInt = 4
    gpt2: str = Field(default=GPT2, min_length=1)  # a name on the Hugging Face hub, or a folder
    gpt2_layers: PositiveInt = 6
    dropout: float = Field(default=0.0, ge=0, lt=1)
    inference_precision: Literal["fp32", "bf16"] = "bf16"

    @field_validator("gpt2", mode="before")
    @classmethod
    def _anchor_folder(cls, source: object) -> object:
        """A run must find the folder again from anywhere."""
        if source and isinstance(source, str | Path):
            folder = Path(source).expanduser()
            if isinstance(source, Path) or folder.is_dir():
                return str(folder.resolve())
        return source


class LLM4CP(PerAntennaNetwork):
    """Frequency and delay features through a frozen GPT-2, which it downloads (the llm extra)."""

    config: LLM4CPConfig

    def __init__(self, config: LLM4CPConfig) -> None:
        super().__init__(config)
        features = 2 * config.subcarriers
        self.backbone = FrozenGPT2(config.gpt2, config.gpt2_layers, config.dropout)
        if config.frames > self.backbone.positions:
            raise ValueError(
                f"this GPT-2 reads at most {self.backbone.positions} frames, not {config.frames}"
            )
        self.frequency_view, self.delay_view = _View(config), _View(config)
        self.embedding = FrameEmbedding(features, self.backbone.width)
        self.time_mixing = nn.Linear(config.frames, config.frames)
        self.feature_head = nn.Linear(self.backbone.width, features)
        self.time_head = nn.Linear(config.frames, config.horizon)
        # Frames start apart, and loud beside GPT-2's large activations; the default learns slowly.
        nn.init.eye_(self.time_mixing.weight)
        nn.init.zeros_(self.time_mixing.bias)
        self.embedding.conv.weight.detach().mul_(_EMBEDDING_GAIN)

    def extrapolate(self, sequences: Tensor) -> Tensor:
        features = self.frequency_view(sequences) + self.delay_view(to_delays(sequences))
        with without_autocast(sequences.device):
            hidden = self.time_mixing(self.embedding(features).mT).mT.contiguous()
        hidden = self.backbone(hidden)
        with without_autocast(sequences.device):
            return self.time_head(self.feature_head(hidden).mT).mT

    def checkpoint_weights(self) -> dict[str, Tensor]:
        """GPT-2's frozen weights are left out; their fingerprint stands for them."""
        frozen = self._frozen_weights()
        return {name: value for name, value in self.state_dict().items() if name not in frozen}

    def restore(self, weights: Mapping[str, Tensor]) -> None:
        ours = self.backbone.fingerprint.cpu()
        if not torch.equal(weights.get("backbone.fingerprint", ours), ours):
            raise ValueError(f"these weights were trained on another GPT-2 than {self.config.gpt2}")
        super().restore({**self._frozen_weights(), **weights})

    def _frozen_weights(self) -> dict[str, Tensor]:
        return {name: value for name, value in self.named_parameters() if not value.requires_grad}


class _View(nn.Module):
    """Patching and SE-ResNet on [batch, time, feature]."""

    def __init__(self, config: LLM4CPConfig) -> None:
        super().__init__()
        self.patching = Patching(config.patch)
        self.se_resnet = SEResNet(config.conv_channels, config.res_blocks)

    def forward(self, sequences: Tensor) -> Tensor:
        with without_autocast(sequences.device):
            picture = to_picture(self.patching(sequences))
        return from_picture(self.se_resnet(picture))
