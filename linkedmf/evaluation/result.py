"""The result of a hold-out, and its tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from linkedmf.core.display import Displayed
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.imputation.holes import Kind

KEPT_CELLS = 1000  # of each method, kind of hole and row set: enough for a scatter plot
# A feature is predictable if its mean gain over filling in the mean passes a one-sided z test at
# the 5% level. With fewer cells than the second number it is not tested.
CRITICAL_Z, FEWEST_CELLS = 1.645, 5


@dataclass(frozen=True, repr=False, eq=False)
class Holdout(Displayed):
    """What `holdout` measured.

    An `error` is a sum of squares as a share of that of filling in the feature's mean, so 0 is
    perfect and 1 is no gain. The mean is that of the values left in the block or, for a hidden row,
    in the other column sets. Counts and intensities are compared as their log₂.

    Parameters
    ----------
    blocks : DataFrame
        By `method`, `kind` of hole, `row_set` and `col_set`: the number of `cells`, their `error`
        and `rmse`, and the `coverage` and mean `width` of their intervals.
    features : DataFrame
        By `method`, `kind` (entry or column), `row_set` and `feature`: `cells`, `error`, and
        whether the feature is `predictable`: better than its mean, at the one-sided 5% level.
        That is NA with under five cells.
    cells : DataFrame
        Up to 1,000 hidden cells of each `method`, `kind` and `row_set`: the `actual` value, the
        `imputed` one, its interval from `low` to `high`, and whether its error is `logged`.
    level : float
        The level of the intervals.

    Attributes
    ----------
    blocks, features, cells : DataFrame
        The tables above.
    level : float
        The level of the intervals.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> result = lmf.holdout(lmf.simulate(60, 30).data, methods=["ev_bidifac"], repeats=1)
    >>> result.features.columns.tolist()
    ['method', 'kind', 'row_set', 'feature', 'cells', 'error', 'predictable']
    """

    blocks: pd.DataFrame
    features: pd.DataFrame
    cells: pd.DataFrame
    level: float

    def _display(self) -> tuple[str, pd.DataFrame, Sequence[str]]:
        keys = ["kind", "row_set", "method"]
        table = self.blocks.groupby(keys, sort=False)[["error", "coverage"]].mean()
        predictable = self.features.groupby(keys)["predictable"].mean()
        table["predictable features"] = predictable.astype(float)
        shown = table.map("{:.0%}".format, na_action="ignore").astype(object).fillna("")
        shown["error"] = table["error"].map("{:.3f}".format)
        note = "Errors are squared, and filling in the means scores 1. Blocks are averaged. "
        note += f"Features are judged if {FEWEST_CELLS} or more of their cells were hidden."
        return f"Hold-out, with {self.level:.0%} intervals", shown, [note]


def by_block(trials: pd.DataFrame, data: LinkedMatrices) -> pd.DataFrame:
    """Return `Holdout.blocks`, from a table with a row for each hidden cell and method."""
    groups = trials.groupby(["kind", "row_set", "col_set", "method"])
    means = groups[["squared", "baseline", "coverage", "width"]].mean()
    error, rmse = _relative(means["squared"], means["baseline"]), np.sqrt(means["squared"])
    found = means.assign(cells=groups.size(), error=error, rmse=rmse).reset_index()
    found["col_set"] = data.axes[COLS].name_index[found["col_set"]]
    return _labelled(found, data, ["col_set", "cells", "error", "rmse", "coverage", "width"])


def by_feature(trials: pd.DataFrame, data: LinkedMatrices) -> pd.DataFrame:
    """Return `Holdout.features`. A cell that several masks hid counts once in its test."""
    cells = trials[trials["kind"] != Kind.ROW].drop_duplicates(["method", "kind", "row", "column"])
    cells = cells.assign(gain=cells["baseline"] - cells["squared"])
    groups = cells.groupby(["kind", "row_set", "row", "method"])
    count, error = groups.size(), _relative(groups["squared"].sum(), groups["baseline"].sum())
    passes = groups["gain"].mean() > CRITICAL_Z * groups["gain"].sem()
    predictable = passes.astype("boolean").where(count >= FEWEST_CELLS)
    found = pd.DataFrame({"cells": count, "error": error, "predictable": predictable}).reset_index()
    found["feature"] = data.axes[ROWS].index.get_level_values("feature")[found["row"]]
    return _labelled(found, data, ["feature", "cells", "error", "predictable"])


def some_cells(
    trials: pd.DataFrame, data: LinkedMatrices, methods: list[str], seed: int
) -> pd.DataFrame:
    """Return `Holdout.cells`: a random sample, in the order of the methods."""
    keys = ["method", "kind", "row_set"]
    kept = trials[keys].sample(frac=1, random_state=seed).groupby(keys).head(KEPT_CELLS)
    some = trials.loc[kept.index].assign(order=kept["method"].map(methods.index))
    some = some.sort_values(["order", "kind", "row_set"], kind="stable", ignore_index=True)
    return _labelled(some, data, ["actual", "imputed", "low", "high", "logged"])


def _relative(squared: pd.Series, baseline: pd.Series) -> pd.Series:
    """Divide by the error of the mean. Where that is 0, as for a constant feature, give NaN."""
    return squared / baseline.where(baseline > 0)


def _labelled(table: pd.DataFrame, data: LinkedMatrices, columns: list[str]) -> pd.DataFrame:
    table["row_set"] = data.axes[ROWS].name_index[table["row_set"]]
    table["kind"] = table["kind"].map({kind.value: kind.name.lower() for kind in Kind})
    return table[["method", "kind", "row_set", *columns]]
