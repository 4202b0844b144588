"""Tables of measurements and tables of samples, from files."""

import os
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from linkedmf.core.errors import InputError, quote
from linkedmf.core.tables import as_numbers, cell
from linkedmf.io.delimited import HEAD_LINES, Delimited

# In any letter case. "None" and "-" are missing among numbers, but may be a treatment or a status.
MISSING = ("", "na", "n/a", "nan", "null", "#n/a", "<na>")
MISSING_NUMBER = (*MISSING, "none", "nd", "n.d.", "n.a.", "missing", "-", "--", ".", "?")
# Columns of annotation that hold numbers, and so would pass for samples.
NUMERIC_ANNOTATIONS = ("entrez_gene_id", "entrez_id", "entrezid", "length", "gene_length")
DECIMAL_COMMA = re.compile(r"[−+-]?\d*,\d+([eE][+-]?\d+)?")
THOUSANDS = re.compile(r"[−+-]?[1-9]\d{0,2},\d{3}")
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
    if _are_values(source.header[1:]):
        raise InputError(
            f"In {source.path}, line {source.header_line} holds values such as {source.header[1]} "
            "where the samples' labels should be. Add a header."
        )
    table = _measurements(source)
    if table.index.name and _are_values(table.index[:HEAD_LINES]):
        raise InputError(
            f"In {source.path}, the first column, {quote(table.index.name)}, holds values such as "
            f"{table.index[0]} where the features' labels should be. Add a column of labels or, "
            "if these are labels, leave the column's name empty."
        )
    return table.loc[:, ~table.columns.str.lower().isin(NUMERIC_ANNOTATIONS)]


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
                    position, pd.to_numeric(plain_numbers(column, source).iloc[:, 0]).array
                )
            except ValueError:
                continue  # it holds text
    return table


def read_sample_text(path: Path) -> pd.DataFrame:
    """Read a table of samples with every cell as it is spelled."""
    return _text_frame(Delimited.open(path), MISSING)


def _are_values(labels: Collection[str]) -> bool:
    """Whether labels look like measurements. Doses and times are decimals too, but in order."""
    decimals = [float(label.replace(",", ".")) for label in labels if DECIMAL.fullmatch(label)]
    return 2 * len(decimals) > len(labels) and sorted(decimals) not in (decimals, decimals[::-1])


def _measurements(source: Delimited) -> pd.DataFrame:
    try:
        spellings = [spelling for word in MISSING for spelling in (word, word.upper())]
        return _trimmed(_frame(source, source.columns(pa.float64(), spellings)), source)
    except pa.ArrowInvalid:  # some cell is not a plain number
        text = _text_frame(source, MISSING_NUMBER)
    values = as_numbers(plain_numbers(text, source), str(source.path))
    return pd.DataFrame(values, text.index, text.columns)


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


def plain_numbers(text: pd.DataFrame, source: Delimited) -> pd.DataFrame:
    """Respell minus signs and decimal commas, unless the commas could also mark thousands."""
    cells = [value for value in pd.unique(text.to_numpy().ravel()) if isinstance(value, str)]
    commas = [value for value in cells if DECIMAL_COMMA.fullmatch(value)]
    points = any("." in value and DECIMAL.fullmatch(value) for value in cells)
    if commas and (points or all(map(THOUSANDS.fullmatch, commas))):
        place = cell(text, *np.argwhere(text.to_numpy() == commas[0])[0])
        raise InputError(
            f"In {source.path}, the comma in {quote(commas[0])} {place} could mark decimals or "
            "thousands. Save the file with decimal points, and no thousands separators."
        )
    respelled = commas + [value for value in cells if value.startswith("−")]
    plain = {value: value.replace(",", ".").replace("−", "-") for value in respelled}
    return text.map(lambda value: plain.get(value, value)) if plain else text
