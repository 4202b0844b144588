"""What an imputer learned, with the version and the constants that give it its meaning."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from linkedmf.core.errors import DataWarning, listing
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.imputation import calibration, holes, imputer
from linkedmf.imputation.holes import Kind
from linkedmf.imputation.in_memory import imputer_for
from linkedmf.imputation.stack import kernels, neighbors, predictors, regression, standardized
from linkedmf.imputation.uncertainty import censoring, draws, error_model, variances
from linkedmf.io.store.fits import read_fit, write_fit
from linkedmf.io.store.tree import Tree

# A file's names for the kinds of hole. In a matrix of kinds they are numbered from 1 in this order.
HOLES = {"entry": Kind.ENTRY, "column": Kind.COLUMN, "row": Kind.ROW, "block": Kind.BLOCK}


def constants() -> dict[str, Any]:
    """Return the imputer's version and each of its constants, by their names in a file."""
    return {
        "algorithm_version": imputer.VERSION,
        "holdout_entry_share": calibration.HIDDEN_ENTRIES,
        "holdout_line_share": calibration.HIDDEN_LINES,
        "holdout_target_cells": calibration.WANTED_CELLS,
        "holdout_max_repeats": calibration.MOST_REPEATS,
        "holdout_min_cells": calibration.FEWEST_CELLS,
        "holdout_max_probability": holes.MOST_HIDDEN,
        "holdout_prior_holes": holes.PRIOR_HOLES,
        "holdout_min_block_samples": holes.FEWEST_SAMPLES,
        "weights_pooling": calibration.POOLING,
        "weights_max_cell_weight": calibration.MOST_CELL_WEIGHT,
        "weights_min_gain": calibration.LEAST_GAIN,
        "weights_ridge": calibration.WEIGHT_RIDGE,
        "double_precision_max_cells": standardized.MOST_DOUBLES,
        "entry_regression_ridges": np.array(predictors.ENTRY_RIDGES),
        "entry_regression_steps": regression.STEPS,
        "linear_kernel_ridges": np.array(predictors.LINE_RIDGES),
        "radial_kernel_gammas_and_ridges": np.array(predictors.RADIAL_KERNELS),
        "radial_kernel_max_cases": kernels.MOST_LINES,
        "cohort_mean_ridge": predictors.MEAN_RIDGE,
        "neighbors_of_residuals_for_entries": predictors.ENTRY_NEIGHBORS,
        "neighbors_of_residuals_for_columns": predictors.COLUMN_NEIGHBORS,
        "neighbors_of_residuals_threshold": predictors.RESIDUAL_THRESHOLD,
        "neighbors_of_residuals_ridge": predictors.RESIDUAL_RIDGE,
        "neighbors_of_values": predictors.VALUE_NEIGHBORS,
        "neighbors_of_values_ridge": predictors.VALUE_RIDGE,
        "neighbor_search_max_features": neighbors.MOST_CANDIDATES,
        "neighbor_search_max_samples": neighbors.MOST_SAMPLES,
        "neighbor_search_groups": neighbors.GROUPS,
        "error_regression_ridge": error_model.SLOPE_RIDGE,
        "error_regression_steps": error_model.SCORING_STEPS,
        "error_cap": error_model.MOST_ERROR_RATIO,
        "error_quantiles": error_model.QUANTILES,
        "sd_cap": imputer.MOST_SD_RATIO,
        "constant_feature_min_values": imputer.CONSTANT_VALUES,
        "constant_feature_sd_factor": imputer.CONSTANT_SD,
        "constant_feature_tolerance": variances.ROUNDING,
        "variance_prior_dof": variances.PRIOR_DOF,
        "unknown_loadings_max_values": variances.FEW_VALUES,
        "known_scores_values_per_component": variances.VALUES_PER_SCORE,
        "cohort_difference_cap": variances.MOST_BORROWED,
        "censoring_min_correlation": censoring.LEAST_CORRELATION,
        "censoring_min_z": censoring.LEAST_Z,
        "censoring_small_cohort": censoring.FEW_REPLICATES,
        "censoring_bins": censoring.BINS,
        "censoring_rounds": censoring.ROUNDS,
        "censoring_quadrature_nodes": censoring.NODES,
        "draws_residual_ridge": draws.RESIDUAL_RIDGE,
        "draws_default_correlation": draws.DEFAULT_CORRELATION,
    }


def write_imputer(fit: Decomposition, source: imputer.Imputer) -> Tree:
    """Return the group of an imputer that was made for `fit`."""
    group: Tree = {"method": "stack" if source.stack else "ev_bidifac", "constants": constants()}
    group |= {"censoring": source.censoring, "seed": source.seed}
    if source.model is not fit.model:
        solution = replace(fit.solution, model=source.model)
        gaussian = Decomposition(source.data, solution, method=fit.method)
        group["gaussian_fit"] = write_fit(gaussian, data=False)
    if learned := source.calibration:
        group["inner_holdout"] = write_summary(learned.summary)
        group["holes"] = {
            n: _write_hole(learned, k) for n, k in HOLES.items() if k in learned.weights
        }
    if source.censored is not None:
        group["limits"] = [_write_limit(i, each) for i, each in source.censored.items()]
    return group


def read_imputer(fit: Decomposition, group: Tree) -> imputer.Imputer:
    """Undo `write_imputer`, or leave out what was learned if the code has changed since."""
    model = read_fit(group["gaussian_fit"]).model if "gaussian_fit" in group else None
    settings = group["method"] == "stack", group["censoring"], "cpu", group["seed"]
    found, stored, current = imputer_for(fit, *settings, model), group["constants"], constants()
    same = {n for n in current.keys() & stored.keys() if np.array_equal(stored[n], current[n])}
    if changed := [name for name in current | stored if name not in same]:
        warnings.warn(
            f"The file's imputer differs from this release's in {listing(changed)}. The stored "
            "values, sd, intervals and tables are unchanged. To fill new samples, it learns its "
            "weights again from the stored data, so `transform` and `draw` may differ from before. "
            "To end this warning, impute again and save the result.",
            DataWarning,
            stacklevel=2,
        )
        return found
    if "holes" in group:
        kinds = {HOLES[name]: hole for name, hole in group["holes"].items()}
        weights = {kind: hole["weights"] for kind, hole in kinds.items()}
        models = {kind: _read_error_model(hole["log_sd"]) for kind, hole in kinds.items()}
        summary = read_summary(group["inner_holdout"])
        found.calibration = calibration.Calibration(weights, models, summary)
    if "limits" in group:
        found.censored = {limit["row_set"]: _read_limit(limit) for limit in group["limits"]}
    return found


def write_summary(summary: calibration.HoldoutSummary) -> Tree:
    """Return the group of an inner hold-out's tables, and the distribution of its errors."""
    errors = {
        name: {"quantiles": summary.quantiles[kind], "correlation": summary.correlations[kind]}
        for name, kind in HOLES.items()
        if kind in summary.quantiles
    }
    return {"validation": summary.validation, "weights": summary.weights, "errors": errors}


def read_summary(group: Tree) -> calibration.HoldoutSummary:
    """Undo `write_summary`."""
    quantiles = {HOLES[name]: each["quantiles"] for name, each in group["errors"].items()}
    shared = {HOLES[name]: each["correlation"] for name, each in group["errors"].items()}
    return calibration.HoldoutSummary(group["validation"], group["weights"], quantiles, shared)


def _write_hole(learned: calibration.Calibration, kind: Kind) -> Tree:
    model = learned.error_models[kind]
    covariates = {"covariate_means": model.center, "covariate_range": model.bounds}
    log_sd = {"coefficients": model.slopes, "intercepts": model.intercepts, **covariates}
    return {"weights": learned.weights[kind], "log_sd": log_sd}


def _read_error_model(log_sd: Tree) -> error_model.ErrorModel:
    covariates = log_sd["covariate_means"], log_sd["covariate_range"]
    return error_model.ErrorModel(log_sd["coefficients"], *covariates, log_sd["intercepts"])


def _write_limit(row_set: int, stored: censoring.Censoring) -> Tree:
    limit = stored.limit
    return {
        "row_set": row_set,
        "probit": np.array([limit.level, limit.width, limit.at_random, limit.sharpness]),
        "features": [stored.feature_sd, stored.mean_sd, stored.missing_share],
    }


def _read_limit(limit: Tree) -> censoring.Censoring:
    return censoring.Censoring(censoring.Limit(*limit["probit"].tolist()), *limit["features"])
