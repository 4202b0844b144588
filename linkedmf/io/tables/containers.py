"""Files that are not text: Excel, Parquet, h5ad and h5mu."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from linkedmf.core.errors import InputError, listing, quote
from linkedmf.core.extras import extra
from linkedmf.core.memory import check_memory
from linkedmf.io.tables.delimited import read_text
from linkedmf.io.tables.header import find_header
from linkedmf.io.tables.limits import MOST_SHEET_CELLS, SHEET_ROWS, check_table, check_text

EXCEL, PARQUET, SCVERSE = (".xlsx", ".xlsm"), (".parquet", ".pq"), (".h5ad", ".h5mu")


def text_of(path: Path, sheet: str | None) -> str:
    """Return a text file's text, or a sheet of a workbook as if it had been saved as TSV."""
    if path.suffix.lower() not in EXCEL:
        return read_text(path)
    import openpyxl  # it is slow to import

    with reading(path, "a workbook"), path.open("rb") as file:
        members = zipfile.ZipFile(file).infolist()
        check_text(sum(own.file_size for own in members), path.stat().st_size, path)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        if sheet is not None and sheet not in book.sheetnames:
            raise InputError(
                f"{path} has no sheet {quote(sheet)}; it has {listing(book.sheetnames)}."
            )
        sheets = {
            own.title: _tsv(own, path) for own in book.worksheets if sheet in (None, own.title)
        }
    tables = [name for name, text in sheets.items() if find_header(text.split("\n", 200)[:200])]
    if len(tables) > 1:
        raise InputError(
            f"{path} has tables on the sheets {listing(tables)}. Name one with part=, or as "
            "FILE#SHEET on the command line."
        )
    return sheets[tables[0]] if tables else ""


def parquet(path: Path) -> pd.DataFrame:
    """Return a Parquet table, with any stored index as its first columns."""
    import pyarrow.parquet

    with reading(path, "Parquet"):
        stated = pyarrow.parquet.read_metadata(path)
        check_table(stated.num_rows, stated.num_columns, path)
        table = pd.read_parquet(path)
    labelled = not isinstance(table.index, pd.RangeIndex) or table.index.name is not None
    return (
        table.reset_index(allow_duplicates=True, names=table.index.name or "")
        if labelled and table.index.nlevels == 1
        else table.reset_index(drop=not labelled)
    )


def scverse(path: Path) -> Any:
    """Return the AnnData or the MuData in a file."""
    single = path.suffix.lower() == ".h5ad"
    library = extra("anndata" if single else "mudata", "anndata")
    with reading(path, path.suffix[1:]), warnings.catch_warnings(action="ignore"):
        check_memory(_stated_bytes(path), f"Reading {path}", "Open it with backed='r' in Python.")
        return library.read_h5ad(path) if single else library.read_h5mu(path)


def _stated_bytes(path: Path) -> int:
    import h5py

    sizes: list[int] = []
    with h5py.File(path, "r") as file:
        file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
    return sum(sizes)


def _tsv(sheet: Any, path: Path) -> str:
    sheet.reset_dimensions()  # some programs record a wrong size
    rows, width, text = [], 1, io.StringIO()
    for row in sheet.values:
        rows.append(row)
        width = max(width, len(row))
        if len(rows) * width > MOST_SHEET_CELLS or len(rows) > SHEET_ROWS:
            raise InputError(
                f"In {path}, the sheet {quote(sheet.title)} spans over {MOST_SHEET_CELLS:,} cells "
                f"or {SHEET_ROWS:,} rows. Delete any stray cell far from the table, or save it as "
                "TSV."
            )
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        [*row, *[None] * (width - len(row))] for row in rows
    )
    return text.getvalue()


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn a library's complaint about a file into an error that names the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # these libraries raise many kinds on a damaged file
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path} as {kind}: {reason}.") from error
