"""The leading singular values of a sparse matrix, by subspace iteration."""

from dataclasses import dataclass

import numpy as np

from linkedmf.linalg.arrays import Floats, Singles, Sparse
from linkedmf.linalg.sparse import by_row, gram, times, turned

# Squares under this share of the largest are rounding error in single precision.
ROUNDING = 1e-12


@dataclass(frozen=True)
class Spectrum:
    """A ≈ scores @ axesᵀ. The axes are orthonormal, and the scores are A @ axes."""

    squares: Floats  # of the singular values, in falling order
    scores: Singles  # (rows, components)
    axes: Singles  # (columns, components)


def leading(matrix: Sparse, start: Singles, steps: int) -> Spectrum:
    """Return as many components as `start` has columns, or fewer if the matrix has no more."""
    matrix, transposed, axes = by_row(matrix), by_row(matrix.T), start
    for _ in range(steps):
        axes = times(transposed, times(matrix, axes))
        squares, turn = _principal(axes)
        axes = turned(axes, turn / np.sqrt(squares))
    scores = times(matrix, axes)
    squares, turn = _principal(scores)
    return Spectrum(squares, turned(scores, turn), turned(axes, turn))


def random_start(matrix: Sparse, width: int, rng: np.random.Generator) -> Singles:
    """Return a start for `leading`."""
    return rng.standard_normal((matrix.shape[1], min(width, *matrix.shape)), np.float32)


def _principal(thin: Singles) -> tuple[Floats, Floats]:
    squares, turn = np.linalg.eigh(gram(thin))
    kept = np.flatnonzero(squares > ROUNDING * squares.max(initial=0))[::-1]
    return squares[kept], turn[:, kept]
