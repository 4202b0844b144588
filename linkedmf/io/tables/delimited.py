"""Delimited text: where the table is in a file, and its cells."""

import gzip
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from linkedmf.core.errors import InputError, counted
from linkedmf.io.tables.header import find_header
from linkedmf.io.tables.limits import check_table, check_text

ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # the first that fits is taken
# The header is looked for in so many lines.
HEAD_LINES = 200
LINE = re.compile(r".*\n|.+")
# pyarrow parses a file in pieces, and a piece must hold a whole line.
LINES_PER_PIECE = 1000
PIECE_BYTES = (2**20, 2**30)
READ_BYTES = 2**24


@dataclass(frozen=True)
class Delimited:
    """The header of a table, and the text under it."""

    path: Path
    separator: str
    header: list[str]  # the first names the column of labels
    body: str
    header_line: int

    @classmethod
    def open(cls, path: Path) -> "Delimited":
        """Read a file, and find its separator and its header."""
        return cls.of(path, read_text(path))

    @classmethod
    def of(cls, path: Path, text: str, skipped: int = 0) -> "Delimited":
        """Find the table in a file's text, whose first `skipped` lines have been cut off."""
        head = [line.group() for line in islice(LINE.finditer(text), HEAD_LINES)]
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
        lines = [line.group() for line in islice(LINE.finditer(self.body), HEAD_LINES)]
        return replace(self, body="".join(lines))

    def columns(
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
        quoted = '"' in self.body
        for position, texts in enumerate(
            table.columns if kind == pa.string() else table.columns[:1]
        ):
            broken = texts.filter(pc.match_substring(texts, "\n")) if quoted else texts[:0]
            for text in broken.to_pylist():
                # A real line break, as in a note, is not followed by a row's worth of separators.
                if text.count(self.separator) >= (len(names) - 1 if position else 1):
                    raise InputError(
                        f"In {self.path}, a stray quote runs rows together, from {text[:40]!r}."
                    )
        return table


def read_text(path: Path) -> str:
    """Return a file's text, with its lines ending in a line feed."""
    try:
        with path.open("rb") as stored:
            check_text(size := path.stat().st_size, size, path)
            if path.suffix.lower() != ".gz":
                raw = stored.read()
            else:
                pieces, file = [], gzip.GzipFile(fileobj=stored)
                while piece := file.read(READ_BYTES):
                    pieces.append(piece)
                    check_text(sum(map(len, pieces)), stored.tell(), path)
                raw = b"".join(pieces)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from error
    readings = charset_normalizer.from_bytes(raw, cp_isolation=ENCODINGS, threshold=float("inf"))
    text = str(min(readings, key=lambda reading: ENCODINGS.index(reading.encoding), default="\0"))
    if "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as CSV or TSV, in UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
