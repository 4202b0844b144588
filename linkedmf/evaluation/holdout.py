"""Hide observed values, fill them, and measure how well that went."""

import copy
import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, Literal

import numpy as np
import pandas as pd

from linkedmf.classic.completion import knn, structure_mc
from linkedmf.classic.methods import DECOMPOSITIONS, accepted_options
from linkedmf.core.errors import DataWarning, InputError, check_count, check_range, listing
from linkedmf.core.grid.linked import LinkedMatrices, as_linked
from linkedmf.core.memory import check_memory
from linkedmf.core.preprocess.families import Family
from linkedmf.core.preprocess.preparation import Preparation
from linkedmf.core.preprocess.samples import Samples
from linkedmf.evaluation.result import Holdout, by_block, by_feature, some_cells
from linkedmf.evb.fit import ev_bidifac
from linkedmf.imputation.holes import Kind, MaskSampler, classify, without
from linkedmf.imputation.impute import BYTES_PER_CELL, METHODS, impute
from linkedmf.linalg.arrays import Bools, Floats

logger = logging.getLogger(__name__)

MODELS = {"pmf": "PMF", "fm": "FM"}  # of linkedmf.recommend
COMPLETIONS = {"knn": knn, "structure_mc": structure_mc}
NAMES = tuple(dict.fromkeys([*METHODS, *DECOMPOSITIONS, *COMPLETIONS, *MODELS]))
BYTES_PER_TRIAL = 250  # of one hidden cell by one method, at the peak
KINDS = {Kind.ENTRY, Kind.COLUMN, Kind.ROW}


def holdout(
    data: Any,
    *,
    methods: Sequence[Any] = METHODS,
    share: float = 0.05,
    repeats: int = 3,
    level: float = 0.9,
    device: Literal["cpu", "cuda"] = "cpu",
    seed: int = 0,
    **options: Any,
) -> Holdout:
    """Measure the error and the coverage of imputation on your data.

    Each repeat hides entries, columns of blocks and rows of blocks, then fits from the start. A
    column or row is hidden only if another block has it.

    Parameters
    ----------
    data : LinkedMatrices, DataFrame, array, AnnData or MuData
        The grid. One DataFrame or array is features × samples.
    methods : list, default ("stack", "ev_bidifac")
        Methods of `impute`, which give intervals, and any of these, which do not: "bidifac",
        "eb_sep", "eb_joint", "nn_sep", "nn_joint", "ht_sep", "ht_joint", "jive", "ajive", "slide",
        "disco_sca", "gipca", "bifactor", "knn", "structure_mc", "pmf", "fm", or a model of ratings
        from `linkedmf.recommend` with the settings that you choose.
    share : float, default 0.05
        The share hidden of the entries, of the columns and of the rows; at most 0.25.
    repeats : int, default 3
        The number of masks. More give more cells to judge each feature by.
    level : float, default 0.9
        The level of the intervals.
    device : {"cpu", "cuda"}, default "cpu"
        Where the fits run.
    seed : int, default 0
        Seeds the masks and the fits.
    **options : dict
        Other arguments of `ev_bidifac`, such as `modules`, `family` and `variable`.

    Returns
    -------
    Holdout
        The error and the coverage by method, kind of hole and block, the error of each feature,
        and a sample of the hidden cells.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> result = lmf.holdout(lmf.simulate([150, 100], 60).data, repeats=1)
    >>> result.blocks["kind"].unique().tolist()
    ['entry', 'column']
    """
    check_count("seed", seed)
    chosen = _named_methods(methods, seed)
    check_count("repeats", repeats, 1)
    check_range("level", level, 0, 1)
    if not 0 < share <= 0.25:
        raise InputError(f"share must be in (0, 0.25]; got {share}.")
    data = as_linked(data)
    preparation = Preparation.of(data, options.pop("family", "auto"), options.pop("variable", None))
    data, families, trials = preparation.kept_features(data), preparation.families, []
    way_out = "Keep fewer features with variable=, or fewer samples with data.select."
    per_cell = 1.5 * BYTES_PER_CELL + BYTES_PER_TRIAL * len(KINDS) * share * repeats * len(chosen)
    check_memory(per_cell * data.shape[0] * data.shape[1], "A hold-out", way_out)
    options["family"] = {name: f.name for name, f in zip(data.row_sets, families, strict=True)}
    options |= {"device": device, "seed": seed}
    # Outliers that a fit would leave out become holes here, since no method could predict them.
    limited = [Family("gaussian", outlier_limits=family.outlier_limits) for family in families]
    data = replace(preparation, families=limited).to_model_scale(data)
    # Errors are on the log scale where the model is, but with no size factors: those would leak.
    scales = [replace(family, trend=None, outlier_limits=None) for family in families]
    logs = replace(
        preparation, families=scales, sizes=np.ones_like(preparation.sizes)
    ).to_model_scale
    truth, logged_truth = data.to_numpy(), logs(data).to_numpy()
    sampler, logged = MaskSampler(truth, data.axes, seed), np.array([f.logged for f in families])
    for number in range(1, repeats + 1):
        logger.info("Mask %d of %d", number, repeats)
        hidden = sampler.cells(KINDS, share, share, like_holes=False)
        masked, fit = without(data, hidden), None
        cells = _hidden_cells(logs(masked), logged_truth, hidden)
        at = cells["row"], cells["column"]
        cells = cells.assign(actual=truth[at], logged=logged[cells["row_set"]])
        for name, method in chosen.items():
            if method in METHODS:
                with warnings.catch_warnings(action="ignore", category=DataWarning):
                    fit = fit or ev_bidifac(masked, **options)
                # The hidden values were all observed, so no limit of detection applies to them.
                settings = {"method": method, "censoring": False, "device": device}
                filled = impute(masked, fit=fit, seed=seed + number, **settings)
                grids, estimate = (filled.values, *filled.interval(level)), logs(filled.values)
                values, low, high = (grid.to_numpy()[at] for grid in grids)
            else:
                with warnings.catch_warnings(action="ignore", category=DataWarning):
                    estimate = _estimate(method, masked, logs, options)
                unlogged = [
                    scale.to_input_scale(estimate.row_set(i)) for i, scale in enumerate(scales)
                ]
                values = np.vstack(unlogged)[at]
                low = high = np.full(len(values), np.nan)
            covered = np.where(np.isnan(low), np.nan, (low <= truth[at]) & (truth[at] <= high))
            squared = (estimate.to_numpy()[at] - logged_truth[at]) ** 2
            found = {"imputed": values, "low": low, "high": high, "width": high - low}
            trial = cells.assign(method=name, squared=squared, coverage=covered, **found)
            trials.append(trial[~np.isnan(squared)])
    table = pd.concat(trials, ignore_index=True)
    trials.clear()
    if table.empty:
        raise InputError(
            "The data is too small to hide any of it that these methods can predict. Raise share "
            "or repeats."
        )
    sample = some_cells(table, data, list(chosen), seed)
    return Holdout(by_block(table, data), by_feature(table, data), sample, level)


def _named_methods(methods: Sequence[Any], seed: int) -> dict[str, Any]:
    """Return the methods by their names, with "pmf" and "fm" as models of ratings."""
    listed = list(methods) if isinstance(methods, list | tuple) else []
    if not listed or not all(m in NAMES or getattr(m, "predicts_ratings", False) for m in listed):
        raise InputError(
            f"methods must be a list from {listing(NAMES, len(NAMES))}, or of models of ratings; "
            f"got {methods!r}."
        )
    named = {str(method): method for method in listed}
    for name in named.keys() & MODELS.keys():
        named[name] = getattr(import_module("linkedmf.recommend"), MODELS[name])(seed=seed)
    return named


def _estimate(
    method: Any,
    masked: LinkedMatrices,
    logs: Callable[[LinkedMatrices], LinkedMatrices],
    options: Mapping[str, Any],
) -> LinkedMatrices:
    """Return the values of a method that gives no intervals, on the scale of the errors."""
    if method in COMPLETIONS:
        return Samples.of(masked).grid(COMPLETIONS[method](logs(masked), options["seed"]))
    if method in DECOMPOSITIONS:
        return logs(DECOMPOSITIONS[method](masked, **accepted_options(method, options)).fitted())
    fitted: LinkedMatrices = copy.copy(method).fit(logs(masked)).fitted()
    return fitted


def _hidden_cells(masked: LinkedMatrices, truth: Floats, hidden: Bools) -> pd.DataFrame:
    """List the hidden cells, with the squared error of filling in the mean."""
    values, (rows, cols) = masked.to_numpy(), masked.axes
    sums, counts = (
        np.add.reduceat(each, [span.start for span in cols.spans], axis=1, dtype=float)
        for each in (np.nan_to_num(values), ~np.isnan(values))
    )
    overall = sums.sum(axis=1, keepdims=True) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    means = np.where(counts > 0, sums / np.maximum(counts, 1), overall)
    kinds = classify(~np.isnan(values), masked.axes)
    row, column = np.nonzero(hidden & (kinds != Kind.BLOCK) & counts.any(axis=1, keepdims=True))
    col_set, actual = cols.index.codes[0][column], truth[row, column]
    places = {"row_set": rows.index.codes[0][row], "col_set": col_set, "row": row, "column": column}
    baseline = (actual - means[row, col_set]) ** 2
    return pd.DataFrame({"kind": kinds[row, column], **places, "baseline": baseline})
