"""What the streams of both spectral models do about jumps, and gaps that they cannot bridge."""

from abc import abstractmethod
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from cpmamba.conditioning import following, jumps
from cpmamba.conditioning.offsets import with_offsets
from cpmamba.graph import Function
from cpmamba.missing import fill_missing
from cpmamba.models.spectral.tracking import Track
from cpmamba.request import Request
from cpmamba.stream import State, Stream
from cpmamba.zoo.tracked_user import TrackedUser

_AGE, _CALM, _ERROR = map(Track._fields.index, ("age", "calm", "usual_error"))

Users = tuple[Hashable, ...]


class TrackedStream(Stream):
    """A model's own forecasts stand in for a few dropped frames. Beyond that they would feed on
    themselves, so a user with more gaps is forecast from their window, until it is whole again.

    Jumps are looked for in a user's window only when the model's error hints at them. Those that
    come with every frame are then removed frame by frame.
    """

    follows_jumps = True  # if not, such a user is forecast from their window, which does better

    def __init__(self, predictor: Any, request: Request, condition: bool) -> None:
        super().__init__(predictor, request, condition)
        self._known: dict[Hashable, TrackedUser] = {}
        self._follow: Function = following.follow

    @abstractmethod
    def _model_state(self, shape: tuple[int, ...], device: torch.device) -> State:
        """Do what `_new_state` does, with a packed `Track` as "track"."""

    @abstractmethod
    def _track(self, frame: Tensor, state: State, users: Users) -> tuple[Tensor, Tensor, State]:
        """Do what `_advance` does, for frames without jumps. The state may hold only changes."""

    @abstractmethod
    def _rewritten(self, state: State, frames: Tensor) -> State:
        """Return what changes in one user's state if their last frames were really these."""

    def _new_state(self, shape: tuple[int, ...], device: torch.device) -> State:
        return self._model_state(shape, device) | following.new_state(shape, device)

    def _advance(
        self, frame: Tensor, whole: bool, state: State, users: Users
    ) -> tuple[Tensor, Tensor, State]:
        if users != self._users:
            stay = self._known if self._users else {}
            self._known = {user: stay.get(user) or TrackedUser() for user in users}
        known, frame = list(self._known.values()), frame.clone()
        gaps, doubted = [False] * len(users), set()
        for row, user in enumerate(known):
            user.frames.append(frame[row])
            user.steps += 1
            if not whole or user.patchy:
                gaps[row] = user.note_gaps()
                if user.patchy and user.learn_nulls():
                    gaps[row] = False
                    doubted.add(row)

        csi, expected, after = self._track_aligned(frame, state, users, known)
        rewrites = {}
        for row, (user, track) in enumerate(zip(known, after["track"].tolist(), strict=True)):
            due = user.is_due(track[_CALM], track[_ERROR])
            if (row in doubted or (due and self.condition)) and not (gaps[row] or user.patchy):
                rewrites[row] = self._review(user, state, row, int(track[_AGE]), row in doubted)
        if any(rewrites.values()):
            state = state | {name: state[name].clone() for new in rewrites.values() for name in new}
            for row, new in rewrites.items():
                for name, value in new.items():
                    state[name][row] = value[0]
            csi, expected, after = self._track_aligned(frame, state, users, known)
            for row in filter(rewrites.get, rewrites):
                known[row].tracked_error = 1.0

        for row, user in enumerate(known):
            if user.patchy or (user.followed and not self.follows_jumps):
                if user.patchy and gaps[row]:
                    after["track"][row, _CALM] = 0  # so that nothing is remembered from the gaps
                with suppress(ValueError):  # too little is left, and the model's answer stands
                    forecast = self._forecast_window(torch.stack([*user.frames])[None], True)
                    csi[row], expected[row] = forecast.csi[0], forecast.expected_nmse[0]
                    after["jumps"][row] = torch.from_numpy(forecast.conditioning.jumps[0])
        return csi, expected, after

    def _track_aligned(
        self, frame: Tensor, state: State, users: Users, known: list[TrackedUser]
    ) -> tuple[Tensor, Tensor, State]:
        if not any(user.followed for user in known):
            csi, expected, changes = self._track(frame, state, users)
            return csi, expected, state | changes
        moved = self._follow(state | {"frame": torch.view_as_real(frame)})
        aligned, restore = (torch.view_as_complex(moved.pop(key)) for key in ("aligned", "restore"))
        csi, expected, changes = self._track(aligned, state, users)
        return csi * restore[:, None], expected, state | changes | moved

    def _review(self, user: TrackedUser, state: State, row: int, age: int, forced: bool) -> State:
        """Look for jumps in a user's window. Return what must change in their state before it."""
        window = torch.stack([*user.frames][0 if forced else -age :])[None]
        observed = ~window.isnan()
        window = window.where(observed, 0)
        peak = torch.view_as_real(window).abs().max()
        if self.condition and following.ends_after_burst(window / peak, observed):
            user.frames[-2].fill_(torch.nan)
            observed[:, -2], window[:, -2], forced = False, 0, True
        start, steps, ways = following.find_jumps(window / peak, observed)
        if steps is None and not forced:
            return {}
        if steps is None:  # so its filled frames go in as they are
            start, steps = 0, window.real.new_zeros(1, window.shape[1] - 1, 3)
        ways = ways * self.condition
        followed = (ways == jumps.EVERY).float()
        drift = jumps.drift(steps)[:, 0] * followed
        same = followed[0].equal(state["followed"][row]) and drift[0].equal(state["drift"][row])
        if same and not forced and not (ways == jumps.FEW).any():
            return {}
        window, observed = window[:, start:], observed[:, start:]
        window = with_offsets(window, jumps.corrections(steps, ways))
        last = observed[0, :-1].flatten(1).any(1).nonzero()[-1, 0]
        changes = {"followed": followed, "drift": drift, "offsets": 0 * drift, "jumps": ways}
        changes["reference"] = torch.view_as_real(window[:, last])
        if not observed.all():
            window = fill_missing(window / peak, observed) * peak
        user.followed = bool(followed.any())
        own = {name: value[row : row + 1] for name, value in state.items()}
        return changes | self._rewritten(own, window[:, :-1])
