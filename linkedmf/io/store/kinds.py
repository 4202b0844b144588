"""The kinds of result that can be saved, and where the code for each one is."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from linkedmf.core.errors import DataWarning
from linkedmf.io.store.tree import Tree

RECOMMENDERS = ("BPR", "DirectAU", "EVB", "FM", "LightFM", "NCF", "PMF", "Popularity")
# By a kind's name in a saved file: the file of this package that defines its `Kind`, under that
# name in capitals, and then the names of its classes, both today's and those in version 1. A file
# is imported only when it is needed, so that loading a fit imports no recommender.
REGISTRY: Mapping[str, tuple[str, ...]] = {
    "grid": ("grids", "LinkedMatrices"),
    "fit": ("fits", "Decomposition"),
    "imputation": ("imputation.results", "Imputation", "ImputationOnDemand"),
    "imputer": ("imputation.estimators", "LinkedImputer"),
    "holdout": ("imputation.holdouts", "Holdout"),
    "recommender": ("recommenders", *RECOMMENDERS),
    "factorization_machine": ("recommenders", "FactorizationMachine", "Machine"),
}


@dataclass(frozen=True)
class Kind:
    """How one public type is saved. The docstring of this package says how to add one.

    Attributes
    ----------
    type
        The class, or the classes, of the results.
    write, read
        From a result to the root of its tree, and back.
    migrate
        From the tree of a file of version 1 to the root that `read` takes.
    version
        The version of the kind's group under /extras, if it has one.
    write_without_data
        The writer for `data=False`, or None if the result cannot work without its data.
    """

    type: type | tuple[type, ...]
    write: Callable[[Any], Tree]
    read: Callable[[Tree], Any]
    migrate: Callable[[Tree], Tree]
    version: int = 1
    write_without_data: Callable[[Any], Tree] | None = None


def kind_named(name: str) -> Kind:
    """Return a registered kind."""
    kind: Kind = getattr(import_module(f"linkedmf.io.store.{REGISTRY[name][0]}"), name.upper())
    return kind


def name_for(classes: Iterable[str]) -> str | None:
    """Return the name of the kind that has the first registered class among these."""
    return next((name for c in classes for name in REGISTRY if c in REGISTRY[name][1:]), None)


def check_constants(stored: Mapping[str, Any], current: Mapping[str, Any], affected: str) -> None:
    """Warn of each constant that had another value in the release that wrote a file."""
    for name, value in stored.items():
        if current.get(name) != value:
            warnings.warn(
                f"The file was saved with {name} = {value}, and this release has "
                f"{current.get(name)}. Its stored tables are unchanged, but {affected} may differ.",
                DataWarning,
                stacklevel=2,
            )
