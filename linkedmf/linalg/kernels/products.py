"""Products with sparse matrices. Thin matrices have a row for each label."""

import math
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import is_cupy_namespace
from numpy.typing import NDArray
from scipy import sparse

from linkedmf.linalg.arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    Namespace,
    Singles,
    Sparse,
    namespace,
    to_host,
)
from linkedmf.linalg.kernels.threads import by_rows, compiled, in_parallel, row_chunks

# A CSR matrix as the kernels take it: its index pointers, column indices and values.
Csr: TypeAlias = tuple[Ints, Ints, Singles]

# BLAS multiplies about 30 times as fast as a sparse kernel, so dense work is cut into fewer pieces.
BLAS_SPEED, MOST_DENSE_PIECES = 30, 16
# In a product with the transpose each piece fills a whole result, so few pieces are used.
MOST_SUMS = 4
# A cache line holds 16 single-precision numbers. For a matrix with at least LEAST_PADDED stored
# cells, the thin matrix is cut into strips of at most MOST_LINES lines, and padded to whole lines.
LINE, MOST_LINES, LEAST_PADDED = 16, 4, 2**21


class Products:
    """A CSR matrix on a device: with cuSPARSE on a GPU, and with the kernels here otherwise."""

    def __init__(self, matrix: Sparse, xp: Namespace, dtype: Any = np.float32) -> None:
        self.shape, self._xp, self._dtype = matrix.shape, xp, np.dtype(dtype)
        self._matrix = matrix
        if matrix.dtype != dtype:
            parts = matrix.data.astype(dtype), matrix.indices, matrix.indptr
            self._matrix = sparse.csr_array(parts, matrix.shape)
        if is_cupy_namespace(xp):
            self._matrix = import_module("cupyx.scipy.sparse").csr_matrix(self._matrix)

    def times(self, thin: Array, *, transpose: bool = False) -> Array:
        """Return matrix @ thin, or matrixᵀ @ thin."""
        xp, matrix, dtype = self._xp, self._matrix, self._dtype
        if not thin.shape[1]:
            return xp.asarray(np.zeros((self.shape[transpose], 0), dtype))
        if is_cupy_namespace(xp):
            return (matrix.T if transpose else matrix) @ thin.astype(dtype, copy=False)
        thin, width = to_host(thin), thin.shape[1]
        if width <= LINE or matrix.nnz < LEAST_PADDED:
            return xp.asarray(self._times(np.require(thin, dtype, ["C", "W"]), transpose))
        # A row of whole cache lines, and few of them, is read a third faster.
        parts = []
        for start in range(0, width, MOST_LINES * LINE):
            strip = thin[:, start : start + MOST_LINES * LINE]
            padded = _aligned((len(strip), strip.shape[1] + -strip.shape[1] % LINE), dtype)
            padded[:, : strip.shape[1]] = strip
            parts.append(self._times(padded, transpose)[:, : strip.shape[1]])
        return xp.asarray(np.hstack(parts))

    def _times(self, thin: NDArray[Any], transpose: bool) -> NDArray[Any]:
        matrix, work = csr_parts(self._matrix), self._matrix.nnz * thin.shape[1] / 4
        pieces = row_chunks(self.shape[0], work, MOST_SUMS) if transpose else [slice(0)]
        sums = _aligned((len(pieces), self.shape[transpose], thin.shape[1]), self._dtype)
        if not transpose:
            by_rows(_times, self.shape[0], work, matrix, thin, sums[0])
            return np.asarray(sums[0])
        jobs = [(rows.start, rows.stop, matrix, thin, sums[at]) for at, rows in enumerate(pieces)]
        in_parallel(lambda job: _transposed_times(*job), jobs)
        return np.asarray(sums.sum(axis=0))


def _aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return zeros that start on a cache line."""
    size = math.prod(shape)
    room = np.zeros(size + LINE, dtype)
    start = -room.ctypes.data % 64 // dtype.itemsize
    return room[start : start + size].reshape(shape)


def singles(values: Any) -> Singles:
    """Return an array as the kernels take it: contiguous, writable and in single precision."""
    return np.require(values, np.float32, ["C", "W"])


def as_csr(matrix: Sparse, values: NDArray[Any] | None = None) -> Sparse:
    """Return a matrix as the kernels take it (CSR), with other `values` in its cells if given."""
    matrix = matrix.tocsr()
    parts = (np.require(part, np.int32, ["C", "W"]) for part in (matrix.indices, matrix.indptr))
    values = singles(matrix.data if values is None else values)
    return sparse.csr_array((values, *parts), matrix.shape)


def pattern_of(matrix: Sparse, value: float = 1.0) -> Sparse:
    """Return a CSR matrix with one value in all its stored cells."""
    return as_csr(matrix, np.full(matrix.nnz, value, np.float32))


def csr_parts(matrix: Sparse) -> Csr:
    """Return the three arrays of a CSR matrix."""
    return matrix.indptr, matrix.indices, matrix.data


def enlarged(matrix: Sparse, shape: tuple[int, int]) -> Sparse:
    """Return a CSR matrix with empty rows and columns added, up to `shape`."""
    ends = np.pad(matrix.indptr, (0, shape[0] - matrix.shape[0]), mode="edge")
    return sparse.csr_array((matrix.data, matrix.indices, ends), shape)


def from_keys(keys: Ints, values: NDArray[Any], shape: tuple[int, int]) -> Sparse:
    """Return the CSR matrix with values at rising positions of its flattened form."""
    ends = np.searchsorted(keys, np.arange(shape[0] + 1) * shape[1]).astype(np.int32)
    return sparse.csr_array((values, (keys % shape[1]).astype(np.int32), ends), shape)


def keep_cells(matrix: Sparse, kept: Bools) -> Sparse:
    """Return a CSR matrix with only some of its stored cells."""
    ends = np.concatenate([[0], np.cumsum(kept)])[matrix.indptr].astype(np.int32)
    return sparse.csr_array((matrix.data[kept], matrix.indices[kept], ends), matrix.shape)


def rows_of(matrix: Sparse) -> Ints:
    """Return the row of each stored cell of a CSR matrix."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def matmul(matrix: Sparse, thin: NDArray[Any]) -> Singles:
    """Return matrix @ thin, for a matrix from `as_csr`."""
    return np.asarray(Products(matrix, np).times(thin))


def power_sums(matrix: Sparse, scale: Floats, power: int) -> tuple[Floats, Floats]:
    """Return the sums by row, and by column, of a power of a CSR matrix with scaled columns."""
    sums = np.zeros(matrix.shape[0]), np.zeros(matrix.shape[1])
    _power_sums(csr_parts(matrix), scale, power, *sums)
    return sums


def pair_products(left: NDArray[Any], right: NDArray[Any], rows: Any, columns: Any) -> Singles:
    """Return the cells (rows, columns) of left @ rightᵀ."""
    result = np.empty(len(rows), np.float32)
    at = (np.require(side, np.int32, ["C", "W"]) for side in (rows, columns))
    work = len(rows) * left.shape[1]
    by_rows(_pair_products, len(rows), work, singles(left), singles(right), *at, result)
    return result


def gram(thin: Array) -> Floats:
    """Return thinᵀ @ thin, in double precision and on the host."""
    if (xp := namespace(thin)) is not np:
        return to_host((wide := xp.astype(thin, xp.float64)).T @ wide)
    pieces = _pieces(thin, thin.shape[1])
    parts = np.empty((len(pieces), thin.shape[1], thin.shape[1]))

    def work(at: int) -> None:
        piece = thin[pieces[at]].astype(np.float64)
        parts[at] = piece.T @ piece

    in_parallel(work, range(len(pieces)))
    return np.asarray(parts.sum(axis=0))


def rotated(thin: Array, small: NDArray[Any]) -> Array:
    """Return thin @ small, for a small matrix on the host."""
    if (xp := namespace(thin)) is not np:
        return thin @ xp.asarray(singles(small))
    result, small = np.empty((len(thin), small.shape[1]), np.float32), singles(small)
    pieces = _pieces(thin, small.shape[1])
    in_parallel(lambda rows: np.matmul(thin[rows], small, out=result[rows]), pieces)
    return result


def _pieces(thin: NDArray[Any], width: int) -> list[slice]:
    return row_chunks(len(thin), thin.size * width / BLAS_SPEED, MOST_DENSE_PIECES)


@compiled
def row_dot(one: Singles, i: int, other: Singles, j: int) -> np.float32:
    """Return one[i] · other[j]. Kernels pass rows by number, since making a view of one is slow."""
    total = np.float32(0)
    for k in range(one.shape[1]):
        total += one[i, k] * other[j, k]
    return total


@compiled
def _times(start: int, stop: int, matrix: Csr, thin: Singles, out: Singles) -> None:
    ends, columns, values = matrix
    for row in range(start, stop):
        total, at, end = out[row], ends[row], ends[row + 1]
        while at + 4 <= end:  # four cells at a time, to write the total less often
            a, b, c, d = values[at], values[at + 1], values[at + 2], values[at + 3]
            w, x = thin[columns[at]], thin[columns[at + 1]]
            y, z = thin[columns[at + 2]], thin[columns[at + 3]]
            for k in range(len(total)):
                total[k] += a * w[k] + b * x[k] + c * y[k] + d * z[k]
            at += 4
        for last in range(at, end):
            a, w = values[last], thin[columns[last]]
            for k in range(len(total)):
                total[k] += a * w[k]


@compiled
def _transposed_times(start: int, stop: int, matrix: Csr, thin: Singles, out: Singles) -> None:
    ends, columns, values = matrix
    for row in range(start, stop):
        for at in range(ends[row], ends[row + 1]):
            value, column = values[at], np.uint64(columns[at])
            for k in range(thin.shape[1]):
                out[column, k] += value * thin[row, k]


@compiled
def _power_sums(matrix: Csr, scale: Floats, power: int, rows: Floats, by_column: Floats) -> None:
    ends, columns, values = matrix
    for row in range(len(rows)):
        for at in range(ends[row], ends[row + 1]):
            term = value = values[at] * scale[columns[at]]
            for _ in range(power - 1):
                term *= value
            rows[row] += term
            by_column[columns[at]] += term


@compiled
def _pair_products(
    start: int, stop: int, left: Singles, right: Singles, rows: Ints, columns: Ints, out: Singles
) -> None:
    for at in range(start, stop):
        out[at] = row_dot(left, np.int64(rows[at]), right, np.int64(columns[at]))
