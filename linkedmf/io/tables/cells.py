"""From the cells of a table in text to labels and numbers."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from linkedmf.core.errors import InputError, quote
from linkedmf.core.inputs.tables import as_numbers, cell
from linkedmf.io.tables.delimited import Delimited

# In any letter case. "None" and "-" are missing among numbers, but may be a treatment or a status.
MISSING = ("", "na", "n/a", "nan", "null", "#n/a", "<na>")
MISSING_NUMBER = (*MISSING, "none", "nd", "n.d.", "n.a.", "missing", "-", "--", ".", "?")
DECIMAL_COMMA = re.compile(r"[−+-]?\d*,\d+([eE][+-]?\d+)?")
THOUSANDS = re.compile(r"[−+-]?[1-9]\d{0,2},\d{3}")
DECIMAL = re.compile(r"[+-]?\d*[.,]\d+([eE][+-]?\d+)?")


def numbers(source: Delimited, columns: Sequence[int]) -> pd.DataFrame:
    """Return some columns as numbers, under the labels of the first."""
    try:
        spellings = [spelling for word in MISSING for spelling in (word, word.upper())]
        return _frame(source, source.columns(pa.float64(), spellings, columns))
    except pa.ArrowInvalid:  # some cell is not a plain number
        return parsed(texts(source, MISSING_NUMBER, columns), source.path)


def parsed(text: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Return cells of text as numbers."""
    return pd.DataFrame(as_numbers(plain_numbers(text, path), str(path)), text.index, text.columns)


def texts(source: Delimited, missing: Sequence[str], columns: Sequence[int] = ()) -> pd.DataFrame:
    """Return all the columns, or some, as text. The `missing` spellings become NaN."""
    frame = _frame(source, _strings(source, columns))
    codes, distinct = pd.factorize(frame.to_numpy().ravel())
    cells = np.array(
        [np.nan if own.strip().lower() in missing else own.strip() for own in distinct], object
    )
    return pd.DataFrame(cells[codes].reshape(frame.shape), frame.index, frame.columns, object)


def records(source: Delimited, labels: Sequence[int], value: int | None = None) -> pd.DataFrame:
    """Return some columns as categories, and perhaps one more as numbers. An empty cell is NaN.

    Each distinct label is handled once, which suits a table with millions of rows.
    """
    table, found = _strings(source, ()), {}
    for at in labels:
        coded = pc.utf8_trim_whitespace(table.column(at)).dictionary_encode().to_pandas()
        found[at] = coded.cat.remove_categories([""]) if "" in coded.cat.categories else coded
    if value is not None:
        cells = pc.utf8_trim_whitespace(table.column(value))
        cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(MISSING_NUMBER)), None, cells)
        try:
            found[value] = pc.cast(cells, pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            text = pd.DataFrame(
                {source.header[value]: cells.to_numpy()}, np.asarray(found[labels[0]])
            )
            found[value] = parsed(text, source.path).to_numpy()[:, 0]
    return pd.DataFrame(found)


def _strings(source: Delimited, columns: Sequence[int]) -> pa.Table:
    try:
        return source.columns(pa.string(), only=columns)
    except pa.ArrowInvalid as error:
        raise InputError(f"Cannot read {source.path} as a table: {error}.") from error


def _frame(source: Delimited, table: pa.Table) -> pd.DataFrame:
    labels = pd.Index(
        [own.strip() for own in table.column(0).to_pylist()], name=source.header[0] or None
    )
    values = np.array([column.to_numpy() for column in table.columns[1:]]).T
    names = [source.header[int(at)] for at in table.column_names[1:]]
    return pd.DataFrame(values, labels, names, dtype=values.dtype, copy=False)


def trimmed(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Drop the rows and columns that have neither a label nor a value."""
    for side, noun in enumerate(("row", "column")):
        unnamed = frame.axes[side] == ""
        if unnamed.any():
            filled = unnamed & frame.notna().to_numpy().any(axis=1 - side)
            if filled.any():
                position = filled.argmax() + 1 + side
                raise InputError(
                    f"In {path}, {noun} {position} of the table has values but no label."
                    + side
                    * (position > len(unnamed))
                    * " If the header starts one cell too early, as R writes it, move it right."
                )
            frame = frame.loc[:, ~unnamed] if side else frame.loc[~unnamed]
    return frame


def plain_numbers(text: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Respell minus signs and decimal commas, unless the commas could also mark thousands."""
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
