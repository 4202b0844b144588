"""Blocks from exponential families, fitted by iteratively reweighted least squares (IRLS)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, xlogy

from linkedmf.classic.common import regressions
from linkedmf.linalg.arrays import Floats

LONGEST_STEP = 4.0  # of a natural parameter, since a full Newton step can diverge
LARGEST_LOG = 40.0  # of a rate, so that exp cannot overflow
# Scores have a mean square of 1. The ridges keep finite the parameters that the likelihood does
# not bound, such as the loadings of a perfectly separated binary feature.
SCORE_RIDGE, LOADING_RIDGE, MEAN_RIDGE = 0.1, 0.1, 1e-3
# Counts vary at least as much as Poisson's do. A binary block's dispersion is fixed at 1.
LEAST_DISPERSION = {"gaussian": 1e-8, "counts": 1.0}


@dataclass(frozen=True)
class Block:
    """A block's values, with zero in the holes, and its likelihood.

    `observed` is 1 or 0 for each cell, and `offsets` are the logs of the size factors of counts.
    A natural parameter θ is `level + unit · θ` on the model's scale.
    """

    family: str
    values: Floats
    observed: Floats
    offsets: Floats | float = 0.0
    level: Floats | float = 0.0
    unit: float = 1.0

    def moments(self, natural: Floats) -> tuple[Floats, Floats | float]:
        """Return the means and the variance function."""
        if self.family == "binary":
            return (p := expit(natural)), p * (1 - p) + 1e-9
        if self.family == "counts":
            rates = np.exp(np.clip(natural + self.offsets, -LARGEST_LOG, LARGEST_LOG))
            return rates, rates
        return natural, 1.0

    def linearized(self, natural: Floats) -> tuple[Floats, Floats]:
        """Return the weights, and the weighted response, of a step of IRLS."""
        if self.family == "gaussian":
            return self.observed, self.values
        means, variances = self.moments(natural)
        residuals = self.values - means
        weights = self.observed * np.maximum(variances, np.abs(residuals) / LONGEST_STEP)
        return weights, weights * natural + self.observed * residuals

    def deviance(self, natural: Floats) -> float:
        """Return twice the log-likelihood that is lost against a perfect fit."""
        means, values = self.moments(natural)[0], self.values
        if self.family == "binary":
            cells = 2 * (np.logaddexp(0, natural) - values * natural)
        elif self.family == "counts":
            cells = 2 * (xlogy(values, values / means) - values + means)
        else:
            cells = (values - means) ** 2
        return float(np.vdot(self.observed, cells))

    def dispersion(self, deviance: float) -> float:
        """Return the factor by which the variance exceeds the variance function."""
        least = LEAST_DISPERSION.get(self.family)
        return 1.0 if least is None else max(deviance / max(self.observed.sum(), 1), least)

    def intercepts(self) -> Floats:
        """Return each feature's natural parameter in a model with no components."""
        sums = self.values.sum(axis=1) + 0.5
        if self.family == "binary":
            return np.asarray(logit(sums / (self.observed.sum(axis=1) + 1)))
        if self.family == "counts":
            return np.asarray(np.log(sums / np.maximum(self.observed @ np.exp(self.offsets), 1e-9)))
        return np.zeros(len(sums))


@dataclass(frozen=True)
class State:
    """A block's natural parameters are coefficients @ [1, its scores]. `loss` is −2 log L."""

    ranks: Sequence[int]
    scores: Floats
    naturals: list[Floats]
    coefficients: list[Floats]
    dispersions: list[float]
    loss: float = np.inf


def irls_step(blocks: Sequence[Block], state: State) -> State:
    """Take one step for all the coefficients, and then one for all the scores."""
    components, coefficients = regressions.block_components(state.ranks), []
    scores = state.scores / np.sqrt(np.mean(state.scores**2, axis=1, keepdims=True) + 1e-300)
    equations = regressions.ScoreEquations(len(scores), scores.shape[1], SCORE_RIDGE)
    for i, (block, rows) in enumerate(zip(blocks, components, strict=True)):
        weights, response = block.linearized(state.naturals[i])
        design = np.vstack([np.ones(scores.shape[1]), scores[rows]])
        ridge = state.dispersions[i] * np.diag([MEAN_RIDGE, *[LOADING_RIDGE] * len(rows)])
        grams = regressions.weighted_grams(weights, design) + ridge
        coefficients.append(regressions.solve_each(grams, response @ design.T))
        if block.family != "gaussian":
            weights, response = block.linearized(coefficients[i] @ design)
        equations.add(rows, weights, response, coefficients[i], np.sqrt(state.dispersions[i]))
    scores = regressions.solve_each(equations.matrices, equations.right_sides).T
    naturals, dispersions, loss = [], [], 0.0
    for block, rows, fitted in zip(blocks, components, coefficients, strict=True):
        naturals.append(fitted[:, :1] + fitted[:, 1:] @ scores[rows])
        deviance = block.deviance(naturals[-1])
        dispersions.append(dispersion := block.dispersion(deviance))
        loss += deviance / dispersion + block.observed.sum() * np.log(dispersion)
    return State(state.ranks, scores, naturals, coefficients, dispersions, loss)
