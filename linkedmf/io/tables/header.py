"""Finding a table's separator and its header in the first lines of a file."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

# A comma comes after those that it is often found between, as a decimal mark or in a label.
SEPARATORS = "\t;,| "
NUMBER = re.compile(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?")


class Header(NamedTuple):
    """A reading of a file's first lines. Its first two fields say how good it is."""

    rows: int  # that have the table's width, the header among them
    complete: bool  # whether the header has a cell over the labels
    separator: str
    cells: list[str]  # the first names the column of labels
    line: int  # its last


def find_header(lines: Sequence[str]) -> Header | None:
    """Return the reading under which the most lines form a table, if there is one."""
    readings = filter(None, (_reading(lines, separator) for separator in SEPARATORS))
    return max(readings, key=lambda header: (header.rows, header.complete), default=None)


def _reading(lines: Sequence[str], separator: str) -> Header | None:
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
    fitting = [row for row, _ in rows if len(row) == width]
    used = max(sum(map(bool, row[1:])) for row in fitting)
    ends_empty = not any(row[-1] for row in fitting)
    for position, (row, line) in enumerate(rows[:-1]):
        below, next_line = rows[position + 1]
        cells = row[: max(at for at, cell in enumerate(row) if cell) + 1]
        numbers = [bool(NUMBER.fullmatch(cell)) for cell in below[1:] if cell not in ("", "NA")]
        over_values = len(below) == width and 2 * sum(numbers) >= len(numbers)
        commented = (
            row[0].startswith("#")
            and below[0].startswith("#")
            and not rows[-1][0][0].startswith("#")
        )
        if commented or (not over_values and _is_title(row, width)):
            continue
        # R leaves out the cell over the labels. One cell alone may also be a title.
        short = len(row) == width - 1 and all(row) and not ends_empty
        if short and width == 2 and (" " in row[0] or next_line > line + 1):
            continue
        cells = [""] * short + cells
        # A spreadsheet pads a title with empty cells.
        if 2 * sum(map(bool, cells[1:])) > used > 0:
            count = 1 + sum(len(other) == width for other, _ in rows[position + 1 :])
            return Header(count, not short, separator, cells + [""] * (width - len(cells)), line)
    return None


def _is_title(row: Sequence[str], width: int) -> bool:
    """Whether a row that no numbers follow is a comment, or has the wrong width for a header."""
    return row[0].startswith("#") or len(row) < width - 1 or any(row[width:])
