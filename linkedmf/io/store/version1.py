"""Files of version 1, as trees of today's format. This file imports none of our classes.

Such a file holds numbered arrays and a JSON manifest, which names each object's class and fields.
Those names, and the constants here, are what release 0.1 had. They must never follow the code.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.io.store.labels import typed_index, untagged
from linkedmf.io.store.tree import Tree, sparse_matrix, table

# The group that holds each side's sets, and the dataset of a set's labels.
SETS = (("row_sets", "features"), ("col_sets", "samples"))
CONSTANTS = {
    "depth_log_scale_limit": np.log(3),
    "empty_library_count": 20,
    "log2_limit": 400,
    "logit_limit": 30.0,
    "absolute_ridge_floor": 1e-9,
    "relative_ridge_floor": 1e-12,
}


def decode_manifest(manifest: Any, arrays: Sequence[np.ndarray]) -> Any:
    """Return a manifest's tree. An object is a dict of its fields, with its name under "class".

    Two classes serve as keys of dicts, so a module's support becomes the tuple (rows, cols), and a
    kind of hole becomes its value.
    """

    def decoded(value: Any) -> Any:
        if not isinstance(value, dict):
            return list(map(decoded, value)) if isinstance(value, list) else value
        ((tag, content),) = value.items()
        if tag == "object":
            name, fields = content[0], {key: decoded(part) for key, part in content[1].items()}
            if name == "Support":
                return fields["rows"], fields["cols"]
            return fields["value"] if name == "Kind" else {"class": name, **fields}
        return arrays[content] if tag == "array" else _built(tag, decoded(content))

    return decoded(manifest)


def migrate_axes(axes: Sequence[Tree]) -> Tree:
    """Return /row_sets and /col_sets, from a pair of axes."""
    return {
        sets: [
            {"name": name, noun: labels}
            for name, labels in zip(axis["names"], axis["labels"], strict=True)
        ]
        for axis, (sets, noun) in zip(axes, SETS, strict=True)
    }


def migrate_grid(grid: Tree) -> Tree:
    """Return the tree of a grid."""
    blocks = [[_block(block) for block in row] for row in grid["blocks"]]
    return migrate_axes(grid["axes"]) | {"data": blocks}


def migrate_fit(fit: Tree) -> Tree:
    """Return the tree of a fit. Its loadings, scores and summary are computed when it is read."""
    tree, model, settings = migrate_grid(fit["data"]), fit["model"], dict(fit["settings"])
    for i, row_set in enumerate(tree["row_sets"]):
        row_set |= _row_set(model, fit["preparation"], i)
    # The setting "noise" marked the fits of the EVB solver, and its value "median" BIDIFAC's.
    solver = None
    if "noise" in settings or fit["method"] == "Planted":
        noise = settings.get("noise", "feature")
        noise, shrinkage = ("block", "soft") if noise == "median" else (noise, "evb")
        solver = {"center": settings.get("center", True), "noise": noise, "shrinkage": shrinkage}
    if fit["method"] != "EV-BIDIFAC":
        settings.pop("noise", None)
    supports = sorted(model["modules"], key=lambda s: (-len(s[0]) * len(s[1]), -len(s[0]), s))
    return tree | {
        "method": fit["method"],
        "settings": settings,
        "notes": np.array(fit["notes"], object),
        "constants": CONSTANTS,
        "convergence": {key: fit["convergence"][key] for key in ("converged", "cycles", "change")},
        "solver": solver,
        "logit_steps": 20,
        "logit_damping": 0.5,
        "modules": [_module(model, support, fit["data"]["axes"]) for support in supports],
        "pseudo_data": fit["pseudo_data"] and migrate_grid(fit["pseudo_data"])["data"],
    }


def _built(tag: str, parts: Any) -> Any:
    match tag:
        case "objects":
            return np.fromiter(parts, object, len(parts))
        case "csr" | "csc":
            return sparse_matrix(tag, *parts)
        case "range":
            return pd.RangeIndex(*parts[:3]).rename(parts[3])
        case "index":
            return typed_index(*parts)
        case "series":
            return pd.Series(typed_index(*parts[:2]), parts[2], name=parts[3])
        case "frame":
            return table(parts[0], parts[1], [typed_index(*column) for column in parts[2]])
    return untagged(tag, parts)


def _block(block: Any) -> Any:
    if not isinstance(block, dict):
        return block
    if block["class"] == "SparseBlock":
        return {key: block[key] for key in ("matrix", "absent", "times", "columns")}
    offset = block["offset"] and list(block["offset"])
    return {"matrix": block["matrix"], "observed": list(block["seen"]), "offset": offset}


def _row_set(model: Tree, preparation: Tree, i: int) -> Tree:
    family, trend = preparation["families"][i], preparation["families"][i]["trend"]
    row_set = {
        "means": model["means"][i].T,
        "unshrunk_means": model["score_means"][i].T,
        "noise_sd": model["noise_sd"][i].T,
        "size_factors": preparation["sizes"][i],
        "family": {key: family[key] for key in ("name", "offset", "reference")}
        | {
            "median_of_ratios": family["by_ratio"],
            "outlier_limits": family["limits"],
            "depth_trend": trend
            and {key: trend[key] for key in ("means", "bins", "shifts")}
            | {"log_spreads": trend["spreads"], "size_factor_range": np.array(trend["limits"])},
        },
    }
    if i in model["curvatures"]:
        row_set["curvature"] = model["curvatures"][i]
    if (kept := preparation["kept"][i]) is not None:
        row_set |= {"all_features": preparation["rows"]["labels"][i], "kept": kept}
    return row_set


def _module(model: Tree, support: tuple[Any, Any], axes: Sequence[Tree]) -> Tree:
    module: Tree = {"fitted_order": list(model["modules"]).index(support)}
    for side, name in enumerate(("left_factor", "right_factor")):
        sizes = list(map(len, axes[side]["labels"]))
        inside = np.repeat(np.isin(range(len(sizes)), support[side]), sizes)
        module[SETS[side][0]] = np.array(support[side])
        module[name] = model["modules"][support][side][:, inside].T
    if support in model["rotations"]:
        module["rotation"] = model["rotations"][support]
    if penalty := model["penalties"].get(support):
        counts = {"full_count": penalty["fullest"], "count_margin": 3.0}
        module["shrinkage"] = {"ridge": penalty["ridge"], "relief": penalty["relief"], **counts}
    return module
