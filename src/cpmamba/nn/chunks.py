"""Work through a batch in pieces that stay in the CPU's cache."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

CACHE_VALUES = 1 << 20  # in the largest intermediate of one piece


def is_traced() -> bool:
    """True while code is recorded as a graph, which must not depend on the batch size."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def in_chunks(function: Callable[[Tensor], Tensor], batch: Tensor, values_each: int) -> Tensor:
    """Return `function(batch)`, for a function that treats the items of a batch independently.

    `values_each` is the size of its largest intermediate, per item.
    """
    if is_traced() or not batch.is_cpu:
        return function(batch)
    count = math.ceil(len(batch) / max(1, CACHE_VALUES // values_each))
    if count <= 1:
        return function(batch)
    return torch.cat([function(chunk) for chunk in batch.chunk(count)])
