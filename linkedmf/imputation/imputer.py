"""A fit, and what its inner hold-out taught: all that is needed to fill holes."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from linkedmf.core.devices import device_namespace
from linkedmf.core.grid.presence import ROWS
from linkedmf.core.preprocess.samples import Samples
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.imputation.calibration import Lesson, calibrate, predictions
from linkedmf.imputation.detection import Detection
from linkedmf.imputation.holes import Kind, classify
from linkedmf.imputation.predictors import NAMES, Cells, Predictors, cells_by_kind
from linkedmf.imputation.standard import Standard
from linkedmf.imputation.uncertainty import Spread
from linkedmf.linalg.arrays import Bools, Floats

logger = logging.getLogger(__name__)

# A feature that never varied, over so many values in a cohort, keeps this share of its sd there.
CONSTANT_VALUES, CONSTANT_SD = 10, 1e-6
# A hold-out of a tiny grid can teach any error. None is taken past so many of the feature's sd.
WIDEST = 10


@dataclass(frozen=True)
class Filled:
    """Features × samples matrices, on the model's scale."""

    samples: Samples
    own: bool  # whether they are the fit's own samples
    values: Floats
    sd: Floats
    kinds: NDArray[np.uint8]
    only_mean: Bools
    lessons: dict[Kind, Lesson]  # none where there was nothing to fill


class Imputer:
    """Fills the holes of a fit's own samples, or of new ones.

    Attributes
    ----------
    detection
        The limits of detection, known once the fit's own holes are filled.
    """

    def __init__(
        self, fit: Decomposition, *, stack: bool, censoring: bool, device: str, seed: int
    ) -> None:
        self.fit, self.stack = fit, stack
        self.censoring, self.device, self.seed = censoring and stack, device, seed
        self.detection = Detection()

    @cached_property
    def calibration(self) -> tuple[dict[Kind, Lesson], pd.DataFrame]:
        """The lessons of the inner hold-out, and its table. It runs when first needed."""
        return calibrate(
            self.fit, stack=self.stack, xp=device_namespace(self.device), seed=self.seed
        )

    def fill(self, new: Samples | None = None) -> Filled:
        """Fill the fit's own samples, or `new` ones, each of them by itself."""
        samples = Samples.of(self.fit.data) if new is None else new
        kinds = classify(~np.isnan(samples.values), samples.axes, by_sample=new is not None)
        lessons = self.calibration[0] if kinds.any() else {}
        given = self.reference
        query = self.standard(new)
        values, sd = samples.values.copy(), np.zeros(kinds.shape, samples.values.dtype)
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
            sd[cells.at] = np.hypot(query.sd[line] * spread, self._spread.level_sd[cells.rows])
            only_mean[cells.at] = predicted == 0
        self._predictors.forget()
        if new is not None:
            self.detection.apply(new, values, sd)
        elif self.censoring:
            self.detection.learn(samples, given, self._spread, values, sd)
        return Filled(samples, new is None, values, sd, kinds, only_mean, lessons)

    def standard(self, new: Samples | None) -> Standard:
        """Return the fit's own samples, or `new` ones, in its units."""
        return self.reference if new is None else Standard.of(new, self.fit.model, fitted=False)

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

    def _predict(
        self, query: Standard, cells: Cells, lessons: dict[Kind, Lesson]
    ) -> tuple[Floats, Floats]:
        """Return the prediction and its sd, in the fit's units."""
        spread, taught = self._spread, cells.kind in lessons
        if cells.kind == Kind.BLOCK and not taught:
            cells = Cells(Kind.COLUMN, cells.row_set, *cells.at)
        cohort = query.cohort[cells.columns]
        # A hold-out of rows or blocks has met the error of an unknown cohort mean. Others have not.
        met = taught and cells.kind in (Kind.ROW, Kind.BLOCK)
        counts = spread.counts[cells.rows, cohort]
        unmet = (not met) * (counts == 0) * spread.gap[cells.rows]
        scale = np.where(
            spread.constant[cells.rows] & (counts >= CONSTANT_VALUES), CONSTANT_SD, 1.0
        )
        if not (lesson := lessons.get(cells.kind)):
            return query.signal[cells.at], scale * np.sqrt(spread.total[cells.rows] + unmet)
        found, explained = predictions(self._predictors, query, cells, stack=self.stack)
        linked = self.reference.feature_seen[cells.rows] & query.sample_seen[cells.columns]
        sd = lesson.errors.sd(spread.clues(query, cells, found[0], explained), cells.row_set)
        sd = np.minimum(sd, WIDEST * np.sqrt(spread.total[cells.rows] + spread.gap[cells.rows]))
        variance = np.maximum(sd**2, spread.least_variance(self.fit.model, query, cells))
        variance = np.where(linked, variance, spread.total[cells.rows]) + unmet
        return linked * (lesson.weights[cells.row_set] @ found), scale * np.sqrt(variance)


def weights_table(imputer: Imputer) -> pd.DataFrame:
    """Return the stack's weights, one row for each kind of hole, row set and predictor."""
    rows = [
        (kind.name.lower(), row_set, name, weight)
        for kind, lesson in imputer.calibration[0].items()
        for row_set, weights in zip(imputer.fit.data.row_sets, lesson.weights, strict=True)
        for name, weight in zip(NAMES[kind], weights, strict=False)
    ]
    return pd.DataFrame(rows, columns=["kind", "row_set", "predictor", "weight"])
