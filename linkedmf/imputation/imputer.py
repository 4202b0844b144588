"""A fit, and what its inner hold-out taught: all that is needed to fill holes."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from linkedmf.core.decomposition import Decomposition
from linkedmf.core.devices import device_namespace
from linkedmf.core.presence import COLS, ROWS
from linkedmf.core.samples import Samples
from linkedmf.evb.notes import FEW_SAMPLES
from linkedmf.imputation.calibration import Lesson, calibrate, predictions
from linkedmf.imputation.censoring import Guesses, Limit, depends_on_abundance
from linkedmf.imputation.holes import Kind, classify
from linkedmf.imputation.predictors import NAMES, Cells, Predictors, cells_by_kind
from linkedmf.imputation.standard import Standard
from linkedmf.imputation.uncertainty import Spread
from linkedmf.linalg.arrays import Bools, Floats

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Filled:
    """Features × samples matrices, in the data's units."""

    samples: Samples
    standard: Standard
    values: Floats
    sd: Floats
    kinds: NDArray[np.uint8]
    only_mean: Bools


class Imputer:
    """Fills the holes of a fit's own samples, or of new ones.

    Attributes
    ----------
    limits
        The limit of detection of each row set that has one, known once its own holes are filled.
    """

    def __init__(
        self, fit: Decomposition, *, stack: bool, censoring: bool, device: str, seed: int
    ) -> None:
        self.fit, self.stack = fit, stack
        self._censoring, self._device, self._seed = censoring and stack, device, seed
        self.limits: dict[int, Limit] = {}

    @cached_property
    def calibration(self) -> tuple[dict[Kind, Lesson], pd.DataFrame]:
        """The lessons of the inner hold-out, and its table. It runs when first needed."""
        return calibrate(
            self.fit, stack=self.stack, xp=device_namespace(self._device), seed=self._seed
        )

    def fill(self, new: Samples | None = None) -> Filled:
        """Fill the fit's own samples, or `new` ones, each of them by itself."""
        samples = Samples.of(self.fit.data) if new is None else new
        kinds = classify(~np.isnan(samples.values), samples.axes, by_sample=new is not None)
        lessons = self.calibration[0] if kinds.any() else {}
        given = self.reference
        query = given if new is None else Standard.of(new, self.fit.model, fitted=False)
        values, sd = samples.values.copy(), np.zeros(kinds.shape)
        only_mean = np.zeros(kinds.shape, bool)
        for cells in cells_by_kind(kinds, samples.axes[ROWS].spans):
            logger.info(
                "Filling row set %r: %s holes",
                self.fit.data.row_sets[cells.row_set],
                cells.kind.name.lower(),
            )
            predicted, spread = self._predict(query, cells, lessons)
            line = cells.rows, query.col_set[cells.columns]
            values[cells.at] = query.means[line] + query.sd[line] * predicted
            sd[cells.at] = np.hypot(query.sd[line] * spread, self._unknown_level[cells.rows])
            only_mean[cells.at] = predicted == 0
        self._predictors.forget()
        filled = Filled(samples, query, values, sd, kinds, only_mean)
        for position in range(len(samples.axes[ROWS].names)) if self._censoring else ():
            self._lower(filled, position, learn=new is None)
        return filled

    @cached_property
    def reference(self) -> Standard:
        """The fit's own samples, in its units."""
        return Standard.of(Samples.of(self.fit.data), self.fit.model, fitted=True)

    @cached_property
    def _predictors(self) -> Predictors:
        return Predictors(self.reference)

    @cached_property
    def _spread(self) -> Spread:
        return Spread(self.reference)

    @cached_property
    def _unknown_level(self) -> Floats:
        """The sd of a feature's mean: that of its row set's means if it has no value, else 0."""
        given = self.reference
        seen, sd = given.feature_seen, np.zeros(len(given.counts))
        for rows in given.axes[ROWS].spans:
            sd[rows] = ~seen[rows] * given.overall_means[rows][seen[rows]].std()
        return sd

    def _predict(
        self, query: Standard, cells: Cells, lessons: dict[Kind, Lesson]
    ) -> tuple[Floats, Floats]:
        """Return the prediction and its sd, in the fit's units."""
        spread, taught = self._spread, cells.kind in lessons
        if cells.kind == Kind.BLOCK and not taught:
            cells = Cells(Kind.COLUMN, cells.row_set, *cells.at)
        cohort = np.array(query.cohorts)[query.col_set[cells.columns]]
        # A hold-out of rows or blocks has met the error of an unknown cohort mean. Others have not.
        met = taught and cells.kind in (Kind.ROW, Kind.BLOCK)
        unmet = (not met) * (spread.counts[cells.rows, cohort] == 0) * spread.gap[cells.rows]
        if not (lesson := lessons.get(cells.kind)):
            return query.signal[cells.at], np.sqrt(spread.total[cells.rows] + unmet)
        found, explained = predictions(self._predictors, query, cells, stack=self.stack)
        linked = self.reference.feature_seen[cells.rows] & query.sample_seen[cells.columns]
        sd = lesson.errors.sd(spread.clues(query, cells, found[0], explained), cells.row_set)
        variance = np.where(linked, sd**2, spread.total[cells.rows]) + unmet
        return linked * (lesson.weights[cells.row_set] @ found), np.sqrt(variance)

    def _lower(self, filled: Filled, row_set: int, *, learn: bool) -> None:
        """Allow for a limit of detection in a row set's scattered holes."""
        query, rows = filled.standard, filled.samples.axes[ROWS].spans[row_set]
        holes, spread = self._scattered(query, rows), self._spread
        if not (
            depends_on_abundance(filled.samples.values[rows], holes)
            if learn
            else row_set in self.limits
        ):
            return
        feature, counts = np.nonzero(holes)[0], spread.counts[rows].sum(axis=1)
        noise = np.sqrt(spread.total[rows]) * query.sd[rows].mean(axis=1)
        mean_sd = np.hypot(noise / np.sqrt(np.maximum(counts, 1)), self._unknown_level[rows])
        mean, whole = filled.values[rows][holes], filled.sd[rows][holes]
        sd = np.sqrt(
            np.maximum(whole**2 - mean_sd[feature] ** 2, np.minimum(whole, noise[feature]) ** 2 / 2)
        )
        lost = 1 - (counts + 1) / (counts + 1 + self._scattered(self.reference, rows).sum(axis=1))
        if learn:
            guesses = Guesses(mean, sd, feature, mean_sd, lost)
            means, scale = (each[rows][:, query.col_set] for each in (query.means, query.sd))
            fitted = means + scale * query.signal[rows]
            self.limits[row_set] = Limit.learn(fitted, query.observed[rows], holes, guesses)
        else:  # each new sample stands alone, so each hole has its feature's mean to itself
            guesses = Guesses(mean, sd, np.arange(len(mean)), mean_sd[feature], lost[feature])
        lowered, narrowed, _ = self.limits[row_set].correct(guesses)
        filled.values[rows][holes], filled.sd[rows][holes] = lowered, narrowed

    def _scattered(self, samples: Standard, rows: slice) -> Bools:
        """Mark the holes of a row set that a limit of detection can have caused."""
        axes, new = samples.axes, samples is not self.reference
        kinds = classify(samples.observed, axes, by_sample=new)[rows]
        # In a few replicates, a low feature is often missing from all of them.
        few = np.array(axes[COLS].sizes)[samples.col_set] < FEW_SAMPLES
        return np.asarray((kinds == Kind.ENTRY) | ((kinds == Kind.ROW) & few))


def weights_table(imputer: Imputer) -> pd.DataFrame:
    """Return the stack's weights, one row for each kind of hole, row set and predictor."""
    rows = [
        (kind.name.lower(), row_set, name, weight)
        for kind, lesson in imputer.calibration[0].items()
        for row_set, weights in zip(imputer.fit.data.row_sets, lesson.weights, strict=True)
        for name, weight in zip(NAMES[kind], weights, strict=False)
    ]
    return pd.DataFrame(rows, columns=["kind", "row_set", "predictor", "weight"])
