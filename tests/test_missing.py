import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cpmamba.classical.prony import Prony
from cpmamba.classical.prony_2d import Prony2D
from cpmamba.classical.wiener import Wiener
from cpmamba.missing import fill_missing, find_observed
from cpmamba.noise import add_noise, sample_power

TIME, ANTENNA, TONE = torch.arange(16).view(-1, 1, 1), torch.arange(8)[:, None], torch.arange(60)
ORIGIN = (slice(10, 12), slice(4, 20))


def seeded():
    return torch.Generator().manual_seed(0)


def channel(frames=16, antennas=8, tones=60):
    """Two samples of 12 paths, with Doppler shifts within ±0.1 and short positive delays."""
    random = seeded()
    doppler, delay = torch.rand(2, 2, 12, 1, generator=random)
    time = torch.exp(2j * torch.pi * 0.2 * (doppler - 0.5) * torch.arange(frames))
    tone = torch.exp(-2j * torch.pi * 0.18 * delay * torch.arange(tones))
    gain = torch.randn(2, 12, antennas, dtype=torch.complex64, generator=random)
    return torch.einsum("spt,spa,spf->staf", time, gain, tone).contiguous()


def nmse(estimate, truth):
    return float((estimate - truth).abs().square().sum() / truth.abs().square().sum())


def without(*frames):
    return ~torch.isin(TIME, torch.tensor(frames))


MASKS = {
    "first frames": without(0, 1),
    "middle frames": without(6, 7),
    "last frames": without(14, 15),
    "every other frame": TIME % 2 == 1,
    "null tones": (TONE > 1) & (TONE < 58) & (TONE != 30),
    "null tones and frames": (TONE != 30) & without(3, 9),
    "comb": TONE % 4 == 0,
    "staggered comb": (TONE + TIME) % 2 == 0,
    "hopping": TONE // 20 == TIME % 3,
    "antenna switching": (ANTENNA + TIME) % 2 == 0,
    "random": torch.rand(16, 8, 60, generator=seeded()) > 0.3,
}


@pytest.mark.parametrize("name", MASKS)
def test_gaps_are_filled_closely_and_the_rest_is_untouched(name):
    truth = channel()
    noisy, observed = add_noise(truth, 30, seeded()), MASKS[name].expand_as(truth)
    filled = fill_missing(noisy * observed, observed)
    assert torch.equal(filled[observed], noisy[observed])
    assert nmse(filled[~observed], truth[~observed]) < 0.03


def test_a_history_longer_than_one_window_is_filled():
    truth = channel(frames=130, antennas=2, tones=7)
    observed = (torch.arange(130) % 9 != 2).view(-1, 1, 1).expand_as(truth)
    assert nmse(fill_missing(truth * observed, observed), truth) < 1e-4


def test_a_dead_antenna_stays_zero_and_a_lone_frame_is_repeated():
    truth = channel()
    observed = ((ANTENNA != 3) & (TIME == 9)).expand_as(truth)
    filled = fill_missing(truth * observed, observed)
    assert not filled[:, :, 3].any()
    assert nmse(filled, (truth * observed)[:, 9:10].expand_as(truth)) < 1e-3


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(
    shape=st.tuples(st.sampled_from([1, 2, 9]), st.integers(1, 3), st.sampled_from([1, 2, 7, 50])),
    varies=st.tuples(*[st.booleans()] * 3),
    share=st.sampled_from([0.1, 0.5, 0.9]),
)
def test_any_mask_gives_bounded_values_that_ignore_the_batch(shape, varies, share):
    truth = channel(*shape)
    sizes = [size if vary else 1 for size, vary in zip(shape, varies, strict=True)]
    observed = (torch.rand(2, *sizes, generator=seeded()) < share).expand_as(truth).clone()
    observed[:, 0, 0, 0] = True
    filled = fill_missing(truth * observed, observed)
    assert filled.abs().max() < 3 * truth.abs().max()
    torch.testing.assert_close(fill_missing((truth * observed)[1:], observed[1:]), filled[1:])


@pytest.mark.parametrize("predictor", [Prony(), Prony2D(), Wiener()], ids=repr)
@pytest.mark.parametrize("frames", [(0, 1), (5, 9), (12, 13)])
def test_two_dropped_frames_cost_little(predictor, frames):
    history, future = channel(20, 32, 48).split(16, 1)
    history = add_noise(history, 18, seeded())
    complete = nmse(predictor.predict(history), future)
    assert nmse(predictor.predict(history * without(*frames)), future) < 2 * complete


@pytest.mark.parametrize("predictor", [Prony(), Prony2D(), Wiener()], ids=repr)
@pytest.mark.parametrize("frames", [1, 16])
def test_a_lone_frame_with_a_gap_is_held(predictor, frames):
    history = channel(frames)
    future = predictor.predict(history, 1, mask=(TIME[-frames:] == 15) & (TONE != 30))
    assert nmse(future, history[:, -1:]) < 0.01


def test_blank_frames_are_found():
    history = channel()
    assert find_observed(history, None, ORIGIN)[1] is None
    history[0, 2], history[1, 5] = torch.nan, 0
    cleaned, observed, _ = find_observed(history, None, ORIGIN)
    assert (~observed).flatten(2).all(2).nonzero().tolist() == [[0, 2], [1, 5]]
    assert sample_power(cleaned).isfinite().all()


def test_errors_name_the_users_own_indices():
    history = channel()
    history[1, 2, 3, 4] = torch.nan
    with pytest.raises(ValueError, match="sample 11, frame 6, antenna 3, subcarrier 4"):
        find_observed(history, None, ORIGIN)
    history[1] = 0
    with pytest.raises(ValueError, match="sample 11 has no observed frame"):
        find_observed(history, None, ORIGIN)
