"""The operator of a sparse block. Its means, its offset and the prediction are low-rank terms."""

from functools import cached_property

import numpy as np

from linkedmf.linalg.arrays import Floats, Namespace, to_host
from linkedmf.linalg.blocks.base import BlockOperator, Prediction, Totals, Units
from linkedmf.linalg.kernels.products import Products, power_sums
from linkedmf.linalg.storage.values import SparseValues, observed

# A sum of squares is a difference here. Under this many roundings of its terms, it is zero.
ROUNDINGS = 30


class SparseOperator(BlockOperator):
    """E = diag(scale) S − left @ rightᵀ, where the only holes are whole rows and columns."""

    def __init__(
        self,
        values: SparseValues,
        xp: Namespace,
        *,
        single: bool = False,
        units: Units | None = None,
    ) -> None:
        self._xp, self._values = xp, values
        self._by_sample = Products(values.matrix.T, xp, np.float32 if single else np.float64)
        rows, columns = values.seen
        left, right = values.offset or (np.zeros((0, len(rows))), np.zeros((0, len(columns))))
        self._trend = (left * rows).T, (right * columns).T
        super().__init__(values.shape, single, units)

    @cached_property
    def totals(self) -> Totals:
        (left, right), sums = self._trend, self._moments[0]
        return Totals(*observed(self._values), sums + left @ right.sum(axis=0))

    def squares(self, means: Floats) -> Floats:
        (height, width), units = self.shape, Units(means, np.ones(len(means)), holes=True)
        nothing = Prediction(np.zeros((height, 0)), np.zeros((width, 0)), np.zeros(height))
        return self._row_pass(nothing, nothing.right, units)[:, -1]

    def row_pass(self, prediction: Prediction, extra: Floats) -> Floats:
        return self._row_pass(prediction, extra, self.units).astype(self.dtype)

    def column_pass(self, prediction: Prediction, thin: Floats) -> Floats:
        left, right = self._low_rank(prediction, self.units)
        stored = self._stored(thin * self.units.scale[:, None], transpose=False)
        return np.asarray(stored - right @ (left.T @ thin), self.dtype)

    def _row_pass(self, prediction: Prediction, extra: Floats, units: Units) -> Floats:
        left, right = self._low_rank(prediction, units)
        thin, scale = np.hstack([prediction.right, extra]), units.scale[:, None]
        stored = scale * self._stored(thin, transpose=True)
        # ‖Eᵢ‖² = ‖Sᵢ‖² − 2 leftᵢ · (S @ right)ᵢ + leftᵢ · (rightᵀ right) leftᵢ
        on_right = np.hstack([stored[:, : prediction.right.shape[1]], scale * self._fixed_products])
        plain = units.scale**2 * self._moments[1]
        squares = plain + np.vecdot(left, left @ (right.T @ right) - 2 * on_right)
        squares *= squares > ROUNDINGS * np.finfo(self.dtype).eps * plain
        return np.column_stack([stored - left @ (right.T @ thin), squares])

    def _low_rank(self, prediction: Prediction, units: Units) -> tuple[Floats, Floats]:
        """Return the factors of all that is subtracted from diag(scale) S."""
        (rows, columns), scale = self._values.seen, units.scale
        level = prediction.offset + units.means * scale
        left = np.column_stack([prediction.left, level, -scale[:, None] * self._trend[0]])
        right = np.column_stack([prediction.right, columns, self._trend[1]]).astype(float)
        return left * rows[:, None], right * columns[:, None]

    @cached_property
    def _moments(self) -> list[Floats]:
        """Each row's sum of its stored values, and of their squares."""
        return [power_sums(self._values.matrix.T, np.ones(self.shape[0]), n)[1] for n in (1, 2)]

    @cached_property
    def _fixed_products(self) -> Floats:
        """S times the right factors that no prediction changes: ones, and those of the trend."""
        return np.column_stack([self._moments[0], self._stored(self._trend[1], transpose=True)])

    def _stored(self, thin: Floats, *, transpose: bool) -> Floats:
        """Return Sᵀ @ thin or, with `transpose`, S @ thin."""
        return to_host(self._by_sample.times(self._xp.asarray(thin), transpose=transpose))
