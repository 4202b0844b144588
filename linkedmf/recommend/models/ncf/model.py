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
from linkedmf.linalg.kernels.threads import in_parallel
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.ids import ITEM
from linkedmf.recommend.models.ncf.network import Network
from linkedmf.recommend.scorer import Scale, Scorer, Tiles
from linkedmf.recommend.training.adagrad import Adagrad, on_device
from linkedmf.recommend.training.loop import train
from linkedmf.recommend.training.recommender import IterativeRecommender
from linkedmf.recommend.training.sampler import examples
from linkedmf.recommend.training.spectrum import spectral_start

# The vectors' length at the start, and Adagrad's first accumulator, which damps the first steps.
FIRST_LENGTH, FIRST_SQUARES = 1.0, 1.0
DENSE_RATE = 0.4  # the shared weights' learning rate, as a share of the vectors'
JOINT_RATE = 0.3  # the learning rate of a pretrained NeuMF, as a share of that of its parts
LEAST_BATCHES = 20  # in an epoch, so that small data still gets enough steps
PAIRS_AT_ONCE, DEVICE_PAIRS = 4096, 2**22  # scored in one pass, on the CPU and on a GPU
FOLD_EPOCHS = 50  # over the histories of new users


@dataclass(frozen=True, kw_only=True)
class NeuralScorer(Scorer):
    """Scores through a network. `pool` holds the items that the fit drew its negatives from."""

    network: Network
    pool: Ints

    def pairs(self, catalog: Catalog, users: Ints, items: Ints, times: Floats | None) -> Singles:
        logits = np.empty(len(users), np.float32)

        def work(start: int) -> None:
            at = slice(start, start + PAIRS_AT_ONCE)
            logits[at] = self.network.logits(self.users[users[at]], self.items[items[at]])[0]

        in_parallel(work, range(0, len(users), PAIRS_AT_ONCE))
        return logits

    def tiles(self, catalog: Catalog, items: Ints, xp: Namespace = np) -> Tiles:
        network, vectors = self.network.on(xp), xp.asarray(self.items[items])
        product, weights = network.product, network.output[0, :]
        columns = (vectors[:, :product] * weights[:product]).T
        of_items = network.halves(vectors[:0, :], vectors)[1] if network.layers else None
        pairs = PAIRS_AT_ONCE if xp is np else DEVICE_PAIRS
        steps = max(pairs // max(len(items), 1), 1), pairs

        def tile(users: Ints) -> Array:
            chosen = xp.asarray(self.users[users])
            logits = chosen[:, :product] @ columns + weights[-1]
            if of_items is None:
                return logits
            of_users = network.halves(chosen, vectors[:0, :])[0]
            for rows, at in itertools.product(*map(_slices, logits.shape, steps)):
                first = of_users[rows, None, :] + of_items[at, :]
                first = xp.reshape(first, (-1, of_items.shape[1]))
                tops = network.tower(first)[-1] @ weights[product:-1]
                logits[rows, at] += xp.reshape(tops, (rows.stop - rows.start, -1))
            return logits

        return tile


def _slices(size: int, step: int) -> list[slice]:
    return [slice(at, min(at + step, size)) for at in range(0, size, step)]


@dataclass(kw_only=True, eq=False)
class NCF(IterativeRecommender[NeuralScorer]):
    """Predict whether a user chooses an item with a small network, under binary cross-entropy.

    Parameters
    ----------
    seed : int, default 0
        Seeds every random choice.
    rank : int, default 64
        The length of GMF's vectors.
    epochs : int, default 50
        The most passes over the interactions.
    early_stopping : bool, default True
        Stop when the score of held-out interactions has ceased to improve.
    architecture : {"neumf", "gmf", "mlp"}, default "neumf"
        With "gmf" the network weighs the products of two vectors of length `rank`, and with "mlp"
        it passes two vectors through a tower. "neumf" has both parts, with separate vectors.
    layers : list or tuple of int, default (64, 32, 16)
        The tower's widths. The first is its input, half from the user and half from the item.
    pretrain : bool, default True
        For NeuMF: train each part alone first. `epochs` then holds for each of the three stages.
    mix : float, default 0.5
        The weight of GMF's logit when the pretrained parts are joined, between 0 and 1.
    negatives : int, default 4
        The items drawn in each epoch, for each interaction, from those the user did not choose.
    learning_rate : float, default 0.35
        The length of a vector's longest step, under Adagrad.
    penalty : float, default 0.015
        The weight of the squared lengths of the two vectors in each example.
    batch_size : int, default 1024
        The number of examples in each step.
    device : {"cpu", "cuda"}, default "cpu"
        Where it trains: "cuda" is an NVIDIA GPU, through CuPy.

    Attributes
    ----------
    history : DataFrame
        The validation score by epoch, as in `IterativeRecommender`.

    References
    ----------
    He, X. et al. (2017). Neural collaborative filtering. WWW.

    Examples
    --------
    >>> import pandas as pd
    >>> from linkedmf import recommend as rec
    >>> data = rec.interactions(pd.read_csv("data/ratings.csv"))
    >>> model = rec.NCF(rank=8, layers=(16, 8), epochs=2).fit(data)
    >>> bool(model.recommend("u001")["score"].between(0, 1).all())
    True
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

    def _fit(
        self, catalog: Catalog, held: Catalog | None, rng: np.random.Generator
    ) -> NeuralScorer:
        seen, validation = self._split(catalog, held, rng)
        rank = 0 if self.architecture == "mlp" else self.rank
        layers, rate = () if self.architecture == "gmf" else self.layers, self.learning_rate
        if rank and layers and self.pretrain:
            gmf, mlp = _start(rank, (), seen, rng), _start(0, layers, seen, rng)
            for part in (gmf, mlp):
                self._train(_Learner(self, part, rate, rng), seen, validation)
            users, items = map(np.hstack, zip(gmf.vectors, mlp.vectors, strict=True))
            network = Network.joined(gmf.network, mlp.network, self.mix)
            scorer = replace(gmf, users=users, items=items, network=network)
            rate *= JOINT_RATE
        else:
            scorer = _start(rank, layers, seen, rng)
        self._train(_Learner(self, scorer, rate, rng), catalog, validation)
        return scorer

    def _fold_in(self, scorer: NeuralScorer, catalog: Catalog, rng: np.random.Generator) -> Singles:
        start = replace(scorer, users=scorer.users.copy())
        learner = _Learner(self, start, self.learning_rate, rng, frozen=True)
        train("NCF", learner, catalog, FOLD_EPOCHS)
        return start.users


def _start(
    rank: int, layers: Sequence[int], catalog: Catalog, rng: np.random.Generator
) -> NeuralScorer:
    """Return a model to start from, with GMF's vectors of length `rank` and a tower of `layers`."""
    widths = rank, sum(layers[:1]) // 2
    parts = [spectral_start(catalog, width, FIRST_LENGTH, rng) for width in widths if width]
    users, items = map(np.hstack, zip(*parts, strict=True))
    if rank:  # one product starts as the item's popularity, which the spectrum leaves out
        logs = np.log1p(catalog.counts[ITEM])
        users[:, rank - 1], items[:, rank - 1] = 1, logs - logs[catalog.pool].mean()
    scale, network = Scale(link="logistic"), Network.random(rank, layers, rng)
    return NeuralScorer(users, items, scale=scale, network=network, pool=catalog.pool)


@dataclass
class _Learner:
    """Trains the arrays of `start` in place: all or, if the rest are `frozen`, the users'."""

    model: NCF
    start: NeuralScorer
    rate: float
    rng: np.random.Generator
    frozen: bool = False

    def __post_init__(self) -> None:
        self._xp = np if self.frozen else device_namespace(self.model.device)
        arrays = *self.start.vectors, *self.start.network.layers, self.start.network.output
        self._tables = [Adagrad.of(array, FIRST_SQUARES) for array in arrays]
        self.parameters = [array for table in self._tables for array in table]

    def prepare(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def epoch(self) -> None:
        model, penalty = self.model, self.model.penalty
        users, items, labels = examples(self._catalog, model.negatives, self.rng, self.start.pool)
        count = max(len(users) // model.batch_size, 1 if self.frozen else LEAST_BATCHES)
        with on_device(self._tables, self._xp) as (p, q, *dense):
            *layers, output = (table.values for table in dense)
            network = Network(self.start.network.product, layers, output)
            for batch in np.array_split(self.rng.permutation(len(users)), count):
                u, i, truth = users[batch], items[batch], self._xp.asarray(singles(labels[batch]))
                p_u, q_i = p.take(u), q.take(i)
                by_user, by_item, by_dense = network.gradients(p_u, q_i, truth)
                p.descend(u, by_user + penalty * p_u, self.rate)
                if not self.frozen:
                    q.descend(i, by_item + penalty * q_i, self.rate)
                    for table, gradient in zip(dense, by_dense, strict=True):
                        table.descend(None, gradient, DENSE_RATE * self.rate)

    def scorer(self) -> NeuralScorer:
        return self.start
