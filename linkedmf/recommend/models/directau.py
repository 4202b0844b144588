"""DirectAU: draw users toward their items on the sphere, and spread each side over it."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from linkedmf.core.devices import device_namespace
from linkedmf.core.errors import check_count, check_range
from linkedmf.linalg.arrays import Array, Singles, namespace
from linkedmf.linalg.factors import directions
from linkedmf.linalg.kernels.products import matmul, pattern_of
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.ids import ITEM, USER
from linkedmf.recommend.scorer import Scorer, with_biases
from linkedmf.recommend.training.adagrad import Adagrad, on_device
from linkedmf.recommend.training.recommender import IterativeRecommender
from linkedmf.recommend.training.spectrum import spectral_start
from linkedmf.recommend.training.validation import Options, Validation, coordinate_search

# The vectors' length at the start, and Adagrad's first accumulator, which damps the first steps.
FIRST_LENGTH, FIRST_SQUARES = 1.0, 16.0
POPULARITIES = (0.0, 0.05, 0.1, 0.2, 0.4, 1.0, 3.0)  # the weights that validation chooses among
FIRST_POPULARITY = 0.1


@dataclass(kw_only=True, eq=False)
class DirectAU(IterativeRecommender[Scorer]):
    """Minimise alignment + gamma · (the users' uniformity + the items') / 2, with no negatives.

    The loss sees only directions, and is blind to popularity. So a score is the cosine of the two
    vectors, plus a multiple of the log of the item's count.

    Parameters
    ----------
    seed : int, default 0
        Seeds every random choice.
    rank : int, default 128
        The number of latent factors of each user and item.
    epochs : int, default 30
        The most passes over the interactions.
    early_stopping : bool, default True
        Stop when the score of held-out interactions has ceased to improve.
    gamma : float, default 0.5
        The weight of uniformity.
    batch_size : int, default 128
        The number of interactions that uniformity is measured among.
    learning_rate : float, default 4.0
        The length of a vector's longest step, under Adagrad.
    popularity : float, optional
        The weight of the log of an item's count. By default the validation score chooses it.
    device : {"cpu", "cuda"}, default "cpu"
        Where it trains: "cuda" is an NVIDIA GPU, through CuPy.

    Attributes
    ----------
    history : DataFrame
        The validation score by epoch, as in `IterativeRecommender`.

    References
    ----------
    Wang, C. et al. (2022). Towards representation alignment and uniformity in collaborative
    filtering. KDD.

    Examples
    --------
    >>> import pandas as pd
    >>> from linkedmf import recommend as rec
    >>> data = rec.interactions(pd.read_csv("data/ratings.csv"))
    >>> rec.alignment(rec.DirectAU(rank=16, epochs=3).fit(data)) < 2
    True
    """

    rank: int = 128
    epochs: int = 30
    gamma: float = 0.5
    batch_size: int = 128
    learning_rate: float = 4.0
    popularity: float | None = None
    device: Literal["cpu", "cuda"] = "cpu"

    def _check_settings(self) -> None:
        super()._check_settings()
        check_range("gamma", self.gamma, 0, closed=True)
        check_range("learning_rate", self.learning_rate, 0)
        if self.popularity is not None:
            check_range("popularity", self.popularity, 0, closed=True)
        check_count("batch_size", self.batch_size, 2)

    def _fit(self, catalog: Catalog, held: Catalog | None, rng: np.random.Generator) -> Scorer:
        seen, validation = self._split(catalog, held, rng)
        learner = _Learner(self, seen, validation, rng)
        self._train(learner, catalog, validation)
        return learner.scorer()

    def _fold_in(self, scorer: Scorer, catalog: Catalog, rng: np.random.Generator) -> Singles:
        # The best aligned direction is that of the sum of the items' directions.
        sums = matmul(pattern_of(catalog.pairs), scorer.factors(ITEM))
        return with_biases(USER, 0.0, directions(sums)[0])


def uniformity_loss(points: Array) -> tuple[Array, Array]:
    """Return log mean exp(−2‖x − y‖²) over distinct pairs of unit vectors, and its gradient."""
    xp, count = namespace(points), points.shape[0]
    kernel = xp.exp(points @ (4 * points.T))  # −2‖x − y‖² = 4 x·y − 4
    xp.reshape(kernel, (-1,))[:: count + 1] = 0  # the diagonal
    total = xp.sum(kernel)  # it stays on the device, so that a batch waits for nothing
    return xp.log(total) - math.log(count * (count - 1)) - 4, (kernel @ points) * (8 / total)


def loss(users: Array, items: Array, gamma: float) -> tuple[Array, Array, Array]:
    """Return a batch's loss, and its gradients in the users' and the items' vectors."""
    xp, count = namespace(users), users.shape[0]
    sides = directions(users), directions(items)
    gap = sides[0][0] - sides[1][0]
    total, gradients = xp.sum(gap * gap) / count, []
    for (points, lengths), sign in zip(sides, (1, -1), strict=True):
        value, slope = uniformity_loss(points)
        total = total + gamma / 2 * value
        slope = gamma / 2 * slope + 2 * sign / count * gap
        gradients.append((slope - xp.vecdot(slope, points)[:, None] * points) / lengths)
    return total, gradients[0], gradients[1]


@dataclass
class _Learner:
    model: DirectAU
    catalog: Catalog
    validation: Validation | None
    rng: np.random.Generator

    def __post_init__(self) -> None:
        model, self._xp = self.model, device_namespace(self.model.device)
        self._popularity = FIRST_POPULARITY if model.popularity is None else model.popularity
        start = spectral_start(self.catalog, model.rank, FIRST_LENGTH, self.rng)
        self._tables = [Adagrad.of(vectors, FIRST_SQUARES) for vectors in start]
        self.parameters = [array for table in self._tables for array in table]

    def prepare(self, catalog: Catalog) -> None:
        self.catalog = catalog

    def epoch(self) -> None:
        model, order = self.model, self.rng.permutation(self.catalog.pairs.nnz)
        batches = np.array_split(order, max(round(len(order) / model.batch_size), 1))
        with on_device(self._tables, self._xp) as (users, items):
            for batch in (batch for batch in batches if len(batch) > 1):
                u, i = self.catalog.users[batch], self.catalog.items[batch]
                _, by_user, by_item = loss(users.take(u), items.take(i), model.gamma)
                users.descend(u, len(batch) * by_user, model.learning_rate)
                items.descend(i, len(batch) * by_item, model.learning_rate)

    def scorer(self) -> Scorer:
        users, items = (directions(table.values)[0] for table in self._tables)
        logs, validation = np.log1p(self.catalog.counts[ITEM]), self.validation

        def scorer(popularity: float) -> Scorer:
            biased = with_biases(ITEM, popularity * logs, items)
            return Scorer(with_biases(USER, 0.0, users), biased, biases=2)

        # The weight is no longer tuned once training includes the held-out interactions.
        if self.model.popularity is None and validation and validation.train is self.catalog:
            options = {"popularity": Options(POPULARITIES, self._popularity)}
            found = coordinate_search(options, lambda choice: validation.gains(scorer(**choice)))
            self._popularity = found["popularity"]
        return scorer(self._popularity)
