"""A table in delimited text, and its cells as labels, words and numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from linkedmf.core.errors import InputError, counted, quote
from linkedmf.core.inputs.tables import as_numbers, cell
from linkedmf.io.tables.files import check_table, reading
from linkedmf.io.tables.header import HEAD_LINES, find_header

# Missing values, in any letter case.
MISSING = ("", "na", "n/a", "nan", "null", "#n/a", "<na>")
# These others are missing only among numbers: "None" and "-" may also be a treatment or a status.
MISSING_NUMBER = (*MISSING, "none", "nd", "n.d.", "n.a.", "missing", "-", "--", ".", "?")
DECIMAL = re.compile(r"[+-]?\d*[.,]\d+([eE][+-]?\d+)?")
DECIMAL_COMMA = re.compile(r"[−+-]?\d*,\d+([eE][+-]?\d+)?")
THOUSANDS = re.compile(r"[−+-]?[1-9]\d{0,2},\d{3}")
LINE = re.compile(r".*\n|.+")
# pyarrow parses a file in pieces, and a piece must hold a whole line.
LINES_PER_PIECE = 1000
PIECE_BYTES = (2**20, 2**30)


@dataclass(frozen=True)
class Delimited:
    """The header of a table, and the text under it. Column 0 holds the rows' labels."""

    path: Path
    separator: str
    header: list[str]
    body: str
    header_line: int

    @classmethod
    def of(cls, path: Path, text: str, skipped: int = 0) -> "Delimited":
        """Find the table in a file's text, whose first `skipped` lines have been cut off."""
        head = _head(text)
        check_table(1, max((line.count(c) for line in head for c in "\t;,"), default=0), path)
        if not (header := find_header(head)):
            raise InputError(
                f"{path} is not a table: it needs a header, and under it rows that each hold a "
                "label and values, separated by tabs, commas or semicolons."
            )
        body = text[sum(map(len, head[: header.line])) :]
        return cls(path, header.separator, header.cells, body, skipped + header.line)

    def top(self) -> "Delimited":
        """Return the table's first rows."""
        return replace(self, body="".join(_head(self.body)))

    def numbers(self, columns: Sequence[int]) -> pd.DataFrame:
        """Return some columns as numbers, indexed by the rows' labels."""
        try:
            missing = [*MISSING, *map(str.upper, MISSING)]
            return self._frame(self._parse(pa.float64(), missing, columns))
        except pa.ArrowInvalid:  # some cell is not a plain number, so take the slow way
            return _text_to_numbers(self.texts(MISSING_NUMBER, columns), self.path)

    def texts(self, missing: Sequence[str], columns: Sequence[int] = ()) -> pd.DataFrame:
        """Return all the columns, or some, as text. The `missing` spellings become NaN."""
        with reading(self.path, "a table"):
            frame = self._frame(self._parse(pa.string(), only=columns))
        codes, distinct = pd.factorize(frame.to_numpy().ravel())
        stripped = map(str.strip, distinct)
        cells = np.array([np.nan if text.lower() in missing else text for text in stripped], object)
        return pd.DataFrame(cells[codes].reshape(frame.shape), frame.index, frame.columns, object)

    def records(self, labels: Sequence[int], value: int | None = None) -> pd.DataFrame:
        """Return some columns as categories, and perhaps one more as numbers. Empty cells are NaN.

        Each distinct label is handled once, which suits a table with millions of rows.
        """
        with reading(self.path, "a table"):
            table, found = self._parse(pa.string()), {}
        for at in labels:
            coded = pc.utf8_trim_whitespace(table.column(at)).dictionary_encode().to_pandas()
            found[at] = coded.cat.remove_categories([""]) if "" in coded.cat.categories else coded
        if value is not None:
            cells = pc.utf8_trim_whitespace(table.column(value))
            missing = pc.is_in(pc.ascii_lower(cells), pa.array(MISSING_NUMBER))
            cells = pc.if_else(missing, None, cells)
            try:
                found[value] = pc.cast(cells, pa.float64()).to_numpy()
            except pa.ArrowInvalid:
                features = np.asarray(found[labels[0]])
                text = pd.DataFrame({self.header[value]: cells.to_numpy()}, features)
                found[value] = _text_to_numbers(text, self.path).to_numpy()[:, 0]
        return pd.DataFrame(found)

    def _frame(self, table: pa.Table) -> pd.DataFrame:
        labels = [label.strip() for label in table.column(0).to_pylist()]
        index = pd.Index(labels, name=self.header[0] or None)
        values = np.array([column.to_numpy() for column in table.columns[1:]]).T
        names = [self.header[int(at)] for at in table.column_names[1:]]
        return pd.DataFrame(values, index, names, dtype=values.dtype, copy=False)

    def _parse(
        self, kind: pa.DataType, missing: Sequence[str] = (), only: Sequence[int] = ()
    ) -> pa.Table:
        """Parse the body: the labels as text, and the other columns, or `only` some, as `kind`.

        Raises `pyarrow.ArrowInvalid` if a cell is not of that kind.
        """
        names = [str(position) for position in range(len(self.header))]
        ragged: list[pyarrow.csv.InvalidRow] = []

        def skip(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.strip(f' \t"{self.separator}') and not row.text.startswith("#"):
                ragged.append(row)
            return "skip"

        piece = min(max(LINES_PER_PIECE * self.body.find("\n"), PIECE_BYTES[0]), PIECE_BYTES[1])
        table = pyarrow.csv.read_csv(
            pa.py_buffer(self.body.encode()),
            pyarrow.csv.ReadOptions(column_names=names, block_size=piece, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator, newlines_in_values=True, invalid_row_handler=skip
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, kind) | {"0": pa.string()},
                null_values=missing,
                include_columns=[names[at] for at in (0, *only)] if only else None,
            ),
        )
        if ragged:
            row = ragged[0]
            line = self.header_line + 1 + f"\n{self.body}".partition(f"\n{row.text}")[0].count("\n")
            raise InputError(
                f"In {self.path}, line {line} has {counted(row.actual_columns, 'cell')} where the "
                f"table has {row.expected_columns}. It starts {row.text[:40]!r}."
            )
        if '"' in self.body:
            self._check_quotes(table.columns if kind == pa.string() else table.columns[:1])
        return table

    def _check_quotes(self, columns: Sequence[pa.ChunkedArray]) -> None:
        """Raise if a quoted cell with a line break has so many separators that it hides a row."""
        for position, texts in enumerate(columns):
            for text in texts.filter(pc.match_substring(texts, "\n")).to_pylist():
                if text.count(self.separator) >= (len(self.header) - 1 if position else 1):
                    raise InputError(
                        f"In {self.path}, a stray quote runs rows together, from {text[:40]!r}."
                    )


def trimmed(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Drop the rows and columns that have neither a label nor a value."""
    for side, noun in enumerate(("row", "column")):
        if not (unnamed := frame.axes[side] == "").any():
            continue
        if (filled := unnamed & frame.notna().to_numpy().any(axis=1 - side)).any():
            position = filled.argmax() + 1 + side
            message = f"In {path}, {noun} {position} of the table has values but no label."
            if position > len(unnamed):  # the last column
                message += " If the header starts one cell too early, as R's does, move it right."
            raise InputError(message)
        frame = frame.loc[:, ~unnamed] if side else frame.loc[~unnamed]
    return frame


def plain_numbers(text: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Respell minus signs and decimal commas. Raises if the commas could also mark thousands."""
    cells = [value for value in pd.unique(text.to_numpy().ravel()) if isinstance(value, str)]
    commas = [value for value in cells if DECIMAL_COMMA.fullmatch(value)]
    points = any("." in value and DECIMAL.fullmatch(value) for value in cells)
    if commas and (points or all(map(THOUSANDS.fullmatch, commas))):
        place = cell(text, *np.argwhere(text.to_numpy() == commas[0])[0])
        raise InputError(
            f"In {path}, the comma in {quote(commas[0])} {place} could mark decimals or "
            "thousands. Save the file with decimal points, and no thousands separators."
        )
    respelled = commas + [value for value in cells if value.startswith("−")]
    plain = {value: value.replace(",", ".").replace("−", "-") for value in respelled}
    return text.map(lambda value: plain.get(value, value)) if plain else text


def _text_to_numbers(text: pd.DataFrame, path: Path) -> pd.DataFrame:
    return pd.DataFrame(as_numbers(plain_numbers(text, path), str(path)), text.index, text.columns)


def _head(text: str) -> list[str]:
    return [line.group() for line in islice(LINE.finditer(text), HEAD_LINES)]
