"""What a spectral model's stream remembers of one user, beside the model's own state."""

from collections import deque
from dataclasses import dataclass, field

import torch
from torch import Tensor

from cpmamba.models.spectral.tracking import ERROR_RATE, WINDOW
from cpmamba.nulls import NullFiller

_MOST_DROPPED = 4  # frames of a window
_REFRESH = 250  # frames, after which what was learned of a user's jumps and nulls is checked
_WORSE = 1.6  # times the usual error, which may mean a small jump


@dataclass
class TrackedUser:
    frames: deque[Tensor] = field(default_factory=lambda: deque(maxlen=WINDOW))  # NaN in gaps
    steps: int = 0
    tracked_error: float = 1.0  # the track's, which starts at 1 and so hides small jumps at first
    usual_error: float | None = None
    patchy: bool = False  # has more gaps than the model can bridge
    filler: NullFiller | None = None
    followed: bool = False  # has jumps at every frame

    def is_due(self, calm: float, tracked_error: float) -> bool:
        """Take in the track after a step, and return whether to look for jumps."""
        before, self.tracked_error = self.tracked_error, tracked_error
        if calm <= WINDOW or tracked_error == 1:  # the step was not judged
            return calm <= WINDOW
        error, usual = before + (tracked_error - before) / ERROR_RATE, self.usual_error
        self.usual_error = error if usual is None else usual + (error - usual) / 8
        worse = usual is None or error > _WORSE * usual + 1e-3
        return worse or (self.followed and self.steps % _REFRESH == 0)

    def note_gaps(self) -> bool:
        """Fill the newest frame's usual nulls in place, and return whether it still has a gap."""
        newest, filler = self.frames[-1], self.filler
        missing = newest.isnan()
        if filler and torch.equal(missing, filler.missing):
            if self.steps % _REFRESH == 0 and not self.patchy:
                frames = torch.stack([each for each in self.frames if each.isfinite().any()])
                self.filler = filler = NullFiller.fit(frames, missing) or filler
            newest.copy_(filler(newest))
            gap = False
        else:
            gap = bool(missing.any())
        if gap or self.patchy:
            missing = torch.stack([*self.frames]).isnan().flatten(1)
            dropped = missing.all(1)
            too_many = bool(missing[~dropped].any() or dropped.sum() > _MOST_DROPPED)
            self.patchy = too_many or (self.patchy and bool(dropped.any()))
        return gap

    def learn_nulls(self) -> bool:
        """If a whole window lacks the same lines, fill those from now on, and return true."""
        missing = torch.stack([*self.frames]).isnan()
        present = ~missing.flatten(1).all(1)
        if len(missing) < WINDOW or not present[-1] or (~present).sum() > _MOST_DROPPED:
            return False
        if not missing[-1].any() or (missing[present] != missing[-1]).any():
            return False
        frames = [frame for frame, there in zip(self.frames, present, strict=True) if there]
        if filler := NullFiller.fit(torch.stack(frames), missing[-1]):
            for frame in frames:
                frame.copy_(filler(frame))
            self.filler, self.patchy = filler, False
        return filler is not None
