"""EVB on implicit data: a shrunk spectrum, with its tail where the data is very sparse."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from linkedmf.evb.scaled import Scaled
from linkedmf.linalg.arrays import Array, Floats, Ints, Namespace, Singles, Sparse, with_added
from linkedmf.linalg.factors import directions
from linkedmf.linalg.kernels.products import as_csr, rows_of, singles, times
from linkedmf.linalg.kernels.svd import random_start
from linkedmf.recommend import neighbors
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.cold import Guess
from linkedmf.recommend.ids import ITEM, NOUNS, SIDES, USER
from linkedmf.recommend.scorer import Scorer, Tiles
from linkedmf.recommend.validation import Ladder, Validation, climb, held_out

logger = logging.getLogger(__name__)

# The components sought are so many times the root of the block's shorter side, up to a limit.
# Very sparse data has many small communities, and gets twice as many.
WIDTH, MOST_COMPONENTS = 2.0, 256
STEPS = 2
SIDE_WEIGHTS = (0.0, 0.25, 1.0, 3.0)
LADDERS: Mapping[str, Ladder] = {
    "tail": ((0.0, 0.1, 0.3, 0.75, 2.0), 3),
    "kept": ((1.0, 0.5, 0.25, 0.12, 0.06, 0.03), 0),
    "popularity": ((-0.25, -0.125, 0.0, 0.125, 0.25), 2),
    "user_features": (SIDE_WEIGHTS, 0),
    "item_features": (SIDE_WEIGHTS, 0),
}


@dataclass(frozen=True, kw_only=True)
class Spectral(Scorer):
    """Adds the links of a user's items to the dot product.

    Attributes
    ----------
    projection
        A user's vector is the sum of its rows for the user's items, plus a share of the `guess`
        from the user's features.
    choices, axes
        What the validation chose, and the items' singular vectors.
    tail
        Items × items, or None.
    """

    projection: Singles
    guess: Guess | None
    choices: Mapping[str, float]
    axes: Singles
    tail: Sparse | None

    def holding(self, users: Singles, items: Singles) -> Self:
        more, tail = len(items) - len(self.projection), self.tail
        if more and tail is not None:
            tail = tail.copy()
            tail.resize((len(items), len(items)))
        projection = np.pad(self.projection, ((0, more), (0, 0))) if more else self.projection
        return replace(self, users=users, items=items, projection=projection, tail=tail)

    def user_vectors(self, catalog: Catalog) -> Singles:
        """Return the vectors of a catalogue's users."""
        vectors = times(as_csr(catalog.pairs, np.ones(catalog.pairs.nnz)), self.projection)
        if self.guess is not None:
            vectors += self.choices["user_features"] * self.guess.vectors(
                catalog.features[USER], np.arange(len(vectors))
            )
        return vectors

    def pairs(self, catalog: Catalog, users: Ints, items: Ints, times: Floats | None) -> Singles:
        scores = super().pairs(catalog, users, items, times)
        if self.tail is not None:
            scores += neighbors.linked_pairs(catalog.positives.pairs, users, items, self.tail)
        return scores

    def tiles(self, catalog: Catalog, items: Ints, xp: Namespace = np) -> Tiles:
        products = super().tiles(catalog, items, xp)
        if self.tail is None:
            return products
        tail, histories = as_csr(self.tail[:, items]), catalog.positives.pairs

        def tile(users: Ints) -> Array:
            scores = products(users)
            if xp is not np:
                return with_added(scores, as_csr(own := histories[users], np.ones(own.nnz)) @ tail)
            neighbors.add_links(scores, histories, users, tail)
            return scores

        return tile


def fit_implicit(catalog: Catalog, rng: np.random.Generator, xp: Namespace) -> Spectral:
    """Fit implicit data."""
    shorter = min(np.count_nonzero(counts) for counts in catalog.counts)
    open_ = {"tail": neighbors.is_sparse(catalog.pairs)}
    width = min(16 * math.ceil(WIDTH * shorter**0.5 / 16), MOST_COMPONENTS) * (1 + open_["tail"])
    start = random_start(catalog.pairs, width, rng)
    open_ |= {f"{NOUNS[side]}_features": bool(catalog.features[side]) for side in SIDES}
    ladders = {name: own if open_.get(name, True) else ((0.0,), 0) for name, own in LADDERS.items()}
    logger.info("Finding the spectrum")
    if parts := held_out(catalog, rng):
        trial, validation = Scaled.of(parts[0].pairs, start, STEPS, xp), Validation.of(*parts, rng)
        build = _builder(parts[0], trial, open_["tail"])
        logger.info("Choosing its shrinkage")
        choices = climb(ladders, lambda choices: validation.gains(build(choices)))
        scaled = Scaled.of(catalog.pairs, trial.spectrum.axes, 1, xp)
    else:  # there is too little to hold out
        scaled = Scaled.of(catalog.pairs, start, 2 * STEPS, xp)
        choices = {name: values[first] for name, (values, first) in ladders.items()}
    return _builder(catalog, scaled, choices["tail"] > 0)(choices)


def _builder(
    catalog: Catalog, scaled: Scaled, with_tail: bool
) -> Callable[[Mapping[str, float]], Spectral]:
    """Return a function from choices to a scorer."""
    spectrum, columns = scaled.spectrum, scaled.column_scale[:, None]

    def shrunk(kept: float) -> Singles:
        """Return the root of each 1 − edge / d², where a share `kept` of the d² pass the edge."""
        # With nearly all its components the block only reproduces itself.
        count = math.ceil(kept * min(len(spectrum.squares), min(scaled.sizes) / 3))
        if count == len(spectrum.squares) and scaled.exhausted:
            return np.ones(count, np.float32)
        edge = spectrum.squares[min(count, len(spectrum.squares) - 1)]
        return singles(np.sqrt(1 - edge / spectrum.squares[:count]))

    tail = None
    if with_tail:
        widest = shrunk(1.0)
        tail = neighbors.links(
            scaled.matrix, directions(spectrum.axes[:, : len(widest)] * widest)[0]
        )
        tail.data *= scaled.column_scale[rows_of(tail)] / np.float32(
            spectrum.squares[len(widest) - 1]
        )

    @cache
    def guess(side: int) -> Guess:
        vectors = spectrum.scores / scaled.row_scale[:, None] if side == USER else spectrum.axes
        return Guess.of(vectors, catalog.counts[side], catalog.features[side], damped=True)

    def build(choices: Mapping[str, float]) -> Spectral:
        roots = shrunk(choices["kept"])
        rank = len(roots)
        lift = singles((catalog.counts[ITEM] + 1.0) ** choices["popularity"]) / scaled.column_scale
        vectors = [spectrum.scores[:, :rank] / scaled.row_scale[:, None], spectrum.axes[:, :rank]]
        for side in SIDES:
            if weight := choices[f"{NOUNS[side]}_features"]:
                every = np.arange(len(vectors[side]))
                vectors[side] = (
                    vectors[side]
                    + weight * guess(side).vectors(catalog.features[side], every)[:, :rank]
                )
        return Spectral(
            users=vectors[USER] * roots,
            items=vectors[ITEM] * roots * lift[:, None],
            projection=spectrum.axes[:, :rank] * columns * roots,
            guess=guess(USER).scaled(roots) if choices["user_features"] else None,
            choices=choices,
            axes=spectrum.axes,
            tail=as_csr(tail, choices["tail"] * tail.data * lift[tail.indices])
            if tail is not None and choices["tail"]
            else None,
        )

    return build
