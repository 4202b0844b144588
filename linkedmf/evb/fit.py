"""The entry point of EV-BIDIFAC: checks, labels and units."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from linkedmf.core.decomposition import Convergence, Decomposition
from linkedmf.core.devices import device_namespace
from linkedmf.core.errors import (
    ConvergenceWarning,
    DataWarning,
    InputError,
    check_choice,
    check_count,
)
from linkedmf.core.layouts import ModuleSpec, requested_supports
from linkedmf.core.linked import Block, LinkedMatrices, as_linked
from linkedmf.core.model import Model
from linkedmf.core.operators import is_costly, is_large, operators
from linkedmf.core.preparation import Preparation
from linkedmf.core.presence import Support
from linkedmf.evb.binary import fit_logits
from linkedmf.evb.means import Center
from linkedmf.evb.noise import NoiseKind
from linkedmf.evb.notes import data_notes, layout_notes
from linkedmf.evb.solver import solve, solve_convex
from linkedmf.evb.working import PrecisionError, WorkingGrid
from linkedmf.linalg.arrays import Namespace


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
    data
        A `LinkedMatrices`, one DataFrame or array (features × samples), an AnnData or a MuData.
    modules
        The modules on offer. "all" is every subset of row sets by every subset of column sets.
        "search" finds the subsets from the data. "auto" is "all" up to 255 modules, and "search"
        past that or on a large sparse grid. "bidifac" is those on one set or all sets of each side.
        Or give a pair (R, C) of sets × modules indicator matrices, or a
        list of (row_sets, col_sets).
    center
        True removes each feature's mean in each column set, "global" one mean for each feature,
        and False none.
    noise
        "feature" gives each feature its own noise level, "block" one level to each block.
        "block" with `center=False` is the published model.
    family
        "gaussian", "counts", "intensity" (positive and unlogged) or "binary", or a dict of those by
        row set. "auto" guesses each from its values, and `notes` says what it found.
    variable
        Keep only so many of each row set's features, or of those that a dict names: the ones that
        vary most on the model's scale.
    device
        "cuda" runs on an NVIDIA GPU, through CuPy.
    seed
        Seeds the starting directions.

    Returns
    -------
    Decomposition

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
    data, settings = preparation.chosen(data), {"center": center, "noise": noise}
    binary = [i for i, own in enumerate(preparation.families) if own.name == "binary"]
    if binary and not center:
        raise InputError(
            "Binary values need their means: leave center on, or pass family='gaussian'."
        )

    def fit_grid(grid: LinkedMatrices, rough: bool) -> Decomposition:
        return decompose(grid, supports, settings, xp, seed, rough=rough)

    working = preparation.inward(data)
    fit = fit_logits(working, binary, fit_grid) if binary else fit_grid(working, False)
    for note in (*preparation.cautions, *fit.notes):
        warnings.warn(note, DataWarning, stacklevel=2)
    if not fit.converged:
        warnings.warn(
            f"The fit had not settled after {fit.convergence.cycles:,} cycles. Its total signal is "
            "usually right by then, but its split into modules may not be: try fewer modules.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return fit.with_parts(
        data=data,
        settings=settings | {"seed": seed},
        preparation=preparation,
        pseudo_data=fit.data if binary else None,
        notes=(*preparation.notes, *fit.notes, *layout_notes(data)),
    )


def decompose(
    data: LinkedMatrices,
    supports: Sequence[Support] | None,
    settings: Mapping[str, Any],
    xp: Namespace,
    seed: int,
    *,
    rough: bool = False,
) -> Decomposition:
    """Fit Gaussian data, with checked arguments. The notes name what could not inform the fit."""
    center, noise = settings.get("center", True), settings.get("noise", "feature")
    formed = LinkedMatrices.build(data.axes, partial(_formed, data)) if noise == "median" else data

    def attempt(single: bool) -> tuple[WorkingGrid, Model, Convergence]:
        sizes = [axis.sizes for axis in data.axes]
        grid = WorkingGrid(operators(formed, xp, single=single), sizes, center, xp, single=single)
        if noise == "median":
            return grid, *solve_convex(grid, supports or [], seed, rough=rough)
        return grid, *solve(grid, supports, noise, seed, rough=rough)

    found = None
    if is_large(data) and noise == "feature":  # block noise rests on the smallest singular values
        with suppress(PrecisionError):
            found = attempt(single=True)
    grid, model, convergence = found or attempt(single=False)
    return Decomposition(
        data,
        model,
        method="EV-BIDIFAC",
        convergence=convergence,
        settings=settings,
        notes=data_notes(data, grid),
    )


def _formed(data: LinkedMatrices, i: int, j: int) -> Block:
    """Return a block whose singular values can be taken."""
    block = data.blocks[i][j]
    return data.block(i, j) if block is not None and data.chunked(i, j).sparse else block
