"""Dividing interactions into a part to fit and a part to test."""

from typing import Literal

import numpy as np

from linkedmf.core.errors import InputError, check_choice, check_count, check_range
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.seeds import generator
from linkedmf.linalg.arrays import Bools
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.grids import from_grid, to_grid
from linkedmf.recommend.data.ids import USER


def split(
    data: LinkedMatrices,
    *,
    by: Literal["random", "user", "last", "time"] = "random",
    test: float = 0.2,
    seed: int = 0,
) -> tuple[LinkedMatrices, LinkedMatrices]:
    """Divide interactions into (train, test). Both keep all the users, items and features.

    Parameters
    ----------
    data : LinkedMatrices
        The result of `interactions`.
    by : {"random", "user", "last", "time"}, default "random"
        How to choose the test set.
        "random" takes a share of all interactions. "user" takes that share of each user's, rounded
        down but at least one. "last" takes each user's latest. Those two leave every user an
        interaction to train on. "time" takes everything after one moment.
    test : float, default 0.2
        The share to test on. It does not apply to "last".
    seed : int, default 0
        Seeds the choice, and the order of interactions at the same time.

    Returns
    -------
    train : LinkedMatrices
        The interactions to fit, in a grid of the same shape as `data`.
    test : LinkedMatrices
        The other interactions, likewise.

    Examples
    --------
    >>> import pandas as pd
    >>> from linkedmf import recommend as rec
    >>> train, test = rec.split(rec.interactions(pd.read_csv("data/ratings.csv")), by="user")
    >>> train.shape == test.shape
    True
    """
    check_choice("by", by, ("random", "user", "last", "time"))
    check_range("test", test, 0, 1)
    check_count("seed", seed)
    catalog, tables = from_grid(data)
    held = _held(catalog, by, test, generator(seed))
    if held.all() or not held.any():
        raise InputError(
            f"A split by {by!r} of these {len(held):,} interactions leaves none to "
            f"{'train on' if held.all() else 'test'}."
        )
    return to_grid(catalog.where(~held), tables), to_grid(catalog.where(held), tables)


def _held(catalog: Catalog, by: str, share: float, rng: np.random.Generator) -> Bools:
    count, times = catalog.pairs.nnz, catalog.times
    chance = rng.permutation(count)
    if by == "random":
        return np.asarray(chance < round(share * count))
    of_user = catalog.counts[USER][catalog.users]
    if by == "user":
        order = np.argsort(catalog.users.astype(np.int64) * count + chance)
        wanted = np.maximum(np.floor(np.round(share * of_user, 9)), 1)
    elif times is None:
        raise InputError(f"A split by {by!r} needs times: pass time= to rec.interactions.")
    elif by == "time":
        return np.asarray(times > np.quantile(times, 1 - share, method="lower"))
    else:
        order, wanted = np.lexsort((chance, -times, catalog.users)), np.ones(count)
    held = np.empty(count, bool)
    place = np.arange(count) - catalog.pairs.indptr[catalog.users]  # among the user's, in `order`
    held[order] = place < np.minimum(wanted, of_user - 1)
    return held
