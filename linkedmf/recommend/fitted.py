"""A fitted model, by position: its scores, with the fallbacks for those it knows little of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.linalg.arrays import Array, Bools, Floats, Ints, Namespace, Singles, to_host
from linkedmf.linalg.factors import directions
from linkedmf.linalg.kernels.products import as_csr, singles
from linkedmf.linalg.kernels.threads import serial_blas
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.cold import Guess
from linkedmf.recommend.grids import Levels
from linkedmf.recommend.ids import ITEM, SIDES, USER
from linkedmf.recommend.interactions import linked
from linkedmf.recommend.ranking import top
from linkedmf.recommend.scorer import Scorer, Tiles

Own = TypeVar("Own", bound=Scorer)


@dataclass(frozen=True)
class Fitted(Generic[Own]):
    """A scorer, with the interactions that it was fitted on.

    Attributes
    ----------
    warm
        For each side, those whose vectors were learned from interactions. The rest are guessed.
    rated
        Whether the scores are ratings.
    levels
        For a dense grid, what was removed from each feature.
    """

    catalog: Catalog
    scorer: Own
    guesses: Sequence[Guess]
    warm: Sequence[Bools]
    rated: bool
    levels: Levels | None = None

    def guessed(self, catalog: Catalog) -> "Fitted[Own]":
        """Return a copy, with new guesses, on a catalogue that starts with the same ids."""
        vectors, warm = [], []
        for side in SIDES:
            more = len(catalog.ids[side]) - len(self.warm[side])
            vectors.append(np.pad(self.scorer.vectors[side], ((0, more), (0, 0))))
            warm.append(np.pad(self.warm[side], (0, more)))
            cold = np.flatnonzero(~warm[side])
            vectors[side][cold] = self.guesses[side].vectors(catalog.features[side], cold)
        return replace(self, catalog=catalog, scorer=self.scorer.holding(*vectors), warm=warm)

    def blank(self, side: int) -> Bools:
        """Mark those of whom the model knows neither interactions nor features."""
        features = self.catalog.features[side]
        return ~(self.warm[side] if features is None else self.warm[side] | features.known)

    def predict(self, users: Ints, items: Ints, times: Floats | None) -> Floats:
        """Return the scores of pairs, on the caller's scale."""
        with serial_blas():
            values = self.scorer.scale(self.scorer.pairs(self.catalog, users, items, times))
        if self.levels is not None:
            return self.levels.means[items] + self.levels.sd[items] * values
        if (strangers := self._strangers[users]).any():
            values[strangers] = self.catalog.popularity[items[strangers]]
        return values

    def tiles(self, items: Ints, xp: Namespace = np) -> Tiles:
        """Return a function that scores `items` for some users, in the order of `predict`."""
        with serial_blas():
            own, strangers = self.scorer.tiles(self.catalog, items, xp), self._strangers
        popularity = xp.asarray(singles(self.catalog.popularity[items]))

        def tile(users: Ints) -> Array:
            scores = own(users)
            if (levels := self.levels) is not None:
                return xp.asarray(
                    singles(
                        levels.means[items] + levels.sd[items] * self.scorer.scale(to_host(scores))
                    )
                )
            unknown = strangers[users, None]
            return xp.where(xp.asarray(unknown), popularity, scores) if unknown.any() else scores

        return tile

    def outward(self, scores: Singles, users: Ints) -> Floats:
        """Put some of a tile's scores on the caller's scale."""
        ready = self._strangers[users] | (self.levels is not None)
        return np.where(ready, scores, self.scorer.scale(scores))

    def similar(self, items: Ints, k: int) -> tuple[Ints, Singles]:
        """Return the k items nearest to each, and the cosines. −1 stands for none."""
        vectors = self.scorer.items[:, self.scorer.biases :]
        usable, units = vectors.any(axis=1) & ~self.blank(ITEM), directions(vectors)[0]
        units[~usable] = np.nan  # which is never ranked
        every, itself = np.arange(len(vectors)), as_csr(sparse.eye_array(len(vectors)))
        found, cosines = top(
            lambda at: units[at] @ units.T, items, every, itself, min(k, len(every))
        )
        return np.where(usable[items, None], found, -1), np.clip(cosines, -1, 1)

    def tastes(self, side: int) -> pd.DataFrame:
        """Return one side's vectors, without the biases."""
        vectors = self.scorer.vectors[side][:, self.scorer.biases :].astype(np.float64)
        return pd.DataFrame(vectors, self.catalog.ids[side]).rename_axis(columns="component")

    def everything(self) -> LinkedMatrices:
        """Return the scores of all pairs."""
        if self.levels is None:
            self.catalog.block.check_fits()
        users, items = (np.arange(len(ids)) for ids in self.catalog.ids)
        with serial_blas():
            if self.levels is None:
                values = self.outward(self.tiles(items)(users).T, users)
                axes = linked(self.catalog.ids, self.catalog.block, (None, None)).axes
            else:
                standard = self.scorer.scale(self.scorer.tiles(self.catalog, items)(users))
                values, axes = (self.levels.means + self.levels.sd * standard).T, self.levels.axes
        return LinkedMatrices.build(axes, lambda i, j: values[axes[0].spans[i], axes[1].spans[j]])

    @property
    def _strangers(self) -> Bools:
        """The users who get the most popular items."""
        return self.blank(USER) & (not self.rated)
