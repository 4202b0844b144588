"""A chunk is features × samples in memory: an array in which NaN is a hole, or sparse values."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from linkedmf.linalg.arrays import Array, Bools, Floats, Ints, Sparse, namespace, to_host
from linkedmf.linalg.factors import Factors

EXACT_SINGLES = 2**24  # whole numbers up to this are exact in single precision


@dataclass(frozen=True, eq=False)
class SparseValues:
    """matrix + offset, where a cell that the matrix (CSC) does not store is zero.

    Attributes
    ----------
    seen
        Marks the features, and the samples, that are not holes. The others store nothing.
    offset
        The factors of a low-rank term, such as a trend that was removed.
    """

    matrix: Sparse
    seen: tuple[Bools, Bools]
    offset: Factors | None = None

    @classmethod
    def of(cls, matrix: Sparse) -> "SparseValues":
        """Take any SciPy matrix. The result may share its memory."""
        from scipy import sparse  # it is slow to import

        matrix = sparse.csc_array(matrix)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        data = matrix.data
        whole = data.dtype.kind in "biu" and np.abs(data).max(initial=0) <= EXACT_SINGLES
        matrix.data = data.astype(np.float32 if whole else float_type(data.dtype), copy=False)
        return cls(matrix, (np.ones(matrix.shape[0], bool), np.ones(matrix.shape[1], bool)))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.seen[0]), len(self.seen[1])

    @property
    def dtype(self) -> np.dtype[Any]:
        return float_type(self.matrix.dtype)


Chunk: TypeAlias = Any  # an array of any library, or SparseValues


def float_type(dtype: Any) -> np.dtype[Any]:
    """Return the type that numbers are kept as: single precision only if they came so."""
    return np.dtype(np.float32 if dtype in (np.float16, np.float32) else np.float64)


def is_sparse(given: Any) -> bool:
    """Whether `given` is a SciPy matrix, without importing the package."""
    sparse = sys.modules.get("scipy.sparse")  # it is loaded if `given` is one
    return sparse is not None and sparse.issparse(given)


def as_chunk(given: Any, transpose: bool = False) -> Chunk:
    """Return an array or a SciPy matrix as a chunk, copied only if its type must change."""
    given = given.T if transpose else given
    if is_sparse(given):
        return SparseValues.of(given)
    xp = namespace(given)
    return given if given.dtype == xp.float32 else xp.astype(given, xp.float64, copy=False)


def dense(chunk: Chunk) -> NDArray[Any]:
    """Return all the cells, on the host."""
    if not isinstance(chunk, SparseValues):
        return to_host(chunk)
    values: NDArray[Any] = chunk.matrix.toarray()
    if chunk.offset is not None:
        values += chunk.offset[0].T @ chunk.offset[1]
    values[~chunk.seen[0]] = values[:, ~chunk.seen[1]] = np.nan
    return values


def stored(chunk: Chunk) -> Array:
    """Return the numbers that a chunk stores."""
    return chunk.matrix.data if isinstance(chunk, SparseValues) else chunk


def taken(chunk: Chunk, rows: Ints, columns: Ints) -> Chunk:
    """Return some rows and columns, where position −1 gives holes. It may be a view."""
    for axis, at in sorted(enumerate((rows, columns)), key=lambda pair: _cost(chunk, *pair)):
        run = _as_run(at)
        if run == slice(0, chunk.shape[axis]):
            continue
        if isinstance(chunk, SparseValues):
            chunk = _sparse_part(chunk, axis, run or at)
        elif run:
            chunk = chunk[:, run] if axis else chunk[run, :]
        else:
            xp = namespace(chunk)
            chunk = xp.take(chunk, xp.asarray(np.maximum(at, 0)), axis=axis)
            if (at < 0).any():
                chunk = xp.where(xp.asarray(np.expand_dims(at < 0, 1 - axis)), xp.nan, chunk)
    return chunk


def joined(chunks: Sequence[Sequence[Chunk]]) -> Chunk:
    """Return rows of chunks as one. Sparse ones have neither holes nor offsets."""
    if len(chunks) == len(chunks[0]) == 1:
        return chunks[0][0]
    if not isinstance(chunks[0][0], SparseValues):
        return np.block([list(row) for row in chunks])
    from scipy import sparse

    matrices = [[chunk.matrix for chunk in row] for row in chunks]
    return SparseValues.of(sparse.block_array(matrices, format="csc"))


def observed(chunk: Chunk) -> tuple[Ints, Ints]:
    """Count the observations in each row, and in each column."""
    if isinstance(chunk, SparseValues):
        (rows, columns), matrix = chunk.seen, chunk.matrix
        holes = np.flatnonzero(np.isnan(matrix.data))
        at = matrix.indices[holes], np.searchsorted(matrix.indptr, holes, side="right") - 1
        return (
            rows * columns.sum() - np.bincount(at[0], minlength=len(rows)),
            columns * rows.sum() - np.bincount(at[1], minlength=len(columns)),
        )
    xp, (height, width) = namespace(chunk), chunk.shape
    marks = xp.isnan(chunk)
    if not xp.any(marks):
        return np.full(height, width), np.full(width, height)
    return (
        width - to_host(xp.count_nonzero(marks, axis=1)),
        height - to_host(xp.count_nonzero(marks, axis=0)),
    )


def column_sums(chunk: Chunk, weights: Floats) -> tuple[Floats, Floats]:
    """Return each column's sums of values and of weights, over its observed, weighted rows."""
    used = (weights != 0).astype(float)
    if isinstance(chunk, SparseValues) and chunk.offset is None:
        sums = used @ chunk.matrix
        if not np.isnan(sums).any():
            return sums, weights @ chunk.seen[0] * chunk.seen[1]
    values = dense(chunk)
    return used @ np.nan_to_num(values), weights @ ~np.isnan(values)


def _as_run(at: Ints) -> slice | None:
    """Return consecutive positions as a slice, and None for any others."""
    rising = len(at) and at[0] >= 0 and bool(np.all(np.diff(at) == 1))
    return slice(int(at[0]), int(at[-1]) + 1) if rising else None


def _cost(chunk: Chunk, axis: int, at: Ints) -> float:
    """Rank the cut along one axis, so that the cut that copies least is made first."""
    if isinstance(chunk, SparseValues):
        return -axis
    return 0 if _as_run(at) else len(at) / chunk.shape[axis]


def _sparse_part(chunk: SparseValues, axis: int, at: Ints | slice) -> SparseValues:
    matrix, seen = chunk.matrix, list(chunk.seen)
    # Position −1 reads an empty line past the last.
    ends = np.append(matrix.indptr, matrix.indptr[-1]) if axis else matrix.indptr
    shape = np.add(matrix.shape, (1 - axis, axis))
    padded = type(matrix)((matrix.data, matrix.indices, ends), tuple(shape))
    seen[axis] = np.append(seen[axis], False)[at]
    offset = chunk.offset and (
        (chunk.offset[0], chunk.offset[1][:, at])
        if axis
        else (chunk.offset[0][:, at], chunk.offset[1])
    )
    if axis and isinstance(at, slice):  # several times faster than SciPy's slicing
        cells = slice(ends[at.start], ends[at.stop])
        ends = ends[at.start : at.stop + 1] - ends[at.start]
        arrays = matrix.data[cells], matrix.indices[cells], ends
        part = type(matrix)(arrays, (shape[0], len(ends) - 1))
    else:
        part = padded[:, at] if axis else padded[at, :]
    return SparseValues(part, (seen[0], seen[1]), offset)
