"""Alignment and uniformity: where a model's vectors lie on the sphere."""

from typing import Any

import pandas as pd

from linkedmf.core.errors import InputError, check_count
from linkedmf.core.seeds import generator
from linkedmf.linalg.arrays import Singles
from linkedmf.linalg.factors import directions
from linkedmf.linalg.kernels.products import pair_products
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.directau import spread
from linkedmf.recommend.ids import NOUNS
from linkedmf.recommend.recommender import Recommender

SAMPLED = 3000  # interactions, for the uniformity


def alignment(model: Recommender[Any], data: Any = None) -> float:
    """Return the mean squared distance between the directions of a user and a chosen item.

    It runs from 0, the best, to 4; unrelated vectors give 2. `data` is the result of
    `interactions`, by default the model's own.
    """
    catalog, (users, items) = _directions(model, data)
    return float(
        2 - 2 * pair_products(users, items, catalog.users, catalog.items).mean(dtype=float)
    )


def uniformity(model: Recommender[Any], data: Any = None, *, seed: int = 0) -> pd.Series:
    """Return log mean exp(−2 · squared distance) between the directions of users, and of items.

    The mean is over pairs of interactions, of which 3,000 are sampled. Vectors that all agree
    give 0, and ones that are spread evenly in many dimensions give nearly −4.
    """
    check_count("seed", seed)
    catalog, vectors = _directions(model, data)
    at = generator(seed).choice(catalog.pairs.nnz, min(SAMPLED, catalog.pairs.nnz), False)
    sampled = (
        own[rows[at]] for own, rows in zip(vectors, (catalog.users, catalog.items), strict=True)
    )
    return pd.Series([float(spread(own)[0]) for own in sampled], list(NOUNS), name="uniformity")


def _directions(model: Recommender[Any], data: Any) -> tuple[Catalog, list[Singles]]:
    state, catalog = model.state, model.state.catalog
    if data is not None:
        state = model.locate((given := Catalog.of(data)).ids)[0]
        catalog = given.placed(state.catalog.ids)
    scorer = state.scorer
    if scorer.users.shape[1] == scorer.biases or catalog.positives.pairs.nnz < 2:
        raise InputError("The model has no vectors beyond its biases, or under two interactions.")
    return catalog.positives, [directions(own[:, scorer.biases :])[0] for own in scorer.vectors]
