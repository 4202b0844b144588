"""An imputation in a saved file: its fit at the root, and its tables in /extras/imputation."""

import numpy as np

from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.imputation.imputer import Filled
from linkedmf.imputation.in_memory import InMemory
from linkedmf.imputation.on_demand import OnDemand
from linkedmf.imputation.result import Imputation
from linkedmf.io.store.fits import read_fit, write_fit
from linkedmf.io.store.grids import read_axes, write_axes
from linkedmf.io.store.imputation import learned
from linkedmf.io.store.imputation.version1 import migrate_imputation
from linkedmf.io.store.kinds import Kind
from linkedmf.io.store.tree import Tree


def write_imputation(result: Imputation) -> Tree:
    """Return the tree of an imputation. One that is filled on demand needs only its fit."""
    source = result.source
    group: Tree = {"on_demand": isinstance(source, OnDemand)}
    if isinstance(source, InMemory):
        filled, row_sets = source.filled, range(len(result.fit.data.row_sets))
        values, sd = result.values.to_numpy(), result.sd.to_numpy()
        same_scale = np.array_equal(values, filled.values) and np.array_equal(sd, filled.sd)
        group |= {
            "new_samples": write_axes(source.axes)["col_sets"] if source.is_new else None,
            "values": values,
            "sd": sd,
            "was_missing": np.isnan(source.given),
            "only_mean": filled.only_mean,
            "hole_kinds": filled.kinds,
            "size_factors": source.sizes,
            "model_scale": None if same_scale else {"values": filled.values, "sd": filled.sd},
            "probabilities": [source.probabilities.get(i) for i in row_sets],
            "detection_limits": [filled.limits.get(i) for i in row_sets],
            "inner_holdout": filled.summary and learned.write_summary(filled.summary),
            "imputer": learned.write_imputer(result.fit, source.imputer),
        }
    return write_fit(result.fit) | {"extras": {"imputation": group}}


def read_imputation(tree: Tree) -> Imputation:
    """Undo `write_imputation`."""
    fit, group = read_fit(tree), tree["extras"]["imputation"]
    if group["on_demand"]:
        return Imputation(OnDemand(fit))
    new, scaled, summary = (
        group["new_samples"],
        group["model_scale"] or group,
        group["inner_holdout"],
    )
    limits, probabilities = (
        {i: each for i, each in enumerate(group[name]) if each is not None}
        for name in ("detection_limits", "probabilities")
    )
    cells = scaled["values"], scaled["sd"], group["hole_kinds"], group["only_mean"]
    filled = Filled(*cells, summary and learned.read_summary(summary), limits)
    axes = fit.data.axes[ROWS], read_axes(tree | {"col_sets": new or tree["col_sets"]})[COLS]
    samples = axes, np.where(group["was_missing"], np.nan, group["values"]), group["size_factors"]
    imputer = learned.read_imputer(fit, group["imputer"])
    result = Imputation(
        source := InMemory(fit, imputer, *samples, bool(new), filled, probabilities)
    )
    if "sd" in group:  # version 1 had only the model's scale, from which these were computed
        result.values, result.sd = source.labelled(group["values"]), source.labelled(group["sd"])
    return result


IMPUTATION = Kind(Imputation, write_imputation, read_imputation, migrate_imputation)
