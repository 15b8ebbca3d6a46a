"""NMSE on QuaDRiGa channels, against the figures of an independent implementation."""

import math

import pytest

from cpmamba.evaluation import evaluate

# hold, prony, prony-2d, and prony-2d in FDD, by the clean protocol at 18 dB
CLEAN = {
    "uma-nlos": (0.70, 0.039, 0.0080, 0.096),
    "umi-nlos": (0.71, 0.038, 0.0107, 0.26),
    "umi-los": (0.66, 0.029, 0.0048, 0.070),
    "uma-nlos-omni": (0.36, 0.104, 0.0185, 0.28),
    "uma-nlos-5ms": (1.34, 0.41, 0.168, 0.36),
    "uma-nlos-long": (0.57, 0.093, 0.0186, 0.34),
}


def run(names, data, **options):
    return evaluate(names, data, subcarriers=(0, 48), **options)


@pytest.mark.parametrize("name", CLEAN)
def test_clean_protocol(reference, name):
    hold, prony, prony_2d, fdd = CLEAN[name]
    result = run(["hold", "prony", "prony-2d", "wiener"], reference(name))
    assert result.nmse("hold") == pytest.approx(hold, rel=0.05)
    assert result.nmse("prony") == pytest.approx(prony, rel=0.05)
    assert result.nmse("prony-2d") < 1.05 * prony_2d
    assert result.nmse("wiener") < 1.05 * prony
    assert run("prony-2d", reference(name), subcarrier_offset=48).nmse("prony-2d") < 1.05 * fdd


def test_paper_protocol(reference):
    tdd = run(["hold", "prony"], reference("uma-nlos"), protocol="paper")
    fdd = run("hold", reference("uma-nlos"), protocol="paper", subcarrier_offset=48)
    found = [tdd.nmse("hold"), tdd.nmse("prony"), fdd.nmse("hold")]
    assert found == pytest.approx([0.76, 0.045, 1.86], rel=0.05)


@pytest.mark.parametrize(("offset", "figure"), [(0, 0.0002), (48, 0.033)])
def test_prony_2d_without_noise(reference, offset, figure):
    result = run("prony-2d", reference("uma-nlos"), snr_db=math.inf, subcarrier_offset=offset)
    assert result.nmse("prony-2d") < 1.05 * figure
