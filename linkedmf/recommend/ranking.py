"""Each user's best items, and the ranks of given ones, a tile of users at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from linkedmf.linalg.arrays import Floats, Ints, Singles, Sparse
from linkedmf.linalg.kernels.threads import compiled, each, serial_blas
from linkedmf.recommend.scorer import Tiles

TILE_CELLS, TILE_USERS = 2**21, (8, 256)
RUN = 32  # scores are passed over in runs this long, which compare in a few instructions


def top(
    tiles: Tiles, users: Ints, items: Ints, omit: Sparse | None, k: int
) -> tuple[Ints, Singles]:
    """Return each user's k best of `items`, as positions in `items`, with their scores.

    A tie goes to the earlier item. A user who has fewer than k to choose from gets −1 for the rest.
    """
    found, scores = np.empty((len(users), k), np.intp), np.empty((len(users), k), np.float32)
    _each_tile(tiles, users, items, omit, lambda at, tile: _top(tile, found[at], scores[at]))
    return found, scores


def outranked(
    tiles: Tiles, held: Sparse, items: Ints, omit: Sparse, scores: Singles | None, weights: Singles
) -> Floats:
    """Return, for each cell of `held`, the weight of the user's other `items` that score as high.

    Items in `omit` or `held` do not count. The cells' own `scores` may be left out if they are all
    among `items`.
    """
    users, counts = np.flatnonzero(np.diff(held.indptr)), np.empty(held.nnz)
    own = np.empty(held.nnz, np.float32) if scores is None else scores
    cells = held.indptr, held.indices, _places(items, held), own, scores is None, weights, counts
    _each_tile(tiles, users, items, omit, lambda at, tile: _outranked(tile, users[at], *cells))
    return counts


def _each_tile(
    tiles: Tiles,
    users: Ints,
    items: Ints,
    omit: Sparse | None,
    use: Callable[[slice, Singles], None],
) -> None:
    step = int(np.clip(TILE_CELLS // max(len(items), 1), *TILE_USERS))
    places = None if omit is None else _places(items, omit)

    def work(start: int) -> None:
        at = slice(start, start + step)
        tile = tiles(users[at])
        if omit is not None and places is not None:
            _hide(tile, users[at], omit.indptr, omit.indices, places)
        use(at, tile)

    with serial_blas():
        each(work, range(0, len(users), step))


def _places(items: Ints, matrix: Sparse) -> Ints:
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
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _worse(
            values[child + 1], found[child + 1], values[child], found[child]
        ):
            child += 1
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
def _outranked(
    tile: Singles,
    users: Ints,
    ends: Ints,
    items: Ints,
    places: Ints,
    own: Singles,
    read_own: bool,
    weights: Singles,
    counts: Floats,
) -> None:
    for row in range(len(users)):
        scores, start, stop = tile[row], ends[users[row]], ends[users[row] + 1]
        for cell in range(start, stop):
            place = places[items[cell]]
            if place >= 0:
                if read_own:
                    own[cell] = scores[place]
                scores[place] = np.nan
        for cell in range(start, stop):
            least, total = np.float32(-np.inf if np.isnan(own[cell]) else own[cell]), np.float32(0)
            for at in range(len(scores)):
                total += weights[at] * np.float32(scores[at] >= least)
            counts[cell] = total
