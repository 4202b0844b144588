"""Negative examples: items that a user has not chosen."""

from dataclasses import replace

import numpy as np

from linkedmf.linalg.arrays import Bools, Ints
from linkedmf.linalg.kernels.threads import compiled
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.ids import ITEM

# A user who has chosen nearly every item gets no negative after this many draws.
MOST_DRAWS = 16
ZEROS = 4  # sampled for each interaction, when a model of ratings is given implicit data
# A linear congruential generator, with Knuth's constants. Its high bits are used.
MULTIPLIER, INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)
HALF = np.uint64(32)


def stream(rng: np.random.Generator) -> np.uint64:
    """Return the state of a new stream of draws."""
    return rng.integers(2**63, dtype=np.uint64)


def examples(
    catalog: Catalog, negatives: int, rng: np.random.Generator, pool: Ints | None = None
) -> tuple[Ints, Ints, Bools]:
    """Return users, items and labels: each interaction, and `negatives` for each.

    Negatives come from `pool`: by default the items that anyone has chosen, so never a new one.
    """
    pool = catalog.pool if pool is None else pool
    users = np.repeat(catalog.users, negatives)
    items = np.empty_like(users)
    _draw_all(stream(rng), pool, catalog.pairs.indptr, catalog.items, users, items)
    found = items >= 0
    users, items = np.append(catalog.users, users[found]), np.append(catalog.items, items[found])
    return users, items, np.arange(len(users)) < catalog.pairs.nnz


def as_rated(catalog: Catalog, rng: np.random.Generator) -> Catalog:
    """Return ratings as they are, and implicit data as ones among a sample of zeros."""
    if catalog.rated:
        return catalog
    users, items, labels = examples(catalog, ZEROS, rng)
    keys = users.astype(np.intp) * len(catalog.ids[ITEM]) + items
    keys, first = np.unique(keys, return_index=True)
    return replace(catalog.with_entries(keys, labels[first].astype(np.float64), None), rated=True)


@compiled
def draw(
    state: np.uint64, pool: Ints, items: Ints, start: int, stop: int
) -> tuple[np.uint64, np.int64]:
    """Draw from `pool` an item that is not among the sorted items[start:stop].

    Returns the stream's new state, and the item's position in the pool or −1.
    """
    found, left = np.int64(-1), MOST_DRAWS
    while found < 0 and left:
        state, left = state * MULTIPLIER + INCREMENT, left - 1
        at = ((state >> HALF) * np.uint64(len(pool))) >> HALF
        item, low, size = pool[at], np.uint64(start), np.uint64(stop - start)
        while size > 1:  # a binary search with no branch
            half = size >> np.uint64(1)
            low, size = low + half * np.uint64(items[low + half] <= item), size - half
        if items[low] != item:
            found = np.int64(at)
    return state, found


@compiled
def _draw_all(
    state: np.uint64, pool: Ints, ends: Ints, items: Ints, users: Ints, out: Ints
) -> None:
    for at in range(len(users)):
        state, found = draw(state, pool, items, ends[users[at]], ends[users[at] + 1])
        out[at] = pool[found] if found >= 0 else -1
