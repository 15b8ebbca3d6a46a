"""The first layers of a pretrained GPT-2, from a local folder or the Hugging Face hub."""

import hashlib
import json
import sys
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from cpmamba.extras import require_extra

GPT2 = "openai-community/gpt2"
_FILES = ("config.json", "model.safetensors")
# Nothing else is read from a configuration, since other keys can name code to run.
_SIZES = ("n_embd", "n_head", "n_inner", "n_layer", "n_positions", "vocab_size")


class FrozenGPT2(nn.Module):
    """Maps [batch, length, width] causally. Only its norms and position embeddings learn.

    On the meta device it has the size of `GPT2`, and needs neither transformers nor a download.
    """

    fingerprint: Tensor  # of the frozen weights

    def __init__(self, source: str, layers: int, dropout: float) -> None:
        super().__init__()
        self.model: Any
        if torch.empty(0).is_meta:
            self.width, self.positions, tokens = 768, 1024, 50_257
            rows = tokens + self.positions + layers * (12 * self.width + 13) + 2
            self.model = nn.Embedding(rows, self.width)
            return
        self.model = _read(source, layers, dropout)
        self.positions, self.width = self.model.wpe.weight.shape
        digest = hashlib.sha256()
        for name, weight in sorted(self.model.named_parameters()):
            weight.requires_grad_("ln_" in name or "wpe" in name)
            if not weight.requires_grad:
                digest.update(weight.cpu().contiguous().numpy())
        self.register_buffer("fingerprint", torch.tensor(list(digest.digest()), dtype=torch.uint8))

    def forward(self, x: Tensor) -> Tensor:
        return self.model(inputs_embeds=x, use_cache=False).last_hidden_state


def _read(source: str, layers: int, dropout: float) -> nn.Module:
    require_extra("llm", "llm4cp")
    from transformers import GPT2Config, GPT2Model
    from transformers.utils import logging

    folder = _folder(source)
    config = GPT2Config(
        **_sizes(folder, layers),
        activation_function="gelu_pytorch_tanh",  # GPT-2's own, in one operation
        embd_pdrop=dropout,
        attn_pdrop=dropout,
        resid_pdrop=dropout,
        bos_token_id=None,
        eos_token_id=None,
    )
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()  # it would list every weight of the layers left out
    logging.disable_progress_bar()
    try:
        model, report = GPT2Model.from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            use_safetensors=True,
            output_loading_info=True,
        )
    except (OSError, RuntimeError, SafetensorError) as error:
        raise ValueError(f"cannot read GPT-2 from {source}: {_first_line(error)}") from None
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
    if report["missing_keys"]:
        raise ValueError(f"{source} lacks GPT-2's weight {min(report['missing_keys'])}")
    return model.train()


def _sizes(folder: Path, layers: int) -> dict[str, Any]:
    try:
        fields = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError):
        fields = None
    if not isinstance(fields, dict) or fields.get("model_type") != "gpt2":
        raise ValueError(f"{folder} holds no config.json of a GPT-2")
    if fields.get("n_layer", layers) < layers:
        raise ValueError(f"gpt2_layers is {layers}, but this GPT-2 has {fields['n_layer']}")
    return {key: fields[key] for key in _SIZES if key in fields} | {"n_layer": layers}


def _folder(source: str) -> Path:
    """Return the folder that holds `source`, which is downloaded only if it is not cached."""
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    if Path(source).is_dir():
        return Path(source)
    if Path(source).is_absolute() or source.startswith((".", "~")):
        raise ValueError(f"gpt2 names the folder {source}, which does not exist")
    try:
        paths = [try_to_load_from_cache(source, file) for file in _FILES]
        if not all(isinstance(path, str) for path in paths):
            size = " (550 MB)" if source == GPT2 else ""
            print(
                f"downloading {' and '.join(_FILES)} of {source}{size} from the Hugging Face hub "
                f"to {constants.HF_HUB_CACHE}",
                file=sys.stderr,
            )
            paths = [hf_hub_download(source, file) for file in _FILES]
    except Exception as error:  # the hub's client and its HTTP library share no narrower base
        raise ValueError(
            f"gpt2 = {source!r} is no folder, and cannot be downloaded: {_first_line(error)}"
        ) from None
    return Path(str(paths[0])).parent


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
