"""The spectral models' fast arithmetic against plain float64 linear algebra."""

import numpy as np
import pytest
import torch

from cpmamba.algebra import eliminate, invert, real_map
from cpmamba.models.spectral.beams import find_beams
from cpmamba.models.spectral.subspace import find_subspace
from cpmamba.models.spectral.tones import block_starts, real_tones
from cpmamba.models.spectral.wiener import Tones


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("length", [1, 5, 16])
def test_the_unitary_map_makes_tones_real(length):
    frequency = torch.rand(7).double() - 0.5
    tones = torch.exp(
        2j * torch.pi * (torch.arange(length).double() - (length - 1) / 2)[:, None] * frequency
    )
    unitary = real_map(length)
    torch.testing.assert_close(unitary @ tones, real_tones(length, frequency) + 0j)
    torch.testing.assert_close(unitary @ unitary.mH, torch.eye(length).double() + 0j)


def test_blocks_cover_any_band_and_overlap():
    for subcarriers in range(48, 700):
        starts = block_starts(subcarriers, 48)
        assert (starts[0], starts[-1]) == (0, subcarriers - 48)
        assert all(0 < step <= 36 for step in np.diff(starts))


@pytest.mark.parametrize("antennas", [1, 32])
@pytest.mark.parametrize("snr_db", [0, 30])
def test_the_noise_level_is_found_within_one_and_a_half_db(users, noisy, antennas, snr_db):
    csi = users(10)[:, :16, :antennas]
    csi = csi / np.sqrt(np.mean(abs(csi) ** 2, axis=(1, 2, 3), keepdims=True))
    found = [find_beams(torch.from_numpy(sample))[2] for sample in noisy(csi, snr_db)]
    assert np.abs(10 * np.log10(found) + snr_db).max() < 1.5


def test_the_filter_is_the_conditional_mean_of_its_gaussian_model(users, noisy):
    history = torch.from_numpy(noisy(users(10)[6:7, :8, :3, :12], 10))[0]
    space = find_subspace(history)
    tones, coordinates = Tones(space), space.coordinates(history, [0])
    delays, dopplers, rows = len(space.delay.width), len(space.doppler.width), coordinates.shape[1]
    power = torch.rand(len(space.groups), delays, dopplers) / 50
    root = torch.randn(delays, rows, rows) / rows**0.5
    mixing = 0.5 * torch.eye(rows) + 0.5 * root @ root.mT
    wiener = tones.filter(power, torch.ones(len(power)))

    steering = torch.einsum("fd,tn->ftdn", space.delay.steering, space.doppler.steering)
    steering = steering.flatten(0, 1).double()
    deviation = power.double().sqrt().repeat_interleave(2 * tones.beams, 0)
    prior = torch.einsum("rdn,drs,sdn->rsdn", deviation, mixing.double(), deviation)
    covariance = (
        torch.einsum("idn,rsdn,jdn->risj", steering, prior, steering).flatten(2).flatten(0, 1)
    )
    z = coordinates[:, :, 0].transpose(0, 1).flatten().double()
    weights = torch.linalg.solve(covariance + torch.eye(len(z)), z).view(rows, -1)
    wanted = torch.einsum("rsdn,idn,si->drn", prior, steering, weights)
    found = wiener.amplitudes(coordinates, mixing, iterations=20)[:, :, 0]
    assert (found - wanted).norm() < 1e-3 * wanted.norm()

    alone = torch.einsum("idn,dn,jdn->ij", steering, power[0].double(), steering)
    inverse = torch.linalg.inv(alone + torch.eye(len(alone)))
    energy = torch.einsum("idn,ij,jdn->dn", steering, inverse, steering)
    torch.testing.assert_close(wiener.expected_energy[0].double(), energy, rtol=1e-3, atol=1e-6)


def test_elimination_solves():
    root = torch.randn(2, 5, 12, 30).double()
    matrix, right = root @ root.mT, torch.randn(2, 5, 12, 3).double()
    solution = eliminate(torch.cat([matrix, right], 3).permute(0, 3, 2, 1), 12, 15)
    torch.testing.assert_close(solution.permute(0, 3, 2, 1), torch.linalg.solve(matrix, right))


def test_newton_schulz_inverts_over_its_stated_range():
    basis, _ = torch.linalg.qr(torch.randn(1, 48, 48))
    matrix = basis * torch.logspace(np.log10(1 / 300), 0, 48) @ basis.mT
    residual = invert(matrix, 48, 1 / 300, 6) @ matrix - torch.eye(48)
    assert torch.linalg.matrix_norm(residual, 2) < 2e-3
