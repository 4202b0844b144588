"""A block that stores only some of its cells."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np

from linkedmf.core.errors import InputError
from linkedmf.linalg.arrays import Floats, Sparse

MOST_DENSE_CELLS = 2**27  # a gibibyte


@dataclass(frozen=True, eq=False)
class SparseBlock:
    """Features × samples.

    Attributes
    ----------
    matrix
        The stored cells, by column (CSC), with sorted indices. A stored zero is a value.
    absent
        What every other cell holds: zero for counts and clicks, NaN for ratings.
    times
        When each stored cell was observed, in the order of `matrix.data`.
    columns
        If it came from a long table, the name there of each column, by its role.
    """

    matrix: Sparse
    absent: float
    times: Floats | None = None
    columns: Mapping[str, Hashable] = field(default_factory=dict)

    def check_fits(self) -> None:
        """Raise if the block is too large to hold all its cells."""
        height, width = self.matrix.shape
        if height * width > MOST_DENSE_CELLS:
            raise InputError(
                f"A sparse block of {height:,} × {width:,} would take "
                f"{height * width / 2**27:,.1f} GiB with all its cells, and the limit is 1 GiB. "
                "The models of linkedmf.recommend fit and predict it as it is."
            )

    def dense(self) -> Floats:
        """Return all the cells."""
        self.check_fits()
        values, entries = np.full(self.matrix.shape, self.absent), self.matrix.tocoo()
        values[entries.coords] = entries.data
        return values
