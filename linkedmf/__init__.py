"""Shared and specific structure in linked matrices, and their missing values."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from linkedmf import datasets
from linkedmf.core.decomposition import Decomposition
from linkedmf.core.errors import ConvergenceWarning, DataWarning, DeviceError, InputError
from linkedmf.core.linked import LinkedMatrices
from linkedmf.core.module import Module
from linkedmf.datasets.simulation import Simulation, simulate
from linkedmf.evb.fit import ev_bidifac

if TYPE_CHECKING:
    from linkedmf import plotting as pl
    from linkedmf import recommend
    from linkedmf import tools as tl
    from linkedmf.classic.ajive import ajive
    from linkedmf.classic.bidifac import bidifac
    from linkedmf.classic.bifactor import bifactor
    from linkedmf.classic.disco_sca import disco_sca
    from linkedmf.classic.gipca import gipca
    from linkedmf.classic.jive import jive
    from linkedmf.classic.low_rank import low_rank
    from linkedmf.classic.slide import slide
    from linkedmf.evaluation.holdout import Holdout, holdout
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

# These bring libraries of their own, which a plain fit should not wait for.
_ON_DEMAND = {
    "ajive": "classic.ajive",
    "bidifac": "classic.bidifac",
    "bifactor": "classic.bifactor",
    "disco_sca": "classic.disco_sca",
    "gipca": "classic.gipca",
    "jive": "classic.jive",
    "low_rank": "classic.low_rank",
    "slide": "classic.slide",
    "Holdout": "evaluation.holdout",
    "holdout": "evaluation.holdout",
    "LinkedImputer": "imputation.estimator",
    "impute": "imputation.impute",
    "pool": "imputation.pooling",
    "Imputation": "imputation.result",
    "read": "io.reading",
    "read_samples": "io.sample_tables",
    "read_zarr": "io.stores",
    "write_zarr": "io.stores",
    "annotate": "io.annotating",
    "save": "io.saving",
    "load": "io.saving",
    "to_mofa": "io.mofa",
    "report": "plotting.report",
}
_PACKAGES = {"recommend": "recommend", "tl": "tools", "pl": "plotting"}


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"{__name__}.{_PACKAGES[name]}")
    if name in _ON_DEMAND:
        return getattr(import_module(f"{__name__}.{_ON_DEMAND[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
