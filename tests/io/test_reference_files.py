from pathlib import Path

import numpy as np
import pytest

from cpmamba import read

FILES = Path(__file__).parents[3] / "shared" / "reference" / "files"
pytestmark = pytest.mark.skipif(not FILES.is_dir(), reason="the reference files are absent")


@pytest.mark.parametrize("name", ["llm4cp-v73", "llm4cp-one-file.mat"])
def test_llm4cp_holds_samples_of_the_reference_set(reference, name):
    wanted = np.asarray(reference("uma-nlos")[[60, 61, 62, 240, 241, 242]])
    found, close = read(FILES / name), {"atol": 1e-4 * abs(wanted).max()}
    np.testing.assert_allclose(found, wanted[..., :48], **close)
    np.testing.assert_allclose(found.within(48, 96), wanted[:, 16:, :, 48:], **close)
    assert not found.grid.differences(reference("uma-nlos").grid)


def test_matlabs_own_complex_numbers():
    path = FILES / "matlab-v73-complex.mat"
    found = np.asarray(read(path, axes="time")).ravel()
    assert found.tolist() == [1, -1, 1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j, 1j]
    with pytest.raises(ValueError, match="only a vector of 7"):
        read(path)


def test_the_intel_capture(nmse):
    found = read(FILES / "intel5300.dat")
    assert found.shape == (1, 2998, 3, 30)
    assert np.median(np.diff(found.timestamps_s)) == pytest.approx(1e-3)
    frames = np.asarray(found).swapaxes(0, 1)
    held, truth = frames[:-1], frames[1:]
    assert 10 * np.log10(nmse(held, truth)) == pytest.approx(3.5, abs=0.1)
    ramps = np.exp(1j * np.outer(np.linspace(-0.6, 0.6, 601), np.arange(30)))
    fits = (truth * held.conj()).sum((1, 2)) @ ramps.conj().T
    best = abs(fits).argmax(1)
    turn = np.exp(1j * np.angle(fits[np.arange(len(best)), best]))[:, None] * ramps[best]
    assert 10 * np.log10(nmse(held * turn[:, None, None], truth)) == pytest.approx(-19, abs=0.4)
