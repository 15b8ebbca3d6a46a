import pytest
import torch


@pytest.fixture(scope="session")
def make_gpt2(tmp_path_factory):
    """Write a tiny GPT-2 with random weights, and return its folder."""

    def make(seed):
        from transformers import GPT2Config, GPT2Model

        folder = tmp_path_factory.mktemp("gpt2")
        sizes = {"n_embd": 32, "n_head": 2, "n_layer": 2, "n_positions": 32, "vocab_size": 8}
        torch.manual_seed(seed)
        GPT2Model(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)).save_pretrained(folder)
        return folder

    return make


@pytest.fixture(scope="session")
def tiny_gpt2(make_gpt2):
    return make_gpt2(seed=0)
