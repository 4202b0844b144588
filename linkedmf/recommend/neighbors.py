"""The tail of a very sparse block's spectrum, kept as links between items chosen together."""

import numpy as np
from scipy import sparse

from linkedmf.linalg.arrays import Ints, Singles, Sparse
from linkedmf.linalg.kernels.products import as_csr, row_dot, rows_of, where
from linkedmf.linalg.kernels.threads import by_rows, compiled
from linkedmf.recommend.ranking import best

LINKS = 100  # for each item
# A longer history costs its length squared, and says little about any one pair.
LONGEST_HISTORY = 300


def is_sparse(matrix: Sparse) -> bool:
    """Whether most pairs of items share no user. Otherwise the leading components say it all."""
    items = np.count_nonzero(np.bincount(matrix.indices))
    return bool(np.sum(np.diff(matrix.indptr).astype(float) ** 2) < items**2)


def links(matrix: Sparse, directions: Singles) -> Sparse:
    """Return items × items: each item's largest entries of AᵀA, times the cosine of the two.

    A pair that shares one user may do so by chance. The cosine tells whether the rest of the data
    also puts them together.
    """
    short = where(matrix, (np.diff(matrix.indptr) <= LONGEST_HISTORY)[rows_of(matrix)])
    count, by_item = matrix.shape[1], as_csr(short.T)
    found, weights = np.empty((count, LINKS), np.intp), np.empty((count, LINKS), np.float32)
    parts = (part for own in (by_item, short) for part in (own.indptr, own.indices, own.data))
    by_rows(_links, count, 100 * short.nnz, *parts, directions, found, weights)
    kept = weights > 0
    ends = np.concatenate([[0], np.cumsum(kept.sum(axis=1))])
    return as_csr(sparse.csr_array((weights[kept], found[kept], ends), (count, count)))


def add_links(tile: Singles, histories: Sparse, users: Ints, table: Sparse) -> None:
    """Add histories[users] @ table to a tile. The histories' values do not matter."""
    _add_links(
        tile, users, histories.indptr, histories.indices, table.indptr, table.indices, table.data
    )


def linked_pairs(histories: Sparse, users: Ints, items: Ints, table: Sparse) -> Singles:
    """Return the cells (users, items) of histories @ table."""
    order, found = np.argsort(users, kind="stable"), np.empty(len(users), np.float32)
    parts = histories.indptr, histories.indices, table.indptr, table.indices, table.data
    pairs = (np.require(side, np.intp, ["C", "W"]) for side in (users, items))
    by_rows(_linked_pairs, len(users), 200 * len(users), order, *pairs, *parts, found)
    return found


@compiled
def _links(
    start: int,
    stop: int,
    user_ends: Ints,
    users: Ints,
    user_values: Singles,
    item_ends: Ints,
    items: Ints,
    item_values: Singles,
    directions: Singles,
    found: Ints,
    weights: Singles,
) -> None:
    totals, met = np.zeros(len(directions), np.float32), np.empty(len(directions) + 1, np.int32)
    values = np.empty(len(directions), np.float32)
    for item in range(start, stop):
        count = 0
        for at in range(user_ends[item], user_ends[item + 1]):
            for cell in range(item_ends[users[at]], item_ends[users[at] + 1]):
                met[count] = other = items[cell]
                count += totals[other] == 0
                totals[other] += user_values[at] * item_values[cell]
        for at in range(count):
            other = met[at]
            values[at] = (
                (other != item)
                * totals[other]
                * row_dot(directions, item, directions, np.int64(other))
            )
            totals[other] = 0
        best(values[:count], found[item], weights[item])
        for at in range(min(count, found.shape[1])):
            found[item, at] = met[found[item, at]]


@compiled
def _add_links(
    tile: Singles,
    users: Ints,
    ends: Ints,
    items: Ints,
    link_ends: Ints,
    linked: Ints,
    weights: Singles,
) -> None:
    for row in range(len(users)):
        for item in items[ends[users[row]] : ends[users[row] + 1]]:
            for cell in range(link_ends[item], link_ends[item + 1]):
                tile[row, linked[cell]] += weights[cell]


@compiled
def _linked_pairs(
    start: int,
    stop: int,
    order: Ints,
    users: Ints,
    wanted: Ints,
    ends: Ints,
    items: Ints,
    link_ends: Ints,
    linked: Ints,
    weights: Singles,
    out: Singles,
) -> None:
    for pair in order[start:stop]:
        total = np.float32(0)
        for item in items[ends[users[pair]] : ends[users[pair] + 1]]:
            for cell in range(link_ends[item], link_ends[item + 1]):
                total += weights[cell] * np.float32(linked[cell] == wanted[pair])
        out[pair] = total
