"""Where the modules lie, and what the factors explain."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from linkedmf.core.errors import check_choice, check_count
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.variance import BETWEEN, NOISE, module_name
from linkedmf.plotting import style
from linkedmf.tools.access import check_fit
from linkedmf.tools.variance import variance_explained

NAMED = len(style.COLORS) - 1  # the last colour is black, too like the grey of the others
PERCENTAGE: dict[str, Any] = {"va": "center", "fontsize": 7, "bbox": {"color": "white", "pad": 0}}


def strongest(fit: Decomposition, most: int) -> list[int]:
    """Return the positions of the modules that explain most, in that order."""
    shares = fit.summary().groupby("source")["share_of_row_set"].sum()
    return sorted(range(len(fit.modules)), key=lambda k: -shares.get(module_name(k), 0))[:most]


def modules(fit: Decomposition, *, most: int = 25, ax: Axes | None = None) -> Axes:
    """Map the modules over the grid: a row for each, with a dot on every set that it covers.

    A row set's dot has the area of the module's share of its variance.

    Parameters
    ----------
    fit : Decomposition
        A fit by any method.
    most : int, default 25
        The number of modules to show: those that explain most.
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
    >>> lmf.pl.modules(fit).get_yticklabels()[0].get_text()
    'module 0 (rank 1)'
    """
    check_fit(fit)
    check_count("most", most, 1)
    shown, rows, cols = sorted(strongest(fit, most)), fit.data.row_sets, fit.data.col_sets
    ax = style.axes(ax, 3.2 + 0.62 * len(rows) + 0.35 * len(cols), 1.9 + 0.3 * len(shown))
    if not shown:
        return style.nothing(ax)
    table = variance_explained(fit, by="module").set_index(["source", "row_set"])["share"].to_dict()
    places = [*(1.8 * np.arange(len(rows))), *(1.8 * len(rows) + 0.5 + np.arange(len(cols)))]
    for y, k in enumerate(shown):
        support = fit.modules[k].support
        shares = np.array([max(table.get((module_name(k), rows[i]), 0), 0) for i in support.rows])
        left = [places[i] for i in support.rows]
        right = [places[len(rows) + j] for j in support.cols]
        ax.axhline(y, color=style.LIGHT, linewidth=0.5, zorder=0)
        ax.scatter(left, [y] * len(left), 8 + 500 * shares, style.COLORS[0], linewidths=0)
        ax.scatter(right, [y] * len(right), 50, style.COLORS[1], marker="s")
        for x, share in zip(left, shares, strict=True):
            offset = 2 + np.sqrt(8 + 500 * share) / 2, 0
            ax.annotate(f"{share:.1%}", (x, y), offset, textcoords="offset points", **PERCENTAGE)
    ax.set_xticks(
        places, map(style.text, (*rows, *cols)), rotation=45, ha="left", rotation_mode="anchor"
    )
    ax.set_yticks(
        range(len(shown)), [f"{module_name(k)} (rank {fit.modules[k].rank})" for k in shown]
    )
    ax.set(xlim=(-0.8, places[-1] + 0.8), ylim=(len(shown) - 0.4, -0.6))
    ax.xaxis.tick_top()
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    total = len(fit.modules)
    more = f"\nThe {len(shown)} largest of {total} modules" if len(shown) < total else ""
    ax.set_xlabel(f"● row set, with its share of variance   ■ column set{more}", fontsize="small")
    return ax


def variance(
    fit: Decomposition, *, by: Literal["factor", "module"] = "factor", ax: Axes | None = None
) -> Axes:
    """Draw each row set's variance as a bar: six factors, the others, the means and noise.

    Parameters
    ----------
    fit : Decomposition
        A fit by any method.
    by : {"factor", "module"}, default "factor"
        What the signal is divided into.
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
    >>> [label.get_text() for label in lmf.pl.variance(fit).get_yticklabels()]
    ['rna', 'protein']
    """
    check_choice("by", by, ("factor", "module"))
    table, rows = variance_explained(fit, by="module"), fit.data.row_sets
    ax = style.axes(ax, 7.5, max(1.3 + 0.45 * len(rows), 2.6))
    if by == "factor":
        factors = variance_explained(fit).rename(columns={"factor": "source"})
        named = list(factors["source"].unique()[:NAMED])
        rest = table[table["source"].isin([BETWEEN, NOISE])]
        table = pd.concat([factors, rest]) if named else rest
    else:
        named = [module_name(k) for k in sorted(strongest(fit, NAMED))]
    colors = dict(zip(named, style.COLORS, strict=False)) | {
        f"other {by}s": "#4D4D4D",
        BETWEEN: style.GREY,
        NOISE: style.LIGHT,
    }
    sources = table["source"].where(table["source"].isin(colors), f"other {by}s")
    left, shown = np.zeros(len(rows)), [name for name in colors if (sources == name).any()]
    for name in shown:
        shares = table[sources == name].groupby("row_set", sort=False)["share"].sum().to_dict()
        widths = np.array([max(shares.get(row_set, 0), 0) for row_set in rows])
        ax.barh(range(len(rows)), widths, left=left, color=colors[name], ec="white", lw=0.5)
        left += widths
    ax.set_yticks(range(len(rows)), map(style.text, rows))
    ax.set(
        xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5), xlabel="Share of the row set's observed variance"
    )
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    style.legend(ax, shown, [{"color": colors[name], "marker": "s"} for name in shown])
    return ax
