"""Item-to-item similarities. On very sparse data they stand for the long tail of the spectrum."""

from typing import Any

import numpy as np
from scipy import sparse

from linkedmf.linalg.arrays import Ints, Singles, Sparse
from linkedmf.linalg.kernels.products import Csr, as_csr, csr_parts, keep_cells, row_dot, rows_of
from linkedmf.linalg.kernels.threads import by_rows, compiled
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.ids import ITEM, USER
from linkedmf.recommend.ranking import best

NEIGHBORS = 100  # the most that are kept for each item
# A history costs the square of its length, and a longer one says little about any one pair.
LONGEST_HISTORY = 300


def is_very_sparse(catalog: Catalog) -> bool:
    """Whether most pairs of items share no user. Otherwise the leading components are enough."""
    return bool(np.sum(catalog.counts[USER].astype(float) ** 2) < catalog.active[ITEM] ** 2)


def similarities(matrix: Sparse, directions: Singles) -> Sparse:
    """Return items × items: each item's largest entries of AᵀA, times the cosine of the two.

    A pair that shares one user may do so by chance. The cosine of their `directions` tells whether
    the rest of the data also puts them together.
    """
    short = keep_cells(matrix, (np.diff(matrix.indptr) <= LONGEST_HISTORY)[rows_of(matrix)])
    count, by_item = matrix.shape[1], as_csr(short.T)
    found, weights = np.empty((count, NEIGHBORS), np.intp), np.empty((count, NEIGHBORS), np.float32)
    arguments = csr_parts(by_item), csr_parts(short), directions, (found, weights)
    by_rows(_similarities, count, NEIGHBORS * short.nnz, *arguments)
    kept = weights > 0
    ends = np.concatenate([[0], np.cumsum(kept.sum(axis=1))])
    return as_csr(sparse.csr_array((weights[kept], found[kept], ends), (count, count)))


def added_to_tile(tile: Singles, histories: Sparse, table: Sparse, users: Ints) -> Singles:
    """Add histories[users] @ table to a tile, in place. Each stored cell of a history counts 1."""
    _add_to_tile(tile, csr_parts(histories), csr_parts(table), users)
    return tile


def score_pairs(histories: Sparse, table: Sparse, users: Ints, items: Ints) -> Singles:
    """Return the cells (users, items) of histories @ table."""
    order, scores = np.argsort(users, kind="stable"), np.empty(len(users), np.float32)
    pairs = order, *(np.require(side, np.intp, ["C", "W"]) for side in (users, items)), scores
    work = 2 * NEIGHBORS * len(users)
    by_rows(_score_pairs, len(users), work, csr_parts(histories), csr_parts(table), pairs)
    return scores


@compiled
def _similarities(
    start: int, stop: int, by_item: Csr, by_user: Csr, units: Singles, out: Any
) -> None:
    (user_ends, users, user_values), (item_ends, items, item_values) = by_item, by_user
    (found, weights), size = out, len(units)
    totals, values = np.zeros(size, np.float32), np.empty(size, np.float32)
    met = np.empty(size + 1, np.int32)  # the items that share a user with this one
    for item in range(start, stop):
        count = 0
        for at in range(user_ends[item], user_ends[item + 1]):
            for cell in range(item_ends[users[at]], item_ends[users[at] + 1]):
                met[count] = other = items[cell]
                count += totals[other] == 0
                totals[other] += user_values[at] * item_values[cell]
        for at in range(count):
            other = met[at]
            cosine = row_dot(units, item, units, np.int64(other))
            values[at], totals[other] = (other != item) * totals[other] * cosine, 0
        best(values[:count], found[item], weights[item])
        for at in range(min(count, found.shape[1])):
            found[item, at] = met[found[item, at]]


@compiled
def _add_to_tile(tile: Singles, histories: Csr, table: Csr, users: Ints) -> None:
    (ends, items, _), (table_ends, neighbors, weights) = histories, table
    for row in range(len(users)):
        for item in items[ends[users[row]] : ends[users[row] + 1]]:
            for cell in range(table_ends[item], table_ends[item + 1]):
                tile[row, neighbors[cell]] += weights[cell]


@compiled
def _score_pairs(start: int, stop: int, histories: Csr, table: Csr, pairs: Any) -> None:
    (ends, items, _), (table_ends, neighbors, weights) = histories, table
    order, users, wanted, scores = pairs
    for pair in order[start:stop]:
        total = np.float32(0)
        for item in items[ends[users[pair]] : ends[users[pair] + 1]]:
            for cell in range(table_ends[item], table_ends[item + 1]):
                total += weights[cell] * np.float32(neighbors[cell] == wanted[pair])
        scores[pair] = total
