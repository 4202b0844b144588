"""Tables as the sheets of an Excel workbook, in which every label is text."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from linkedmf.io.tables.files import SHEET_ROWS

MOST_ROWS = SHEET_ROWS - 1  # under the header


def write_workbook(path: Path, tables: Mapping[str, pd.DataFrame]) -> None:
    """Write each table without its index. A table too long for one sheet takes several."""
    book = openpyxl.Workbook(write_only=True)
    for name, table in tables.items():
        for start in range(0, max(len(table), 1), MOST_ROWS):
            sheet = book.create_sheet(name)
            sheet.freeze_panes = "A2"
            rows: list[Any] = list(table[start : start + MOST_ROWS].itertuples(False, None))
            for row in (list(table.columns), *rows):
                sheet.append([_cell(sheet, value) for value in row])
    book.save(path)


def _cell(sheet: Any, value: Any) -> Any:
    if pd.isna(value) is True:
        return None
    if pd.api.types.is_number(value):
        return value
    cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", str(value)))
    cell.data_type = "s"  # or text that starts with "=" would be a formula
    return cell
