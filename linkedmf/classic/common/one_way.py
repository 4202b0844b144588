"""What JIVE, AJIVE, SLIDE and DISCO-SCA share: centring, scaling and the filling of holes.

Each method sees complete, centred blocks of norm 1 whose columns are the shared side, and finds
orthonormal scores V for sets of blocks. The part of a block X in a module is then X VᵀV.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from linkedmf.classic.common.problem import Problem, linked_side
from linkedmf.classic.common.spectra import of_full_rank, project_out
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS, Support
from linkedmf.core.memory import check_dense
from linkedmf.core.result.model import Model
from linkedmf.core.result.solution import Center, Convergence, Solution, SolverOptions
from linkedmf.core.seeds import CELLWISE, generator
from linkedmf.evb.grid_fit import fit_grid
from linkedmf.evb.means import average_or_overall
from linkedmf.linalg.arrays import Bools, Floats, spans

Blocks: TypeAlias = Sequence[Floats]
# The scores, as rows, of each set of blocks.
Scores: TypeAlias = dict[tuple[int, ...], Floats]
# Updates the scores, at the same ranks, after the values in the holes have changed.
Refit: TypeAlias = Callable[[Blocks, Scores], Scores]
# Chooses the ranks and finds the first scores.
Method: TypeAlias = Callable[[Blocks, np.random.Generator], tuple[Scores, Refit]]

# Filling stops when a cycle moves the filled values by under 0.01 noise sd.
MOST_CYCLES, TOLERANCE = 200, 0.01
LEAST_NOISE = 1e-5  # as a share of a block's sd, so that an exact fit has a unit
LEAST_DOF = 0.1  # as a share of a block's observations, for a rank that is nearly full
BYTES_PER_CELL = 40  # five copies of the grid


def solve_one_way(problem: Problem, method: Method) -> Solution:
    """Run a method on blocks that share their samples, or their features."""
    grid, rng = problem.grid, generator(problem.seed, CELLWISE)
    side = linked_side(grid, problem.method)
    check_dense(grid.shape, BYTES_PER_CELL)
    means = [_means(grid, i, problem.center) for i in range(len(grid.row_sets))]
    blocks = _centered(grid, means, side)
    holes = [np.isnan(block) for block in blocks]
    norms = [np.linalg.norm(np.nan_to_num(block)) or 1.0 for block in blocks]
    complete = _centered(_imputed(problem, rng), means, side) if any(map(np.any, holes)) else blocks
    scores, refit = method(list(map(np.divide, complete, norms)), rng)
    blocks = [np.nan_to_num(block / norm) for block, norm in zip(blocks, norms, strict=True)]
    scores, convergence = _fill_holes(blocks, holes, scores, refit)

    blocks = list(map(np.multiply, blocks, norms))
    block_sd = [_noise_sd(b, holes[i], _axes(scores, i, b)) for i, b in enumerate(blocks)]
    modules, rows = {}, spans(map(len, blocks))
    for sets, axes in scores.items():
        loadings = np.zeros((len(axes), rows[-1].stop))
        for i in sets:
            loadings[:, rows[i]] = axes @ blocks[i].T / block_sd[i]
        support = Support((0,), (0,)).with_sets(side, sets)
        modules[support] = (loadings, axes) if side == ROWS else (axes, loadings)
    by_row_set = np.reshape(block_sd, (len(means), -1, 1))
    noise_sd = [sd * np.ones_like(mean) for sd, mean in zip(by_row_set, means, strict=True)]
    model = Model(of_full_rank(modules), means, noise_sd, grid.axes[COLS].sizes, means)
    return Solution(model, convergence)


def grouped(pattern: Bools, axes: Floats) -> Scores:
    """Group scores into modules, by a (components, blocks) pattern of where each one lies."""
    return {
        tuple(np.flatnonzero(inside).tolist()): axes[(pattern == inside).all(axis=1)]
        for inside in np.unique(pattern, axis=0)
    }


def ungrouped(scores: Scores, count: int) -> tuple[Bools, Floats]:
    """Undo `grouped`, for `count` blocks."""
    pattern = [np.isin(range(count), sets) for sets, axes in scores.items() for _ in axes]
    return np.array(pattern), np.vstack(list(scores.values()))


def _means(grid: LinkedMatrices, i: int, center: Center) -> Floats:
    """Return the (column sets, features) means to remove from row set i."""
    blocks = [grid.block(i, j) for j in range(len(grid.col_sets))]
    counts = np.array([np.sum(~np.isnan(block), axis=1) for block in blocks])
    sums = np.array([np.nansum(block, axis=1, dtype=float) for block in blocks])
    return average_or_overall(sums, counts, center) * bool(center)


def _centered(grid: LinkedMatrices, means: Sequence[Floats], side: int) -> list[Floats]:
    positions = np.ndindex(len(grid.row_sets), len(grid.col_sets))
    blocks = [grid.block(i, j) - means[i][j][:, None] for i, j in positions]
    return [block.T if side == COLS else block for block in blocks]


def _imputed(problem: Problem, rng: np.random.Generator) -> LinkedMatrices:
    """Fill the holes with an EVB fit plus noise, so that they do not bias the choice of ranks."""
    grid = problem.grid
    model = fit_grid(grid, SolverOptions(problem.center, "block").rough(), np).model

    def filled(i: int, j: int) -> Floats:
        block = grid.block(i, j)
        noise = model.noise_sd[i][j][:, None] * rng.standard_normal(block.shape)
        return np.where(np.isnan(block), model.linear_block(i, j) + noise, block)

    return LinkedMatrices.build(grid.axes, filled)


def _fill_holes(
    blocks: list[Floats], holes: Sequence[Bools], scores: Scores, refit: Refit
) -> tuple[Scores, Convergence]:
    """Alternate between writing the signal into the blocks' holes and refitting the scores."""
    cycles, change = 0, np.inf if any(map(np.any, holes)) else 0.0
    while change > TOLERANCE and cycles < MOST_CYCLES:
        cycles, change, informed = cycles + 1, 0.0, _informed(scores, holes)
        for i, (block, missing) in enumerate(zip(blocks, holes, strict=True)):
            if missing.any():
                residual = project_out(block, _axes(informed, i, block))
                block -= residual * missing
                noise = max(float(np.mean(residual[~missing] ** 2)), LEAST_NOISE**2 / block.size)
                change = max(change, float(np.sqrt(np.mean(residual[missing] ** 2) / noise)))
        scores = refit(blocks, scores) if scores else scores
    return _informed(scores, holes), Convergence(change <= TOLERANCE, cycles, change)


def _informed(scores: Scores, holes: Sequence[Bools]) -> Scores:
    """Set a module's scores to zero in the columns that all of its blocks lack."""
    present = np.array([~missing.all(axis=0) for missing in holes])
    return {sets: axes * present[list(sets)].any(axis=0) for sets, axes in scores.items()}


def _axes(scores: Scores, i: int, block: Floats) -> Floats:
    """Stack the scores of the modules that cover block i."""
    return np.vstack([block[:0], *(axes for sets, axes in scores.items() if i in sets)])


def _noise_sd(block: Floats, missing: Bools, axes: Floats) -> float:
    observed, rank = np.sum(~missing), len(axes)
    dof = max(observed - rank * (sum(block.shape) - rank), LEAST_DOF * observed)
    sd = np.linalg.norm(project_out(block, axes)) / np.sqrt(dof)
    return float(max(sd, LEAST_NOISE * block.std()) or 1.0)
