"""The bi-factor model: one general factor, and one for each row set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linkedmf.classic.common import regressions
from linkedmf.classic.common.problem import Problem, linked_side
from linkedmf.classic.common.spectra import leading, project_out
from linkedmf.core.errors import check_choice
from linkedmf.core.memory import check_dense
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.model import Model
from linkedmf.core.result.projection import Penalty
from linkedmf.core.result.solution import Convergence, Solution
from linkedmf.linalg.arrays import Floats

MOST_CYCLES, TOLERANCE = 2000, 1e-7  # the gain in log-likelihood, for each observation
LEAST_NOISE = 0.005  # of a feature's variance, as in R's factanal
BYTES_PER_CELL = 32  # four copies of the grid


def bifactor(
    data: Any, *, prune: bool = True, family: Any = "auto", variable: Any = None, seed: int = 0
) -> Decomposition:
    """Fit uncorrelated factors and a noise level for each feature, by maximum likelihood.

    The blocks share their samples, and holes may lie anywhere. Scores are posterior means.

    Parameters
    ----------
    data : LinkedMatrices, DataFrame, ndarray, AnnData or MuData
        The grid, as (features, samples).
    prune : bool, default True
        Whether to drop the factors that BIC does not support.
    family : str or dict, default "auto"
        "gaussian", "counts", "intensity" or "binary", or a dict of those by row set. "auto"
        guesses each from its values.
    variable : int or dict, optional
        Keep only this many of each row set's features, or of the row sets that a dict names: those
        that vary most. By default all are kept.
    seed : int, default 0
        Only recorded: the fit draws no random numbers.

    Returns
    -------
    Decomposition
        Modules of rank 1: the general factor, and then one for each row set, unless pruned.

    References
    ----------
    Holzinger, K. J. and Swineford, F. (1937). Psychometrika, 2(1), 41-54.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> study = lmf.simulate([60, 40], 200, rank=[1, 1, 0], strength=4)
    >>> [module.row_sets for module in lmf.bifactor(study.data).modules]
    [(0, 1), (0,)]
    """
    check_choice("prune", prune, (True, False))
    problem = Problem.of("Bi-factor", data, family, variable, True, seed)
    linked_side(grid := problem.grid, "The bi-factor model", horizontal=False)
    check_dense(grid.shape, BYTES_PER_CELL)
    blocks = [_standardized(grid.block(i, 0)) for i in range(len(grid.row_sets))]
    best = _em(blocks, [1] * (1 + len(blocks)))
    while prune and any(best.ranks):
        fewer = ([*best.ranks[:k], 0, *best.ranks[k + 1 :]] for k, r in enumerate(best.ranks) if r)
        pruned = min((_em(blocks, ranks) for ranks in fewer), key=lambda fit: fit.bic)
        if pruned.bic >= best.bic:
            break
        best = pruned
    loadings, means, noise_sd = [], [], []
    for block, (coefficients, sd) in zip(blocks, best.parameters, strict=True):
        loadings.append(coefficients[:, 1:] / sd[:, None])
        means.append((block.means + block.sd * coefficients[:, 0])[None])
        noise_sd.append((block.sd * sd)[None])
    modules = regressions.joint_and_individual(loadings, best.scores, best.ranks)
    priors = dict.fromkeys(modules, Penalty(np.ones(1)))  # each factor is standard normal
    model = Model(modules, means, noise_sd, [grid.shape[1]], means, priors)
    return problem.result(Solution(model, best.convergence), prune=prune)


@dataclass(frozen=True)
class _Block:
    """Standardised values, with zero in the holes. A constant feature counts as all holes."""

    values: Floats
    observed: Floats
    means: Floats
    sd: Floats


@dataclass(frozen=True)
class _Fit:
    ranks: Sequence[int]
    parameters: list[tuple[Floats, Floats]]  # each block's coefficients and noise sd
    scores: Floats
    bic: float
    convergence: Convergence


def _standardized(values: Floats) -> _Block:
    means = regressions.observed_means(values)
    sd = np.sqrt(regressions.observed_means((centered := values - means[:, None]) ** 2))
    varies = sd > 1e-12 * np.abs(means)
    sd, observed = np.where(varies, sd, sd.max() or 1.0), ~np.isnan(values) & varies[:, None]
    return _Block(np.where(observed, centered / sd[:, None], 0), observed.astype(float), means, sd)


def _em(blocks: Sequence[_Block], ranks: Sequence[int]) -> _Fit:
    """Run parameter-expanded EM from the leading singular vectors. Each rank is 0 or 1."""
    samples, observations = blocks[0].values.shape[1], sum(b.observed.sum() for b in blocks)
    components = regressions.block_components(ranks)
    general = leading(np.vstack([block.values for block in blocks]), ranks[0])
    scores = np.zeros((sum(ranks), samples))
    scores[: len(general)] = general * samples**0.5
    for block, rows in zip(blocks, components, strict=True):
        specific = leading(project_out(block.values, general), len(rows) - ranks[0])
        scores[rows[ranks[0] :][: len(specific)]] = specific * samples**0.5
    covariances = np.tile(1e-3 * np.eye(len(scores)), (samples, 1, 1))  # of each sample's scores
    likelihood, gain, cycles = -np.inf, np.inf, 0
    while gain >= TOLERANCE and cycles < MOST_CYCLES:
        scores, covariances = _normalized(scores, covariances, ranks)
        posterior, parameters, loss = regressions.ScoreEquations(len(scores), samples, 1), [], 0.0
        for block, rows in zip(blocks, components, strict=True):
            coefficients, sd = _maximize(block, scores[rows], covariances[:, rows[:, None], rows])
            parameters.append((coefficients, sd))
            posterior.add(rows, block.observed, block.values, coefficients, sd[:, None])
            counts = block.observed.sum(axis=1)
            loss += counts @ (2 * np.log(sd) + (1 + coefficients[:, 0] ** 2) / sd**2)
        covariances = np.asarray(np.linalg.inv(posterior.matrices))
        scores = np.einsum("sab,sb->as", covariances, posterior.right_sides)
        loss += np.linalg.slogdet(posterior.matrices)[1].sum()
        before, likelihood = likelihood, (np.vdot(scores.T, posterior.right_sides) - loss) / 2
        cycles, gain = cycles + 1, (likelihood - before) / max(observations, 1)
    loadings = sum(coefficients[:, 1:].size for coefficients, _ in parameters)
    bic = loadings * np.log(samples) - 2 * likelihood
    return _Fit(ranks, parameters, scores, bic, Convergence(gain < TOLERANCE, cycles, gain))


def _maximize(block: _Block, scores: Floats, covariances: Floats) -> tuple[Floats, Floats]:
    """Take the M step: return each feature's mean and loadings, and its noise sd."""
    design, counts = np.vstack([np.ones(scores.shape[1]), scores]), block.observed.sum(axis=1)
    grams = regressions.weighted_grams(block.observed, design) + 1e-9 * np.eye(len(design))
    grams[:, 1:, 1:] += np.tensordot(block.observed, covariances, 1)
    coefficients = regressions.solve_each(grams, products := block.values @ design.T)
    explained = np.vecdot(coefficients, products) / np.maximum(counts, 1)
    return coefficients, np.sqrt(np.maximum(1 - explained, LEAST_NOISE))


def _normalized(scores: Floats, covariances: Floats, ranks: Sequence[int]) -> tuple[Floats, Floats]:
    """Give the factors mean 0, variance 1 and no correlation with the general one."""
    scores = scores - scores.mean(axis=1, keepdims=True)
    moments = scores @ scores.T / scores.shape[1] + covariances.mean(axis=0)
    transform = np.eye(len(scores))
    if ranks[0]:
        transform[1:, 0] = -moments[1:, 0] / moments[0, 0]
    transform /= np.sqrt(np.diagonal(transform @ moments @ transform.T))[:, None]
    return transform @ scores, transform @ covariances @ transform.T
