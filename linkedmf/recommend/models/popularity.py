"""The baseline that gives every user the same list."""

from dataclasses import dataclass

import numpy as np

from linkedmf.linalg.arrays import Singles
from linkedmf.linalg.kernels.products import singles
from linkedmf.recommend.base import Recommender
from linkedmf.recommend.cold_start import ColdStart
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.ids import USER
from linkedmf.recommend.scorer import Scorer


@dataclass(kw_only=True, eq=False)
class Popularity(Recommender[Scorer]):
    """Score each item by the share of users who chose it, or rated it above zero.

    A model that does not beat this has learned nothing personal.

    Parameters
    ----------
    seed : int, default 0
        Accepted as by every model. It has no effect.

    Examples
    --------
    >>> import pandas as pd
    >>> from linkedmf import recommend as rec
    >>> data = rec.interactions(pd.read_csv("data/ratings.csv"))
    >>> rec.Popularity().fit(data).recommend("u001", k=3)["score"].is_monotonic_decreasing
    True
    """

    def _fit(self, catalog: Catalog, held: Catalog | None, rng: np.random.Generator) -> Scorer:
        users = np.ones((len(catalog.ids[USER]), 1), np.float32)
        return Scorer(users=users, items=singles(catalog.popularity[:, None]), biases=1)

    def _fold_in(self, scorer: Scorer, catalog: Catalog, rng: np.random.Generator) -> Singles:
        return np.ones_like(scorer.users)

    def _cold_start(self, side: int, scorer: Scorer, catalog: Catalog) -> ColdStart:
        return ColdStart(singles([side == USER]))
