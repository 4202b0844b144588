"""What makes a prediction more or less certain, besides its kind of hole."""

from functools import cached_property

import numpy as np

from linkedmf.core.grid.presence import ROWS
from linkedmf.core.result.model import Model
from linkedmf.imputation.holes import Kind
from linkedmf.imputation.predictors import Cells
from linkedmf.imputation.standard import Standard
from linkedmf.linalg.arrays import Bools, Floats

# A mean square from few values leans on so many made-up ones of the typical size.
PRIOR_COUNT = 5
# A feature with so few values has no known loadings.
FEW_VALUES = 2
# A sample with so many values for each component has scores that add little to the error.
VALUES_PER_SCORE = 10
ROUNDING = 1e-9
# A row set that borrows another's gaps between cohorts takes none past so many of its variances.
MOST_BORROWED = 100


class Spread:
    """The sizes of a fit's features and residuals, from which errors are predicted.

    Attributes
    ----------
    total, residual
        Each feature's mean square about its means and about the fit, in units of the noise.
    counts
        Features × column sets, with a last column of zeros for a cohort that the fit never saw.
    """

    def __init__(self, given: Standard) -> None:
        self._given, self._row_sets = given, given.axes[ROWS].spans
        self.counts = np.column_stack([given.counts, np.zeros(len(given.counts), int)])
        self._seen = given.counts.sum(axis=1)
        self._squares = np.sum(given.values**2, axis=1, where=given.observed)
        self.total = self._mean_squares(self._squares)
        self.residual = self._mean_squares(np.vecdot(given.residuals, given.residuals))

    @cached_property
    def gap(self) -> Floats:
        """The typical squared difference between cohorts' means, in each feature's row set.

        With no second cohort to go by, cohorts are taken to differ as much as samples do.
        """
        squares, gap = self._given.gaps**2, np.zeros(len(self.total))
        for rows in self._row_sets:
            others = np.minimum(squares, MOST_BORROWED * self.total[rows].mean())
            pools = (each[~np.isnan(each)] for each in (squares[rows], others, self.total[rows]))
            gap[rows] = next(pool.mean() for pool in pools if len(pool))
        return gap

    @cached_property
    def level_sd(self) -> Floats:
        """In the data's units, the sd of the mean of a feature with no value; else zero."""
        means, seen = self._given.overall_means, self._given.feature_seen
        return np.concatenate(
            [~seen[rows] * np.std(means[rows][seen[rows]].tolist() or 0) for rows in self._row_sets]
        )

    @cached_property
    def constant(self) -> Bools:
        """Whether all of each feature's values are equal."""
        given = self._given
        variation = np.nan_to_num(np.abs(given.gaps)).max(axis=1) + np.sqrt(self._squares)
        level = np.abs(given.overall_means) / given.sd.min(axis=1)
        return np.asarray(variation <= ROUNDING * (1 + level))

    def clues(self, query: Standard, cells: Cells, predicted: Floats, explained: Floats) -> Floats:
        """Return (clues, cells), on the log scale. The first is the feature's own sd."""
        span, rows = self._row_sets[cells.row_set], cells.rows
        cohort = query.cohort[cells.columns]
        seen = span if cells.kind in (Kind.ENTRY, Kind.ROW) else slice(None)
        residuals = query.residuals[seen]
        samples = np.einsum("ij,ij->j", residuals, residuals) + PRIOR_COUNT
        samples /= query.observed[seen].sum(axis=0) + PRIOR_COUNT
        noise = np.log(self._given.sd).mean(axis=1)
        clues = [
            np.log(self.total[rows]) / 2,
            np.log(self.residual[rows] / self.total[rows]) / 2,
            *np.log(1 - explained.clip(0, 0.99)) / 2,
            np.log(samples[cells.columns]) / 2,
            np.log1p(np.abs(predicted)),
            noise[rows] - np.median(noise[span]),
            3 / np.sqrt(1 + self._seen[rows]),
        ]
        if cells.kind == Kind.ENTRY:
            clues.append(3 / np.sqrt(1 + self.counts[rows, cohort]))
        if cells.kind == Kind.ROW:  # how far this cohort's means lie from the others'
            squares = self._given.gaps[span] ** 2
            sums = np.nansum(squares, axis=0) + PRIOR_COUNT * self.gap[span.start]
            gaps = sums / (np.sum(~np.isnan(squares), axis=0) + PRIOR_COUNT)
            clues.append(np.log1p(gaps[cohort] / self.total[rows]) / 2)
        return np.array(clues, dtype=np.float32)

    def least_variance(self, model: Model, query: Standard, cells: Cells) -> Floats:
        """Return the model's variance where a feature or sample has too few values to hold out."""
        counts = self._seen[cells.rows]
        least = (counts <= FEW_VALUES) * self.total[cells.rows] * (1 + 1 / np.maximum(counts, 1))
        own = query.axes[ROWS].within([cells.row_set])
        used = own if cells.kind in (Kind.ENTRY, Kind.ROW) else ~own
        usual = self._seen[used].sum() / max(self._given.observed[used].any(axis=0).sum(), 1)
        rank = sum(len(left) for left, _ in model.modules.values())
        sparse = query.observed[used].sum(axis=0) < min(usual / 2, VALUES_PER_SCORE * rank)
        chosen = np.flatnonzero(sparse[cells.columns])
        chosen = chosen[np.argsort(cells.columns[chosen], kind="stable")]
        columns, starts = np.unique(cells.columns[chosen], return_index=True)
        for column, at in zip(columns, np.split(chosen, starts)[1:], strict=True):
            cohort, rows = query.cohort[column], cells.rows[at]
            signal = model.signal_variance(query.observed[:, column], cohort, rows)
            least[at] = np.maximum(least[at], self.residual[rows] + signal)
        return np.asarray(least)

    def _mean_squares(self, sums: Floats) -> Floats:
        typical = [(sums[rows].sum() + 1) / (self._seen[rows].sum() + 1) for rows in self._row_sets]
        prior = PRIOR_COUNT * np.repeat(typical, self._given.axes[ROWS].sizes)
        return np.asarray((sums + prior) / (self._seen + PRIOR_COUNT))
