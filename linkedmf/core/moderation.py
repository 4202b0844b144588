"""Variances that borrow strength from each other, as in limma (Smyth 2004)."""

import numpy as np

from linkedmf.linalg.arrays import Floats


def moderated(
    squares: Floats, dof: Floats, prior: Floats | float, prior_dof: Floats | float
) -> Floats:
    """Return variances from sums of squares, as if `prior_dof` more values had shown `prior`."""
    return np.asarray((prior_dof * prior + squares) / (prior_dof + dof))
