"""Finding a table's separator and its header in the first lines of a file."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

HEAD_LINES = 200  # the header is looked for in this many lines
# A tie goes to the earlier one. Commas come late, since they also occur in numbers and in labels.
SEPARATORS = "\t;,| "
NUMBER = re.compile(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?")


class Header(NamedTuple):
    """The header that one separator gives. The first two fields rank it against the others."""

    rows: int  # how many rows have the table's width, the header among them
    complete: bool  # whether the header has a cell over the labels
    separator: str
    cells: list[str]  # the first names the column of labels
    line: int  # the number of the header's last line


def find_header(lines: Sequence[str]) -> Header | None:
    """Try each separator, and return the header under which the most lines form a table."""
    headers = filter(None, (_header(lines, separator) for separator in SEPARATORS))
    return max(headers, key=lambda header: (header.rows, header.complete), default=None)


def _header(lines: Sequence[str], separator: str) -> Header | None:
    reader = csv.reader(lines, delimiter=separator)
    try:
        rows = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    except csv.Error:  # a wrong separator can make one cell of a very long line
        return None
    rows = [(row, line) for row, line in rows if any(row)]
    if len(rows) < 2:
        return None
    # Titles stand at the top, so the lower half shows the table's width.
    width = Counter(len(row) for row, _ in rows[: len(rows) // 2 - 1 : -1]).most_common(1)[0][0]
    full_rows = [row for row, _ in rows if len(row) == width]
    most_filled = max(sum(map(bool, row[1:])) for row in full_rows)
    ends_empty = not any(row[-1] for row in full_rows)
    for position, (row, line) in enumerate(rows[:-1]):
        below, next_line = rows[position + 1]
        cells = row[: max(at for at, cell in enumerate(row) if cell) + 1]
        numbers = [bool(NUMBER.fullmatch(cell)) for cell in below[1:] if cell not in ("", "NA")]
        over_values = len(below) == width and 2 * sum(numbers) >= len(numbers)
        # Two lines that start with "#" are comments, unless the rows' labels start so too.
        commented = row[0][:1] == below[0][:1] == "#" and rows[-1][0][0][:1] != "#"
        if commented or (not over_values and _is_title(row, width)):
            continue
        # R leaves out the cell over the labels. One cell alone may also be a title.
        short = len(row) == width - 1 and all(row) and not ends_empty
        if short and width == 2 and (" " in row[0] or next_line > line + 1):
            continue
        cells = [""] * short + cells
        # A spreadsheet pads a title with empty cells, so a header must be over half full.
        if 2 * sum(map(bool, cells[1:])) > most_filled > 0:
            count = 1 + sum(len(other) == width for other, _ in rows[position + 1 :])
            return Header(count, not short, separator, cells + [""] * (width - len(cells)), line)
    return None


def _is_title(row: Sequence[str], width: int) -> bool:
    """Whether a row that no numbers follow is a comment, or has the wrong width for a header."""
    return row[0].startswith("#") or len(row) < width - 1 or any(row[width:])
