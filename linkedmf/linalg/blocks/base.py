"""Block operators: the only way in which a solver touches the data."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from linkedmf.linalg.arrays import Floats, Ints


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
        self.shape, self.dtype = shape, np.dtype(np.float32 if single else np.float64)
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
