"""The leading singular values of a sparse matrix, by subspace iteration."""

from dataclasses import dataclass

import numpy as np

from linkedmf.linalg.arrays import Array, Floats, Namespace, Singles, Sparse, to_host
from linkedmf.linalg.kernels.products import Products, by_row, gram, turned

# Squares under this share of the largest are rounding error in single precision.
ROUNDING = 1e-12


@dataclass(frozen=True)
class Spectrum:
    """A ≈ scores @ axesᵀ. The axes are orthonormal, and the scores are A @ axes."""

    squares: Floats  # of the singular values, in falling order
    scores: Singles  # (rows, components)
    axes: Singles  # (columns, components)


def leading(matrix: Sparse, start: Singles, steps: int, xp: Namespace = np) -> Spectrum:
    """Return as many components as `start` has columns, or fewer if the matrix has no more."""
    forth = Products(by_row(matrix), xp)
    back = Products(by_row(matrix.T), xp)
    axes = xp.asarray(start)
    for _ in range(steps):
        axes = back.times(forth.times(axes))
        squares, turn = _principal(axes)
        axes = turned(axes, turn / np.sqrt(squares))
    scores = forth.times(axes)
    squares, turn = _principal(scores)
    return Spectrum(squares, to_host(turned(scores, turn)), to_host(turned(axes, turn)))


def random_start(matrix: Sparse, width: int, rng: np.random.Generator) -> Singles:
    """Return a start for `leading`."""
    return rng.standard_normal((matrix.shape[1], min(width, *matrix.shape)), np.float32)


def _principal(thin: Array) -> tuple[Floats, Floats]:
    squares, turn = np.linalg.eigh(gram(thin))
    kept = np.flatnonzero(squares > ROUNDING * squares.max(initial=0))[::-1]
    return squares[kept], turn[:, kept]
