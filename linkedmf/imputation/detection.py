"""Finding each row set's limit of detection, and lowering the filled values under it."""

import numpy as np

from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.preprocess.families import unfit
from linkedmf.core.preprocess.samples import Samples
from linkedmf.evb.notes import FEW_SAMPLES
from linkedmf.imputation.censoring import Guesses, Limit, depends_on_abundance
from linkedmf.imputation.holes import Kind, classify
from linkedmf.imputation.standard import Standard
from linkedmf.imputation.uncertainty import Spread
from linkedmf.linalg.arrays import Floats


class Detection:
    """The limits of detection in a fit's own samples.

    Attributes
    ----------
    limits
        By the position of each row set that has one.
    features
        For those row sets, each feature's sd, the sd of its mean, and its share of holes.
    """

    def __init__(self) -> None:
        self.limits: dict[int, Limit] = {}
        self.features: dict[int, tuple[Floats, Floats, Floats]] = {}

    def learn(
        self, samples: Samples, given: Standard, spread: Spread, values: Floats, sd: Floats
    ) -> None:
        """Look for limits, and correct the filled `values` and their `sd` in place."""
        kinds = classify(given.observed, given.axes)
        # In a few replicates, a low feature is often missing from all of them.
        few = np.array(given.axes[COLS].sizes)[given.col_set] < FEW_SAMPLES
        for position, rows in enumerate(given.axes[ROWS].spans):
            holes = (kinds[rows] == Kind.ENTRY) | ((kinds[rows] == Kind.ROW) & few)
            binary = not unfit("binary", samples.values[rows]).any()
            if binary or not depends_on_abundance(samples.values[rows], holes):
                continue
            counts = given.counts[rows].sum(axis=1)
            own_sd = np.sqrt(spread.total[rows]) * given.sd[rows].mean(axis=1)
            mean_sd = np.hypot(own_sd / np.sqrt(np.maximum(counts, 1)), spread.level_sd[rows])
            lost = 1 - (counts + 1) / (counts + 1 + holes.sum(axis=1))
            self.features[position] = own_sd, mean_sd, lost
            feature = np.nonzero(holes)[0]
            within = _within(sd[rows][holes], own_sd[feature], mean_sd[feature])
            guesses = Guesses(values[rows][holes], within, feature, mean_sd, lost)
            means, scale = (each[rows][:, given.col_set] for each in (given.means, given.sd))
            fitted = means + scale * given.signal[rows]
            limit = self.limits[position] = Limit.learn(
                fitted, given.observed[rows], holes, guesses
            )
            values[rows][holes], sd[rows][holes], _ = limit.correct(guesses)

    def apply(self, new: Samples, values: Floats, sd: Floats) -> None:
        """Correct new samples in place. A feature that their table did not list was not low."""
        kinds = classify(~np.isnan(new.values), new.axes, by_sample=True)
        for position, limit in self.limits.items():
            rows = new.axes[ROWS].spans[position]
            holes = ((kinds == Kind.ENTRY) & new.listed)[rows]
            # Each sample stands alone, so each hole has its feature's mean to itself.
            own_sd, mean_sd, lost = (each[np.nonzero(holes)[0]] for each in self.features[position])
            within = _within(sd[rows][holes], own_sd, mean_sd)
            guesses = Guesses(values[rows][holes], within, np.arange(len(lost)), mean_sd, lost)
            values[rows][holes], sd[rows][holes], _ = limit.correct(guesses)


def _within(sd: Floats, own_sd: Floats, mean_sd: Floats) -> Floats:
    """Take the error of a feature's mean out of a prediction's sd, but not over half of it."""
    return np.asarray(np.sqrt(np.maximum(sd**2 - mean_sd**2, np.minimum(sd, own_sd) ** 2 / 2)))
