"""Opening a file: text, gzip, Excel, Parquet, h5ad or h5mu.

A small file can claim, or unpack to, more than any memory, so sizes are checked before reading.
"""

import csv
import gzip
import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import charset_normalizer
import pandas as pd

from linkedmf.core.errors import InputError, listing, quote
from linkedmf.core.extras import extra
from linkedmf.core.memory import SMALL, check_memory
from linkedmf.io.tables.header import HEAD_LINES, find_header

EXCEL, PARQUET, SCVERSE = (".xlsx", ".xlsm"), (".parquet", ".pq"), (".h5ad", ".h5mu")
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference

MOST_TEXT = 8 * 10**9  # bytes
# A table of counts that is 99% zeros packs to a fiftieth. Deflate itself stops near a thousandth.
MOST_EXPANSION = 300
MOST_COLUMNS = 500_000
MOST_SHEET_CELLS = 10**8
SHEET_ROWS = 2**20  # Excel's limit
TEXT_COPIES = 5  # reading holds this many copies of the text at its peak
GZIP_STEP = 2**24  # the bytes that are unpacked between two checks of the size
TOO_LARGE = "Split it, or store it as h5ad or zarr, which can be sparse and be read in chunks."


@contextmanager
def reading(path: Path, kind: str = "") -> Iterator[None]:
    """Turn a library's complaint about a file into an error that names the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # these libraries raise many kinds on a damaged file
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}{kind and f' as {kind}'}: {reason}.") from error


def read_text(path: Path) -> str:
    """Return a file's text, with its lines ending in a line feed."""
    with reading(path), path.open("rb") as stored:
        _check_text(size := path.stat().st_size, size, path)
        if path.suffix.lower() != ".gz":
            raw = stored.read()
        else:
            pieces, file = [], gzip.GzipFile(fileobj=stored)
            while piece := file.read(GZIP_STEP):
                pieces.append(piece)
                _check_text(sum(map(len, pieces)), stored.tell(), path)
            raw = b"".join(pieces)
    readings = charset_normalizer.from_bytes(raw, cp_isolation=ENCODINGS, threshold=float("inf"))
    text = str(min(readings, key=lambda reading: ENCODINGS.index(reading.encoding), default="\0"))
    if "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as CSV or TSV, in UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_text_or_sheet(path: Path, sheet: str | None) -> str:
    """Return a text file's text, or a sheet of a workbook as if it had been saved as TSV."""
    if path.suffix.lower() not in EXCEL:
        return read_text(path)
    import openpyxl  # it is slow to import

    with reading(path, "a workbook"), path.open("rb") as file:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
        _check_text(unpacked, path.stat().st_size, path)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        if sheet is not None and sheet not in book.sheetnames:
            raise InputError(
                f"{path} has no sheet {quote(sheet)}; it has {listing(book.sheetnames)}."
            )
        texts = {s.title: _as_tsv(s, path) for s in book.worksheets if sheet in (None, s.title)}
    tables = [name for name in texts if find_header(texts[name].split("\n")[:HEAD_LINES])]
    if len(tables) > 1:
        raise InputError(
            f"{path} has tables on the sheets {listing(tables)}. Name one with part=, or as "
            "FILE#SHEET on the command line."
        )
    return texts[tables[0]] if tables else ""


def read_parquet(path: Path) -> pd.DataFrame:
    """Return a Parquet table, with any stored index as its first columns."""
    import pyarrow.parquet

    with reading(path, "Parquet"):
        stated = pyarrow.parquet.read_metadata(path)
        check_table(stated.num_rows, stated.num_columns, path)
        table = pd.read_parquet(path)
    labelled = not isinstance(table.index, pd.RangeIndex) or table.index.name is not None
    if labelled and table.index.nlevels == 1:
        return table.reset_index(allow_duplicates=True, names=table.index.name or "")
    return table.reset_index(drop=not labelled)


def read_scverse(path: Path) -> Any:
    """Return the AnnData or the MuData in a file."""
    import h5py

    single = path.suffix.lower() == ".h5ad"
    library = extra("anndata" if single else "mudata", "anndata")
    sizes: list[int] = []
    with reading(path, path.suffix[1:]), warnings.catch_warnings(action="ignore"):
        with h5py.File(path, "r") as file:
            file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
        check_memory(sum(sizes), f"Reading {path}", "Open it with backed='r' in Python.")
        return library.read_h5ad(path) if single else library.read_h5mu(path)


def check_table(rows: int, columns: int, path: Path) -> None:
    """Raise if a file's table is past a limit, or two copies of it will not fit in memory."""
    if columns > MOST_COLUMNS:
        raise InputError(f"{path} has over {MOST_COLUMNS:,} columns. {TOO_LARGE}")
    check_memory(16 * rows * columns, f"The {rows:,} × {columns:,} table in {path}", TOO_LARGE)


def _check_text(size: int, packed: int, path: Path) -> None:
    """Raise if `size` bytes of text, stored in `packed` bytes, are past a limit or the memory."""
    if size > MOST_TEXT:
        raise InputError(f"{path} holds over {MOST_TEXT // 10**9} GB of text. {TOO_LARGE}")
    if size > max(SMALL, MOST_EXPANSION * packed):
        raise InputError(
            f"{path} unpacks to over {MOST_EXPANSION} times its size, which no measurements do. "
            "If it is a real table, unpack it first."
        )
    check_memory(TEXT_COPIES * size, f"Reading {path}", TOO_LARGE)


def _as_tsv(sheet: Any, path: Path) -> str:
    sheet.reset_dimensions()  # some programs record a wrong size
    rows, width, text = [], 1, io.StringIO()
    for row in sheet.values:
        rows.append(row)
        width = max(width, len(row))
        if len(rows) * width > MOST_SHEET_CELLS or len(rows) > SHEET_ROWS:
            raise InputError(
                f"In {path}, the sheet {quote(sheet.title)} spans over {MOST_SHEET_CELLS:,} cells "
                f"or {SHEET_ROWS:,} rows. Delete any stray cell far from the table, or save as TSV."
            )
    padded = ([*row, *[None] * (width - len(row))] for row in rows)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(padded)
    return text.getvalue()
