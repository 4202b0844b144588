"""From a grid to its block operators: in which precision, where, and with or without a copy."""

import numpy as np
from array_api_compat import is_cupy_namespace

from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.memory import SMALL, available, check_memory
from linkedmf.linalg.arrays import Namespace
from linkedmf.linalg.blocks.base import BlockOperator
from linkedmf.linalg.blocks.streamed import StreamedBlock, chunk_operator, is_worth_sparse
from linkedmf.linalg.storage.chunked import Chunked
from linkedmf.linalg.storage.values import SparseValues

# From so many cells, products are worth taking in single precision.
SINGLE_CELLS = 2**22
# Working copies of dense blocks may take this share of the blocks' own size.
COPY_SHARE = 0.5
COSTLY_SIDE, COSTLY_SPARSE_SIDE = 8192, 2048


def is_large(data: LinkedMatrices) -> bool:
    """Whether a grid is worth single precision."""
    return data.shape[0] * data.shape[1] >= SINGLE_CELLS


def is_costly(data: LinkedMatrices) -> bool:
    """Whether a grid is too large to compress, so that each cycle is a pass over it."""
    sparse = any(
        isinstance(b, SparseValues) or getattr(b, "sparse", False)
        for row in data.blocks
        for b in row
    )
    return min(data.shape) > (COSTLY_SPARSE_SIDE if sparse else COSTLY_SIDE)


def operators(
    data: LinkedMatrices, xp: Namespace, *, single: bool
) -> list[list[BlockOperator | None]]:
    """Return the operator of each block that is not missing."""
    blocks = {
        (i, j): data.chunked(i, j)
        for i, row in enumerate(data.blocks)
        for j, block in enumerate(row)
        if block is not None
    }
    held = {
        at: own.whole()
        for at, own in blocks.items()
        if not isinstance(data.blocks[at[0]][at[1]], Chunked)
    }
    formed = [
        own
        for at, own in blocks.items()
        if not (is_worth_sparse(held[at]) if at in held else own.sparse)
    ]
    copies = sum(own.shape[0] * own.shape[1] for own in formed) * (4 if single else 8)
    given = sum(own.shape[0] * own.shape[1] * own.dtype.itemsize for own in formed)
    if is_cupy_namespace(xp):
        _check_card(copies + given * (len(held) > 0))  # a CuPy array is there already
    too_large = copies > SMALL and (copies > COPY_SHARE * given or copies > available() / 2)
    long, dask = int(data.shape[1] > data.shape[0]), any(own.dask for own in blocks.values())

    def operator(i: int, j: int) -> BlockOperator | None:
        if (own := blocks.get((i, j))) is None:
            return None
        chunk = held.get((i, j))
        if xp is np and (dask or (too_large and not is_worth_sparse(chunk))):
            return StreamedBlock(own, long, single=single)
        return chunk_operator(own.whole() if chunk is None else chunk, xp, single)

    return [[operator(i, j) for j in range(len(row))] for i, row in enumerate(data.blocks)]


def _check_card(needed: int) -> None:
    import cupy

    free = cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
    way_out = "Keep fewer features with variable=, or use device='cpu', which needs no copy."
    check_memory(needed, "On the GPU, this fit", way_out, free)
