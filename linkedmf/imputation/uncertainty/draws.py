"""Random errors for multiple imputation, correlated within a missing column or row."""

import numpy as np

from linkedmf.core.grid.axis import Axis
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.imputation.holes import Kind, Kinds
from linkedmf.imputation.stack.standardized import Standardized
from linkedmf.linalg.arrays import Array, Floats
from linkedmf.linalg.factors import directions

# Of the regression of a set on the other sets, relative to a sample's or feature's squared length.
RESIDUAL_RIDGE = 0.5
# The correlation of a feature's errors in a missing row or block, if no hold-out measured it.
DEFAULT_CORRELATION = 0.5


class ErrorSampler:
    """Standard normal errors for the holes of the training samples, or of `new` ones.

    The error of a missing column is a random combination of the observed columns' residuals, after
    a regression on the other row sets. So it has their correlations between features. Missing rows
    are drawn likewise.
    """

    def __init__(
        self,
        training: Standardized,
        new: Axis | None,
        kinds: Kinds,
        correlations: dict[Kind, float],
    ) -> None:
        self._kinds, self._correlations = kinds, correlations
        self._widths = (new or training.axes[COLS]).sizes
        self._columns, self._rows = [], []
        values = training.values * training.observed
        for rows in training.axes[ROWS].spans:
            if (lacking := np.isin(kinds[rows], (Kind.COLUMN, Kind.BLOCK)).any(axis=0)).any():
                seen = training.observed[rows].any(axis=0)
                others = np.delete(training.values, rows, axis=0)[:, seen]
                self._columns.append((rows, lacking, _residuals(values[rows][:, seen], others)))
            for columns in () if new else training.axes[COLS].spans:
                if (lacking := (kinds[rows, columns] == Kind.ROW).any(axis=1)).any():
                    seen = training.observed[rows, columns].any(axis=1)
                    others = np.delete(training.values[rows], columns, axis=1)[seen].T
                    residuals = _residuals(values[rows, columns][seen].T, others)
                    self._rows.append((rows, columns, lacking, residuals))

    def draw(self, rng: np.random.Generator) -> Floats:
        """Return one features × samples matrix of errors. Only its holes mean anything."""
        errors = rng.standard_normal(self._kinds.shape)
        for rows, columns, lacking, residuals in self._rows:
            _combine(errors[rows, columns].T, lacking, residuals, rng)
        for rows, lacking, residuals in self._columns:
            _combine(errors[rows], lacking, residuals, rng)
        for kind in (Kind.ROW, Kind.BLOCK):  # a feature's holes share the error of its unknown mean
            if (holes := self._kinds == kind).any():
                of_means = rng.standard_normal((len(errors), len(self._widths)))
                shared = np.repeat(of_means, self._widths, axis=1)[holes]
                share = self._correlations.get(kind, DEFAULT_CORRELATION)
                errors[holes] = np.sqrt(1 - share) * errors[holes] + np.sqrt(share) * shared
        return errors


def _residuals(target: Floats, source: Floats) -> Floats:
    """Return the residuals of a ridge regression of `target` on `source`, with unit rows."""
    if source.any():
        _, values, axes = np.linalg.svd(source, full_matrices=False)
        share = values**2 / (values**2 + RESIDUAL_RIDGE * np.sum(values**2) / source.shape[1])
        # With the square root, their covariance is that of errors out of sample, which are larger.
        target = target - (target @ axes.T * (1 - np.sqrt(1 - share))) @ axes
    return np.asarray(directions(target)[0])


def _combine(errors: Floats, lacking: Array, residuals: Floats, rng: np.random.Generator) -> None:
    """Overwrite the `lacking` columns of `errors` with random combinations of the residuals."""
    usable = residuals.any(axis=1)
    coefficients = rng.standard_normal((residuals.shape[1], np.count_nonzero(lacking)))
    errors[np.ix_(usable, lacking)] = residuals[usable] @ coefficients
