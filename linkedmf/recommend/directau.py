"""DirectAU: draw users toward their items on the sphere, and spread each side over it."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from linkedmf.core.devices import device_namespace
from linkedmf.core.errors import check_count, check_range
from linkedmf.linalg.arrays import Array, Singles, namespace
from linkedmf.linalg.factors import directions
from linkedmf.linalg.kernels.products import as_csr, times
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.ids import ITEM, USER
from linkedmf.recommend.optimizer import Table, on_device
from linkedmf.recommend.scorer import Scorer, with_biases
from linkedmf.recommend.start import spectral
from linkedmf.recommend.trained import Trained
from linkedmf.recommend.validation import Validation, climb

FIRST_LENGTH, FIRST_MEMORY = 1.0, 16.0
POPULARITIES, FIRST_POPULARITY = (0.0, 0.05, 0.1, 0.2, 0.4, 1.0, 3.0), 0.1


@dataclass(kw_only=True, eq=False)
class DirectAU(Trained[Scorer]):
    """Minimise alignment + gamma · (the users' uniformity + the items') / 2, with no negatives.

    The loss sees only directions, and is blind to popularity. So a score is the cosine of the two
    vectors, plus a multiple of the log of the item's count.

    Parameters
    ----------
    gamma
        The weight of uniformity.
    popularity
        That multiple. By default the validation score chooses it.
    batch_size
        The number of interactions that uniformity is measured among.
    rank, epochs, early_stopping, seed, learning_rate
        As for `BPR`.
    device
        "cuda" trains on an NVIDIA GPU, through CuPy.

    References
    ----------
    Wang, C. et al. (2022). Towards representation alignment and uniformity in collaborative
    filtering. KDD.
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
        seen, validation = self._divided(catalog, held, rng)
        learner = _Learner(self, seen, validation, rng)
        self._train(learner, catalog, validation)
        return learner.scorer()

    def _fold(self, scorer: Scorer, catalog: Catalog, rng: np.random.Generator) -> Singles:
        # The best aligned direction is that of the sum of the items' directions.
        ones = as_csr(catalog.pairs, np.ones(catalog.pairs.nnz))
        return with_biases(USER, 0.0, directions(times(ones, scorer.items[:, 2:]))[0])


def spread(points: Array) -> tuple[Array, Array]:
    """Return log mean exp(−2‖x − y‖²) over distinct pairs of unit vectors, and its gradient."""
    xp, count = namespace(points), points.shape[0]
    kernel = xp.exp(points @ (4 * points.T))  # −2‖x − y‖² = 4 x·y − 4
    xp.reshape(kernel, (-1,))[:: count + 1] = 0
    total = xp.sum(kernel)  # it stays on the device, so that a batch waits for nothing
    return xp.log(total) - math.log(count * (count - 1)) - 4, (kernel @ points) * (8 / total)


def loss(users: Array, items: Array, gamma: float) -> tuple[Array, Array, Array]:
    """Return a batch's loss, and its gradients in the users' and the items' vectors."""
    xp, count = namespace(users), users.shape[0]
    sides = directions(users), directions(items)
    gap = sides[0][0] - sides[1][0]
    total, gradients = xp.sum(gap * gap) / count, []
    for (points, lengths), sign in zip(sides, (1, -1), strict=True):
        value, slope = spread(points)
        total = total + gamma / 2 * value
        slope = gamma / 2 * slope + 2 * sign / count * gap
        gradients.append((slope - xp.vecdot(slope, points)[:, None] * points) / lengths)
    return total, gradients[0], gradients[1]


class _Learner:
    def __init__(
        self,
        model: DirectAU,
        catalog: Catalog,
        validation: Validation | None,
        rng: np.random.Generator,
    ) -> None:
        self._model, self._rng, self._xp = model, rng, device_namespace(model.device)
        self._validation = validation if model.popularity is None else None
        self._popularity = FIRST_POPULARITY if model.popularity is None else model.popularity
        self._tables = [
            Table.of(own, FIRST_MEMORY) for own in spectral(catalog, model.rank, FIRST_LENGTH, rng)
        ]
        self.parameters = [part for table in self._tables for part in (table.values, table.memory)]

    def prepare(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def epoch(self) -> None:
        model, catalog = self._model, self._catalog
        order = self._rng.permutation(catalog.pairs.nnz)
        batches = np.array_split(order, max(round(len(order) / model.batch_size), 1))
        with on_device(self._tables, self._xp) as (users, items):
            for batch in (own for own in batches if len(own) > 1):
                u, i = catalog.users[batch], catalog.items[batch]
                _, by_user, by_item = loss(users.take(u), items.take(i), model.gamma)
                users.descend(u, len(batch) * by_user, model.learning_rate)
                items.descend(i, len(batch) * by_item, model.learning_rate)

    def scorer(self) -> Scorer:
        users, items = (directions(table.values)[0] for table in self._tables)
        logs, validation = np.log1p(self._catalog.counts[ITEM]), self._validation

        def scorer(popularity: float) -> Scorer:
            vectors = with_biases(USER, 0.0, users), with_biases(ITEM, popularity * logs, items)
            return Scorer(users=vectors[USER], items=vectors[ITEM], biases=2)

        # Once training has gone on to the held-out interactions, they can no longer judge.
        if validation is not None and validation.train is self._catalog:
            ladder = {"popularity": (POPULARITIES, POPULARITIES.index(self._popularity))}
            found = climb(ladder, lambda own: validation.gains(scorer(**own)))
            self._popularity = found["popularity"]
        return scorer(self._popularity)
