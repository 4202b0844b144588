"""Block operators: the only way in which the solver touches data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from linkedmf.linalg.arrays import Array, Floats, Ints, to_host


class Totals(NamedTuple):
    """Of a block's observations, as they were given."""

    row_counts: Ints
    column_counts: Ints
    row_sums: Floats


@dataclass(frozen=True)
class Units:
    """From given values x to a block: (x − means) · scale, with leftᵀ @ right in any `holes`."""

    means: Floats
    scale: Floats
    left: Floats
    right: Floats
    holes: bool

    @classmethod
    def plain(cls, shape: tuple[int, int]) -> "Units":
        """Return the units that leave the values, and put zero in the holes."""
        rows, columns = shape
        return cls(np.zeros(rows), np.ones(rows), np.zeros((0, rows)), np.zeros((0, columns)), True)

    def part(self, rows: slice, columns: slice) -> "Units":
        """Return the units of a region."""
        return Units(
            self.means[rows],
            self.scale[rows],
            self.left[:, rows],
            self.right[:, columns],
            self.holes,
        )

    def filled(self, lefts: Sequence[Array], right: Array) -> "Units":
        """Return the units with another fill."""
        if not self.holes:
            return self
        return replace(self, left=np.vstack(list(map(to_host, lefts))), right=to_host(right))

    def standardized(self, shift: Floats | None, factor: Floats | None) -> "Units":
        """Return the units after `BlockOperator.standardize`."""
        own = self
        if shift is not None:
            ones = np.ones(own.right.shape[1])
            own = own.filled([own.left, -shift[None]], np.vstack([own.right, ones]))
            own = replace(own, means=own.means + shift / own.scale)
        return (
            own
            if factor is None
            else replace(own, scale=own.scale * factor, left=own.left * factor)
        )


class BlockOperator(ABC):
    """A features × samples block A whose holes hold the latest fill.

    Thin matrices have one row for each component, and live on the block's device in double
    precision. Vectors with one number for each row or column of the block live on the host.
    """

    # Whether A is ever formed. One that is not has no Gram matrix, and loses digits to its means.
    explicit: bool = True
    # The cost of a product, against that with a dense block in memory.
    cost: float = 1
    # Whether its products are only as exact as single precision.
    single: bool = False

    def __init__(self, shape: tuple[int, int], units: Units | None) -> None:
        self.shape, self._units = shape, units or Units.plain(shape)
        if units is None and self.totals.row_counts.min() == shape[1]:
            self._units = replace(self._units, holes=False)

    @property
    def has_holes(self) -> bool:
        """Whether any cell has no observation."""
        return self._units.holes

    @property
    @abstractmethod
    def totals(self) -> Totals:
        """The counts and sums of the observations."""

    @abstractmethod
    def times(self, thin: Array, *, transpose: bool) -> Array:
        """Return thin @ A, or thin @ Aᵀ."""

    def gram(self, other: Any, *, transpose: bool) -> Array:
        """Return AᵀB for a block B of this kind beside this one, or ABᵀ for one below it."""
        raise NotImplementedError

    @abstractmethod
    def cubes(self, *, transpose: bool) -> Floats:
        """Return a sum of cubes for each column of A, or of Aᵀ, by which to rank them."""

    def center(self, means: Floats) -> Floats:
        """Subtract a mean from each row, before any scale or fill. Returns the rows' squares."""
        self._units = replace(self._units, means=self._units.means + means)
        return self.squares()

    @abstractmethod
    def squares(self) -> Floats:
        """Return each row's sum of squares about its mean, in the units that were given."""

    def standardize(self, shift: Floats | None, factor: Floats | None) -> None:
        """Subtract a number from each row, then multiply each row by another."""
        self._units = self._units.standardized(shift, factor)

    @abstractmethod
    def refill(self, lefts: Sequence[Array], right: Array) -> tuple[Floats, Floats, float]:
        """Write the signal leftᵀ @ right into the holes, where `lefts` stack up to left.

        Returns each row's sum and sum of squares of the residuals in its observed cells, and
        the sum of squares of the change in the holes.
        """
