"""BIDIFAC: modules under a nuclear-norm penalty."""

from typing import Any, Literal

from linkedmf.classic.entry import run_method
from linkedmf.core.devices import device_namespace
from linkedmf.core.grid.layouts import ModuleSpec, requested_supports
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import Center, ShrinkageRule, Solution, SolverOptions
from linkedmf.evb.grid_fit import fit_grid


def bidifac(
    data: Any,
    *,
    modules: ModuleSpec = "auto",
    center: Center = True,
    family: Any = "auto",
    variable: Any = None,
    device: Literal["cpu", "cuda"] = "cpu",
    seed: int = 0,
) -> Decomposition:
    """Decompose a grid by subtracting √M + √N from the singular values of each module.

    Each block is divided by the noise that its median singular value implies. The problem is
    convex, and its modules are weaker than the truth. Holes are filled with the signal.

    Parameters
    ----------
    data, modules, center, family, variable, device, seed
        As in `ev_bidifac`. A search is EV-BIDIFAC's, and its modules are then fitted here.

    References
    ----------
    Park, J. Y. and Lock, E. F. (2020). Biometrics, 76(1), 61-74.
    Lock, E. F., Park, J. Y. and Hoadley, K. A. (2022). Annals of Applied Statistics, 16(1),
    193-215.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> lmf.bidifac(lmf.simulate([200, 150], [60, 50]).data).method
    'BIDIFAC'
    """
    xp = device_namespace(device)

    def solve(grid: LinkedMatrices) -> Solution:
        if (supports := requested_supports(modules, grid.axes)) is None:
            search = fit_grid(grid, None, SolverOptions(center, "block"), xp, seed, rough=True)
            supports = list(search.model.modules)
        options = SolverOptions(center, "block", ShrinkageRule.SOFT)
        return fit_grid(grid, supports, options, xp, seed)

    return run_method(data, "BIDIFAC", solve, {"center": center, "seed": seed}, family, variable)
