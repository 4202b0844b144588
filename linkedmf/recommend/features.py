"""What is known of users or items: from a table to a sparse matrix, and on to a common scale."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from linkedmf.core.errors import InputError, listing, quote
from linkedmf.core.tables import LARGEST, REAL_KINDS
from linkedmf.linalg.arrays import Bools, Floats, Ints, Sparse
from linkedmf.linalg.sparse import by_row, rows_of
from linkedmf.recommend.columns import EPOCH
from linkedmf.recommend.ids import NOUNS, as_ids


class Described(NamedTuple):
    """Ids × features, in the caller's units. A stored NaN is unknown."""

    ids: pd.Index
    labels: pd.Index
    values: Sparse

    def on(self, ids: pd.Index) -> "Described":
        """Return the same features with a row for each of `ids`, which include these."""
        cells = self.values.tocoo()
        at = ids.get_indexer(self.ids)[cells.row], cells.col
        values = sparse.csr_array((cells.data, at), (len(ids), len(self.labels)))
        return Described(ids, self.labels, values)


def described(given: Any, side: int) -> Described:
    """Read a DataFrame indexed by id, or a matrix whose row r is the id r."""
    name = f"{NOUNS[side]}_features"
    if isinstance(given, pd.Series):
        given = given.to_frame()
    if not (isinstance(given, pd.DataFrame | np.ndarray) or sparse.issparse(given)):
        raise InputError(f"{name} must be a DataFrame indexed by id; got {type(given).__name__}.")
    if given.ndim != 2 or not all(given.shape):
        raise InputError(f"{name} must have rows and columns; its shape is {given.shape}.")
    if sparse.issparse(given):
        ids, labels = as_ids(range(given.shape[0]), side), pd.RangeIndex(given.shape[1])
        found = Described(ids, labels, sparse.csr_array(given, dtype=np.float64))
    else:
        found = _encoded(pd.DataFrame(given), side, name)
    if (huge := np.abs(found.values.data) > LARGEST).any():
        row, label = rows_of(found.values)[huge][0], found.labels[found.values.indices[huge][0]]
        raise InputError(f"In {name}, {quote(label)} of {quote(found.ids[row])} is infinite.")
    return found


def _encoded(table: pd.DataFrame, side: int, name: str) -> Described:
    if NOUNS[side] in table.columns:
        table = table.set_index(NOUNS[side])
    ids = as_ids(table.index, side)
    for kind, labels in (("ids", ids), ("columns", table.columns)):
        if not labels.is_unique:
            repeated = listing(labels[labels.duplicated()].unique())
            raise InputError(f"In {name}, {kind} are repeated: {repeated}. Merge them first.")
    names, blocks = [], []
    for own, rows, columns, values in _columns(table.reset_index(drop=True)):
        names += own
        blocks.append(sparse.coo_array((values, (rows, columns)), (len(ids), len(own))))
    if not names or len(set(names)) < len(names):
        raise InputError(f"In {name}, the columns give no features, or two of the same name.")
    return Described(ids, pd.Index(names, tupleize_cols=False), sparse.hstack(blocks, "csr"))


def _columns(table: pd.DataFrame) -> Iterator[tuple[list[Any], Ints, Ints, Any]]:
    """Yield each column's features. Text, categories and lists give one for each value."""
    for name, values in table.items():
        values = values.infer_objects()
        if values.dtype.kind == "M":
            values = (pd.to_datetime(values, utc=True) - EPOCH).dt.total_seconds()
        if values.dtype.kind in REAL_KINDS:
            numbers = values.to_numpy(np.float64, na_value=np.nan)
            rows = np.flatnonzero((numbers != 0) | (not isinstance(values.dtype, pd.SparseDtype)))
            yield [name], rows, np.zeros_like(rows), numbers[rows]
        else:
            tags = values.astype(object).explode().dropna().map(str)
            cells = tags.rename("tag").reset_index().drop_duplicates()
            codes, levels = pd.factorize(cells["tag"], sort=True)
            own = [f"{name}={level}" for level in levels]
            yield own, cells["index"].to_numpy(), codes, np.ones(len(codes))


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
        empty = by_row(sparse.csr_array((0, width)))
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
        return replace(self, values=by_row(values), known=known)

    def rows(self, chosen: Ints) -> "Features":
        """Return some ids' features."""
        return replace(self, values=by_row(self.values[chosen]), known=self.known[chosen])
