"""JIVE: joint and individual variation explained."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.special import stdtrit

from linkedmf.classic.common.one_way import Blocks, Refit, Scores, solve_one_way
from linkedmf.classic.common.problem import Problem, paired_ranks
from linkedmf.classic.common.spectra import (
    compressed,
    improved_axes,
    leading,
    project_out,
    squared_values,
)
from linkedmf.core.errors import check_choice, check_count
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import Center
from linkedmf.core.seeds import generator
from linkedmf.linalg.arrays import Floats, spans

CONFIDENCE, MOST_ROUNDS = 0.95, 10  # of the permutation tests, as in r.jive
MOST_CYCLES, REFIT_CYCLES = 1000, 3
TOLERANCE = 1e-5  # the sine of the angle by which a cycle moves the scores
# The scores move far at first: the first cycle takes five steps, and each later one a step fewer.
EARLY_STEPS = 5
SPARES = 4  # extra directions in the subspace iteration, so that one step a cycle is enough


def jive(
    data: Any,
    *,
    joint_rank: int | None = None,
    individual_ranks: int | Sequence[int] | None = None,
    orthogonal: bool = True,
    permutations: int = 20,
    center: Center = True,
    family: Any = "auto",
    variable: Any = None,
    seed: int = 0,
) -> Decomposition:
    """Split blocks into one joint module, and an individual one for each.

    The blocks share their samples, or their features. Each is first scaled to the same norm.

    Parameters
    ----------
    data : LinkedMatrices, DataFrame, ndarray, AnnData or MuData
        The grid, as (features, samples).
    joint_rank : int, optional
        The rank of the joint module. Give it with `individual_ranks`, or leave both to
        permutation tests at the 5% level.
    individual_ranks : int or list of int, optional
        The rank of every block's individual module, or one rank for each block.
    orthogonal : bool, default True
        Whether the blocks' individual scores are orthogonal to each other, as by default in
        r.jive. They always are to the joint scores.
    permutations : int, default 20
        The number for each test, at least 5. Its limit comes from their mean and sd, so few are
        needed.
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
        Seeds the permutations, and the noise that stands in the holes while the ranks are chosen.

    Returns
    -------
    Decomposition
        The joint module and then the individual ones, without those of rank zero.

    References
    ----------
    Lock, E. F., Hoadley, K. A., Marron, J. S. and Nobel, A. B. (2013). Annals of Applied
    Statistics, 7(1), 523-542.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> study = lmf.simulate([200, 200], 80, rank=1, strength=4, seed=1)
    >>> [module.rank for module in lmf.jive(study.data).modules]
    [1, 1, 1]
    """
    check_choice("orthogonal", orthogonal, (True, False))
    check_count("permutations", permutations, 5)
    problem = Problem.of("JIVE", data, family, variable, center, seed)

    def decompose(blocks: Blocks, rng: np.random.Generator) -> tuple[Scores, Refit]:
        roots, limits = list(map(compressed, blocks)), [min(block.shape) for block in blocks]
        refit = partial(_alternate, orthogonal=orthogonal, cycles=REFIT_CYCLES)
        if ranks := paired_ranks(joint_rank, individual_ranks, limits):
            return _fit(roots, ranks, orthogonal), refit
        test = partial(_significant_rank, count=permutations, seed=int(rng.integers(2**32)))
        return _fit_by_tests(blocks, roots, orthogonal, test), refit

    return problem.result(
        solve_one_way(problem, decompose),
        joint_rank=joint_rank,
        individual_ranks=individual_ranks,
        orthogonal=orthogonal,
        permutations=permutations,
    )


def _fit_by_tests(
    blocks: Blocks, roots: Blocks, orthogonal: bool, test: Callable[[Blocks], int]
) -> Scores:
    """Test each kind of structure in the data less the other, and refit, until ranks repeat."""
    all_blocks, ranks = tuple(range(len(blocks))), [0] * (1 + len(blocks))
    scores, tried = _fit(roots, ranks, orthogonal), [ranks]
    for later_round in range(MOST_ROUNDS):
        joint = _joint_rank([project_out(roots[i], scores[i,]) for i in all_blocks], test)
        individual = ranks[1:]
        if not later_round or ranks[0]:
            individual = [test([project_out(block, scores[all_blocks])]) for block in blocks]
        if not later_round:  # with no joint scores yet, those tests counted the joint rank too
            individual = [max(rank - joint, 0) for rank in individual]
        if (ranks := [max(joint, ranks[0]), *individual]) in tried:
            break
        tried.append(ranks)
        scores = _fit(roots, ranks, orthogonal)
    return scores


def _joint_rank(blocks: Blocks, test: Callable[[Blocks], int]) -> int:
    """Count the joint components, each of which must also pass with the earlier ones removed.

    Permuting splits a joint component in two. That shifts the later singular values, and would let
    individual components pass.
    """
    most = test(blocks)
    axes = leading(np.vstack(blocks), most)
    failing = (k for k in range(1, most) if not test([project_out(b, axes[:k]) for b in blocks]))
    return next(failing, most)


def _significant_rank(blocks: Blocks, count: int, seed: int) -> int:
    """Count the leading singular values that pass Student's 95% limit for permuted data.

    Several blocks each have their columns permuted whole, which tests for joint structure. One
    block has each row permuted separately, which tests for any structure. Every test starts from
    the same seed, so that chance cannot keep the ranks moving between rounds.
    """
    rng, blocks = generator(seed), [block.astype(np.float32) for block in blocks]
    permute: Any = rng.permutation if len(blocks) > 1 else rng.permuted
    permuted = (np.vstack([permute(block, axis=1) for block in blocks]) for _ in range(count))
    values = np.sqrt(squared_values(np.vstack(blocks)))
    null = np.sqrt(list(map(squared_values, permuted)))
    margin = stdtrit(count - 1, CONFIDENCE) * np.sqrt(1 + 1 / count) * null.std(axis=0, ddof=1)
    rounding = 1e-3 * values[:1]  # of a singular value from a single-precision Gram matrix
    return int(np.logical_and.accumulate(values > null.mean(axis=0) + margin + rounding).sum())


def _fit(roots: Blocks, ranks: Sequence[int], orthogonal: bool) -> Scores:
    """Fit given ranks from r.jive's start: with orthogonal scores the result depends on it.

    Its first round spends one joint component on a constant, which centred blocks lack.
    """
    all_blocks = tuple(range(len(roots)))
    joint = leading(np.vstack(roots), max(ranks[0] - 1, 0))
    individual = [leading(project_out(roots[i], joint), ranks[1 + i]) for i in all_blocks]
    signals = [(root @ axes.T) @ axes for root, axes in zip(roots, individual, strict=True)]
    for i, other in itertools.permutations(all_blocks, 2) if orthogonal else ():
        signals[i] = project_out(signals[i], individual[other])
    scores = {all_blocks: leading(np.vstack(roots) - np.vstack(signals), ranks[0])}
    scores |= {(i,): leading(signals[i], len(individual[i])) for i in all_blocks}
    for i, root in enumerate(roots):
        residual = reduce(project_out, _removed(scores, (i,), i, orthogonal), root)
        scores[i,] = leading(residual, len(individual[i]))
    return _alternate(roots, scores, orthogonal=orthogonal, cycles=MOST_CYCLES, steps=EARLY_STEPS)


def _removed(scores: Scores, sets: tuple[int, ...], i: int, orthogonal: bool) -> list[Floats]:
    """Return the scores to project out of block i, in order, to update the module on `sets`."""
    if len(sets) > 1:
        return [scores[i,]]
    return [axes for key, axes in scores.items() if len(key) > 1 or (orthogonal and key != sets)]


def _alternate(
    blocks: Blocks, scores: Scores, *, orthogonal: bool, cycles: int, steps: int = 1
) -> Scores:
    """Update the joint scores, then each block's individual ones, by subspace iteration."""
    scores = dict(scores)
    spares = dict.fromkeys(scores, generator(0).standard_normal((SPARES, blocks[0].shape[1])))
    for _ in range(cycles):
        change = 0.0
        for sets, before in scores.items():
            if len(before):
                parts = [(blocks[i], _removed(scores, sets, i, orthogonal)) for i in sets]
                maps = partial(_forth, parts), partial(_back, parts)
                axes = improved_axes(np.vstack([before, spares[sets]]), *maps, steps)
                scores[sets], spares[sets] = axes[: len(before)], axes[len(before) :]
                change = max(change, float(np.linalg.norm(project_out(scores[sets], before))))
        if change < TOLERANCE:
            break
        steps = max(steps - 1, 1)
    return scores


def _forth(parts: Sequence[tuple[Floats, list[Floats]]], right: Floats) -> Floats:
    """Return right @ Aᵀ, where A stacks some blocks, each with its bases projected out."""
    return np.hstack([reduce(project_out, bases[::-1], right) @ block.T for block, bases in parts])


def _back(parts: Sequence[tuple[Floats, list[Floats]]], left: Floats) -> Floats:
    """Return left @ A, for the A of `_forth`."""
    rows = zip(spans(len(block) for block, _ in parts), parts, strict=True)
    terms = [reduce(project_out, bases, left[:, span] @ block) for span, (block, bases) in rows]
    return np.asarray(np.sum(terms, axis=0))
