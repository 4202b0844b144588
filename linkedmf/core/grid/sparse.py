"""A sparse block of interactions, or of the features of their users or items."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np

from linkedmf.core.memory import check_memory
from linkedmf.linalg.arrays import Floats, Sparse


@dataclass(frozen=True, eq=False)
class SparseBlock:
    """Features × samples, with a stated meaning for the cells that are not stored.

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
        way_out = "The models of linkedmf.recommend fit and predict it as it is."
        work = f"A sparse block of {height:,} × {width:,}, with all its cells,"
        check_memory(8 * height * width, work, way_out)

    def dense(self) -> Floats:
        """Return all the cells."""
        self.check_fits()
        values, entries = np.full(self.matrix.shape, self.absent), self.matrix.tocoo()
        values[entries.coords] = entries.data
        return values
