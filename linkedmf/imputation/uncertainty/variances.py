"""The variances in the training data, and the covariates from which errors are predicted."""

from functools import cached_property

import numpy as np

from linkedmf.core.grid.presence import ROWS
from linkedmf.core.moderation import moderated
from linkedmf.core.result.model import Model
from linkedmf.imputation.holes import Cells, Kind
from linkedmf.imputation.stack.standardized import Standardized
from linkedmf.linalg.arrays import Bools, Floats

# A mean square is shrunk toward the typical one with this many prior degrees of freedom.
PRIOR_DOF = 5
# The loadings of a feature with at most this many values count as unknown.
FEW_VALUES = 2
# With this many values for each component, the error of a sample's scores is negligible.
VALUES_PER_SCORE = 10
# A feature is constant if it varies by less than this share of its mean.
ROUNDING = 1e-9
# A row set seen in one cohort borrows the other row sets' squared differences between cohorts.
# They are capped at this multiple of its mean variance.
MOST_BORROWED = 100


class Variances:
    """Each feature's variances in the training data, in units of the noise.

    Attributes
    ----------
    total, residual
        The mean square about the feature's means, and about the fit.
    counts
        Features × column sets, with a last column of zeros for a cohort that the fit never saw.
    """

    def __init__(self, training: Standardized) -> None:
        self.training, self._row_sets = training, training.axes[ROWS].spans
        self.counts = np.pad(training.counts, ((0, 0), (0, 1)))
        self._seen = training.counts.sum(axis=1)
        self._squares = np.sum(training.values**2, axis=1, where=training.observed)
        self.total = self._mean_squares(self._squares)
        self.residual = self._mean_squares(np.vecdot(training.residuals, training.residuals))

    @cached_property
    def between_cohorts(self) -> Floats:
        """The typical squared difference between cohorts' means, in each feature's row set.

        With no second cohort to go by, cohorts are taken to differ as much as samples do.
        """
        squares, between = self.training.cohort_differences**2, np.zeros(len(self.total))
        for rows in self._row_sets:
            others = np.minimum(squares, MOST_BORROWED * self.total[rows].mean())
            pools = (each[~np.isnan(each)] for each in (squares[rows], others, self.total[rows]))
            between[rows] = next(pool.mean() for pool in pools if len(pool))
        return between

    @cached_property
    def unseen_sd(self) -> Floats:
        """For a feature with no value, the sd of its row set's means, on the model's scale."""
        means, seen = self.training.overall_means, self.training.feature_seen
        sd = [np.std(means[rows][seen[rows]].tolist() or 0) for rows in self._row_sets]
        return np.asarray(~seen * np.repeat(sd, self.training.axes[ROWS].sizes))

    @cached_property
    def constant(self) -> Bools:
        """Whether all of each feature's values are equal."""
        between = np.nan_to_num(np.abs(self.training.cohort_differences)).max(axis=1)
        level = np.abs(self.training.overall_means) / self.training.sd.min(axis=1)
        return np.asarray(between + np.sqrt(self._squares) <= ROUNDING * (1 + level))

    def covariates(
        self, query: Standardized, cells: Cells, signal: Floats, explained: Floats
    ) -> Floats:
        """Return (covariates, cells) for the model of the log error."""
        span, rows = self._row_sets[cells.row_set], cells.rows
        cohort = query.cohort[cells.columns]
        used = span if cells.kind in (Kind.ENTRY, Kind.ROW) else slice(None)
        squares = np.einsum("ij,ij->j", query.residuals[used], query.residuals[used])
        by_sample = moderated(squares, query.observed[used].sum(axis=0), 1.0, PRIOR_DOF)
        noise = np.log(self.training.sd).mean(axis=1)
        found = [
            np.log(self.total[rows]) / 2,  # the feature's sd, which is also the model's offset
            np.log(self.residual[rows] / self.total[rows]) / 2,  # the share that the fit leaves
            *np.log(1 - explained.clip(0, 0.99)) / 2,  # the shares that observed neighbours leave
            np.log(by_sample[cells.columns]) / 2,  # the sample's residual sd
            np.log1p(np.abs(signal)),
            noise[rows] - np.median(noise[span]),
            3 / np.sqrt(1 + self._seen[rows]),  # scaled to vary about as much as the others
        ]
        if cells.kind == Kind.ENTRY:
            found.append(3 / np.sqrt(1 + self.counts[rows, cohort]))
        if cells.kind == Kind.ROW:  # how far this cohort's means lie from the others'
            squares = self.training.cohort_differences[span] ** 2
            sums, counts = np.nansum(squares, axis=0), np.sum(~np.isnan(squares), axis=0)
            between = moderated(sums, counts, self.between_cohorts[span.start], PRIOR_DOF)
            found.append(np.log1p(between[cohort] / self.total[rows]) / 2)
        return np.array(found, dtype=np.float32)

    def lower_bound(self, model: Model, query: Standardized, cells: Cells) -> Floats:
        """Return the model's variance where a feature or sample has too few values to hold out."""
        counts = self._seen[cells.rows]
        least = (counts <= FEW_VALUES) * self.total[cells.rows] * (1 + 1 / np.maximum(counts, 1))
        inside = query.axes[ROWS].within([cells.row_set])
        used = inside if cells.kind in (Kind.ENTRY, Kind.ROW) else ~inside
        usual = self._seen[used].sum() / max(self.training.observed[used].any(axis=0).sum(), 1)
        rank = sum(len(left) for left, _ in model.modules.values())
        few = query.observed[used].sum(axis=0) < min(usual / 2, VALUES_PER_SCORE * rank)
        chosen = np.flatnonzero(few[cells.columns])
        chosen = chosen[np.argsort(cells.columns[chosen], kind="stable")]
        columns, starts = np.unique(cells.columns[chosen], return_index=True)
        for column, at in zip(columns, np.split(chosen, starts)[1:], strict=True):
            cohort, rows = query.cohort[column], cells.rows[at]
            signal = model.signal_variance(query.observed[:, column], cohort, rows)
            least[at] = np.maximum(least[at], self.residual[rows] + signal)
        return np.asarray(least)

    def _mean_squares(self, sums: Floats) -> Floats:
        typical = [moderated(sums[s].sum(), self._seen[s].sum(), 1.0, 1) for s in self._row_sets]
        prior = np.repeat(typical, self.training.axes[ROWS].sizes)
        return moderated(sums, self._seen, prior, PRIOR_DOF)
