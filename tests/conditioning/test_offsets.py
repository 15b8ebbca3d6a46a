import numpy as np
import pytest
import torch
from scipy.optimize import minimize_scalar

from cpmamba.conditioning.offsets import Planes, offsets_between, with_offsets


@pytest.mark.parametrize("subcarriers", [1, 2, 30, 64, 65, 500, 3276])
def test_any_offsets_are_found_and_undone(subcarriers):
    generator = torch.Generator().manual_seed(subcarriers)
    frames = torch.randn(40, 3, subcarriers, dtype=torch.complex64, generator=generator)
    offsets = (2 * torch.rand(40, 3, generator=generator) - 1) * torch.tensor([3.14, 3.0, 2])
    moved = with_offsets(frames, offsets)
    back = with_offsets(moved, -offsets_between(moved, frames))
    assert (back - frames).abs().square().mean() < 1e-5


def test_phase_and_slope_are_the_least_squares_ones():
    rng = np.random.default_rng(0)
    position = np.arange(48) - 23.5
    earlier, noise = rng.normal(size=(2, 4, 48, 2)).view(complex)[..., 0]
    later = 2 * earlier * np.exp(1j * (1 + 0.3 * position)) + noise

    def matched(slope):
        return np.vdot(earlier * np.exp(1j * slope * position), later)

    slope = minimize_scalar(
        lambda s: -abs(matched(s)), bounds=(0.25, 0.35), options={"xatol": 1e-8}
    ).x
    gain = np.log(np.linalg.norm(later) / np.linalg.norm(earlier))
    found = offsets_between(
        *(torch.tensor(part, dtype=torch.complex64)[None] for part in (later, earlier))
    )
    np.testing.assert_allclose(found[0], [np.angle(matched(slope)), slope, gain], atol=2e-4)


def test_the_angle_matches_numpys_in_every_quadrant_and_at_zero():
    values = np.append(np.exp(1j * np.linspace(-3.14, 3.14, 101)) * 3, 0)
    angle = Planes(torch.tensor(values.real), torch.tensor(values.imag)).angle()
    np.testing.assert_allclose(angle, np.angle(values), atol=1e-9)
