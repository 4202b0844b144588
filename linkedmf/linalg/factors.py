"""Orthogonal bases for thin factors, through their small Gram matrices."""

from typing import TypeAlias

import numpy as np

from linkedmf.linalg.arrays import Array, Floats, namespace

# The matrix leftᵀ @ right, as (rank, rows) and (rank, columns) on the host.
Factors: TypeAlias = tuple[Floats, Floats]

# Eigenvalues of a Gram matrix under this share of the largest are rounding error.
ROUNDING = 1e-14


def whitener(rows: Floats) -> Floats:
    """Return W such that W @ rows has orthonormal rows with the same span."""
    squares, turn = np.linalg.eigh(rows @ rows.T)
    kept = squares > ROUNDING * squares[-1]
    return np.asarray((turn[:, kept] / np.sqrt(squares[kept])).T)


def principal_axes(left: Floats, right: Floats) -> Factors:
    """Return the SVD of leftᵀ @ right as (diag(d) Uᵀ, Vᵀ), with d in falling order."""
    white = whitener(right)
    into = white @ (right @ right.T)
    turn = np.linalg.eigh(into @ (left @ left.T) @ into.T)[1][:, ::-1].T
    return (turn @ into) @ left, (turn @ white) @ right


def directions(vectors: Array) -> tuple[Array, Array]:
    """Return the rows at unit length, and their lengths. A row of zeros stays so."""
    xp = namespace(vectors)
    lengths = xp.sqrt(xp.vecdot(vectors, vectors))[:, None] + 1e-20
    return vectors / lengths, lengths
