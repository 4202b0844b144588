"""The operator of a block that has no working copy: each use is a pass over its chunks.

Only the units and the factors of the fill are kept. A task rebuilds its chunk from those, so it has
no state, and a worker that dies loses nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from operator import attrgetter, methodcaller
from typing import Any, Self

import numpy as np

from linkedmf.linalg.arrays import Array, Floats, Namespace
from linkedmf.linalg.blocks.base import BlockOperator, Totals, Units
from linkedmf.linalg.blocks.dense import DenseBlock
from linkedmf.linalg.storage.chunked import Chunked, Region, Task, as_slices
from linkedmf.linalg.storage.values import Chunk, SparseValues, dense

# Sparse values are made dense if that is cheaper: under so many cells, or over this share stored.
FEW_CELLS, DENSE_SHARE = 2**20, 0.4
# The cost of a product, against that with a working copy: rebuilt in memory, and read by Dask.
REBUILT_COST, READ_COST = 3, 30


def is_worth_sparse(chunk: Chunk) -> bool:
    """Whether a chunk is best left sparse. Scattered holes make it dense."""
    if not isinstance(chunk, SparseValues):
        return False
    cells, data = np.prod(chunk.shape), chunk.matrix.data
    return bool(
        cells > FEW_CELLS and len(data) < DENSE_SHARE * cells and not np.isnan(data.min(initial=0))
    )


def chunk_operator(
    chunk: Chunk, xp: Namespace, single: bool, units: Units | None = None
) -> BlockOperator:
    """Return the operator of values in memory."""
    if is_worth_sparse(chunk):
        from linkedmf.linalg.blocks.sparse import SparseOperator  # numba is slow to import

        return SparseOperator(chunk, xp, single=single, units=units)
    on_host = xp is np or isinstance(chunk, SparseValues)
    return DenseBlock(dense(chunk) if on_host else chunk, xp, single=single, units=units)


class StreamedBlock(BlockOperator):
    """A block that is cut along the grid's `long` side, and works on the host."""

    def __init__(self, values: Chunked, long: int, *, single: bool) -> None:
        self.values, self._long, self.single = values, long, single
        self.explicit, self.cost = not values.sparse, READ_COST if values.dask else REBUILT_COST
        super().__init__(values.shape, None)

    @cached_property
    def totals(self) -> Totals:
        height, width = self.shape
        counts, by_column, sums = np.zeros(height, int), np.zeros(width, int), np.zeros(height)
        for (rows, columns), own in self._each(lambda *_: attrgetter("totals")):
            counts[rows] += own.row_counts
            by_column[columns] += own.column_counts
            sums[rows] += own.row_sums
        return Totals(counts, by_column, sums)

    def times(self, thin: Array, *, transpose: bool) -> Array:
        def work(*at: slice) -> Callable[[BlockOperator], Array]:
            return methodcaller("times", thin[:, at[transpose]], transpose=transpose)

        if self._long == transpose:
            return self.values.total(self._tasks(work))
        return np.hstack(list(self.values.results(self._tasks(work))))

    def gram(self, other: Self, *, transpose: bool) -> Array:
        runner, tasks = slabs(
            [self] if other is self else [self, other], partial(_gram, transpose), int(transpose)
        )
        return runner.total(tasks)

    def cubes(self, *, transpose: bool) -> Floats:
        return self._added(methodcaller("cubes", transpose=transpose), int(not transpose))

    def squares(self) -> Floats:
        return self._added(methodcaller("squares"), 0)

    def refill(self, lefts: Sequence[Array], right: Array) -> tuple[Floats, Floats, float]:
        def work(rows: slice, columns: slice) -> Callable[[BlockOperator], Any]:
            return methodcaller("refill", [left[:, rows] for left in lefts], right[:, columns])

        sums, moved = np.zeros((2, self.shape[0])), 0.0
        for (rows, _), (*own, change) in self._each(work):
            sums[:, rows] += own
            moved += change
        self._units = self._units.filled(lefts, right)
        return sums[0], sums[1], moved

    def builder(self, region: Region) -> Callable[[Chunk], BlockOperator]:
        """Return the function that turns a region's chunk into its part of the block."""
        return partial(
            chunk_operator, xp=np, single=self.single, units=self._units.part(*as_slices(region))
        )

    def _tasks(self, work: Callable[..., Callable[[BlockOperator], Any]]) -> Iterator[Task]:
        for at in self.values.regions(self._long):
            step = partial(_on_one, work(*as_slices(at)), self.builder(at))
            yield self.values.call(step, self.values.plan(*at))

    def _each(self, work: Callable[..., Any]) -> Iterator[tuple[tuple[slice, slice], Any]]:
        places = map(as_slices, self.values.regions(self._long))
        return zip(places, self.values.results(self._tasks(work)), strict=True)

    def _added(self, work: Callable[[BlockOperator], Floats], axis: int) -> Floats:
        sums = np.zeros(self.shape[axis])
        for at, own in self._each(lambda *_: work):
            sums[at[axis]] += own
        return sums


def slabs(
    blocks: Sequence[StreamedBlock], work: Callable[[list[BlockOperator]], Any], long: int
) -> tuple[Chunked, Iterator[Task]]:
    """Return tasks that do `work` on like parts of blocks that share a side, and what runs them."""
    first = max((block.values for block in blocks), key=lambda own: (own.dask, own.shape[1 - long]))
    across = sum(block.shape[1 - long] for block in blocks)

    def task(run: Region) -> Task:
        every = (np.arange(block.shape[1 - long]) for block in blocks)
        regions = [(at, run[1]) if long else (run[0], at) for at in every]
        builders = [block.builder(at) for block, at in zip(blocks, regions, strict=True)]
        chunks = (block.values.plan(*at) for block, at in zip(blocks, regions, strict=True))
        return first.call(partial(_on_several, work, builders), *chunks)

    return first, map(task, first.regions(long, across))


def _on_one(
    work: Callable[[BlockOperator], Any], build: Callable[[Chunk], BlockOperator], chunk: Chunk
) -> Any:
    return work(build(chunk))


def _on_several(
    work: Callable[[list[BlockOperator]], Any],
    builders: Sequence[Callable[[Chunk], BlockOperator]],
    *chunks: Chunk,
) -> Any:
    return work([build(chunk) for build, chunk in zip(builders, chunks, strict=True)])


def _gram(transpose: bool, parts: list[BlockOperator]) -> Array:
    return parts[0].gram(parts[-1], transpose=transpose)
