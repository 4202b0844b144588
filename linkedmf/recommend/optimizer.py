"""Adagrad, with one step size for each row of a table of parameters."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from linkedmf.linalg.arrays import (
    Array,
    Ints,
    Namespace,
    Singles,
    add_at,
    namespace,
    take_rows,
    to_host,
)
from linkedmf.linalg.kernels.products import row_dot, singles
from linkedmf.linalg.kernels.threads import compiled


@dataclass(frozen=True)
class Table:
    """Rows of parameters, and each row's sum of its past gradients' squared lengths."""

    values: Singles
    memory: Singles

    @classmethod
    def of(cls, values: Singles, memory: float = 1e-12) -> "Table":
        """Start a table. A larger `memory` damps the first steps."""
        return cls(singles(values), np.full(len(values), memory, np.float32))

    def take(self, rows: Ints) -> Array:
        """Return some rows of the parameters."""
        return take_rows(self.values, rows)

    def descend(self, rows: Ints | None, gradients: Array, rate: float) -> None:
        """Take a step for each of `rows`, or for all. A row that recurs takes several."""
        rows = np.arange(self.values.shape[0]) if rows is None else rows
        if (xp := namespace(self.values)) is np:
            arguments = rows.astype(np.int32), singles(gradients), np.float32(rate)
            _descend(self.values, self.memory, *arguments)
            return
        # The same steps at once: each finds in the memory the earlier steps of its row.
        order = np.argsort(rows, kind="stable")
        rows, gradients = rows[order], take_rows(gradients, order)
        squares = xp.sum(gradients * gradients, axis=1)
        running = xp.cumulative_sum(squares, dtype=xp.float64)
        running -= take_rows(running - squares, np.searchsorted(rows, rows))
        sizes = rate / xp.sqrt(take_rows(self.memory, rows) + xp.astype(running, xp.float32))
        add_at(self.values, rows, -sizes[:, None] * gradients)
        add_at(self.memory, rows, squares)


@contextmanager
def on_device(tables: Sequence[Table], xp: Namespace) -> Iterator[list[Table]]:
    """Lend tables to a device, and take back what they have become."""
    lent = [Table(xp.asarray(own.values), xp.asarray(own.memory)) for own in tables]
    yield lent
    for own, other in zip(tables, lent, strict=True) if xp is not np else ():
        own.values[...], own.memory[...] = to_host(other.values), to_host(other.memory)


@compiled
def step(
    values: Singles, memory: Singles, row: int, gradients: Singles, at: int, rate: np.float32
) -> None:
    """Move values[row] against gradients[at], by at most the length `rate`."""
    memory[row] += row_dot(gradients, at, gradients, at)
    size = rate / np.sqrt(memory[row])
    for k in range(values.shape[1]):
        values[row, k] -= size * gradients[at, k]


@compiled
def _descend(
    values: Singles, memory: Singles, rows: Ints, gradients: Singles, rate: np.float32
) -> None:
    for at in range(len(rows)):
        step(values, memory, np.int64(rows[at]), gradients, at, rate)
