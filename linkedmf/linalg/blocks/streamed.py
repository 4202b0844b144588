"""The operator of a block that has no working copy: each pass reads its chunks again.

A task rebuilds its chunk from the stored values and the block's units. So it has no state, and a
worker that dies loses nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np

from linkedmf.linalg.arrays import Floats, Namespace
from linkedmf.linalg.blocks.base import BlockOperator, FilledBlock, Prediction, Totals, Units
from linkedmf.linalg.blocks.dense import BinaryBlock, DenseBlock
from linkedmf.linalg.storage.chunked import Chunked, Task, as_slices
from linkedmf.linalg.storage.values import Chunk, SparseValues, dense

# Sparse values are made dense if that is cheaper: under so many cells, or over this share stored.
FEW_CELLS, DENSE_SHARE = 2**20, 0.4

# From a region's rows and columns to what is done with its operator.
Work = Callable[[slice, slice], Callable[[BlockOperator], Any]]


def is_worth_sparse(chunk: Chunk) -> bool:
    """Whether a chunk is best left sparse. Scattered holes make it dense."""
    if not isinstance(chunk, SparseValues):
        return False
    cells, data = np.prod(chunk.shape), chunk.matrix.data
    return bool(
        cells > FEW_CELLS and len(data) < DENSE_SHARE * cells and not np.isnan(data.min(initial=0))
    )


def chunk_operator(
    chunk: Chunk, xp: Namespace, single: bool, units: Units | None = None, *, binary: bool = False
) -> BlockOperator:
    """Return the operator of values in memory."""
    if is_worth_sparse(chunk) and not binary:
        from linkedmf.linalg.blocks.sparse import SparseOperator  # numba is slow to import

        return SparseOperator(chunk, xp, single=single, units=units)
    values = dense(chunk) if xp is np or isinstance(chunk, SparseValues) else chunk
    return (BinaryBlock if binary else DenseBlock)(values, xp, single=single, units=units)


class StreamedBlock(BlockOperator):
    """A block that is cut along its long side, and works on the host or through Dask."""

    def __init__(self, values: Chunked, *, single: bool, binary: bool = False) -> None:
        self._values, self._regions = values, values.regions(values.long)
        self._build = partial(chunk_operator, xp=np, single=single, binary=binary)
        super().__init__(values.shape, single, None)

    @cached_property
    def totals(self) -> Totals:
        height, width = self.shape
        totals = Totals(np.zeros(height, int), np.zeros(width, int), np.zeros(height))
        parts = self._values.results(self._tasks(lambda *_: attrgetter("totals")))
        for (rows, columns), part in zip(map(as_slices, self._regions), parts, strict=True):
            totals.row_counts[rows] += part.row_counts
            totals.column_counts[columns] += part.column_counts
            totals.row_sums[rows] += part.row_sums
        return totals

    def squares(self, means: Floats) -> Floats:
        return self._joined(0, lambda rows, _: methodcaller("squares", means[rows]))

    def row_pass(self, prediction: Prediction, extra: Floats) -> Floats:
        return self._joined(
            0, lambda *at: methodcaller("row_pass", prediction.part(*at), extra[at[1]])
        )

    def column_pass(self, prediction: Prediction, thin: Floats) -> Floats:
        return self._joined(
            1, lambda *at: methodcaller("column_pass", prediction.part(*at), thin[at[0]])
        )

    def gram(self, strip: Sequence[FilledBlock], axis: int) -> Floats:
        if len(strip) > 1 or axis != self._values.long:
            return super().gram(strip, axis)
        return self._joined(1 - axis, lambda *at: partial(_gram, strip[0].fill.part(*at), axis))

    def _joined(self, axis: int, work: Work) -> Floats:
        """Join results that have a row for each line along `axis`, in one pass over the chunks."""
        if axis == self._values.long:
            return np.concatenate(list(self._values.results(self._tasks(work))))
        return np.asarray(self._values.total(self._tasks(work)))

    def _tasks(self, work: Work) -> Iterator[Task]:
        for region in self._regions:
            rows, columns = as_slices(region)
            build = partial(self._build, units=self.units.part(rows))
            step = partial(_on_chunk, work(rows, columns), build)
            yield self._values.call(step, self._values.plan(*region))


def _on_chunk(
    work: Callable[[BlockOperator], Any], build: Callable[[Chunk], BlockOperator], chunk: Chunk
) -> Any:
    return work(build(chunk))


def _gram(fill: Prediction, axis: int, block: BlockOperator) -> Floats:
    return block.gram([FilledBlock(block, fill)], axis)
