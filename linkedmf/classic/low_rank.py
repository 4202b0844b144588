"""One low-rank matrix for the whole grid, or one for each block."""

from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np

from linkedmf.classic.common.problem import Problem, check_ranks
from linkedmf.classic.common.spectra import improved_axes, leading, of_full_rank
from linkedmf.core.errors import InputError, check_choice
from linkedmf.core.grid.presence import COLS, ROWS, Support
from linkedmf.core.memory import check_dense
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import (
    Center,
    Convergence,
    ShrinkageRule,
    Solution,
    SolverOptions,
)
from linkedmf.core.seeds import CELLWISE, generator
from linkedmf.evb.grid_fit import fit_grid
from linkedmf.linalg.arrays import Floats
from linkedmf.linalg.factors import Factors

Shrinkage: TypeAlias = Literal["evb", "soft", "hard"]
ABBREVIATIONS = {"evb": "EB", "soft": "NN", "hard": "HT"}
# Cross-validation hides a tenth of the entries, raises the rank by 15% at a time, and stops after
# three ranks that do not lower the error.
HELD_SHARE, RANK_GROWTH, PATIENCE = 0.1, 1.15, 3
TRIAL_CYCLES, MOST_CYCLES = 8, 500
TOLERANCE = 0.002  # the change of the filled values in a cycle, in noise sd
SPARES = 3  # extra directions in the subspace iteration, so that one step a cycle is enough
DIVERGENCE = 1.1  # a rank is rejected if converging multiplies its held-out error by more
BYTES_PER_CELL = 40  # five copies of the grid


def low_rank(
    data: Any,
    *,
    shrinkage: Shrinkage = "evb",
    joint: bool = True,
    rank: int | None = None,
    center: Center = True,
    family: Any = "auto",
    variable: Any = None,
    seed: int = 0,
) -> Decomposition:
    """Shrink the singular values of the whole grid, or of each block alone.

    Each block is first divided by its noise. Holes are filled with the signal.

    Parameters
    ----------
    data : LinkedMatrices, DataFrame, ndarray, AnnData or MuData
        The grid, as (features, samples).
    shrinkage : {"evb", "soft", "hard"}, default "evb"
        The rule. "evb" is empirical variational Bayes (EB). "soft" subtracts √M + √N, which is a
        nuclear-norm penalty (NN). "hard" keeps the leading values as they are (HT).
    joint : bool, default True
        Whether the grid is one matrix (JOINT), or each block is one (SEP).
    rank : int, optional
        Only for "hard". By default, the rank that best predicts a tenth of the entries from the
        others.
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
        Seeds the starting directions, and the choice of the held-out entries.

    Returns
    -------
    Decomposition
        One module, or one for each block, without those of rank zero.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> fit = lmf.low_rank(lmf.simulate(200, 80, rank=3, missing=0.2).data, shrinkage="hard")
    >>> fit.method, fit.modules[0].rank
    ('HT-JOINT', 3)
    """
    check_choice("shrinkage", shrinkage, ABBREVIATIONS)
    check_choice("joint", joint, (True, False))
    if rank is not None and shrinkage != "hard":
        raise InputError(f"Only shrinkage='hard' takes a rank: {shrinkage!r} finds its own.")
    name = f"{ABBREVIATIONS[shrinkage]}-{'JOINT' if joint else 'SEP'}"
    problem = Problem.of(name, data, family, variable, center, seed)
    grid = problem.grid
    rule = ShrinkageRule.SOFT if shrinkage == "soft" else ShrinkageRule.PUBLISHED
    rows, cols = np.nonzero([[block is not None for block in row] for row in grid.blocks])
    supports = [Support((int(i),), (int(j),)) for i, j in zip(rows, cols, strict=True)]
    supports = [Support.of(rows.tolist(), cols.tolist())] if joint else supports
    solution = fit_grid(grid, SolverOptions(center, "block", rule, tuple(supports)), np)
    if shrinkage == "hard":
        solution = _hard_threshold(problem, solution, supports, rank)
    return problem.result(solution, shrinkage=shrinkage, joint=joint, rank=rank)


def _hard_threshold(
    problem: Problem, evb: Solution, supports: list[Support], rank: int | None
) -> Solution:
    """Keep an EVB fit's means and noise, and replace its modules by truncated SVDs."""
    grid, model, rng = problem.grid, evb.model, generator(problem.seed, CELLWISE)
    check_dense(grid.shape, BYTES_PER_CELL)
    means = np.repeat(np.hstack(model.score_means).T, model.widths, axis=1)
    sd = np.repeat(np.hstack(model.noise_sd).T, model.widths, axis=1)
    standardized, modules, endings = (grid.to_numpy() - means) / sd, {}, []
    for support in supports:
        inside = [axis.within(sets) for axis, sets in zip(grid.axes, support, strict=True)]
        values = standardized[np.ix_(*inside)]
        (chosen,) = check_ranks("rank", rank, [min(values.shape)]) or [_best_rank(values, rng)]
        factors, ending = _truncated_svd(values, chosen, MOST_CYCLES)
        left, right = (np.zeros((len(factors[ROWS]), size)) for size in grid.shape)
        left[:, inside[ROWS]], right[:, inside[COLS]] = factors
        modules[support] = left, right
        endings.append(ending)
    model = replace(model, modules=of_full_rank(modules), means=model.score_means, penalties={})
    return Solution(model, max(endings, key=lambda ending: ending.change), evb.notes)


def _best_rank(values: Floats, rng: np.random.Generator) -> int:
    """Raise the rank until the error on held-out entries has stopped falling."""
    held = (rng.random(values.shape) < HELD_SHARE) & ~np.isnan(values)
    masked = np.where(held, np.nan, values)

    def error(factors: Factors) -> float:
        return float(np.sum((values - factors[ROWS].T @ factors[COLS])[held] ** 2))

    errors, rank, factors = {0: float(np.sum(values[held] ** 2))}, 1, None
    while rank < min(values.shape) and min(errors.values()) in list(errors.values())[-PATIENCE:]:
        factors, _ = _truncated_svd(masked, rank, TRIAL_CYCLES, factors)
        errors[rank] = error(factors)
        rank = max(rank + 1, round(rank * RANK_GROWTH))
    # A rank can do well after a few cycles, and then diverge in the holes as the fit converges.
    best = min(errors, key=errors.__getitem__)
    for rank in sorted((tried for tried in errors if 0 < tried <= best), reverse=True):
        factors, _ = _truncated_svd(masked, rank, MOST_CYCLES)
        if error(factors) <= DIVERGENCE * errors[rank] + TOLERANCE**2 * held.sum():
            return rank
    return 0


def _truncated_svd(
    values: Floats, rank: int, most: int, start: Factors | None = None
) -> tuple[Factors, Convergence]:
    """Alternate a step of subspace iteration with filling the holes, for at `most` cycles."""
    holes, filled = np.flatnonzero(np.isnan(values)), np.nan_to_num(values)
    if start is not None:
        filled.flat[holes] = (start[ROWS].T @ start[COLS]).flat[holes]
    axes = leading(filled, rank + SPARES)
    cycles, change = 0, np.inf if len(holes) and rank else 0.0
    while change > TOLERANCE and cycles < most:
        fill = ((filled @ axes[:rank].T) @ axes[:rank]).take(holes)
        cycles, change = cycles + 1, float(np.sqrt(np.mean((fill - filled.take(holes)) ** 2)))
        filled.put(holes, fill)
        axes = improved_axes(axes, lambda right: right @ filled.T, lambda left: left @ filled)
    return (axes[:rank] @ filled.T, axes[:rank]), Convergence(change <= TOLERANCE, cycles, change)
