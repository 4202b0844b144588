"""Recommenders in files of version 1, as trees of today's format. It imports none of our classes.

The old names and the constants here are what release 0.1 had. They must never follow the code.
"""

from typing import Any

import numpy as np

from linkedmf.io.store.tree import Tree
from linkedmf.io.store.version1 import migrate_axes

# The fields whose entries have another name now. Any other field keeps its name.
RENAMED = {
    "Factored": {"ridges": "penalties", "offsets": "history_offsets"},
    "Embedded": {"embeddings": "feature_embeddings", "pool": "negative_pool"},
    "Neural": {"pool": "negative_pool"},
    "Contextual": {"latest": "latest_user_vectors"},
    "Posterior": {"item_spread": "item_variances", "noise": "noise_variance"},
    "Spectral": {
        "guess": "feature_projection",
        "axes": "item_singular_vectors",
        "tail": "item_similarities",
    },
    "Machine": {"parameters": "weights_and_factors", "sizes": "feature_maxima"},
    "Features": {"labels": "names", "scale": "divisor"},
    "Guess": {"average": "mean", "embeddings": "feature_embeddings"},
    "Context": {"sizes": "group_sizes"},
    "Network": {"product": "gmf_rank"},
}
# The fields that were pairs, and are two entries now.
PAIRS = {"range": ("lowest", "highest"), "period": ("first_time", "last_time")}

CONSTANT_FEATURE, COUNT_POWER = 3.0, 0.25
SAMPLING = {
    "negative_draws": 16,
    "random_multiplier": 6364136223846793005,
    "random_increment": 1442695040888963407,
}
ADAGRAD = SAMPLING | {"fold_in_epochs": 50, "adagrad_start": 1.0}
GROUPING = {"least_cell_size": 10_000, "least_group_size": 200, "most_groups": 16}
CONSTANTS = {
    "PMF": SAMPLING | {"fold_in_epochs": 50, "passes": 2, "zeros": 4},
    "FM": SAMPLING | {"fold_in_epochs": 100, "passes": 2, "zeros": 4},
    "NCF": ADAGRAD,
    "BPR": ADAGRAD | GROUPING | {"warp_draws": 10},
    "LightFM": ADAGRAD | GROUPING | {"warp_draws": 10},
    "EVB": {
        "passes": 200,
        "count_power": COUNT_POWER,
        "refresh_steps": 2,
        "least_noise_share": 1e-7,
        "least_feature_noise": 1e-12,
        "rank_tolerance": 1e-6,
        "eigenvalue_tolerance": 1e-12,
    },
}


def migrate_recommender(model: Tree) -> Tree:
    """Return the tree of a recommender, which need not be fitted."""
    method, extra = model["class"], {"history": model["history"]}
    root = {"method": method, "settings": model["settings"], "extras": {"recommender": extra}}
    if (state := model["state"]) is None:
        return root
    catalog, grid = state["catalog"], state["levels"]
    extra |= _entries(state["scorer"])
    extra |= {"predicts_ratings": state["rated"], "constants": CONSTANTS.get(method, {})}
    moments = grid and {"means": grid["means"], "sd": grid["sd"]}
    extra["dense_grid"] = grid and migrate_axes(grid["axes"]) | moments
    count = extra.pop("biases")  # the number of leading columns: (1, bias) or, for items, (bias, 1)
    for side, noun in enumerate(("user", "item")):
        vectors, features = extra.pop(f"{noun}s"), _entries(catalog["features"][side])
        extra[f"{noun}_vectors"] = vectors[:, count:]
        extra[f"{noun}_biases"] = vectors[:, 1 - side] if count > 1 - side else None
        extra[f"{noun}_warm"] = state["warm"][side]
        extra[f"{noun}_features"] = features and features | {"constant": CONSTANT_FEATURE}
        extra[f"{noun}_cold_start"] = _entries(state["guesses"][side])
    block = {"matrix": catalog["pairs"].T, "absent": np.nan if catalog["rated"] else 0.0}
    return root | {
        "row_sets": [{"name": "items", "features": catalog["ids"][1]}],
        "col_sets": [{"name": "users", "samples": catalog["ids"][0]}],
        "data": [[block | {"times": catalog["times"], "columns": catalog["columns"]}]],
    }


def migrate_design_fit(fit: Tree) -> Tree:
    """Return the tree of a factorisation machine that was fitted on a design matrix."""
    return {"extras": {"factorization_machine": _entries(fit)}}


def _entries(part: Any) -> Any:
    """Return an object's fields under today's names. Anything else is returned as it is."""
    if not isinstance(part, dict) or "class" not in part:
        return part
    if part["class"] == "UserPrior":
        return _prior(part)
    entries = {key: _entries(value) for key, value in part.items() if key != "class"}
    for old, new in RENAMED.get(part["class"], {}).items():
        entries[new] = entries.pop(old)
    for key in entries.keys() & PAIRS.keys():
        entries |= dict(zip(PAIRS[key], entries.pop(key), strict=True))
    return entries


def _prior(prior: Tree) -> Tree:
    """Multiply out the linear steps from each input to the prior mean: basis, rotation, slopes."""
    covariates = prior["covariates"]
    bases: Tree = {}
    if covariates["pattern"] is not None:
        bases |= {"history": covariates["pattern"], "log_count": np.ones((1, 1), np.float32)}
    if covariates["feature_axes"] is not None:
        bases["features"] = covariates["feature_axes"]
    intercept, coefficients = prior["mean"], {}
    for name, pca, slopes in zip(bases, covariates["turns"], prior["coefficients"], strict=True):
        coefficients[name] = bases[name] @ pca["axes"] @ slopes
        intercept = intercept - pca["mean"] @ pca["axes"] @ slopes
    found = {"intercept": intercept, "coefficients": coefficients, "penalties": prior["ridge"]}
    return found | {"count_power": COUNT_POWER}
