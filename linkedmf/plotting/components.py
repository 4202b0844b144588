"""Pictures of single factors."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from linkedmf.core.errors import InputError, listing, quote
from linkedmf.core.grid.presence import COLS
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.seeds import generator
from linkedmf.plotting import style
from linkedmf.tools.access import (
    as_floats,
    by_sample,
    check_fit,
    is_numeric,
    level_codes,
    removed_set_means,
)
from linkedmf.tools.features import strongest_features
from linkedmf.tools.selection import select_one

MOST_LEVELS = len(style.COLORS) * len(style.MARKERS)  # each needs a distinct look


def scores(
    fit: Decomposition,
    *,
    by: Any = None,
    covariates: Any = None,
    x: str | tuple[int, int] = "F1",
    y: str | tuple[int, int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a factor's scores against a covariate or, with `y`, two factors coloured by it.

    Parameters
    ----------
    fit : Decomposition
        A fit by any method.
    by : Series or str, optional
        A Series indexed by sample, or the name of a column of `covariates`. By default, the column
        set.
    covariates : DataFrame, AnnData or MuData, optional
        The table of samples in which a name in `by` is looked up.
    x : str or tuple of int, default "F1"
        The factor to draw, or a pair (module, component). Samples that have no data in the modules
        that it comes from are left out.
    y : str or tuple of int, optional
        A second one, for the vertical axis.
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
    >>> lmf.pl.scores(fit, x="F1", y="F2").get_ylabel()
    'F2'
    """
    check_fit(fit)
    ax = style.axes(ax, 6, 4.2)
    if not fit.modules:
        return style.nothing(ax)
    chosen = [select_one(fit, given) for given in (x, y) if given is not None]
    values, names = _covariate(fit, by, covariates), [one.titles[0] for one in chosen]
    shown = np.flatnonzero(np.vstack([one.informed for one in chosen]).all(axis=0))
    if not len(shown):
        raise InputError(f"No sample has data for {' and for '.join(names)}.")
    points, values = np.vstack([one.scores for one in chosen])[:, shown], values.iloc[shown]
    area = float(np.clip(4000 / len(values), 2, 22))
    marks: dict[str, Any] = {"s": area, "linewidths": 0, "rasterized": len(values) > 2000}
    if is_numeric(values):
        numbers = as_floats(values)
        if y is None:
            ax.scatter(numbers, points[0], color=style.COLORS[0], **marks)
        else:
            ax.scatter(*points[:, np.isnan(numbers)], color=style.LIGHT, **marks)
            dots = ax.scatter(points[0], points[1], c=numbers, cmap=style.SEQUENTIAL, **marks)
            ax.figure.colorbar(dots, ax=ax, label=style.text(values.name))
    else:
        _by_level(ax, points, values, marks)
    ax.set(xlabel=names[0] if y else style.text(values.name), ylabel=names[-1])
    cohorts = values.groupby(level=0, sort=False).nunique()
    if removed_set_means(fit) and cohorts.max() == 1 < values.nunique():
        ax.set_title("The fit removed each column set's means: see fit.means", fontsize="small")
    return ax


def loadings(
    fit: Decomposition,
    *,
    factor: str | None = None,
    module: int | None = None,
    component: int | None = None,
    n: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Draw the n features of each row set that a factor moves most, in units of their noise.

    Parameters
    ----------
    fit : Decomposition
        A fit by any method.
    factor : str, optional
        The name of the factor. By default, "F1".
    module : int, optional
        The position of a module, to draw one of its components in place of a factor.
    component : int, optional
        The position of that component. If only one of the two is given, the other is 0.
    n : int, default 10
        The number of features of each row set.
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
    >>> lmf.pl.loadings(fit, factor="F2", n=5).get_title()
    'F2'
    """
    check_fit(fit)
    if not fit.modules:
        return style.nothing(style.axes(ax, 6, 3))
    if module is None and component is None:
        chosen = select_one(fit, "F1" if factor is None else factor)
    elif factor is None:
        chosen = select_one(fit, (module or 0, component or 0))
    else:
        raise InputError("Give a factor, or a module and a component, and not both.")
    top, title = strongest_features(fit, chosen, n), chosen.titles[0]
    if top.empty:
        message = f"No loading of {title} stands out from the noise."
        return style.nothing(style.axes(ax, 6, 3), message)
    row_sets = list(dict.fromkeys(top["row_set"]))
    ax = style.axes(ax, 6, 1.2 + 0.2 * len(top))
    looks = [style.look(fit.data.row_sets.index(name)) for name in row_sets]
    colors = [looks[row_sets.index(name)]["color"] for name in top["row_set"]]
    ax.barh(range(len(top)), top["weight"], color=colors)
    ax.set_yticks(range(len(top)), map(style.text, top["feature"]), fontsize="small")
    ax.locator_params("x", nbins=5)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set(ylim=(len(top) - 0.5, -0.5), xlabel="Loading, in the feature's noise sd")
    ax.set_title(title, fontsize="medium")
    style.legend(ax, row_sets, [look | {"marker": "s"} for look in looks])
    return ax


def _by_level(ax: Axes, points: Any, values: pd.Series, marks: dict[str, Any]) -> None:
    """Draw one row of points as a strip for each level, or two rows as a coloured scatter."""
    codes, known = level_codes(values)
    if len(known) > MOST_LEVELS:
        raise InputError(
            f"{quote(values.name)} has {len(known):,} levels, and at most {MOST_LEVELS} can be "
            "drawn."
        )
    levels, looks = list(known), list(map(style.look, range(len(known))))
    if (codes < 0).any():
        codes = np.where(codes < 0, len(known), codes)
        levels.append("not known")
        looks.append({"color": style.LIGHT, "marker": "o"})
    x = points[0] if len(points) > 1 else codes + generator(0).uniform(-0.25, 0.25, len(codes))
    for code, look in reversed(list(enumerate(looks))):
        y = points[-1, codes == code]
        ax.scatter(x[codes == code], y, **look, **marks)
        if len(points) == 1:
            ax.hlines(np.median(y), code - 0.35, code + 0.35, color="black")
    if len(points) > 1:
        style.legend(ax, levels, looks, values.name)
    else:
        slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if len(levels) > 3 else {}
        slant = {"rotation": 90, "fontsize": "small"} if len(levels) > 12 else slant
        ax.set_xticks(range(len(levels)), map(style.text, levels), **slant)


def _covariate(fit: Decomposition, by: Any, covariates: Any) -> pd.Series:
    cols = fit.data.axes[COLS]
    if by is None:
        sets = pd.Categorical.from_codes(cols.index.codes[0], cols.name_index)
        return pd.Series(sets, cols.index, name="column set")
    if not isinstance(by, pd.Series):
        table = getattr(covariates, "obs", covariates)
        if not isinstance(by, Hashable) or by not in (names := list(getattr(table, "columns", []))):
            raise InputError(
                "by must be a Series indexed by sample, or a column of covariates "
                f"({listing(names) if isinstance(by, Hashable) else ''})."
            )
        by = table[by]
    return by_sample(fit, by.rename("covariate" if by.name is None else by.name)).iloc[:, 0]
