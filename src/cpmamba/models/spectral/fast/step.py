"""One step of `spectral-fast` with explicit state, for streams and for export."""

import math
from collections.abc import Collection

import torch
from torch import Tensor

from cpmamba.models.spectral.fast import maps
from cpmamba.models.spectral.fast.network import MEMORY_FRAMES, MEMORY_WIDTH, SpectralFast, State
from cpmamba.models.spectral.fast.plan import WINDOW
from cpmamba.models.spectral.tracking import Track, admit, after_gap, rewound, with_next_frame
from cpmamba.request import Request

PARTS = ("analysis", "spectra", "taps", "projectors")  # each can be redesigned on its own


class Step:
    """Takes in a frame, redesigns some parts of the filter, and applies it."""

    def __init__(self, network: SpectralFast, shape: tuple[int, ...], request: Request) -> None:
        self.network, self.asked = network, len(request.instants)
        self.request = Request(with_next_frame(request.instants))
        self.next_frame = self.request.instants.index(1.0)
        self.plan = network.plan((WINDOW, *shape), self.request, order=WINDOW)
        self.ahead = self.plan.ahead.new_tensor(self.request.instants)

    def new_state(self, users: int) -> State:
        plan, groups = self.plan, maps.GROUPS
        shapes = {
            "track": (len(Track._fields),),
            "next_frame": (plan.antennas, plan.subcarriers, 2),
            "rows": (WINDOW, 2, plan.lines, plan.width),
            "analysis": (plan.bins, plan.width),
            "bin_noise": (plan.bins, 1),
            "noise": (1, 1),
            "taps": (plan.bins, groups * plan.instants * 2, 2 * WINDOW),
            "log_power": (plan.bins * groups, self.network.config.dopplers),
            "summary": (1, self.network.config.channels),
            "beam_controls": (1, 2),
            "expected_nmse": (plan.instants,),
            "memory": (plan.bins, MEMORY_WIDTH),
            "span": (1, 1),
            "projectors": (groups, 1, 2 * plan.antennas, 2 * plan.antennas),
        }
        return {name: plan.ahead.new_zeros(users, *shape) for name, shape in shapes.items()}

    def __call__(
        self, frame: Tensor, state: State, parts: Collection[str], period: int
    ) -> tuple[Tensor, Tensor, State]:
        """Return the future, its expected NMSE, and the entries of the state that changed.

        `frame` is real [user, antenna, subcarrier, 2]. `period` is the number of frames from one
        estimate of the spectra to the next. Until a whole window has passed since a user's start or
        their last sudden change, their frame is repeated.
        """
        plan = self.plan
        frame, track = admit(frame, state["next_frame"], Track.unpack(state["track"]))
        rows = torch.cat([state["rows"][:, 1:], maps.to_rows(frame[:, None], plan, 1)], 1)
        changes = {"track": track.pack(), "rows": rows}
        few_rows, few = maps.sample_blocks(rows, plan), plan.sampled
        if "analysis" in parts:
            changes |= self.network.design_analysis(few_rows, few)
        state = state | changes
        bins = maps.to_bins(rows, state["analysis"], plan, WINDOW)
        if "spectra" in parts:
            # The memory is selective: a window with a sudden change in it clears it.
            clean = (track.calm.view(-1, 1, 1) > WINDOW).float()
            keep = 1 - clean * (1 - math.exp(-period / MEMORY_FRAMES))
            state |= {name: state[name] * clean for name in ("memory", "span")}
            few_bins = (
                bins if few is plan else maps.to_bins(few_rows, state["analysis"], few, WINDOW)
            )
            changes |= self.network.estimate_spectra(few_bins, state, keep, few)
        if "taps" in parts:
            changes |= self.network.design_taps(state | changes, plan)
        state |= changes
        if "projectors" in parts:
            changes["projectors"] = maps.design_projectors(few_rows, state["beam_controls"], few)
        future = maps.apply(bins, state["taps"], (state | changes)["projectors"], plan)

        ready = track.calm >= WINDOW
        future = future * ready[..., None] + (frame * ~ready)[:, None]
        expected = torch.where(ready.view(-1, 1), state["expected_nmse"], 1.0)
        future, expected, changes["next_frame"] = self.finish(future, expected, track)
        return future, expected, changes

    def rewritten(self, state: State, frames: Tensor) -> State:
        """Return what changes in the state if its last frames were really these real ones."""
        window, track = rewound(frames, Track.unpack(state["track"]), WINDOW)
        return {"rows": maps.to_rows(window, self.plan, WINDOW), "track": track.pack()}

    def finish(
        self, future: Tensor, expected: Tensor, track: Track
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return what was asked, at physical scale, and the next frame in the track's unit."""
        next_frame = future[:, self.next_frame]
        expected = after_gap(expected, self.ahead, track)
        if self.asked < self.plan.instants:
            future, expected = future[:, : self.asked], expected[:, : self.asked]
        return future * track.scale[..., None], expected, next_frame
