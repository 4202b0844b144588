"""The operator of a sparse block. Its means, its offset and its fill are low-rank terms."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from linkedmf.linalg.arrays import Array, Floats, Namespace, to_host
from linkedmf.linalg.blocks.base import BlockOperator, Totals, Units
from linkedmf.linalg.factors import Factors
from linkedmf.linalg.kernels.products import Products, power_sums
from linkedmf.linalg.storage.values import SparseValues, observed

# A sum of squares is a difference here, so under so many roundings of its terms it is zero.
ROUNDINGS = 30


class SparseOperator(BlockOperator):
    """A = diag(scale) S + low rank, where the only holes are whole rows and columns."""

    explicit = False

    def __init__(
        self,
        values: SparseValues,
        xp: Namespace,
        *,
        single: bool = False,
        units: Units | None = None,
    ) -> None:
        self._xp, self._values, self._dtype = xp, values, np.float32 if single else np.float64
        self._by_sample = Products(values.matrix.T, xp, self._dtype)
        rows, columns = values.seen
        left, right = values.offset or (np.zeros((0, len(rows))), np.zeros((0, len(columns))))
        self._offset = left * rows, right * columns
        super().__init__(values.shape, units)

    @cached_property
    def totals(self) -> Totals:
        (left, right), sums = self._offset, self._moments[0]
        return Totals(*observed(self._values), sums + right.sum(axis=1) @ left)

    def times(self, thin: Array, *, transpose: bool) -> Array:
        scale, left, right = self._terms
        if transpose:
            return self._stored(thin, transpose=True) * scale + (thin @ right.T) @ left
        return self._stored(thin * scale, transpose=False) + (thin @ left.T) @ right

    def cubes(self, *, transpose: bool) -> Floats:
        matrix = self._values.matrix
        return power_sums(matrix.T, self._units.scale, 3)[int(transpose)]

    def squares(self) -> Floats:
        return self._residuals(self._units.left[:0], self._units.right[:0])[1]

    def standardize(self, shift: Floats | None, factor: Floats | None) -> None:
        super().standardize(shift, factor)
        vars(self).pop("_terms", None)

    def refill(self, lefts: Sequence[Array], right: Array) -> tuple[Floats, Floats, float]:
        old, left, right = self._units, np.vstack(list(map(to_host, lefts))), to_host(right)
        self._units, moved = old.filled([left], right), 0.0
        if old.holes:
            vars(self).pop("_terms", None)
            change = self._in_holes(np.vstack([left, -old.left]), np.vstack([right, old.right]))
            moved = max(float(np.vdot(*(side @ side.T for side in change))), 0.0)
        return *self._residuals(left, right), moved

    @cached_property
    def _terms(self) -> list[Array]:
        """The scale and the factors of the low-rank part, on the device."""
        parts = self._centered(), self._in_holes(self._units.left, self._units.right)
        return list(
            map(self._xp.asarray, (self._units.scale, *map(np.vstack, zip(*parts, strict=True))))
        )

    @cached_property
    def _moments(self) -> list[Floats]:
        """Each row's sum of its stored values, and of their squares."""
        return [power_sums(self._values.matrix.T, np.ones(self.shape[0]), n)[1] for n in (1, 2)]

    @cached_property
    def _offset_products(self) -> Floats:
        return to_host(self._stored(self._xp.asarray(self._offset[1]), transpose=True))

    def _stored(self, thin: Array, *, transpose: bool) -> Array:
        """Return thin @ S, or thin @ Sᵀ."""
        product = self._by_sample.times(thin.T, transpose=transpose)
        return self._xp.astype(product, self._xp.float64, copy=False).T

    def _centered(self) -> Factors:
        """Return what the observed cells hold besides diag(scale) S."""
        (left, right), (rows, columns) = self._offset, self._values.seen
        scaled = np.vstack([left, -self._units.means * rows]) * self._units.scale
        return scaled, np.vstack([right, columns])

    def _in_holes(self, left: Floats, right: Floats) -> Factors:
        """Return the part of leftᵀ @ right that lies in the holes."""
        rows, columns = self._values.seen
        return np.vstack([left * ~rows, left * rows]), np.vstack([right, right * ~columns])

    def _residuals(self, left: Floats, right: Floats) -> tuple[Floats, Floats]:
        """Return the rows' sums, and sums of squares, of the observed cells less leftᵀ @ right."""
        rows, columns = self._values.seen
        scale = self._units.scale
        sums, squares = self._moments
        signal = to_host(self._stored(self._xp.asarray(right), transpose=True))
        products = np.vstack([self._offset_products, sums, signal])
        left, right = map(
            np.vstack, zip(self._centered(), (-left * rows, right * columns), strict=True)
        )
        squares = scale**2 * squares
        total = squares + np.sum(left * (2 * scale * products + (right @ right.T) @ left), axis=0)
        total *= total > ROUNDINGS * np.finfo(self._dtype).eps * squares
        return scale * sums + right.sum(axis=1) @ left, total
