"""A model of the size of prediction errors, learned from a hold-out."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from linkedmf.linalg.arrays import Floats, Ints

SLOPE_RIDGE = 20.0  # on the regression's coefficients, worth this many held-out cells
SCORING_STEPS = 8  # of Fisher scoring
# A feature whose one nonzero value is hidden seems to have no noise, so its standardised error is
# huge. Errors are capped at this multiple of their 95% quantile, or it would set the scale of all.
MOST_ERROR_RATIO = 10.0
QUANTILES = 1001  # of the errors are kept, which resolves intervals up to 99.9%


@dataclass(frozen=True)
class ErrorModel:
    """The sd of the errors in one kind of hole.

    log sd = covariates[0] + slopes · (covariates − center) + the row set's intercept.

    Attributes
    ----------
    bounds
        (2, covariates): their range in the hold-out. They are clipped to it, not extrapolated.
    """

    slopes: Floats
    center: Floats
    bounds: Floats
    intercepts: Floats

    @classmethod
    def learn(
        cls, covariates: Floats, row_set: Ints, row_sets: int, errors: Floats
    ) -> tuple["ErrorModel", Floats]:
        """Return the model, and the quantiles of |error| / sd at evenly spaced levels.

        It is a gamma regression of the absolute errors, which outliers sway less than squares.
        """
        center, count = covariates.mean(axis=1), len(covariates)
        sizes = _capped(np.abs(errors) / np.exp(covariates[0]) + 1e-9)
        indicators = np.eye(row_sets, dtype=np.float32)[:, row_set]
        design = np.vstack([covariates - center[:, None], indicators, np.ones_like(sizes)])
        penalty = np.diag(np.append(np.full(len(design) - 1, SLOPE_RIDGE), 0))
        inverse = np.linalg.inv(design @ design.T + penalty)
        beta = np.append(np.zeros(len(design) - 1), np.log(sizes.mean()))
        for _ in range(SCORING_STEPS):
            ratios = np.minimum(sizes / np.exp(beta @ design), 10)  # so that no step overshoots
            beta += inverse @ (design @ (ratios - 1) - penalty @ beta)
        ratios = _capped(sizes / np.exp(beta @ design))
        rms = np.sqrt(np.mean(ratios**2))  # turns a mean absolute error into an sd
        bounds = np.array([covariates.min(axis=1), covariates.max(axis=1)])
        model = cls(beta[:count], center, bounds, beta[count:-1] + beta[-1] + np.log(rms))
        return model, np.quantile(ratios / rms, np.linspace(0, 1, QUANTILES))

    def sd(self, covariates: Floats, row_set: int) -> Floats:
        """Return the root mean square error of cells with these (covariates, cells)."""
        centered = np.clip(covariates.T, *self.bounds) - self.center
        return np.asarray(np.exp(covariates[0] + centered @ self.slopes + self.intercepts[row_set]))


def normal_multiplier(level: float) -> float:
    """Return the half-width of a normal interval of this level, in units of the sd."""
    return float(ndtri((1 + float(level)) / 2))


def empirical_multiplier(level: float, quantiles: Floats) -> float:
    """Return the same from quantiles of |error| / sd. Past the last but one, the tail is normal."""
    levels = np.linspace(0, 1, len(quantiles))
    known = min(level, levels[-2])
    stretch = normal_multiplier(level) / normal_multiplier(known)
    return float(np.interp(known, levels, quantiles)) * stretch


def _capped(sizes: Floats) -> Floats:
    return np.asarray(np.minimum(sizes, MOST_ERROR_RATIO * np.quantile(sizes, 0.95)))
