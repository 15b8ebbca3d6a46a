"""The shipped weights on channels from QuaDRiGa, which they never saw."""

import pytest

import cpmamba

# prony-2d's clean NMSE at 18 dB in an independent implementation: TDD and FDD.
PRONY_2D = {
    "uma-nlos": (0.0080, 0.096),
    "umi-nlos": (0.0107, 0.26),
    "umi-los": (0.0048, 0.070),
    "uma-nlos-omni": (0.0185, 0.28),
    "uma-nlos-5ms": (0.168, 0.36),
    "uma-nlos-long": (0.0186, 0.34),
}


def test_the_small_model_matches_the_papers_published_nmse(reference):
    data = reference("uma-nlos")
    result = cpmamba.evaluate("cpmamba-small", data, subcarriers=(0, 48), protocol="paper")
    assert result.nmse("cpmamba-small") < 0.0375


def test_the_small_fdd_model_stays_within_the_papers_published_bound(reference):
    task = {"subcarriers": (0, 48), "subcarrier_offset": 48, "protocol": "paper"}
    result = cpmamba.evaluate("cpmamba-small-fdd", reference("uma-nlos"), **task)
    assert result.nmse("cpmamba-small-fdd") < 0.6


@pytest.mark.parametrize("name", PRONY_2D)
@pytest.mark.parametrize("fdd", [False, True])
def test_spectral_beats_prony_2d_and_knows_its_error(reference, name, fdd):
    data = reference(name)[:: 1 if name == "uma-nlos" else 2]
    score = cpmamba.evaluate(
        "spectral", data, subcarriers=(0, 48), subcarrier_offset=48 * fdd
    ).score("spectral")
    limit = (0.6, 0.45)[fdd] if name == "uma-nlos" else 0.8
    assert score.nmse < limit * PRONY_2D[name][fdd]
    assert 10**-0.2 < score.expected_nmse / score.nmse < 10**0.2


@pytest.mark.parametrize("name", PRONY_2D)
def test_spectral_fast_stays_near_prony_2d(reference, shipped, name):
    result = cpmamba.evaluate(shipped("spectral-fast"), reference(name), subcarriers=(0, 48))
    assert result.nmse("spectral-fast") < (1.25 if name == "uma-nlos" else 1.5) * PRONY_2D[name][0]
