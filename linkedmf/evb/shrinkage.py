"""What becomes of a singular value of an M × N matrix with unit noise.

The EVB rule is the global solution of Nakajima, Tomioka, Sugiyama and Babacan (NeurIPS 2012).
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from linkedmf.linalg.arrays import Array, Floats, namespace

# From squared singular values to the share of each singular value that is kept.
Shrinkage: TypeAlias = Callable[[Array], Array]

KAPPA_BRACKET = (1.0, 10.0)  # κ is 2.51 for a square matrix, and moves little with the shape


def noise_edge(m: int, n: int) -> float:
    """Return the largest singular value that unit noise is expected to have."""
    return math.sqrt(m) + math.sqrt(n)


def soft_rule(edge: float) -> Shrinkage:
    """Return the rule that subtracts `edge` from each singular value."""

    def share(squares: Array) -> Array:
        xp = namespace(squares)
        return 1 - xp.sqrt(edge**2 / xp.maximum(squares, edge**2))

    return share


def evb_threshold(m: int, n: int) -> float:
    """Return the squared singular value above which EVB keeps a component."""
    kappa = _kappa(m, n)
    return m + n + math.sqrt(m * n) * (kappa + 1 / kappa)


def evb_rule(m: int, n: int, observed: float = 1.0) -> Shrinkage:
    """Return the EVB rule: d becomes (d/2)(q + √(q² − 4MN/d⁴)), where q = 1 − (M + N)/d².

    Filled holes carry no noise, so that rule would drop real components of a matrix with many.
    If only a share p is `observed`, the matrix tells as much as a complete one with noise 1/p.
    The rule that has that matrix's fixed points scales M and N by a factor g, which rises from
    about p at the threshold to 1 for a strong component.
    """
    p, kappa, root = observed, _kappa(m, n), math.sqrt(m * n)
    cost = m + n + root / kappa
    threshold = (kappa * root + p * cost) ** 2 / (p * evb_threshold(m, n))

    def share(squares: Array) -> Array:
        xp = namespace(squares)
        inverse = 1 / xp.maximum(squares, threshold)
        if p < 1:
            inverse = inverse / (0.5 + xp.sqrt(0.25 + (1 / p - 1) * cost * inverse))  # g / d²
        half = 0.5 - (m + n) / 2 * inverse
        return xp.where(squares > threshold, half + xp.sqrt(half**2 - m * n / p * inverse**2), 0.0)

    return share


def evb_shrunk(squares: Floats, m: float, n: float) -> Floats:
    """Return the singular values that EVB makes of these squared ones, were it to keep them."""
    squares = np.maximum(squares, (math.sqrt(m) + math.sqrt(n)) ** 2)
    gap = squares - m - n
    return np.asarray((gap + np.sqrt(np.maximum(gap**2 - 4 * m * n, 0))) / (2 * np.sqrt(squares)))


def evb_gain(squares: Floats, m: float, n: float) -> Floats:
    """Return the free energy that each component saves. It is zero at `evb_threshold`."""
    product = evb_shrunk(squares, m, n) * np.sqrt(
        np.maximum(squares, (math.sqrt(m) + math.sqrt(n)) ** 2)
    )
    return np.asarray(product - m * np.log1p(product / m) - n * np.log1p(product / n)) / 2


@lru_cache(maxsize=4096)
def _kappa(m: int, n: int) -> float:
    from scipy.optimize import brentq  # it is slow to import, and the default fit needs no κ

    a = math.sqrt(min(m, n) / max(m, n))

    def excess(kappa: float) -> float:
        return math.log1p(a * kappa) / (a * kappa) + math.log1p(kappa / a) / (kappa / a) - 1

    return float(brentq(excess, *KAPPA_BRACKET))
