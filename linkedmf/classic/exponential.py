"""Blocks from exponential families, and their low-rank fit by alternating IRLS."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linkedmf.classic.regressions import grams, places, solved
from linkedmf.core.preprocess.logistic import probabilities
from linkedmf.linalg.arrays import Floats

LONGEST_STEP, LARGEST_LOG = 4.0, 40.0  # of a natural parameter
# Scores have a mean square of 1. These ridges keep finite what the likelihood leaves open.
SCORE_RIDGE, LOADING_RIDGE, MEAN_RIDGE = 0.1, 0.1, 1e-3
LEAST_DISPERSION = 1e-8


@dataclass(frozen=True)
class Observed:
    """A block's values, with zero in the holes, and for counts the logs of its size factors."""

    family: str
    values: Floats
    seen: Floats
    offsets: Floats | float = 0.0

    def expected(self, natural: Floats) -> tuple[Floats, Floats | float]:
        """Return the means and the variance function."""
        if self.family == "binary":
            return (p := probabilities(natural)), p * (1 - p) + 1e-9
        if self.family == "counts":
            return (
                rates := np.exp(np.clip(natural + self.offsets, -LARGEST_LOG, LARGEST_LOG))
            ), rates
        return natural, 1.0

    def working(self, natural: Floats) -> tuple[Floats, Floats]:
        """Return the weights, and the weighted response, of a step of IRLS."""
        if self.family == "gaussian":
            return self.seen, self.values
        means, variances = self.expected(natural)
        gaps = self.values - means
        weights = self.seen * np.maximum(variances, np.abs(gaps) / LONGEST_STEP)
        return weights, weights * natural + self.seen * gaps

    def deviance(self, natural: Floats) -> float:
        """Return twice the log-likelihood that is lost against a perfect fit."""
        means, values = self.expected(natural)[0], self.values
        if self.family == "binary":
            return float(2 * np.vdot(self.seen, np.logaddexp(0, natural) - values * natural))
        if self.family == "counts":
            return float(
                2
                * np.vdot(
                    self.seen, values * np.log(np.maximum(values, 1e-300) / means) - values + means
                )
            )
        gaps = (values - means) * self.seen
        return float(np.vdot(gaps, gaps))

    def dispersion(self, deviance: float) -> float:
        """Return the scale of the variance: free if Gaussian, and for counts at least Poisson's."""
        least = {"gaussian": LEAST_DISPERSION, "counts": 1.0}.get(self.family)
        return 1.0 if least is None else max(deviance / max(self.seen.sum(), 1), least)

    def start(self) -> Floats:
        """Return each feature's natural parameter with no structure."""
        sums = self.values.sum(axis=1) + 0.5
        if self.family == "binary":
            return np.asarray(np.log(sums / (self.seen.sum(axis=1) + 1 - sums)))
        if self.family == "counts":
            return np.asarray(np.log(sums / np.maximum(self.seen @ np.exp(self.offsets), 1e-9)))
        return np.zeros(len(sums))


@dataclass(frozen=True)
class State:
    """Natural parameters = loadings @ [1, a block's scores]. `loss` is −2 log-likelihood."""

    ranks: Sequence[int]
    scores: Floats
    naturals: list[Floats]
    loadings: list[Floats]
    dispersions: list[float]
    loss: float = np.inf


def improved(blocks: Sequence[Observed], state: State) -> State:
    """Take one step of IRLS for all the loadings, and one for all the scores."""
    inside, (total, samples) = places(state.ranks), state.scores.shape
    scores = state.scores / np.sqrt(np.mean(state.scores**2, axis=1, keepdims=True) + 1e-300)
    systems = np.tile(SCORE_RIDGE * np.eye(total), (samples, 1, 1))
    pulls = np.zeros((samples, total))
    loadings = []
    for block, at, natural, scale in zip(
        blocks, inside, state.naturals, state.dispersions, strict=True
    ):
        weights, response = block.working(natural)
        design = np.vstack([np.ones(samples), scores[at]])
        ridge = scale * np.diag([MEAN_RIDGE, *[LOADING_RIDGE] * len(at)])
        loadings.append(own := solved(grams(weights, design) + ridge, response @ design.T))
        if block.family != "gaussian":
            weights, response = block.working(own @ design)
        systems[np.ix_(np.arange(samples), at, at)] += grams(weights.T, own[:, 1:].T) / scale
        pulls[:, at] += (response.T @ own[:, 1:] - weights.T @ (own[:, 1:] * own[:, :1])) / scale
    scores = solved(systems, pulls).T
    naturals = [
        own[:, :1] + own[:, 1:] @ scores[at] for own, at in zip(loadings, inside, strict=True)
    ]
    deviances = list(map(Observed.deviance, blocks, naturals))
    scales = list(map(Observed.dispersion, blocks, deviances))
    loss = sum(
        d / s + b.seen.sum() * np.log(s) for b, d, s in zip(blocks, deviances, scales, strict=True)
    )
    return State(state.ranks, scores, naturals, loadings, scales, loss)
