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
from linkedmf.plotting import style
from linkedmf.plotting.overview import strongest
from linkedmf.tools.access import chosen_modules, thinned

LINES = 400  # about so many rows are drawn, and as many columns
MANY_SETS = 8
LABEL_ROOM = 1 / 45  # of the width, that a label needs among many
LIMIT = 3.0  # of the colours, in noise sd


def heatmaps(
    fit: Decomposition, *, modules: Any = None, axes: Sequence[Axes] | None = None
) -> list[Axes]:
    """Draw data = modules + noise, less the means and in units of the noise. Holes are grey.

    Within each set, features and samples are sorted by its largest module's first component, and
    thinned evenly to what a figure can show. Every row set gets the same height.

    Parameters
    ----------
    modules
        The positions of the modules that get a panel; by default the three that explain most. The
        others share one.
    axes
        As many as `panels` gives.
    """
    titles = panels(fit, modules)
    if axes is None:
        import matplotlib.pyplot as plt

        shape, size = arrangement(fit, len(titles))
        axes = list(plt.subplots(*shape, figsize=size, layout="constrained")[1])
    if len(axes) != len(titles):
        raise InputError(f"heatmaps needs {len(titles)} axes here; got {len(axes)}.")
    (rows, cols), by_size = fit.data.axes, strongest(fit, len(fit.modules))
    picked = [
        [_ordered(fit, side, at, by_size) for at in range(len(axis.names))]
        for side, axis in enumerate(fit.data.axes)
    ]
    features, samples = (
        np.concatenate([span.start + at for span, at in zip(axis.spans, own, strict=True)])
        for axis, own in zip((rows, cols), picked, strict=True)
    )
    data = np.block(
        [
            [
                (fit.working.chunked(i, j).take(a, b).dense() - fit.model.means[i][j][a, None])
                / fit.model.noise_sd[i][j][a, None]
                for j, b in enumerate(picked[COLS])
            ]
            for i, a in enumerate(picked[ROWS])
        ]
    )
    signals = [
        left[:, features].T @ right[:, samples]
        for left, right in (m.components for m in fit.modules)
    ]
    whole, alone = sum(signals, np.zeros(data.shape)), [signals[k] for k in _alone(fit, modules)]
    others = [whole - sum(alone)] if len(alone) < len(signals) else []
    colors = mpl.colormaps[style.DIVERGING].with_extremes(bad=style.GREY)
    for ax, title, values in zip(axes, titles, [data, *alone, *others, data - whole], strict=True):
        image = ax.imshow(
            values, colors, vmin=-LIMIT, vmax=LIMIT, aspect="auto", interpolation="nearest"
        )
        stacked = len(cols.names) > MANY_SETS
        _mark_sets(
            ax, fit.data.axes, picked, (stacked or ax is axes[0], not stacked or ax is axes[-1])
        )
        ax.set_title(title, fontsize="medium")
    axes[-1].figure.colorbar(image, ax=list(axes), label="noise sd", extend="both", shrink=0.6)
    return list(axes)


def arrangement(fit: Decomposition, count: int) -> tuple[tuple[int, int], tuple[float, float]]:
    """Return the rows and columns of panels, and their size. Many sets need the full width."""
    if len(fit.data.col_sets) > MANY_SETS:
        return (count, 1), (9, 1 + 1.5 * count)
    return (1, count), (1.2 + 1.8 * count, 4.5)


def panels(fit: Decomposition, modules: Any = None) -> list[str]:
    """Return the titles of the panels of `heatmaps`."""
    alone = _alone(fit, modules)
    parts = [
        *map(module_name, alone),
        *(["other modules"] if len(alone) < len(fit.modules) else []),
        "noise",
    ]
    return ["data", *(f"{'+' if at else '='} {name}" for at, name in enumerate(parts))]


def missingness(data: Any, *, ax: Axes | None = None) -> Axes:
    """Draw where values are missing. In each row set, the fullest features are at the top.

    A pixel shows the share of holes among the cells that it stands for. A large grid is thinned.
    """
    data = as_linked(data.data if isinstance(data, Decomposition) else data)
    data = data.take(*thinned(data))
    ax, (rows, cols) = style.axes(ax, 7, 4.6), data.axes
    starts = [[_evenly(axis, at) for at in range(len(axis.names))] for axis in data.axes]
    columns = np.concatenate([s.start + at for s, at in zip(cols.spans, starts[COLS], strict=True)])
    strips = []
    shares = []
    for i, own in enumerate(starts[ROWS]):
        holes = np.isnan(data.row_set(i))
        holes = holes[np.argsort(holes.sum(axis=1), kind="stable")]
        sums = np.add.reduceat(np.add.reduceat(holes, own, dtype=np.int32), columns, axis=1)
        counts = (
            np.maximum(np.diff(at, append=size), 1)
            for at, size in zip((own, columns), holes.shape, strict=True)
        )
        strips.append(sums / np.outer(*counts))
        shares.append(holes.mean())
    image = ax.imshow(
        np.vstack(strips), "Greys", vmin=0, vmax=1, aspect="auto", interpolation="nearest"
    )
    _mark_sets(ax, data.axes, starts, (True, True), color=style.COLORS[1])
    ax.set_yticklabels(
        f"{style.text(name)}\n{share:.0%} missing"
        for name, share in zip(rows.names, shares, strict=True)
    )
    ax.figure.colorbar(image, ax=ax, label="share missing", shrink=0.6)
    return ax


def _alone(fit: Decomposition, modules: Any) -> list[int]:
    chosen = chosen_modules(fit, modules)
    return sorted(strongest(fit, 3)) if modules is None else chosen


def _evenly(axis: Axis, at: int) -> Ints:
    """Return evenly spaced positions in a set. Row sets get equal numbers, column sets a share."""
    size, total = axis.sizes[at], sum(axis.sizes)
    count = LINES // len(axis.names) if axis.side == ROWS else round(size * min(LINES / total, 1))
    return np.arange(max(count, 1)) * size // max(count, 1)


def _ordered(fit: Decomposition, side: int, at: int, by_size: Sequence[int]) -> Ints:
    axis = fit.data.axes[side]
    covering = [fit.modules[k] for k in by_size if at in fit.modules[k].support[side]]
    if not covering:
        return _evenly(axis, at)
    return np.argsort(covering[0].components[side][0, axis.spans[at]], kind="stable")[
        _evenly(axis, at)
    ]


def _mark_sets(
    ax: Axes,
    axes: Sequence[Axis],
    picked: Sequence[Sequence[Ints]],
    names: tuple[bool, bool],
    *,
    color: str = "black",
) -> None:
    for axis, own, line, ticks in zip(
        axes, picked, (ax.axhline, ax.axvline), (ax.set_yticks, ax.set_xticks), strict=True
    ):
        ends = np.cumsum([0, *map(len, own)]) - 0.5
        for end in ends[1:-1]:
            line(end, color=color, linewidth=0.8 if len(own) <= MANY_SETS else 0.3)
        labels, taken = [], -np.inf
        for name, middle in zip(axis.names, (ends[:-1] + ends[1:]) / 2, strict=True):
            fits = len(own) <= MANY_SETS or middle - taken >= LABEL_ROOM * ends[-1]
            labels.append(style.text(name) if fits and names[axis.side] else "")
            taken = middle if fits else taken
        ticks(
            (ends[:-1] + ends[1:]) / 2,
            labels,
            rotation=90 if axis.side == COLS and len(labels) > 2 else 0,
            fontsize="small",
        )
    ax.tick_params(length=0)
    ax.spines[:].set_visible(True)
