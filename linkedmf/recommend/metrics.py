"""How well a model does on interactions that it has not seen."""

from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError, check_count, check_range
from linkedmf.linalg.arrays import Floats, Ints
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.fitted import Fitted
from linkedmf.recommend.ids import ITEM, USER, appended, as_ids
from linkedmf.recommend.ranking import outranked
from linkedmf.recommend.recommender import Recommender


def evaluate(
    model: Recommender[Any],
    test: Any,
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
    test
        The result of `interactions` or `split`. Unknown users and items get the model's fallback.
    k
        The length of the list that is judged.
    items
        The items to rank among, such as the new ones. Other test items are left out.
    least_rating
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
    >>> train, test = rec.split(rec.interactions(pd.read_csv("data/ratings.csv")))
    >>> ours, baseline = (rec.evaluate(m.fit(train), test) for m in (rec.EVB(), rec.Popularity()))
    >>> bool(ours["ndcg"] > baseline["ndcg"])
    True
    """
    check_count("k", k, 1)
    if least_rating is not None:
        check_range("least_rating", least_rating, -np.inf)
    given = Catalog.of(test)
    ids = list(given.ids)
    if items is not None:
        items = as_ids(items, ITEM)
        ids[ITEM] = appended(ids[ITEM], items)
    state = model.locate(ids)[0]
    held, every = state.catalog.apart(given, "test"), state.catalog.ids[ITEM]
    among = np.arange(len(every)) if items is None else np.unique(every.get_indexer(items))
    held = held.where(np.isin(held.items, among))
    if least_rating is not None and not held.rated:
        raise InputError("least_rating needs a test set with ratings.")
    relevant = (
        held.positives if least_rating is None else held.where(held.pairs.data >= least_rating)
    )
    found = _ranking(state, relevant, among, k) if relevant.pairs.nnz else {}
    if state.rated and held.rated and held.pairs.nnz:
        errors = state.predict(held.users, held.items, held.times) - held.pairs.data
        found |= {"rmse": np.sqrt(np.mean(errors**2)), "mae": np.mean(np.abs(errors))}
    if not found:
        raise InputError("The test set has no relevant interaction among these items.")
    return pd.Series(found, name=type(model).__name__, dtype=float)


def _ranking(state: Fitted[Any], held: Catalog, among: Ints, k: int) -> dict[str, Any]:
    seen, users = state.catalog, held.users
    above = outranked(
        state.tiles(among), held.pairs, among, seen.pairs, None, np.ones(len(among), np.float32)
    )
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
