"""What makes a prediction more or less certain, besides its kind of hole."""

import numpy as np

from linkedmf.core.model import Model
from linkedmf.core.presence import ROWS
from linkedmf.imputation.holes import Kind
from linkedmf.imputation.predictors import Cells
from linkedmf.imputation.standard import Standard
from linkedmf.linalg.arrays import Floats

# A mean square from few values leans on so many made-up ones of the typical size.
PRIOR_COUNT = 5
# A feature with so few values has no known loadings, and one with so many equal ones is constant.
FEW_VALUES, CONSTANT_VALUES = 2, 10
# A sample with so many values for each component has scores that add little to the error.
VALUES_PER_SCORE = 10
ROUNDING = 1e-9


class Spread:
    """The sizes of a fit's features and residuals, from which errors are predicted."""

    def __init__(self, given: Standard) -> None:
        counts = given.observed.sum(axis=1)
        residual = np.vecdot(given.residuals, given.residuals)
        total = np.sum(given.values**2, axis=1, where=given.observed)
        self.total, self.residual = np.ones((2, len(counts)))
        self.gap = np.zeros(len(counts))  # the typical squared difference between cohorts' means
        self.level_sd = np.zeros(len(counts))  # of an unseen feature's mean, in the data's units
        level = np.abs(given.overall_means) / given.sd.min(axis=1)
        flat = np.nan_to_num(np.abs(given.gaps)).max(axis=1) + np.sqrt(total) <= ROUNDING * (
            1 + level
        )
        self.constant = flat & (counts >= CONSTANT_VALUES)
        self._per_sample = np.array(
            [
                counts[rows].sum() / given.observed[rows].any(axis=0).sum()
                for rows in given.axes[ROWS].spans
            ]
        )
        squares = given.gaps**2
        known, squares = ~np.isnan(squares), np.nan_to_num(squares)
        self._cohort_gap = np.zeros((len(given.axes[ROWS].names), len(given.cohorts) + 1))
        for position, rows in enumerate(given.axes[ROWS].spans):
            for out, sums in ((self.total, total), (self.residual, residual)):
                typical = (sums[rows].sum() + 1) / (counts[rows].sum() + 1)
                out[rows] = (sums[rows] + PRIOR_COUNT * typical) / (counts[rows] + PRIOR_COUNT)
            pool = rows if known[rows].any() else slice(None)
            # With no second cohort to go by, cohorts are taken to differ as much as samples do.
            found = squares[pool][known[pool]]
            self.gap[rows] = found.mean() if len(found) else self.total[rows].mean()
            seen = given.feature_seen[rows]
            self.level_sd[rows] = ~seen * given.overall_means[rows][seen].std()
            by_cohort = squares[rows].sum(axis=0) + PRIOR_COUNT * self.gap[rows.start]
            self._cohort_gap[position, :-1] = by_cohort / (known[rows].sum(axis=0) + PRIOR_COUNT)
        self.counts = np.column_stack([given.counts, np.zeros_like(counts)])
        self._sd = np.log(given.sd).mean(axis=1)

    def clues(self, query: Standard, cells: Cells, predicted: Floats, explained: Floats) -> Floats:
        """Return (clues, cells), on the log scale. The first is the feature's own sd."""
        span, rows = query.axes[ROWS].spans[cells.row_set], cells.rows
        cohort = np.array(query.cohorts)[query.col_set[cells.columns]]
        seen = span if cells.kind in (Kind.ENTRY, Kind.ROW) else slice(None)
        residuals = query.residuals[seen]
        samples = np.einsum("ij,ij->j", residuals, residuals) + PRIOR_COUNT
        samples /= query.observed[seen].sum(axis=0) + PRIOR_COUNT
        clues = [
            np.log(self.total[rows]) / 2,
            np.log(self.residual[rows] / self.total[rows]) / 2,
            *np.log(1 - explained.clip(0, 0.99)) / 2,
            np.log(samples[cells.columns]) / 2,
            np.log1p(np.abs(predicted)),
            self._sd[rows] - np.median(self._sd[span]),
            3 / np.sqrt(1 + self.counts[rows].sum(axis=1)),
        ]
        if cells.kind == Kind.ENTRY:
            clues.append(3 / np.sqrt(1 + self.counts[rows, cohort]))
        if cells.kind == Kind.ROW:
            clues.append(np.log1p(self._cohort_gap[cells.row_set, cohort] / self.total[rows]) / 2)
        return np.array(clues, dtype=np.float32)

    def least_variance(self, model: Model, query: Standard, cells: Cells) -> Floats:
        """Return the variance that a feature or sample with too few values to be held out has."""
        counts = self.counts.sum(axis=1)[cells.rows]
        least = (counts <= FEW_VALUES) * self.total[cells.rows] * (1 + 1 / np.maximum(counts, 1))
        used = query.axes[ROWS].within([cells.row_set]) == (cells.kind in (Kind.ENTRY, Kind.ROW))
        usual = (
            self._per_sample[cells.row_set]
            if used[cells.rows[0]]
            else self._per_sample.sum() - self._per_sample[cells.row_set]
        )
        rank = sum(len(left) for left, _ in model.modules.values())
        sparse = query.observed[used].sum(axis=0) < min(usual / 2, VALUES_PER_SCORE * rank)
        chosen = np.flatnonzero(sparse[cells.columns])
        chosen = chosen[np.argsort(cells.columns[chosen], kind="stable")]
        columns, starts = np.unique(cells.columns[chosen], return_index=True)
        for column, own in zip(columns, np.split(chosen, starts)[1:], strict=True):
            cohort = query.cohorts[query.col_set[column]]
            signal = model.signal_variance(query.observed[:, column], cohort, cells.rows[own])
            least[own] = np.maximum(least[own], self.residual[cells.rows[own]] + signal)
        return np.asarray(least)
