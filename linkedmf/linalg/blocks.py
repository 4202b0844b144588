"""Block operators: the only way in which the solver touches data."""

from typing import Protocol, Self

import numpy as np

from linkedmf.linalg.arrays import Array, Floats, Ints, Namespace, to_host

# Elementwise work goes through the rows in pieces of this many cells, so that its temporaries
# stay small: in the processor's cache on the host, and large enough to fill a GPU.
HOST_CELLS = 2**16
DEVICE_CELLS = 2**26


class BlockOperator(Protocol):
    """A features × samples block whose holes hold the latest fill, at first zero.

    Thin matrices live on the block's device; vectors with one number a row, on the host.
    """

    shape: tuple[int, int]
    row_counts: Ints
    column_counts: Ints

    def times(self, thin: Array, *, transpose: bool) -> Array:
        """Multiply the block, or its transpose, by a thin matrix."""

    def gram(self, other: Self, *, transpose: bool) -> Array:
        """Return AᵀB for this block A and a block B beside it, or ABᵀ for a block below it."""

    def row_sums(self) -> Floats:
        """Return each row's sum."""

    def row_squares(self) -> Floats:
        """Return each row's sum of squares."""

    def cubes(self, *, transpose: bool) -> Floats:
        """Return the sum of cubes of each column of the block, or of its transpose."""

    def shift(self, offsets: Floats, *, holes: bool) -> None:
        """Add an offset to each row, with or without its holes."""

    def scale(self, factors: Floats) -> None:
        """Multiply each row by a factor."""

    def refill(self, left: Array, right: Array) -> tuple[Floats, Floats, float]:
        """Write the signal `left @ right` into the holes.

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
        self._values = xp.asarray(values, dtype=xp.float64, copy=True)
        self._holes = None
        self.row_counts = np.full(rows, columns)
        self.column_counts = np.full(columns, rows)
        holes = xp.isnan(self._values)
        if xp.any(holes):
            self._holes = holes
            self._values[holes] = 0.0
            self.row_counts -= to_host(xp.count_nonzero(holes, axis=1))
            self.column_counts -= to_host(xp.count_nonzero(holes, axis=0))

    def times(self, thin: Array, *, transpose: bool) -> Array:
        return (self._values.T if transpose else self._values) @ thin

    def gram(self, other: Self, *, transpose: bool) -> Array:
        return self._values @ other._values.T if transpose else self._values.T @ other._values

    def row_sums(self) -> Floats:
        return to_host(self._values @ self._xp.ones(self.shape[1], dtype=self._xp.float64))

    def row_squares(self) -> Floats:
        return self._by_row([self._squares(self._values[rows, :]) for rows in self._pieces])

    def cubes(self, *, transpose: bool) -> Floats:
        pieces = (self._values[rows, :] for rows in self._pieces)
        if transpose:
            return self._by_row([self._xp.vecdot(piece * piece, piece) for piece in pieces])
        return to_host(sum(self._xp.sum(piece * piece * piece, axis=0) for piece in pieces))

    def shift(self, offsets: Floats, *, holes: bool) -> None:
        column = self._xp.asarray(offsets[:, None])
        if holes or self._holes is None:
            self._values += column
            return
        for rows in self._pieces:
            change = self._xp.astype(~self._holes[rows, :], self._xp.float64)
            change *= column[rows, :]
            self._values[rows, :] += change

    def scale(self, factors: Floats) -> None:
        self._values *= self._xp.asarray(factors[:, None])

    def refill(self, left: Array, right: Array) -> tuple[Floats, Floats, float]:
        xp = self._xp
        ones = xp.ones(self.shape[1], dtype=xp.float64)
        sums, squares, moved = [], [], 0.0
        for rows in self._pieces:
            excess = left[rows, :] @ right
            excess -= self._values[rows, :]
            if self._holes is not None:
                change = xp.astype(self._holes[rows, :], xp.float64)
                change *= excess
                self._values[rows, :] += change
                excess -= change
                moved = moved + xp.sum(self._squares(change))
            sums.append(excess @ ones)
            squares.append(self._squares(excess))
        return -self._by_row(sums), self._by_row(squares), float(moved)

    def _squares(self, piece: Array) -> Array:
        return self._xp.vecdot(piece, piece)

    def _by_row(self, pieces: list[Array]) -> Floats:
        return to_host(self._xp.concat(pieces))
