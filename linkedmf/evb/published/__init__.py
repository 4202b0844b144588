"""EV-BIDIFAC as published (Lock 2024), and BIDIFAC (Park and Lock 2020), which is its start."""

from collections.abc import Sequence

from linkedmf.core.grid.layouts import observable
from linkedmf.core.grid.presence import Support
from linkedmf.core.result.model import Model
from linkedmf.core.result.solution import Convergence, ShrinkageRule, SolverOptions
from linkedmf.evb.published.candidates import Candidates
from linkedmf.evb.published.em import EM
from linkedmf.evb.published.grid import FilledGrid
from linkedmf.evb.published.noise import BlockNoise
from linkedmf.evb.variational.row_set import RowSet

# The start only decides which module gets what, so it ends at this multiple of `tol`. A complete
# grid's cycles are cheap, and other programs are compared with them, so they run on to the second.
START_TOL, COMPLETE_TOL = 2.0, 0.1
START_SHARE = 0.3  # a run of cycles before the last takes at most this share of those that are left


def fit_published(
    row_sets: Sequence[RowSet], supports: Sequence[Support], options: SolverOptions
) -> tuple[Model, Convergence]:
    """Fit data = means + block noise × (the sum of the modules on `supports` + unit noise)."""
    # 1. Estimate each block's noise, and divide by it.
    grid = FilledGrid(row_sets)
    noise = BlockNoise(grid, options)
    if not (supports := observable(supports, grid.presence)):
        return grid.model({}, {}), Convergence(converged=True, cycles=0, change=0.0)
    modules = Candidates(grid, supports)
    em, start_tol = EM(grid, noise, modules, options), START_TOL * options.tol

    # 2. Cycle with the soft threshold √M + √N. This is BIDIFAC, and it is convex.
    em.run(modules.soft, start_tol, START_SHARE)

    # 3. Cycle again with EVB shrinkage. In nearly exact data the noise is held up at first, and
    # falls by steps. Components that a step uncovers need the convex start too.
    rules = modules.soft if options.shrinkage is ShrinkageRule.SOFT else modules.evb
    em.run(rules, start_tol, START_SHARE)
    while noise.is_held:
        noise.lower_floor()
        em.run(rules, start_tol, START_SHARE)
    convergence = em.run(rules, options.tol * (1 if grid.has_holes else COMPLETE_TOL))

    # 4. Return to the data's units.
    return grid.model(*modules.factors(em.signal(), rules)), convergence
