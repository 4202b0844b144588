"""Tables of interactions, and of the features of users and items, from files."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError, listing, quote
from linkedmf.core.inputs.spelling import letters, matching
from linkedmf.io.tables.delimited import Delimited, plain_numbers
from linkedmf.io.tables.files import read_text
from linkedmf.io.tables.reading import read_samples

TAG_SEPARATOR = "|"


def read_interactions(path: Path, columns: Mapping[str, str]) -> pd.DataFrame:
    """Read columns as text. `columns` gives the name in the file of "user", "item", etc."""
    source = Delimited.of(path, read_text(path))
    positions = {role: _find_column(source, role, name) for role, name in columns.items()}
    if len(set(positions.values())) < len(positions):
        raise InputError(f"In {path}, one column is named for two of {listing(positions)}.")
    table = source.records(list(positions.values())).set_axis(list(positions), axis=1)
    table.index = pd.RangeIndex(1, len(table) + 1, name="row")
    table = table.dropna(how="all")
    if len(empty := np.argwhere(table.isna())):
        row, role = table.index[empty[0, 0]], table.columns[empty[0, 1]]
        raise InputError(f"In {path}, row {row:,} of the table has no {role}.")
    for role in ("user", "item"):
        if (name := source.header[positions[role]]) in table[
            role
        ].cat.categories and name.isdigit():
            raise InputError(f"{path} has no header: its first row has the {role} {name}. Add one.")
    for role in {"rating", "time"} & set(table.columns):
        spellings = table[role].cat.categories
        plain = plain_numbers(pd.DataFrame({role: spellings}, spellings), path)[role]
        table[role] = table[role].map(plain)
    return table


def read_features(path: Path) -> pd.DataFrame:
    """Read a table whose first column is the id. A cell such as "Comedy|Drama" holds two tags."""
    table = read_samples(path)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biuf":
            table.isetitem(position, table.iloc[:, position].map(_tags, na_action="ignore").array)
    return table


def _tags(text: str) -> list[str]:
    return [tag.strip() for tag in text.split(TAG_SEPARATOR) if tag.strip()]


def _find_column(source: Delimited, role: str, name: str) -> int:
    """Find a column by its name, or else by its letters and digits, or else by those and "id"."""
    found = matching(name, source.header, letters) or matching(f"{name}id", source.header, letters)
    if len(found) > 1:
        raise InputError(f"In {source.path}, {len(found)} columns are named like {quote(name)}.")
    if found:
        return found[0]
    raise InputError(
        f"{source.path} has no column {quote(name)}. Its header, on line {source.header_line}, has "
        f"{listing(source.header, 10)}. Name the right one with --{role}, or add a header."
    )
