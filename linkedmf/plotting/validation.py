"""Pictures that show whether to trust a fit or an imputation."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from linkedmf.classic.common.spectra import squared_values
from linkedmf.core.errors import InputError, listing
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.evb.shrinkage import evb_threshold
from linkedmf.plotting import style
from linkedmf.tools.access import check_fit, standardized, thinned

SHOWN_VALUES, SHOWN_CELLS, SHOWN_INTERVALS = 100, 1000, 100  # more would crowd a figure


def spectrum(
    fit: Decomposition, *, row_set: Hashable | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the singular values of a row set, or of each, as multiples of EVB's threshold.

    They are those of the data less its means, in units of the noise, with the fit in the holes.
    The threshold is for a complete matrix of that size. A fit can find more components
    than pass it, such as those of one column set. A large grid is thinned first, which weakens
    every component.

    Parameters
    ----------
    fit : Decomposition
        A fit by any method.
    row_set : hashable, optional
        The name of the row set to draw. By default, each gets a line.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> fit = lmf.ev_bidifac(lmf.simulate({"rna": 150, "protein": 100}, 60, rank=1).data)
    >>> lmf.pl.spectrum(fit, row_set="rna").get_ylabel()
    'Singular value / threshold'
    """
    check_fit(fit)
    rows, ax = fit.data.axes[0], style.axes(ax, 6.5, 4)
    shown = range(len(rows.names)) if row_set is None else [rows.position(row_set)]
    features, samples = thinned(fit.data)
    for i in shown:
        values = standardized(fit, i, features[i], samples)
        seen = ~np.isnan(values) & (values != 0)
        if not seen.any():
            continue
        factors = ((*fit.block_factors(i, j), kept) for j, kept in enumerate(samples))
        signal = np.hstack([u[:, features[i]].T @ v[:, kept] for u, v, kept in factors])
        used = np.ix_(seen.any(axis=1), seen.any(axis=0))
        # A feature with holes has its residuals scaled up to the variance of a complete one.
        scales = np.sqrt(seen[used].mean(axis=1, keepdims=True))
        values = signal[used] + np.nan_to_num(values - signal)[used] / scales
        squares = squared_values(values)[:SHOWN_VALUES] / evb_threshold(*values.shape)
        ratios = np.sqrt(squares[squares > 1e-3])
        ax.plot(1 + np.arange(len(ratios)), ratios, **style.look(i), markersize=3, linewidth=0.7)
    ax.axhline(1, color="black", linestyle="--", linewidth=1)
    ax.set(yscale="log", xlabel="Component", ylabel="Singular value / threshold")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:.0e}"[0] in "235" else "")
    looks = [*map(style.look, shown), {"color": "black", "linestyle": "--"}]
    style.legend(ax, [*(rows.names[i] for i in shown), "threshold"], looks)
    return ax


def holdout(
    result: Any,
    *,
    method: str | None = None,
    kind: str | None = None,
    row_set: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw held-out values against the imputed ones, with the intervals of some.

    Parameters
    ----------
    result : Holdout
        The result of `lmf.holdout`.
    method : str, optional
        The method whose values are drawn. By default, the first.
    kind : str, optional
        The kind of hole: "entry", "column" or "row". By default, the first that was hidden.
    row_set : hashable, optional
        The name of the row set. By default, the first.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> data = lmf.simulate({"rna": 150, "protein": 100}, 60).data
    >>> result = lmf.holdout(data, methods=["ev_bidifac"], repeats=1)
    >>> lmf.pl.holdout(result, row_set="protein").get_title().splitlines()[0]
    'protein: entry holes, by ev_bidifac'
    """
    if not hasattr(result, "cells"):
        raise InputError(f"Expected the result of lmf.holdout; got {type(result).__name__}.")
    cells, blocks = result.cells, result.blocks
    for name, wanted in (("method", method), ("kind", kind), ("row_set", row_set)):
        wanted = cells[name].iloc[0] if wanted is None else wanted
        if wanted not in (known := list(cells[name].unique())):
            raise InputError(f"{name} must be one of {listing(known)}; got {wanted!r}.")
        cells, blocks = (table[table[name].isin([wanted])] for table in (cells, blocks))
    ax, cells = style.axes(ax, 6.2, 4.6), cells[:SHOWN_CELLS]
    ax.scatter(cells["imputed"], cells["actual"], 6, style.LIGHT, linewidths=0)
    some = cells[:SHOWN_INTERVALS].dropna(subset="low")
    inside = some["actual"].between(some["low"], some["high"])
    looks: list[dict[str, Any]] = [
        {"color": style.COLORS[0], "marker": "o"},
        {"color": style.COLORS[5], "marker": "x"},
    ]
    for part, look in zip((some[inside], some[~inside]), looks, strict=True):
        ax.vlines(part["imputed"], part["low"], part["high"], look["color"], lw=0.6, alpha=0.5)
        ax.scatter(part["imputed"], part["actual"], 14, **look)
    if cells["logged"].any():
        ax.set(xscale="symlog", yscale="symlog")
    ends = cells["imputed"].agg(["min", "max"])
    ax.plot(ends, ends, color="black", linewidth=0.8)
    first, coverage = cells.iloc[0], np.average(blocks["coverage"], weights=blocks["cells"])
    title = (
        f"{style.text(first['row_set'])}: {first['kind']} holes, by {style.text(first['method'])}"
    )
    if len(some):
        title += f"\n{result.level:.0%} intervals hold {coverage:.0%} of the held-out values"
        looks.append({"color": style.LIGHT, "marker": "o"})
        style.legend(ax, ["in its interval", "outside it", "other cells"], looks)
    ax.set(xlabel="Imputed value", ylabel="Held-out value")
    ax.set_title(title, fontsize="medium")
    return ax
