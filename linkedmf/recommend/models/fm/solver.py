"""Empirical variational Bayes for a factorisation machine, one coordinate at a time.

Each parameter has an independent normal posterior, and each group of features has a learned prior.
Parameters have a row for each feature: its weight w, and then its factors v.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_ndtr

from linkedmf.linalg.arrays import Floats, Singles, Sparse, spans
from linkedmf.linalg.iterative import subspace_iteration
from linkedmf.linalg.kernels.products import Csr, as_csr, csr_parts, matmul, singles
from linkedmf.linalg.kernels.threads import compiled
from linkedmf.recommend.models.evb.priors import Prior
from linkedmf.recommend.scorer import Scale

LEAST_NOISE = 1e-4  # the least noise variance, for a target of variance 1
START_SHARE = 0.2  # a new factor starts with this share of its prior variance
# The priors are fixed for this many epochs. Learned at once, they would shrink to zero the factors
# that have not yet found a signal.
WARM_UP_EPOCHS = 3
START_STEPS = 6  # of the subspace iteration that starts new factors
# These bound the memory of the products with the design.
EXAMPLES_AT_ONCE, CELLS_AT_ONCE = 2**16, 2**26


def forward(design: Sparse, parameters: Singles) -> Singles:
    """Return each row's value without the global bias, and then its sum of factors q = Σ xᵢvᵢ.

    The value is Σ wᵢxᵢ + ½ (‖q‖² − Σ ‖vᵢ‖² xᵢ²).
    """
    sums, lengths = matmul(design, parameters), np.vecdot(parameters[:, 1:], parameters[:, 1:])
    squares = as_csr(design, design.data**2) @ lengths
    sums[:, 0] += (np.vecdot(sums[:, 1:], sums[:, 1:]) - squares) / 2
    return sums


def target_scale(targets: Floats) -> Scale:
    """Return a probit scale for targets with two values, and otherwise one that standardises."""
    binary = np.ptp(targets) > 0 and np.isin(targets, [targets.min(), targets.max()]).all()
    return Scale.between(targets, "probit") if binary else Scale.standardizing(targets)


class Group(NamedTuple):
    """Features that share a prior, and the posterior means and variances of their parameters."""

    prior: Prior
    means: Singles
    variances: Singles

    @classmethod
    def new(cls, size: int, rank: int, variance: float) -> "Group":
        """Return a group at zero, with this prior variance."""
        prior, zeros = Prior({}, size), np.zeros((size, rank + 1), np.float32)
        prior.grow(np.full(rank + 1, variance))
        return cls(prior, zeros, zeros)


class Solver:
    """Fits the parameters, which have a row for each feature, group after group."""

    def __init__(self, groups: Sequence[Group], noise: float, rng: np.random.Generator) -> None:
        self.priors, means, variances = zip(*groups, strict=True)
        self.spans, self._rng = spans(map(len, means)), rng
        self._means, self._variances = (singles(np.vstack(part).T) for part in (means, variances))
        self.bias, self.noise, self._epochs = np.zeros(1), np.array([noise]), 0
        self.parameters: list[Any] = [self._means, self._variances, self.bias, self.noise]

    @property
    def means(self) -> Singles:
        """The posterior means: for each feature its weight, then its factors."""
        return singles(self._means.T)

    def prepare(self, design: Sparse, targets: Floats, *, binary: bool) -> None:
        """Fit these examples from now on. Binary targets are 0 and 1, under a probit link."""
        self._by_feature, self._targets, self._binary = as_csr(design.T), singles(targets), binary
        self._latent = self._targets.copy()
        self._find_errors(design)
        # A factor that is zero everywhere has no gradient, so it is given a start.
        if not self._epochs and (empty := np.flatnonzero(~self._means[1:].any(axis=1)) + 1).size:
            self._sweep(1)
            start = self._starting_factors(as_csr(design), len(empty)).T
            for prior, span in zip(self.priors, self.spans, strict=True):
                sd = np.sqrt(START_SHARE * prior.variances[empty, None])
                self._means[empty, span] = start[:, span] * sd
            self._find_errors(design)

    def _find_errors(self, design: Sparse) -> None:
        means, starts = self.means, range(0, design.shape[0], EXAMPLES_AT_ONCE)
        batches = (as_csr(design[at : at + EXAMPLES_AT_ONCE]) for at in starts)
        values = [forward(batch, means)[:, 0].copy() for batch in batches]
        self._errors = singles(self._latent - np.concatenate(values) - self.bias)

    def _starting_factors(self, design: Sparse, rank: int) -> Singles:
        """Return the factors whose products best follow the errors, at a mean square of 1.

        They are the leading eigenvectors of Σ error · x xᵀ without its diagonal, with the features
        scaled by how often they occur.
        """
        features = self._by_feature
        squares = as_csr(features, features.data**2)
        counts, diagonal = squares.sum(axis=1)[:, None], (squares @ self._errors)[:, None]
        norm = singles((counts + counts.mean() + 1e-9) ** -0.5)
        weighted = as_csr(features, features.data * self._errors[features.indices])

        def product(axes: Singles) -> Any:
            parts = np.array_split(norm * axes, 1 + design.shape[0] * rank // CELLS_AT_ONCE, axis=1)
            whole = np.hstack([matmul(weighted, matmul(design, part)) for part in parts])
            return norm * (whole - diagonal * norm * axes)

        # Twice `rank` eigenvectors are found, since half may have negative eigenvalues.
        axes = self._rng.standard_normal((len(norm), 2 * rank), np.float32)
        axes = subspace_iteration(product, lambda x: singles(np.linalg.qr(x)[0]), axes, START_STEPS)
        found = (axes @ np.linalg.eigh(axes.T @ product(axes))[1][:, ::-1])[:, :rank]
        return singles(np.pad(found, ((0, 0), (0, rank - found.shape[1]))) * np.sqrt(len(found)))

    def epoch(self) -> None:
        """Update the priors, and then every parameter once."""
        self._epochs += 1
        self._sweep(len(self._means))

    def _sweep(self, coordinates: int) -> None:
        """Update the first `coordinates` of each feature's parameters."""
        errors = self._errors
        centers, ridges = np.empty_like(self._means), np.empty_like(self._means)
        for prior, span in zip(self.priors, self.spans, strict=True):
            if self._epochs > WARM_UP_EPOCHS:
                prior.learn(self._means[:, span].T, self._variances[:, span].T)
            centers[:, span] = prior.means().T
            ridges[:, span] = (self.noise / prior.variances)[:, None]
        if self._binary:
            values = self._latent - errors
            self._latent[:] = latent_means(values, self._targets)
            errors[:] = self._latent - values
        shift = errors.mean(dtype=np.float64)
        errors -= np.float32(shift)
        self.bias += shift
        posterior, noise = (self._means[:coordinates], self._variances), np.float32(self.noise[0])
        variance = _update(csr_parts(self._by_feature), errors, noise, posterior, (centers, ridges))
        if not self._binary and self._epochs >= WARM_UP_EPOCHS:
            expected_error = np.sum(errors**2, dtype=np.float64) + variance
            self.noise[0] = max(expected_error / len(errors), LEAST_NOISE)


def latent_means(values: Singles, targets: Singles | Floats) -> Floats:
    """Return the means of the probit's latent variables N(value, 1), given the 0/1 targets."""
    signs = np.where(targets > 0.5, 1.0, -1.0)
    ratio = np.exp(-(values.astype(float) ** 2) / 2 - log_ndtr(signs * values)) / np.sqrt(2 * np.pi)
    return np.asarray(values + signs * ratio)


@compiled
def _update(design: Csr, errors: Singles, noise: np.float32, posterior: Any, prior: Any) -> float:
    """Update one parameter after another. Returns the sum of the predictions' variances.

    A prediction is linear in a factor v, with the slope x · h, where h is the sum of x·v over the
    example's other features. For a weight, h is 1. `design` is features × examples.
    """
    (ends, examples, values), (means, variances), (centers, ridges) = design, posterior, prior
    # For each example, over its features: Σ m, Σ s and Σ s·m, where m and s are the mean and the
    # variance of x·v; then its error.
    sums, total = np.empty((len(errors), 4), np.float32), 0.0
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
                s = values[cell] ** 2 * variances[k, j]
                sums[n, 0] += m
                sums[n, 1] += s
                sums[n, 2] += s * m
        for j in range(means.shape[1]):
            old, mean, variance = means[k, j], pairwise * means[k, j], pairwise * variances[k, j]
            squares, h_variance, gradient = np.float32(0), np.float32(0), np.float32(0)
            for cell in range(np.uint32(ends[j]), np.uint32(ends[j + 1])):
                n, x = np.uint32(examples[cell]), values[cell]
                h, s = sums[n, 0] - x * mean, sums[n, 1] - x * x * variance
                squares += x * x * h * h
                h_variance += x * x * s
                # The terms in s subtract the covariance of h with the other pairwise terms.
                gradient += x * (h * (sums[n, 3] - s) + sums[n, 2] - x * x * x * variance * mean)
            precision = squares + max(h_variance, np.float32(0)) + ridges[k, j]
            new = (gradient + squares * old + ridges[k, j] * centers[k, j]) / precision
            new_variance = noise / precision
            means[k, j], variances[k, j] = new, new_variance
            total += new_variance * (squares + h_variance / 2)
            change_m, change_s = pairwise * new - mean, pairwise * new_variance - variance
            change_sm = pairwise * new_variance * new - variance * mean
            for cell in range(np.uint32(ends[j]), np.uint32(ends[j + 1])):
                n, x = np.uint32(examples[cell]), values[cell]
                sums[n, 3] -= (new - old) * x * (sums[n, 0] - x * mean)
                sums[n, 0] += x * change_m
                sums[n, 1] += x * x * change_s
                sums[n, 2] += x * x * x * change_sm
    for at in range(len(errors)):
        errors[at] = sums[at, 3]
    return total
