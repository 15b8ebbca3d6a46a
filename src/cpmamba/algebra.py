"""Matrix functions from real products alone, since ONNX has no factorisation or complex type."""

import torch
from torch import Tensor


def eliminate(system: Tensor, size: int, columns: int) -> Tensor:
    """Solve many positive definite systems by Gauss-Jordan elimination.

    `system` is [sample, column, row, system]: `size` columns of the matrix, then right-hand sides,
    `columns` in all. The systems come last so that each step is one long vector operation.
    The diagonal must not be far above 1, or each pivot's own row loses digits.
    """
    identity = torch.eye(size, device=system.device)[..., None]
    for pivot in range(size):
        column, system = system.split([1, columns - pivot - 1], 1)
        row = system[:, :, pivot : pivot + 1] / column[:, :, pivot : pivot + 1]
        system = system - (column - identity[pivot]) * row
    return system


def real_map(length: int) -> Tensor:
    """Return the unitary complex128 [length, length] that makes every centred tone real."""
    identity = torch.eye(length, dtype=torch.complex128)
    return ((1 - 1j) * identity + (1 + 1j) * identity.flip(0)) / 2


def invert(matrix: Tensor, size: int, lowest: float, iterations: int) -> Tensor:
    """Invert [sample, size, size], whose eigenvalues lie between `lowest` and 1.

    Each Newton-Schulz step is scaled to cut the condition number by 4.
    """
    identity = torch.eye(size, device=matrix.device)
    low, high = 4 * lowest, 4.0  # on this scale, the steps leave the magnitude nearly alone
    product = 4 * matrix
    inverse = None
    for iteration in range(iterations):
        factor = (low + high) * identity - product
        inverse = factor if inverse is None else inverse @ factor
        if iteration < iterations - 1:
            product = product @ factor
        low, high = low * high, (low + high) ** 2 / 4
    assert inverse is not None
    return inverse * (8 / (low + high))


def square_repeatedly(matrix: Tensor, times: int) -> Tensor:
    for _ in range(times):
        matrix = matrix @ matrix
    return matrix
