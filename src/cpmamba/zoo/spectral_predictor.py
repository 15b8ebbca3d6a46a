"""`spectral` for users, with a stream that carries each user's spectrum from frame to frame."""

from collections.abc import Hashable

import torch
from torch import Tensor

from cpmamba.models.spectral.beams import observed_noise
from cpmamba.models.spectral.network import Estimate
from cpmamba.models.spectral.sounding import fill_soundings
from cpmamba.models.spectral.tracking import FEWEST_FRAMES, WINDOW, Track, admit, after_gap, rewound
from cpmamba.request import Request
from cpmamba.stream import State
from cpmamba.zoo.network_predictor import NetworkPredictor
from cpmamba.zoo.tracked_stream import TrackedStream, Users

_REFRESH = 4  # frames from one estimate of the spectrum to the next
_NEXT_FRAME = Request((1.0,))


class SpectralStream(TrackedStream):
    """Estimates the spectrum every few frames, and applies its filter to every frame."""

    predictor: "SpectralPredictor"
    follows_jumps = False

    def __init__(self, predictor: "SpectralPredictor", request: Request, condition: bool) -> None:
        super().__init__(predictor, request, condition)
        self._estimates: dict[Hashable, Estimate] = {}

    def _model_state(self, shape: tuple[int, ...], device: torch.device) -> State:
        window = (shape[0], self.predictor.stream_frames, *shape[1:])
        return {
            "track": torch.zeros(shape[0], len(Track._fields), device=device),
            "next_frame": torch.zeros(*shape, 2, device=device),
            "window": torch.zeros(window, dtype=torch.complex64, device=device),
        }

    def _rewritten(self, state: State, frames: Tensor) -> State:
        track = Track.unpack(state["track"])
        window, track = rewound(torch.view_as_real(frames), track, self.predictor.stream_frames)
        return {"window": torch.view_as_complex(window), "track": track.pack()}

    def _track(self, frame: Tensor, state: State, users: Users) -> tuple[Tensor, Tensor, State]:
        network = self.predictor.network_on(frame.device)
        next_frame, track = admit(
            torch.view_as_real(frame), state["next_frame"], Track.unpack(state["track"])
        )
        frame = torch.view_as_complex(next_frame)
        window = torch.cat([state["window"][:, 1:], frame[:, None]], 1)
        csi = frame[:, None].repeat(1, len(self.request.instants), 1, 1)
        expected = torch.ones(csi.shape[:2], device=frame.device)
        estimates = {}
        for row, user in enumerate(users):
            age, calm = int(track.age[row]), int(track.calm[row])
            history = window[row, -calm:]
            if calm < FEWEST_FRAMES or not history.any():
                continue
            estimate = self._estimates.get(user)
            if estimate is None or calm <= WINDOW or (age % _REFRESH == 0 and not track.gap[row]):
                estimate = network.estimate(history)
            asked, (coming, _) = network.answer(estimate, history, [self.request, _NEXT_FRAME])
            csi[row], expected[row] = asked
            estimates[user], next_frame[row] = estimate, torch.view_as_real(coming[0])
        self._estimates = estimates
        expected = after_gap(expected, expected.new_tensor(self.request.instants), track)
        state = {"track": track.pack(), "next_frame": next_frame, "window": window}
        return csi * track.scale, expected, state


class SpectralPredictor(NetworkPredictor):
    stream_type = SpectralStream
    stream_frames = 32
    reaches_over_gaps = True

    def _forecast_incomplete(
        self, history: Tensor, observed: Tensor, request: Request
    ) -> tuple[Tensor, Tensor]:
        """Filled values carry no noise, so they must not take part in its estimate."""
        network, noise = self.network_on(history.device), observed_noise(history[0], observed[0])
        filled = fill_soundings(network, history[0], observed[0], noise)
        estimate = network.estimate(filled, noise)
        ((csi, expected),) = network.answer(estimate, filled, [request])
        return csi[None], expected[None]
