"""One input table, checked: numbers in its cells, and labels that identify its rows and columns."""

from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from array_api_compat import is_cupy_array, is_dask_array

from linkedmf.core.errors import InputError, listing, quote
from linkedmf.core.extras import extra
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.linalg.arrays import Floats, Ints, namespace
from linkedmf.linalg.storage.chunked import CELLS, Chunked
from linkedmf.linalg.storage.values import Chunk, as_chunk, is_sparse, stored

NOUNS = ("feature", "sample")
REAL_KINDS = "biuf"
ON_DISK = ("zarr", "h5py")
MERGING = (
    "Merge them with lmf.read(path, aggregate='mean'), with --aggregate on the command line, or "
    "with table.groupby(level=0).mean()."
)
# A table's largest value must lie between these, so that sums of squares stay well within float64.
LARGEST, SMALLEST = 1e100, 1e-100


@dataclass(frozen=True)
class Table:
    """Features × samples. `values` may read the caller's own array, so it is never written to."""

    name: str  # for messages, such as "block ('rna', 'tumor')"
    values: Chunked
    labels: tuple[pd.Index, pd.Index]
    labelled: bool  # arrays are not, and align by position

    def part(self, rows: Ints | None, columns: Ints | None) -> "Table":
        """Return some of the features and samples, or all for None. Nothing is copied."""
        pairs = zip(self.labels, (rows, columns), strict=True)
        features, samples = (labels if at is None else labels[at] for labels, at in pairs)
        return Table(self.name, self.values.take(rows, columns), (features, samples), self.labelled)


def as_table(given: Any, name: str) -> Table:
    """Check a DataFrame, an array (NumPy, CuPy, Dask, zarr) or a SciPy matrix."""
    if isinstance(given, Table):
        return replace(given, name=name)
    if isinstance(given, pd.DataFrame):
        _check_shape(given.shape, given, name)
        return labelled_table(as_numbers(given, name), (given.index, given.columns), name)
    if hasattr(given, "obs_names"):
        raise InputError(f"For {name}, pass adata.to_df().T, or use LinkedMatrices.from_anndata.")
    return labelled_table(given, None, name)


def labelled_table(
    given: Any, labels: tuple[pd.Index, pd.Index] | None, name: str, *, transpose: bool = False
) -> Table:
    """Check an array, which may be samples × features, with any (feature, sample) labels."""
    values = _chunked(given, name, transpose)
    features, samples = labels or map(pd.RangeIndex, values.shape)
    checked = _labels(features, name, ROWS), _labels(samples, name, COLS)
    table = Table(name, values, checked, labels is not None)
    region, largest = max(values.each(_largest), key=itemgetter(1))
    if largest > LARGEST or 0 < largest < SMALLEST:
        part = table.part(*region)
        cells = pd.DataFrame(part.values.dense(), *part.labels)
        row, column = np.argwhere(np.abs(cells.to_numpy()) == largest)[0]
        problem = (
            "is infinite. If it is the log of zero, make it missing (NaN) or add a pseudocount"
            if np.isinf(largest)
            else f"is the largest, and must be between {SMALLEST:g} and {LARGEST:g} in size"
        )
        place = cell(cells, row, column)
        raise InputError(f"In {name}, the value {cells.iloc[row, column]:g} {place} {problem}.")
    return table


def cell(frame: pd.DataFrame, row: int, column: int) -> str:
    """Name a cell for a message."""
    return f"at feature {quote(frame.index[row])}, sample {quote(frame.columns[column])}"


def _chunked(given: Any, name: str, transpose: bool) -> Chunked:
    if type(given).__module__.split(".")[0] in ON_DISK or hasattr(given, "to_memory"):
        given = from_disk(given)
    if is_dask_array(given) or is_sparse(given) or is_cupy_array(given):
        _check_shape(given.shape, given, name)
        if isinstance(given.dtype, np.dtype) and given.dtype.kind not in REAL_KINDS:
            raise InputError(f"In {name}, the values are {given.dtype}, not real numbers.")
        if is_dask_array(given):
            return Chunked.of(given, transpose=transpose)
        return Chunked.of(as_chunk(given, transpose))
    if isinstance(given, np.ma.MaskedArray):
        given = np.where(given.mask, np.nan, given.data)
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InputError(f"In {name}, expected rows of numbers, all of one length.") from error
    _check_shape(array.shape, given, name)
    if array.dtype not in (np.float32, np.float64):
        array = as_numbers(pd.DataFrame(array, copy=False), name)
    return Chunked.of(array.T if transpose else array)


def from_disk(stored: Any) -> Any:
    """Return a Dask array that reads an array of zarr or h5py, or an AnnData's backed matrix."""
    dask = extra("dask.array", "dask")
    if hasattr(stored, "group"):  # a sparse matrix
        return extra("anndata.experimental", "anndata").read_elem_lazy(stored.group)
    limit = CELLS * stored.dtype.itemsize
    chunks = dask.core.normalize_chunks(
        "auto", stored.shape, limit, stored.dtype, stored.chunks or (1, stored.shape[-1])
    )
    if "encoding-type" in stored.attrs:  # anndata's reader lets each worker open the file itself
        lazy = extra("anndata.experimental", "anndata").read_elem_lazy
        return lazy(stored, chunks=tuple(sizes[0] for sizes in chunks))
    return dask.from_array(stored, chunks, name=False)


def _check_shape(shape: tuple[Any, ...], given: Any, name: str) -> None:
    if len(shape) != len(NOUNS) or np.isnan(shape).any():
        raise InputError(
            f"Expected {name} to be a DataFrame or a 2-D array of features × samples; "
            f"got {type(given).__name__} with shape {shape}."
        )
    if not all(shape):
        raise InputError(f"In {name}, there are no values: its shape is {shape}.")


def _largest(chunk: Chunk) -> float:
    """Return the largest absolute value in a chunk."""
    values = stored(chunk)
    if (xp := namespace(values)) is np:
        low, high = (end.reduce(values, None, initial=0) for end in (np.fmin, np.fmax))  # no copy
        return float(max(high, -low))
    return float(xp.max(xp.where(xp.isnan(values), 0.0, xp.abs(values))))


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
    """Return a DataFrame's cells as floats, or raise an error that names one that is no number."""
    dtypes = frame.dtypes.to_numpy()
    if all(isinstance(dtype, np.dtype) and dtype.kind in REAL_KINDS for dtype in set(dtypes)):
        single = all(dtype == np.float32 for dtype in set(dtypes))
        return frame.to_numpy(dtype=np.float32 if single else np.float64)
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
