"""Dividing interactions into a part to fit and a part to test."""

from typing import Any, Literal

import numpy as np

from linkedmf.core.errors import InputError, check_choice, check_count, check_range
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.seeds import generator
from linkedmf.linalg.arrays import Bools
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.interactions import linked, unlinked


def split(
    data: Any,
    *,
    by: Literal["random", "user", "last", "time"] = "random",
    test: float = 0.2,
    seed: int = 0,
) -> tuple[LinkedMatrices, LinkedMatrices]:
    """Divide interactions into (train, test). Both keep all the users, items and features.

    Parameters
    ----------
    data
        The result of `interactions`.
    by
        "random" takes a share of all interactions. "user" takes that share of each user's, rounded
        down but at least one. "last" takes each user's latest. Those two leave every user an
        interaction to train on. "time" takes everything after one moment.
    test
        The share. It does not apply to "last".
    seed
        Seeds the choice, and the order of interactions at the same time.

    Examples
    --------
    >>> import pandas as pd
    >>> from linkedmf import recommend as rec
    >>> train, test = rec.split(rec.interactions(pd.read_csv("data/ratings.csv")), by="user")
    """
    check_choice("by", by, ("random", "user", "last", "time"))
    check_range("test", test, 0, 1)
    check_count("seed", seed)
    ids, _, features = unlinked(data)
    catalog = Catalog.of(data)
    held = _held(catalog, by, test, generator(seed))
    if held.all() or not held.any():
        raise InputError(
            f"A split by {by!r} of these {len(held):,} interactions leaves none to "
            f"{'train on' if held.all() else 'test'}."
        )
    train, tested = (linked(ids, catalog.where(part).block, features) for part in (~held, held))
    return train, tested


def _held(catalog: Catalog, by: str, share: float, rng: np.random.Generator) -> Bools:
    count, times = catalog.pairs.nnz, catalog.times
    chance = rng.permutation(count)
    if by == "random":
        return np.asarray(chance < round(share * count))
    own = catalog.counts[0][catalog.users]
    if by == "user":
        order = np.argsort(catalog.users.astype(np.int64) * count + chance)
        wanted = np.maximum(np.floor(np.round(share * own, 9)), 1)
    elif times is None:
        raise InputError(f"A split by {by!r} needs times: pass time= to rec.interactions.")
    elif by == "time":
        return np.asarray(times > np.quantile(times, 1 - share, method="lower"))
    else:
        order, wanted = np.lexsort((chance, -times, catalog.users)), np.ones(count)
    held = np.empty(count, bool)
    held[order] = np.arange(count) - catalog.pairs.indptr[catalog.users] < np.minimum(
        wanted, own - 1
    )
    return held
