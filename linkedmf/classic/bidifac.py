"""BIDIFAC: modules under a nuclear-norm penalty."""

from typing import Any, Literal

from linkedmf.classic.common.problem import Problem
from linkedmf.core.devices import device_namespace
from linkedmf.core.grid.layouts import ModuleSpec, requested_supports
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import Center, ShrinkageRule, SolverOptions
from linkedmf.evb.grid_fit import fit_grid

MOST_CYCLES = 5000  # nearly exact data takes hundreds, and the caller has no way to ask for more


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
    """Decompose a grid by subtracting √M + √N from the singular values of each M × N module.

    Each block is divided by the noise that its median singular value implies. The problem is
    convex, and its modules are weaker than the truth. Holes are filled with the signal.

    Parameters
    ----------
    data : LinkedMatrices, DataFrame, ndarray, AnnData or MuData
        The grid, as (features, samples).
    modules : str, tuple or list, default "auto"
        The modules on offer, in any form that `ev_bidifac` takes. A search is EV-BIDIFAC's, and
        the modules that it finds are then fitted here.
    center : {True, False, "global"}, default True
        True removes each feature's mean in each column set, "global" one mean for each feature,
        and False none.
    family : str or dict, default "auto"
        "gaussian", "counts", "intensity" or "binary", or a dict of those by row set. "auto"
        guesses each from its values.
    variable : int or dict, optional
        Keep only this many of each row set's features, or of the row sets that a dict names: those
        that vary most. By default all are kept.
    device : {"cpu", "cuda"}, default "cpu"
        With "cuda" it runs on an NVIDIA GPU, through CuPy.
    seed : int, default 0
        Seeds the starting directions.

    Returns
    -------
    Decomposition
        The modules that keep a rank above zero.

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
    problem = Problem.of("BIDIFAC", data, family, variable, center, seed)
    supports = tuple(requested_supports(modules, problem.grid.axes) or ())
    options = SolverOptions(
        center, "block", ShrinkageRule.SOFT, supports or None, max_cycles=MOST_CYCLES
    )
    return problem.result(fit_grid(problem.grid, options, xp))
