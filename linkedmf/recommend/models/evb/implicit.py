"""EVB on implicit data: a shrunk spectrum, plus item neighbours where the data is very sparse."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from linkedmf.linalg.arrays import Array, Floats, Ints, Namespace, Singles, Sparse, with_added
from linkedmf.linalg.factors import directions
from linkedmf.linalg.kernels.products import as_csr, enlarged, matmul, pattern_of, rows_of, singles
from linkedmf.linalg.kernels.svd import random_start
from linkedmf.recommend.cold_start import ColdStart
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.ids import ITEM, NOUNS, SIDES, USER
from linkedmf.recommend.models.evb import neighbors
from linkedmf.recommend.scorer import Scorer, Tiles
from linkedmf.recommend.training.spectrum import Normalized
from linkedmf.recommend.training.validation import Options, Validation, coordinate_search, hold_out

logger = logging.getLogger(__name__)

# The number of components is WIDTH × √(the shorter side), rounded up to a multiple of 16, and at
# most MOST_COMPONENTS. Very sparse data has many small communities, and gets twice as many.
WIDTH, MOST_COMPONENTS = 2.0, 256
STEPS = 2  # of subspace iteration
WHOLE_MATRIX = 0.9999  # components with this share of the sum of squares hold the whole matrix
FEATURE_WEIGHTS = (0.0, 0.25, 1.0, 3.0)
# What the validation chooses. The names are those of `decomposition.settings`.
OPTIONS = {
    "tail": Options((0.0, 0.1, 0.3, 0.75, 2.0), 0.75),  # the weight of the neighbours
    "kept": Options((1.0, 0.5, 0.25, 0.12, 0.06, 0.03), 1.0),  # the share of the components
    "popularity": Options((-0.25, -0.125, 0.0, 0.125, 0.25), 0.0),  # the power of an item's count
    "user_features": Options(FEATURE_WEIGHTS, 0.0),
    "item_features": Options(FEATURE_WEIGHTS, 0.0),
}


@dataclass(frozen=True, kw_only=True)
class SpectralScorer(Scorer):
    """A score is the dot product, plus the item's `similarities` to the items of the user.

    Attributes
    ----------
    projection, from_features
        A user's vector is the sum of the projection's rows for the user's items, plus a share of
        the vector that the user's features predict.
    choices, axes
        What the validation chose, and the items' singular vectors.
    similarities
        Items × items, or None.
    """

    projection: Singles
    from_features: ColdStart | None
    choices: Mapping[str, float]
    axes: Singles
    similarities: Sparse | None

    def with_vectors(self, users: Singles, items: Singles) -> Self:
        scorer, count = replace(self, users=users, items=items), len(items)
        if not (more := count - len(self.projection)):
            return scorer
        wider = None if self.similarities is None else enlarged(self.similarities, (count, count))
        projection = np.pad(self.projection, ((0, more), (0, 0)))
        return replace(scorer, projection=projection, similarities=wider)

    def user_vectors(self, catalog: Catalog) -> Singles:
        """Return the vectors of a catalogue's users."""
        vectors = matmul(pattern_of(catalog.pairs), self.projection)
        if self.from_features:
            predicted = self.from_features.vectors(catalog.features[USER], np.arange(len(vectors)))
            vectors += self.choices["user_features"] * predicted
        return vectors

    def pairs(self, catalog: Catalog, users: Ints, items: Ints, times: Floats | None) -> Singles:
        scores = super().pairs(catalog, users, items, times)
        if self.similarities is not None:
            scores += neighbors.score_pairs(catalog.pairs, self.similarities, users, items)
        return scores

    def tiles(self, catalog: Catalog, items: Ints, xp: Namespace = np) -> Tiles:
        products = super().tiles(catalog, items, xp)
        if self.similarities is None:
            return products
        similarities = as_csr(self.similarities[:, items])

        def tile(users: Ints) -> Array:
            if xp is not np:
                return with_added(products(users), pattern_of(catalog.pairs[users]) @ similarities)
            return neighbors.added_to_tile(products(users), catalog.pairs, similarities, users)

        return tile


def fit_implicit(catalog: Catalog, rng: np.random.Generator, xp: Namespace) -> SpectralScorer:
    """Fit implicit data."""
    very_sparse = neighbors.is_very_sparse(catalog)
    width = min(16 * math.ceil(WIDTH * min(catalog.active) ** 0.5 / 16), MOST_COMPONENTS)
    start = random_start(catalog.pairs, 2 * width if very_sparse else width, rng)
    unused = [f"{NOUNS[side]}_features" for side in SIDES if not catalog.features[side]]
    options = OPTIONS | dict.fromkeys(unused + ["tail"] * (not very_sparse), Options((0.0,), 0.0))
    logger.info("Finding the spectrum")
    if parts := hold_out(catalog, rng):
        trial = Normalized.of(parts[0].pairs, start, STEPS, xp)
        validation, build = Validation.of(*parts, rng), _builder(parts[0], trial, very_sparse)
        logger.info("Choosing its shrinkage")
        choices = coordinate_search(options, lambda choices: validation.gains(build(choices)))
        normalized = Normalized.of(catalog.pairs, trial.spectrum.axes, 1, xp)
    else:  # there is too little to hold out
        normalized = Normalized.of(catalog.pairs, start, 2 * STEPS, xp)
        choices = {name: option.first for name, option in options.items()}
    return _builder(catalog, normalized, choices["tail"] > 0)(choices)


def _builder(
    catalog: Catalog, normalized: Normalized, with_neighbors: bool
) -> Callable[[Mapping[str, float]], SpectralScorer]:
    """Return a function from choices to a scorer. What no choice affects is computed once."""
    matrix, row_scale, column_scale, (squares, scores, axes) = normalized
    is_whole = squares.sum() > WHOLE_MATRIX * np.sum(matrix.data**2, dtype=float)

    def shrinkage(kept: float) -> Singles:
        """Return √(1 − edge / d²) for each d², where a share `kept` of them are above the edge."""
        # At most a third of the full rank is kept: with more, the matrix only reproduces itself.
        count = math.ceil(kept * min(len(squares), min(catalog.active) / 3))
        if count == len(squares) and is_whole:
            return np.ones(count, np.float32)
        return singles(np.sqrt(1 - squares[min(count, len(squares) - 1)] / squares[:count]))

    links = None
    if with_neighbors:
        widest = shrinkage(1.0)
        links = neighbors.similarities(matrix, directions(axes[:, : len(widest)] * widest)[0])
        links.data *= column_scale[rows_of(links)] / np.float32(squares[len(widest) - 1])

    @cache
    def cold_start(side: int) -> ColdStart:
        vectors = scores / row_scale[:, None] if side == USER else axes
        return ColdStart.of(vectors, catalog.counts[side], catalog.features[side], damped=True)

    def build(choices: Mapping[str, float]) -> SpectralScorer:
        rank = len(roots := shrinkage(choices["kept"]))
        boost = singles((catalog.counts[ITEM] + 1.0) ** choices["popularity"]) / column_scale
        vectors, weighted = [scores[:, :rank] / row_scale[:, None], axes[:, :rank]], None
        for side in SIDES:
            if weight := choices[f"{NOUNS[side]}_features"]:
                every = np.arange(len(vectors[side]))
                predicted = cold_start(side).vectors(catalog.features[side], every)
                vectors[side] = vectors[side] + weight * predicted[:, :rank]
        if links is not None and choices["tail"]:
            weighted = as_csr(links, choices["tail"] * links.data * boost[links.indices])
        return SpectralScorer(
            users=vectors[USER] * roots,
            items=vectors[ITEM] * roots * boost[:, None],
            projection=axes[:, :rank] * column_scale[:, None] * roots,
            from_features=cold_start(USER).scaled(roots) if choices["user_features"] else None,
            choices=choices,
            axes=axes,
            similarities=weighted,
        )

    return build
