"""Pictures of the whole grid."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from linkedmf.core.errors import InputError
from linkedmf.core.grid.axis import Axis
from linkedmf.core.grid.linked import as_linked
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.variance import module_name
from linkedmf.linalg.arrays import Ints
from linkedmf.linalg.factors import Factors
from linkedmf.plotting import style
from linkedmf.plotting.overview import strongest
from linkedmf.tools.access import standardized, thinned
from linkedmf.tools.selection import chosen_modules, select

LINES = 400  # about this many rows are drawn, and as many columns
MANY_SETS = 8  # with more, panels are stacked and only the labels that fit are shown
LABEL_ROOM = 1 / 45  # the share of an axis that one of those labels needs
LIMIT = 3.0  # the end of the colour scale, in noise sd


def heatmaps(
    fit: Decomposition,
    *,
    factors: Any = None,
    modules: Any = None,
    axes: Sequence[Axes] | None = None,
) -> list[Axes]:
    """Draw data = signal + noise, less the means and in units of the noise. Holes are grey.

    Within each set, features and samples are sorted by its largest module's first component, or by
    the first of `factors`, and thinned evenly to what a figure can show. Every row set gets the
    same height.

    Parameters
    ----------
    fit : Decomposition
        A fit by any method.
    factors : str or list of str, optional
        The names of factors that get a panel each, in place of modules.
    modules : int or list of int, optional
        The positions of the modules that get a panel. By default, the three that explain most. The
        others share one panel.
    axes : list of matplotlib.axes.Axes, optional
        Where to draw: one for the data, one for each chosen factor or module, one for the others
        if there are any, and one for the noise. By default a new figure is made.

    Returns
    -------
    list of matplotlib.axes.Axes
        The panels, from the data to the noise.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> fit = lmf.ev_bidifac(lmf.simulate({"rna": 150, "protein": 100}, 60, rank=1).data)
    >>> [ax.get_title() for ax in lmf.pl.heatmaps(fit, modules=0)]
    ['data', '= module 0', '+ other modules', '+ noise']
    """
    titles, parts = panels(fit, factors, modules)
    if axes is None:
        import matplotlib.pyplot as plt

        shape, size = arrangement(fit, len(titles))
        axes = list(plt.subplots(*shape, figsize=size, layout="constrained")[1])
    if len(axes) != len(titles):
        raise InputError(f"heatmaps needs {len(titles)} axes here; got {len(axes)}.")
    by_size = [fit.modules[k].components for k in strongest(fit, len(fit.modules))]
    keys, stacked = by_size if factors is None else parts, len(fit.data.col_sets) > MANY_SETS
    picked = [[_ordered(axis, i, keys) for i in range(len(axis.names))] for axis in fit.data.axes]
    features, samples = map(_in_grid, fit.data.axes, picked)
    data = np.vstack([standardized(fit, i, at, picked[COLS]) for i, at in enumerate(picked[ROWS])])
    alone, every = (
        (left[:, features].T @ right[:, samples] for left, right in pairs)
        for pairs in (parts, by_size)
    )
    signals, whole = list(alone), sum(every, np.zeros(data.shape))
    if len(signals) + 2 < len(titles):
        signals.append(whole - sum(signals))
    colors = mpl.colormaps[style.DIVERGING].with_extremes(bad=style.GREY)
    for ax, title, values in zip(axes, titles, [data, *signals, data - whole], strict=True):
        image = ax.imshow(
            values, colors, vmin=-LIMIT, vmax=LIMIT, aspect="auto", interpolation="nearest"
        )
        labelled = stacked or ax is axes[0], not stacked or ax is axes[-1]
        _mark_sets(ax, fit.data.axes, picked, labelled)
        ax.set_title(title, fontsize="medium")
    axes[-1].figure.colorbar(image, ax=list(axes), label="noise sd", extend="both", shrink=0.6)
    return list(axes)


def arrangement(fit: Decomposition, count: int) -> tuple[tuple[int, int], tuple[float, float]]:
    """Return the rows and columns of panels, and their size. Many sets need the full width."""
    if len(fit.data.col_sets) > MANY_SETS:
        return (count, 1), (9, 1 + 1.5 * count)
    return (1, count), (1.2 + 1.8 * count, 4.5)


def panels(
    fit: Decomposition, factors: Any = None, modules: Any = None
) -> tuple[list[str], list[Factors]]:
    """Return the titles of the panels of `heatmaps`, and the signals that get a panel each."""
    if factors is None:
        alone = chosen_modules(fit, modules)
        alone = sorted(strongest(fit, 3)) if modules is None else alone
        names, parts = list(map(module_name, alone)), [fit.modules[k].components for k in alone]
        others = ["other modules"] if len(alone) < len(fit.modules) else []
    else:
        chosen = select(fit, factors, modules)
        names = chosen.titles
        parts = list(zip(chosen.left[:, None], chosen.right[:, None], strict=True))
        others = ["other factors"] if len(names) < len(fit.factors) else []
    first, *rest = [*names, *others, "noise"]
    return ["data", f"= {first}", *(f"+ {name}" for name in rest)], parts


def missingness(data: Any, *, ax: Axes | None = None) -> Axes:
    """Draw where values are missing. In each row set, the fullest features are at the top.

    A pixel shows the share of holes among the cells that it stands for. A large grid is thinned.

    Parameters
    ----------
    data : LinkedMatrices, Decomposition, DataFrame, ndarray, AnnData or MuData
        The grid, as (features, samples), or a fit of it.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> ax = lmf.pl.missingness(lmf.simulate({"rna": 150}, 60, missing=0.2).data)
    >>> ax.get_yticklabels()[0].get_text().splitlines()
    ['rna', '19% missing']
    """
    data = as_linked(data.data if isinstance(data, Decomposition) else data)
    data = data.take(*thinned(data))
    ax, (rows, cols) = style.axes(ax, 7, 4.6), data.axes
    starts = [[_evenly(axis, i) for i in range(len(axis.names))] for axis in data.axes]
    columns, strips, labels = _in_grid(cols, starts[COLS]), [], []
    widths = np.maximum(np.diff(columns, append=data.shape[COLS]), 1)
    for i, lines in enumerate(starts[ROWS]):
        holes = np.isnan(data.row_set(i))
        holes = holes[np.argsort(holes.sum(axis=1), kind="stable")]
        sums = np.add.reduceat(np.add.reduceat(holes, lines, dtype=np.int32), columns, axis=1)
        strips.append(sums / np.outer(np.maximum(np.diff(lines, append=len(holes)), 1), widths))
        labels.append(f"{style.text(rows.names[i])}\n{holes.mean():.0%} missing")
    image = ax.imshow(
        np.vstack(strips), "Greys", vmin=0, vmax=1, aspect="auto", interpolation="nearest"
    )
    _mark_sets(ax, data.axes, starts, (True, True), color=style.COLORS[1])
    ax.set_yticklabels(labels)
    ax.figure.colorbar(image, ax=ax, label="share missing", shrink=0.6)
    return ax


def _evenly(axis: Axis, i: int) -> Ints:
    """Return evenly spaced positions in a set. Row sets get equal numbers, column sets a share."""
    size, total = axis.sizes[i], sum(axis.sizes)
    count = LINES // len(axis.names) if axis.side == ROWS else round(size * min(LINES / total, 1))
    return np.arange(max(count, 1)) * size // max(count, 1)


def _ordered(axis: Axis, i: int, signals: Sequence[Factors]) -> Ints:
    """Return the positions to draw in a set, sorted by the first signal that covers it."""
    keys = (signal[axis.side][0, axis.spans[i]] for signal in signals)
    key = next((key for key in keys if key.any()), np.arange(axis.sizes[i]))
    return np.argsort(key, kind="stable")[_evenly(axis, i)]


def _in_grid(axis: Axis, picked: Sequence[Ints]) -> Ints:
    """Convert positions within each set to positions in the whole grid."""
    return np.concatenate([span.start + at for span, at in zip(axis.spans, picked, strict=True)])


def _mark_sets(
    ax: Axes,
    axes: Sequence[Axis],
    picked: Sequence[Sequence[Ints]],
    labelled: tuple[bool, bool],
    color: str = "black",
) -> None:
    """Draw lines between the sets, and name the sets on the sides that are `labelled`."""
    for axis in axes:
        line, ticks = [(ax.axhline, ax.set_yticks), (ax.axvline, ax.set_xticks)][axis.side]
        ends = np.cumsum([0, *map(len, picked[axis.side])]) - 0.5
        few, middles = len(axis.names) <= MANY_SETS, (ends[:-1] + ends[1:]) / 2
        for end in ends[1:-1]:
            line(end, color=color, linewidth=0.8 if few else 0.3)
        labels, previous = [], -np.inf
        for name, middle in zip(axis.names, middles, strict=True):
            fits = few or middle - previous >= LABEL_ROOM * ends[-1]
            labels.append(style.text(name) if fits and labelled[axis.side] else "")
            previous = middle if fits else previous
        rotation = 90 if axis.side == COLS and len(labels) > 2 else 0
        ticks(middles, labels, rotation=rotation, fontsize="small")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(True)
