import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cpmamba.nn.scan import selective_scan


def random_inputs(batch, length, channels, state, seed=0):
    generator = torch.Generator().manual_seed(seed)

    def draw(*shape):
        return torch.randn(shape, generator=generator, dtype=torch.float64)

    inputs = (
        draw(batch, length, channels),
        draw(batch, length, channels).abs(),
        -draw(state, channels).abs(),
        draw(batch, length, state),
        draw(batch, length, state),
    )
    return [tensor.requires_grad_() for tensor in inputs]


def plain_scan(x, step, rate, write, read):
    state, outputs = 0, []
    for t in range(x.shape[1]):
        delta = step[:, t, None]
        state = torch.exp(delta * rate) * state + delta * write[:, t, :, None] * x[:, t, None]
        outputs.append((read[:, t, :, None] * state).sum(1))
    return torch.stack(outputs, 1)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(
    st.integers(1, 3), st.integers(1, 12), st.integers(1, 5), st.integers(1, 4), st.integers(0, 99)
)
def test_output_and_gradients_match_a_plain_loop(batch, length, channels, state, seed):
    inputs = random_inputs(batch, length, channels, state, seed)
    ours, plain = selective_scan(*inputs), plain_scan(*inputs)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(
        torch.autograd.grad(ours.sin().sum(), inputs),
        torch.autograd.grad(plain.sin().sum(), inputs),
    )
    with torch.inference_mode():
        torch.testing.assert_close(selective_scan(*inputs), plain)


def test_backward_can_run_twice():
    inputs = random_inputs(2, 5, 3, 2)
    total = selective_scan(*inputs).sum()
    first = torch.autograd.grad(total, inputs, retain_graph=True)
    torch.testing.assert_close(torch.autograd.grad(total, inputs), first, rtol=0, atol=0)


def test_long_sequences_and_huge_steps_stay_accurate():
    x, step, *others = (tensor.detach() for tensor in random_inputs(1, 1000, 4, 2))
    inputs = (x, step * torch.tensor([1e-4, 1e-2, 1, 1e4]), *others)
    exact = plain_scan(*inputs)
    error = selective_scan(*(tensor.float() for tensor in inputs)) - exact
    assert (error.norm(dim=1) < 1e-4 * exact.norm(dim=1)).all()


def test_autocast_does_not_lower_its_precision():
    inputs = [tensor.float() for tensor in random_inputs(2, 8, 4, 2)]
    with torch.autocast("cpu", torch.bfloat16):
        inside = selective_scan(*inputs)
    assert torch.equal(inside, selective_scan(*inputs))
