"""From a grid to its block operators: in which precision, where, and with or without a copy."""

from collections.abc import Collection
from math import prod

import numpy as np
from array_api_compat import is_cupy_namespace

from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import ROWS, Position
from linkedmf.core.memory import SMALL, available, check_memory
from linkedmf.linalg.arrays import Namespace
from linkedmf.linalg.blocks.base import BlockOperator
from linkedmf.linalg.blocks.streamed import StreamedBlock, chunk_operator, is_worth_sparse
from linkedmf.linalg.storage.chunked import Chunked

SINGLE_CELLS = 2**20  # from this many cells, matrix products are taken in single precision
# Dense blocks are streamed if their working copies would take over this share of their size.
COPY_SHARE = 0.5


def is_large(data: LinkedMatrices) -> bool:
    """Whether a grid is worth single precision."""
    return data.shape[0] * data.shape[1] >= SINGLE_CELLS


def operators(
    data: LinkedMatrices, xp: Namespace, *, single: bool, binary: Collection[int] = ()
) -> dict[Position, BlockOperator]:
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

    def operator(at: Position, values: Chunked) -> BlockOperator:
        chunk, logits = in_memory.get(at), at[ROWS] in binary
        if xp is np and (values.dask or (too_large and not is_worth_sparse(chunk))):
            return StreamedBlock(values, single=single, binary=logits)
        return chunk_operator(values.whole() if chunk is None else chunk, xp, single, binary=logits)

    return {at: operator(at, values) for at, values in blocks.items()}


def _check_gpu_memory(needed: int) -> None:
    import cupy

    free = cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
    way_out = "Keep fewer features with variable=, or use device='cpu', which needs no copy."
    check_memory(needed, "On the GPU, this fit", way_out, free)
