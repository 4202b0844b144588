"""The objects that a saved file may hold, by their names in it. Nothing else is ever built."""

import dataclasses
from importlib import import_module
from typing import Any

import pandas as pd

from linkedmf.core.memory import check_dense
from linkedmf.core.result.solution import ShrinkageRule, Solution, SolverOptions
from linkedmf.linalg.storage.chunked import Chunked

# These names, and those of the fields, are the format. Changing one needs a migration.
MODULES = {
    "core.grid.axis": "Axis",
    "core.result.decomposition": "Decomposition",
    "core.result.solution": "Convergence",
    "core.preprocess.depth": "DepthTrend",
    "core.preprocess.families": "Family",
    "core.grid.linked": "LinkedMatrices",
    "core.result.model": "Model",
    "core.preprocess.preparation": "Preparation",
    "core.grid.presence": "Support",
    "core.result.projection": "Penalty",
    "core.preprocess.samples": "Samples",
    "core.grid.sparse": "SparseBlock",
    "evaluation.holdout": "Holdout",
    "imputation.calibration": "Lesson",
    "imputation.censoring": "Limit",
    "imputation.error_model": "ErrorModel",
    "imputation.estimator": "LinkedImputer",
    "imputation.holes": "Kind",
    "imputation.imputer": "Filled Imputer",
    "imputation.on_demand": "ImputationOnDemand",
    "imputation.result": "Imputation",
    "imputation.scales": "Outward",
    "linalg.storage.values": "SparseValues",
    "recommend.catalog": "Catalog",
    "recommend.cold": "Guess",
    "recommend.context": "Context",
    "recommend.covariates": "Turn UserCovariates UserPrior",
    "recommend.directau": "DirectAU",
    "recommend.evb": "EVB",
    "recommend.evb_implicit": "Spectral",
    "recommend.evb_ratings": "Posterior",
    "recommend.features": "Features",
    "recommend.fitted": "Fitted",
    "recommend.fm": "Contextual FM",
    "recommend.grids": "Levels",
    "recommend.lightfm": "BPR Embedded LightFM",
    "recommend.machine": "Machine",
    "recommend.ncf": "NCF Neural",
    "recommend.network": "Network",
    "recommend.pmf": "Factored PMF",
    "recommend.popularity": "Popularity",
    "recommend.scorer": "Scale Scorer",
}
HOMES = {name: f"linkedmf.{module}" for module, names in MODULES.items() for name in names.split()}
RECOMMENDERS = ("BPR", "DirectAU", "EVB", "FM", "LightFM", "NCF", "PMF", "Popularity")
FITTED_ESTIMATOR = ("imputation_", "n_features_in_", "feature_names_in_", "_members", "_training")


def is_saved(value: Any) -> bool:
    """Whether `value` is one of the package's objects that can be saved."""
    return HOMES.get(type(value).__name__) == type(value).__module__


def parts_of(value: Any) -> dict[str, Any]:
    """Return the fields that `built` makes the object from."""
    name = type(value).__name__
    if name == "LinkedMatrices":
        return {"axes": value.axes, "blocks": [[_held(b) for b in row] for row in value.blocks]}
    if name == "Decomposition":
        names = "data model method convergence settings preparation pseudo_data notes"
        parts = {key: getattr(value, key) for key in names.split()}
        if (solver := value.solution.solver) and value.method != "Planted":
            noise = "median" if solver.shrinkage is ShrinkageRule.SOFT else solver.noise
            parts["settings"] = value.settings | {"noise": noise}
        return parts
    if name == "Kind":
        return {"value": value.value}
    if name == "Support":
        return dict(value._asdict())
    if name == "LinkedImputer":
        state = {key: getattr(value, key) for key in FITTED_ESTIMATOR if hasattr(value, key)}
        return {"settings": value.get_params(), "state": state}
    if name == "Imputer":
        settings = {key: getattr(value, key) for key in ("fit", "stack", "censoring", "seed")}
        learned = {"limits": value.detection.limits, "features": value.detection.features}
        return {"settings": settings, "calibration": vars(value).get("calibration"), **learned}
    if not dataclasses.is_dataclass(value):
        return dict(value.parts)
    fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if name in RECOMMENDERS:
        return {
            "settings": fields,
            "state": vars(value)["_state"],
            "history": getattr(value, "history", None),
        }
    return fields


def _held(block: Any) -> Any:
    if not isinstance(block, Chunked):
        return block
    if block.sparse:
        return block.whole()
    check_dense(block.shape, block.dtype.itemsize)
    return block.dense()


def built(name: str, parts: dict[str, Any]) -> Any:
    """Make an object from its fields."""
    kind = getattr(import_module(HOMES[name]), name)
    if name == "LinkedMatrices":
        return kind.build(parts["axes"], lambda i, j: parts["blocks"][i][j])
    if name == "Decomposition":
        settings, solver = parts["settings"], None
        center, noise = settings.get("center", True), settings.get("noise", "feature")
        if noise == "median":
            solver = SolverOptions(center, "block", ShrinkageRule.SOFT)
        elif "noise" in settings or parts["method"] == "Planted":
            solver = SolverOptions(center, noise)
        if parts["method"] != "EV-BIDIFAC":
            settings.pop("noise", None)
        fields = (parts.pop(key) for key in ("model", "convergence", "notes"))
        return kind(solution=Solution(*fields, solver), **parts)  # type: ignore[call-arg]
    if name == "LinkedImputer":
        value = kind(**parts["settings"])
        vars(value).update(
            {key: own for key, own in parts["state"].items() if key in FITTED_ESTIMATOR}
        )
    elif name == "Imputer":
        value = kind(**parts["settings"], device="cpu")
        value.detection.limits, value.detection.features = parts["limits"], parts["features"]
        if parts["calibration"] is not None:
            value.calibration = parts["calibration"]
    elif name in RECOMMENDERS:
        value = kind(**parts["settings"])
        value._state = parts["state"]
        if isinstance(parts["history"], pd.DataFrame):
            value.history = parts["history"]
    else:
        value = kind(**parts)
    return value
