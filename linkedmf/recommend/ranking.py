"""Each user's best items, and the ranks of given ones, a tile of users at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from linkedmf.linalg.arrays import (
    Array,
    Floats,
    Ints,
    Singles,
    Sparse,
    namespace,
    to_host,
    with_added,
)
from linkedmf.linalg.kernels.products import Csr, pattern_of
from linkedmf.linalg.kernels.threads import compiled, in_parallel, serial_blas
from linkedmf.recommend.scorer import Tiles

# A tile holds the scores of some users for all items. On the CPU it should fit the cache, with a
# number of users in this range; a GPU needs a much larger one to be busy.
TILE_CELLS, TILE_USERS, DEVICE_TILE_CELLS = 2**21, (8, 256), 2**26
# Scores are screened in runs of this length. Most runs hold no candidate, and are skipped at once.
RUN = 32


def top(
    tiles: Tiles, users: Ints, items: Ints, omit: Sparse | None, k: int
) -> tuple[Ints, Singles]:
    """Return each user's k best of `items`, as positions in `items`, with their scores.

    A tie goes to the earlier item. A user who has fewer than k to choose from gets −1 for the rest.
    """
    found, scores = np.empty((len(users), k), np.intp), np.empty((len(users), k), np.float32)
    _each_tile(tiles, users, items, omit, lambda at, tile: _top(tile, found[at], scores[at]))
    return found, scores


def top_on_device(
    tiles: Tiles, users: Ints, items: Ints, omit: Sparse | None, k: int
) -> tuple[Ints, Singles]:
    """Return what `top` does, for tiles on a GPU, which a heap for each user would leave idle."""
    found, scores = np.empty((len(users), k), np.intp), np.empty((len(users), k), np.float32)
    step = max(DEVICE_TILE_CELLS // max(len(items), 1), 1)
    hidden = None if omit is None else omit[:, items]
    for at in (slice(start, start + step) for start in range(0, len(users), step)):
        tile = tiles(users[at])
        if hidden is not None:
            tile = with_added(tile, pattern_of(hidden[users[at]], np.nan))
        found[at], scores[at] = map(to_host, _best_on_device(tile, k))
    return np.where(scores > -np.inf, found, -1), scores


def count_above(
    tiles: Tiles, held: Sparse, items: Ints, omit: Sparse, scores: Singles | None, weights: Singles
) -> Floats:
    """Return, for each cell of `held`, the weight of the user's other `items` that score as high.

    Items in `omit` or `held` do not count. The `scores` of the held-out cells may be None if their
    items are all among `items`.
    """
    users, counts = np.flatnonzero(np.diff(held.indptr)), np.empty(held.nnz)
    known = np.empty(held.nnz, np.float32) if scores is None else scores
    places = _places(items, held)
    cells = (held.indptr, held.indices, known), places, scores is None, weights, counts
    _each_tile(tiles, users, items, omit, lambda at, tile: _count_above(tile, users[at], *cells))
    return counts


def _best_on_device(tile: Array, k: int) -> tuple[Array, Array]:
    """Sort only the k runs with the highest maxima, since those hold the k best scores."""
    xp, (count, width) = namespace(tile), tile.shape
    padding = xp.full((count, -width % RUN + RUN * (width < k)), -xp.inf, dtype=tile.dtype)
    tile = xp.concat([xp.where(xp.isnan(tile), -xp.inf, tile), padding], axis=1)
    highest = xp.max(xp.reshape(tile, (count, -1, RUN)), axis=2)
    runs = xp.sort(xp.argsort(-highest, axis=1, stable=True)[:, : min(k, highest.shape[1])], axis=1)
    places = xp.reshape(runs[:, :, None] * RUN + xp.arange(RUN), (count, -1))
    scores = xp.take_along_axis(tile, places, axis=1)
    order = xp.argsort(-scores, axis=1, stable=True)[:, :k]
    return xp.take_along_axis(places, order, axis=1), xp.take_along_axis(scores, order, axis=1)


def _each_tile(
    tiles: Tiles, users: Ints, items: Ints, omit: Sparse | None, use: Callable[[slice, Any], None]
) -> None:
    """Score a tile of users at a time, with NaN for the cells of `omit`, and `use` it."""
    step = int(np.clip(TILE_CELLS // max(len(items), 1), *TILE_USERS))
    places = None if omit is None else _places(items, omit)

    def work(start: int) -> None:
        at = slice(start, start + step)
        tile = tiles(users[at])
        if omit is not None and places is not None:
            _hide(tile, users[at], omit.indptr, omit.indices, places)
        use(at, tile)

    with serial_blas():
        in_parallel(work, range(0, len(users), step))


def _places(items: Ints, matrix: Sparse) -> Ints:
    """Return the place of each column of `matrix` among `items`, or −1."""
    places = np.full(matrix.shape[1], -1)
    places[items] = np.arange(len(items))
    return places


@compiled
def best(scores: Singles, found: Ints, values: Singles) -> None:
    """Write the positions and values of the highest scores, in order. NaN and −∞ are left out."""
    k = len(found)
    for at in range(k):  # a heap, whose root is the worst that is kept
        found[at], values[at] = -1, -np.inf
    for start in range(0, len(scores), RUN):
        run, floor, any_above = scores[start : start + RUN], values[0], False
        for at in range(len(run)):
            any_above |= run[at] > floor
        if any_above:
            for at in range(len(run)):
                if run[at] > values[0]:
                    _sink(found, values, k, start + at, run[at])
    for size in range(k - 1, 0, -1):
        position, value, found[size], values[size] = found[size], values[size], found[0], values[0]
        _sink(found, values, size, position, value)


@compiled
def _sink(found: Ints, values: Singles, size: int, position: int, value: np.float32) -> None:
    """Replace the root of a heap of `size`, and sift it down."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        right = child + 1
        if right < size and _worse(values[right], found[right], values[child], found[child]):
            child = right
        if not _worse(values[child], found[child], value, position):
            break
        found[at], values[at], at = found[child], values[child], child
    found[at], values[at] = position, value


@compiled
def _worse(value: np.float32, position: int, other: np.float32, other_position: int) -> Any:
    return (value < other) | ((value == other) & (position > other_position))


@compiled
def _top(tile: Singles, found: Ints, values: Singles) -> None:
    for row in range(len(tile)):
        best(tile[row], found[row], values[row])


@compiled
def _hide(tile: Singles, users: Ints, ends: Ints, items: Ints, places: Ints) -> None:
    for row in range(len(users)):
        for cell in range(ends[users[row]], ends[users[row] + 1]):
            if places[items[cell]] >= 0:
                tile[row, places[items[cell]]] = np.nan


@compiled
def _count_above(
    tile: Singles, users: Ints, held: Csr, places: Ints, read: bool, weights: Singles, out: Floats
) -> None:
    """Do `count_above` for one tile. If `read`, the held-out scores are first read from it."""
    ends, items, known = held
    for row in range(len(users)):
        scores, start, stop = tile[row], ends[users[row]], ends[users[row] + 1]
        for cell in range(start, stop):
            place = places[items[cell]]
            if place >= 0:
                if read:
                    known[cell] = scores[place]
                scores[place] = np.nan
        for cell in range(start, stop):
            least = np.float32(-np.inf if np.isnan(known[cell]) else known[cell])
            total = np.float32(0)
            for at in range(len(scores)):
                total += weights[at] * np.float32(scores[at] >= least)
            out[cell] = total
