"""BPR, and LightFM: the same factorisation with embeddings for features and other losses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from linkedmf.core.errors import check_choice, check_range
from linkedmf.linalg.arrays import Ints, Singles
from linkedmf.linalg.kernels.products import as_csr, matmul
from linkedmf.linalg.kernels.ridge import Regression
from linkedmf.recommend.cold_start import RIDGE, reliability
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.ids import SIDES, USER
from linkedmf.recommend.scorer import Scale, Scorer, with_biases
from linkedmf.recommend.training.adagrad import Adagrad
from linkedmf.recommend.training.loop import train
from linkedmf.recommend.training.pairwise import LABELLED, LOSSES, Loss, Schedule
from linkedmf.recommend.training.recommender import IterativeRecommender
from linkedmf.recommend.training.spectrum import spectral_start

# The vectors' lengths at the start. WARP's margin of 1 suits shorter ones than the logistic curve.
FIRST_LENGTHS = {"bpr": 2.0, "logistic": 2.0, "warp": 1.0}
FIRST_SQUARES = 1.0  # Adagrad's accumulator starts here, which damps the first steps
EMBEDDING_STEPS = 2  # of conjugate gradients in each epoch, from the last epoch's embeddings
FOLD_EPOCHS = 50  # over the histories of new users


@dataclass(frozen=True, kw_only=True)
class PairwiseScorer(Scorer):
    """Also holds each side's feature embeddings, if any, and the `pool` of negatives of the fit."""

    embeddings: Sequence[Singles | None]
    pool: Ints


@dataclass(kw_only=True, eq=False)
class _Pairwise(IterativeRecommender[PairwiseScorer]):
    learning_rate: float
    penalty: float

    loss = "bpr"  # with no annotation, so that only LightFM has it as a setting
    uses_features: ClassVar[bool] = False

    def _check_settings(self) -> None:
        super()._check_settings()
        check_range("learning_rate", self.learning_rate, 0)
        check_range("penalty", self.penalty, 0, closed=True)
        check_choice("loss", self.loss, tuple(LOSSES))

    def _training_data(self, catalog: Catalog) -> Catalog:
        if not self._labelled(catalog):
            return catalog.positives
        return replace(catalog, pairs=as_csr(catalog.pairs, catalog.pairs.data > 0))

    def _labelled(self, catalog: Catalog) -> bool:
        """Whether the negatives are the data's ratings of zero or less, and are not sampled."""
        return self.loss == "logistic" and bool((catalog.pairs.data <= 0).any())

    def _fit(
        self, catalog: Catalog, held: Catalog | None, rng: np.random.Generator
    ) -> PairwiseScorer:
        seen, validation = self._split(catalog, held, rng)
        factors = spectral_start(seen, self.rank, FIRST_LENGTHS[self.loss], rng)
        users, items = (with_biases(side, 0.0, factors[side]) for side in SIDES)
        sizes = [len(f.labels) + 1 if f and self.uses_features else 0 for f in catalog.features]
        embeddings = [np.zeros((n, users.shape[1]), np.float32) if n else None for n in sizes]
        scale = Scale(link="logistic" if self.loss == "logistic" else "identity")
        scorer = PairwiseScorer(users, items, 2, scale, embeddings=embeddings, pool=catalog.pool)
        self._train(_Learner(self, scorer, catalog, rng), catalog, validation)
        return scorer

    def _fold_in(
        self, scorer: PairwiseScorer, catalog: Catalog, rng: np.random.Generator
    ) -> Singles:
        users = with_biases(USER, 0.0, 0 * scorer.factors(USER))
        start = scorer.with_vectors(users, scorer.items.copy())
        learner = _Learner(self, start, catalog, rng, frozen=True)
        train(type(self).__name__, learner, catalog, FOLD_EPOCHS)
        return users


@dataclass(kw_only=True, eq=False)
class BPR(_Pairwise):
    """Bayesian personalised ranking: a chosen item should outscore one that was not chosen.

    Parameters
    ----------
    seed : int, default 0
        Seeds every random choice.
    rank : int, default 254
        The number of latent factors of each user and item.
    epochs : int, default 60
        The most passes over the interactions.
    early_stopping : bool, default True
        Stop when the score of held-out interactions has ceased to improve.
    learning_rate : float, default 0.7
        The length of a vector's longest step, under Adagrad.
    penalty : float, default 0.018
        The weight of the squared lengths of the three vectors in each comparison.

    Attributes
    ----------
    history : DataFrame
        The validation score by epoch, as in `IterativeRecommender`.

    References
    ----------
    Rendle, S. et al. (2009). BPR: Bayesian personalized ranking from implicit feedback. UAI.

    Examples
    --------
    >>> import pandas as pd
    >>> from linkedmf import recommend as rec
    >>> data = rec.interactions(pd.read_csv("data/ratings.csv"))
    >>> len(rec.BPR(rank=16, epochs=5).fit(data).recommend("u001", k=3))
    3
    """

    rank: int = 254
    epochs: int = 60
    learning_rate: float = 0.7
    penalty: float = 0.018

    least_epochs: ClassVar[int] = 40  # it improves more slowly than a validation set can detect


@dataclass(kw_only=True, eq=False)
class LightFM(_Pairwise):
    """A ranking in which a vector is the sum of an id's embedding and those of its features.

    Parameters
    ----------
    seed : int, default 0
        Seeds every random choice.
    rank : int, default 126
        The number of latent factors of each user and item.
    epochs : int, default 300
        The most passes over the interactions.
    early_stopping : bool, default True
        Stop when the score of held-out interactions has ceased to improve.
    learning_rate : float, default 0.3
        The length of a vector's longest step, under Adagrad.
    penalty : float, default 0.1
        The weight of the squared lengths of the ids' embeddings. A larger one leans on the
        features.
    loss : {"warp", "bpr", "logistic"}, default "warp"
        With "warp", negatives are drawn until one outranks the chosen item; "bpr" draws one.
        "logistic" predicts a probability, and takes ratings of zero or less as its negatives if
        there are any.

    Attributes
    ----------
    history : DataFrame
        The validation score by epoch, as in `IterativeRecommender`.

    References
    ----------
    Kula, M. (2015). Metadata embeddings for user and item cold-start recommendations.
    arXiv:1507.08439.

    Examples
    --------
    >>> import pandas as pd
    >>> from linkedmf import recommend as rec
    >>> genres = pd.read_csv("data/items.csv", index_col="item")
    >>> data = rec.interactions(pd.read_csv("data/ratings.csv"), item_features=genres)
    >>> len(rec.LightFM(rank=16, epochs=5).fit(data).recommend("u001", k=3))
    3
    """

    loss: Loss = "warp"
    rank: int = 126
    epochs: int = 300
    learning_rate: float = 0.3
    penalty: float = 0.1

    uses_features: ClassVar[bool] = True


class _Learner:
    """Trains a scorer's arrays in place: all of them or, if the rest are `frozen`, the users'.

    The steps move each whole vector, and shrink it toward the sum of its features' embeddings.
    Those follow by regression in each epoch, so a step costs the same for any number of features.
    """

    def __init__(
        self,
        model: _Pairwise,
        scorer: PairwiseScorer,
        catalog: Catalog,
        rng: np.random.Generator,
        frozen: bool = False,
    ) -> None:
        self._model, self._scorer, self._rng, self._frozen = model, scorer, rng, frozen
        self._tables = [Adagrad.of(vectors, FIRST_SQUARES) for vectors in scorer.vectors]
        self._regressions = [
            (side, Regression(features.design()), embeddings)
            for side, features in enumerate(catalog.features)
            if features and (embeddings := scorer.embeddings[side]) is not None
        ]
        self.parameters = [array for table in self._tables for array in table]
        self.parameters += [embeddings for _, _, embeddings in self._regressions]

    def prepare(self, catalog: Catalog) -> None:
        self._schedule = Schedule(catalog, self._scorer.pool, self._rng)
        self._loss = LABELLED if self._model._labelled(catalog) else LOSSES[self._model.loss]

    def epoch(self) -> None:
        model, vectors = self._model, self._scorer.vectors
        centers = [np.zeros((1, side.shape[1]), np.float32) for side in vectors]
        for side, ridge, found in self._regressions:
            if not self._frozen:
                weights = reliability(self._schedule.catalog.counts[side])
                found[:] = ridge.improved(found, vectors[side], weights, RIDGE, EMBEDDING_STEPS)
            centers[side] = matmul(ridge.design, found)
        rates = model.learning_rate, 0.0 if self._frozen else model.learning_rate
        self._schedule.run(self._tables, centers, self._loss, rates, model.penalty)

    def scorer(self) -> Scorer:
        return self._scorer
