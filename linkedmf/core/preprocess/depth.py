"""The effect of sequencing depth that remains in log counts after dividing by the size factor.

A shallow sample has more zeros, so its logs are lower and noisier. Unless that is removed, a fit
finds components that only follow depth.
"""

from dataclasses import dataclass

import numpy as np

from linkedmf.linalg.arrays import Floats, Ints
from linkedmf.linalg.factors import Factors

# Features of similar abundance are pooled in up to 30 bins, each of 15 features or more.
MOST_BINS, FEWEST_FEATURES = 30, 15
# A trend needs 4 samples. It is a line in the log size factor, or from 20 samples a parabola.
FEWEST_SAMPLES, CURVED_SAMPLES = 4, 20
LEAST_SPREAD = 0.1  # there is no trend to find if the log size factors have a smaller sd
MOST_LOG_SCALE = np.log(3)  # a sample's deviations are rescaled by at most 3, up or down
VARIANCE_FLOOR = 0.05  # this share of a bin's variance is added to each sample's, before the log


@dataclass(frozen=True)
class DepthTrend:
    """The shift and the log spread of each bin of features, as polynomials in the log size factor.

    They have no constant term, so a sample with size factor 1 is unchanged.
    """

    means: Floats  # of each feature's logs
    bins: Ints  # each feature's bin; bin 0 holds those with no counts, and has no trend
    shifts: Floats  # (bins, powers)
    spreads: Floats  # (bins, powers)
    limits: tuple[float, float]  # size factors are clipped to this range, which the fit saw

    @classmethod
    def of(cls, logs: Floats, sizes: Floats) -> "DepthTrend | None":
        """Learn the trends from features × samples, if the depths differ."""
        seen = ~np.isnan(logs)
        present = seen.any(axis=0)
        depths: Floats = np.log(sizes[present])
        too_few = len(logs) < FEWEST_FEATURES or len(depths) < FEWEST_SAMPLES
        if too_few or depths.std() < LEAST_SPREAD:
            return None
        means = np.nansum(logs, axis=1) / np.maximum(seen.sum(axis=1), 1)
        nonzero = np.count_nonzero(means)
        count = int(np.clip(nonzero // FEWEST_FEATURES, 1, MOST_BINS))
        # Equal means share a bin, so that the order of the features does not matter.
        edges = np.sort(means)[np.arange(count) * nonzero // count - nonzero] if nonzero else [0]
        bins = np.searchsorted(edges, means, side="right")
        design: Floats = depths[:, None] ** np.arange(2 + (len(depths) >= CURVED_SAMPLES))
        shifts, spreads = np.zeros((2, count + 1, design.shape[1]))
        for at in np.unique(bins[bins > 0]):
            deviations = (logs[bins == at] - means[bins == at, None])[:, present]
            counts = np.sum(~np.isnan(deviations), axis=0)
            shifts[at] = _fit(design, np.nansum(deviations, axis=0), counts)
            squares = np.nansum((deviations - design @ shifts[at]) ** 2, axis=0)
            floor = VARIANCE_FLOOR * squares.sum() / counts.sum() + 1e-12
            log_sd = np.log(squares / np.maximum(counts, 1) + floor) / 2
            spreads[at] = _fit(design, counts * log_sd, counts)
        limits = sizes[present].min(), sizes[present].max()
        return cls(means, bins, shifts[:, 1:], spreads[:, 1:], limits)

    def removed(self, logs: Floats, sizes: Floats) -> Floats:
        """Return logs as they would be at size factor 1."""
        shift, scale = self._at(sizes)
        return self.means[:, None] + (logs - self.means[:, None] - shift) / scale

    def restored(self, logs: Floats, sizes: Floats) -> Floats:
        """Undo `removed`."""
        shift, scale = self._at(sizes)
        return self.means[:, None] + shift + (logs - self.means[:, None]) * scale

    def as_factors(self, sizes: Floats) -> tuple[Floats, Factors]:
        """Write `removed` as logs / scales[bins] + leftᵀ @ right, which suits sparse logs."""
        shift, scale = self._by_bin(sizes)
        in_bin = self.bins == np.arange(1, len(scale))[:, None]  # the first bin has no trend
        left = np.vstack([in_bin * self.means, in_bin])
        return scale, (left, np.vstack([1 - 1 / scale[1:], -shift[1:] / scale[1:]]))

    def _at(self, sizes: Floats) -> tuple[Floats, Floats]:
        shift, scale = self._by_bin(sizes)
        return shift[self.bins], scale[self.bins]

    def _by_bin(self, sizes: Floats) -> tuple[Floats, Floats]:
        depths = np.log(np.clip(sizes, *self.limits))
        powers = depths ** np.arange(1, self.shifts.shape[1] + 1)[:, None]
        scale = np.exp(np.clip(self.spreads @ powers, -MOST_LOG_SCALE, MOST_LOG_SCALE))
        return self.shifts @ powers, scale


def _fit(design: Floats, sums: Floats, counts: Ints) -> Floats:
    """Regress each sample's mean on the design, weighted by its count."""
    return np.asarray(np.linalg.lstsq(design.T * counts @ design, design.T @ sums)[0])
