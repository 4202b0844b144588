"""Wild values: a slipped decimal point or a code such as 9999, which would ruin a mean."""

from collections.abc import Sequence

import numpy as np

from linkedmf.linalg.arrays import Floats

# A value is wild so many widths outside the middle 80% of its feature, which is 128 normal sd. The
# width is the feature's own or, if that is less, the typical one of its row set.
WIDTHS = 50
TAIL = 0.1
# A feature with more of them than this number, and this share, is simply like that.
FEW, FEW_SHARE = 2, 0.005
TYPICAL_FEATURES = 50


def tame_limits(blocks: Sequence[Floats]) -> Floats | None:
    """Return each feature's (low, high) in a row set's blocks, or None if no value is wild."""
    height = len(blocks[0])
    some = np.linspace(0, height - 1, min(height, TYPICAL_FEATURES)).astype(int)
    widths = np.diff(_middle([own[some] for own in blocks]), axis=0)[0]
    if np.isnan(widths).all() or not (typical := np.nanmedian(widths)):
        return None
    if _ranges(blocks, None) <= WIDTHS * typical:
        return None
    suspects = np.flatnonzero(_ranges(blocks, 1) > WIDTHS * typical)
    parts = [own[suspects] for own in blocks]
    low, high = _middle(parts)
    reach = WIDTHS * np.maximum(high - low, typical)
    found, values = np.array([low - reach, high + reach]), np.hstack(parts)
    counts = np.sum((values < found[0, :, None]) | (values > found[1, :, None]), axis=1)
    wild = (counts > 0) & (counts <= max(FEW, FEW_SHARE * values.shape[1]))
    limits = np.outer([-np.inf, np.inf], np.ones(height))
    limits[:, suspects[wild]] = found[:, wild]
    return limits if wild.any() else None


def _ranges(blocks: Sequence[Floats], axis: int | None) -> Floats:
    highest = np.fmax.reduce([np.fmax.reduce(own, axis) for own in blocks], dtype=float)
    return np.asarray(highest - np.fmin.reduce([np.fmin.reduce(own, axis) for own in blocks]))


def _middle(blocks: Sequence[Floats]) -> Floats:
    """Return the (low, high) that hold the middle of each feature in every block."""
    ends = []
    for own in blocks:
        counts = np.sum(~np.isnan(own), axis=1)
        cut = np.minimum(np.ceil(TAIL * counts).astype(int), counts // 5)
        ends.append(np.sort(own, axis=1)[np.arange(len(own)), [cut, counts - 1 - cut]])
    lows, highs = np.transpose(ends, (1, 0, 2)).astype(float)
    return np.array([np.fmin.reduce(lows), np.fmax.reduce(highs)])
