"""AJIVE: joint and individual variation, from the angles between the blocks' score spaces."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag, eigh

from linkedmf.classic.common.one_way import Blocks, Refit, Scores, solve_one_way
from linkedmf.classic.common.problem import Problem, check_ranks
from linkedmf.classic.common.spectra import evb_rank, leading, project_out, right_axes
from linkedmf.core.errors import check_count
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import Center
from linkedmf.linalg.arrays import Floats, spans

WEDIN_QUANTILE, RANDOM_QUANTILE = 0.05, 0.95  # those of Feng et al.


def ajive(
    data: Any,
    *,
    signal_ranks: int | Sequence[int] | None = None,
    joint_rank: int | None = None,
    draws: int = 200,
    center: Center = True,
    family: Any = "auto",
    variable: Any = None,
    seed: int = 0,
) -> Decomposition:
    """Take as joint the directions that lie in every block's signal space, within its error.

    The blocks share their samples, or their features.

    Parameters
    ----------
    data : LinkedMatrices, DataFrame, ndarray, AnnData or MuData
        The grid, as (features, samples).
    signal_ranks : int or list of int, optional
        Each block's rank, joint and individual together. By default it is EVB's.
    joint_rank : int, optional
        By default, the number of directions that pass both the Wedin bound and that of random
        directions. One that is under some block's threshold there is dropped in any case.
    draws : int, default 200
        The number of random draws behind each of the two bounds, at least 20.
    center : {True, False, "global"}, default True
        True removes each feature's mean in each column set, "global" one mean for each feature,
        and False none.
    family : str or dict, default "auto"
        "gaussian", "counts", "intensity" or "binary", or a dict of those by row set. "auto"
        guesses each from its values.
    variable : int or dict, optional
        Keep only this many of each row set's features, or of the row sets that a dict names: those
        that vary most. By default all are kept.
    seed : int, default 0
        Seeds the draws, and the noise that stands in the holes while the ranks are chosen.

    Returns
    -------
    Decomposition
        The joint module and then the individual ones, without those of rank zero.

    References
    ----------
    Feng, Q., Jiang, M., Hannig, J. and Marron, J. S. (2018). Journal of Multivariate Analysis,
    166, 241-265.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> [module.rank for module in lmf.ajive(lmf.simulate([200, 150], 80, rank=1).data).modules]
    [1, 1, 1]
    """
    check_count("draws", draws, 20)
    problem = Problem.of("AJIVE", data, family, variable, center, seed)
    solution = solve_one_way(problem, partial(_decompose, signal_ranks, joint_rank, draws))
    return problem.result(solution, signal_ranks=signal_ranks, joint_rank=joint_rank, draws=draws)


def _decompose(
    signal_ranks: Any, joint_rank: int | None, draws: int, blocks: Blocks, rng: np.random.Generator
) -> tuple[Scores, Refit]:
    spectra, bases = zip(*map(right_axes, blocks), strict=True)
    shapes = [block.shape for block in blocks]
    ranks = check_ranks("signal_ranks", signal_ranks, list(map(len, spectra)))
    ranks = ranks or list(map(evb_rank, map(np.square, spectra), shapes))
    overlaps, joint = right_axes(np.vstack([b[:r] for b, r in zip(bases, ranks, strict=True)]))
    if check_ranks("joint_rank", joint_rank, [min(ranks)]) or not min(ranks):
        joint = joint[: joint_rank or 0]
    else:
        sines = sum(map(partial(_wedin_sines, draws=draws, rng=rng), shapes, spectra, ranks))
        wedin_bound = np.quantile(len(blocks) - sines, WEDIN_QUANTILE)
        random_bound = _random_bound(joint.shape[1], ranks, draws, rng)
        joint = joint[overlaps**2 > max(wedin_bound, random_bound)]
    thresholds = list(map(_threshold, spectra, ranks))
    for block, threshold in zip(blocks, thresholds, strict=True):
        joint = joint[np.linalg.norm(joint @ block.T, axis=1) >= threshold]
    scores = {tuple(range(len(blocks))): joint}
    for i, block in enumerate(blocks):
        values, axes = right_axes(project_out(block, joint))
        scores[i,] = axes[values > thresholds[i]]
    return scores, partial(_refit, ranks)


def _threshold(values: Floats, rank: int) -> float:
    """Return the point halfway between the last singular value of the signal and the next."""
    return float(np.append(values, 0)[rank - 1 : rank + 1].mean()) if rank else np.inf


def _refit(ranks: Sequence[int], blocks: Blocks, scores: Scores) -> Scores:
    all_blocks = tuple(range(len(blocks)))
    joint = leading(np.vstack(list(map(leading, blocks, ranks))), len(scores[all_blocks]))
    individual = {(i,): leading(project_out(blocks[i], joint), len(scores[i,])) for i in all_blocks}
    return {all_blocks: joint} | individual


def _wedin_sines(
    shape: tuple[int, ...], values: Floats, rank: int, draws: int, rng: np.random.Generator
) -> Floats:
    """Draw the squared sine of the angle between a block's signal space and the true one.

    The noise is measured on random directions outside the signal. In the basis of the block's
    singular vectors that needs only the remaining singular values, and no product with the block.
    """
    tail, norms = values[rank:, None], np.zeros(draws)
    for size in shape if len(tail) else ():
        width = min(rank, size - rank)
        for draw in range(draws):
            directions = rng.standard_normal((len(tail), width))
            metric = directions.T @ directions + _wishart(size - len(values), width, rng)
            noise = directions * tail
            norms[draw] = max(norms[draw], _largest_eigenvalue(noise.T @ noise, metric))
    return np.asarray(np.minimum(norms / values[rank - 1] ** 2, 1))


def _random_bound(size: int, ranks: Sequence[int], draws: int, rng: np.random.Generator) -> float:
    """Return the 95% point of the top squared singular value of stacked random subspaces."""
    grams = (_wishart(size, sum(ranks), rng) for _ in range(draws))
    tops = [_largest_eigenvalue(g, block_diag(*(g[s, s] for s in spans(ranks)))) for g in grams]
    return float(np.quantile(tops, RANDOM_QUANTILE))


def _wishart(rows: int, width: int, rng: np.random.Generator) -> Floats:
    """Draw the Gram matrix of a normal matrix, by Bartlett's decomposition."""
    root = np.triu(rng.standard_normal((min(rows, width), width)), 1)
    root[np.diag_indices(len(root))] = np.sqrt(rng.chisquare(rows - np.arange(len(root))))
    return np.asarray(root.T @ root)


def _largest_eigenvalue(gram: Floats, metric: Floats) -> float:
    return float(eigh(gram, metric, eigvals_only=True, subset_by_index=[len(gram) - 1] * 2)[0])
