"""What a solver is asked for, and what it returns. Entry points add the labels to these."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Literal, TypeAlias

from linkedmf.core.result.model import Model

Center: TypeAlias = bool | Literal["global"]
NoiseKind: TypeAlias = Literal["feature", "block"]


class ShrinkageRule(Enum):
    """How the singular values of each module are shrunk."""

    EVB = "evb"
    SOFT = "soft"  # BIDIFAC, which takes each block's noise from its median singular value


@dataclass(frozen=True)
class SolverOptions:
    """The model that the solver in `linkedmf.evb` fits. The defaults are those of `ev_bidifac`."""

    center: Center = True
    noise: NoiseKind = "feature"
    shrinkage: ShrinkageRule = ShrinkageRule.EVB


@dataclass(frozen=True)
class Convergence:
    """How a fit ended.

    Attributes
    ----------
    converged
        Whether the modules, the filled values and the noise had all settled.
    cycles
        The number of cycles over the modules.
    change
        How far the last cycle moved the modules, as a share of their own standard error.
    """

    converged: bool
    cycles: int
    change: float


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
