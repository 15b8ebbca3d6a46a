from itertools import islice

import numpy as np
import pytest

from cpmamba.bench import inputs, interfaces, simulation
from cpmamba.bench.plan import Case


@pytest.mark.parametrize("size", [(32, 48), (64, 3276), (3, 5)])
def test_any_size_has_a_scenario(size):
    scenario = inputs.scenario_for(size)
    assert (scenario.antennas, scenario.subcarriers) == size


def test_each_stream_follows_one_track_and_is_timed_once_warm(tmp_path):
    frames = inputs.TRACK_FRAMES
    tracks = np.arange(2 * frames).reshape(2, frames, 1, 1)
    streams = []

    def new_stream():
        streams.append([])
        return lambda frame: streams[-1].append(frame.item())

    trial = interfaces.Trial(Case("hold", "stream"), tracks, None, tmp_path)
    for index, call in enumerate(islice(interfaces._steps(trial, new_stream), 3 * frames)):
        call.run()
        assert call.timed == (index % frames >= 40)
    assert streams == tracks[[0, 1, 0], :, 0, 0].tolist()


def test_the_simulators_give_the_same_kind_of_array():
    ours, theirs = simulation.with_cpmamba(2), simulation.with_sionna(2, 1)
    assert ours.shape == theirs.shape == (2, 20, 32, 96)
    assert ours.dtype == theirs.dtype == np.complex64
