"""Values that are missing because they are low.

A value x goes missing with probability π + (1 − π) Φ((c − x)/τ): at random, or under a soft limit
of detection. Given a prediction N(μ, s²) that is π + (1 − π) Φ((c − μ)/w), where w² = s² + τ².
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_ndtr, ndtr, ndtri, softmax

from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.preprocess.families import invalid_values
from linkedmf.core.preprocess.samples import Samples
from linkedmf.imputation.holes import Kind, Kinds
from linkedmf.imputation.uncertainty.variances import Variances
from linkedmf.linalg.arrays import Bools, Floats, Ints

# A row set is censored if its features' share of holes falls with the rank of their mean, by at
# least this correlation and this many standard errors. The first rules out log ratios, whose
# correlation is slight, and the second rules out chance.
LEAST_CORRELATION, LEAST_Z = 0.2, 4.0
# In a cohort of fewer samples than this a low feature is often missing from all of them, so its
# missing rows count as censored too.
FEW_REPLICATES = 10
BINS = 200  # of the fitted values, over which the likelihood of a limit is summed
# The predictions are too high at first, so the limit and the correction alternate this many times.
ROUNDS = 3
# Quadrature nodes for the error of a feature's mean, in sd. They reach further down, since
# censoring makes an observed mean too high.
NODES = np.linspace(-5, 3, 17)


@dataclass(frozen=True)
class Uncorrected:
    """Predictions for holes, made as if values were missing at random."""

    mean: Floats
    sd: Floats  # without the error of the feature's mean
    feature: Ints  # each hole's position in the two arrays below
    mean_sd: Floats  # the standard error of each feature's mean
    missing_share: Floats  # of each feature's values


@dataclass(frozen=True)
class Limit:
    """A row set's limit of detection: c, w, π, and the typical s²/w², in that order."""

    level: float
    width: float
    at_random: float
    sharpness: float = 0.0

    @classmethod
    def learn(cls, fitted: Floats, observed: Bools, holes: Bools, prior: Uncorrected) -> "Limit":
        """Estimate the limit from the model's `fitted` values, and the predictions of `holes`."""
        used, shifts = observed | holes, np.zeros(len(fitted))
        for _ in range(ROUNDS):
            limit = cls._most_likely((fitted + shifts[:, None])[used], holes[used])
            limit = replace(limit, sharpness=min(float(np.mean(prior.sd**2)) / limit.width**2, 1))
            shifts = limit.correct(prior)[2]
        return limit

    def correct(self, prior: Uncorrected) -> tuple[Floats, Floats, Floats]:
        """Condition on being missing. Returns the holes' means and sd, and each feature's shift.

        The observed values are the high ones, so a feature's mean is too high as well, and its sd
        too low. All the feature's holes inform the correction of both.
        """
        feature, features = prior.feature, len(prior.mean_sd)
        censored = np.maximum(prior.missing_share - self.at_random, 1e-9)
        cutoff = ndtri(censored)
        mills = _density(cutoff) / (1 - censored)  # the inverse Mills ratio of a truncated normal
        widening = (1 - self.sharpness * mills * (mills - cutoff)) ** -0.5
        sd, mean_sd = prior.sd * widening[feature], prior.mean_sd * widening
        width = np.maximum(np.sqrt(self.width**2 + sd**2 - prior.sd**2), sd)

        logs = np.tile(-(NODES[:, None] ** 2) / 2, features)
        for node, row in zip(NODES, logs, strict=True):
            z = (self.level - prior.mean - node * mean_sd[feature]) / width
            row += np.bincount(feature, np.log(_missing_rate(z, self.at_random)), features)
        posterior = softmax(logs, axis=0)
        first, second = np.zeros((2, len(sd)))  # moments of each hole's change
        for node, weights in zip(NODES, posterior, strict=True):
            shift, weight = node * mean_sd[feature], weights[feature]
            z = (self.level - prior.mean - shift) / width
            drop = sd**2 / width * (1 - self.at_random) * _density(z)
            drop /= _missing_rate(z, self.at_random)
            first += weight * (shift - drop)
            second += weight * (shift * (shift - 2 * drop) + sd**2 * (1 - drop * z / width))
        # Being missing would narrow a normal error, but real low values have a long tail. So the
        # variance is never taken to be less than it was.
        variance = np.maximum(second - first**2, sd**2 + mean_sd[feature] ** 2)
        return prior.mean + first, np.sqrt(variance), NODES @ posterior * mean_sd

    @classmethod
    def _most_likely(cls, expected: Floats, missing: Bools) -> "Limit":
        center, scale = float(np.median(expected)), float(np.std(expected))
        edges = np.linspace(-4, 4, BINS + 1)
        bins = np.digitize((expected - center) / scale, edges[1:-1])
        holes, cells = np.bincount(bins, missing, BINS), np.bincount(bins, minlength=BINS)
        middle = (edges[1:] + edges[:-1]) / 2

        def cost(theta: Floats) -> float:
            z, at_random = (theta[0] - middle) / np.exp(theta[1]), expit(theta[2])
            lost, kept = np.log(_missing_rate(z, at_random)), np.log1p(-at_random) + log_ndtr(-z)
            return -float(holes @ lost + (cells - holes) @ kept)

        start = [(np.quantile(expected, missing.mean()) - center) / scale, -0.5, -4]
        level, log_width, logit = minimize(cost, start, bounds=[(-8, 8), (-4, 3), (-12, 4)]).x
        return cls(float(center + scale * level), scale * np.exp(log_width), float(expit(logit)))


def _missing_rate(z: Floats, at_random: float) -> Floats:
    return np.asarray(at_random + (1 - at_random) * ndtr(z))


def _density(z: Floats) -> Floats:
    return np.asarray(np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))


@dataclass(frozen=True)
class Censoring:
    """A row set's limit, with each feature's sd, the sd of its mean, and its share of holes."""

    limit: Limit
    feature_sd: Floats
    mean_sd: Floats
    missing_share: Floats


def learn_censoring(
    given: Floats, variances: Variances, kinds: Kinds, values: Floats, sd: Floats
) -> dict[int, Censoring]:
    """Find the row sets with a limit, and correct their filled `values` and `sd` in place."""
    training, found = variances.training, {}
    few = np.array(training.axes[COLS].sizes)[training.col_set] < FEW_REPLICATES
    for i, rows in enumerate(training.axes[ROWS].spans):
        holes = (kinds[rows] == Kind.ENTRY) | ((kinds[rows] == Kind.ROW) & few)
        binary = not invalid_values("binary", given[rows]).any()
        if binary or not _depends_on_abundance(given[rows], holes):
            continue
        counts, feature = training.counts[rows].sum(axis=1), np.nonzero(holes)[0]
        feature_sd = np.sqrt(variances.total[rows]) * training.sd[rows].mean(axis=1)
        mean_sd = np.hypot(feature_sd / np.sqrt(np.maximum(counts, 1)), variances.unseen_sd[rows])
        share = 1 - (counts + 1) / (counts + 1 + holes.sum(axis=1))
        within = _given_the_mean(sd[rows][holes], feature_sd[feature], mean_sd[feature])
        prior = Uncorrected(values[rows][holes], within, feature, mean_sd, share)
        means, scale = (each[rows][:, training.col_set] for each in (training.means, training.sd))
        fitted = means + scale * training.signal[rows]
        limit = Limit.learn(fitted, training.observed[rows], holes, prior)
        values[rows][holes], sd[rows][holes], _ = limit.correct(prior)
        found[i] = Censoring(limit, feature_sd, mean_sd, share)
    return found


def apply_censoring(
    censored: dict[int, Censoring], new: Samples, kinds: Kinds, values: Floats, sd: Floats
) -> None:
    """Correct new samples in place. A feature that their table did not list is not censored."""
    for i, row_set in censored.items():
        rows = new.axes[ROWS].spans[i]
        holes = (kinds[rows] == Kind.ENTRY) & new.listed[rows]
        feature = np.nonzero(holes)[0]
        mean_sd, share = row_set.mean_sd[feature], row_set.missing_share[feature]
        within = _given_the_mean(sd[rows][holes], row_set.feature_sd[feature], mean_sd)
        # No new sample may affect another, so each hole counts as a feature by itself.
        prior = Uncorrected(values[rows][holes], within, np.arange(len(share)), mean_sd, share)
        values[rows][holes], sd[rows][holes], _ = row_set.limit.correct(prior)


def _depends_on_abundance(values: Floats, holes: Bools) -> bool:
    """Whether features with lower observed means have significantly more of these `holes`."""
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    usable = counts > 0
    means = np.nansum(values[usable], axis=1) / counts[usable]
    lost = holes[usable].sum(axis=1)
    shares = lost / (lost + counts[usable])
    if not usable.any() or np.ptp(means) == 0 or np.ptp(shares) == 0:
        return False
    correlation = -np.corrcoef(np.argsort(np.argsort(means)), shares)[0, 1]
    return bool(correlation > max(LEAST_CORRELATION, LEAST_Z / np.sqrt(len(means))))


def _given_the_mean(sd: Floats, feature_sd: Floats, mean_sd: Floats) -> Floats:
    """Take the error of a feature's mean out of a prediction's sd, but not over half of it."""
    return np.asarray(np.sqrt(np.maximum(sd**2 - mean_sd**2, np.minimum(sd, feature_sd) ** 2 / 2)))
