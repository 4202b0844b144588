"""Iterative solvers, which see a matrix only through its products with thin matrices."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from linkedmf.linalg.arrays import Array

# From one thin matrix to another.
Map: TypeAlias = Callable[[Array], Array]


def subspace_iteration(product: Map, orthonormalize: Map, start: Array, steps: int) -> Array:
    """Return a basis that approaches the dominant eigenvectors of a symmetric matrix.

    `product` multiplies the matrix by some vectors. For the right singular vectors of A, that
    matrix is AᵀA. `orthonormalize` returns an orthonormal basis of some vectors, and may drop the
    dependent ones. The vectors may be rows or columns, as long as the two functions agree.
    """
    basis = start
    for _ in range(steps):
        basis = orthonormalize(product(basis))
    return basis


def conjugate_gradients(
    product: Map, precondition: Map, start: Array, residual: Array, steps: int
) -> Array:
    """Return X after some steps of preconditioned conjugate gradients on A X = B, from `start`.

    Each column is a separate system. `product` multiplies by the positive definite A,
    `precondition` by an approximation of its inverse, and `residual` is B − A @ start. Both
    `start` and `residual` are overwritten.
    """
    tiny = np.finfo(residual.dtype).tiny  # a column that is already solved would divide 0 by 0
    solution, direction, norm = start, np.zeros_like(residual), np.inf
    for _ in range(steps):
        step = precondition(residual)
        norm, previous = np.maximum(np.einsum("ij,ij->j", residual, step), tiny), norm
        direction = step + norm / previous * direction
        image = product(direction)
        length = norm / np.maximum(np.einsum("ij,ij->j", direction, image), tiny)
        solution += length * direction
        residual -= length * image
    return solution
