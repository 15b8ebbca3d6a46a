import pytest
import torch
from transformers.models.mamba2.modeling_mamba2 import Mamba2Config, Mamba2Mixer

from cpmamba.nn.mamba2 import Mamba2


@pytest.mark.parametrize("length", [1, 16, 53])
def test_outputs_and_gradients_match_transformers(length):
    torch.manual_seed(0)
    ours = Mamba2(12, state=5, head=8)
    with torch.no_grad():
        for weight in ours.parameters():
            weight += 0.3 * torch.randn_like(weight)
        ours.dt_bias += torch.tensor([0, 3, 12])  # from a long memory to none
    sizes = Mamba2Config(
        hidden_size=12, state_size=5, head_dim=8, num_heads=3, n_groups=1, chunk_size=8
    )
    theirs = Mamba2Mixer(sizes, layer_idx=0).eval()
    theirs.load_state_dict(ours.state_dict())
    x, probe = torch.randn(2, 2, length, 12)

    def answers(mixer):
        output = mixer(x)
        (output * probe).mean().backward()
        return {"output": output} | {key: value.grad for key, value in mixer.named_parameters()}

    torch.testing.assert_close(answers(ours), answers(theirs), rtol=1e-3, atol=5e-5)


def test_it_is_causal():
    mixer, x = Mamba2(8, state=4, head=8), torch.randn(1, 40, 8)
    torch.testing.assert_close(mixer(x)[:, :21], mixer(x[:, :21]))


def test_channels_must_fill_whole_heads():
    with pytest.raises(ValueError, match="heads of 5"):
        Mamba2(8, state=4, head=5)
