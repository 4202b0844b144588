"""Compiled kernels, and threads that cannot change a result.

Work is cut into pieces by its size alone, and each piece writes to a separate part of the output.
BLAS is held to one thread meanwhile, since its rounding depends on its number of threads.
"""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.core.compiler import Compiler
from threadpoolctl import ThreadpoolController

logger = logging.getLogger(__name__)

Kernel: TypeAlias = Callable[..., Any]  # numba converts between the types of scalars
Piece = TypeVar("Piece")

THREADS: int = numba.config.NUMBA_NUM_THREADS
# Sums may be reordered, so that they use vector instructions. NaN and infinity keep their meaning.
FAST = {"reassoc", "contract", "arcp", "nsz"}
# Handing work to a thread costs about as much as this many multiplications.
LEAST_WORK = 400_000
MOST_PIECES = 64  # enough to keep many threads evenly busy

_lock, _limit, _holders = threading.Lock(), ExitStack(), 0


def compiled(kernel: Kernel) -> Kernel:
    """Compile a function with numba at its first call, and keep the result on disk."""
    # A call that is not inlined counts references to its arrays, which costs more than its work.
    options = {"nogil": True, "fastmath": FAST, "error_model": "numpy", "forceinline": True}
    return cast(Kernel, numba.njit(cache=True, pipeline_class=_Compiler, **options)(kernel))


class _Compiler(Compiler):  # type: ignore[misc]
    """Numba's compiler, with a notice. Numba runs it only for a kernel that is not yet on disk."""

    def define_pipelines(self) -> Any:
        _announce_compiling()
        return super().define_pipelines()


@cache  # so that the notice is given once in a process
def _announce_compiling() -> None:
    logger.warning("Compiling linkedmf's kernels: some seconds, once after installing.")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, until the last of any callers that overlap has left."""
    global _holders
    with _lock:
        if not _holders:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()


def in_parallel(work: Callable[[Piece], object], pieces: Sequence[Piece]) -> None:
    """Do the work for every piece, on all threads. The work must not call this function itself."""
    waiting = iter(pieces)

    def drain() -> None:
        for piece in waiting:
            work(piece)

    helpers = [_pool(os.getpid()).submit(drain) for _ in range(min(THREADS, len(pieces)) - 1)]
    try:
        drain()
    finally:
        for _ in waiting:  # after an error or an interrupt, leave nothing for the others
            pass
        wait(helpers)
    for helper in helpers:
        helper.result()


def row_chunks(rows: int, work: float, most: int = MOST_PIECES) -> list[slice]:
    """Cut `rows` rows, which cost `work` multiplications in all, into pieces worth a thread."""
    count = int(min(max(work / LEAST_WORK, 1), most))
    return [slice(at * rows // count, (at + 1) * rows // count) for at in range(count)]


def by_rows(kernel: Callable[..., object], rows: int, work: float, *arguments: Any) -> None:
    """Call `kernel(start, stop, *arguments)` on each of the `row_chunks`."""
    in_parallel(lambda run: kernel(run.start, run.stop, *arguments), row_chunks(rows, work))


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return this process's threads. A forked one does not inherit its parent's."""
    return ThreadPoolExecutor(thread_name_prefix="linkedmf")


@cache
def _libraries() -> Any:
    return ThreadpoolController()
