"""Singular values and vectors of dense blocks, through the smaller Gram matrix."""

from collections.abc import Mapping

import numpy as np
from scipy.sparse.linalg import svds

from linkedmf.core.grid.presence import Support
from linkedmf.evb.shrinkage import evb_threshold
from linkedmf.evb.spectrum import LEAST_NOISE, noise_variance
from linkedmf.linalg.arrays import Floats
from linkedmf.linalg.factors import Factors, gram_axes, principal_axes
from linkedmf.linalg.iterative import Map, subspace_iteration

# Lanczos' method beats a full eigendecomposition when the short side is at least 400, and at
# least 25 times the number of vectors wanted.
LANCZOS_SIDE, LANCZOS_RATIO = 400, 25
NEGLIGIBLE = 1e-6  # a singular value under this share of the largest counts as zero


def squared_values(matrix: Floats) -> Floats:
    """Return the squared singular values, in falling order."""
    gram = matrix @ matrix.T if len(matrix) < matrix.shape[1] else matrix.T @ matrix
    return np.asarray(np.maximum(np.linalg.eigvalsh(gram)[::-1], 0))


def right_axes(matrix: Floats) -> tuple[Floats, Floats]:
    """Return the singular values that are not zero, and their right vectors as rows."""
    wide = len(matrix) < matrix.shape[1]
    squares, vectors = gram_axes(matrix @ matrix.T if wide else matrix.T @ matrix, NEGLIGIBLE**2)
    values = np.sqrt(squares)
    return values, vectors.T @ matrix / values[:, None] if wide else vectors.T


def leading(matrix: Floats, count: int) -> Floats:
    """Return the first `count` right singular vectors as rows, or fewer if the rank is lower."""
    if not count or not matrix.any():
        return matrix[:0]
    if min(matrix.shape) < max(LANCZOS_SIDE, LANCZOS_RATIO * count):
        return right_axes(matrix)[1][:count]
    _, values, axes = svds(matrix, count, v0=np.cos(np.arange(min(matrix.shape)) ** 2))
    return right_axes(values[:, None] * axes)[1]


def improved_axes(axes: Floats, forth: Map, back: Map, steps: int = 1) -> Floats:
    """Improve the right singular vectors V of a matrix A, by the maps V ↦ V Aᵀ and U ↦ U A."""

    def basis(rows: Floats) -> Floats:
        return right_axes(rows)[1]

    return np.asarray(subspace_iteration(lambda v: back(basis(forth(v))), basis, axes, steps))


def compressed(matrix: Floats) -> Floats:
    """Return a square root of AᵀA that has no more rows than columns."""
    if len(matrix) <= matrix.shape[1]:
        return matrix
    values, vectors = right_axes(matrix)
    return values[:, None] * vectors


def noise_level(squares: Floats, shape: tuple[int, ...]) -> float:
    """Return EVB's noise variance, from a block's squared singular values."""
    if not squares.any():
        return 0.0
    return max(noise_variance(squares, *shape), LEAST_NOISE * squares.sum() / (shape[0] * shape[1]))


def evb_rank(squares: Floats, shape: tuple[int, ...]) -> int:
    """Count the squared singular values that EVB keeps."""
    return int(np.sum(squares > noise_level(squares, shape) * evb_threshold(*shape)))


def polar(rows: Floats) -> Floats:
    """Return the orthonormal rows that are nearest to these: the polar factor."""
    squares, vectors = gram_axes(rows @ rows.T)
    return np.asarray((vectors / np.sqrt(squares)) @ (vectors.T @ rows))


def project_out(rows: Floats, basis: Floats) -> Floats:
    """Return the rows less their projections on the orthonormal rows of `basis`."""
    return rows - (rows @ basis.T) @ basis


def of_full_rank(modules: Mapping[Support, Factors]) -> dict[Support, Factors]:
    """Return the modules as principal axes, without the components that are zero."""
    axes = {s: principal_axes(*pair) for s, pair in modules.items() if all(map(np.any, pair))}
    lengths = {s: np.linalg.norm(left, axis=1) for s, (left, _) in axes.items()}
    least = NEGLIGIBLE * max((values[0] for values in lengths.values()), default=0)
    return {
        s: (left[lengths[s] > least], right[lengths[s] > least])
        for s, (left, right) in axes.items()
        if lengths[s][0] > least
    }
