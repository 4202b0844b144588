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
)
from linkedmf.core.grid.layouts import ModuleSpec, requested_supports
from linkedmf.core.grid.linked import as_linked
from linkedmf.core.grid.placement import is_costly
from linkedmf.core.preprocess.preparation import Preparation
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import Center, NoiseKind, SolverOptions
from linkedmf.evb.binary import fit_logits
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
        The modules on offer. "all" is every subset of row sets by every subset of column sets.
        "search" finds the subsets from the data. "auto" is "all" up to 255 modules, and "search"
        past that or on a large sparse grid. "bidifac" is those on one set or all sets of each side.
        Or give a pair (R, C) of sets × modules indicator matrices, or a
        list of (row_sets, col_sets).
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
    device : {"cpu", "cuda"}, default "cpu"
        With "cuda" it runs on an NVIDIA GPU, through CuPy.
    seed : int, default 0
        Seeds the starting directions.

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
    check_count("seed", seed)
    xp = device_namespace(device)
    data = as_linked(data)
    supports = requested_supports(modules, data.axes, costly=is_costly(data))

    preparation = Preparation.of(data, family, variable)
    data, options = preparation.kept_features(data), SolverOptions(center, noise)
    binary = [i for i, family in enumerate(preparation.families) if family.name == "binary"]
    if binary and not center:
        raise InputError(
            "Binary values need their means: leave center on, or pass family='gaussian'."
        )
    working, pseudo_data = preparation.to_model_scale(data), None
    if binary:
        solution, pseudo_data = fit_logits(working, binary, supports, options, xp, seed)
    else:
        solution = fit_grid(working, supports, options, xp, seed)
    for note in (*preparation.outlier_notes, *solution.notes):
        warnings.warn(note, DataWarning, stacklevel=2)
    if not solution.convergence.converged:
        warnings.warn(
            f"The fit had not settled after {solution.convergence.cycles:,} cycles. Its total "
            "signal is usually right by then, but its split into modules may not be: try fewer "
            "modules.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return Decomposition(
        data,
        replace(solution, notes=(*preparation.notes, *solution.notes, *layout_notes(data))),
        method="EV-BIDIFAC",
        settings={"center": center, "noise": noise, "seed": seed},
        preparation=preparation,
        pseudo_data=pseudo_data,
    )
