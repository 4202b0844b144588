"""Variances that borrow strength from each other, as in limma (Smyth 2004)."""

import numpy as np
from scipy.special import digamma, polygamma

from linkedmf.linalg.arrays import Floats


def moderated(
    squares: Floats, dof: Floats, prior: Floats | float, prior_dof: Floats | float
) -> Floats:
    """Return variances from sums of squares, as if `prior_dof` more values had shown `prior`."""
    return np.asarray((prior_dof * prior + squares) / (prior_dof + dof))


def variance_prior(variances: Floats, dof: Floats) -> tuple[float, float]:
    """Return the level and the degrees of freedom of the prior that some variances suggest.

    The prior is a scaled inverse chi-squared law, fitted by the moments of the log variances. Its
    degrees of freedom are infinite if their spread is all sampling error.
    """
    known = variances > 0
    half = np.maximum(dof[known], 1) / 2
    logs = np.log(variances[known] * half) - digamma(half)
    weights = half / half.sum()  # features with few values say little about the prior
    center = weights @ logs
    distinct, places = np.unique(half, return_inverse=True)  # the trigamma function is slow
    spread = weights @ ((logs - center) ** 2 - polygamma(1, distinct)[places])
    if spread <= 0:
        return float(dof @ variances / dof.sum()), np.inf
    prior_half = (1 + np.sqrt(1 + 2 * spread)) / (2 * spread)  # solves 1/h + 1/(2h²) = spread
    return float(np.exp(center + digamma(prior_half)) / prior_half), float(2 * prior_half)
