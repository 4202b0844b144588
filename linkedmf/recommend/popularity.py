"""The baseline that knows nothing of tastes."""

from dataclasses import dataclass

import numpy as np

from linkedmf.linalg.arrays import Singles
from linkedmf.linalg.kernels.products import singles
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.cold import Guess
from linkedmf.recommend.ids import USER
from linkedmf.recommend.recommender import Recommender
from linkedmf.recommend.scorer import Scorer


@dataclass(kw_only=True, eq=False)
class Popularity(Recommender[Scorer]):
    """Score each item by the share of users who chose it, or rated it above zero.

    A model that does not beat this has learned nothing personal.
    """

    def _fit(self, catalog: Catalog, held: Catalog | None, rng: np.random.Generator) -> Scorer:
        users = np.ones((len(catalog.ids[USER]), 1), np.float32)
        return Scorer(users=users, items=singles(catalog.popularity[:, None]), biases=1)

    def _fold(self, scorer: Scorer, catalog: Catalog, rng: np.random.Generator) -> Singles:
        return np.ones_like(scorer.users)

    def _guess(self, side: int, scorer: Scorer, catalog: Catalog) -> Guess:
        return Guess(singles([side == USER]))
