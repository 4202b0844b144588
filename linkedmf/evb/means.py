"""Each feature's mean in each column set. Arrays are (column sets, features)."""

from collections.abc import Sequence

import numpy as np

from linkedmf.core.result.solution import Center
from linkedmf.linalg.arrays import Bools, Floats, Ints
from linkedmf.linalg.blocks.base import BlockOperator

# A mean is shrunk by at most so many standard errors, so that a rare large difference survives.
MOST_SHRINKAGE = 2.0
# A feature is constant if its standard deviation is under this share of its mean.
ROUNDING = 1e-13


def average(sums: Floats, counts: Ints | Floats, center: Center) -> Floats:
    """Return each feature's mean in each column set if `center` is True, else its overall mean."""
    if center is True:
        return np.asarray(sums / np.maximum(counts, 1))
    return np.broadcast_to(sums.sum(axis=0) / np.maximum(counts.sum(axis=0), 1), sums.shape)


def first_means(
    blocks: Sequence[BlockOperator | None], height: int, center: Center
) -> tuple[Floats, Floats, Floats]:
    """Return a row set's counts, the means to subtract, and the sums of squares about those.

    A constant feature loses its mean even without centring: it would be a component of its own.
    """
    counts, sums = np.zeros((2, len(blocks), height))
    for j, block in enumerate(blocks):
        if block:
            counts[j], _, sums[j] = block.totals
    means = average(sums, counts, center)
    squares = np.array(
        [
            block.squares(mean) if block else 0 * mean
            for block, mean in zip(blocks, means, strict=True)
        ]
    )
    squares *= squares > counts * (ROUNDING * means) ** 2
    if center:
        return counts, means, squares
    constant = ~squares.any(axis=0) & (counts.sum(axis=0) > 1)
    return counts, means * constant, ~constant * (squares + means * (2 * sums - counts * means))


def shrunk_means(means: Floats, counts: Ints | Floats, noise_sd: Floats, varies: Bools) -> Floats:
    """Shrink means toward each feature's overall mean, as far as their gaps are sampling error.

    In units of the noise, a gap is the column set's own effect plus an error of variance
    1/count − 1/total. The effects' variance is estimated for each block, from the features that
    vary. A feature with no value in a column set takes its overall mean there.
    """
    overall, seen = average(means * counts, counts, "global"), counts > 0
    gaps = seen * (means - overall) / noise_sd
    error = seen * (1 / np.maximum(counts, 1) - 1 / np.maximum(counts.sum(axis=0), 1))
    compared = (error > 0) & varies
    effects = np.sum(compared * (gaps**2 - error), axis=1) / np.maximum(compared.sum(axis=1), 1)
    pull = compared * gaps * error / np.where(compared, error + effects.clip(0)[:, None], 1)
    limit = MOST_SHRINKAGE * np.sqrt(error)
    return np.asarray(overall + (gaps - np.clip(pull, -limit, limit)) * noise_sd)


def average_or_overall(sums: Floats, counts: Ints | Floats, center: Center) -> Floats:
    """Return `average`, with a feature's overall mean in the column sets that lack it."""
    return np.where(counts > 0, average(sums, counts, center), average(sums, counts, "global"))
