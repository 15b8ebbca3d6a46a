"""Forecast frame by frame, for users that come and go."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from cpmamba.conditioning import Conditioning
from cpmamba.missing import as_mask, as_tensor, drop_blanks, null_lines
from cpmamba.request import Forecast, Request
from cpmamba.torch_defaults import torch_defaults

if TYPE_CHECKING:
    from cpmamba.predictor import Predictor

State = dict[str, Tensor]  # each has the user as its first axis

_NULL_AFTER = 16  # frames of zeros, or all so far, make a line a null
_MISSING = complex(np.nan, np.nan)


class Stream(ABC):
    """Checks frames and keeps track of users. A subclass says what it remembers of each."""

    def __init__(self, predictor: "Predictor", request: Request, condition: bool) -> None:
        self.predictor, self.request, self.condition = predictor, request, condition
        self._users: tuple[Hashable, ...] = ()
        self._state: State = {}
        self._blank_frame: Tensor | None = None  # [1, antenna, subcarrier], all missing
        self._gives_numpy = True
        self._has_gaps = True  # or the state may still know of some
        self._expected: Tensor | None = None

    @abstractmethod
    def _new_state(self, shape: tuple[int, ...], device: torch.device) -> State:
        """Return the state of users not yet seen, for frames [user, antenna, subcarrier]."""

    @abstractmethod
    def _advance(
        self, frame: Tensor, whole: bool, state: State, users: tuple[Hashable, ...]
    ) -> tuple[Tensor, Tensor, State]:
        """Return CSI, expected NMSE and the next state.

        `frame` is NaN where it is missing, and `whole` says that this is nowhere.
        """

    @property
    def users(self) -> tuple[Hashable, ...]:
        """The id of each row of the last forecast."""
        return self._users

    @property
    def expected_nmse(self) -> Any:
        """Of the last forecast, as [user, instant]; `None` before the first."""
        return None if self._expected is None else self._give(self._expected)

    @property
    def conditioning(self) -> Conditioning:
        """Each user's jumps, null subcarriers and dead antennas, as last found."""
        findings = Conditioning.nothing(len(self._users))
        if self._users:
            findings.jumps[:] = self._state["jumps"].numpy(force=True)
            findings.count_lines(self._state["null"])
        return findings

    def step(self, frame: Any, mask: Any = None, users: Sequence[Hashable] | None = None) -> Any:
        """Take complex [user, antenna, subcarrier]; return [user, instant, antenna, subcarrier].

        `None` drops the frame for everyone. `mask` is true where the frame was observed: one value
        per user, or any shape that broadcasts against it. A user's frame that is all NaN or all
        zero is dropped too. `users` names the rows: a new id joins, and one left out leaves.
        A frame that raises an error changes nothing.
        """
        ids = self._users if users is None else _check_ids(users)
        gives_numpy = self._gives_numpy if frame is None else not isinstance(frame, Tensor)
        with torch.inference_mode(), torch_defaults():
            if frame is not None:
                values = self._check_frame(frame)
                if users is None and self._blank_frame is None:
                    ids = tuple(range(len(values)))
                if len(values) != len(ids):
                    hint = "; name each row with users=" if users is None else ""
                    raise ValueError(f"the frame has {len(values)} users, not {len(ids)}{hint}")
                values, whole, sounded = _mark_missing(values, mask, ids)
            elif self._blank_frame is None:
                raise ValueError("the first frame cannot be None: the stream needs its shape")
            else:
                values, whole, sounded = self._blank_frame.expand(len(ids), -1, -1), False, None
            home = values.device
            values = values.to(self.predictor.device or home)
            state = self._state if ids == self._users and ids else self._regroup(ids, values)
            if ids:
                csi, expected, changes = self._advance(values, whole, state, ids)
                state = state | changes
                if not whole or self._has_gaps:
                    state |= _follow_nulls(values, sounded, state)
                    if not self.request.subcarrier_offset:
                        csi = csi.masked_fill(state["null"][:, None], 0)
                self._has_gaps = not whole
            else:
                expected = torch.empty(0, len(self.request.instants))
                csi = values.new_empty(*expected.shape, *values.shape[1:])
            if self._blank_frame is None:
                self._blank_frame = torch.full((1, *values.shape[1:]), _MISSING, device=home)
        self._users, self._state, self._gives_numpy = ids, state, gives_numpy
        self._expected = expected.to(home)
        return self._give(csi.to(home))

    def _forecast_window(self, history: Tensor, has_gaps: bool) -> Forecast[Tensor]:
        return self.predictor.forecast(
            history,
            at=self.request.instants,
            subcarrier_offset=self.request.subcarrier_offset,
            mask=~history.isnan() if has_gaps else None,
            condition=self.condition,
        )

    def _give(self, values: Tensor) -> Any:
        """Return a copy, so that what the caller does with it cannot reach the state."""
        return values.numpy().copy() if self._gives_numpy else values.clone()

    def _check_frame(self, frame: Any) -> Tensor:
        frame = frame if isinstance(frame, Tensor) else np.asarray(frame)
        if not (frame.is_complex() if isinstance(frame, Tensor) else frame.dtype.kind == "c"):
            raise ValueError("a frame must be complex, but holds real or other values")
        shape = tuple(frame.shape)
        if len(shape) != 3 or 0 in shape[1:]:
            raise ValueError(f"a frame needs the 3 axes [user, antenna, subcarrier], not {shape}")
        values = as_tensor(frame)
        if self._blank_frame is None:
            self.predictor.check((1, self.predictor.stream_frames, *shape[1:]), self.request)
        elif shape[1:] != self._blank_frame.shape[1:]:
            antennas, subcarriers = self._blank_frame.shape[1:]
            raise ValueError(
                f"this stream has {antennas} antennas and {subcarriers} subcarriers, "
                f"but the frame has shape {shape}"
            )
        elif values.device != self._blank_frame.device:
            raise ValueError(f"this stream is on {self._blank_frame.device}, not {values.device}")
        return values

    def _regroup(self, ids: tuple[Hashable, ...], frame: Tensor) -> State:
        """Return the state with its rows in the order of `ids`, and fresh ones for newcomers."""
        state = self._new_state(tuple(frame.shape), frame.device)
        state["jumps"] = torch.zeros(len(ids), 3, dtype=torch.int32)  # as in `Conditioning`
        state["unheard"] = torch.full_like(frame.real, _NULL_AFTER, dtype=torch.uint8)
        state["null"] = torch.zeros_like(frame.real, dtype=torch.bool)
        self._has_gaps = True
        before = {user: row for row, user in enumerate(self._users)}
        rows = [row for row, user in enumerate(ids) if user in before]
        for name in state if rows else ():
            state[name][rows] = self._state[name][[before[ids[row]] for row in rows]]
        return state


def _check_ids(users: Sequence[Hashable]) -> tuple[Hashable, ...]:
    try:
        ids = tuple(users.tolist() if isinstance(users, np.ndarray | Tensor) else users)
        distinct = len(set(ids)) == len(ids)
    except TypeError:
        distinct = False
    if not distinct:
        raise ValueError("users must be a list of distinct ids, such as numbers or strings")
    return ids


def _follow_nulls(frame: Tensor, sounded: Tensor | None, state: State) -> State:
    """Count how long each value has been missing, and mark the lines that are sounded in vain."""
    missing = frame.isnan()
    dropped = missing.flatten(1).all(1).view(-1, 1, 1)
    unheard = (state["unheard"] + ~dropped).clamp_max(_NULL_AFTER) * missing
    sounded = missing.new_ones(1, 1, 1) if sounded is None else sounded.to(frame.device)
    null = null_lines(unheard < _NULL_AFTER, sounded)
    return {"unheard": unheard, "null": torch.where(dropped, state["null"], null)}


def _mark_missing(
    frame: Tensor, mask: Any, ids: tuple[Hashable, ...]
) -> tuple[Tensor, bool, Tensor | None]:
    """Return the frame with NaN wherever it is missing, whether that is nowhere, and the mask."""
    if mask is None and len(frame):
        least, most = torch.view_as_real(frame).abs().aminmax()
        if least.item() > 0 and most.item() < np.inf:
            return frame, True, None
    if mask is not None:
        per_user = np.ndim(mask) == 1
        mask = as_mask(mask, frame.shape[: 1 if per_user else 3]).to(frame.device)
        mask = mask[:, None, None] if per_user else mask
    observed = drop_blanks(frame, mask)
    if len(stray := (observed & ~frame.isfinite()).nonzero()):
        row, antenna, subcarrier = stray[0].tolist()
        raise ValueError(
            f"NaN or infinity for user {ids[row]!r}, antenna {antenna}, subcarrier {subcarrier}; "
            "only a whole frame may be NaN, unless mask marks the value as missing"
        )
    return torch.where(observed, frame, _MISSING), bool(observed.all()), mask


class WindowStream(Stream):
    """Keeps each user's last frames, and hands them to `forecast` at every step."""

    def _new_state(self, shape: tuple[int, ...], device: torch.device) -> State:
        window = (shape[0], self.predictor.stream_frames, *shape[1:])
        return {
            "window": torch.full(window, _MISSING, device=device),
            "last": torch.zeros(shape, dtype=torch.complex64, device=device),
            "seen": torch.zeros(window[:2], dtype=torch.bool, device=device),
            "whole": torch.zeros(window[:2], dtype=torch.bool, device=device),
        }

    def _advance(
        self, frame: Tensor, whole: bool, state: State, users: tuple[Hashable, ...]
    ) -> tuple[Tensor, Tensor, State]:
        missing = frame.isnan()
        newest = {
            "window": frame,
            "seen": ~missing.flatten(1).all(1),
            "whole": ~missing.flatten(1).any(1),
        }
        last = torch.where(missing, state["last"], frame)
        state = {
            name: torch.cat([state[name][:, 1:], new[:, None]], 1) for name, new in newest.items()
        } | {"jumps": torch.zeros_like(state["jumps"])}
        instants = self.request.instants
        csi = last[:, None].repeat(1, len(instants), 1, 1)
        expected = torch.full(csi.shape[:2], torch.nan, device=frame.device)
        # Each user's history starts at the oldest frame that is left of them.
        lengths = state["seen"].cumsum(1).bool().sum(1)
        for length in lengths.unique().tolist():
            if length > 1 and self.predictor.accepts((1, length, *frame.shape[1:]), self.request):
                rows = slice(None) if (lengths == length).all() else lengths == length
                has_gaps = not state["whole"][rows, -length:].all()
                forecast = self._forecast_window(state["window"][rows, -length:], has_gaps)
                csi[rows], expected[rows] = forecast.csi, forecast.expected_nmse
                chosen = rows if isinstance(rows, slice) else rows.cpu()
                state["jumps"][chosen] = torch.from_numpy(forecast.conditioning.jumps)
        return csi, expected, state | {"last": last}
