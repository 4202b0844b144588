"""The EVB noise variance of one complete matrix, from its singular values."""

import numpy as np

from linkedmf.evb.shrinkage import evb_threshold
from linkedmf.linalg.arrays import Floats
from linkedmf.linalg.factors import ROUNDING

# A direction with under this share of the least variance that noise would give it comes from a
# constraint on the data, such as earlier centring, and was then blurred by rounding to decimals.
CONSTRAINED = 0.01
# Constraints are few. Where more directions than this share are so quiet, they are the noise.
MOST_CONSTRAINED = 0.1
# The fixed point is reached when a step changes the variance by less than this share.
SETTLED = 1e-9


def noise_variance(squares: Floats, m: int, n: int) -> float:
    """Return the noise variance that minimises the EVB free energy of an m × n matrix.

    `squares` are its squared singular values. Exactly low-rank data gives zero.
    """
    long, short = max(m, n), min(m, n)
    squares = np.sort(squares)[::-1][:short]
    squares = squares[squares > ROUNDING * squares[0]]
    if len(squares) <= short / 2:
        return 0.0
    # A null direction would send the estimate to zero, so it leaves the matrix.
    quiet = squares < CONSTRAINED * np.median(squares) * (1 - np.sqrt(short / long)) ** 2
    if quiet.sum() <= MOST_CONSTRAINED * short:
        squares = squares[~quiet]
    return min(_local_minima(squares / long, long), key=lambda minimum: minimum[1])[0]


def _local_minima(variances: Floats, long: int) -> list[tuple[float, float]]:
    """List every local minimum of the free energy, as (noise variance, free energy).

    A minimum is a fixed point of s ← s · mean(x − τ). That map rises with s, and drops only where
    a component enters. So from above it descends to the nearest minimum and never passes it, and
    the search for the next resumes where one more component is kept.
    """
    short = len(variances)
    alpha, limit = short / long, evb_threshold(long, short) / long
    most = max(int(np.ceil(short / (1 + alpha))) - 1, 0)  # the bound of Nakajima and others
    minima = []
    noise, rank = float(variances.mean()), 0
    while True:
        rank = max(rank, int(np.sum(variances > limit * noise)))
        if rank > most:
            break
        x = variances[:rank] / noise
        tau = (x - 1 - alpha + np.sqrt((x - 1 - alpha) ** 2 - 4 * alpha)) / 2
        # x − τ = 1 + α + α/τ, which has no cancellation for a strong component.
        ratio = (np.sum(1 + alpha + alpha / tau) + variances[rank:].sum() / noise) / short
        if ratio < 1 - SETTLED:
            noise *= ratio
            continue
        if ratio < 1 + SETTLED:
            energy = short * (ratio + np.log(noise))
            minima.append((noise, energy + np.sum(np.log1p(tau) + alpha * np.log1p(tau / alpha))))
        noise, rank = float(variances[rank] / limit), rank + 1
    return minima or [(noise, 0.0)]
