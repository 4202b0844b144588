"""The features of users or items, on a common scale."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from linkedmf.linalg.arrays import Bools, Floats, Ints, Sparse
from linkedmf.linalg.kernels.products import as_csr
from linkedmf.recommend.described import Described


@dataclass(frozen=True)
class Features:
    """Features on a common scale, with a row for each id.

    A feature that most ids have a value of is standardised, unless it is 0 or 1. Any other keeps
    its zeros, and is divided by its largest size. An unknown value becomes zero.
    """

    labels: pd.Index
    shift: Floats
    scale: Floats
    values: Sparse
    known: Bools  # the ids that have any value

    @classmethod
    def of(cls, given: Described) -> "Features":
        """Learn the scale from `given`."""
        cells, width = given.values.tocoo(), len(given.labels)
        groups = pd.Series(cells.data).groupby(cells.col)
        found = groups.agg(["count", "mean", "std", "min", "max"]).reindex(range(width)).fillna(0)
        binary = (
            np.bincount(cells.col, np.nan_to_num(cells.data * (cells.data - 1)) != 0, width) == 0
        )
        centered = ~binary & (2 * found["count"] > np.count_nonzero(np.diff(given.values.indptr)))
        scale = np.where(centered, found["std"], found[["min", "max"]].abs().max(axis=1))
        shift = np.where(centered, found["mean"], 0.0)
        empty = as_csr(sparse.csr_array((0, width)))
        coding = cls(
            given.labels, shift, np.where(scale > 0, scale, np.inf), empty, np.zeros(0, bool)
        )
        return coding.updated(given)

    def updated(self, given: Described) -> "Features":
        """Return the features of `given`'s ids, which start with these. Its values come first."""
        cells, shape = given.values.tocoo(), (len(given.ids), len(self.labels))
        columns = self.labels.get_indexer(given.labels)[cells.col]
        used = (columns >= 0) & ~np.isnan(cells.data)
        rows, columns = cells.row[used], columns[used]
        scaled = (cells.data[used] - self.shift[columns]) / self.scale[columns]
        known, old = np.bincount(rows, minlength=shape[0]) > 0, self.values.tocoo()
        values = sparse.csr_array((scaled, (rows, columns)), shape)
        values += sparse.csr_array((old.data * ~known[old.row], old.coords), shape)
        known[: len(self.known)] |= self.known
        return replace(self, values=as_csr(values), known=known)

    def rows(self, chosen: Ints) -> "Features":
        """Return some ids' features."""
        return replace(self, values=as_csr(self.values[chosen]), known=self.known[chosen])
