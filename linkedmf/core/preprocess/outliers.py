"""Gross outliers: a slipped decimal point or a code such as 9999, which would ruin a mean."""

from collections.abc import Sequence

import numpy as np

from linkedmf.linalg.arrays import Floats

# A feature's width is the range of its middle 80%, or its row set's median width if that is more.
# An outlier lies this many widths outside the middle 80%, which for normal data is 128 sd.
WIDTHS = 50
TAIL = 0.1
# If a feature has more outliers than both this number and this share, they are taken to be real.
FEW, FEW_SHARE = 2, 0.005
TYPICAL_FEATURES = 50  # the median width is estimated from this many features


def outlier_limits(blocks: Sequence[Floats]) -> Floats | None:
    """Return the (low, high) beyond which a value is an outlier, or None if a row set has none.

    The result has the shape (2, features), and is infinite for a feature with no outlier.
    """
    height = len(blocks[0])
    some = np.linspace(0, height - 1, min(height, TYPICAL_FEATURES)).astype(int)
    widths = np.diff(_middle([block[some] for block in blocks]), axis=0)[0]
    if np.isnan(widths).all() or not (typical := np.nanmedian(widths)):
        return None
    if _ranges(blocks, None) <= WIDTHS * typical:
        return None
    suspects = np.flatnonzero(_ranges(blocks, 1) > WIDTHS * typical)
    parts = [block[suspects] for block in blocks]
    low, high = _middle(parts)
    reach = WIDTHS * np.maximum(high - low, typical)
    found, values = np.array([low - reach, high + reach]), np.hstack(parts)
    counts = np.sum((values < found[0, :, None]) | (values > found[1, :, None]), axis=1)
    flagged = (counts > 0) & (counts <= max(FEW, FEW_SHARE * values.shape[1]))
    limits = np.outer([-np.inf, np.inf], np.ones(height))
    limits[:, suspects[flagged]] = found[:, flagged]
    return limits if flagged.any() else None


def _ranges(blocks: Sequence[Floats], axis: int | None) -> Floats:
    highest = np.fmax.reduce([np.fmax.reduce(block, axis) for block in blocks], dtype=float)
    lowest = np.fmin.reduce([np.fmin.reduce(block, axis) for block in blocks])
    return np.asarray(highest - lowest)


def _middle(blocks: Sequence[Floats]) -> Floats:
    """Return the (low, high) that hold the middle of each feature in every block."""
    ends = []
    for block in blocks:
        counts = np.sum(~np.isnan(block), axis=1)
        cut = np.minimum(np.ceil(TAIL * counts).astype(int), counts // 5)
        ends.append(np.sort(block, axis=1)[np.arange(len(block)), [cut, counts - 1 - cut]])
    lows, highs = np.transpose(ends, (1, 0, 2)).astype(float)
    return np.array([np.fmin.reduce(lows), np.fmax.reduce(highs)])
