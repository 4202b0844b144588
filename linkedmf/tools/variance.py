"""Shares of variance, each with its denominator."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from linkedmf.core.errors import check_choice
from linkedmf.core.grid.presence import ROWS
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.variance import BETWEEN, NOISE, component_sums
from linkedmf.linalg.arrays import spans
from linkedmf.tools.access import check_fit

DENOMINATORS = {
    "factor": "the row set's observed sum of squares, with that between column sets",
    "module": "the row set's observed sum of squares, with that between column sets",
    "component": "the row set's observed sum of squares, with that between column sets",
    "block": "the block's observed sum of squares about the fitted means",
    "feature": "the feature's observed sum of squares about the fitted means",
    "total": "each row set's observed sum of squares, weighted by its number of observations",
}


def variance_explained(
    fit: Decomposition,
    *,
    by: Literal["factor", "module", "component", "block", "feature", "total"] = "factor",
) -> pd.DataFrame:
    """Return the `share` of variance that is explained, with its `denominator` in words.

    Shares come from observed cells, on the model's scale. Where factors overlap each gets its
    Shapley share, so those of one row set can be added, and their total never passes 1. A share can
    be slightly negative.

    Parameters
    ----------
    fit : Decomposition
        A fit by any method.
    by : {"factor", "module", "component", "block", "feature", "total"}, default "factor"
        With "factor" each factor has a row in each row set. With "module" each source has: a
        module, the means between column sets, or noise. With "component" each module's components
        have. "block" and "feature" give the share of the whole signal. "total" gives each source's
        share of the whole grid.

    Returns
    -------
    DataFrame
        The `share` and its `denominator`, after the columns that name a row: `factor` and
        `row_set`; `source` and `row_set`; `module`, `component` and `row_set`; `row_set` and
        `col_set`; `row_set` and `feature`; or `source` alone.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> fit = lmf.ev_bidifac(lmf.simulate([200, 100], [50, 40]).data)
    >>> float(lmf.tl.variance_explained(fit, by="total")["share"].sum().round(6))
    1.0
    """
    check_fit(fit)
    check_choice("by", by, tuple(DENOMINATORS))
    summary = fit.summary()
    if by == "factor":
        table = _by_factor(fit, summary)
    elif by == "block":
        blocks = summary[summary["source"] == NOISE]
        explained = fit.variance_explained.stack().dropna().to_numpy()
        table = blocks[["row_set", "col_set"]].assign(share=explained)
    elif by in ("feature", "component"):
        table = _by_feature_or_component(fit, summary, by)
    else:
        shares = summary.groupby(["source", "row_set"], sort=False)["share_of_row_set"].sum()
        table = shares.rename("share").reset_index()
    if by == "total":
        counts = {
            name: sum(fit.working.counts(i, j)[0].sum() for j in range(len(fit.data.col_sets)))
            for i, name in enumerate(fit.data.row_sets)
        }
        weighted = table["share"] * table["row_set"].map(counts) / sum(counts.values())
        table = weighted.groupby(table["source"], sort=False).sum().rename("share").reset_index()
    return table.assign(denominator=DENOMINATORS[by]).reset_index(drop=True)


def _by_factor(fit: Decomposition, summary: pd.DataFrame) -> pd.DataFrame:
    """Add up the factors' shares of the blocks, each weighted by its share of its row set."""
    (rows, cols), explained = fit.data.axes, fit.factors.variance_explained
    weights = np.zeros((len(rows.names), len(cols.names)))
    within = summary.loc[summary["source"] != BETWEEN, ["row_set", "col_set", "share_of_row_set"]]
    for row_set, col_set, share in within.to_numpy():
        weights[rows.position(row_set), cols.position(col_set)] += share
    shares = np.nansum(explained.to_numpy().reshape(-1, *weights.shape) * weights, axis=2)
    factor, row_set = np.indices(shares.shape).reshape(2, -1)
    names = {"factor": explained.index[factor], "row_set": rows.name_index[row_set]}
    return pd.DataFrame(names).assign(share=shares.ravel())


def _by_feature_or_component(fit: Decomposition, summary: pd.DataFrame, by: str) -> pd.DataFrame:
    (rows, cols), places = fit.data.axes, spans(module.rank for module in fit.modules)
    index = fit.components.index
    totals, errors = np.zeros((2, sum(rows.sizes)))
    parts = np.zeros((len(rows.names), len(index)))
    inside = np.zeros((len(rows.names), len(index)), bool)
    empty = [np.zeros((0, size)) for size in fit.data.shape]
    lefts, rights = map(np.vstack, zip(empty, *(m.components for m in fit.modules), strict=True))
    for i, j in np.ndindex(len(rows.names), len(cols.names)):
        covering = np.zeros(len(index), bool)
        for module, place in zip(fit.modules, places, strict=True):
            covering[place] = i in module.support.rows and j in module.support.cols
        left = lefts[covering, rows.spans[i]] * fit.model.noise_sd[i][j]
        right = rights[covering, cols.spans[j]]
        sums, shapley = component_sums(
            fit.working.chunked(i, j), fit.model.means[i][j], left, right
        )
        totals[rows.spans[i]] += sums[1]
        errors[rows.spans[i]] += sums[2]
        parts[i, covering] += shapley
        inside[i] |= covering
    if by == "feature":
        shares = 1 - errors / np.where(totals > 0, totals, np.nan)
        return pd.DataFrame({"share": shares}, fit.data.axes[ROWS].index).reset_index()
    between: Any = summary[summary["source"] == BETWEEN].set_index("row_set")["share_of_row_set"]
    scales = [
        (1 - between.to_dict().get(name, 0)) / (totals[span].sum() or np.inf)
        for name, span in zip(rows.names, rows.spans, strict=True)
    ]
    component, row_set = np.nonzero(inside.T)
    shares = (parts * np.array(scales)[:, None])[row_set, component]
    table = index[component].to_frame(index=False)
    return table.assign(row_set=rows.name_index[row_set], share=shares)
