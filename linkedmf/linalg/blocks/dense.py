"""The operator of a dense block, in the memory of any array API library."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from linkedmf.linalg.arrays import Array, Floats, Namespace, to_host
from linkedmf.linalg.blocks.base import BlockOperator, Totals, Units

# Elementwise work goes through the rows in pieces of this many cells, so that its temporaries
# stay small: in the processor's cache on the host, and large enough to fill a GPU.
HOST_CELLS = 2**16
DEVICE_CELLS = 2**26


class DenseBlock(BlockOperator):
    """`values`, where NaN is a hole, are only read.

    A working copy is made at the first product, and is then changed in place. The values are
    centred and scaled by then, so `single` precision holds them whatever their units.
    """

    def __init__(
        self, values: Array, xp: Namespace, *, single: bool = False, units: Units | None = None
    ) -> None:
        self._xp, self._dtype = xp, xp.float32 if single else xp.float64
        self._given, self.single = xp.asarray(values), single
        rows, columns = values.shape
        step = max(1, (HOST_CELLS if xp is np else DEVICE_CELLS) // columns)
        self._pieces = [slice(at, min(at + step, rows)) for at in range(0, rows, step)]
        super().__init__((rows, columns), units)

    @cached_property
    def totals(self) -> Totals:
        xp, (height, width) = self._xp, self.shape
        ones = xp.ones(width, dtype=xp.float64)
        sums = []
        counts = []
        by_column = np.full(width, height)
        for rows in self._pieces:
            piece = xp.astype(self._given[rows, :], xp.float64, copy=False)
            sums.append(to_host(piece @ ones))
            counts.append(np.full(piece.shape[0], width))
            if np.isnan(sums[-1]).any():
                holes = xp.astype(xp.isnan(piece), xp.float64)  # BLAS counts faster than a sum
                sums[-1] = to_host(self._patched(piece, 0.0) @ ones)
                counts[-1] -= to_host(holes @ ones).astype(int)
                by_column -= to_host(xp.sum(holes, axis=0)).astype(int)
        return Totals(np.concatenate(counts), by_column, np.concatenate(sums))

    def times(self, thin: Array, *, transpose: bool) -> Array:
        return self._wide(self._narrow(thin) @ (self._values.T if transpose else self._values))

    def gram(self, other: Self, *, transpose: bool) -> Array:
        mine, theirs = self._values, other._values
        return self._wide(mine @ theirs.T if transpose else mine.T @ theirs)

    def cubes(self, *, transpose: bool) -> Floats:
        pieces = (self._values[rows, :] for rows in self._pieces)
        if transpose:
            return self._by_row([self._xp.vecdot(piece * piece, piece) for piece in pieces])
        ones = self._xp.ones(self._pieces[0].stop, dtype=self._dtype)  # BLAS adds faster than a sum
        return to_host(sum(self._wide(ones[: p.shape[0]] @ (p * p * p)) for p in pieces))

    def squares(self) -> Floats:
        means = self._xp.asarray(self._units.means[:, None])
        pieces = (self._given[rows, :] - means[rows, :] for rows in self._pieces)
        holes = self._units.holes
        return self._by_row([self._squares(self._patched(p, 0.0) if holes else p) for p in pieces])

    def standardize(self, shift: Floats | None, factor: Floats | None) -> None:
        if "_values" not in vars(self):
            return super().standardize(shift, factor)
        if shift is not None:
            self._values -= self._narrow(shift[:, None])
        if factor is not None:
            self._values *= self._narrow(factor[:, None])
        return None

    def refill(self, lefts: Sequence[Array], right: Array) -> tuple[Floats, Floats, float]:
        xp, values, right = self._xp, self._values, self._narrow(right)
        sums, squares, moved, ones = [], [], [], xp.ones(self.shape[1], dtype=self._dtype)
        for rows in self._pieces:
            excess = self._narrow(xp.concat([left[:, rows] for left in lefts])).T @ right
            excess -= values[rows, :]
            if self._units.holes:
                change = xp.astype(xp.isnan(self._given[rows, :]), self._dtype)
                change *= excess
                values[rows, :] += change
                excess -= change
                moved.append(self._squares(change))
            sums.append(excess @ ones)
            squares.append(self._squares(excess))
        total = float(self._by_row(moved).sum()) if moved else 0.0
        return -self._by_row(sums), self._by_row(squares), total

    @cached_property
    def _values(self) -> Array:
        xp, units = self._xp, self._units
        values, means = xp.empty(self.shape, dtype=self._dtype), xp.asarray(units.means[:, None])
        scale, left, right = (
            xp.asarray(units.scale[:, None]),
            *map(self._narrow, (units.left, units.right)),
        )
        if self._given.dtype == self._dtype == xp.float32:  # whose rounding the values have too
            means, scale = self._narrow(means), self._narrow(scale)
        for rows in self._pieces:
            piece = self._given[rows, :] - means[rows, :]
            piece *= scale[rows, :]
            piece = self._narrow(piece)
            if units.holes:
                piece = self._patched(piece, left[:, rows].T @ right if len(units.left) else 0.0)
            values[rows, :] = piece
        return values

    def _patched(self, piece: Array, fill: Array) -> Array:
        """Return a piece with `fill` in its holes."""
        if self._xp is np:  # these skip NaN without a branch, four times faster than `where`
            return np.fmin(np.fmax(piece, fill), piece)
        return self._xp.where(self._xp.isnan(piece), fill, piece)

    def _squares(self, piece: Array) -> Array:
        # CuPy's vecdot is a batch of tiny matrix products, three times slower than a reduction.
        return np.vecdot(piece, piece) if self._xp is np else self._xp.sum(piece * piece, axis=1)

    def _by_row(self, pieces: list[Array]) -> Floats:
        return to_host(self._wide(self._xp.concat(pieces)))

    def _narrow(self, array: Array) -> Array:
        return self._xp.astype(self._xp.asarray(array), self._dtype, copy=False)

    def _wide(self, array: Array) -> Array:
        return self._xp.astype(array, self._xp.float64, copy=False)
