"""How well a model does on interactions that it has not seen, and where its vectors lie."""

from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError, check_count, check_range
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.seeds import generator
from linkedmf.linalg.arrays import Floats, Ints, Singles
from linkedmf.linalg.factors import directions
from linkedmf.linalg.kernels.products import pair_products
from linkedmf.recommend.base import Recommender
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.grids import from_grid
from linkedmf.recommend.data.ids import ITEM, NOUNS, SIDES, USER, appended, as_ids
from linkedmf.recommend.fitted import Fitted
from linkedmf.recommend.models.directau import uniformity_loss
from linkedmf.recommend.ranking import count_above

# Uniformity costs the square of the number of interactions, so it is measured on this many.
UNIFORMITY_SAMPLE = 3000


def evaluate(
    model: Recommender[Any],
    test: LinkedMatrices,
    *,
    k: int = 10,
    items: Any = None,
    least_rating: float | None = None,
) -> pd.Series:
    """Measure a model's ranking and, if it predicts ratings, its errors.

    Each user's test items are ranked among all items that the user has not trained on. A tie counts
    against the model. A test pair that the model was fitted on is an error.

    Parameters
    ----------
    model : Recommender
        A fitted model.
    test : LinkedMatrices
        The result of `interactions` or `split`. Unknown users and items get the model's fallback.
    k : int, default 10
        The length of the list that is judged.
    items : array-like of ids, optional
        The items to rank among, such as the new ones; by default all. Other test items are left
        out.
    least_rating : float, optional
        The lowest rating of a relevant item. By default any rating above zero is relevant.

    Returns
    -------
    Series
        The means, over the users with a relevant test item, of `recall`, `precision`, `ndcg`, `mrr`
        and `hr` in the first k, and of `auc`. Then `rmse` and `mae` over all test ratings.

    Examples
    --------
    >>> import pandas as pd
    >>> from linkedmf import recommend as rec
    >>> data = rec.interactions(pd.read_csv("data/ratings.csv"))
    >>> train, test = rec.split(data)
    >>> ours, baseline = (rec.evaluate(m.fit(train), test) for m in (rec.EVB(), rec.Popularity()))
    >>> bool(ours["ndcg"] > baseline["ndcg"])
    True
    """
    check_count("k", k, 1)
    if least_rating is not None:
        check_range("least_rating", least_rating, -np.inf)
    held = from_grid(test)[0]
    ids = list(held.ids)
    if items is not None:
        items = as_ids(items, ITEM)
        ids[ITEM] = appended(ids[ITEM], items)
    state = model.locate(ids)[0]
    held, every = held.held_out_from(state.catalog, "test"), state.catalog.ids[ITEM]
    among = np.arange(len(every)) if items is None else np.unique(every.get_indexer(items))
    held = held.where(np.isin(held.items, among))
    if least_rating is not None and not held.rated:
        raise InputError("least_rating needs a test set with ratings.")
    liked = held.positives if least_rating is None else held.where(held.pairs.data >= least_rating)
    found = _ranking_metrics(state, liked, among, k) if liked.pairs.nnz else {}
    if state.rated and held.rated and held.pairs.nnz:
        errors = state.predict(held.users, held.items, held.times) - held.pairs.data
        found |= {"rmse": np.sqrt(np.mean(errors**2)), "mae": np.mean(np.abs(errors))}
    if not found:
        raise InputError("The test set has no relevant interaction among these items.")
    return pd.Series(found, name=type(model).__name__, dtype=float)


def alignment(model: Recommender[Any], data: LinkedMatrices | None = None) -> float:
    """Return the mean squared distance between the directions of a user and a chosen item.

    Parameters
    ----------
    model : Recommender
        A fitted model that has vectors.
    data : LinkedMatrices, optional
        The result of `interactions`; by default the data of the fit.

    Returns
    -------
    float
        From 0, the best, to 4. Unrelated vectors give 2.

    Examples
    --------
    >>> import pandas as pd
    >>> from linkedmf import recommend as rec
    >>> data = rec.interactions(pd.read_csv("data/ratings.csv"))
    >>> rec.alignment(rec.EVB().fit(data)) < 2
    True
    """
    chosen, (users, items) = _directions(model, data)
    return float(2 - 2 * pair_products(users, items, chosen.users, chosen.items).mean(dtype=float))


def uniformity(
    model: Recommender[Any], data: LinkedMatrices | None = None, *, seed: int = 0
) -> pd.Series:
    """Return log mean exp(−2 · squared distance) between the directions of users, and of items.

    The mean is over all pairs from a sample of 3,000 interactions.

    Parameters
    ----------
    model : Recommender
        A fitted model that has vectors.
    data : LinkedMatrices, optional
        The result of `interactions`; by default the data of the fit.
    seed : int, default 0
        Seeds the sample.

    Returns
    -------
    Series
        The values for `user` and for `item`. Vectors that all agree give 0, and ones that are
        spread evenly in many dimensions give nearly −4.

    Examples
    --------
    >>> import pandas as pd
    >>> from linkedmf import recommend as rec
    >>> data = rec.interactions(pd.read_csv("data/ratings.csv"))
    >>> rec.uniformity(rec.EVB().fit(data)).between(-4, 0).to_dict()
    {'user': True, 'item': True}
    """
    check_count("seed", seed)
    chosen, (users, items) = _directions(model, data)
    at = generator(seed).choice(chosen.pairs.nnz, min(UNIFORMITY_SAMPLE, chosen.pairs.nnz), False)
    samples = users[chosen.users[at]], items[chosen.items[at]]
    return pd.Series([float(uniformity_loss(x)[0]) for x in samples], NOUNS, name="uniformity")


def _directions(model: Recommender[Any], data: Any) -> tuple[Catalog, list[Singles]]:
    """Return the positive interactions, and the unit vectors of the users and of the items."""
    state, catalog = model.state, model.state.catalog
    if data is not None:
        state = model.locate((given := from_grid(data)[0]).ids)[0]
        catalog = given.reindexed(state.catalog.ids)
    if not state.scorer.factors(USER).size or catalog.positives.pairs.nnz < 2:
        raise InputError("The model has no vectors beyond its biases, or under two interactions.")
    return catalog.positives, [directions(state.scorer.factors(side))[0] for side in SIDES]


def _ranking_metrics(state: Fitted[Any], held: Catalog, among: Ints, k: int) -> dict[str, Any]:
    seen, users, ones = state.catalog, held.users, np.ones(len(among), np.float32)
    above = count_above(state.tiles(among), held.pairs, among, seen.pairs, None, ones)
    above = above[np.lexsort((above, users))]
    ranks = above + np.arange(len(users)) - held.pairs.indptr[users] + 1
    tested = held.counts[USER] > 0
    counts, starts = held.counts[USER][tested], held.pairs.indptr[:-1][tested]

    def by_user(values: Any) -> Floats:
        return np.add.reduceat(values, starts, dtype=np.float64)

    hits, first = by_user(ranks <= k), ranks[starts]
    ideal = np.cumsum(1 / np.log2(np.arange(counts.max()) + 2))[np.minimum(counts, k) - 1]
    others = len(among) - counts - seen.where(np.isin(seen.items, among)).counts[USER][tested]
    return {
        "recall": np.mean(hits / counts),
        "precision": np.mean(hits / k),
        "ndcg": np.mean(by_user((ranks <= k) / np.log2(ranks + 1)) / ideal),
        "mrr": np.mean((first <= k) / first),
        "hr": np.mean(first <= k),
        "auc": np.mean(1 - by_user(above) / counts / np.maximum(others, 1)),
    }
