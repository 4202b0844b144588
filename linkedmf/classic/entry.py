"""What every comparison method does around its mathematics: checks, families and labels."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from linkedmf.core.errors import (
    ConvergenceWarning,
    DataWarning,
    InputError,
    check_choice,
    check_count,
)
from linkedmf.core.grid.linked import LinkedMatrices, as_linked
from linkedmf.core.grid.presence import COLS, ROWS, Support
from linkedmf.core.preprocess.families import Family
from linkedmf.core.preprocess.preparation import Preparation
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import Solution
from linkedmf.linalg.factors import Factors, principal_axes

NEGLIGIBLE = 1e-6  # of the strongest component


def run_method(
    data: Any,
    name: str,
    solve: Callable[[LinkedMatrices], Solution],
    settings: Mapping[str, Any],
    family: Any,
    variable: Any,
) -> Decomposition:
    """Prepare the data, `solve` on the model's scale, and label the result.

    These methods take 0 and 1 as numbers like any others.
    """
    check_choice("center", settings["center"], (True, False, "global"))
    check_count("seed", settings["seed"])
    preparation = Preparation.of(data := as_linked(data), family, variable)
    families = [Family("gaussian") if own.name == "binary" else own for own in preparation.families]
    preparation = replace(preparation, families=families)
    solution = solve(preparation.inward(data := preparation.chosen(data)))
    for note in (*preparation.cautions, *solution.notes):
        warnings.warn(note, DataWarning, stacklevel=3)
    solution = replace(solution, notes=(*preparation.notes, *solution.notes))
    return checked(
        Decomposition(data, solution, method=name, settings=settings, preparation=preparation)
    )


def checked(fit: Decomposition) -> Decomposition:
    """Return a fit, with a warning if it had not settled."""
    if not fit.converged:
        message = f"{fit.method} had not settled after {fit.convergence.cycles:,} cycles."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    return fit


def linked_side(data: LinkedMatrices, method: str, *, horizontal: bool = True) -> int:
    """Return the side along which a grid has several sets, or raise if `method` cannot take it."""
    rows, cols = len(data.row_sets), len(data.col_sets)
    if rows > 1 and cols > 1:
        problem = (
            f"links blocks in one direction, and this grid is {rows} × {cols}. Use lmf.ev_bidifac "
            "or lmf.bidifac, or build the grid without groups."
        )
    elif rows == cols:
        problem = "needs two or more linked blocks. For one matrix, use lmf.low_rank."
    elif cols > 1 and not horizontal:
        problem = "needs blocks that share samples. For shared features, use lmf.jive."
    else:
        return ROWS if rows > 1 else COLS
    raise InputError(f"{method} {problem}")


def check_ranks(name: str, given: Any, limits: Sequence[int]) -> list[int] | None:
    """Return a rank for each block, from one number or a list. None leaves them to the method."""
    if given is None:
        return None
    ranks = list(given) if np.ndim(given) else [given] * len(limits)
    if len(ranks) != len(limits):
        raise InputError(f"{name} must be one number, or a list of {len(limits)}; got {given!r}.")
    for rank, limit in zip(ranks, limits, strict=True):
        check_count(name, rank)
        if rank > limit:
            raise InputError(f"{name} can be at most {limit:,} here; got {given!r}.")
    return ranks


def check_paired(joint_rank: Any, individual_ranks: Any) -> None:
    """Raise unless both kinds of rank are given, or neither."""
    if (joint_rank is None) != (individual_ranks is None):
        raise InputError("Give both joint_rank and individual_ranks, or neither.")


def paired_ranks(joint_rank: Any, individual_ranks: Any, limits: Sequence[int]) -> list[int] | None:
    """Return the joint rank and then each block's, which together stay within its limit."""
    if not (joint := check_ranks("joint_rank", joint_rank, [min(limits)])):
        return None
    rest = [limit - joint[0] for limit in limits]
    return joint + (check_ranks("individual_ranks", individual_ranks, rest) or [])


def of_full_rank(modules: Mapping[Support, Factors]) -> dict[Support, Factors]:
    """Return the modules without their empty components."""
    axes = {
        s: principal_axes(*own) for s, own in modules.items() if own[ROWS].any() and own[COLS].any()
    }
    lengths = {s: np.linalg.norm(left, axis=1) for s, (left, _) in axes.items()}
    least = NEGLIGIBLE * max((own[0] for own in lengths.values()), default=0)
    return {
        s: (left[lengths[s] > least], right[lengths[s] > least])
        for s, (left, right) in axes.items()
        if lengths[s][0] > least
    }
