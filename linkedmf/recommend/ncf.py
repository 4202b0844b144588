"""Neural collaborative filtering: GMF, MLP, and NeuMF, which joins them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from linkedmf.core.devices import device_namespace
from linkedmf.core.errors import InputError, check_choice, check_count, check_range
from linkedmf.linalg.arrays import Array, Floats, Ints, Namespace, Singles
from linkedmf.linalg.kernels.products import singles
from linkedmf.linalg.kernels.threads import each
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.ids import ITEM
from linkedmf.recommend.network import Network
from linkedmf.recommend.optimizer import Table, on_device
from linkedmf.recommend.sampler import examples
from linkedmf.recommend.scorer import Scale, Scorer, Tiles
from linkedmf.recommend.start import spectral
from linkedmf.recommend.trained import Trained
from linkedmf.recommend.training import train
from linkedmf.recommend.validation import Validation

FIRST_LENGTH = 1.0  # of the vectors
FIRST_MEMORY = 1.0
DENSE_RATE = 0.4  # the shared weights' learning rate, as a share of the vectors'
JOINT_RATE = 0.3  # NeuMF's, as a share of that of the training of its parts
LEAST_BATCHES = 20  # in an epoch, for small data
PAIRS_AT_ONCE, DEVICE_PAIRS = 4096, 2**22
FOLD_EPOCHS = 50


@dataclass(frozen=True, kw_only=True)
class Neural(Scorer):
    """Scores through a network. `pool` is the items that were negatives."""

    network: Network
    pool: Ints

    def pairs(self, catalog: Catalog, users: Ints, items: Ints, times: Floats | None) -> Singles:
        logits = np.empty(len(users), np.float32)

        def work(start: int) -> None:
            at = slice(start, start + PAIRS_AT_ONCE)
            logits[at] = self.network.logits(self.users[users[at]], self.items[items[at]])[0]

        each(work, range(0, len(users), PAIRS_AT_ONCE))
        return logits

    def tiles(self, catalog: Catalog, items: Ints, xp: Namespace = np) -> Tiles:
        network, vectors = self.network.on(xp), xp.asarray(self.items[items])
        product, weights = network.product, network.output[0, :]
        columns = (vectors[:, :product] * weights[:product]).T
        other = network.halves(vectors[:0, :], vectors)[1] if network.layers else None
        pairs = PAIRS_AT_ONCE if xp is np else DEVICE_PAIRS
        steps = max(pairs // max(len(items), 1), 1), pairs

        def tile(users: Ints) -> Array:
            own = xp.asarray(self.users[users])
            logits = own[:, :product] @ columns + weights[-1]
            if other is None:
                return logits
            halves = network.halves(own, vectors[:0, :])[0]
            for rows, at in itertools.product(*map(_runs, logits.shape, steps)):
                first = xp.reshape(halves[rows, None, :] + other[at, :], (-1, other.shape[1]))
                tops = network.tower(first)[-1] @ weights[product:-1]
                logits[rows, at] += xp.reshape(tops, (rows.stop - rows.start, -1))
            return logits

        return tile


def _runs(size: int, step: int) -> list[slice]:
    return [slice(at, min(at + step, size)) for at in range(0, size, step)]


@dataclass(kw_only=True, eq=False)
class NCF(Trained[Neural]):
    """Predict whether a user chooses an item with a small network, under binary cross-entropy.

    Parameters
    ----------
    architecture
        "gmf" weighs the products of the two vectors' coordinates, and "mlp" passes both vectors
        through a tower. "neumf" has both parts, each with its own vectors.
    rank
        The length of GMF's vectors.
    layers
        The tower's widths. The first is its input, half from the user and half from the item.
    pretrain, mix
        For NeuMF: train each part alone first, and join them with GMF's logit weighted by `mix`.
    negatives
        The items drawn in each epoch, for each interaction, from those the user did not choose.
    epochs, early_stopping, seed, learning_rate, penalty, batch_size
        As for `BPR` and `DirectAU`. `epochs` holds for each stage.
    device
        "cuda" trains on an NVIDIA GPU, through CuPy.

    References
    ----------
    He, X. et al. (2017). Neural collaborative filtering. WWW.
    """

    architecture: Literal["neumf", "gmf", "mlp"] = "neumf"
    rank: int = 64
    layers: Sequence[int] = (64, 32, 16)
    pretrain: bool = True
    mix: float = 0.5
    negatives: int = 4
    epochs: int = 50
    learning_rate: float = 0.35
    penalty: float = 0.015
    batch_size: int = 1024
    device: Literal["cpu", "cuda"] = "cpu"

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("architecture", self.architecture, ("neumf", "gmf", "mlp"))
        check_choice("pretrain", self.pretrain, (True, False))
        check_count("negatives", self.negatives, 1)
        check_count("batch_size", self.batch_size, 1)
        check_range("mix", self.mix, 0, 1)
        check_range("learning_rate", self.learning_rate, 0)
        check_range("penalty", self.penalty, 0, closed=True)
        if not isinstance(self.layers, list | tuple) or len(self.layers) < 2:
            raise InputError(f"layers must be a list of two or more widths; got {self.layers!r}.")
        for width in self.layers:
            check_count("each of layers", width, 1)
        if self.layers[0] % 2:
            raise InputError(f"The first of layers must be even; got {self.layers[0]}.")

    def _fit(self, catalog: Catalog, held: Catalog | None, rng: np.random.Generator) -> Neural:
        seen, validation = self._divided(catalog, held, rng)
        shapes = {
            "gmf": (self.rank, ()),
            "mlp": (0, self.layers),
            "neumf": (self.rank, self.layers),
        }
        if self.architecture == "neumf" and self.pretrain:
            gmf, mlp = (_start(*shapes[part], seen, rng) for part in ("gmf", "mlp"))
            for part in (gmf, mlp):
                self._train_from(part, 1.0, seen, validation, rng)
            users, items = (np.hstack(both) for both in zip(gmf.vectors, mlp.vectors, strict=True))
            network = Network.joined(gmf.network, mlp.network, self.mix)
            start, rate = replace(gmf, users=users, items=items, network=network), JOINT_RATE
        else:
            start, rate = _start(*shapes[self.architecture], seen, rng), 1.0
        self._train_from(start, rate, catalog, validation, rng)
        return start

    def _train_from(
        self,
        start: Neural,
        rate: float,
        catalog: Catalog,
        validation: Validation | None,
        rng: np.random.Generator,
    ) -> None:
        self._train(
            _Learner(self, start, rate * self.learning_rate, rng, frozen=False), catalog, validation
        )

    def _fold(self, scorer: Neural, catalog: Catalog, rng: np.random.Generator) -> Singles:
        start = scorer.holding(scorer.users.copy(), scorer.items)
        train(
            "NCF", _Learner(self, start, self.learning_rate, rng, frozen=True), catalog, FOLD_EPOCHS
        )
        return start.users


def _start(
    product: int, widths: Sequence[int], catalog: Catalog, rng: np.random.Generator
) -> Neural:
    width = product + sum(widths[:1]) // 2
    parts = [spectral(catalog, own, FIRST_LENGTH, rng) for own in (product, width - product) if own]
    users, items = map(np.hstack, zip(*parts, strict=True))
    if product:  # one product starts as the item's popularity, which the spectrum leaves out
        logs = np.log1p(catalog.counts[ITEM])
        users[:, product - 1], items[:, product - 1] = 1, logs - logs[catalog.pool].mean()
    network, pool = Network.random(product, widths, rng), catalog.pool
    return Neural(
        users=users, items=items, scale=Scale(link="logistic"), network=network, pool=pool
    )


class _Learner:
    """Trains a scorer's arrays in place: all of them or, if the rest are `frozen`, the users'."""

    def __init__(
        self, model: NCF, scorer: Neural, rate: float, rng: np.random.Generator, *, frozen: bool
    ) -> None:
        self._model = model
        self._scorer = scorer
        self._rate = rate
        self._rng = rng
        self._frozen = frozen
        self._xp = np if frozen else device_namespace(model.device)
        self._users, self._items = (Table.of(own, FIRST_MEMORY) for own in scorer.vectors)
        self._dense = [
            Table.of(own, FIRST_MEMORY) for own in (*scorer.network.layers, scorer.network.output)
        ]
        tables = self._users, self._items, *self._dense
        self.parameters = [part for table in tables for part in (table.values, table.memory)]

    def prepare(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def epoch(self) -> None:
        model, scorer, penalty = self._model, self._scorer, self._model.penalty
        users, items, labels = examples(self._catalog, model.negatives, self._rng, scorer.pool)
        count = max(len(users) // model.batch_size, 1 if self._frozen else LEAST_BATCHES)
        with on_device([self._users, self._items, *self._dense], self._xp) as (p, q, *dense):
            *layers, output = (table.values for table in dense)
            network = Network(scorer.network.product, layers, output)
            for batch in np.array_split(self._rng.permutation(len(users)), count):
                u, i, truth = users[batch], items[batch], self._xp.asarray(singles(labels[batch]))
                own, other = p.take(u), q.take(i)
                by_user, by_item, slopes = network.gradients(own, other, truth)
                p.descend(u, by_user + penalty * own, self._rate)
                if not self._frozen:
                    q.descend(i, by_item + penalty * other, self._rate)
                    for table, gradient in zip(dense, slopes, strict=True):
                        table.descend(None, gradient, DENSE_RATE * self._rate)

    def scorer(self) -> Neural:
        return self._scorer
