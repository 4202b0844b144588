"""One low-rank matrix for the whole grid, or one for each block."""

from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np

from linkedmf.classic.entry import check_ranks, of_full_rank, run_method
from linkedmf.classic.spectra import leading, right_axes
from linkedmf.core.errors import InputError, check_choice
from linkedmf.core.grid.linked import LinkedMatrices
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
NAMES: dict[Shrinkage, str] = {"evb": "EB", "soft": "NN", "hard": "HT"}
HELD_SHARE, RANK_GROWTH, PATIENCE = 0.1, 1.15, 3
TRIAL_CYCLES, MOST_CYCLES, SETTLED = 8, 500, 0.002  # the fill's change, in sd of the noise
SPARES = 3
RUNAWAY = 1.1  # times the held-out error of the trial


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
    data, center, family, variable, seed
        As in `ev_bidifac`.
    shrinkage
        "evb" is empirical variational Bayes (EB). "soft" subtracts √M + √N, which is a nuclear-norm
        penalty (NN). "hard" keeps the leading values as they are (HT).
    joint
        Whether the grid is one matrix (JOINT), or each block is one (SEP).
    rank
        For "hard". By default, the one that best predicts a tenth of the entries from the others.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> fit = lmf.low_rank(lmf.simulate(200, 80, rank=3, missing=0.2).data, shrinkage="hard")
    >>> fit.method, fit.modules[0].rank
    ('HT-JOINT', 3)
    """
    check_choice("shrinkage", shrinkage, NAMES)
    check_choice("joint", joint, (True, False))
    if rank is not None and shrinkage != "hard":
        raise InputError(f"Only shrinkage='hard' takes a rank: {shrinkage!r} finds its own.")
    rule = ShrinkageRule.SOFT if shrinkage == "soft" else ShrinkageRule.EVB

    def solve(grid: LinkedMatrices) -> Solution:
        places = [
            at
            for at in np.ndindex(len(grid.row_sets), len(grid.col_sets))
            if grid.blocks[at[0]][at[1]] is not None
        ]
        supports = (
            [Support.of(*zip(*places, strict=True))]
            if joint
            else [Support((i,), (j,)) for i, j in places]
        )
        solution = fit_grid(grid, supports, SolverOptions(center, "block", rule), np, seed)
        if shrinkage == "hard":
            return _hard(grid, solution, supports, rank, generator(seed, CELLWISE))
        return solution

    name = f"{NAMES[shrinkage]}-{'JOINT' if joint else 'SEP'}"
    settings = {
        "center": center,
        "seed": seed,
        "shrinkage": shrinkage,
        "joint": joint,
        "rank": rank,
    }
    return run_method(data, name, solve, settings, family, variable)


def _hard(
    data: LinkedMatrices,
    shrunk: Solution,
    supports: list[Support],
    rank: int | None,
    rng: np.random.Generator,
) -> Solution:
    """Keep a fit's means and noise, and replace its modules by truncated SVDs."""
    model = shrunk.model
    check_dense(data.shape, 40)
    means, sd = (
        np.repeat(np.hstack(own).T, model.widths, axis=1)
        for own in (model.score_means, model.noise_sd)
    )
    whole, modules, endings = (data.to_numpy() - means) / sd, {}, []
    for support in supports:
        inside = [axis.within(sets) for axis, sets in zip(data.axes, support, strict=True)]
        values = whole[np.ix_(*inside)]
        given = check_ranks("rank", rank, [min(values.shape)])
        found, ending = _truncated(
            values, given[0] if given else _validated(values, rng), None, MOST_CYCLES
        )
        left, right = (np.zeros((len(found[ROWS]), size)) for size in data.shape)
        left[:, inside[ROWS]], right[:, inside[COLS]] = found
        modules[support] = left, right
        endings.append(ending)
    model = replace(model, modules=of_full_rank(modules), means=model.score_means, penalties={})
    return Solution(model, max(endings, key=lambda ending: ending.change), shrunk.notes)


def _validated(values: Floats, rng: np.random.Generator) -> int:
    """Raise the rank until the error on held-out entries has stopped falling."""
    held = (rng.random(values.shape) < HELD_SHARE) & ~np.isnan(values)
    masked = np.where(held, np.nan, values)
    errors = {0: float(np.sum(values[held] ** 2))}
    found = None
    rank = 1

    def error(factors: Factors) -> float:
        return float(np.sum((values - factors[ROWS].T @ factors[COLS])[held] ** 2))

    while rank < min(values.shape) and min(errors.values()) in list(errors.values())[-PATIENCE:]:
        found, _ = _truncated(masked, rank, found, TRIAL_CYCLES)
        errors[rank] = error(found)
        rank = max(rank + 1, round(rank * RANK_GROWTH))
    # A rank can do well after a few cycles, and then run away in the holes as it converges.
    best = min(errors, key=errors.__getitem__)
    for rank in sorted((own for own in errors if 0 < own <= best), reverse=True):
        found, _ = _truncated(masked, rank, None, MOST_CYCLES)
        if error(found) <= RUNAWAY * errors[rank] + SETTLED**2 * held.sum():
            return rank
    return 0


def _truncated(
    values: Floats, rank: int, start: Factors | None, cycles: int
) -> tuple[Factors, Convergence]:
    """Alternate a step toward the truncated SVD with filling the holes."""
    holes = np.flatnonzero(np.isnan(values))
    filled = np.nan_to_num(values)
    if start is not None:
        filled.flat[holes] = (start[ROWS].T @ start[COLS]).flat[holes]
    axes = leading(filled, rank + SPARES)
    done = 0
    change = np.inf if len(holes) and rank else 0.0
    while change > SETTLED and done < cycles:
        fill = ((filled @ axes[:rank].T) @ axes[:rank]).take(holes)
        done, change = done + 1, float(np.sqrt(np.mean((fill - filled.take(holes)) ** 2)))
        filled.put(holes, fill)
        axes = right_axes(right_axes(axes @ filled.T)[1] @ filled)[1]
    return (axes[:rank] @ filled.T, axes[:rank]), Convergence(change <= SETTLED, done, change)
