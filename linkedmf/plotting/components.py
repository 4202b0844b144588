"""Pictures of single components."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from linkedmf.core.errors import InputError, counted, listing, quote
from linkedmf.core.grid.presence import COLS
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.variance import module_name
from linkedmf.core.seeds import generator
from linkedmf.plotting import style
from linkedmf.tools.access import (
    as_floats,
    by_sample,
    check_fit,
    chosen_modules,
    is_numeric,
    level_codes,
    removed_set_means,
)
from linkedmf.tools.features import top_features

MOST_LEVELS = len(style.COLORS) * len(style.MARKERS)  # each needs a distinct look


def scores(
    fit: Decomposition,
    *,
    by: Any = None,
    covariates: Any = None,
    x: tuple[int, int] = (0, 0),
    y: tuple[int, int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a component's scores against a covariate or, with `y`, two components coloured by it.

    Parameters
    ----------
    fit : Decomposition
        A fit by any method.
    by : Series or str, optional
        A Series indexed by sample, or the name of a column of `covariates`. By default, the column
        set.
    covariates : DataFrame, AnnData or MuData, optional
        The table of samples in which a name in `by` is looked up.
    x : tuple of int, default (0, 0)
        The (module, component) to draw.
    y : tuple of int, optional
        A second (module, component), for the vertical axis. Only the samples that have data in
        both modules are drawn.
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
    >>> lmf.pl.scores(fit, x=(0, 0), y=(1, 0)).get_ylabel()
    'module 1, component 0'
    """
    check_fit(fit)
    ax = style.axes(ax, 6, 4.2)
    if not fit.modules:
        return style.nothing(ax)
    chosen = [_checked(fit, pair) for pair in (x, y) if pair is not None]
    values = _covariate(fit, by, covariates)
    shown = fit.informed[[k for k, _ in chosen]].all(axis=1)
    if not shown.any():
        raise InputError(f"No sample is in both {' and '.join(module_name(k) for k, _ in chosen)}.")
    points, values = fit.scores[chosen][shown].to_numpy().T, values[shown]
    names = [f"{module_name(k)}, component {component}" for k, component in chosen]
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
    fit: Decomposition, *, module: int = 0, component: int = 0, n: int = 10, ax: Axes | None = None
) -> Axes:
    """Draw the n features of each row set that a component moves most, in units of their noise.

    Parameters
    ----------
    fit : Decomposition
        A fit by any method.
    module : int, default 0
        The position of the module.
    component : int, default 0
        The position of the component in that module.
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
    >>> lmf.pl.loadings(fit, module=1, n=5).get_title()
    'module 1, component 0'
    """
    check_fit(fit)
    if not fit.modules:
        return style.nothing(style.axes(ax, 6, 3))
    _checked(fit, (module, component))
    top = top_features(fit, n=n, modules=module)
    top, row_sets = top[top["component"] == component], fit.modules[module].row_sets
    ax = style.axes(ax, 6, 1.2 + 0.2 * len(top))
    looks = [style.look(fit.data.row_sets.index(name)) for name in row_sets]
    colors = [looks[row_sets.index(name)]["color"] for name in top["row_set"]]
    ax.barh(range(len(top)), top["weight"], color=colors)
    ax.set_yticks(range(len(top)), map(style.text, top["feature"]), fontsize="small")
    ax.locator_params("x", nbins=5)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set(ylim=(len(top) - 0.5, -0.5), xlabel="Loading, in the feature's noise sd")
    ax.set_title(f"{module_name(module)}, component {component}", fontsize="medium")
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


def _checked(fit: Decomposition, given: Any) -> tuple[int, int]:
    if np.shape(given) != (2,):
        raise InputError(f"A component is (module, component); got {given!r}.")
    (k,) = chosen_modules(fit, given[0])
    if given[1] not in range(rank := fit.modules[k].rank):
        raise InputError(
            f"There is no component {given[1]!r}: module {k} has {counted(rank, 'component')}."
        )
    return k, int(given[1])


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
