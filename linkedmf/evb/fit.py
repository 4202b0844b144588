"""The entry point of EV-BIDIFAC: checks, labels and units."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from linkedmf.core.devices import device_namespace
from linkedmf.core.errors import (
    ConvergenceWarning,
    DataWarning,
    InputError,
    check_choice,
    check_count,
    check_range,
    counted,
)
from linkedmf.core.grid.layouts import ModuleSpec, requested_supports
from linkedmf.core.grid.linked import Block, LinkedMatrices, as_linked
from linkedmf.core.preprocess.logistic import pseudo_data
from linkedmf.core.preprocess.preparation import Preparation
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.model import Model
from linkedmf.core.result.solution import Center, NoiseKind, ShrinkageRule, SolverOptions
from linkedmf.evb.grid_fit import fit_grid
from linkedmf.evb.notes import layout_notes


def ev_bidifac(
    data: Any,
    *,
    modules: ModuleSpec = "auto",
    center: Center = True,
    noise: NoiseKind = "feature",
    family: str | Mapping[Any, str] = "auto",
    variable: int | Mapping[Any, int] | None = None,
    tol: float = SolverOptions.tol,
    max_cycles: int = SolverOptions.max_cycles,
    max_rank: int | None = None,
    device: Literal["cpu", "cuda"] = "cpu",
    seed: int = 0,
) -> Decomposition:
    """Decompose linked matrices into shared and specific low-rank modules.

    There is no rank or penalty to choose, and values may be missing anywhere. On one matrix this
    is empirical variational Bayes (EVB) matrix factorisation.

    Parameters
    ----------
    data : LinkedMatrices, DataFrame, array, AnnData or MuData
        A grid, or one table of shape (features, samples).
    modules : str or sequence, default "auto"
        The modules on offer. "auto", "all" and "search" offer every subset of row sets by every
        subset of column sets, and give the same fit. "bidifac" offers those on one set or all sets
        of each side. Or give a pair (R, C) of sets × modules indicator matrices, or a list of
        (row_sets, col_sets).
    center : {True, "global", False}, default True
        True removes each feature's mean in each column set, "global" one mean for each feature,
        and False none.
    noise : {"feature", "block"}, default "feature"
        With "feature" each feature has its own noise level, and with "block" each block has one.
        "block" with `center=False` is the published model.
    family : str or dict, default "auto"
        One of "gaussian", "counts", "intensity" (positive and unlogged) and "binary", or a dict of
        those by row set. "auto" guesses each from its values, and `notes` says what it found.
    variable : int or dict, optional
        Keep only so many of each row set's features, or of those that a dict names: the ones that
        vary most on the model's scale.
    tol : float, default 0.02
        The fit ends when a cycle moves it by less than this share of its own standard error.
    max_cycles : int, default 500
        The most cycles to run, in the start and again in the descent.
    max_rank : int, optional
        The most components to keep, in all. By default the data decide.
    device : {"cpu", "cuda"}, default "cpu"
        With "cuda" it runs on an NVIDIA GPU, through CuPy.
    seed : int, default 0
        It has no effect on the result, since the data determine the start.

    Returns
    -------
    Decomposition
        The modules, with their loadings and scores, and the means and the noise.

    Warns
    -----
    DataWarning
        For constant or unobserved features, empty samples and tiny column sets.
    ConvergenceWarning
        If the fit stops at its limit of cycles.

    References
    ----------
    Lock, E. F. (2024). Empirical Bayes linked matrix decomposition. Machine Learning,
    113(10), 7451-7477.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> planted = [(["rna", "protein"], "all"), ("protein", "all")]
    >>> study = lmf.simulate({"rna": 300, "protein": 200}, 80, modules=planted, rank=[3, 1])
    >>> for module in lmf.ev_bidifac(study.data).modules:
    ...     print(module.row_sets, module.rank)
    ('rna', 'protein') 3
    ('protein',) 1
    """
    check_choice("center", center, (True, False, "global"))
    check_choice("noise", noise, ("feature", "block"))
    check_range("tol", tol, 0, closed=True)
    check_count("max_cycles", max_cycles, 1)
    check_count("max_rank", 1 if max_rank is None else max_rank, 1)
    check_count("seed", seed)
    xp = device_namespace(device)
    data = as_linked(data)
    supports = requested_supports(modules, data.axes)

    preparation = Preparation.of(data, family, variable)
    data, families = preparation.kept_features(data), tuple(f.name for f in preparation.families)
    if "binary" in families and not center:
        raise InputError(
            "Binary values need their means: leave center on, or pass family='gaussian'."
        )
    published = noise == "block" and center is False
    rule = ShrinkageRule.PUBLISHED if published else ShrinkageRule.VARIATIONAL
    listed = None if supports is None else tuple(supports)
    options = SolverOptions(center, noise, rule, listed, families, tol, max_cycles, max_rank)
    working = preparation.to_model_scale(data)
    solution = fit_grid(working, options, xp)

    for note in (*preparation.outlier_notes, *solution.notes):
        warnings.warn(note, DataWarning, stacklevel=2)
    if not solution.convergence.converged:
        warnings.warn(
            f"The fit had not settled after {counted(max_cycles, 'cycle')}. Raise max_cycles "
            "or tol.",
            ConvergenceWarning,
            stacklevel=2,
        )
    limits = {"tol": tol, "max_cycles": max_cycles, "max_rank": max_rank}
    return Decomposition(
        data,
        replace(solution, notes=(*preparation.notes, *solution.notes, *layout_notes(data))),
        method="EV-BIDIFAC",
        settings={"center": center, "noise": noise, **limits, "seed": seed},
        preparation=preparation,
        pseudo_data=_pseudo_data(working, solution.model) if "binary" in families else None,
    )


def _pseudo_data(data: LinkedMatrices, model: Model) -> LinkedMatrices:
    """Return the grid with binary values on the logit scale, where variance can be shared out."""

    def block(i: int, j: int) -> Block:
        if i not in model.curvatures or data.blocks[i][j] is None:
            return data.blocks[i][j]
        return pseudo_data(data.block(i, j), model.linear_block(i, j), model.curvatures[i])

    return LinkedMatrices.build(data.axes, block)
