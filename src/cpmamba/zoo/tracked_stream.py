"""What the streams of both spectral models do about gaps that they cannot bridge."""

from abc import abstractmethod
from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from cpmamba.models.spectral.tracking import WINDOW, Track
from cpmamba.request import Request
from cpmamba.stream import State, Stream

_MOST_DROPPED = 4  # frames of a window

Users = tuple[Hashable, ...]


class TrackedStream(Stream):
    """A model's own forecasts stand in for a few dropped frames. Beyond that they would feed on
    themselves, so a user with more gaps is forecast from their window, until it is whole again.
    """

    def __init__(self, predictor: Any, request: Request, condition: bool) -> None:
        super().__init__(predictor, request, condition)
        self._recent: deque[tuple[Users, Tensor]] = deque(maxlen=WINDOW)
        self._patchy: set[Hashable] = set()

    @abstractmethod
    def _track(self, frame: Tensor, state: State, users: Users) -> tuple[Tensor, Tensor, State]:
        """Do what `_advance` does, with a state that holds a packed `Track` as "track"."""

    def _advance(
        self, frame: Tensor, whole: bool, state: State, users: Users
    ) -> tuple[Tensor, Tensor, State]:
        csi, expected, state = self._track(frame, state, users)
        if not self._users:  # a step without users does not come here, so catch up on it
            self._recent.clear()
            self._patchy.clear()
        self._recent.append((users, frame.clone()))
        if whole and not self._patchy:
            return csi, expected, state
        self._patchy &= set(users)
        track = Track.unpack(state["track"])
        rows = [{user: row for row, user in enumerate(ids)} for ids, _ in self._recent]
        for row, (user, gap) in enumerate(zip(users, frame.isnan().flatten(1).any(1), strict=True)):
            if not gap and user not in self._patchy:
                continue
            history = self._window_of(user, rows)
            missing = history.isnan().flatten(1)
            dropped = missing.all(1)
            if not missing.any():
                self._patchy.discard(user)
            elif missing[~dropped].any() or dropped.sum() > _MOST_DROPPED:
                self._patchy.add(user)
            if user in self._patchy:
                track.calm[row] *= ~gap  # so that nothing is remembered from the gaps
                with suppress(ValueError):  # too little is left, and the model's answer stands
                    forecast = self._forecast_window(history[None], has_gaps=True)
                    csi[row], expected[row] = forecast.csi[0], forecast.expected_nmse[0]
        return csi, expected, state

    def _window_of(self, user: Hashable, rows: list[dict[Hashable, int]]) -> Tensor:
        """Return the user's frames since they last joined, with NaN where they are missing."""
        frames: list[Tensor] = []
        for (_, frame), row in zip(reversed(self._recent), reversed(rows), strict=True):
            if user not in row:
                break
            frames.insert(0, frame[row[user]])
        return torch.stack(frames)
