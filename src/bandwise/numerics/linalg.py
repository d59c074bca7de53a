"""Factorisations of small symmetric positive definite matrices."""

import numpy as np

from bandwise._utils.typing import Floats
from bandwise.numerics.compilation import jit

# Below this size a compiled loop beats the calls that halving the matrix would take.
MIN_SPLIT_SIZE = 64


def invert_positive_definite(matrix: Floats) -> tuple[Floats, float]:
    """Return the inverse and the log determinant."""
    root = compute_inverse_root(matrix)
    return root.T @ root, float(-2 * np.log(root.diagonal()).sum())


def compute_inverse_root(matrix: Floats) -> Floats:
    """Return the inverse of the Cholesky factor. A pivot lost to rounding is raised to a floor."""
    root = np.zeros_like(matrix)
    _invert_cholesky_factor(matrix, 1e-12 * matrix.diagonal() + 1e-300, root)
    return root


def factorize_low_rank(matrix: Floats, tolerance: float) -> Floats:
    """Return R with R'R ≈ `matrix`, by pivoted Cholesky steps down to a diagonal of `tolerance`."""
    root, remaining = np.zeros_like(matrix), matrix.diagonal().copy()
    for rank in range(len(matrix)):
        pivot = remaining.argmax()
        if remaining[pivot] <= tolerance:
            return root[:rank].copy()
        root[rank] = (matrix[pivot] - root[:rank, pivot] @ root[:rank]) / remaining[pivot] ** 0.5
        remaining -= root[rank] ** 2
    return root


def _invert_cholesky_factor(matrix: Floats, floors: Floats, root: Floats) -> None:
    """Write L⁻¹ to `root` by halves. NumPy has no triangular inverse, and SciPy is slow to load."""
    if len(matrix) <= MIN_SPLIT_SIZE:
        root[:] = _invert_small_factor(np.array(matrix, order="C"), floors)
        return
    first, second = slice(len(matrix) // 2), slice(len(matrix) // 2, None)
    _invert_cholesky_factor(matrix[first, first], floors[first], root[first, first])
    lower = matrix[second, first] @ root[first, first].T
    schur_complement = matrix[second, second] - lower @ lower.T
    _invert_cholesky_factor(schur_complement, floors[second], root[second, second])
    root[second, first] = -root[second, second] @ (lower @ root[first, first])


@jit
def _invert_small_factor(matrix: Floats, floors: Floats) -> Floats:
    size = len(matrix)
    root = np.zeros((size, size))
    for i in range(size):
        root[i, i] = 1.0
    for i in range(size):
        is_lost = not matrix[i, i] > floors[i]
        scale = 1 / np.sqrt(1e12 * floors[i] if is_lost else matrix[i, i])
        for k in range(i + 1):
            root[i, k] *= scale
        for j in range(size if is_lost else i + 1, size):
            multiple = matrix[i, j] * scale
            pivot_row, row = matrix[i, j:], matrix[j, j:]
            for k in range(len(row)):
                row[k] -= multiple * scale * pivot_row[k]
            pivot_row, row = root[i, : i + 1], root[j, : i + 1]
            for k in range(len(row)):
                row[k] -= multiple * pivot_row[k]
    return root
