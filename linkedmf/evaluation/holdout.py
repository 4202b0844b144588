"""Hide observed values, fill them, and measure how well that went."""

import copy
import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, Literal

import numpy as np
import pandas as pd

from linkedmf.classic.completion import knn, structure_mc
from linkedmf.classic.methods import DECOMPOSITIONS, taken
from linkedmf.core.display import Displayed
from linkedmf.core.errors import DataWarning, InputError, check_count, check_range, listing
from linkedmf.core.grid.linked import LinkedMatrices, as_linked
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.memory import check_memory
from linkedmf.core.preprocess.families import Family
from linkedmf.core.preprocess.preparation import Preparation
from linkedmf.core.preprocess.samples import Samples
from linkedmf.evb.fit import ev_bidifac
from linkedmf.imputation.holes import Hider, Kind, classify, without
from linkedmf.imputation.impute import BYTES_PER_CELL, METHODS, impute
from linkedmf.linalg.arrays import Bools, Floats

logger = logging.getLogger(__name__)

MODELS = {"pmf": "PMF", "fm": "FM"}  # of linkedmf.recommend
COMPLETIONS = {"knn": knn, "structure_mc": structure_mc}
NAMES = tuple(dict.fromkeys([*METHODS, *DECOMPOSITIONS, *COMPLETIONS, *MODELS]))
BYTES_PER_TRIAL = 250  # of one hidden cell by one method, at the peak
KEPT_CELLS = 1000
KINDS = {Kind.ENTRY, Kind.COLUMN, Kind.ROW}
# A feature is predictable if its gain on the mean passes so many standard errors, in so many cells.
EVIDENCE, FEWEST_CELLS = 1.645, 5


@dataclass(frozen=True, repr=False, eq=False)
class Holdout(Displayed):
    """What a hold-out measured.

    An `error` is a sum of squares as a share of that of filling in the feature's mean, so 0 is
    perfect and 1 is no gain. The mean is that of the values left in the block or, for a hidden row,
    in the other column sets. Counts and intensities are compared as their log₂.

    Attributes
    ----------
    blocks
        By `method`, `kind` of hole, `row_set` and `col_set`: the number of `cells`, their `error`
        and `rmse`, and the `coverage` and mean `width` of their intervals.
    features
        By `method`, `kind` (entry or column), `row_set` and `feature`: `cells`, `error`, and
        whether the feature is `predictable`: better than its mean, at the one-sided 5% level.
        That is NA with under five cells.
    cells
        Up to 1,000 hidden cells of each `method`, `kind` and `row_set`: the `actual` value, the
        `imputed` one, its interval from `low` to `high`, and whether its error is `logged`.
    level
        The level of the intervals.
    """

    blocks: pd.DataFrame
    features: pd.DataFrame
    cells: pd.DataFrame
    level: float

    def _display(self) -> tuple[str, pd.DataFrame, Sequence[str]]:
        keys = ["kind", "row_set", "method"]
        table = self.blocks.groupby(keys, sort=False)[["error", "coverage"]].mean()
        table["predictable features"] = (
            self.features.groupby(keys)["predictable"].mean().astype(float)
        )
        shown = table.map("{:.0%}".format, na_action="ignore").astype(object).fillna("")
        shown["error"] = table["error"].map("{:.3f}".format)
        note = "Errors are squared, and filling in the means scores 1. Blocks are averaged. "
        note += f"Features are judged if {FEWEST_CELLS} or more of their cells were hidden."
        return f"Hold-out, with {self.level:.0%} intervals", shown, [note]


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
    """Measure the error and the coverage of imputation on your own data.

    Each repeat hides entries, columns of blocks and rows of blocks, then fits from the start. A
    column or row is hidden only if another block has it.

    Parameters
    ----------
    data
        A `LinkedMatrices`, one DataFrame or array (features × samples), an AnnData or a MuData.
    methods
        Methods of `impute`, which give intervals, and any of these, which do not: "bidifac",
        "eb_sep", "eb_joint", "nn_sep", "nn_joint", "ht_sep", "ht_joint", "jive", "ajive", "slide",
        "disco_sca", "gipca", "bifactor", "knn", "structure_mc", "pmf", "fm", or models of ratings
        from `linkedmf.recommend` with settings of your own.
    share
        The share hidden of the entries, of the columns and of the rows.
    repeats
        The number of masks. More give more cells to judge each feature by.
    level
        The level of the intervals.
    device, seed, **options
        As in `ev_bidifac`.

    Returns
    -------
    Holdout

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
    data, families, trials = preparation.chosen(data), preparation.families, []
    way_out = "Keep fewer features with variable=, or fewer samples with data.select."
    per_cell = 1.5 * BYTES_PER_CELL + BYTES_PER_TRIAL * len(KINDS) * share * repeats * len(chosen)
    check_memory(per_cell * data.shape[0] * data.shape[1], "A hold-out", way_out)
    options["family"] = {name: own.name for name, own in zip(data.row_sets, families, strict=True)}
    wild = [Family("gaussian", limits=own.limits) for own in families]
    data = replace(preparation, families=wild).inward(data)  # no method could predict those
    plain = [replace(own, trend=None, limits=None) for own in families]
    # Errors are on the log scale where the model is, but with no size factors: those would leak.
    logs = replace(preparation, families=plain, sizes=np.ones_like(preparation.sizes)).inward
    truth, logged_truth = data.to_numpy(), logs(data).to_numpy()
    hider = Hider(truth, data.axes, seed)
    for number in range(1, repeats + 1):
        logger.info("Mask %d of %d", number, repeats)
        hidden = hider.cells(KINDS, share, share, like_holes=False)
        masked, fit = without(data, hidden), None
        cells = _cells(logs(masked), logged_truth, hidden)
        at = cells["row"], cells["column"]
        cells["actual"], cells["logged"] = (
            truth[at],
            np.array([own.logged for own in families])[cells["row_set"]],
        )
        for name, model in chosen.items():
            if model is not None:
                with warnings.catch_warnings(action="ignore", category=DataWarning):
                    inner = _estimate(
                        model, masked, logs, options | {"seed": seed, "device": device}
                    )
                values = np.vstack([own.outward(inner.row_set(i)) for i, own in enumerate(plain)])[
                    at
                ]
                low = high = np.full(len(values), np.nan)
            else:
                with warnings.catch_warnings(action="ignore", category=DataWarning):
                    fit = fit or ev_bidifac(masked, device=device, seed=seed, **options)
                # The hidden values were all observed, so no limit of detection applies to them.
                settings: dict[str, Any] = {"method": name, "censoring": False, "device": device}
                filled = impute(masked, fit=fit, seed=seed + number, **settings)
                values, low, high = (
                    g.to_numpy()[at] for g in (filled.values, *filled.interval(level))
                )
                inner = logs(filled.values)
            covered = np.where(np.isnan(low), np.nan, (low <= truth[at]) & (truth[at] <= high))
            squared = (inner.to_numpy()[at] - logged_truth[at]) ** 2
            found = {"imputed": values, "low": low, "high": high, "width": high - low}
            trial = cells.assign(method=name, squared=squared, coverage=covered, **found)
            trials.append(trial[~np.isnan(squared)])
    table = pd.concat(trials, ignore_index=True)
    trials.clear()
    if table.empty:
        raise InputError("The data is too small to hide any of it. Raise share or repeats.")
    keys = ["method", "kind", "row_set"]
    some = table.loc[
        table[keys].sample(frac=1, random_state=seed).groupby(keys).head(KEPT_CELLS).index
    ]
    some = some.assign(order=some["method"].map(list(chosen).index)).sort_values(
        ["order", "kind", "row_set"], kind="stable", ignore_index=True
    )
    cells = _named(some, data, ["actual", "imputed", "low", "high", "logged"])
    return Holdout(_by_block(table, data), _by_feature(table, data), cells, level)


def _named_methods(methods: Sequence[Any], seed: int) -> dict[str, Any]:
    """Return each method, or its model of ratings, by its name. One of `impute` is None."""
    listed = isinstance(methods, list | tuple) and methods
    if not listed or not all(
        each in NAMES or getattr(each, "predicts_ratings", False) for each in methods
    ):
        raise InputError(
            f"methods must be a list from {listing(NAMES, len(NAMES))}, or of models of ratings; "
            f"got {methods!r}."
        )
    named: dict[str, Any] = {}
    for method in methods:
        if method in MODELS:
            named[method] = getattr(import_module("linkedmf.recommend"), MODELS[method])(seed=seed)
        else:
            named[str(method)] = None if method in METHODS else method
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
        return logs(DECOMPOSITIONS[method](masked, **taken(method, options)).fitted())
    fitted: LinkedMatrices = copy.copy(method).fit(logs(masked)).fitted()
    return fitted


def _cells(masked: LinkedMatrices, truth: Floats, hidden: Bools) -> pd.DataFrame:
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
    return pd.DataFrame(
        {
            "kind": kinds[row, column],
            "row_set": rows.index.codes[0][row],
            "col_set": col_set,
            "row": row,
            "column": column,
            "baseline": (actual - means[row, col_set]) ** 2,
        }
    )


def _by_block(table: pd.DataFrame, data: LinkedMatrices) -> pd.DataFrame:
    groups = table.groupby(["kind", "row_set", "col_set", "method"])
    means = groups[["squared", "baseline", "coverage", "width"]].mean()
    found = means.assign(
        cells=groups.size(),
        error=_share(means["squared"], means["baseline"]),
        rmse=means["squared"] ** 0.5,
    ).reset_index()
    found["col_set"] = data.axes[COLS].name_index[found["col_set"]]
    return _named(found, data, ["col_set", "cells", "error", "rmse", "coverage", "width"])


def _by_feature(table: pd.DataFrame, data: LinkedMatrices) -> pd.DataFrame:
    # A cell that two masks hid is one piece of evidence.
    cells = table[table["kind"] != Kind.ROW].drop_duplicates(["method", "kind", "row", "column"])
    groups = cells.assign(gain=cells["baseline"] - cells["squared"]).groupby(
        ["kind", "row_set", "row", "method"]
    )
    count, gain = groups.size(), groups["gain"]
    found = pd.DataFrame(
        {
            "cells": count,
            "error": _share(groups["squared"].sum(), groups["baseline"].sum()),
            "predictable": (gain.mean() > EVIDENCE * gain.sem())
            .astype("boolean")
            .where(count >= FEWEST_CELLS),
        }
    ).reset_index()
    found["feature"] = data.axes[ROWS].index.get_level_values("feature")[found["row"]]
    return _named(found, data, ["feature", "cells", "error", "predictable"])


def _share(squared: pd.Series, baseline: pd.Series) -> pd.Series:
    """Where the mean is exact, as for a constant feature, there is no share."""
    return squared / baseline.where(baseline > 0)


def _named(table: pd.DataFrame, data: LinkedMatrices, columns: list[str]) -> pd.DataFrame:
    table["row_set"] = data.axes[ROWS].name_index[table["row_set"]]
    table["kind"] = table["kind"].map({kind.value: kind.name.lower() for kind in Kind})
    return table[["method", "kind", "row_set", *columns]]
