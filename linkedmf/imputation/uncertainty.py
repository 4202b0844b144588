"""What makes a prediction more or less certain, and a model of its error."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from linkedmf.core.presence import ROWS
from linkedmf.imputation.holes import Kind
from linkedmf.imputation.predictors import Cells
from linkedmf.imputation.standard import Standard
from linkedmf.linalg.arrays import Floats

# A mean square from few values leans on so many made-up ones of the typical size.
PRIOR_COUNT = 5
RIDGE = 20.0  # against the log error's slopes, in cells
SCORING_STEPS = 8
LEVELS = np.linspace(0, 1, 1001)
# The mean of |z| for a standard normal z.
NORMAL_MEAN_ERROR = float(np.sqrt(2 / np.pi))


class Spread:
    """The sizes of a fit's features and residuals, from which errors are predicted."""

    def __init__(self, given: Standard) -> None:
        counts = given.observed.sum(axis=1)
        residual = np.vecdot(given.residuals, given.residuals)
        total = np.sum(given.values**2, axis=1, where=given.observed)
        self.total, self.residual = np.ones((2, len(counts)))
        self.gap = np.zeros(len(counts))  # the typical squared difference between cohorts' means
        squares = given.gaps**2
        known, squares = ~np.isnan(squares), np.nan_to_num(squares)
        self._cohort_gap = np.zeros((len(given.axes[ROWS].names), len(given.cohorts) + 1))
        for position, rows in enumerate(given.axes[ROWS].spans):
            for out, sums in ((self.total, total), (self.residual, residual)):
                typical = (sums[rows].sum() + 1) / (counts[rows].sum() + 1)
                out[rows] = (sums[rows] + PRIOR_COUNT * typical) / (counts[rows] + PRIOR_COUNT)
            pool = rows if known[rows].any() else slice(None)
            self.gap[rows] = squares[pool].sum() / max(known[pool].sum(), 1)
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
            np.log(1 - np.minimum(explained[rows], 0.99)) / 2,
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


@dataclass(frozen=True)
class ErrorModel:
    """The error of one kind of hole: its scale, log-linear in the clues, and its shape.

    Attributes
    ----------
    slopes, center
        The log sd is the first clue + slopes · (clues − center) + the row set's level.
    bounds
        The range of each clue in the hold-out, past which it is not followed.
    quantiles
        Of |error| / sd, at LEVELS.
    """

    slopes: Floats
    center: Floats
    bounds: Floats
    levels: Floats
    quantiles: Floats

    @classmethod
    def learn(
        cls, clues: Floats, row_set: np.ndarray, row_sets: int, errors: Floats
    ) -> "ErrorModel":
        """Fit the mean absolute error by a gamma regression, which outliers sway little."""
        center, sizes = clues.mean(axis=1), np.abs(errors) / np.exp(clues[0]) + 1e-9
        design = np.vstack(
            [
                clues - center[:, None],
                np.eye(row_sets, dtype=np.float32)[:, row_set],
                np.ones_like(sizes),
            ]
        )
        penalty = np.diag(np.append(np.full(len(design) - 1, RIDGE), 0))
        inverse = np.linalg.inv(design @ design.T + penalty)
        beta = np.append(np.zeros(len(design) - 1), np.log(sizes.mean()))
        for _ in range(SCORING_STEPS):
            ratios = np.minimum(sizes / np.exp(beta @ design), 10)
            beta += inverse @ (design @ (ratios - 1) - penalty @ beta)
        ratios = sizes / np.exp(beta @ design)
        root = np.sqrt(np.mean(ratios**2))
        levels = beta[len(clues) : -1] + beta[-1] + np.log(root)
        bounds = np.array([clues.min(axis=1), clues.max(axis=1)])
        return cls(beta[: len(clues)], center, bounds, levels, np.quantile(ratios / root, LEVELS))

    def sd(self, clues: Floats, row_set: int) -> Floats:
        """Return the root mean square error that cells with these clues have."""
        followed = np.clip(clues.T, *self.bounds) - self.center
        return np.asarray(np.exp(clues[0] + followed @ self.slopes + self.levels[row_set]))

    def reach(self, level: float) -> float:
        """Return how many sd an interval of this level extends; past 99.9%, as a normal's does."""
        known = min(level, LEVELS[-2])
        return (
            float(np.interp(known, LEVELS, self.quantiles))
            * normal_reach(level)
            / normal_reach(known)
        )


def normal_reach(level: float) -> float:
    """Return how many sd a normal interval of this level extends."""
    return NormalDist().inv_cdf((1 + level) / 2)
