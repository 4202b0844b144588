"""The model that needs no tuning."""

from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from linkedmf.core.devices import device_namespace
from linkedmf.core.errors import InputError
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.linalg.arrays import Singles
from linkedmf.recommend.base import Recommender
from linkedmf.recommend.cold_start import ColdStart
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.models.evb.decomposition import of_implicit, of_ratings
from linkedmf.recommend.models.evb.implicit import SpectralScorer, fit_implicit
from linkedmf.recommend.models.evb.ratings import PosteriorScorer, fit_ratings

EVBScorer: TypeAlias = PosteriorScorer | SpectralScorer


@dataclass(kw_only=True, eq=False)
class EVB(Recommender[EVBScorer]):
    """Empirical variational Bayes on the linked blocks, with no rank or penalty to choose.

    On ratings it predicts ratings, and on implicit data it ranks. It uses any features.

    Parameters
    ----------
    seed : int, default 0
        Seeds the starting directions, and the interactions that are held out for its choices.
    device : {"cpu", "cuda"}, default "cpu"
        Where it trains: "cuda" is an NVIDIA GPU, through CuPy.

    Attributes
    ----------
    decomposition : Decomposition
        The fit, as one module over the interactions and the features.

    Examples
    --------
    >>> import pandas as pd
    >>> from linkedmf import recommend as rec
    >>> data = rec.interactions(pd.read_csv("data/ratings.csv"), rating="stars")
    >>> rec.EVB().fit(data).recommend("u001", k=3).columns.tolist()
    ['user', 'item', 'score', 'rank']
    """

    device: Literal["cpu", "cuda"] = "cpu"

    predicts_ratings: ClassVar[bool] = True

    @property
    def decomposition(self) -> Decomposition:
        """The fit, as one module over the interactions and the features.

        For ratings, the means are the items' and the users' biases are a component. For implicit
        data it holds the components above EVB's threshold; recommendations also use those below it.

        Returns
        -------
        Decomposition
            Its loadings have a row for each item and user feature, and its scores one for each
            user and item feature.

        Examples
        --------
        >>> import pandas as pd
        >>> from linkedmf import recommend as rec
        >>> data = rec.interactions(pd.read_csv("data/ratings.csv"), rating="stars")
        >>> len(rec.EVB().fit(data).decomposition.modules)
        1
        """
        if (state := self.state).grid:
            raise InputError("For the decomposition of a dense grid, use lmf.ev_bidifac.")
        if isinstance(state.scorer, SpectralScorer):
            return of_implicit(state.catalog, state.scorer)
        return of_ratings(state.catalog, state.scorer)

    def _fit(self, catalog: Catalog, held: Catalog | None, rng: np.random.Generator) -> EVBScorer:
        fit = fit_ratings if catalog.rated else fit_implicit
        return fit(catalog, rng, device_namespace(self.device))

    def _fold_in(self, scorer: EVBScorer, catalog: Catalog, rng: np.random.Generator) -> Singles:
        return scorer.user_vectors(catalog)

    def _cold_start(self, side: int, scorer: EVBScorer, catalog: Catalog) -> ColdStart:
        vectors, counts = scorer.vectors[side], catalog.counts[side]
        return ColdStart.of(vectors, counts, catalog.features[side], damped=not catalog.rated)
