"""Block operators: the only way in which the solver touches data."""

from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np

from linkedmf.linalg.arrays import Array, Floats, Ints, Namespace, to_host

# Elementwise work goes through the rows in pieces of this many cells, so that its temporaries
# stay small: in the processor's cache on the host, and large enough to fill a GPU.
HOST_CELLS = 2**17
DEVICE_CELLS = 2**26


class BlockOperator(Protocol):
    """A features × samples block A whose holes hold the latest fill.

    Thin matrices have one row for each component, and live on the block's device. Vectors with one
    number for each row or column of the block live on the host.
    """

    shape: tuple[int, int]
    row_counts: Ints  # of observations
    column_counts: Ints
    row_sums: Floats  # of the observations, as given

    def times(self, thin: Array, *, transpose: bool) -> Array:
        """Return thin @ A, or thin @ Aᵀ."""

    def gram(self, other: Self, *, transpose: bool) -> Array:
        """Return AᵀB for a block B beside this one, or ABᵀ for a block below it."""

    def cubes(self, *, transpose: bool) -> Floats:
        """Return the sum of cubes of each column of A, or of Aᵀ."""

    def center(self, means: Floats) -> Floats:
        """Subtract a mean from each row, set the holes to zero, and return the rows' squares."""

    def standardize(self, shift: Floats | None, factor: Floats | None) -> None:
        """Subtract a number from each row, then multiply each row by another."""

    def refill(self, lefts: Sequence[Array], right: Array) -> tuple[Floats, Floats, float]:
        """Write the signal leftᵀ @ right into the holes, where `lefts` stack up to left.

        Returns each row's sum and sum of squares of the residuals in its observed cells, and
        the sum of squares of the change in the holes.
        """


class DenseBlock:
    """A block in the memory of any array API library: a copy of `values`, where NaN is a hole."""

    def __init__(self, values: Floats, xp: Namespace) -> None:
        self._xp = xp
        self.shape = rows, columns = values.shape
        step = max(1, (HOST_CELLS if xp is np else DEVICE_CELLS) // columns)
        self._pieces = [slice(at, min(at + step, rows)) for at in range(0, rows, step)]
        self._ones = xp.ones(columns, dtype=xp.float64)
        self._values = xp.asarray(values, dtype=xp.float64, copy=True)
        self._holes = None
        self.row_counts, self.column_counts = np.full(rows, columns), np.full(columns, rows)
        self.row_sums = to_host(self._values @ self._ones)
        if np.isnan(self.row_sums).any():
            self._holes = holes = xp.isnan(self._values)
            self._values[holes] = 0.0
            self.row_sums = to_host(self._values @ self._ones)
            self.row_counts -= to_host(xp.count_nonzero(holes, axis=1))
            self.column_counts -= to_host(xp.count_nonzero(holes, axis=0))

    def times(self, thin: Array, *, transpose: bool) -> Array:
        return thin @ (self._values.T if transpose else self._values)

    def gram(self, other: Self, *, transpose: bool) -> Array:
        return self._values @ other._values.T if transpose else self._values.T @ other._values

    def cubes(self, *, transpose: bool) -> Floats:
        pieces = (self._values[rows, :] for rows in self._pieces)
        if transpose:
            return self._by_row([self._xp.vecdot(piece * piece, piece) for piece in pieces])
        return to_host(sum(self._xp.sum(piece * piece * piece, axis=0) for piece in pieces))

    def center(self, means: Floats) -> Floats:
        xp, column, squares = self._xp, self._xp.asarray(means[:, None]), []
        for rows in self._pieces:
            self._values[rows, :] -= column[rows, :]
            if self._holes is not None:
                self._values[rows, :] *= xp.astype(~self._holes[rows, :], xp.float64)
            squares.append(self._squares(self._values[rows, :]))
        return self._by_row(squares)

    def standardize(self, shift: Floats | None, factor: Floats | None) -> None:
        if shift is not None:
            self._values -= self._xp.asarray(shift[:, None])
        if factor is not None:
            self._values *= self._xp.asarray(factor[:, None])

    def refill(self, lefts: Sequence[Array], right: Array) -> tuple[Floats, Floats, float]:
        xp = self._xp
        sums, squares, moved = [], [], 0.0
        for rows in self._pieces:
            excess = xp.concat([left[:, rows] for left in lefts]).T @ right
            excess -= self._values[rows, :]
            if self._holes is not None:
                change = xp.astype(self._holes[rows, :], xp.float64)
                change *= excess
                self._values[rows, :] += change
                excess -= change
                moved = moved + xp.sum(self._squares(change))
            sums.append(excess @ self._ones)
            squares.append(self._squares(excess))
        return -self._by_row(sums), self._by_row(squares), float(moved)

    def _squares(self, piece: Array) -> Array:
        # CuPy's vecdot is a batch of tiny matrix products, three times slower than a reduction.
        return np.vecdot(piece, piece) if self._xp is np else self._xp.sum(piece * piece, axis=1)

    def _by_row(self, pieces: list[Array]) -> Floats:
        return to_host(self._xp.concat(pieces))
