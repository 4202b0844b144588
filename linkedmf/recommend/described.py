"""From a table of what is known of users, or items, to a sparse matrix."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from linkedmf.core.errors import InputError, listing, quote
from linkedmf.core.inputs.tables import LARGEST, REAL_KINDS
from linkedmf.linalg.arrays import Sparse
from linkedmf.linalg.kernels.products import rows_of
from linkedmf.recommend.columns import as_numbers, check
from linkedmf.recommend.ids import NOUNS, SIDES, as_ids, spelling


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


def described(
    given: Any, known: pd.Index, column: Hashable, fitted: pd.Index | None = None
) -> Described:
    """Read a DataFrame, or a matrix whose row r is the id r.

    `known` are the ids of the interactions, which had them in `column`. If a fit already has the
    features `fitted`, the table's columns are read as they were then.
    """
    name, side = f"{known.name}_features", NOUNS.index(str(known.name))
    if isinstance(given, pd.Series):
        given = given.to_frame()
    if not (isinstance(given, pd.DataFrame | np.ndarray) or sparse.issparse(given)):
        raise InputError(f"{name} must be a DataFrame indexed by id; got {type(given).__name__}.")
    if given.ndim != len(SIDES) or not all(given.shape):
        raise InputError(f"{name} must have rows and columns; its shape is {given.shape}.")
    if sparse.issparse(given):
        ids, labels = as_ids(range(given.shape[0]), side), pd.RangeIndex(given.shape[1])
        found = Described(ids, labels, sparse.csr_array(given, dtype=np.float64))
    else:
        table = (
            _indexed(given, known, column)
            if isinstance(given, pd.DataFrame)
            else pd.DataFrame(given)
        )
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
    ids, index = set(map(spelling, known)), list(map(spelling, table.index))
    for name, values in table.items():
        if values.dtype.kind in "iuO" and len(table) > 2:
            own = list(map(spelling, values))
            as_good = len(ids & set(own)) >= max(
                len(ids & set(index)), 0.9 * min(len(ids), len(table))
            )
            if as_good and len(set(own)) == len(own) and own != index:
                raise InputError(
                    f"In {known.name}_features, the ids seem to be in the column {quote(name)}. "
                    "Make that the index (in a file, the first column), or else name the index."
                )
    return table


def _encoded(table: pd.DataFrame, ids: pd.Index, name: str, fitted: pd.Index | None) -> Described:
    for kind, labels in (("ids", ids), ("columns", table.columns)):
        if not labels.is_unique:
            repeated = listing(labels[labels.duplicated()].unique())
            raise InputError(f"In {name}, {kind} are repeated: {repeated}. Merge them first.")
    names, blocks = [], []
    for label, values in table.items():
        numeric = _is_numeric(values) if fitted is None else label in fitted
        if (
            fitted is not None
            and not numeric
            and not any(str(own).startswith(f"{label}=") for own in fitted)
        ):
            raise InputError(
                f"The fit's {name} have no column {quote(label)}; they are {listing(fitted)}."
            )
        own, block = _number(values) if numeric else _tags(values)
        names += own
        blocks.append(block)
    if not names or len(set(names)) < len(names):
        raise InputError(f"In {name}, the columns give no features, or two of the same name.")
    return Described(ids, pd.Index(names, tupleize_cols=False), sparse.hstack(blocks, "csr"))


def _is_numeric(values: pd.Series) -> bool:
    kind = values.infer_objects().dtype.kind
    numbers = ("decimal", "boolean", "integer", "floating", "mixed-integer-float")
    return kind in f"{REAL_KINDS}mM" or pd.api.types.infer_dtype(values) in numbers


def _number(values: pd.Series) -> tuple[list[Any], Sparse]:
    numbers = as_numbers(values)
    check(values, ~np.isnan(numbers) | values.isna().to_numpy(), "is not a number, as in the fit")
    rows = np.flatnonzero((numbers != 0) | (not isinstance(values.dtype, pd.SparseDtype)))
    return [values.name], sparse.coo_array((numbers[rows], (rows, 0 * rows)), (len(values), 1))


def _tags(values: pd.Series) -> tuple[list[Any], Sparse]:
    """Text, categories and lists give one feature for each value."""
    tags = values.reset_index(drop=True).astype(object).explode().dropna().map(spelling)
    cells = tags.rename("tag").reset_index().drop_duplicates()
    codes, levels = pd.factorize(cells["tag"], sort=True)
    block = sparse.coo_array(
        (np.ones(len(codes)), (cells["index"], codes)), (len(values), len(levels))
    )
    return [f"{values.name}={level}" for level in levels], block
