"""A fitted model, by position: its scores, with fallbacks for users and items that have no data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np
from scipy import sparse

from linkedmf.linalg.arrays import Array, Bools, Floats, Ints, Namespace, Singles, to_host
from linkedmf.linalg.factors import directions
from linkedmf.linalg.kernels.products import as_csr, singles
from linkedmf.linalg.kernels.threads import serial_blas
from linkedmf.recommend.cold_start import ColdStart
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.grids import DenseGrid
from linkedmf.recommend.data.ids import ITEM, SIDES, USER
from linkedmf.recommend.ranking import top
from linkedmf.recommend.scorer import Scorer, Tiles

ScorerT = TypeVar("ScorerT", bound=Scorer)


@dataclass(frozen=True)
class Fitted(Generic[ScorerT]):
    """A scorer, with the interactions that it was fitted on.

    Attributes
    ----------
    cold_starts, warm
        For each side, the predictor of vectors from features, and the ids that do not need it
        because their vectors were learned from interactions.
    rated
        Whether the scores are ratings.
    grid
        If the model was fitted on a dense grid, how that was standardised.
    """

    catalog: Catalog
    scorer: ScorerT
    cold_starts: Sequence[ColdStart]
    warm: Sequence[Bools]
    rated: bool
    grid: DenseGrid | None = None

    def with_catalog(self, catalog: Catalog) -> "Fitted[ScorerT]":
        """Return a copy on a catalogue that starts with the same ids. Cold vectors are renewed."""
        vectors, warm = [], []
        for side in SIDES:
            more = len(catalog.ids[side]) - len(self.warm[side])
            vectors.append(np.pad(self.scorer.vectors[side], ((0, more), (0, 0))))
            warm.append(np.pad(self.warm[side], (0, more)))
            cold = np.flatnonzero(~warm[side])
            vectors[side][cold] = self.cold_starts[side].vectors(catalog.features[side], cold)
        return replace(self, catalog=catalog, scorer=self.scorer.with_vectors(*vectors), warm=warm)

    def predict(self, users: Ints, items: Ints, times: Floats | None) -> Floats:
        """Return the scores of pairs, on the caller's scale."""
        with serial_blas():
            values = self._unscaled(self.scorer.pairs(self.catalog, users, items, times), items)
        if (fallback := self._by_popularity[users]).any():
            values[fallback] = self.catalog.popularity[items[fallback]]
        return values

    def tiles(self, items: Ints, xp: Namespace = np) -> Tiles:
        """Return a function that scores `items` for some users, in the order of `predict`."""
        with serial_blas():
            raw, by_popularity = self.scorer.tiles(self.catalog, items, xp), self._by_popularity
        popularity = xp.asarray(singles(self.catalog.popularity[items]))

        def tile(users: Ints) -> Array:
            scores, fallback = raw(users), by_popularity[users, None]
            if self.grid:  # each item has its own scale, so the raw scores rank differently
                return xp.asarray(singles(self._unscaled(to_host(scores), items)))
            return xp.where(xp.asarray(fallback), popularity, scores) if fallback.any() else scores

        return tile

    def from_tile(self, scores: Singles, users: Ints) -> Floats:
        """Put some of the scores from `tiles` on the caller's scale."""
        unchanged = self._by_popularity[users] | (self.grid is not None)
        return np.where(unchanged, scores, self.scorer.scale(scores))

    def all_scores(self) -> Floats:
        """Return the scores of items × users, on the caller's scale."""
        users, items = (np.arange(len(ids)) for ids in self.catalog.ids)
        with serial_blas():
            if self.grid:  # `tiles` would round these to single precision
                return self._unscaled(self.scorer.tiles(self.catalog, items)(users), items).T
            return self.from_tile(self.tiles(items)(users).T, users)

    def similar(self, items: Ints, k: int) -> tuple[Ints, Singles]:
        """Return the k items nearest to each, and the cosines. −1 stands for none."""
        vectors = self.scorer.factors(ITEM)
        usable, units = vectors.any(axis=1) & self._informed(ITEM), directions(vectors)[0]
        units[~usable] = np.nan  # which is never ranked
        every, itself = np.arange(len(vectors)), as_csr(sparse.eye_array(len(vectors)))
        k = min(k, len(every))
        found, cosines = top(lambda at: units[at] @ units.T, items, every, itself, k)
        return np.where(usable[items, None], found, -1), np.clip(cosines, -1, 1)

    def _unscaled(self, raw: Singles, items: Ints) -> Floats:
        values = self.scorer.scale(raw)
        return self.grid.means[items] + self.grid.sd[items] * values if self.grid else values

    def _informed(self, side: int) -> Bools:
        """Mark the users, or items, that have interactions or features."""
        features = self.catalog.features[side]
        return self.warm[side] if features is None else self.warm[side] | features.known

    @property
    def _by_popularity(self) -> Bools:
        """The users who get the most popular items: in a ranking, those with no data at all."""
        return ~self._informed(USER) & (not self.rated)
