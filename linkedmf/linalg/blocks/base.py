"""Block operators: the only way in which a solver touches the data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from linkedmf.linalg.arrays import Floats, Ints

SLAB_CELLS = 2**23  # passes build a Gram matrix from dense slabs of about this size


class Totals(NamedTuple):
    """The counts and sums of a block's observations, as they were given."""

    row_counts: Ints
    column_counts: Ints
    row_sums: Floats


@dataclass(frozen=True)
class Units:
    """The way from the given values x to the block A = (x − means) · scale, row by row."""

    means: Floats
    scale: Floats
    holes: bool

    def part(self, rows: slice) -> "Units":
        """Return the units of some rows."""
        return replace(self, means=self.means[rows], scale=self.scale[rows])


class Prediction(NamedTuple):
    """The matrix offset + left @ rightᵀ, where `offset` has one number for each row."""

    left: Floats  # (rows, components)
    right: Floats  # (columns, components)
    offset: Floats

    def part(self, rows: slice, columns: slice) -> "Prediction":
        """Return the prediction of a region."""
        return Prediction(self.left[rows], self.right[columns], self.offset[rows])


class BlockOperator(ABC):
    """A features × samples block A, seen through its residual E = A − prediction.

    E is zero in the holes, which is the same as filling them with the prediction. A pass changes
    nothing in the operator. Its arguments and results live on the host, wherever the block is.
    Products are taken in `dtype`.
    """

    def __init__(self, shape: tuple[int, int], single: bool, units: Units | None) -> None:
        self.shape = shape
        self.dtype: np.dtype[Any] = np.dtype(np.float32 if single else np.float64)
        self.units = units or Units(np.zeros(shape[0]), np.ones(shape[0]), holes=True)
        if units is None and self.totals.row_counts.min() == shape[1]:
            self.units = replace(self.units, holes=False)

    @property
    @abstractmethod
    def totals(self) -> Totals:
        """The counts and sums of the observations."""

    @abstractmethod
    def squares(self, means: Floats) -> Floats:
        """Return each row's sum of squares about its mean, in the units that were given."""

    def standardize(self, means: Floats, scale: Floats) -> None:
        """Set the block's units. This comes before the first pass."""
        self.units = replace(self.units, means=means, scale=scale)

    @abstractmethod
    def row_pass(self, prediction: Prediction, extra: Floats) -> Floats:
        """Return E @ [prediction.right, extra], with each row's sum of squares as a last column."""

    @abstractmethod
    def column_pass(self, prediction: Prediction, thin: Floats) -> Floats:
        """Return Eᵀ @ thin."""

    def gram(self, strip: Sequence["FilledBlock"], axis: int) -> Floats:
        """Return the Gram matrix of a strip of blocks, this one first, summed along `axis`."""
        columns = []
        for filled in strip:
            size, step = filled.block.shape[1 - axis], max(SLAB_CELLS // self.shape[axis], 1)
            for start in range(0, size, step):
                slab = filled.times(np.eye(size, min(step, size - start), -start), axis)
                columns.append(np.vstack([other.times(slab, 1 - axis) for other in strip]))
        return np.hstack(columns)


class FilledBlock(NamedTuple):
    """The matrix Y: a block less `fill.offset`, with fill.left @ fill.rightᵀ in its holes."""

    block: BlockOperator
    fill: Prediction

    def times(self, thin: Floats, axis: int) -> Floats:
        """Return Y @ thin if `axis` is 0, and Yᵀ @ thin if it is 1."""
        left, right, _ = self.fill
        if axis == 1:
            return self.block.column_pass(self.fill, thin) + right @ (left.T @ thin)
        return self.block.row_pass(self.fill, thin)[:, right.shape[1] : -1] + left @ (
            right.T @ thin
        )
