"""Condition whole histories: find what is no signal, and remove jumps from the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from cpmamba.conditioning import jumps, refinement
from cpmamba.conditioning.findings import Conditioning
from cpmamba.conditioning.offsets import KINDS, Planes, with_offsets
from cpmamba.conditioning.outliers import find_bursts, find_silence, has_edge
from cpmamba.missing import null_lines
from cpmamba.soundings import parts_of

Named = dict[str, Tensor]
Function = Callable[[Named], Named]

_WHOLE_SHARE = 0.9  # of a sample's sounded values, for a frame to be compared with others
_MOST_PARTIAL = 2  # frames
_FEWEST_SHARED = 16  # values


@dataclass(frozen=True)
class Conditioned:
    history: Tensor  # zero where it is missing
    observed: Tensor | None  # `None` when everything was
    null: Tensor | None  # [sample, antenna, subcarrier]: dead antennas and null subcarriers
    findings: Conditioning


def _measure(inputs: Named) -> Named:
    return jumps.measure(Planes.of(inputs["history"]))


def _choose(inputs: Named) -> Named:
    steps, whole = inputs["steps"], inputs.get("whole")
    ways = jumps.choose(Planes.of(inputs["history"]), steps, inputs["rough"], whole)
    return {"ways": ways, "offsets": jumps.corrections(steps, ways, whole)}


class Conditioner:
    """`compiler` may turn a function and an example of its inputs into a faster function."""

    def __init__(
        self, refine: bool = True, compiler: Callable[[Function, Named], Function] | None = None
    ) -> None:
        self._refine, self._compiler = refine, compiler
        self._compiled = lru_cache(8)(self._compile)

    def __call__(
        self, history: Tensor, observed: Tensor | None, mask: Tensor | None, enabled: bool = True
    ) -> Conditioned:
        """Condition complex [sample, time, antenna, subcarrier] near 1, after `find_observed`.

        `mask` is the user's own. Unless `enabled`, what is missing is only counted.
        """
        findings, null = Conditioning.nothing(len(history)), None
        enabled = enabled and jumps.shows_jumps(history.shape[1:])
        if observed is not None:
            findings.dropped_frames[:] = (~observed.flatten(2).any(2)).sum(1).cpu()
            sounded = observed.new_ones(1, 1, 1, 1) if mask is None else mask
            null = null_lines(observed.any(1), sounded.any(1))
            findings.count_lines(null)
        if not enabled:
            return Conditioned(history, observed, null, findings)

        given, (held, whole) = history, hold_gaps(history, observed)
        found = self._run(_measure, held, whole)
        if (junk := self._find_junk(history, found, whole, findings)) is not None:
            observed = ~junk if observed is None else observed & ~junk
            observed = observed.expand_as(history)
            silent = junk.all(1).expand(-1, history.shape[2], -1)
            null = silent if null is None else null | silent
            history = history * observed
            held, whole = hold_gaps(history, observed)
            found = self._run(_measure, held, whole)
        if found["rough"].any():
            chosen = self._run(_choose, held, whole, steps=found["steps"], rough=found["rough"])
            findings.jumps[:] = chosen["ways"].cpu()
            history, observed = self._correct(history, observed, whole, **chosen)
        if observed is not None and whole is not None:
            for row in (~whole.any(1)).nonzero()[:, 0].tolist():
                history = history.clone() if history is given else history
                findings.jumps[row] = self._align_parts(history[row], observed[row])
        return Conditioned(history, observed, null, findings)

    def _align_parts(self, sample: Tensor, observed: Tensor) -> np.ndarray:
        """Align each part of a sample without a whole frame to its own last sounding, in place.

        Nothing relates one part's offsets to another's. Return the ways taken.
        """
        plain, found = Conditioner(self._refine), []
        for part in parts_of(observed):
            known = part.of(observed & part.members)[None]
            done = plain(part.of(sample)[None] * known, None if known.all() else known, known)
            kept = known if done.observed is None else done.observed
            found.append((part, done.history[0].where(kept[0], part.of(sample)), done.findings))
        ways = np.array([findings.jumps[0] for _, _, findings in found]).reshape(-1, len(KINDS))
        if 2 * ways.any(1).sum() <= len(ways):  # a receiver's jumps show in most parts
            return np.zeros(len(KINDS), int)
        for (frames, antennas, band, members), values, _ in found:
            before = sample[frames, antennas, band]
            sample[frames, antennas, band] = values.where(members[antennas, band], before)
        return ways.max(0)

    def _find_junk(
        self, history: Tensor, found: Named, whole: Tensor | None, findings: Conditioning
    ) -> Tensor | None:
        """Return bursts and silent subcarriers, as [sample, time, 1, subcarrier], if any."""
        edge = has_edge(found["profile"])
        if not edge and not found["rough"].any():
            return None
        bursts = find_bursts(found["power"], found["change"])
        bursts = bursts if whole is None else bursts & whole
        silent = torch.zeros_like(found["profile"], dtype=torch.bool)
        if edge:
            silent = find_silence(history, found["steps"])
        findings.bursts[:] = bursts.sum(1).cpu()
        findings.null_subcarriers[:] += silent.sum(1).cpu().numpy()
        junk = bursts[:, :, None, None] | silent[:, None, None]
        return junk if junk.any() else None

    def _correct(
        self,
        history: Tensor,
        observed: Tensor | None,
        whole: Tensor | None,
        ways: Tensor,
        offsets: Tensor,
    ) -> tuple[Tensor, Tensor | None]:
        if not (rows := ways.any(1)).any():
            return history, observed
        if observed is not None and whole is not None:
            # A frame that could not be compared keeps its jump, so it goes.
            observed = observed & (whole | ~rows[:, None])[:, :, None, None]
            history = history * observed
        history = with_offsets(history, offsets)
        free = ways == jumps.EVERY
        if self._refine and history.shape[1] >= refinement.FEWEST_FRAMES and free.any():
            history = with_offsets(history, refinement.refinements(history, free, whole))
        return history, observed

    def _run(
        self, function: Function, history: Tensor, whole: Tensor | None, **more: Tensor
    ) -> Named:
        inputs = {"history": torch.view_as_real(history), **more}
        if whole is not None:
            return function(inputs | {"whole": whole})
        if self._compiler is None or not history.is_cpu:
            return function(inputs)
        return self._compiled(function, history.shape[1:])(inputs)

    def _compile(self, function: Function, shape: tuple[int, ...]) -> Function:
        assert self._compiler is not None
        example = {"history": torch.ones(1, *shape, 2)}
        return self._compiler(function, example | _measure(example))


def _whole_frames(observed: Tensor) -> Tensor:
    sounded = observed.any(1).flatten(1).sum(1, keepdim=True)
    return observed.flatten(2).sum(2) >= _WHOLE_SHARE * sounded


def hold_gaps(history: Tensor, observed: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """Repeat a whole frame in place of each other one. Also mark the whole ones, unless all are."""
    if observed is None:
        return history, None
    whole, present = _whole_frames(observed), observed.flatten(2).any(2)
    if (partial := (present & ~whole).sum(1) > _MOST_PARTIAL).any():
        # Too many frames to leave out, so compare the values that all of them have.
        shared = (observed | ~present[:, :, None, None]).all(1, keepdim=True)
        partial &= shared.flatten(1).sum(1) >= _FEWEST_SHARED
        observed = observed & (shared | ~partial.view(-1, 1, 1, 1))
        history, whole = history * observed, _whole_frames(observed)
    if whole.all():
        return history, None
    frame = torch.arange(history.shape[1], device=history.device)
    source = torch.maximum((frame * whole).cummax(1).values, whole.int().argmax(1, keepdim=True))
    return history[torch.arange(len(history))[:, None], source], whole
