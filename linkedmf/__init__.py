"""Shared and specific structure in linked matrices, and their missing values."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from linkedmf import datasets, recommend
    from linkedmf import plotting as pl
    from linkedmf import tools as tl
    from linkedmf.classic.ajive import ajive
    from linkedmf.classic.bidifac import bidifac
    from linkedmf.classic.bifactor import bifactor
    from linkedmf.classic.disco_sca import disco_sca
    from linkedmf.classic.gipca import gipca
    from linkedmf.classic.jive import jive
    from linkedmf.classic.low_rank import low_rank
    from linkedmf.classic.slide import slide
    from linkedmf.core.decomposition import Decomposition
    from linkedmf.core.errors import ConvergenceWarning, DataWarning, DeviceError, InputError
    from linkedmf.core.linked import LinkedMatrices
    from linkedmf.core.module import Module
    from linkedmf.datasets.simulation import Simulation, simulate
    from linkedmf.evaluation.holdout import Holdout, holdout
    from linkedmf.evb.fit import ev_bidifac
    from linkedmf.imputation.estimator import LinkedImputer
    from linkedmf.imputation.impute import impute
    from linkedmf.imputation.pooling import pool
    from linkedmf.imputation.result import Imputation
    from linkedmf.io.annotating import annotate
    from linkedmf.io.mofa import to_mofa
    from linkedmf.io.reading import read
    from linkedmf.io.sample_tables import read_samples
    from linkedmf.io.saving import load, save
    from linkedmf.io.stores import read_zarr, write_zarr
    from linkedmf.plotting.report import report

__version__ = "0.1.0"
__all__ = [
    "ConvergenceWarning",
    "DataWarning",
    "Decomposition",
    "DeviceError",
    "Holdout",
    "Imputation",
    "InputError",
    "LinkedImputer",
    "LinkedMatrices",
    "Module",
    "Simulation",
    "ajive",
    "annotate",
    "bidifac",
    "bifactor",
    "datasets",
    "disco_sca",
    "ev_bidifac",
    "gipca",
    "holdout",
    "impute",
    "jive",
    "load",
    "low_rank",
    "pl",
    "pool",
    "read",
    "read_samples",
    "read_zarr",
    "recommend",
    "report",
    "save",
    "simulate",
    "slide",
    "tl",
    "to_mofa",
    "write_zarr",
]

# Each name is imported at its first use, so that `linkedmf --help` waits for no library.
_MODULES = {
    "classic.ajive": "ajive",
    "classic.bidifac": "bidifac",
    "classic.bifactor": "bifactor",
    "classic.disco_sca": "disco_sca",
    "classic.gipca": "gipca",
    "classic.jive": "jive",
    "classic.low_rank": "low_rank",
    "classic.slide": "slide",
    "core.decomposition": "Decomposition",
    "core.errors": "ConvergenceWarning DataWarning DeviceError InputError",
    "core.linked": "LinkedMatrices",
    "core.module": "Module",
    "datasets.simulation": "Simulation simulate",
    "evaluation.holdout": "Holdout holdout",
    "evb.fit": "ev_bidifac",
    "imputation.estimator": "LinkedImputer",
    "imputation.impute": "impute",
    "imputation.pooling": "pool",
    "imputation.result": "Imputation",
    "io.annotating": "annotate",
    "io.mofa": "to_mofa",
    "io.reading": "read",
    "io.sample_tables": "read_samples",
    "io.saving": "load save",
    "io.stores": "read_zarr write_zarr",
    "plotting.report": "report",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
_PACKAGES = {"datasets": "datasets", "recommend": "recommend", "tl": "tools", "pl": "plotting"}


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"{__name__}.{_PACKAGES[name]}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
