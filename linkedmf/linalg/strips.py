"""A strip of blocks across the grid's short side, and its compression to a Gram matrix."""

from collections.abc import Sequence

import numpy as np

from linkedmf.linalg.arrays import Array, Floats, Namespace, spans
from linkedmf.linalg.blocks import BlockOperator


class Strip:
    """Y = [Y₁ … Yₖ]: one row set of a tall grid, or one transposed column set of a wide one.

    A cycle needs only a thin matrix times YᵀY. That takes two passes over the blocks, or none
    once the strip is compressed to YᵀY itself. An absent block (None) counts as zero.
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
        self._width = sum(widths)
        self._height = max((block.shape[transpose] for block, _ in self._blocks), default=0)
        self._gram: Array | None = None
        self.present = xp.asarray(np.repeat([float(b is not None) for b in blocks], widths))

    def project(self, thin: Array) -> Array:
        """Return thin @ Yᵀ."""
        parts = (b.times(thin[:, span], transpose=not self._transpose) for b, span in self._blocks)
        total = next(parts)
        for part in parts:
            total += part
        return total

    def times_gram(self, thin: Array) -> Array:
        """Return thin @ YᵀY."""
        if self._gram is not None:
            return thin @ self._gram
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
        # In flops: height · width² once and 2 · width² a vector, against 4 · height · width.
        pays = width < height and width * (height + 2 * vectors) < 4 * height * vectors
        if self._gram is not None or not pays:
            return
        self._gram = self._xp.zeros((width, width), dtype=self._xp.float64)
        for position, (block, rows) in enumerate(self._blocks):
            for other, columns in self._blocks[position:]:
                product = block.gram(other, transpose=self._transpose)
                self._gram[rows, columns] = product
                self._gram[columns, rows] = product.T

    def forget(self) -> None:
        """Drop the compressed form, because the blocks have changed."""
        self._gram = None
