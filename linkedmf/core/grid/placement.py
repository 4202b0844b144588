"""From a grid to its block operators: in which precision, where, and with or without a copy."""

from itertools import chain
from math import prod

import numpy as np
from array_api_compat import is_cupy_namespace

from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.memory import SMALL, available, check_memory
from linkedmf.linalg.arrays import Namespace
from linkedmf.linalg.blocks.base import BlockOperator
from linkedmf.linalg.blocks.streamed import StreamedBlock, chunk_operator, is_worth_sparse
from linkedmf.linalg.storage.chunked import Chunked
from linkedmf.linalg.storage.values import SparseValues

SINGLE_CELLS = 2**22  # from this many cells, matrix products are taken in single precision
# Dense blocks are streamed if their working copies would take over this share of their size.
COPY_SHARE = 0.5
# A grid whose shorter side is longer than this is not compressed to its Gram matrix.
COSTLY_SIDE, COSTLY_SPARSE_SIDE = 8192, 2048


def is_large(data: LinkedMatrices) -> bool:
    """Whether a grid is worth single precision."""
    return data.shape[0] * data.shape[1] >= SINGLE_CELLS


def is_costly(data: LinkedMatrices) -> bool:
    """Whether a grid is too large to compress, so that each cycle is a pass over it."""
    blocks = chain.from_iterable(data.blocks)
    sparse = any(isinstance(b, SparseValues) or getattr(b, "sparse", False) for b in blocks)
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
    in_memory = {
        (i, j): block.whole()
        for (i, j), block in blocks.items()
        if not isinstance(data.blocks[i][j], Chunked)
    }
    dense = [
        block
        for at, block in blocks.items()
        if not (is_worth_sparse(in_memory[at]) if at in in_memory else block.sparse)
    ]
    copy_bytes = sum(prod(block.shape) for block in dense) * (4 if single else 8)
    data_bytes = sum(prod(block.shape) * block.dtype.itemsize for block in dense)
    if is_cupy_namespace(xp):  # a CuPy array is on the GPU already, but other blocks must go there
        _check_gpu_memory(copy_bytes + data_bytes * bool(in_memory))
    too_large = copy_bytes > SMALL and copy_bytes > min(COPY_SHARE * data_bytes, available() / 2)
    long, dask = int(data.shape[1] > data.shape[0]), any(block.dask for block in blocks.values())

    def operator(i: int, j: int) -> BlockOperator | None:
        if (block := blocks.get((i, j))) is None:
            return None
        chunk = in_memory.get((i, j))
        if xp is np and (dask or (too_large and not is_worth_sparse(chunk))):
            return StreamedBlock(block, long, single=single)
        return chunk_operator(block.whole() if chunk is None else chunk, xp, single)

    return [[operator(i, j) for j in range(len(row))] for i, row in enumerate(data.blocks)]


def _check_gpu_memory(needed: int) -> None:
    import cupy

    free = cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
    way_out = "Keep fewer features with variable=, or use device='cpu', which needs no copy."
    check_memory(needed, "On the GPU, this fit", way_out, free)
