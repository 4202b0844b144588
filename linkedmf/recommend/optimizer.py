"""Adagrad, with one step size for each row of a table of parameters."""

from dataclasses import dataclass

import numpy as np

from linkedmf.linalg.arrays import Ints, Singles
from linkedmf.linalg.sparse import row_dot, singles
from linkedmf.linalg.threads import compiled


@dataclass(frozen=True)
class Table:
    """Rows of parameters, and each row's sum of its past gradients' squared lengths."""

    values: Singles
    memory: Singles

    @classmethod
    def of(cls, values: Singles, memory: float = 1e-12) -> "Table":
        """Start a table. A larger `memory` damps the first steps."""
        return cls(singles(values), np.full(len(values), memory, np.float32))

    def descend(self, rows: Ints | None, gradients: Singles, rate: float) -> None:
        """Take a step for each of `rows`, or for all. A row that recurs takes several."""
        rows = np.arange(len(self.values)) if rows is None else rows
        _descend(
            self.values, self.memory, rows.astype(np.int32), singles(gradients), np.float32(rate)
        )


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
