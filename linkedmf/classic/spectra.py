"""Singular values and vectors of dense blocks, through the smaller Gram matrix."""

import numpy as np
from scipy.sparse.linalg import svds

from linkedmf.evb.noise import LEAST_NOISE
from linkedmf.evb.shrinkage import evb_threshold
from linkedmf.evb.spectrum import noise_variance
from linkedmf.linalg.arrays import Floats
from linkedmf.linalg.factors import ROUNDING

LANCZOS_SIDE, LANCZOS_RATIO = 400, 25


def squares(matrix: Floats) -> Floats:
    """Return the squared singular values, in falling order."""
    gram = matrix @ matrix.T if len(matrix) < matrix.shape[1] else matrix.T @ matrix
    return np.asarray(np.maximum(np.linalg.eigvalsh(gram)[::-1], 0))


def right_axes(matrix: Floats) -> tuple[Floats, Floats]:
    """Return the singular values that are not zero, and their right vectors as rows."""
    wide = len(matrix) < matrix.shape[1]
    found, vectors = np.linalg.eigh(matrix @ matrix.T if wide else matrix.T @ matrix)
    kept = np.flatnonzero(found > 100 * ROUNDING * found.max(initial=0))[::-1]
    values, vectors = np.sqrt(found[kept]), vectors.T[kept]
    return values, vectors @ matrix / values[:, None] if wide else vectors


def leading(matrix: Floats, count: int) -> Floats:
    """Return the first of `right_axes`' vectors, by Lanczos' method where they are few of many."""
    if not count or not matrix.any():
        return matrix[:0]
    if min(matrix.shape) < max(LANCZOS_SIDE, LANCZOS_RATIO * count):
        return right_axes(matrix)[1][:count]
    _, values, axes = svds(matrix, count, v0=np.cos(np.arange(min(matrix.shape)) ** 2))
    return right_axes(values[:, None] * axes)[1]


def compressed(matrix: Floats) -> Floats:
    """Return a matrix with the same Gram matrix on the right, and no more rows than columns."""
    if len(matrix) <= matrix.shape[1]:
        return matrix
    values, vectors = right_axes(matrix)
    return values[:, None] * vectors


def noise_level(found: Floats, shape: tuple[int, ...]) -> float:
    """Return EVB's noise variance, from a block's squared singular values."""
    if not found.any():
        return 0.0
    return max(noise_variance(found, *shape), LEAST_NOISE * found.sum() / (shape[0] * shape[1]))


def evb_rank(found: Floats, shape: tuple[int, ...]) -> int:
    """Count the squared singular values that EVB keeps."""
    return int(np.sum(found > noise_level(found, shape) * evb_threshold(*shape)))


def polar(rows: Floats) -> Floats:
    """Return the orthonormal rows that are nearest to these."""
    found, turn = np.linalg.eigh(rows @ rows.T)
    roots = np.sqrt(np.maximum(found, ROUNDING * found.max(initial=0) + np.finfo(float).tiny))
    return np.asarray((turn / roots) @ (turn.T @ rows))


def outside(rows: Floats, basis: Floats) -> Floats:
    """Return the rows less their projections on orthonormal ones."""
    return rows - (rows @ basis.T) @ basis
