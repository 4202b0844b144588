"""The ratings and the times in a table of interactions, as numbers."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError, listing, quote
from linkedmf.core.tables import LARGEST
from linkedmf.linalg.arrays import Bools, Floats

EPOCH = pd.Timestamp(0, tz="UTC")


def column(table: pd.DataFrame, name: Any, role: str) -> pd.Series:
    """Return the one column of this name."""
    found = [at for at, label in enumerate(table.columns) if label == name]
    if len(found) != 1:
        raise InputError(
            f"The table has {len(found) or 'no'} columns named {quote(name)}, for the {role}. "
            f"Its columns are {listing(table.columns, 10)}."
        )
    return table.iloc[:, found[0]]


def as_ratings(values: pd.Series) -> Floats:
    """Return a column of ratings."""
    numbers = _numbers(values)
    _check(values, np.abs(numbers) <= LARGEST, "is not a rating. Correct it, or drop the row")
    return numbers


def as_times(values: pd.Series) -> Floats:
    """Return a column of numbers as it is, and one of dates as seconds since 1970 in UTC."""
    times = _numbers(values)
    if len(times) and np.isnan(times[0]):
        times = _dates(values, "ISO8601")
    if len(times) and np.isnan(times[0]):
        times, other = (_dates(values, None, dayfirst=first) for first in (False, True))
        if np.isnan(other).sum() < np.isnan(times).sum():
            times = other
        elif not np.isnan(other).any():
            _check(
                values, times == other, "could have the day or the month first. Write 2024-12-31"
            )
    _check(values, np.isfinite(times), "is not a time like the others. Correct it, or drop the row")
    return times


def _numbers(values: pd.Series) -> Floats:
    if values.dtype.kind in "cM":
        return np.full(len(values), np.nan)
    return pd.to_numeric(values, errors="coerce").to_numpy(np.float64, na_value=np.nan)


def _dates(values: pd.Series, spelling: str | None, dayfirst: bool = False) -> Floats:
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(values.dtype.categories.dtype)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about the guessed order
        dates = pd.to_datetime(
            values, errors="coerce", dayfirst=dayfirst, utc=True, format=spelling
        )
    return np.asarray((dates - EPOCH).dt.total_seconds(), np.float64)


def _check(values: pd.Series, sound: Bools, problem: str) -> None:
    if not sound.all():
        at = int(sound.argmin())
        raise InputError(
            f"In column {quote(values.name)}, {quote(values.iloc[at])} "
            f"({values.index.name or 'row'} {quote(values.index[at])}) {problem}."
        )
