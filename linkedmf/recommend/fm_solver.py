"""Empirical variational Bayes for a factorization machine, one coordinate at a time.

Each parameter has an independent normal posterior, and each group of features a prior of its own,
which is learned.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from linkedmf.evb.priors import Prior
from linkedmf.linalg.arrays import Floats, Ints, Singles, Sparse, spans
from linkedmf.linalg.sparse import by_row, singles
from linkedmf.linalg.threads import compiled
from linkedmf.recommend.machine import summary

# For a target with variance 1.
FIRST_VARIANCE, LEAST_NOISE = 0.15, 1e-4
# The priors are not learned in the first epochs: they would end factors that have no use yet.
SETTLING = 3
EXAMPLES_AT_ONCE = 2**16


class Solver:
    """Fits the parameters, which have a row for each feature, group after group.

    The prior of a group's rows is a regression on its `covariates`, if it has any. The factors of
    the `seeded` groups start at random, and the others at zero.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        covariates: Sequence[Sequence[Singles]],
        shares: Sequence[float],
        seeded: Sequence[int],
        rank: int,
        rng: np.random.Generator,
    ) -> None:
        self.spans, self.priors = spans(sizes), list(map(Prior, covariates, sizes))
        self._means, self._spread = np.zeros((2, rank + 1, sum(sizes)), np.float32)
        for prior, share in zip(self.priors, shares, strict=True):
            prior.grow(np.full(rank + 1, share * FIRST_VARIANCE))
        for group in seeded:
            size = np.sqrt(shares[group] * FIRST_VARIANCE)
            self._means[1:, self.spans[group]] = rng.normal(0, size, (rank, sizes[group]))
        self.bias, self.noise, self._epochs = np.zeros(1), np.ones(1), 0
        self.parameters: list[Any] = [self._means, self._spread, self.bias, self.noise]

    @property
    def means(self) -> Singles:
        """The posterior means: for each feature its weight, then its factors."""
        return singles(self._means.T)

    def prepare(self, design: Sparse, targets: Floats, *, binary: bool) -> None:
        """Fit these examples from now on. Binary targets are 0 and 1, under a probit link."""
        self._by_feature, self._targets, self._binary = by_row(design.T), singles(targets), binary
        means, starts = self.means, range(0, len(targets), EXAMPLES_AT_ONCE)
        values = [
            summary(by_row(design[at : at + EXAMPLES_AT_ONCE]), means)[:, 0].copy() for at in starts
        ]
        self._latent, self._errors = (
            self._targets.copy(),
            singles(targets - np.concatenate(values) - self.bias),
        )

    def epoch(self) -> None:
        """Update the priors, and then every parameter once."""
        errors, features = self._errors, self._by_feature
        self._epochs += 1
        centers, ridges = np.empty_like(self._means), np.empty_like(self._means)
        for prior, span in zip(self.priors, self.spans, strict=True):
            if self._epochs > SETTLING:
                prior.learn(self._means[:, span].T, self._spread[:, span].T)
            centers[:, span], ridges[:, span] = (
                prior.centers().T,
                (self.noise / prior.variances)[:, None],
            )
        if self._binary:
            values = self._latent - errors
            self._latent[:] = latent_means(values, self._targets)
            errors[:] = self._latent - values
        shift = errors.mean(dtype=np.float64)
        errors -= np.float32(shift)
        self.bias += shift
        parts = features.indptr, features.indices, features.data
        doubt = _update(
            *parts, errors, np.float32(self.noise[0]), self._means, self._spread, centers, ridges
        )
        if not self._binary and self._epochs >= SETTLING:
            self.noise[0] = max(
                (np.sum(errors**2, dtype=np.float64) + doubt) / len(errors), LEAST_NOISE
            )


def latent_means(values: Singles, targets: Singles | Floats) -> Floats:
    """Return the means of unit normal variables about `values`, whose signs are the 0/1 targets."""
    signs = np.where(targets > 0.5, 1.0, -1.0)
    ratio = np.exp(-(values.astype(float) ** 2) / 2 - log_ndtr(signs * values)) / np.sqrt(2 * np.pi)
    return np.asarray(values + signs * ratio)


@compiled
def _update(
    ends: Ints,
    examples: Ints,
    values: Singles,
    errors: Singles,
    noise: np.float32,
    means: Singles,
    spread: Singles,
    centers: Singles,
    ridges: Singles,
) -> float:
    """Update each parameter in turn. Returns the sum of the predictions' variances.

    A prediction is linear in a factor v, with the slope x · h, where h is the sum of x·v over the
    example's other features. For a weight, h is 1.
    """
    # For each example, over its features: Σ m, Σ s and Σ s·m, where m and s are the mean and the
    # variance of x·v; then its error.
    sums, doubt = np.empty((len(errors), 4), np.float32), 0.0
    for at in range(len(errors)):
        sums[at, 3] = errors[at]
    for k in range(len(means)):
        pairwise = np.float32(k > 0)
        for at in range(len(errors)):
            sums[at, 0], sums[at, 1], sums[at, 2] = 1 - pairwise, 0, 0
        for j in range(means.shape[1] if k else 0):
            for cell in range(np.uint32(ends[j]), np.uint32(ends[j + 1])):
                n, m, s = (
                    np.uint32(examples[cell]),
                    values[cell] * means[k, j],
                    values[cell] ** 2 * spread[k, j],
                )
                sums[n, 0] += m
                sums[n, 1] += s
                sums[n, 2] += s * m
        for j in range(means.shape[1]):
            old, mean, variance = means[k, j], pairwise * means[k, j], pairwise * spread[k, j]
            squares, unsure, pull = np.float32(0), np.float32(0), np.float32(0)
            for cell in range(np.uint32(ends[j]), np.uint32(ends[j + 1])):
                n, x = np.uint32(examples[cell]), values[cell]
                h, s = sums[n, 0] - x * mean, sums[n, 1] - x * x * variance
                squares += x * x * h * h
                unsure += x * x * s
                # Less the covariance of h with the pairwise terms among the other features.
                pull += x * (h * (sums[n, 3] - s) + sums[n, 2] - x * x * x * variance * mean)
            precision = squares + max(unsure, np.float32(0)) + ridges[k, j]
            means[k, j] = new = (pull + squares * old + ridges[k, j] * centers[k, j]) / precision
            spread[k, j] = wide = noise / precision
            doubt += wide * (squares + unsure / 2)
            moved, widened = pairwise * new - mean, pairwise * wide - variance
            skewed = pairwise * wide * new - variance * mean
            for cell in range(np.uint32(ends[j]), np.uint32(ends[j + 1])):
                n, x = np.uint32(examples[cell]), values[cell]
                sums[n, 3] -= (new - old) * x * (sums[n, 0] - x * mean)
                sums[n, 0] += x * moved
                sums[n, 1] += x * x * widened
                sums[n, 2] += x * x * x * skewed
    for at in range(len(errors)):
        errors[at] = sums[at, 3]
    return doubt
