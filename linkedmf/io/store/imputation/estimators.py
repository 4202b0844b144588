"""A `LinkedImputer` in a saved file: /extras/imputer, beside its imputation if it is fitted."""

import pandas as pd

from linkedmf.imputation.estimator import LinkedImputer
from linkedmf.io.store.imputation.results import read_imputation, write_imputation
from linkedmf.io.store.imputation.version1 import migrate_imputer
from linkedmf.io.store.kinds import Kind
from linkedmf.io.store.tree import Tree


def write_imputer(imputer: LinkedImputer) -> Tree:
    """Return the tree of a scikit-learn imputer."""
    group: Tree = {"method": imputer.method, "censoring": imputer.censoring, "seed": imputer.seed}
    tree: Tree = {"extras": {}}
    if hasattr(imputer, "imputation_"):
        tree, group["column_order"] = write_imputation(imputer.imputation_), imputer.column_order_
        group["column_names"] = getattr(imputer, "feature_names_in_", None)
    # As labels, a long list is one dataset and not an attribute for each feature.
    sets, is_list = imputer.row_sets, isinstance(imputer.row_sets, list)
    sets = pd.Index(sets, dtype=object, tupleize_cols=False) if is_list else sets
    tree["extras"]["imputer"] = group | {"row_sets": sets, "row_sets_are_list": is_list}
    return tree


def read_imputer(tree: Tree) -> LinkedImputer:
    """Undo `write_imputer`."""
    group = tree["extras"]["imputer"]
    row_sets = list(group["row_sets"]) if group.get("row_sets_are_list") else group["row_sets"]
    settings = {name: group[name] for name in ("method", "censoring", "seed")}
    imputer = LinkedImputer(row_sets=row_sets, **settings)
    if group.get("column_names") is not None:
        imputer.feature_names_in_ = group["column_names"]
    if "column_order" in group:
        imputer._set_fitted(read_imputation(tree), group["column_order"])
    return imputer


IMPUTER = Kind(LinkedImputer, write_imputer, read_imputer, migrate_imputer)
