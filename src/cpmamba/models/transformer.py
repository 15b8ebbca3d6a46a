"""The paper's Transformer baseline, in the style of Informer with full attention."""

import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from cpmamba.models.per_antenna import PerAntennaConfig, PerAntennaNetwork
from cpmamba.nn.attention import FrameEmbedding, attention_layer


class TransformerConfig(PerAntennaConfig):
    width: PositiveInt = 192
    heads: PositiveInt = 8
    feed_forward: PositiveInt = 192
    encoder_layers: PositiveInt = 3
    decoder_layers: PositiveInt = 2
    prompt_frames: PositiveInt = 12  # of the history, at most, that the decoder starts from
    dropout: float = Field(default=0.0, ge=0, lt=1)


class Transformer(PerAntennaNetwork):
    """An encoder that distils the history, and a decoder that gives all future frames at once."""

    config: TransformerConfig

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__(config)
        features, width = 2 * config.subcarriers, config.width
        sizes = width, config.heads, config.feed_forward, config.dropout
        self.encoder = nn.Sequential(FrameEmbedding(features, width))
        for layer in range(config.encoder_layers):
            if layer:
                self.encoder.append(_Distilling(width))
            self.encoder.append(attention_layer(nn.TransformerEncoderLayer, *sizes))
        self.encoder.append(nn.LayerNorm(width))
        self.prompt_embedding = FrameEmbedding(features, width)
        self.decoder = nn.ModuleList(
            attention_layer(nn.TransformerDecoderLayer, *sizes)
            for _ in range(config.decoder_layers)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, features))

    def extrapolate(self, sequences: Tensor) -> Tensor:
        horizon = self.config.horizon
        memory = self.encoder(sequences)
        prompt = F.pad(sequences[:, -self.config.prompt_frames :], (0, 0, 0, horizon))
        hidden = self.prompt_embedding(prompt)
        causal = nn.Transformer.generate_square_subsequent_mask(hidden.shape[1], hidden.device)
        for layer in self.decoder:
            hidden = layer(hidden, memory, causal, tgt_is_causal=True)
        return self.head(hidden[:, -horizon:])


class _Distilling(nn.Sequential):
    """Halves the length of [batch, length, width]."""

    def __init__(self, width: int) -> None:
        super().__init__(
            nn.Conv1d(width, width, 3, padding=1, padding_mode="circular"),
            nn.BatchNorm1d(width),
            nn.ELU(),
            nn.MaxPool1d(3, stride=2, padding=1),
        )

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.mT).mT.to(x.dtype).contiguous()
