"""The predictors that are stacked, for each kind of hole."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linkedmf.core.grid.presence import ROWS
from linkedmf.imputation import kernels
from linkedmf.imputation.holes import Kind
from linkedmf.imputation.neighbors import Neighbors, Search
from linkedmf.imputation.regression import entry_regressions
from linkedmf.imputation.standard import Standard
from linkedmf.linalg.arrays import Bools, Floats, Ints

# Ridges a factor of five apart: the stack's weights interpolate between them.
ENTRY_RIDGES = (0.2, 1.0)
LINE_RIDGES = (0.1, 0.5, 2.5)
RADIAL = ((1.0, 0.2), (3.0, 0.5))  # sharpness and ridge
MEAN_RIDGE = 1.0

_NEIGHBORS = ("neighbours' residuals", "neighbours")
_KERNELS = (*(f"ridge {r:g}" for r in LINE_RIDGES), *(f"radial {s:g}" for s, _ in RADIAL))
_COLUMN = ("EV-BIDIFAC", *_KERNELS, *(f"{name} in cohort" for name in _KERNELS), *_NEIGHBORS)
NAMES = {
    Kind.ENTRY: (
        "EV-BIDIFAC",
        *(f"ridge {r:g}" for r in ENTRY_RIDGES),
        "ridge on all row sets",
        *_NEIGHBORS,
    ),
    Kind.COLUMN: _COLUMN,
    Kind.ROW: ("EV-BIDIFAC", *_KERNELS, "cohort mean"),
    Kind.BLOCK: ("EV-BIDIFAC", *_KERNELS, *_NEIGHBORS, "cohort mean"),
}


@dataclass(frozen=True)
class Cells:
    """Holes of one kind in one row set, by their places in the whole grid."""

    kind: Kind
    row_set: int
    rows: Ints
    columns: Ints

    @property
    def at(self) -> tuple[Ints, Ints]:
        return self.rows, self.columns


def cells_by_kind(kinds: np.ndarray, row_sets: list[slice]) -> Iterator[Cells]:
    """Yield the holes of each kind in each row set."""
    for position, span in enumerate(row_sets):
        for kind in Kind:
            rows, columns = np.nonzero(kinds[span] == kind)
            if len(rows):
                yield Cells(kind, position, span.start + rows, columns)


class Predictors:
    """Predictions for `query` from a fit's own samples. The two may be one object."""

    def __init__(self, reference: Standard) -> None:
        self.reference = reference
        self._row_sets = reference.axes[ROWS].spans
        self._all_rows: tuple[Standard, Floats] | None = None

    def predict(self, query: Standard, cells: Cells) -> Floats:
        """Return (predictors, cells) in the fit's units, in the order of NAMES."""
        if cells.kind == Kind.ENTRY:
            found = [*self._entries(query, cells), *self._from_neighbors(query, cells)]
        elif cells.kind == Kind.ROW:
            found = self._rows(cells)
        elif cells.kind == Kind.COLUMN:
            found = [
                *self._columns(query, cells, within=False),
                *self._columns(query, cells, within=True),
            ]
            found += self._from_neighbors(query, cells)
        else:
            found = [
                *self._columns(query, cells, within=False),
                *self._from_neighbors(query, cells),
            ]
            found.append(self._block_means(cells))
        return np.array([query.signal[cells.at], *found], dtype=query.values.dtype)

    def neighbors(self, kind: Kind) -> tuple[Neighbors, Neighbors]:
        """Return the regressions of residuals on residuals, and of values on values."""
        return self._near if kind == Kind.ENTRY else self._across

    def forget(self) -> None:
        """Free what was kept for the last query."""
        self._all_rows = None

    @cached_property
    def _searches(self) -> list[Search]:
        return [
            Search(each, self._row_sets)
            for each in (self.reference.residuals, self.reference.values)
        ]

    @cached_property
    def _near(self) -> tuple[Neighbors, Neighbors]:
        return self._regress(8, own_set=True)

    @cached_property
    def _across(self) -> tuple[Neighbors, Neighbors]:
        return self._regress(4, own_set=False)

    def _regress(self, count: int, *, own_set: bool) -> tuple[Neighbors, Neighbors]:
        residuals, values = self._searches
        return (
            residuals.regress(count, own_set=own_set, caution=0.85, ridge=0.1),
            values.regress(12, own_set=own_set, caution=0.0, ridge=0.3),
        )

    def _from_neighbors(self, query: Standard, cells: Cells) -> list[Floats]:
        residuals, values = self.neighbors(cells.kind)
        return [
            residuals.predict(query.residuals, *cells.at),
            values.predict(query.values, *cells.at),
        ]

    def _entries(self, query: Standard, cells: Cells) -> list[Floats]:
        def regress(rows: slice, ridges: tuple[float, ...]) -> list[Floats]:
            given = self.reference.values[rows]
            new = given if query is self.reference else query.values[rows]
            return entry_regressions(
                given, self.reference.observed[rows], new, query.observed[rows], ridges
            )

        span = self._row_sets[cells.row_set]
        own = [each[cells.rows - span.start, cells.columns] for each in regress(span, ENTRY_RIDGES)]
        if len(self._row_sets) == 1:
            return [*own, own[0]]
        if self._all_rows is None or self._all_rows[0] is not query:
            self._all_rows = (
                query,
                regress(slice(None), (float(np.sqrt(np.prod(ENTRY_RIDGES))),))[0],
            )
        return [*own, self._all_rows[1][cells.at]]

    def _columns(self, query: Standard, cells: Cells, *, within: bool) -> Floats:
        """Predict samples from their other row sets, learning on all cohorts or `within` theirs."""
        given, span = self.reference, self._row_sets[cells.row_set]
        others, train = self._partners(cells.row_set)
        found = np.zeros((len(_KERNELS), len(cells.rows)), given.values.dtype)
        if within and len(given.cohorts) == 1:
            return found  # that would repeat the regressions on all cohorts
        cohort = query.cohort[cells.columns] * within
        for j in np.unique(cohort):
            usable, chosen = train & (given.col_set * within == j), cohort == j
            columns, place = np.unique(cells.columns[chosen], return_inverse=True)
            source, target = given.values[np.ix_(others, usable)], given.values[span][:, usable]
            lines = _from_lines(source, target, query.values[np.ix_(others, columns)], 1.0)
            found[:, chosen] = lines[:, cells.rows[chosen] - span.start, place]
        return found

    def _rows(self, cells: Cells) -> list[Floats]:
        """Predict features from their other column sets, and their means there too."""
        given, span = self.reference, self._row_sets[cells.row_set]
        found = np.zeros((len(_KERNELS) + 1, len(cells.rows)), given.values.dtype)
        values, gaps, cohort = given.values[span], given.gaps[span], given.col_set[cells.columns]
        for j in np.unique(cohort):
            chosen, inside, train = cohort == j, given.col_set == j, ~np.isnan(gaps[:, j])
            rows, place = np.unique(cells.rows[chosen] - span.start, return_inverse=True)
            source = values[:, ~inside & given.observed[span].any(axis=0)].T
            # Features outnumber samples, so the ridge that suits them grows with their number.
            scale = float(np.sqrt(train.sum() / max(len(source), 1)))
            lines = _from_lines(
                source[:, train], values[np.ix_(train, inside)].T, source[:, rows], scale
            )
            found[:-1, chosen] = lines[:, cells.columns[chosen] - np.argmax(inside), place]
            if train.any():
                clues = np.vstack([source, _mean_clues(given, span, j)])
                (means,) = kernels.linear(
                    clues[:, train], gaps[train, j][None], clues[:, rows], [MEAN_RIDGE * scale]
                )
                found[-1, chosen] = means[0, place]
        return list(found)

    def _block_means(self, cells: Cells) -> Floats:
        """Predict a cohort's means in a row set that it lacks from its means in the others."""
        given, span = self.reference, self._row_sets[cells.row_set]
        others, train = self._partners(cells.row_set)
        if not train.any():
            return np.zeros(len(cells.rows))
        center = given.means[:, given.col_set[train]].mean(axis=1, keepdims=True)
        offsets = (given.means - center) / given.sd.mean(axis=1, keepdims=True)
        whole = given.values[:, train] + offsets[:, given.col_set[train]]
        (means,) = kernels.linear(whole[others], whole[span], offsets[others], [LINE_RIDGES[1]])
        cohort = given.col_set[cells.columns]
        shift = means[cells.rows - span.start, cohort] - offsets[cells.rows, cohort]
        return np.asarray(shift * given.sd.mean(axis=1)[cells.rows] / given.sd[cells.rows, cohort])

    def _partners(self, row_set: int) -> tuple[Bools, Bools]:
        """Mark the other row sets' features, and the samples that have both those and this."""
        others = ~self.reference.axes[ROWS].within([row_set])
        observed = self.reference.observed
        return others, (observed[others].sum(axis=0) > 0) & observed[~others].any(axis=0)


def _from_lines(source: Floats, target: Floats, new: Floats, scale: float) -> Floats:
    """Return (kernels, target, new lines)."""
    if not source.any():
        return np.zeros((len(_KERNELS), len(target), new.shape[1]))
    found = kernels.linear(source, target, new, [ridge * scale for ridge in LINE_RIDGES])
    scale *= min(1.0, np.sqrt(kernels.MOST_LINES / source.shape[1])) if scale != 1 else 1
    found += [kernels.radial(source, target, new, sharp, ridge * scale) for sharp, ridge in RADIAL]
    return np.array(found)


def _mean_clues(given: Standard, span: slice, j: int) -> Floats:
    """Return what a feature's other means say of its mean in column set j: (clues, features)."""
    counts = given.counts[span] * (np.arange(len(given.cohorts)) != j)
    means, sd = given.means[span], given.sd[span, j]
    elsewhere = np.sum(means * counts, axis=1) / np.maximum(counts.sum(axis=1), 1)
    gaps = (counts > 0).T * (means.T - elsewhere) / sd
    clues = np.vstack([gaps, (elsewhere - np.median(elsewhere)) / sd, np.median(sd) / sd])
    # Each of these few weighs as much as many samples, so that the ridge spares it. One that is
    # nearly zero, as in data that was centred before, is left out.
    sizes = np.sqrt(np.mean(clues**2, axis=1, keepdims=True))
    return np.asarray(
        clues / np.where(sizes > 1e-3, sizes, np.inf) * np.sqrt(len(given.col_set)) / 2
    )
