"""One input table, checked: numbers in its cells, and labels that identify its rows and columns."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError, listing, quote
from linkedmf.core.presence import COLS, ROWS
from linkedmf.linalg.arrays import Floats, Ints, to_host

NOUNS = ("feature", "sample")
REAL_KINDS = "biuf"
MERGING = (
    "Merge them with lmf.read(path, aggregate='mean'), with --aggregate on the command line, or "
    "with table.groupby(level=0).mean()."
)
# Variances of variances must stay within the range of a double.
LARGEST, SMALLEST = 1e100, 1e-100


@dataclass(frozen=True)
class Table:
    """Features × samples. `values` may be the caller's own array, so it is never written to."""

    name: str  # for messages, such as "block ('rna', 'tumor')"
    values: Floats
    labels: tuple[pd.Index, pd.Index]
    labelled: bool  # arrays are not, and align by position

    def with_columns(self, positions: Ints) -> "Table":
        """Return some of the samples."""
        features, samples = self.labels
        part = self.values[:, positions]
        return Table(self.name, part, (features, samples[positions]), self.labelled)


def as_table(given: Any, name: str) -> Table:
    """Check a DataFrame or an array, and return it as a table of floats."""
    labelled = isinstance(given, pd.DataFrame)
    frame = given if labelled else _array_frame(given, name)
    if frame.empty:
        raise InputError(f"In {name}, there are no values: its shape is {frame.shape}.")
    labels = (_labels(frame.index, name, ROWS), _labels(frame.columns, name, COLS))
    values = as_numbers(frame, name)
    largest = max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None))
    if largest > LARGEST or 0 < largest < SMALLEST:
        at = np.argwhere(np.abs(values) == largest)[0]
        problem = (
            "is infinite. If it is the log of zero, make it missing (NaN) or add a pseudocount"
            if np.isinf(largest)
            else f"is the largest, and must be between {SMALLEST:g} and {LARGEST:g} in size"
        )
        raise InputError(f"In {name}, the value {values[*at]:g} {cell(frame, *at)} {problem}.")
    return Table(name, values, labels, labelled)


def cell(frame: pd.DataFrame, row: int, column: int) -> str:
    """Name a cell for a message."""
    return f"at feature {quote(frame.index[row])}, sample {quote(frame.columns[column])}"


def _array_frame(given: Any, name: str) -> pd.DataFrame:
    sparse = sys.modules.get("scipy.sparse")  # it is loaded if `given` is one of its matrices
    if sparse is not None and sparse.issparse(given):
        given = given.toarray()
    if hasattr(given, "obs_names"):
        raise InputError(f"For {name}, pass adata.to_df().T, or use LinkedMatrices.from_anndata.")
    if isinstance(given, np.ma.MaskedArray):
        given = np.where(given.mask, np.nan, given.data)
    try:
        array = to_host(given)
    except ValueError as error:
        raise InputError(
            f"In {name}, expected a table of numbers whose rows have one length."
        ) from error
    if array.ndim != len(NOUNS):
        raise InputError(
            f"Expected {name} to be a DataFrame or a 2-D array of features × samples; "
            f"got {type(given).__name__} with shape {array.shape}."
        )
    return pd.DataFrame(array, copy=False)


def _labels(index: pd.Index, name: str, side: int) -> pd.Index:
    labels = index.to_flat_index()
    if isinstance(labels, pd.CategoricalIndex):
        labels = labels.astype(labels.categories.dtype if not labels.hasnans else object)
    if labels.hasnans:
        position = np.flatnonzero(labels.isna())[0] + 1
        raise InputError(f"In {name}, {NOUNS[side]} number {position} has no label.")
    if not labels.is_unique:
        repeated = labels[labels.duplicated()].unique()
        raise InputError(
            f"In {name}, {NOUNS[side]} labels are repeated: {listing(repeated)}. "
            + (MERGING if side == ROWS else "Rename the repeats, or drop them.")
        )
    return labels


def as_numbers(frame: pd.DataFrame, name: str) -> Floats:
    dtypes = frame.dtypes.to_numpy()
    if all(isinstance(dtype, np.dtype) and dtype.kind in REAL_KINDS for dtype in set(dtypes)):
        return frame.to_numpy(dtype=np.float64)
    values = np.empty(frame.shape)
    for position, (sample, column) in enumerate(frame.items()):
        if column.dtype.kind in "cmM":
            raise InputError(
                f"In {name}, sample {quote(sample)} holds {column.dtype} values, not real numbers."
            )
        cells = column.to_numpy(dtype=object, na_value=np.nan)
        try:
            values[:, position] = cells
        except (TypeError, ValueError) as error:
            row = next(row for row, value in enumerate(cells) if not _is_number(value))
            raise InputError(
                f"In {name}, {quote(cells[row])} {cell(frame, row, position)} is not a number. "
                "Make missing values NaN, and drop columns of annotation."
            ) from error
    return values


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True
