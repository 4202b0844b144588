"""The truncated SVD of a sparse matrix, in single precision."""

from typing import NamedTuple

import numpy as np

from linkedmf.linalg.arrays import Array, Floats, Namespace, Singles, Sparse, to_host
from linkedmf.linalg.factors import gram_axes
from linkedmf.linalg.iterative import subspace_iteration
from linkedmf.linalg.kernels.products import Products, as_csr, gram, rotated

# Squared singular values under this share of the largest are rounding error in single precision.
ROUNDING = 1e-12


class Spectrum(NamedTuple):
    """A ≈ scores @ axesᵀ. The axes are orthonormal, and the scores are A @ axes."""

    squares: Floats  # of the singular values, in falling order
    scores: Singles  # (rows, components)
    axes: Singles  # (columns, components)


def sparse_svd(matrix: Sparse, start: Singles, steps: int, xp: Namespace = np) -> Spectrum:
    """Return as many components as `start` has columns, or fewer if the matrix has no more."""
    forth, back = Products(as_csr(matrix), xp), Products(as_csr(matrix.T), xp)
    axes = subspace_iteration(
        lambda thin: back.times(forth.times(thin)), _orthonormal, xp.asarray(start), steps
    )
    scores = forth.times(axes)
    squares, rotation = gram_axes(gram(scores), ROUNDING)
    return Spectrum(squares, to_host(rotated(scores, rotation)), to_host(rotated(axes, rotation)))


def random_start(matrix: Sparse, width: int, rng: np.random.Generator) -> Singles:
    """Return a start for `sparse_svd` that asks for `width` components."""
    return rng.standard_normal((matrix.shape[1], min(width, *matrix.shape)), np.float32)


def _orthonormal(thin: Array) -> Array:
    squares, rotation = gram_axes(gram(thin), ROUNDING)
    return rotated(thin, rotation / np.sqrt(squares))
