"""A strip of blocks across the grid's short side, and its compression to a Gram matrix."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from linkedmf.linalg.arrays import Array, Floats, Namespace, spans
from linkedmf.linalg.blocks.base import BlockOperator
from linkedmf.linalg.blocks.streamed import StreamedBlock, slabs

# Each slab of a streamed strip gives a whole Gram matrix, which a small worker must hold.
WIDEST_STREAMED = 2048


class Strip:
    """Y = [Y₁ … Yₖ]: one row set of a tall grid, or one transposed column set of a wide one.

    A cycle needs only a thin matrix times YᵀY. That takes two passes over the blocks, or none
    once the strip is compressed to YᵀY itself. An absent block (None) counts as zero. Streamed
    blocks are read together, a slab at a time, so that one pass does for both products.
    """

    def __init__(
        self,
        blocks: Sequence[BlockOperator | None],
        widths: Sequence[int],
        *,
        transpose: bool,
        xp: Namespace,
    ) -> None:
        self._xp = xp
        self._transpose = transpose
        self._blocks = [
            (block, span)
            for block, span in zip(blocks, spans(widths), strict=True)
            if block is not None
        ]
        self._widths, self._given = widths, [block is not None for block in blocks]
        self._streamed = [block for block in blocks if isinstance(block, StreamedBlock)]
        if len(self._streamed) < len(self._blocks):
            self._streamed = []
        self._width = sum(widths)
        self._height = max((block.shape[transpose] for block, _ in self._blocks), default=0)
        self._gram: Array | None = None
        self.present = xp.asarray(np.repeat([float(b is not None) for b in blocks], widths))

    def project(self, thin: Array) -> Array:
        """Return thin @ Yᵀ."""
        if self._streamed:
            runner, tasks = self._slabs(methodcaller("project", thin))
            return np.hstack(list(runner.results(tasks)))
        parts = (b.times(thin[:, span], transpose=not self._transpose) for b, span in self._blocks)
        total = next(parts)
        for part in parts:
            total += part
        return total

    def times_gram(self, thin: Array) -> Array:
        """Return thin @ YᵀY."""
        if self._gram is not None:
            xp = self._xp
            return xp.astype(
                xp.astype(thin, self._gram.dtype, copy=False) @ self._gram, xp.float64, copy=False
            )
        if self._streamed:
            runner, tasks = self._slabs(methodcaller("times_gram", thin))
            return runner.total(tasks)
        long, result = self.project(thin), self._xp.zeros_like(thin)
        for block, span in self._blocks:
            result[:, span] = block.times(long, transpose=self._transpose)
        return result

    def cubes(self) -> Floats:
        """Return each column's sum of cubes."""
        sums = np.zeros(self._width)
        for block, span in self._blocks:
            sums[span] = block.cubes(transpose=self._transpose)
        return sums

    def compress(self, vectors: int) -> None:
        """Form YᵀY, if that is the cheaper way to multiply it by so many vectors."""
        height, width = self._height, self._width
        kinds = {type(block) if block.explicit else None for block, _ in self._blocks}
        if self._gram is not None or len(kinds) != 1 or None in kinds:
            return
        # In flops: height · width² once and 2 · width² a vector, against 4 · height · width.
        saved = 4 * height * vectors * self._blocks[0][0].cost
        widest = WIDEST_STREAMED if self._streamed else height
        if width < min(height, widest) and width * (height + 2 * vectors) < saved:
            gram, single = self.gram(), self._blocks[0][0].single
            self._gram = self._xp.astype(gram, self._xp.float32) if single else gram

    def gram(self) -> Array:
        """Return YᵀY."""
        if self._streamed:
            runner, tasks = self._slabs(methodcaller("gram"))
            return runner.total(tasks)
        gram = self._xp.zeros((self._width,) * 2, dtype=self._xp.float64)
        for position, (block, rows) in enumerate(self._blocks):
            for other, columns in self._blocks[position:]:
                gram[rows, columns] = product = block.gram(other, transpose=self._transpose)
                if other is not block:
                    gram[columns, rows] = product.T
        return gram

    def forget(self) -> None:
        """Drop the compressed form, because the blocks have changed."""
        self._gram = None

    def _slabs(self, work: Callable[["Strip"], Array]) -> Any:
        on_parts = partial(_on_strip, work, self._given, self._widths, self._transpose)
        return slabs(self._streamed, on_parts, int(self._transpose))


def _on_strip(
    work: Callable[[Strip], Array],
    given: Sequence[bool],
    widths: Sequence[int],
    transpose: bool,
    parts: Sequence[BlockOperator],
) -> Array:
    waiting = iter(parts)
    blocks = [next(waiting) if present else None for present in given]
    return work(Strip(blocks, widths, transpose=transpose, xp=np))
