"""What a sample's depth still does to its log counts once they are divided by its size factor.

A shallow sample has more zeros, so lower logs, and more noise. Left in, both become components.
"""

from dataclasses import dataclass

import numpy as np

from linkedmf.linalg.arrays import Floats, Ints
from linkedmf.linalg.factors import Factors

# Features of like abundance are pooled in so many bins, of at least so many features.
MOST_BINS, FEWEST_FEATURES = 30, 15
# The trends are lines in the log size factor or, with so many samples, parabolas.
CURVED_SAMPLES = 20
LEAST_SPREAD = 0.1  # of the log size factors, under which there is no trend to find
MOST_LOG_SCALE = np.log(3)


@dataclass(frozen=True)
class DepthTrend:
    """Each bin's shift and log spread, as polynomials that are zero at size factor 1."""

    means: Floats
    bins: Ints
    shifts: Floats  # (bins, powers)
    spreads: Floats
    limits: tuple[float, float]  # of the size factors, past which the trends are not followed

    @classmethod
    def of(cls, logs: Floats, sizes: Floats) -> "DepthTrend | None":
        """Learn the trends from features × samples, if the depths differ."""
        seen = ~np.isnan(logs)
        present = seen.any(axis=0)
        if (
            len(logs) < FEWEST_FEATURES
            or present.sum() < 4
            or np.log(sizes[present]).std() < LEAST_SPREAD
        ):
            return None
        means = np.nansum(logs, axis=1) / np.maximum(seen.sum(axis=1), 1)
        order, varies = np.argsort(means, kind="stable"), np.count_nonzero(means)
        count = int(np.clip(varies // FEWEST_FEATURES, 1, MOST_BINS))
        # Equal means share a bin, so that the order of the features does not matter.
        edges = (
            means[order][len(means) - varies :][np.arange(count) * varies // count]
            if varies
            else [0]
        )
        bins = np.searchsorted(edges, means, side="right")
        design = np.log(sizes[present])[:, None] ** np.arange(2 + (present.sum() >= CURVED_SAMPLES))
        shifts, spreads = np.zeros((2, count + 1, design.shape[1]))
        for at in np.unique(bins[bins > 0]):
            deviations = (logs[bins == at] - means[bins == at, None])[:, present]
            counts = np.sum(~np.isnan(deviations), axis=0)
            shifts[at] = _fit(design, np.nansum(deviations, axis=0), counts)
            squares = np.nansum((deviations - design @ shifts[at]) ** 2, axis=0)
            floor = 0.05 * squares.sum() / counts.sum() + 1e-12
            spreads[at] = _fit(
                design, counts * np.log(squares / np.maximum(counts, 1) + floor) / 2, counts
            )
        return cls(
            means, bins, shifts[:, 1:], spreads[:, 1:], (sizes[present].min(), sizes[present].max())
        )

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
        members = self.bins == np.arange(1, len(scale))[:, None]  # the first bin has no trend
        left = np.vstack([members * self.means, members])
        return scale, (left, np.vstack([1 - 1 / scale[1:], -shift[1:] / scale[1:]]))

    def _at(self, sizes: Floats) -> tuple[Floats, Floats]:
        shift, scale = self._by_bin(sizes)
        return shift[self.bins], scale[self.bins]

    def _by_bin(self, sizes: Floats) -> tuple[Floats, Floats]:
        powers = (
            np.log(np.clip(sizes, *self.limits)) ** np.arange(1, self.shifts.shape[1] + 1)[:, None]
        )
        scale = np.exp(np.clip(self.spreads @ powers, -MOST_LOG_SCALE, MOST_LOG_SCALE))
        return self.shifts @ powers, scale


def _fit(design: Floats, sums: Floats, counts: Ints) -> Floats:
    """Regress each sample's mean on the design, weighted by its count."""
    return np.asarray(np.linalg.lstsq(design.T * counts @ design, design.T @ sums)[0])
