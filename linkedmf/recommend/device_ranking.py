"""Each user's best items on a GPU, where a heap for each user would leave it idle."""

import numpy as np

from linkedmf.linalg.arrays import Array, Ints, Singles, Sparse, namespace, to_host, with_added
from linkedmf.linalg.kernels.products import as_csr
from linkedmf.recommend.scorer import Tiles

TILE_CELLS = 2**26
RUN = 32


def top_on_device(
    tiles: Tiles, users: Ints, items: Ints, omit: Sparse | None, k: int
) -> tuple[Ints, Singles]:
    """Return what `ranking.top` does, for tiles that are on a device."""
    found, scores = np.empty((len(users), k), np.intp), np.empty((len(users), k), np.float32)
    step = max(TILE_CELLS // max(len(items), 1), 1)
    hidden = None if omit is None else omit[:, items]
    for at in (slice(start, start + step) for start in range(0, len(users), step)):
        tile = tiles(users[at])
        if hidden is not None:
            own = hidden[users[at]]
            tile = with_added(tile, as_csr(own, np.full(own.nnz, np.nan)))
        found[at], scores[at] = map(to_host, _best(tile, k))
    return np.where(scores > -np.inf, found, -1), scores


def _best(tile: Array, k: int) -> tuple[Array, Array]:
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
