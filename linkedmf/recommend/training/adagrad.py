"""Adagrad, with one step size for each row of a table of parameters."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from linkedmf.linalg import arrays
from linkedmf.linalg.arrays import Array, Ints, Namespace, Singles, take_rows, to_host
from linkedmf.linalg.kernels.products import row_dot, singles
from linkedmf.linalg.kernels.threads import compiled


class Adagrad(NamedTuple):
    """Rows of parameters, and each row's sum of its past gradients' squared lengths."""

    values: Singles
    squares: Singles

    @classmethod
    def of(cls, values: Singles, squares: float) -> "Adagrad":
        """Start a table. A larger first sum of `squares` damps the first steps."""
        return cls(singles(values), np.full(len(values), squares, np.float32))

    def take(self, rows: Ints) -> Array:
        """Return some rows of the parameters."""
        return take_rows(self.values, rows)

    def descend(self, rows: Ints | None, gradients: Array, rate: float) -> None:
        """Take a step for each of `rows`, or for all. A row that recurs takes several."""
        rows = np.arange(self.values.shape[0]) if rows is None else rows
        if (xp := arrays.namespace(self.values)) is np:
            arguments = rows.astype(np.int32), singles(gradients), np.float32(rate)
            _descend(self.values, self.squares, *arguments)
            return
        # On a device all steps are taken at once. Each row's running sum of squares gives each
        # step the size that it would have had in sequence.
        order = np.argsort(rows, kind="stable")
        rows, gradients = rows[order], take_rows(gradients, order)
        added = xp.sum(gradients * gradients, axis=1)
        running = xp.cumulative_sum(added, dtype=xp.float64)
        running -= take_rows(running - added, np.searchsorted(rows, rows))
        sizes = rate / xp.sqrt(take_rows(self.squares, rows) + xp.astype(running, xp.float32))
        arrays.add_at(self.values, rows, -sizes[:, None] * gradients)
        arrays.add_at(self.squares, rows, added)


@contextmanager
def on_device(tables: Sequence[Adagrad], xp: Namespace) -> Iterator[list[Adagrad]]:
    """Yield copies of tables on a device, and then copy their changes back."""
    copies = [Adagrad(*map(xp.asarray, table)) for table in tables]
    yield copies
    for table, copy in zip(tables, copies, strict=True) if xp is not np else ():
        table.values[...], table.squares[...] = map(to_host, copy)


@compiled
def step(
    values: Singles, squares: Singles, row: int, gradients: Singles, at: int, rate: np.float32
) -> None:
    """Move values[row] against gradients[at], by at most the length `rate`."""
    squares[row] += row_dot(gradients, at, gradients, at)
    size = rate / np.sqrt(squares[row])
    for k in range(values.shape[1]):
        values[row, k] -= size * gradients[at, k]


@compiled
def _descend(
    values: Singles, squares: Singles, rows: Ints, gradients: Singles, rate: np.float32
) -> None:
    for at in range(len(rows)):
        step(values, squares, np.int64(rows[at]), gradients, at, rate)
