"""Shared and specific structure in linked matrices, and their missing values."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from linkedmf.core.decomposition import Decomposition
from linkedmf.core.errors import ConvergenceWarning, DataWarning, DeviceError, InputError
from linkedmf.core.linked import LinkedMatrices
from linkedmf.core.module import Module
from linkedmf.datasets.simulation import Simulation, simulate
from linkedmf.evb.fit import ev_bidifac
from linkedmf.imputation.impute import Imputation, impute

if TYPE_CHECKING:
    from linkedmf.io.reading import read, read_samples

__version__ = "0.1.0"
__all__ = [
    "ConvergenceWarning",
    "DataWarning",
    "Decomposition",
    "DeviceError",
    "Imputation",
    "InputError",
    "LinkedMatrices",
    "Module",
    "Simulation",
    "ev_bidifac",
    "impute",
    "read",
    "read_samples",
    "simulate",
]


def __getattr__(name: str) -> Any:
    # The readers bring their own libraries, which work on arrays should not wait for.
    if name in ("read", "read_samples"):
        return getattr(import_module("linkedmf.io.reading"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
