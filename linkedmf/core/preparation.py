"""From a grid as it was given to the grid that is modelled: families, and a choice of features."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linkedmf.core.axis import Axis
from linkedmf.core.depth import DepthTrend
from linkedmf.core.errors import InputError, check_choice, check_count, counted, quote
from linkedmf.core.families import NAMES, NEEDS, Family, guess, unfit
from linkedmf.core.linked import LinkedMatrices
from linkedmf.core.presence import COLS, ROWS
from linkedmf.core.samples import Samples
from linkedmf.linalg.arrays import Floats, Ints

GUESSED_CELLS, GUESSED_FEATURES = 50_000, 200
SCALES = {
    "counts": "log2(1 + count / size factor)",
    "intensity": "their log2",
    "binary": "probabilities, on the logit scale",
}


@dataclass(frozen=True)
class Preparation:
    """What was done to a grid, so that it can be done to new samples, and undone.

    Attributes
    ----------
    rows
        All the features that were given. Size factors use them all.
    kept
        For each row set, the positions of the features that are modelled, or None for all.
    sizes
        Row sets × samples: the size factors of the grid's own samples.
    """

    rows: Axis
    families: Sequence[Family]
    kept: Sequence[Ints | None]
    sizes: Floats

    @classmethod
    def plain(cls, data: LinkedMatrices) -> "Preparation":
        """Return the preparation that changes nothing."""
        count = len(data.row_sets)
        return cls(
            data.axes[ROWS],
            [Family("gaussian")] * count,
            [None] * count,
            np.ones((count, data.shape[1])),
        )

    @classmethod
    def of(cls, data: LinkedMatrices, family: Any = "auto", variable: Any = None) -> "Preparation":
        """Check the arguments `family` and `variable` of a fit, and learn what they need."""
        rows, found = data.axes[ROWS], cls.plain(data)
        families, kept = list(found.families), list(found.kept)
        wanted = zip(
            _by_row_set(family, rows, "auto"), _by_row_set(variable, rows, None), strict=True
        )
        for i, (given, most) in enumerate(wanted):
            check_choice("family", given, ("auto", *NAMES))
            name = _guessed(data, i) if given == "auto" else given
            if name != "gaussian":
                values = data.row_set(i)
                _check(name, values, data.axes, i)
                families[i] = Family.of(name, values)
                found.sizes[i] = families[i].sizes(values)
            if most is not None:
                check_count("variable", most, 1)
                if most < rows.sizes[i]:
                    kept[i] = _most_variable(
                        families[i].inward(data.row_set(i), found.sizes[i]), most
                    )
            if name == "counts":
                logs = families[i].inward(
                    values if kept[i] is None else values[kept[i]], found.sizes[i]
                )
                families[i] = replace(families[i], trend=DepthTrend.of(logs, found.sizes[i]))
        return replace(found, families=families, kept=kept)

    @property
    def notes(self) -> list[str]:
        """What was done, in words."""
        notes = []
        for name, family, kept, size in zip(
            self.rows.names, self.families, self.kept, self.rows.sizes, strict=True
        ):
            if family.name in SCALES:
                notes.append(
                    f"Row set {quote(name)} has the family {family.name!r}: its values are "
                    f"modelled as {SCALES[family.name]}."
                )
            if empty := np.count_nonzero(self.sizes[self.rows.position(name)] == 0):
                notes.append(
                    f"Row set {quote(name)} has no counts at all in "
                    f"{counted(int(empty), 'sample')}, taken as absent."
                )
            if kept is not None:
                notes.append(
                    f"Row set {quote(name)} keeps its {len(kept):,} most variable features, of "
                    f"{size:,}."
                )
        return notes

    def chosen(self, data: LinkedMatrices) -> LinkedMatrices:
        """Return the kept features of the grid that was given."""
        if all(kept is None for kept in self.kept):
            return data
        at = [slice(None) if kept is None else kept for kept in self.kept]
        rows = replace(
            self.rows, labels=tuple(own[k] for own, k in zip(self.rows.labels, at, strict=True))
        )
        return LinkedMatrices.build(
            (rows, data.axes[COLS]),
            lambda i, j: None if data.blocks[i][j] is None else data.block(i, j)[at[i]],
        )

    def inward(self, data: LinkedMatrices) -> LinkedMatrices:
        """Return the kept features of the grid's own samples, on the model's scale."""
        if not any(family.logged for family in self.families):
            return data

        def block(i: int, j: int) -> Floats | None:
            sizes = self.sizes[i, data.axes[COLS].spans[j]]
            return (
                None
                if data.blocks[i][j] is None
                else self.families[i].inward(data.block(i, j), sizes)
            )

        return LinkedMatrices.build(data.axes, block)

    def samples(
        self, new: Any, col_set: Hashable | None, axes: tuple[Axis, Axis]
    ) -> tuple[Samples, Floats]:
        """Return new samples on a fit's `axes` and the input's scale, and their size factors."""
        given = Samples.aligned(new, col_set, (self.rows, axes[COLS]))
        sizes, kept = [], []
        for i, (family, span, own) in enumerate(
            zip(self.families, self.rows.spans, self.kept, strict=True)
        ):
            _check(family.name, given.values[span], given.axes, i)
            sizes.append(family.sizes(given.values[span]))
            kept.append(np.arange(span.start, span.stop) if own is None else span.start + own)
        at = np.concatenate(kept)
        return Samples(
            (axes[ROWS], given.axes[COLS]), given.values[at], given.cohorts, given.listed[at]
        ), np.array(sizes)

    def scaled(self, samples: Samples, sizes: Floats) -> Samples:
        """Return the result of `samples` on the model's scale."""
        parts = zip(self.families, samples.axes[ROWS].spans, sizes, strict=True)
        return replace(
            samples,
            values=np.vstack([f.inward(samples.values[span], own) for f, span, own in parts]),
        )


def _by_row_set(given: Any, rows: Axis, default: Any) -> list[Any]:
    if not isinstance(given, Mapping):
        return [given] * len(rows.names)
    for name in given:
        rows.position(name)
    return [given.get(name, default) for name in rows.names]


def _guessed(data: LinkedMatrices, i: int) -> Any:
    """Guess from some of the features, where that is enough to tell."""
    height = data.axes[ROWS].sizes[i]
    step = max(min(height * data.shape[1] // GUESSED_CELLS, height // GUESSED_FEATURES), 1)
    some = np.hstack([data.block(i, j)[::step] for j in range(len(data.col_sets))])
    if (some < 0).any():
        return "gaussian"
    name = guess(some) if (some % 1 > 0).any() else None
    return name if name == "gaussian" else guess(data.row_set(i))


def _check(name: str, values: Floats, axes: tuple[Axis, Axis], i: int) -> None:
    if name in NEEDS and (bad := unfit(name, values)).any():
        row, column = np.argwhere(bad)[0]
        raise InputError(
            f"Row set {quote(axes[ROWS].names[i])} has the family {name!r}, whose values are "
            f"{NEEDS[name]}, but feature {quote(axes[ROWS].labels[i][row])} of sample "
            f"{quote(axes[COLS].index[column][1])} is {values[row, column]:g}."
        )


def _most_variable(values: Floats, most: int) -> Ints:
    """Rank by the sum of squares about the mean, which favours no feature with few values."""
    counts = np.maximum(np.sum(~np.isnan(values), axis=1), 1)
    squares = np.nansum((values - (np.nansum(values, axis=1) / counts)[:, None]) ** 2, axis=1)
    return np.sort(np.argsort(-squares, kind="stable")[:most])
