"""Products with sparse matrices, in single precision. Thin matrices have a row for each label."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from linkedmf.linalg.arrays import Bools, Ints, Singles, Sparse
from linkedmf.linalg.threads import by_rows, compiled, each, runs

# BLAS multiplies so many times faster than a sparse kernel, and prefers large pieces.
BLAS_SPEED, MOST_DENSE_PIECES = 30, 16


def singles(values: Any) -> Singles:
    """Return an array as the kernels take it."""
    return np.require(values, np.float32, ["C", "W"])


def by_row(matrix: Sparse, values: NDArray[Any] | None = None) -> Sparse:
    """Return a matrix as the kernels take it (CSR), with other `values` in its cells if given."""
    matrix = matrix.tocsr()
    parts = (np.require(part, np.int32, ["C", "W"]) for part in (matrix.indices, matrix.indptr))
    return sparse.csr_array(
        (singles(matrix.data if values is None else values), *parts), matrix.shape
    )


def from_keys(keys: Ints, values: NDArray[Any], shape: tuple[int, int]) -> Sparse:
    """Return the CSR matrix with values at rising positions of its flattened form."""
    ends = np.searchsorted(keys, np.arange(shape[0] + 1) * shape[1]).astype(np.int32)
    return sparse.csr_array((values, (keys % shape[1]).astype(np.int32), ends), shape)


def where(matrix: Sparse, kept: Bools) -> Sparse:
    """Return a CSR matrix with only some of its stored cells."""
    ends = np.concatenate([[0], np.cumsum(kept)])[matrix.indptr].astype(np.int32)
    return sparse.csr_array((matrix.data[kept], matrix.indices[kept], ends), matrix.shape)


def rows_of(matrix: Sparse) -> Ints:
    """Return the row of each stored cell of a CSR matrix."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def times(matrix: Sparse, thin: NDArray[Any]) -> Singles:
    """Return matrix @ thin, for a matrix from `by_row`."""
    result = np.zeros((matrix.shape[0], thin.shape[1]), np.float32)
    parts = matrix.indptr, matrix.indices, matrix.data
    by_rows(_times, len(result), matrix.nnz * thin.shape[1] / 4, *parts, singles(thin), result)
    return result


def pair_products(left: NDArray[Any], right: NDArray[Any], rows: Any, columns: Any) -> Singles:
    """Return the cells (rows, columns) of left @ rightᵀ."""
    result = np.empty(len(rows), np.float32)
    at = (np.require(side, np.int32, ["C", "W"]) for side in (rows, columns))
    work = len(rows) * left.shape[1]
    by_rows(_pair_products, len(rows), work, singles(left), singles(right), *at, result)
    return result


def gram(thin: NDArray[Any]) -> NDArray[np.float64]:
    """Return thinᵀ @ thin, in double precision."""
    pieces = _pieces(thin, thin.shape[1])
    parts = np.empty((len(pieces), thin.shape[1], thin.shape[1]))

    def work(at: int) -> None:
        wide = thin[pieces[at]].astype(np.float64)
        parts[at] = wide.T @ wide

    each(work, range(len(pieces)))
    return np.asarray(parts.sum(axis=0))


def turned(thin: Singles, turn: NDArray[Any]) -> Singles:
    """Return thin @ turn, for a small `turn`."""
    result, turn = np.empty((len(thin), turn.shape[1]), np.float32), singles(turn)
    each(lambda rows: np.matmul(thin[rows], turn, out=result[rows]), _pieces(thin, turn.shape[1]))
    return result


def _pieces(thin: NDArray[Any], width: int) -> list[slice]:
    return runs(len(thin), thin.size * width / BLAS_SPEED, MOST_DENSE_PIECES)


@compiled
def row_dot(one: Singles, i: int, other: Singles, j: int) -> np.float32:
    """Return one[i] · other[j]. Kernels pass rows by number, since making a view of one is slow."""
    total = np.float32(0)
    for k in range(one.shape[1]):
        total += one[i, k] * other[j, k]
    return total


@compiled
def _times(
    start: int, stop: int, ends: Ints, columns: Ints, values: Singles, thin: Singles, out: Singles
) -> None:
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
def _pair_products(
    start: int, stop: int, left: Singles, right: Singles, rows: Ints, columns: Ints, out: Singles
) -> None:
    for at in range(start, stop):
        out[at] = row_dot(left, np.int64(rows[at]), right, np.int64(columns[at]))
