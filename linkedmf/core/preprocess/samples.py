"""New samples, laid out on the features of a fitted grid."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import DataWarning, InputError, listing, quote
from linkedmf.core.grid.axis import Axis
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.inputs import adapters
from linkedmf.core.inputs.alignment import EXAMPLES
from linkedmf.core.inputs.spelling import respelled
from linkedmf.core.inputs.tables import Table
from linkedmf.core.memory import check_memory
from linkedmf.linalg.arrays import Bools, Floats, Ints

COPIES = 5  # computing the scores of new samples holds this many copies of their values


@dataclass(frozen=True)
class Samples:
    """Samples on a fit's features.

    `cohorts` is the position in the fit of each column set. One that the fit never saw has the
    position after its last.
    """

    axes: tuple[Axis, Axis]
    values: Floats  # features × samples, with NaN for holes
    cohorts: list[int]
    listed: Bools  # the cells that were in a table, with a value or without

    @classmethod
    def of(cls, data: LinkedMatrices) -> "Samples":
        """Return the samples of a grid that was fitted."""
        cohorts = list(range(len(data.col_sets)))
        return cls(data.axes, data.to_numpy(), cohorts, np.broadcast_to(True, data.shape))

    @classmethod
    def aligned(cls, new: Any, col_set: Hashable | None, axes: tuple[Axis, Axis]) -> "Samples":
        """Match `new` to a fit's `axes` by label. Features that the fit lacks are left out."""
        rows, known = axes
        tables = {key: table for key, table in _tables(new).items() if table}
        if not tables:
            raise InputError("There are no new samples.")
        names = list(dict.fromkeys(name for _, name in tables))
        if col_set is not None and len(names) > 1:
            raise InputError(f"col_set is for samples of one column set; got {listing(names)}.")
        labels = []
        for name in names:
            first, *others = (t.labels[COLS] for key, t in tables.items() if key[COLS] == name)
            labels.append(first.append(others).unique())
        if col_set is None and names == [adapters.UNNAMED] and len(known.names) == 1:
            col_set = known.names[0]
        cols = Axis(COLS, tuple(names) if col_set is None else (col_set,), tuple(labels))

        shape = sum(rows.sizes), sum(cols.sizes)
        work = f"Taking {shape[1]:,} new samples"
        check_memory(COPIES * 8 * shape[0] * shape[1], work, "Pass fewer at a time.")
        values, listed = np.full(shape, np.nan), np.zeros(shape, bool)
        for (row_set, name), table in tables.items():
            j, features = names.index(name), _features(table, row_set, rows)
            columns = cols.spans[j].start + labels[j].get_indexer(table.labels[COLS])
            at = np.ix_(features[features >= 0], columns)
            values[at], listed[at] = table.values.dense()[features >= 0], True
        if unseen := [name for name in cols.names if name not in known.names]:
            warnings.warn(
                f"The fit has no column set {listing(unseen)}, so these samples get the overall "
                f"means and the modules that {listing(known.names)} all share. Error bars can "
                "only guess how far a new cohort differs. To use a known one, name it in col_set.",
                DataWarning,
                stacklevel=4,
            )
        order = [*known.names, *unseen]
        cohorts = [min(order.index(name), len(known.names)) for name in cols.names]
        return cls((rows, cols), values, cohorts, listed)

    def grid(self, whole: Any) -> LinkedMatrices:
        """Label an array of the same shape as `values`, without copying it."""
        rows, cols = self.axes
        return LinkedMatrices.build(self.axes, lambda i, j: whole[rows.spans[i], cols.spans[j]])


def _tables(new: Any) -> adapters.Tables:
    if isinstance(new, LinkedMatrices):
        rows, cols = new.axes
        return {
            (row_set, col_set): Table(
                f"block {quote((row_set, col_set))}",
                new.chunked(i, j),
                (rows.labels[i], cols.labels[j]),
                labelled=not isinstance(rows.labels[i], pd.RangeIndex),
            )
            for i, row_set in enumerate(rows.names)
            for j, col_set in enumerate(cols.names)
        }
    if isinstance(new, Mapping) and not any(isinstance(key, tuple) for key in new):
        return adapters.vertical_tables(new, None)[0]
    return adapters.grid_tables(new)


def _features(table: Table, row_set: Hashable, rows: Axis) -> Ints:
    """Return the place in the whole grid of each of a table's features, or −1."""
    if row_set == adapters.UNNAMED and row_set not in rows.names:
        start, known = 0, rows.index.get_level_values("feature")
        if table.labelled and not known.is_unique:
            raise InputError(
                "Some labels recur in several row sets, so pass the new samples as a dict by row "
                f"set: {listing(rows.names)}."
            )
    else:
        position = rows.position(row_set)
        start, known = rows.spans[position].start, rows.labels[position]
    if not table.labelled:
        if table.values.shape[0] != len(known):
            raise InputError(
                f"Arrays align by position, but {table.name} has {table.values.shape[0]:,} "
                f"features and the fit has {len(known):,}."
            )
        return np.arange(start, start + len(known))
    found = known.get_indexer(respelled(table.labels[ROWS], known, table.name))
    if (found < 0).all():
        raise InputError(
            f"No feature of {table.name} ({listing(table.labels[ROWS], EXAMPLES)}) is in the fit "
            f"({listing(known, EXAMPLES)}). Tables are features × samples."
        )
    return np.where(found < 0, -1, start + found)
