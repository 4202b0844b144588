"""How much a file may hold. A small file can claim, or unpack to, more than any memory."""

from pathlib import Path

from linkedmf.core.errors import InputError
from linkedmf.core.memory import SMALL, check_memory

MOST_TEXT = 8 * 10**9  # bytes
# A table of counts that is 99% zeros packs to a fiftieth. Deflate itself stops near a thousandth.
MOST_EXPANSION = 300
MOST_COLUMNS = 500_000
MOST_SHEET_CELLS, SHEET_ROWS = 10**8, 2**20  # the second is Excel's own
TEXT_COPIES = 5  # at the peak of reading
WAY_OUT = "Split it, or store it as h5ad or zarr, which can be sparse and be read in chunks."


def check_text(size: int, packed: int, path: Path) -> None:
    """Raise if `size` bytes of text, from so many `packed`, are past a limit or the memory."""
    if size > MOST_TEXT:
        raise InputError(f"{path} holds over {MOST_TEXT // 10**9} GB of text. {WAY_OUT}")
    if size > max(SMALL, MOST_EXPANSION * packed):
        raise InputError(
            f"{path} unpacks to over {MOST_EXPANSION} times its size, which no measurements do. "
            "If it is a real table, unpack it first."
        )
    check_memory(TEXT_COPIES * size, f"Reading {path}", WAY_OUT)


def check_table(rows: int, columns: int, path: Path) -> None:
    """Raise if a file's table is past a limit or will not fit in memory."""
    if columns > MOST_COLUMNS:
        raise InputError(f"{path} has over {MOST_COLUMNS:,} columns. {WAY_OUT}")
    check_memory(16 * rows * columns, f"The {rows:,} × {columns:,} table in {path}", WAY_OUT)
