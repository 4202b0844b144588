"""What the figures share: colours that colour-blind readers can tell apart, and labels as text."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

# Okabe and Ito's palette. With over seven categories, the markers tell them apart.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
MARKERS = "osD^v<>"
GREY, LIGHT = "#8C8C8C", "#D9D9D9"
DIVERGING, SEQUENTIAL = "RdBu_r", "viridis"
LONGEST = 32  # characters of a label
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def text(label: object, longest: int = LONGEST) -> str:
    """Return a label as matplotlib shows it literally: it reads $…$ as mathematics."""
    shown = UNPRINTABLE.sub(" ", f"{label:g}" if isinstance(label, float) else str(label))
    shown = shown if len(shown) <= longest else f"{shown[: longest - 1]}…"
    return shown.replace("$", r"\$")


def axes(ax: Axes | None, width: float, height: float) -> Axes:
    """Return the given axes, or those of a new figure of this size in inches."""
    if ax is None:
        import matplotlib.pyplot as plt  # it starts a backend, which a report does without

        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def look(position: int) -> dict[str, Any]:
    """Return the colour and the marker of a category."""
    return {
        "color": COLORS[position % len(COLORS)],
        "marker": MARKERS[position // len(COLORS) % len(MARKERS)],
    }


def legend(
    ax: Axes, labels: Iterable[object], looks: Sequence[dict[str, Any]], title: object = None
) -> None:
    """Put a legend beside the axes."""
    ax.legend(
        [Line2D([], [], **dict[str, Any](linestyle="") | look) for look in looks],
        [f" {text(label)}" for label in labels],  # matplotlib hides a label that starts with _
        title=None if title is None else text(title),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        alignment="left",
        fontsize="small",
        ncols=1 + len(looks) // 16,
    )


def nothing(ax: Axes, message: str = "No structure stands above the noise.") -> Axes:
    """Say why there is nothing to draw."""
    ax.text(0.5, 0.5, message, ha="center", va="center", transform=ax.transAxes)
    ax.set_axis_off()
    return ax
