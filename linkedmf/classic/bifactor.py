"""The bi-factor model: one general factor, and one for each row set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linkedmf.classic.entry import linked_side, run_method
from linkedmf.classic.regressions import grams, joint_and_individual, places, solved
from linkedmf.classic.spectra import leading, outside
from linkedmf.core.errors import check_choice
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.memory import check_dense
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.model import Model
from linkedmf.core.result.projection import Penalty
from linkedmf.core.result.solution import Convergence, Solution
from linkedmf.linalg.arrays import Floats

MOST_CYCLES, SETTLED = 2000, 1e-7  # the gain in log-likelihood, for each observation
LEAST_NOISE = 0.005  # of a feature's variance, as in R's factanal


def bifactor(
    data: Any, *, prune: bool = True, family: Any = "auto", variable: Any = None, seed: int = 0
) -> Decomposition:
    """Fit uncorrelated factors and a noise level for each feature, by maximum likelihood.

    Scores are posterior means. Holes may lie anywhere.

    Parameters
    ----------
    data, family, variable, seed
        As in `ev_bidifac`. The blocks share their samples.
    prune
        Whether to drop the factors that BIC does not support.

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

    def solve(grid: LinkedMatrices) -> Solution:
        linked_side(grid, "The bi-factor model", horizontal=False)
        check_dense(grid.shape, 32)
        blocks = [_Block.of(grid.block(i, 0)) for i in range(len(grid.row_sets))]
        best = _fit(blocks, [1] * (1 + len(blocks)))
        while prune and any(best.ranks):
            fewer = (
                [rank * (k != at) for k, rank in enumerate(best.ranks)]
                for at in np.flatnonzero(best.ranks)
            )
            if (
                other := min((_fit(blocks, own) for own in fewer), key=lambda own: own.bic)
            ).bic >= best.bic:
                break
            best = other
        loadings = [
            own[:, 1:] / np.sqrt(noise)[:, None]
            for own, noise in zip(best.loadings, best.noise, strict=True)
        ]
        modules = joint_and_individual(loadings, best.scores, best.ranks, tidy=False)
        modules = {support: own for support, own in modules.items() if own[0].any()}
        means = [
            (b.means + b.sd * own[:, 0])[None] for b, own in zip(blocks, best.loadings, strict=True)
        ]
        noise_sd = [
            (b.sd * np.sqrt(noise))[None] for b, noise in zip(blocks, best.noise, strict=True)
        ]
        model = Model(
            modules,
            means,
            noise_sd,
            [grid.shape[1]],
            means,
            dict.fromkeys(modules, Penalty(np.ones(1))),
        )
        return Solution(model, best.convergence)

    settings = {"prune": prune, "center": True, "seed": seed}
    return run_method(data, "Bi-factor", solve, settings, family, variable)


@dataclass(frozen=True)
class _Block:
    """Standardised values, with zero in the holes. A feature that does not vary is all holes."""

    values: Floats
    seen: Floats
    means: Floats
    sd: Floats

    @classmethod
    def of(cls, given: Floats) -> "_Block":
        seen = ~np.isnan(given)
        counts = np.maximum(seen.sum(axis=1), 1)
        means = np.nansum(given, axis=1, dtype=float) / counts
        values = np.nan_to_num(given - means[:, None])
        sd = np.sqrt(np.vecdot(values, values) / counts)
        varies = sd > 1e-12 * np.abs(means)
        sd = np.where(varies, sd, sd.max() or 1.0)
        return cls(
            values * (varies / sd)[:, None], (seen & varies[:, None]).astype(float), means, sd
        )


@dataclass(frozen=True)
class _Fit:
    ranks: Sequence[int]
    loadings: list[Floats]  # with the means first
    noise: list[Floats]
    scores: Floats
    bic: float
    convergence: Convergence


def _fit(blocks: Sequence[_Block], ranks: Sequence[int]) -> _Fit:
    """Run EM, with the factors' covariance as an expanded parameter, which speeds it."""
    inside, samples, total = places(ranks), blocks[0].values.shape[1], sum(ranks)
    general = leading(np.vstack([own.values for own in blocks]), ranks[0])
    starts = [
        general,
        *(leading(outside(b.values, general), r) for b, r in zip(blocks, ranks[1:], strict=True)),
    ]
    scores = (
        np.vstack(
            [np.pad(own, ((0, r - len(own)), (0, 0))) for own, r in zip(starts, ranks, strict=True)]
        )
        * samples**0.5
    )
    doubts = np.tile(1e-3 * np.eye(total), (samples, 1, 1))
    likelihood = -np.inf
    cells = sum(b.seen.sum() for b in blocks)
    for cycle in range(1, MOST_CYCLES + 1):  # noqa: B007
        scores, doubts = _reduced(scores, doubts, ranks)
        loadings, noise = map(
            list,
            zip(
                *(
                    _loadings(b, scores[at], doubts[:, at][:, :, at])
                    for b, at in zip(blocks, inside, strict=True)
                ),
                strict=True,
            ),
        )
        precisions = np.tile(np.eye(total), (samples, 1, 1))
        pulls = np.zeros((samples, total))
        energy = 0.0
        for block, at, own, variances in zip(blocks, inside, loadings, noise, strict=True):
            weighted = own / variances[:, None]
            precisions[np.ix_(np.arange(samples), at, at)] += grams(
                block.seen.T, (own[:, 1:] / np.sqrt(variances)[:, None]).T
            )
            pulls[:, at] += block.values.T @ weighted[:, 1:] - block.seen.T @ (
                weighted[:, 1:] * own[:, :1]
            )
            energy += block.seen.sum(axis=1) @ (
                np.log(variances) + (1 + own[:, 0] ** 2) / variances
            )
        doubts = np.asarray(np.linalg.inv(precisions))
        scores = np.einsum("sab,sb->as", doubts, pulls)
        before = likelihood
        likelihood = (
            -(energy + np.linalg.slogdet(precisions)[1].sum() - np.vdot(scores.T, pulls)) / 2
        )
        if (gain := (likelihood - before) / max(cells, 1)) < SETTLED:
            break
    parameters = sum(own[:, 1:].size for own in loadings)
    return _Fit(
        ranks,
        loadings,
        noise,
        scores,
        parameters * np.log(samples) - 2 * likelihood,
        Convergence(gain < SETTLED, cycle, gain),
    )


def _loadings(block: _Block, scores: Floats, doubts: Floats) -> tuple[Floats, Floats]:
    """Return each feature's mean and loadings, and its noise variance."""
    design, counts = np.vstack([np.ones(scores.shape[1]), scores]), block.seen.sum(axis=1)
    systems, pulls = grams(block.seen, design) + 1e-9 * np.eye(len(design)), block.values @ design.T
    systems[:, 1:, 1:] += np.tensordot(block.seen, doubts, 1)
    found = solved(systems, pulls)
    return found, np.maximum(1 - np.vecdot(found, pulls) / np.maximum(counts, 1), LEAST_NOISE)


def _reduced(scores: Floats, doubts: Floats, ranks: Sequence[int]) -> tuple[Floats, Floats]:
    """Give the factors mean 0 and variance 1, with each one's part in the general one taken out."""
    scores = scores - scores.mean(axis=1, keepdims=True)
    moments, turn = scores @ scores.T / scores.shape[1] + doubts.mean(axis=0), np.eye(len(scores))
    if ranks[0]:
        turn[1:, 0] = -moments[1:, 0] / moments[0, 0]
    turn /= np.sqrt(np.diagonal(turn @ moments @ turn.T))[:, None]
    return turn @ scores, turn @ doubts @ turn.T
