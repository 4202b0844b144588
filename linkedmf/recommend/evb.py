"""The model that needs no tuning."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from linkedmf.core.devices import device_namespace
from linkedmf.core.errors import InputError
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import Convergence
from linkedmf.evb.scaled import Scaled
from linkedmf.linalg.arrays import Singles
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.cold import Guess
from linkedmf.recommend.decomposed import decomposition
from linkedmf.recommend.evb_implicit import Spectral, fit_implicit
from linkedmf.recommend.evb_ratings import Posterior, fit_ratings
from linkedmf.recommend.ids import ITEM
from linkedmf.recommend.recommender import Recommender


@dataclass(kw_only=True, eq=False)
class EVB(Recommender[Posterior | Spectral]):
    """Empirical variational Bayes on the linked blocks, with no rank or penalty to choose.

    On ratings it predicts ratings, and on implicit data it ranks. It uses any features.

    Parameters
    ----------
    seed
        Seeds the starting directions, and the interactions that are held out for its choices.
    device
        "cuda" trains on an NVIDIA GPU, through CuPy.

    Examples
    --------
    >>> import pandas as pd
    >>> from linkedmf import recommend as rec
    >>> model = rec.EVB().fit(rec.interactions(pd.read_csv("data/ratings.csv"), rating="stars"))
    >>> model.recommend("u001", k=3).columns.tolist()
    ['user', 'item', 'score', 'rank']
    """

    device: Literal["cpu", "cuda"] = "cpu"

    predicts_ratings: ClassVar[bool] = True

    @property
    def decomposition(self) -> Decomposition:
        """The fit, as one module over the interactions and the features.

        For ratings, the means are the items' and the users' biases are a component. For implicit
        data it holds the components above EVB's threshold; recommendations also use those below it.
        """
        state = self.state
        if state.levels is not None:
            raise InputError("For the decomposition of a dense grid, use lmf.ev_bidifac.")
        catalog, scorer = state.catalog, state.scorer
        if isinstance(scorer, Spectral):
            return _of_implicit(catalog, scorer)
        users, items, scale = scorer.users.astype(float), scorer.items.astype(float), scorer.scale
        means = scale.offset + scale.unit * items[:, 0]
        sd = np.full(len(items), scale.unit * scorer.noise**0.5)
        vectors = users[:, 1:], scale.unit * items[:, 1:]
        return decomposition(catalog, vectors, means, sd, scorer.convergence, {})

    def _fit(
        self, catalog: Catalog, held: Catalog | None, rng: np.random.Generator
    ) -> Posterior | Spectral:
        fit = fit_ratings if catalog.rated else fit_implicit
        return fit(catalog, rng, device_namespace(self.device))

    def _fold(
        self, scorer: Posterior | Spectral, catalog: Catalog, rng: np.random.Generator
    ) -> Singles:
        return scorer.user_vectors(catalog)

    def _guess(self, side: int, scorer: Posterior | Spectral, catalog: Catalog) -> Guess:
        own = scorer.vectors[side], catalog.counts[side], catalog.features[side]
        return Guess.of(*own, damped=not catalog.rated)


def _of_implicit(catalog: Catalog, scorer: Spectral) -> Decomposition:
    axes = np.pad(scorer.axes, ((0, len(catalog.ids[ITEM]) - len(scorer.axes)), (0, 0)))
    scaled = Scaled.of(catalog.pairs, axes, steps=2)
    variance = scaled.noise_variance()
    shares, spectrum = scaled.shares(variance), scaled.spectrum
    users = spectrum.scores[:, : len(shares)] * shares / scaled.row_scale[:, None]
    items = spectrum.axes[:, : len(shares)].astype(float) / scaled.column_scale[:, None]
    sd = np.sqrt(
        variance * np.mean(scaled.row_scale**-2.0, dtype=float)
    ) / scaled.column_scale.astype(float)
    return decomposition(
        catalog, (users, items), np.zeros(len(items)), sd, Convergence(True, 0, 0.0), scorer.choices
    )
