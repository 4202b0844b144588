"""Values that are missing because they are low.

A value x goes missing with chance π + (1 − π) Φ((c − x)/τ): at random, or under a soft limit of
detection. Given a prediction N(μ, s²) that is π + (1 − π) Φ((c − μ)/w), where w² = s² + τ².
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_ndtr, ndtr

from linkedmf.linalg.arrays import Bools, Floats, Ints

# Features with lower means must have more holes: by this correlation, and by so many standard
# errors. Log-ratio data stays well under the first, and chance under the second.
LEAST_CORRELATION, LEAST_EVIDENCE = 0.2, 4.0
BINS = 200
# The predictions are too high at first, so the limit and the correction are estimated in turn.
ROUNDS = 3
_NODES = np.linspace(-5, 3, 17)  # for the error of a feature's mean, in standard deviations


@dataclass(frozen=True)
class Limit:
    """A row set's limit of detection: c, w and π."""

    level: float
    width: float
    at_random: float

    @classmethod
    def learn(cls, expected: Floats, missing: Bools) -> "Limit":
        """Fit the chance of a hole to each cell's expected value, by maximum likelihood."""
        center, scale = float(np.median(expected)), float(np.std(expected))
        edges = np.linspace(-4, 4, BINS + 1)
        bins = np.digitize((expected - center) / scale, edges[1:-1])
        holes, cells = np.bincount(bins, missing, BINS), np.bincount(bins, minlength=BINS)
        middle = (edges[1:] + edges[:-1]) / 2

        def cost(theta: Floats) -> float:
            level, width, at_random = theta[0], np.exp(theta[1]), expit(theta[2])
            z = (level - middle) / width
            chance = np.log(at_random + (1 - at_random) * ndtr(z))
            return -float(holes @ chance + (cells - holes) @ (np.log1p(-at_random) + log_ndtr(-z)))

        start = (np.quantile(expected, missing.mean()) - center) / scale
        theta = minimize(cost, [start, -0.5, -4], bounds=[(-8, 8), (-4, 3), (-12, 4)]).x
        return cls(center + scale * theta[0], scale * np.exp(theta[1]), float(expit(theta[2])))

    def correct(
        self, mean: Floats, sd: Floats, feature: Ints, mean_sd: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Condition predictions on being missing. Returns their means and sd, and features' shifts.

        The observed values are the high ones, so a feature's own mean is too high as well. Its
        error has the sd `mean_sd`, and all the feature's holes bear on it.
        """
        width = np.maximum(self.width, sd)
        logs = np.tile(-(_NODES[:, None] ** 2) / 2, len(mean_sd))
        for node, row in zip(_NODES, logs, strict=True):
            z = (self.level - mean - node * mean_sd[feature]) / width
            row += np.bincount(feature, np.log(self._chance(z)), len(mean_sd))
        posterior = np.exp(logs - logs.max(axis=0))
        posterior /= posterior.sum(axis=0)
        first, second = np.zeros((2, len(mean)))
        for node, weights in zip(_NODES, posterior, strict=True):
            shift = node * mean_sd[feature]
            z = (self.level - mean - shift) / width
            hazard = (
                (1 - self.at_random) * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) / self._chance(z)
            )
            drop = sd**2 / width * hazard
            first += weights[feature] * (shift - drop)
            second += weights[feature] * (
                shift * (shift - 2 * drop) + sd**2 * (1 - drop * z / width)
            )
        return mean + first, np.sqrt(np.maximum(second - first**2, 0)), _NODES @ posterior * mean_sd

    def _chance(self, z: Floats) -> Floats:
        return np.asarray(self.at_random + (1 - self.at_random) * ndtr(z))


def depends_on_abundance(values: Floats, holes: Bools) -> bool:
    """Whether features with lower observed means have more of these `holes`, beyond doubt."""
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    usable = counts > 0
    means = np.nansum(values[usable], axis=1) / counts[usable]
    lost = holes[usable].sum(axis=1)
    shares = lost / (lost + counts[usable])
    if not usable.any() or np.ptp(means) == 0 or np.ptp(shares) == 0:
        return False
    correlation = -np.corrcoef(np.argsort(np.argsort(means)), shares)[0, 1]
    return bool(correlation > max(LEAST_CORRELATION, LEAST_EVIDENCE / np.sqrt(len(means))))


def detection_limit(
    fitted: Floats, observed: Bools, holes: Bools, mean: Floats, sd: Floats, mean_sd: Floats
) -> Limit:
    """Estimate the limit from the model's `fitted` values, and the predictions in the `holes`."""
    used, feature = observed | holes, np.nonzero(holes)[0]
    shifts = np.zeros(len(fitted))
    for _ in range(ROUNDS):
        limit = Limit.learn((fitted + shifts[:, None])[used], holes[used])
        shifts = limit.correct(mean, sd, feature, mean_sd)[2]
    return limit
