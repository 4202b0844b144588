"""Values that are missing because they are low.

A value x goes missing with chance π + (1 − π) Φ((c − x)/τ): at random, or under a soft limit of
detection. Given a prediction N(μ, s²) that is π + (1 − π) Φ((c − μ)/w), where w² = s² + τ².
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_ndtr, ndtr, ndtri

from linkedmf.linalg.arrays import Bools, Floats, Ints

# Features with lower means must have more holes: by this correlation, and by so many standard
# errors. Log-ratio data stays well under the first, and chance under the second.
LEAST_CORRELATION, LEAST_EVIDENCE = 0.2, 4.0
BINS = 200
# The predictions are too high at first, so the limit and the correction are estimated in turn.
ROUNDS = 3
_NODES = np.linspace(-5, 3, 17)  # for the error of a feature's mean, in standard deviations


@dataclass(frozen=True)
class Guesses:
    """Predictions for holes, made as if values were missing at random."""

    mean: Floats
    sd: Floats  # given the feature's own mean
    feature: Ints
    mean_sd: Floats  # of each feature's mean
    lost: Floats  # the share of each feature's values that are holes


@dataclass(frozen=True)
class Limit:
    """A row set's limit of detection: c, w and π, and the typical s²/w²."""

    level: float
    width: float
    at_random: float
    sharpness: float = 0.0

    @classmethod
    def learn(cls, fitted: Floats, observed: Bools, holes: Bools, guesses: Guesses) -> "Limit":
        """Estimate the limit from the model's `fitted` values, and the guesses in the `holes`."""
        used, shifts = observed | holes, np.zeros(len(fitted))
        for _ in range(ROUNDS):
            limit = cls._most_likely((fitted + shifts[:, None])[used], holes[used])
            limit = replace(limit, sharpness=min(float(np.mean(guesses.sd**2)) / limit.width**2, 1))
            shifts = limit.correct(guesses)[2]
        return limit

    def correct(self, guesses: Guesses) -> tuple[Floats, Floats, Floats]:
        """Condition guesses on being missing. Returns their means and sd, and features' shifts.

        The observed values are the high ones, so a feature's mean is too high as well, and its
        spread too narrow. All the feature's holes bear on both.
        """
        feature, features = guesses.feature, len(guesses.mean_sd)
        cut = np.maximum(guesses.lost - self.at_random, 1e-9)
        edge = ndtri(cut)
        ratio = _density(edge) / (1 - cut)
        widening = (1 - self.sharpness * ratio * (ratio - edge)) ** -0.5  # from a truncated normal
        sd, mean_sd = guesses.sd * widening[feature], guesses.mean_sd * widening
        width = np.maximum(np.sqrt(self.width**2 + sd**2 - guesses.sd**2), sd)

        logs = np.tile(-(_NODES[:, None] ** 2) / 2, features)
        for node, row in zip(_NODES, logs, strict=True):
            z = (self.level - guesses.mean - node * mean_sd[feature]) / width
            row += np.bincount(feature, np.log(self._chance(z)), features)
        posterior = np.exp(logs - logs.max(axis=0))
        posterior /= posterior.sum(axis=0)
        first, second = np.zeros((2, len(sd)))
        for node, weights in zip(_NODES, posterior, strict=True):
            shift = node * mean_sd[feature]
            z = (self.level - guesses.mean - shift) / width
            drop = sd**2 / width * (1 - self.at_random) * _density(z) / self._chance(z)
            first += weights[feature] * (shift - drop)
            second += weights[feature] * (
                shift * (shift - 2 * drop) + sd**2 * (1 - drop * z / width)
            )
        # Being missing would narrow a normal error, but real low values have a long tail. So it
        # moves a guess, and leaves it no more certain.
        spread = np.sqrt(np.maximum(second - first**2, sd**2 + mean_sd[feature] ** 2))
        return guesses.mean + first, spread, _NODES @ posterior * mean_sd

    @classmethod
    def _most_likely(cls, expected: Floats, missing: Bools) -> "Limit":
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
        return cls(
            float(center + scale * theta[0]), scale * np.exp(theta[1]), float(expit(theta[2]))
        )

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


def _density(z: Floats) -> Floats:
    return np.asarray(np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
