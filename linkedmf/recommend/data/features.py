"""Side features of users or items: read from a table, and put on a common scale."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from linkedmf.core.errors import InputError, listing, quote
from linkedmf.core.inputs.tables import LARGEST, REAL_KINDS
from linkedmf.linalg.arrays import Bools, Floats, Ints, Sparse
from linkedmf.linalg.kernels.products import as_csr, enlarged, rows_of
from linkedmf.recommend.data.columns import as_numbers, check
from linkedmf.recommend.data.ids import NOUNS, as_ids, as_text

# The constant feature of a regression has this value. It is large so that ridge hardly shrinks it.
CONSTANT = 3.0
# A column is taken for misplaced ids if it holds this share of the ids that it could hold.
ID_OVERLAP = 0.9


class FeatureTable(NamedTuple):
    """Ids × features, in the caller's units. A stored NaN is unknown."""

    ids: pd.Index
    labels: pd.Index
    values: Sparse

    def reindexed(self, ids: pd.Index) -> "FeatureTable":
        """Return the same features with a row for each of `ids`, which include these."""
        cells, shape = self.values.tocoo(), (len(ids), len(self.labels))
        at = ids.get_indexer(self.ids)[cells.row], cells.col
        return FeatureTable(ids, self.labels, sparse.csr_array((cells.data, at), shape))


@dataclass(frozen=True)
class Features:
    """Features on a common scale, (value − shift) / scale, with a row for each id.

    A feature that most ids have a value of is standardised, unless it is 0 or 1. Any other keeps
    its zeros, and is divided by its largest absolute value. An unknown value becomes zero.
    """

    labels: pd.Index
    shift: Floats
    scale: Floats
    values: Sparse
    known: Bools  # the ids that have any value
    constant: float  # the `CONSTANT` of the fit, which its coefficients depend on

    @classmethod
    def of(cls, table: FeatureTable) -> "Features":
        """Learn the scale from `table`, and apply it."""
        cells, (count, width) = table.values.tocoo(), table.values.shape
        groups = pd.Series(cells.data).groupby(cells.col)
        found = groups.agg(["count", "mean", "std", "min", "max"]).reindex(range(width)).fillna(0)
        binary = np.bincount(cells.col, np.abs(cells.data * (cells.data - 1)) > 0, width) == 0
        centered = ~binary & (2 * found["count"] > np.count_nonzero(np.diff(table.values.indptr)))
        scale = np.where(centered, found["std"], found[["min", "max"]].abs().max(axis=1))
        shift, scale = np.where(centered, found["mean"], 0.0), np.where(scale > 0, scale, np.inf)
        empty, known = sparse.csr_array((count, width)), np.zeros(count, bool)
        return cls(table.labels, shift, scale, empty, known, CONSTANT).updated(table)

    def updated(self, table: FeatureTable) -> "Features":
        """Replace the features of each id that has a value in `table`, which has the same rows."""
        cells, shape = table.values.tocoo(), self.values.shape
        columns = self.labels.get_indexer(table.labels)[cells.col]
        used = (columns >= 0) & ~np.isnan(cells.data)
        rows, columns = cells.row[used], columns[used]
        scaled = (cells.data[used] - self.shift[columns]) / self.scale[columns]
        given, old = np.bincount(rows, minlength=shape[0]) > 0, self.values.tocoo()
        values = sparse.csr_array((scaled, (rows, columns)), shape)
        values += sparse.csr_array((old.data * ~given[old.row], old.coords), shape)
        return replace(self, values=as_csr(values), known=self.known | given)

    def padded(self, count: int) -> "Features":
        """Return the features of `count` ids, of which the new ones have none."""
        values = enlarged(self.values, (count, len(self.labels)))
        return replace(self, values=values, known=np.pad(self.known, (0, count - len(self.known))))

    def rows(self, chosen: Ints) -> "Features":
        """Return some ids' features."""
        return replace(self, values=as_csr(self.values[chosen]), known=self.known[chosen])

    def design(self) -> Sparse:
        """Return the features, and a last column that is constant for the ids that have any."""
        constant = sparse.csr_array(self.constant * self.known[:, None])
        return as_csr(sparse.hstack([self.values, constant]))


def read_features(
    given: Any, known: pd.Index, column: Hashable, fitted: pd.Index | None = None
) -> FeatureTable:
    """Read a DataFrame, or a matrix whose row r is the id r.

    `known` are the ids of the interactions, which had them in `column`. If a fit already has the
    features `fitted`, the table's columns are read as they were then.
    """
    name, side = f"{known.name}_features", NOUNS.index(str(known.name))
    given = given.to_frame() if isinstance(given, pd.Series) else given
    if not (isinstance(given, pd.DataFrame | np.ndarray) or sparse.issparse(given)):
        raise InputError(f"{name} must be a DataFrame indexed by id; got {type(given).__name__}.")
    if given.ndim != 2 or not all(given.shape):
        raise InputError(f"{name} must have rows and columns; its shape is {given.shape}.")
    if sparse.issparse(given):
        ids, labels = as_ids(range(given.shape[0]), side), pd.RangeIndex(given.shape[1])
        found = FeatureTable(ids, labels, sparse.csr_array(given, dtype=np.float64))
    else:
        table = pd.DataFrame(given)
        table = _indexed(table, known, column) if isinstance(given, pd.DataFrame) else table
        found = _encoded(table, as_ids(table.index, side), name, fitted)
    if (huge := np.abs(found.values.data) > LARGEST).any():
        row, label = rows_of(found.values)[huge][0], found.labels[found.values.indices[huge][0]]
        raise InputError(f"In {name}, {quote(label)} of {quote(found.ids[row])} is infinite.")
    return found


def _indexed(table: pd.DataFrame, known: pd.Index, column: Hashable) -> pd.DataFrame:
    """Return the table with the ids as its index. An index with no name may be mere row numbers."""
    if table.index.name is not None or isinstance(table.index, pd.MultiIndex):
        return table
    for name in (column, known.name):
        if name in table.columns and table.columns.is_unique:
            return table.set_index(name)
    ids, index = set(map(as_text, known)), list(map(as_text, table.index))
    enough = max(len(ids & set(index)), ID_OVERLAP * min(len(ids), len(table)))
    for name, values in table.items():
        if values.dtype.kind in "iuO" and len(table) > 2:
            texts = list(map(as_text, values))
            if len(ids & set(texts)) >= enough and len(set(texts)) == len(texts) and texts != index:
                raise InputError(
                    f"In {known.name}_features, the ids seem to be in the column {quote(name)}. "
                    "Make that the index (in a file, the first column), or else name the index."
                )
    return table


def _encoded(table: pd.DataFrame, ids: pd.Index, name: str, fit: pd.Index | None) -> FeatureTable:
    """Return a table's columns as numbers. `fit` has the labels of a fit's features, if any."""
    for kind, labels in (("ids", ids), ("columns", table.columns)):
        if not labels.is_unique:
            repeated = listing(labels[labels.duplicated()].unique())
            raise InputError(f"In {name}, {kind} are repeated: {repeated}. Merge them first.")
    names, blocks = [], []
    for label, values in table.items():
        numeric = _is_numeric(values) if fit is None else label in fit
        if not (fit is None or numeric or any(str(tag).startswith(f"{label}=") for tag in fit)):
            raise InputError(
                f"The fit's {name} have no column {quote(label)}; they are {listing(fit)}."
            )
        more, block = _number(values) if numeric else _one_hot(values)
        names += more
        blocks.append(block)
    if not names or len(set(names)) < len(names):
        raise InputError(f"In {name}, the columns give no features, or two of the same name.")
    return FeatureTable(ids, pd.Index(names, tupleize_cols=False), sparse.hstack(blocks, "csr"))


def _is_numeric(values: pd.Series) -> bool:
    kind = values.infer_objects().dtype.kind
    numbers = ("decimal", "boolean", "integer", "floating", "mixed-integer-float")
    return kind in f"{REAL_KINDS}mM" or pd.api.types.infer_dtype(values) in numbers


def _number(values: pd.Series) -> tuple[list[Any], Sparse]:
    numbers = as_numbers(values)
    check(values, ~np.isnan(numbers) | values.isna().to_numpy(), "is not a number, as in the fit")
    rows = np.flatnonzero((numbers != 0) | (not isinstance(values.dtype, pd.SparseDtype)))
    return [values.name], sparse.coo_array((numbers[rows], (rows, 0 * rows)), (len(values), 1))


def _one_hot(values: pd.Series) -> tuple[list[Any], Sparse]:
    """Return one feature for each value of some text, categories or lists of tags."""
    tags = values.reset_index(drop=True).astype(object).explode().dropna().map(as_text)
    cells = tags.rename("tag").reset_index().drop_duplicates()
    codes, levels = pd.factorize(cells["tag"], sort=True)
    entries, shape = (np.ones(len(codes)), (cells["index"], codes)), (len(values), len(levels))
    return [f"{values.name}={level}" for level in levels], sparse.coo_array(entries, shape)
