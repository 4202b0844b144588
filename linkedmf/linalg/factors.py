"""Orthogonal bases for thin factors, through their small Gram matrices."""

from typing import TypeAlias

import numpy as np

from linkedmf.linalg.arrays import Array, Floats, namespace

# The matrix leftᵀ @ right, as (rank, rows) and (rank, columns) on the host.
Factors: TypeAlias = tuple[Floats, Floats]

# Eigenvalues of a Gram matrix under this share of the largest are rounding error.
ROUNDING = 1e-14


def gram_axes(gram: Floats, rounding: float = ROUNDING) -> tuple[Floats, Floats]:
    """Return a Gram matrix's eigenvalues in falling order, and its eigenvectors as columns.

    Those under the share `rounding` of the largest are left out. With G = AᵀA, the columns of
    A @ vectors / √values are orthonormal: every orthonormal basis in the package is made so.
    """
    values, vectors = np.linalg.eigh(gram)
    kept = np.flatnonzero(values > rounding * values.max(initial=0))[::-1]
    return values[kept], vectors[:, kept]


def whitener(rows: Floats) -> Floats:
    """Return W such that W @ rows has orthonormal rows with the same span, the weakest first."""
    values, vectors = gram_axes(rows @ rows.T)
    return np.asarray((vectors / np.sqrt(values)).T[::-1])


def principal_axes(left: Floats, right: Floats) -> Factors:
    """Return the SVD of leftᵀ @ right as (diag(d) Uᵀ, Vᵀ), with d in falling order."""
    white = whitener(right)
    into = white @ (right @ right.T)
    rotation = np.linalg.eigh(into @ (left @ left.T) @ into.T)[1][:, ::-1].T
    return (rotation @ into) @ left, (rotation @ white) @ right


def directions(vectors: Array) -> tuple[Array, Array]:
    """Return the rows at unit length, and their lengths. A row of zeros stays so."""
    xp = namespace(vectors)
    lengths = xp.sqrt(xp.vecdot(vectors, vectors))[:, None] + 1e-20
    return vectors / lengths, lengths
