"""The noise variance of one complete matrix, from its singular values: by EVB, or by the median."""

from collections.abc import Iterator

import numpy as np

from linkedmf.evb.shrinkage import evb_threshold
from linkedmf.linalg.arrays import Floats
from linkedmf.linalg.factors import ROUNDING

# A direction with under this share of the least variance that noise would give it comes from a
# constraint on the data, such as earlier centring, and was then blurred by rounding to decimals.
CONSTRAINED = 0.01
# Constraints are few. Where more directions than this share are so quiet, they are the noise.
MOST_CONSTRAINED = 0.1
# Noise is at least this share of the variance. Gram matrices square the data, so that in exactly
# low-rank data anything less would be their own rounding error.
LEAST_NOISE = 1e-10
# A fixed point is reached when a step changes the variance by less than this share.
SETTLED = 1e-9
ANGLES = (np.arange(2000) + 0.5) * np.pi / 2000  # the nodes that integrate the Marchenko-Pastur law


def median_variance(squares: Floats, m: int, n: int) -> float:
    """Return the noise variance that explains an m × n matrix's median squared singular value."""
    long, short = max(m, n), min(m, n)
    return float(np.median(np.sort(squares)[-short:]) / (long * law_median(short / long)))


def law_median(ratio: float) -> float:
    """Return the median of the Marchenko-Pastur law, for a ratio of sides up to 1."""
    values = 1 + ratio - 2 * np.sqrt(ratio) * np.cos(ANGLES)
    weights = np.sin(ANGLES) ** 2 / values
    return float(np.interp(0.5, (np.cumsum(weights) - weights / 2) / weights.sum(), values))


def noise_variance(squares: Floats, m: int, n: int) -> float:
    """Return the noise variance that minimises the EVB free energy of an m × n matrix.

    `squares` are its squared singular values. Exactly low-rank data gives zero.
    """
    long, short = max(m, n), min(m, n)
    squares = np.sort(squares)[::-1][:short]
    # A null direction would send the estimate to zero, so it leaves the matrix.
    squares = squares[squares > ROUNDING * squares[0]]
    if len(squares) < short / 2:
        return 0.0
    quiet = squares < CONSTRAINED * np.median(squares) * (1 - np.sqrt(short / long)) ** 2
    if quiet.sum() <= MOST_CONSTRAINED * short:
        squares = squares[~quiet]
    return min(_local_minima(squares / long, long))[1]


def _local_minima(variances: Floats, long: int) -> Iterator[tuple[float, float]]:
    """Yield every local minimum of the free energy, as (free energy, noise variance s).

    With x = d²/(Ms), a minimum is a fixed point of s ← s · mean(x − τ). That map rises with s, and
    drops only where a component enters. So from above it descends to the nearest minimum and never
    passes it, and the search for the next resumes where one more component is kept.
    """
    short = len(variances)
    alpha, limit = short / long, evb_threshold(long, short) / long
    tails = np.cumsum(variances[::-1])[::-1]
    noise, rank = float(variances.mean()), 0
    while (rank := max(rank, int(np.sum(variances > limit * noise)))) * (1 + alpha) < short:
        x = variances[:rank] / noise
        tau = (x - 1 - alpha + np.sqrt((x - 1 - alpha) ** 2 - 4 * alpha)) / 2
        # x − τ = 1 + α + α/τ, which has no cancellation for a strong component.
        ratio = (np.sum(1 + alpha + alpha / tau) + tails[rank] / noise) / short
        if ratio < 1 - SETTLED:
            noise *= ratio
            continue
        if ratio < 1 + SETTLED:
            cost = np.sum(np.log1p(tau) + alpha * np.log1p(tau / alpha))
            yield short * (ratio + np.log(noise)) + cost, float(noise)
        # Skip the ranks at which the map would rise even without the terms α/τ.
        ranks = np.arange(rank + 1, short)
        falling = ranks[ranks * (1 + alpha) + tails[ranks] * limit / variances[ranks - 1] < short]
        if not len(falling):
            return
        noise, rank = float(variances[falling[0] - 1] / limit), int(falling[0])
