"""Imputations, imputers and hold-outs of version 1, as trees of today's format.

This file imports none of our classes. The names of fields here, and the constants and names of
predictors in version1.json, are those of release 0.1. They must never follow the code.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.io.store.tree import Tree
from linkedmf.io.store.version1 import migrate_axes, migrate_fit

RELEASE = json.loads(Path(__file__).with_suffix(".json").read_text())
HOLES = {1: "entry", 2: "column", 3: "row", 4: "block"}


def migrate_imputation(old: Tree) -> Tree:
    """Return the tree of an imputation. Its values and sd are computed when it is read."""
    tree = migrate_fit(old["fit"])
    group: Tree = {"on_demand": old["class"] == "ImputationOnDemand"}
    if not group["on_demand"]:
        filled, given, limits = old["filled"], old["outward"]["given"], old["imputer"]["limits"]
        imputer, row_sets = _imputer(old["imputer"], tree), range(len(tree["row_sets"]))
        group |= {
            "new_samples": None if filled["own"] else migrate_axes(given["axes"])["col_sets"],
            "values": given["values"],
            "was_missing": np.isnan(given["values"]),
            "only_mean": filled["only_mean"],
            "hole_kinds": filled["kinds"],
            "size_factors": old["outward"]["sizes"],
            "model_scale": {"values": filled["values"], "sd": filled["sd"]},
            "probabilities": [old["outward"]["chances"].get(i) for i in row_sets],
            "detection_limits": [limits[i]["level"] if i in limits else None for i in row_sets],
            "inner_holdout": imputer.get("inner_holdout"),
            "imputer": imputer,
        }
    return tree | {"extras": {"imputation": group}}


def migrate_imputer(old: Tree) -> Tree:
    """Return the tree of a scikit-learn imputer."""
    state, group = old["state"], dict(old["settings"])
    tree: Tree = {"extras": {}}
    if "imputation_" in state:
        tree = migrate_imputation(state["imputation_"])
        group["column_order"] = np.concatenate(list(state["_members"].values()))
        group["column_names"] = state.get("feature_names_in_")
    tree["extras"]["imputer"] = group
    return tree


def migrate_holdout(old: Tree) -> Tree:
    """Return the tree of a hold-out."""
    return {"extras": {"holdout": {k: old[k] for k in ("blocks", "features", "cells", "level")}}}


def _imputer(old: Tree, fit: Tree) -> Tree:
    settings, limits = old["settings"], []
    for i, limit in old["limits"].items():
        probit = np.array([limit[name] for name in ("level", "width", "at_random", "sharpness")])
        limits.append({"row_set": i, "probit": probit, "features": list(old["features"][i])})
    group: Tree = {"method": "stack" if settings["stack"] else "ev_bidifac", "limits": limits}
    group |= {"censoring": settings["censoring"], "seed": settings["seed"]}
    group["constants"] = {name: np.array(value) for name, value in RELEASE["constants"].items()}
    if fit["pseudo_data"]:
        group["gaussian_fit"] = migrate_fit(settings["fit"])
    return group | (_calibration(old["calibration"], fit["row_sets"]) if old["calibration"] else {})


def _calibration(old: tuple[dict[int, Tree], pd.DataFrame], row_sets: list[Tree]) -> Tree:
    holes, errors, rows = {}, {}, list[Any]()
    for number, learned in old[0].items():
        kind, model = HOLES[number], learned["errors"]
        covariates = {"covariate_means": model["center"], "covariate_range": model["bounds"]}
        log_sd = {"coefficients": model["slopes"], "intercepts": model["levels"], **covariates}
        holes[kind] = {"weights": learned["weights"], "log_sd": log_sd}
        errors[kind] = {"quantiles": model["quantiles"], "correlation": learned["together"]}
        for row_set, weights in zip(row_sets, learned["weights"], strict=True):
            pairs = zip(RELEASE["predictors"][kind], weights, strict=False)
            rows += [(kind, row_set["name"], *pair) for pair in pairs]
    table = pd.DataFrame(rows, columns=["kind", "row_set", "predictor", "weight"])
    summary = {"validation": old[1], "weights": table, "errors": errors}
    return {"holes": holes, "inner_holdout": summary}
