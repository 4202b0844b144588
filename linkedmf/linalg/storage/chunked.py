"""A matrix that is read, or computed, one region at a time, in this process or by Dask."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import is_dask_array
from numpy.typing import NDArray

from linkedmf.linalg.arrays import Ints, to_host
from linkedmf.linalg.storage.values import (
    Chunk,
    SparseValues,
    as_chunk,
    dense,
    float_type,
    is_sparse,
    joined,
    observed,
    taken,
)

# A value or, under Dask, a `Delayed` that will give it.
Task: TypeAlias = Any
Region: TypeAlias = tuple[Ints, Ints]

# The cells of a region: few enough for a small worker, and enough to pay for a task.
CELLS, SPARSE_CELLS = 2**21, 2**25
SUMMED_AT_ONCE = 4  # Dask adds results in a tree, this many to a node


@dataclass(frozen=True, eq=False)
class Chunked:
    """Features × samples, given as a function that makes any region of them.

    Attributes
    ----------
    plan
        Takes the positions of some rows and columns, and returns the task that gives their chunk.
    dask
        Whether tasks are Dask's, and run on the user's client if there is one.
    grain
        The shape of the stored chunks, which regions follow if they can.
    """

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    plan: Callable[[Ints, Ints], Task]
    dask: bool = False
    sparse: bool = False
    grain: tuple[int, int] = (1, 1)

    @classmethod
    def of(cls, given: Any, *, transpose: bool = False) -> "Chunked":
        """Take a chunk, or a Dask array, which may be samples × features."""
        if isinstance(given, Chunked):
            return given
        if not is_dask_array(given):
            dtype = given.dtype if isinstance(given, SparseValues) else to_host(given[:1, :1]).dtype
            sparse = isinstance(given, SparseValues)
            return cls(given.shape, dtype, partial(taken, given), sparse=sparse)
        order, parts = slice(None, None, -1 if transpose else 1), given.to_delayed()
        parts = parts.T if transpose else parts
        starts = [np.cumsum([0, *n]) for n in given.chunks[order]]

        def plan(*region: Ints) -> Task:
            # Each stored chunk is cut where it is read, so a task never holds more than it needs.
            (rows, row_places), (columns, column_places) = map(_located, region, starts)
            cuts = [
                [_delayed(_cut)(parts[i, j], transpose, a, b) for j, b in columns.items()]
                for i, a in rows.items()
            ]
            return _delayed(_assembled)(cuts, row_places, column_places)

        dtype, sparse = float_type(given.dtype), is_sparse(given._meta)
        return cls(given.shape[order], dtype, plan, True, sparse, given.chunksize[order])

    def call(self, work: Callable[..., Any], *arguments: Any) -> Task:
        """Return the task that applies `work` to the results of any tasks among its arguments."""
        return _delayed(work)(*arguments) if self.dask else work(*arguments)

    def take(self, rows: Ints | None, columns: Ints | None) -> "Chunked":
        """Return some rows and columns, or all for None. Position −1 gives holes."""
        if rows is None and columns is None:
            return self
        r, c = (  # each ends in −1, so that position −1 of a later `take` still gives holes
            np.append(np.arange(n) if at is None else at, -1)
            for at, n in zip((rows, columns), self.shape, strict=True)
        )
        shape = len(r) - 1, len(c) - 1
        return replace(self, shape=shape, plan=lambda a, b: self.plan(r[a], c[b]))

    def map(
        self, step: Callable[[Ints, Ints], Callable[[Chunk], Chunk]], **changes: Any
    ) -> "Chunked":
        """Return the matrix with `step(rows, columns)` applied to the chunk of each region."""
        return replace(self, plan=lambda *at: self.call(step(*at), self.plan(*at)), **changes)

    def regions(self, axis: int, across: int = 0) -> list[Region]:
        """Cut along one axis, as if the other had at least the length `across`."""
        cells, grain = SPARSE_CELLS if self.sparse else CELLS, self.grain[axis]
        step = max(cells // max(self.shape[1 - axis], across), 1)
        step = max(round(step / grain), 1) * grain if grain <= 4 * step else step
        every, size = np.arange(self.shape[1 - axis]), self.shape[axis]
        runs = (np.arange(at, min(at + step, size)) for at in range(0, size, step))
        return [(every, run) if axis else (run, every) for run in runs]

    def results(self, tasks: Iterable[Task]) -> Iterator[Any]:
        """Run tasks, in one pass over the data."""
        if not self.dask:
            return iter(tasks)
        import dask

        # Dask warns that the graph is large, because each task carries its part of the factors.
        # Scattering them would avoid that, but scattered data is lost when its worker dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return iter(tuple[Any, ...](dask.compute(*tasks, optimize_graph=False)))

    def total(self, tasks: Iterable[Task]) -> Any:
        """Run tasks and add their results on the workers, in a fixed order."""
        if not self.dask:
            return reduce(add, tasks)
        level = list(tasks)
        while len(level) > 1:
            starts = range(0, len(level), SUMMED_AT_ONCE)
            level = [self.call(reduce, add, level[at : at + SUMMED_AT_ONCE]) for at in starts]
        return next(self.results(level))

    def each(
        self, work: Callable[[Chunk], Any], axis: int | None = None
    ) -> Iterator[tuple[Region, Any]]:
        """Yield each region with the result of `work` on its chunk, by default along `long`."""
        regions = self.regions(self.long if axis is None else axis)
        tasks = (self.call(work, self.plan(*at)) for at in regions)
        return zip(regions, self.results(tasks), strict=True)

    @property
    def long(self) -> int:
        """The axis to cut. Sparse values are stored by column."""
        return int(self.sparse or self.shape[1] > self.shape[0])

    @cached_property
    def counts(self) -> tuple[Ints, Ints]:
        """The number of observations in each row, and in each column."""
        by_row, by_column = (np.zeros(size, int) for size in self.shape)
        for region, (in_rows, in_columns) in self.each(observed):
            rows, columns = as_slices(region)
            by_row[rows] += in_rows
            by_column[columns] += in_columns
        return by_row, by_column

    def whole(self) -> Chunk:
        """Return everything as one chunk."""
        return next(self.results([self.plan(*map(np.arange, self.shape))]))

    def dense(self) -> NDArray[Any]:
        """Return all the cells, in a new array on the host."""
        values = np.empty(self.shape, self.dtype)
        for region, chunk in self.each(dense):
            values[as_slices(region)] = chunk
        return values


def as_slices(region: Region) -> tuple[slice, slice]:
    """Return one of `Chunked.regions` as slices."""
    rows, columns = (slice(int(at[0]), int(at[-1]) + 1) for at in region)
    return rows, columns


def _delayed(work: Callable[..., Any]) -> Any:
    from dask.delayed import delayed

    return delayed(work, pure=False)


def _located(at: Ints, starts: Ints) -> tuple[dict[int, Ints], Ints]:
    """Return the positions in each stored chunk, and the places of `at` once those are joined."""
    distinct = np.unique(at[at >= 0]) if (at >= 0).any() else np.zeros(1, int)
    runs = np.split(distinct, np.searchsorted(distinct, starts[1:-1]))
    inside = {k: run - starts[k] for k, run in enumerate(runs) if len(run)}
    return inside, np.where(at >= 0, np.searchsorted(distinct, at), -1)


def _cut(stored: Any, transpose: bool, rows: Ints, columns: Ints) -> Chunk:
    return taken(as_chunk(stored, transpose), rows, columns)


def _assembled(cuts: Sequence[Sequence[Chunk]], rows: Ints, columns: Ints) -> Chunk:
    return taken(joined(cuts), rows, columns)
