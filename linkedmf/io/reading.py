"""Tables of measurements and tables of samples, from files."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from linkedmf.core.errors import InputError, quote
from linkedmf.core.tables import as_numbers, cell
from linkedmf.io.delimited import Delimited

# In any letter case. "None" and "-" are missing among numbers, but may be a treatment or a status.
MISSING = ("", "na", "n/a", "nan", "null", "#n/a", "<na>")
MISSING_NUMBER = (*MISSING, "none", "nd", "n.d.", "n.a.", "missing", "-", "--", ".", "?")
DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
DECIMAL = re.compile(r"[+-]?\d*[.,]\d+([eE][+-]?\d+)?")


def read(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a table of measurements: features in rows, samples in columns.

    The file is CSV or TSV, plain or gzipped, with sample labels in its header and feature labels
    in its first column. Labels stay text. Titles above the header and empty rows are skipped.

    Returns
    -------
    DataFrame
        Features × samples, as float64, with NaN where a value is missing.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> lmf.read("data/rna.tsv").shape
    (200, 70)
    """
    source = Delimited.open(Path(path))
    _check_header(source)
    try:
        spellings = [spelling for word in MISSING for spelling in (word, word.upper())]
        return _trimmed(_frame(source, source.columns(pa.float64(), spellings)), source)
    except pa.ArrowInvalid:  # some cell is not a plain number
        text = _text_frame(source, MISSING_NUMBER)
    values = as_numbers(_with_decimal_points(text, source), str(source.path))
    return pd.DataFrame(values, text.index, text.columns)


def read_samples(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a table of samples, such as a clinical table: one row a sample, its label first.

    Files are as for `read`. A column of numbers becomes numeric, unless a leading zero shows it to
    hold codes; every other column stays text.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> lmf.read_samples("data/samples.tsv")["tissue"].value_counts().to_dict()
    {'tumor': 40, 'normal': 30}
    """
    source = Delimited.open(Path(path))
    table = _text_frame(source, MISSING)
    for position in range(table.shape[1]):
        column = table.iloc[:, [position]]
        if not column.iloc[:, 0].dropna().astype(str).str.match(r"0\d").any():
            try:
                table.isetitem(
                    position, pd.to_numeric(_with_decimal_points(column, source).iloc[:, 0]).array
                )
            except ValueError:
                continue  # it holds text
    return table


def _check_header(source: Delimited) -> None:
    """Refuse a first row of measurements. Doses and times are decimals too, but come in order."""
    decimals = [float(c.replace(",", ".")) for c in source.header[1:] if DECIMAL.fullmatch(c)]
    if 2 * len(decimals) > len(source.header) and sorted(decimals) not in (
        decimals,
        decimals[::-1],
    ):
        raise InputError(
            f"In {source.path}, line {source.header_line} holds values such as {decimals[0]:g} "
            "where the samples' labels should be. Add a header."
        )


def _frame(source: Delimited, table: pa.Table) -> pd.DataFrame:
    labels = pd.Index(
        [label.strip() for label in table.column(0).to_pylist()], name=source.header[0] or None
    )
    values = np.array([column.to_numpy() for column in table.columns[1:]]).T
    return pd.DataFrame(values, labels, source.header[1:], dtype=values.dtype, copy=False)


def _text_frame(source: Delimited, missing: tuple[str, ...]) -> pd.DataFrame:
    try:
        frame = _frame(source, source.columns(pa.string()))
    except pa.ArrowInvalid as error:
        raise InputError(f"Cannot read {source.path} as a table: {error}.") from error
    cells = frame.map(lambda text: np.nan if text.strip().lower() in missing else text.strip())
    return _trimmed(cells, source)


def _trimmed(frame: pd.DataFrame, source: Delimited) -> pd.DataFrame:
    """Drop the rows and columns that have neither a label nor a value."""
    for side, noun in enumerate(("row", "column")):
        unnamed = frame.axes[side] == ""
        if unnamed.any():
            filled = unnamed & frame.notna().to_numpy().any(axis=1 - side)
            if filled.any():
                position = filled.argmax() + 1 + side
                raise InputError(
                    f"In {source.path}, {noun} {position} of the table has values but no label."
                )
            frame = frame.loc[:, ~unnamed] if side else frame.loc[~unnamed]
    return frame


def _with_decimal_points(text: pd.DataFrame, source: Delimited) -> pd.DataFrame:
    """Turn decimal commas into points, unless they could also mark thousands."""
    cells = [value for value in pd.unique(text.to_numpy().ravel()) if isinstance(value, str)]
    commas = [value for value in cells if DECIMAL_COMMA.fullmatch(value)]
    if not commas:
        return text
    if all(map(THOUSANDS.fullmatch, commas)) or any(
        "." in v and DECIMAL.fullmatch(v) for v in cells
    ):
        place = cell(text, *np.argwhere(text.to_numpy() == commas[0])[0])
        raise InputError(
            f"In {source.path}, the comma in {quote(commas[0])} {place} could mark decimals or "
            "thousands. Save the file with decimal points, and no thousands separators."
        )
    pointed = {value: value.replace(",", ".") for value in commas}
    return text.map(lambda value: pointed.get(value, value))
