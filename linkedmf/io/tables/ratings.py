"""Tables of interactions, and of the features of users and items, from files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError, listing, quote
from linkedmf.io.tables.cells import plain_numbers, records
from linkedmf.io.tables.delimited import Delimited
from linkedmf.io.tables.feature_columns import letters
from linkedmf.io.tables.sample_tables import read_samples

TAG_SEPARATOR = "|"


def read_interactions(path: Path, columns: Mapping[str, str]) -> pd.DataFrame:
    """Read the columns that have these roles, and name them for the roles. All stay text."""
    source = Delimited.open(path)
    places = {role: _place(source, role, name) for role, name in columns.items()}
    if len(set(places.values())) < len(places):
        raise InputError(f"In {path}, one column is named for two of {listing(places)}.")
    table = records(source, list(places.values())).set_axis(list(places), axis=1)
    table.index = pd.RangeIndex(1, len(table) + 1, name="row")
    empty = table.isna()
    table, empty = table[~empty.all(axis=1)], empty[~empty.all(axis=1)]
    if empty.any(axis=None):
        row, role = np.argwhere(empty)[0]
        raise InputError(
            f"In {path}, row {table.index[row]:,} of the table has no {table.columns[role]}."
        )
    for role in ("user", "item"):
        if (name := source.header[places[role]]) in table[role].cat.categories and name.isdigit():
            raise InputError(
                f"{path} has no header: its first row holds the {role} {name}. Add one."
            )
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


def _place(source: Delimited, role: str, name: str) -> int:
    """Find a column by its name, or else by its letters and digits, or else by those and "id"."""
    plain = [letters(cell) for cell in source.header]
    searches: Sequence[tuple[Sequence[str], str]] = [
        (source.header, name),
        (plain, letters(name)),
        (plain, f"{letters(name)}id"),
    ]
    for cells, wanted in searches:
        if (count := cells.count(wanted)) == 1:
            return cells.index(wanted)
        if count:
            raise InputError(f"In {source.path}, {count} columns are named like {quote(name)}.")
    raise InputError(
        f"{source.path} has no column {quote(name)}. Its header, on line {source.header_line}, has "
        f"{listing(source.header, 10)}. Name the right one with --{role}, or add a header."
    )
