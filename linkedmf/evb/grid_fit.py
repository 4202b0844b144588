"""Fitting a grid of Gaussian values whose arguments have been checked."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from linkedmf.core.grid.linked import Block, LinkedMatrices
from linkedmf.core.grid.placement import is_large, operators
from linkedmf.core.grid.presence import Support
from linkedmf.core.result.solution import ShrinkageRule, Solution, SolverOptions
from linkedmf.evb.notes import data_notes
from linkedmf.evb.solver import solve, solve_convex
from linkedmf.evb.working import PrecisionError, WorkingGrid
from linkedmf.linalg.arrays import Namespace


def fit_grid(
    data: LinkedMatrices,
    supports: Sequence[Support] | None,
    options: SolverOptions,
    xp: Namespace,
    seed: int,
    *,
    rough: bool = False,
) -> Solution:
    """Fit the modules on `supports`, or search for modules if that is None."""
    soft = options.shrinkage is ShrinkageRule.SOFT
    formed = LinkedMatrices.build(data.axes, partial(_formed, data)) if soft else data

    def attempt(single: bool) -> Solution:
        sizes = [axis.sizes for axis in data.axes]
        blocks = operators(formed, xp, single=single)
        grid = WorkingGrid(blocks, sizes, options.center, xp, single=single)
        if soft:
            model, convergence = solve_convex(grid, supports or [], seed, rough=rough)
        else:
            model, convergence = solve(grid, supports, options.noise, seed, rough=rough)
        return Solution(model, convergence, data_notes(data, grid), options)

    # Block noise rests on the smallest singular values, which single precision would blur.
    if is_large(data) and options.noise == "feature":
        with suppress(PrecisionError):
            return attempt(single=True)
    return attempt(single=False)


def _formed(data: LinkedMatrices, i: int, j: int) -> Block:
    """Return a block whose singular values can be taken."""
    block = data.blocks[i][j]
    return data.block(i, j) if block is not None and data.chunked(i, j).sparse else block
