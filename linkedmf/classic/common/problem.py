"""The checked input of a comparison method, and the labelling of its result."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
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
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.preprocess.families import Family
from linkedmf.core.preprocess.preparation import Preparation
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import Center, Solution


@dataclass(frozen=True)
class Problem:
    """A method's name, its data on the input's scale, how that is prepared, and shared options."""

    method: str
    data: LinkedMatrices
    preparation: Preparation
    notes: Sequence[str]
    center: Center
    seed: int

    @classmethod
    def of(
        cls, method: str, data: Any, family: Any, variable: Any, center: Center, seed: int
    ) -> "Problem":
        """Check the arguments of a least-squares method, which takes 0 and 1 as plain numbers."""
        check_choice("center", center, (True, False, "global"))
        check_count("seed", seed)
        preparation = Preparation.of(data := as_linked(data), family, variable)
        families = [Family("gaussian") if f.name == "binary" else f for f in preparation.families]
        preparation = replace(preparation, families=families)
        return cls(
            method, preparation.kept_features(data), preparation, preparation.notes, center, seed
        )

    @cached_property
    def grid(self) -> LinkedMatrices:
        """The data on the model's scale."""
        return self.preparation.to_model_scale(self.data)

    def result(
        self, solution: Solution, pseudo_data: LinkedMatrices | None = None, **options: object
    ) -> Decomposition:
        """Label a solution and give its warnings. The method's other `options` are recorded."""
        for note in (*self.preparation.outlier_notes, *solution.notes):
            warnings.warn(note, DataWarning, stacklevel=3)
        if not solution.convergence.converged:
            message = f"{self.method} had not settled after {solution.convergence.cycles:,} cycles."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return Decomposition(
            self.data,
            replace(solution, notes=(*self.notes, *solution.notes)),
            method=self.method,
            settings=options | {"center": self.center, "seed": self.seed},
            preparation=self.preparation,
            pseudo_data=pseudo_data,
        )


def linked_side(data: LinkedMatrices, method: str, *, horizontal: bool = True) -> int:
    """Return the side along which a grid has several sets, or raise if `method` cannot take it."""
    rows, cols = len(data.row_sets), len(data.col_sets)
    if rows > 1 and cols > 1:
        reason = (
            f"links blocks in one direction, and this grid is {rows} × {cols}. Use lmf.ev_bidifac "
            "or lmf.bidifac, or build the grid without groups."
        )
    elif rows == cols:
        reason = "needs two or more linked blocks. For one matrix, use lmf.low_rank."
    elif cols > 1 and not horizontal:
        reason = "needs blocks that share samples. For shared features, use lmf.jive."
    else:
        return ROWS if rows > 1 else COLS
    raise InputError(f"{method} {reason}")


def check_ranks(name: str, given: Any, limits: Sequence[int]) -> list[int]:
    """Return a rank for each limit, from one number or a list. None gives an empty list."""
    if given is None:
        return []
    ranks = list(given) if np.ndim(given) else [given] * len(limits)
    if len(ranks) != len(limits):
        raise InputError(f"{name} must be one number, or a list of {len(limits)}; got {given!r}.")
    for rank, limit in zip(ranks, limits, strict=True):
        check_count(name, rank)
        if rank > limit:
            raise InputError(f"{name} can be at most {limit:,} here; got {given!r}.")
    return ranks


def paired_ranks(joint_rank: Any, individual_ranks: Any, limits: Sequence[int]) -> list[int]:
    """Return the joint rank and then each block's, or an empty list if neither is given."""
    if (joint_rank is None) != (individual_ranks is None):
        raise InputError("Give both joint_rank and individual_ranks, or neither.")
    joint = check_ranks("joint_rank", joint_rank, [min(limits)])
    remaining = [limit - sum(joint) for limit in limits]
    return joint + check_ranks("individual_ranks", individual_ranks, remaining)
