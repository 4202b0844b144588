"""BPR, and LightFM: the same factorisation with embeddings for features and other losses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from linkedmf.core.errors import check_choice, check_range
from linkedmf.linalg.arrays import Ints, Singles
from linkedmf.linalg.kernels.products import as_csr, times
from linkedmf.linalg.kernels.ridge import Regression
from linkedmf.recommend import cold
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.features import Features
from linkedmf.recommend.ids import ITEM, SIDES, USER
from linkedmf.recommend.optimizer import Table
from linkedmf.recommend.pairwise import LABELLED, LOSSES, Loss, Schedule
from linkedmf.recommend.scorer import Scale, Scorer, with_biases
from linkedmf.recommend.start import spectral
from linkedmf.recommend.trained import Trained
from linkedmf.recommend.training import train

# Of the vectors. WARP's margin of 1 suits shorter ones than the logistic curve does.
FIRST_LENGTHS = {"bpr": 2.0, "logistic": 2.0, "warp": 1.0}
FIRST_MEMORY = 1.0
EMBEDDING_STEPS = 2  # of the features' regression, in each epoch
FOLD_EPOCHS = 50


@dataclass(frozen=True, kw_only=True)
class Embedded(Scorer):
    """The features' embeddings, for each side that has any, and the items that were negatives."""

    embeddings: Sequence[Singles | None]
    pool: Ints


@dataclass(kw_only=True, eq=False)
class _Pairwise(Trained[Embedded]):
    learning_rate: float
    penalty: float

    uses_features: ClassVar[bool] = False

    @property
    def _loss(self) -> Loss:
        return "bpr"

    def _check_settings(self) -> None:
        super()._check_settings()
        check_range("learning_rate", self.learning_rate, 0)
        check_range("penalty", self.penalty, 0, closed=True)

    def _used(self, catalog: Catalog) -> Catalog:
        if not self._labelled(catalog):
            return catalog.positives
        return replace(catalog, pairs=as_csr(catalog.pairs, catalog.pairs.data > 0))

    def _labelled(self, catalog: Catalog) -> bool:
        return self._loss == "logistic" and bool((catalog.pairs.data <= 0).any())

    def _fit(self, catalog: Catalog, held: Catalog | None, rng: np.random.Generator) -> Embedded:
        seen, validation = self._divided(catalog, held, rng)
        tastes = spectral(seen, self.rank, FIRST_LENGTHS[self._loss], rng)
        vectors = [with_biases(side, 0.0, own) for side, own in enumerate(tastes)]
        features = catalog.features if self.uses_features else (None, None)
        start = Embedded(
            users=vectors[USER],
            items=vectors[ITEM],
            biases=2,
            scale=Scale(link="logistic" if self._loss == "logistic" else "identity"),
            embeddings=[
                np.zeros((len(own.labels) + 1, self.rank + 2), np.float32) if own else None
                for own in features
            ],
            pool=catalog.pool,
        )
        learner = _Learner(self, start, features, rng, frozen=False)
        self._train(learner, catalog, validation)
        return start

    def _fold(self, scorer: Embedded, catalog: Catalog, rng: np.random.Generator) -> Singles:
        features = catalog.features if self.uses_features else (None, None)
        start = scorer.holding(with_biases(USER, 0.0, 0 * scorer.users[:, 2:]), scorer.items.copy())
        train(
            type(self).__name__,
            _Learner(self, start, features, rng, frozen=True),
            catalog,
            FOLD_EPOCHS,
        )
        return start.users


@dataclass(kw_only=True, eq=False)
class BPR(_Pairwise):
    """Bayesian personalised ranking: a chosen item should outscore one that was not chosen.

    Parameters
    ----------
    rank, epochs, early_stopping, seed
        The length of the vectors, and the rest as for every trained model.
    learning_rate
        The length of a vector's longest step, under Adagrad.
    penalty
        On the squared lengths of the three vectors in each comparison.

    References
    ----------
    Rendle, S. et al. (2009). BPR: Bayesian personalized ranking from implicit feedback. UAI.
    """

    rank: int = 254
    epochs: int = 60
    learning_rate: float = 0.7
    penalty: float = 0.018

    least_epochs: ClassVar[int] = 40  # its gains are slower than a validation set can tell


@dataclass(kw_only=True, eq=False)
class LightFM(_Pairwise):
    """A user's or an item's vector is the sum of its own embedding and those of its features.

    Parameters
    ----------
    loss
        "warp" draws negatives until one outranks the chosen item, and "bpr" draws one. "logistic"
        predicts a probability: it takes ratings of zero or less as its negatives, if there are any.
    rank, epochs, early_stopping, seed, learning_rate, penalty
        As for `BPR`. The penalty is on the own embeddings, so a larger one leans on the features.

    References
    ----------
    Kula, M. (2015). Metadata embeddings for user and item cold-start recommendations.
    arXiv:1507.08439.
    """

    loss: Loss = "warp"
    rank: int = 126
    epochs: int = 300
    learning_rate: float = 0.3
    penalty: float = 0.1

    uses_features: ClassVar[bool] = True

    @property
    def _loss(self) -> Loss:
        return self.loss

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("loss", self.loss, tuple(LOSSES))


class _Learner:
    """Trains a scorer's arrays in place.

    The steps move each whole vector, toward the sum of its features' embeddings. Those follow by
    regression after each epoch, so a step costs the same however many features there are.
    """

    def __init__(
        self,
        model: _Pairwise,
        scorer: Embedded,
        features: Sequence[Features | None],
        rng: np.random.Generator,
        *,
        frozen: bool,
    ) -> None:
        self._model, self._scorer, self._rng, self._frozen = model, scorer, rng, frozen
        self._tables = [Table.of(vectors, FIRST_MEMORY) for vectors in scorer.vectors]
        self._regressions = [Regression(cold.design(own)) if own else None for own in features]
        self.parameters = [*scorer.vectors, *(table.memory for table in self._tables)]
        self.parameters += [own for own in scorer.embeddings if own is not None]

    def prepare(self, catalog: Catalog) -> None:
        self._schedule = Schedule(catalog, self._scorer.pool, self._rng)
        self._loss = LABELLED if self._model._labelled(catalog) else LOSSES[self._model._loss]

    def epoch(self) -> None:
        model, scorer = self._model, self._scorer
        centers = [np.zeros((1, scorer.users.shape[1]), np.float32)] * len(SIDES)
        for side, (regression, found) in enumerate(
            zip(self._regressions, scorer.embeddings, strict=True)
        ):
            if regression is not None and found is not None:
                if not self._frozen:
                    weights = cold.reliability(self._schedule.catalog.counts[side])
                    found[:] = regression.improved(
                        found, scorer.vectors[side], weights, cold.RIDGE, EMBEDDING_STEPS
                    )
                centers[side] = times(regression.design, found)
        rates = model.learning_rate, 0.0 if self._frozen else model.learning_rate
        self._schedule.run(self._tables, centers, self._loss, rates, model.penalty)

    def scorer(self) -> Scorer:
        return self._scorer
