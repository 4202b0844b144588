"""Empirical variational Bayes for a factorization machine, one coordinate at a time.

Each parameter has an independent normal posterior, and each group of features a prior of its own,
which is learned.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_ndtr

from linkedmf.evb.priors import Prior
from linkedmf.linalg.arrays import Floats, Ints, Singles, Sparse, spans
from linkedmf.linalg.iterative import subspace_iteration
from linkedmf.linalg.kernels.products import as_csr, singles, times
from linkedmf.linalg.kernels.threads import compiled
from linkedmf.recommend.machine import summary

# For a target with variance 1.
LEAST_NOISE = 1e-4
SEED_SHARE = 0.2  # of its prior variance, that a new factor starts with
# The priors are not learned in the first epochs: they would end factors that have no use yet.
SETTLING = 3
START_STEPS = 6
EXAMPLES_AT_ONCE, CELLS_AT_ONCE = 2**16, 2**26


class Group(NamedTuple):
    """Features that share a prior, and their posterior: (features, weight and factors)."""

    prior: Prior
    means: Singles
    spread: Singles

    @classmethod
    def new(cls, size: int, rank: int, variance: float) -> "Group":
        """Return a group at zero, with this prior variance."""
        prior, zeros = Prior([], size), np.zeros((size, rank + 1), np.float32)
        prior.grow(np.full(rank + 1, variance))
        return cls(prior, zeros, zeros)


class Solver:
    """Fits the parameters, which have a row for each feature, group after group."""

    def __init__(self, groups: Sequence[Group], noise: float, rng: np.random.Generator) -> None:
        self.priors, means, spread = zip(*groups, strict=True)
        self.spans, self._rng = spans(map(len, means)), rng
        self._means, self._spread = (singles(np.vstack(own).T) for own in (means, spread))
        self.bias, self.noise, self._epochs = np.zeros(1), np.array([noise]), 0
        self.parameters: list[Any] = [self._means, self._spread, self.bias, self.noise]

    @property
    def means(self) -> Singles:
        """The posterior means: for each feature its weight, then its factors."""
        return singles(self._means.T)

    def prepare(self, design: Sparse, targets: Floats, *, binary: bool) -> None:
        """Fit these examples from now on. Binary targets are 0 and 1, under a probit link."""
        self._by_feature, self._targets, self._binary = as_csr(design.T), singles(targets), binary
        self._latent = self._targets.copy()
        self._find_errors(design)
        if not self._epochs and (empty := np.flatnonzero(~self._means[1:].any(axis=1)) + 1).size:
            self._sweep(1)
            seeds = self._leading(as_csr(design), len(empty)).T
            for prior, span in zip(self.priors, self.spans, strict=True):
                self._means[empty, span] = seeds[:, span] * np.sqrt(
                    SEED_SHARE * prior.variances[empty, None]
                )
            self._find_errors(design)

    def _find_errors(self, design: Sparse) -> None:
        means, starts = self.means, range(0, design.shape[0], EXAMPLES_AT_ONCE)
        values = [
            summary(as_csr(design[at : at + EXAMPLES_AT_ONCE]), means)[:, 0].copy() for at in starts
        ]
        self._errors = singles(self._latent - np.concatenate(values) - self.bias)

    def _leading(self, design: Sparse, rank: int) -> Singles:
        """Return the factors whose products best follow the errors, at a mean square of 1.

        They are the leading eigenvectors of Σ error · x xᵀ without its diagonal, with the features
        evened by how often they occur.
        """
        features = self._by_feature
        squares = as_csr(features, features.data**2)
        counts, diagonal = squares.sum(axis=1)[:, None], (squares @ self._errors)[:, None]
        even = singles((counts + counts.mean() + 1e-9) ** -0.5)
        weighted = as_csr(features, features.data * self._errors[features.indices])

        def product(axes: Singles) -> Any:
            parts = np.array_split(even * axes, 1 + design.shape[0] * rank // CELLS_AT_ONCE, axis=1)
            return even * (
                np.hstack([times(weighted, times(design, part)) for part in parts])
                - diagonal * even * axes
            )

        # Each positive eigenvalue may have a negative twin, which is of no use.
        axes = self._rng.standard_normal((len(even), 2 * rank), np.float32)
        axes = subspace_iteration(product, lambda x: singles(np.linalg.qr(x)[0]), axes, START_STEPS)
        found = (axes @ np.linalg.eigh(axes.T @ product(axes))[1][:, ::-1])[:, :rank]
        return singles(np.pad(found, ((0, 0), (0, rank - found.shape[1]))) * np.sqrt(len(found)))

    def epoch(self) -> None:
        """Update the priors, and then every parameter once."""
        self._epochs += 1
        self._sweep(len(self._means))

    def _sweep(self, coordinates: int) -> None:
        errors, features = self._errors, self._by_feature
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
            *parts,
            errors,
            np.float32(self.noise[0]),
            self._means[:coordinates],
            self._spread,
            centers,
            ridges,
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
                n = np.uint32(examples[cell])
                m = values[cell] * means[k, j]
                s = values[cell] ** 2 * spread[k, j]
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
