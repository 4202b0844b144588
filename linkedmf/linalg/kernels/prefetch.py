"""Asking the processor for a row of a table before it is needed.

Numba has no prefetch, so this file calls LLVM's. It is the package's only use of LLVM, and
`python -m benchmarks.recommend.prefetch` measures what it saves.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from linkedmf.linalg.arrays import Singles
from linkedmf.linalg.kernels.threads import compiled

CACHE_LINE = 64  # bytes


def _llvm_prefetch(typing: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        # For reading, to be kept in every level of the cache, and as data.
        builder.call(function, [builder.inttoptr(arguments[0], pointer), word(0), word(3), word(1)])

    return numba.void(address), build


_fetch = intrinsic(_llvm_prefetch)


@compiled
def prefetch(table: Singles, row: int) -> None:
    """Start to load table[row]. It changes no result, and helps if the table exceeds the cache."""
    for offset in range(0, table.strides[0], CACHE_LINE):
        _fetch(np.int64(table.ctypes.data) + row * table.strides[0] + offset)
