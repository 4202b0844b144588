"""What becomes of a singular value of an M × N matrix with unit noise.

The EVB rule is the global solution of Nakajima, Tomioka, Sugiyama and Babacan (NeurIPS 2012).
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

from linkedmf.linalg.arrays import Array, namespace

# From squared singular values to the share of each singular value that is kept.
Shrinkage: TypeAlias = Callable[[Array], Array]

KAPPA_BRACKET = (1.0, 10.0)  # κ is 2.51 for a square matrix, and moves little with the shape
BISECTIONS = 45


def noise_edge(m: int, n: int) -> float:
    """Return the largest singular value that unit noise is expected to have."""
    return math.sqrt(m) + math.sqrt(n)


@lru_cache(maxsize=4096)
def evb_threshold(m: int, n: int) -> float:
    """Return the squared singular value above which EVB keeps a component."""
    a = math.sqrt(min(m, n) / max(m, n))
    low, high = KAPPA_BRACKET
    for _ in range(BISECTIONS):
        kappa = (low + high) / 2
        if math.log1p(a * kappa) / (a * kappa) + math.log1p(kappa / a) / (kappa / a) > 1:
            low = kappa
        else:
            high = kappa
    return m + n + math.sqrt(m * n) * (kappa + 1 / kappa)


def evb_share(squares: Array, m: int, n: int) -> Array:
    """Return the share of each singular value d that EVB keeps, given d²."""
    xp = namespace(squares)
    kept = squares > evb_threshold(m, n)
    inverse = 1 / xp.where(kept, squares, math.inf)
    q = 1 - (m + n) * inverse
    return xp.where(kept, (q + xp.sqrt(q * q - (4.0 * m * n) * inverse * inverse)) / 2, 0.0)


def soft_share(squares: Array, m: int, n: int) -> Array:
    """Return the share of each singular value d that lies above the noise edge, given d²."""
    xp = namespace(squares)
    edge = noise_edge(m, n) ** 2
    return 1 - xp.sqrt(edge / xp.maximum(squares, edge))


def unshrunk(shrunk: Array, m: int, n: int) -> Array:
    """Return about the singular values that EVB shrinks to these, for starts and for tests."""
    return namespace(shrunk).sqrt(shrunk**2 + 2 * (m + n))
