"""The methods for blocks that share one side, and that find orthonormal scores for sets of them.

A method sees centred blocks whose columns are the shared side. Given its scores V, the part of a
block X in a module is X VᵀV.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from linkedmf.classic.entry import linked_side, of_full_rank, run_method
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS, Support
from linkedmf.core.memory import check_dense
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.model import Model
from linkedmf.core.result.solution import Convergence, Solution, SolverOptions
from linkedmf.core.seeds import CELLWISE, generator
from linkedmf.evb.grid_fit import fit_grid
from linkedmf.evb.means import average_or_overall
from linkedmf.linalg.arrays import Bools, Floats, spans

# The scores, as rows, of each set of blocks.
Scores: TypeAlias = dict[tuple[int, ...], Floats]
# From blocks to scores, and a function that improves those, at the same ranks, for other blocks.
Refit: TypeAlias = Callable[[Sequence[Floats], Scores], Scores]
Method: TypeAlias = Callable[[Sequence[Floats], np.random.Generator], tuple[Scores, Refit]]

MOST_FILLS, SETTLED = 200, 0.01  # the fill's change in a round, in sd of the noise
LEAST_NOISE = 1e-5  # of a block's sd
COPIES = 5


def one_way(
    data: Any, name: str, method: Method, settings: Mapping[str, Any], family: Any, variable: Any
) -> Decomposition:
    """Fit blocks that share their samples, or their features. Each is scaled to the norm 1."""

    def solve(grid: LinkedMatrices) -> Solution:
        side, rng = linked_side(grid, name), generator(settings["seed"], CELLWISE)
        check_dense(grid.shape, 8 * COPIES)
        blocks, means = _centered(grid, settings["center"], side)
        norms = [np.linalg.norm(np.nan_to_num(own)) or 1.0 for own in blocks]
        holes = [np.isnan(own) for own in blocks]
        whole = _completed(grid, means, side, settings, rng) if any(map(np.any, holes)) else blocks
        scores, refit = method([own / norm for own, norm in zip(whole, norms, strict=True)], rng)
        blocks = [np.nan_to_num(own / norm) for own, norm in zip(blocks, norms, strict=True)]
        scores, convergence = _filled(blocks, holes, scores, refit)
        model = _model(
            grid,
            side,
            [own * norm for own, norm in zip(blocks, norms, strict=True)],
            holes,
            scores,
            means,
        )
        return Solution(model, convergence)

    return run_method(data, name, solve, settings, family, variable)


def _centered(grid: LinkedMatrices, center: Any, side: int) -> tuple[list[Floats], list[Floats]]:
    blocks, means = [], []
    for i in range(len(grid.row_sets)):
        own = [grid.block(i, j).astype(float) for j in range(len(grid.col_sets))]
        counts = np.array([np.sum(~np.isnan(block), axis=1) for block in own])
        sums = np.array([np.nansum(block, axis=1) for block in own])
        means.append(average_or_overall(sums, counts, center) * bool(center))
        blocks += [block - mean[:, None] for block, mean in zip(own, means[-1], strict=True)]
    return [own.T if side == COLS else own for own in blocks], means


def _completed(
    grid: LinkedMatrices,
    means: Sequence[Floats],
    side: int,
    settings: Mapping[str, Any],
    rng: np.random.Generator,
) -> list[Floats]:
    """Return the blocks that ranks are chosen on: holes hold an EVB fit, plus noise of its size."""
    places = list(np.ndindex(len(grid.row_sets), len(grid.col_sets)))
    supports = [Support.of(*zip(*places, strict=True)), *(Support((i,), (j,)) for i, j in places)]
    options = SolverOptions(settings["center"], "block")
    fit = fit_grid(grid, supports, options, np, settings["seed"], rough=True)
    blocks = []
    for i, j in places:
        guess = fit.model.linear_block(i, j) + fit.model.noise_sd[i][j][
            :, None
        ] * rng.standard_normal(grid.block(i, j).shape)
        own = np.where(np.isnan(grid.block(i, j)), guess, grid.block(i, j)) - means[i][j][:, None]
        blocks.append(own.T if side == COLS else own)
    return blocks


def _informed(scores: Scores, holes: Sequence[Bools]) -> Scores:
    """Return scores that are zero in the columns which all of their blocks lack."""
    present = np.array([~own.all(axis=0) for own in holes])
    return {sets: own * present[list(sets)].any(axis=0) for sets, own in scores.items()}


def _signal(block: Floats, at: int, scores: Scores) -> Floats:
    axes = np.vstack([block[:0], *(own for sets, own in scores.items() if at in sets)])
    return np.asarray((block @ axes.T) @ axes)


def _filled(
    blocks: list[Floats], holes: Sequence[Bools], scores: Scores, refit: Refit
) -> tuple[Scores, Convergence]:
    """Alternate between the method's own signal in the holes, in place, and its scores."""
    cycles, change = 0, np.inf if any(map(np.any, holes)) else 0.0
    known = _informed(scores, holes)
    while change > SETTLED and cycles < MOST_FILLS:
        cycles, change = cycles + 1, 0.0
        for at, (block, own) in enumerate(zip(blocks, holes, strict=True)):
            if own.any():
                gaps = _signal(block, at, known) - block
                block += gaps * own
                noise = max(float(np.mean(gaps[~own] ** 2)), LEAST_NOISE**2 / block.size)
                change = max(change, float(np.sqrt(np.mean(gaps[own] ** 2) / noise)))
        scores = refit(blocks, scores)
        known = _informed(scores, holes)
    return known, Convergence(change <= SETTLED, cycles, change)


def _model(
    grid: LinkedMatrices,
    side: int,
    blocks: Sequence[Floats],
    holes: Sequence[Bools],
    scores: Scores,
    means: Sequence[Floats],
) -> Model:
    levels, places, modules = [], spans(map(len, blocks)), {}
    for at, (block, own) in enumerate(zip(blocks, holes, strict=True)):
        rank = sum(len(axes) for sets, axes in scores.items() if at in sets)
        free = max(np.sum(~own) - rank * (sum(block.shape) - rank), 0.1 * np.sum(~own))
        sd = np.linalg.norm(block - _signal(block, at, scores)) / np.sqrt(free)
        levels.append(max(sd, LEAST_NOISE * block.std()) or 1.0)
    for sets, axes in scores.items():
        other = np.zeros((len(axes), places[-1].stop))
        for at in sets:
            other[:, places[at]] = axes @ blocks[at].T / levels[at]
        modules[Support(sets, (0,)) if side == ROWS else Support((0,), sets)] = (
            (other, axes) if side == ROWS else (axes, other)
        )
    by_block = np.reshape(levels, (len(means), -1))
    noise_sd = [
        np.outer(sd, np.ones(own.shape[1])) for sd, own in zip(by_block, means, strict=True)
    ]
    return Model(of_full_rank(modules), means, noise_sd, grid.axes[COLS].sizes, means)
