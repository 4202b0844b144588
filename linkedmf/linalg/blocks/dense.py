"""The operator of a dense block, in the memory of any array API library."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from linkedmf.linalg.arrays import Array, Floats, Namespace, to_host
from linkedmf.linalg.blocks.base import BlockOperator, FilledBlock, Prediction, Totals, Units

# Work goes through the block in pieces of this many cells, so that its temporaries stay small:
# in the processor's cache on the host, and large enough to fill a GPU.
HOST_CELLS = 2**17
DEVICE_CELLS = 2**26
# A product with fewer rows than this is slow, so the rows of a wide block are cut too.
FEWEST_ROWS = 128


class DenseBlock(BlockOperator):
    """`values`, where NaN is a hole, are only read.

    A working copy is made at the first pass. The values are centred and scaled by then, so
    `single` precision holds them whatever their units.
    """

    def __init__(
        self, values: Array, xp: Namespace, *, single: bool = False, units: Units | None = None
    ) -> None:
        self._xp, self._dtype = xp, xp.float32 if single else xp.float64
        self._given = xp.asarray(values)
        (height, width), cells = values.shape, HOST_CELLS if xp is np else DEVICE_CELLS
        down = min(max(cells // width, FEWEST_ROWS), height)
        across = max(cells // down, 1)
        self._pieces = [
            (slice(top, min(top + down, height)), slice(start, min(start + across, width)))
            for top in range(0, height, down)
            for start in range(0, width, across)
        ]
        super().__init__((height, width), single, units)

    @cached_property
    def totals(self) -> Totals:
        xp, (height, width) = self._xp, self.shape
        totals = Totals(np.full(height, width), np.full(width, height), np.zeros(height))
        for rows, columns in self._pieces:
            piece = xp.astype(self._given[rows, columns], xp.float64, copy=False)
            ones = xp.ones(piece.shape[1], dtype=xp.float64)  # BLAS adds faster than a sum
            if np.isnan(sums := to_host(piece @ ones)).any():
                holes = xp.astype(xp.isnan(piece), xp.float64)
                sums = to_host(self._zero_in_holes(piece) @ ones)
                totals.row_counts[rows] -= to_host(holes @ ones).astype(int)
                totals.column_counts[columns] -= to_host(xp.sum(holes, axis=0)).astype(int)
            totals.row_sums[rows] += sums
        return totals

    def squares(self, means: Floats) -> Floats:
        squares, centers = np.zeros(self.shape[0]), self._xp.asarray(means[:, None])
        for rows, columns in self._pieces:
            piece = self._given[rows, columns] - centers[rows, :]
            piece = self._zero_in_holes(piece) if self.units.holes else piece
            squares[rows] += to_host(self._row_squares(piece))
        return squares

    def row_pass(self, prediction: Prediction, extra: Floats) -> Floats:
        thin = self._on_device(np.hstack([prediction.right, extra]))
        result = self._xp.zeros((self.shape[0], thin.shape[1] + 1), dtype=self._dtype)
        for rows, columns, residual, squares in self._residuals(prediction, squares=True):
            result[rows, :-1] += residual @ thin[columns, :]
            result[rows, -1] += squares
        return to_host(result)

    def column_pass(self, prediction: Prediction, thin: Floats) -> Floats:
        thin = self._on_device(thin)
        result = self._xp.zeros((self.shape[1], thin.shape[1]), dtype=self._dtype)
        for rows, columns, residual, _ in self._residuals(prediction, squares=False):
            result[columns, :] += residual.T @ thin[rows, :]
        return to_host(result)

    def gram(self, strip: Sequence[FilledBlock], axis: int) -> Floats:
        dense = [(block, fill) for block, fill in strip if isinstance(block, DenseBlock)]
        if len(dense) < len(strip):
            return super().gram(strip, axis)
        xp, size = self._xp, sum(block.shape[1 - axis] for block, _ in dense)
        step = max((HOST_CELLS if xp is np else DEVICE_CELLS) // size, size)
        gram, whole = xp.zeros((size, size), dtype=xp.float64), slice(None)
        for start in range(0, self.shape[axis], step):
            lines = slice(start, min(start + step, self.shape[axis]))
            region = (whole, lines) if axis else (lines, whole)
            slab = xp.concat([block._filled(fill, *region) for block, fill in dense], axis=1 - axis)
            gram += slab @ slab.T if axis else slab.T @ slab
        return to_host(gram)

    def _filled(self, fill: Prediction, rows: slice, columns: slice) -> Array:
        """Return a region of `FilledBlock(self, fill)`, in double precision."""
        xp, units, (left, right, offset) = self._xp, self.units.part(rows), fill.part(rows, columns)
        piece = self._given[rows, columns] - xp.asarray(units.means + offset / units.scale)[:, None]
        piece *= xp.asarray(units.scale)[:, None]
        if not units.holes:
            return piece
        values = xp.asarray(left) @ xp.asarray(right).T
        if xp is np:
            return np.fmin(np.fmax(piece, values, values), piece, values)
        return xp.where(xp.isnan(piece), values, piece)

    def _residuals(
        self, prediction: Prediction, *, squares: bool
    ) -> Iterator[tuple[slice, slice, Array, Array]]:
        """Yield each piece's place, its residual and, on request, its rows' sums of squares."""
        left, right, offset = map(self._on_device, prediction)
        shifted = prediction.offset.any()
        for (rows, columns), values in zip(self._pieces, self._values, strict=True):
            predicted = left[rows, :] @ right[columns, :].T
            if shifted:
                predicted += offset[rows, None]
            yield rows, columns, *self._misfit(values, predicted, squares)

    def _misfit(self, values: Array, predicted: Array, squares: bool) -> tuple[Array, Array]:
        residual = (
            np.subtract(values, predicted, predicted) if self._xp is np else values - predicted
        )
        residual = self._zero_in_holes(residual) if self.units.holes else residual
        return residual, self._row_squares(residual) if squares else None

    @cached_property
    def _values(self) -> list[Array]:
        """The pieces of the working copy, with NaN in the holes."""
        means, scale = (self._xp.asarray(v[:, None]) for v in (self.units.means, self.units.scale))
        if self._given.dtype == self._dtype:  # the values have its rounding already
            means, scale = self._on_device(means), self._on_device(scale)
        pieces = []
        for rows, columns in self._pieces:
            piece = self._given[rows, columns] - means[rows, :]
            piece *= scale[rows, :]
            pieces.append(self._on_device(piece))
        return pieces

    def _zero_in_holes(self, piece: Array) -> Array:
        if self._xp is np:  # these skip NaN without a branch, four times faster than `where`
            return np.fmin(positive := np.fmax(piece, 0), piece, positive)
        return self._xp.where(self._xp.isnan(piece), 0.0, piece)

    def _row_squares(self, piece: Array) -> Array:
        # CuPy's vecdot is a batch of tiny matrix products, three times slower than a reduction.
        return np.vecdot(piece, piece) if self._xp is np else self._xp.sum(piece * piece, axis=1)

    def _on_device(self, array: Array) -> Array:
        return self._xp.astype(self._xp.asarray(array), self._dtype, copy=False)


class BinaryBlock(DenseBlock):
    """Values of 0 and 1, whose prediction is a logit.

    The residual is the value less its probability, and the deviance takes the place of its square.
    So the passes give the gradient and the loss of the logistic likelihood.
    """

    def _misfit(self, values: Array, predicted: Array, squares: bool) -> tuple[Array, Array]:
        xp = self._xp
        softplus = xp.logaddexp(xp.zeros_like(predicted), predicted)
        residual = self._zero_in_holes(values - xp.exp(predicted - softplus))
        return residual, 2 * xp.sum(self._zero_in_holes(softplus - values * predicted), axis=1)
