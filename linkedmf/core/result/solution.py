"""What a solver is asked for, and what it returns. Entry points add the labels to these."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Literal, TypeAlias

from linkedmf.core.grid.presence import Support
from linkedmf.core.result.model import Model

Center: TypeAlias = bool | Literal["global"]
NoiseKind: TypeAlias = Literal["feature", "block"]

ROUGH_TOL = 0.1


class ShrinkageRule(Enum):
    """How components are shrunk, and so which algorithm fits them."""

    VARIATIONAL = "evb"  # the default fit
    PUBLISHED = "published"  # the paper's cycles of soft thresholding, and then of EVB shrinkage
    SOFT = "soft"  # BIDIFAC, which takes each block's noise from its median singular value


@dataclass(frozen=True)
class SolverOptions:
    """The model that `linkedmf.evb` fits. The defaults, and their meaning, are `ev_bidifac`'s.

    `modules` is None to offer every module, and `families` is empty if all are Gaussian.
    """

    center: Center = True
    noise: NoiseKind = "feature"
    shrinkage: ShrinkageRule = ShrinkageRule.VARIATIONAL
    modules: tuple[Support, ...] | None = None
    families: tuple[str, ...] = ()
    tol: float = 0.02
    max_cycles: int = 500
    max_rank: int | None = None

    def rough(self) -> "SolverOptions":
        """Return the options of a fit whose total signal is all that is needed."""
        return replace(self, tol=max(self.tol, ROUGH_TOL))


@dataclass(frozen=True)
class Convergence:
    """How a fit ended.

    Attributes
    ----------
    converged
        Whether it settled before its limit of cycles.
    cycles
        The number of its cycles.
    change
        How far the last cycle moved the fit, as a share of its own standard error.
    objective
        The free energy after each cycle, in nats and up to a constant. It never rises. It is empty
        for a method that computes none.
    """

    converged: bool
    cycles: int
    change: float
    objective: tuple[float, ...] = ()

    @classmethod
    def of_all(cls, parts: Sequence["Convergence"]) -> "Convergence":
        """Join fits whose objectives add up. One that ended early stays at its last value."""
        cycles = max(part.cycles for part in parts)
        histories = [part.objective for part in parts if part.objective]
        objective = (
            sum(each[min(at, len(each) - 1)] for each in histories) for at in range(cycles)
        )
        converged, change = all(p.converged for p in parts), max(p.change for p in parts)
        return cls(converged, cycles, change, tuple(objective))


@dataclass(frozen=True)
class Solution:
    """A fitted model, how its fit ended, and notes on the data that could not inform it.

    `solver` holds the options with which the solver in `linkedmf.evb` can fit the same model to
    other data, as imputation needs. It is None for a method that has another algorithm.
    """

    model: Model
    convergence: Convergence
    notes: Sequence[str] = ()
    solver: SolverOptions | None = None
