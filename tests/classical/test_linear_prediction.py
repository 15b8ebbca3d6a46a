import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cpmamba.classical.linear_prediction import extrapolate, fade_divergence, window_gram


def draw(*shape):
    return torch.randn(shape, dtype=torch.complex128, generator=torch.Generator().manual_seed(0))


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(*[st.integers(1, 5)] * 4)
def test_the_gram_matrix_matches_explicit_windows(channels, width, windows, rows):
    series = draw(2, channels, width + windows - 1, rows)
    cut = series.unfold(2, width, 1)
    expected = torch.einsum("scprw,sdprv->swcvd", cut.conj(), cut)
    torch.testing.assert_close(window_gram(series, width), expected)


def test_extrapolation_matches_a_loop_across_blocks():
    series, taps = draw(2, 60, 9), draw(2, 3, 1) / 4
    expected = series
    for _ in range(110):
        expected = torch.cat([expected, taps.mT @ expected[:, -3:]], 1)
    for start in (0, 48, 70):
        found = extrapolate(series, taps, start, 110)
        torch.testing.assert_close(found, expected[:, 60 + start :], atol=0, rtol=1e-6)


def test_a_diverging_forecast_fades_to_zero():
    future = torch.tensor([1, 2, 10, 1, torch.inf, torch.nan], dtype=torch.complex64)
    faded = fade_divergence(future.view(1, -1, 1), torch.ones(1, 3, 1, dtype=torch.complex64))
    torch.testing.assert_close(faded.real.flatten(), torch.tensor([1, 1, 0.2, 1, 0, 0]))
