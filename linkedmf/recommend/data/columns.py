"""The ratings and the times in a table of interactions, as numbers."""

from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError, listing, quote
from linkedmf.core.inputs.tables import LARGEST
from linkedmf.linalg.arrays import Bools, Floats

EPOCH = pd.Timestamp(0, tz="UTC")
# The first two numbers of a date such as 31/12/2024. One above 12 can only be the day.
DAY_AND_MONTH, MONTHS = r"^\s*(\d{1,2})[./-](\d{1,2})[./-]\d", 12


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
    numbers = as_numbers(values)
    valid = (np.abs(numbers) <= LARGEST) & (values.dtype.kind != "M")
    check(values, valid, "is not a rating. Correct it, or drop the row")
    return numbers


def as_times(values: pd.Series) -> Floats:
    """Return a column of numbers as it is, and one of dates as seconds since 1970 in UTC."""
    times = as_numbers(values)
    if 2 * np.isnan(times).sum() > len(times) and values.dtype.kind not in "fmM":
        times = _dates(values)
    check(values, np.isfinite(times), "is not a time like the others. Correct it, or drop the row")
    return times


def as_numbers(values: pd.Series) -> Floats:
    """Return numbers, with dates and durations in seconds. Anything else is NaN."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return np.append(as_numbers(values.cat.categories.to_series()), np.nan)[values.cat.codes]
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if values.dtype.kind == "M":
        values = pd.to_datetime(values, utc=True) - EPOCH
    if values.dtype.kind == "m":
        values = values.dt.total_seconds()
    if values.dtype.kind == "c":
        return np.full(len(values), np.nan)
    numbers = pd.to_numeric(values, errors="coerce").astype("Float64")
    return np.asarray(numbers.to_numpy(float, na_value=np.nan))


def check(values: pd.Series, valid: Bools, problem: str) -> None:
    """Raise at the first value that is not valid."""
    if not valid.all():
        at = int(valid.argmin())
        raise InputError(
            f"In column {quote(values.name)}, {quote(values.iloc[at])} "
            f"({values.index.name or 'row'} {quote(values.index[at])}) {problem}."
        )


def _dates(values: pd.Series) -> Floats:
    """Read dates in text as seconds. Raise if the order of day and month is unclear."""
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    texts = pd.Series(np.asarray(distinct, object)).map(str)
    first, second = texts.str.extract(DAY_AND_MONTH).astype(float).to_numpy().T
    day_first = bool((first > MONTHS).any())
    if day_first:
        check(values, ~(second > MONTHS)[codes], "has the month first, and other dates the day")
    elif not (second > MONTHS).any():
        problem = "could have the day or the month first. Write dates as 2024-12-31"
        check(values, ~(np.abs(first - second) > 0)[codes], problem)
    dates = pd.to_datetime(texts, errors="coerce", utc=True, format="ISO8601")
    rest = texts[dates.isna()]
    other = pd.to_datetime(rest, errors="coerce", utc=True, format="mixed", dayfirst=day_first)
    seconds = as_numbers(dates).copy()
    seconds[dates.isna()] = as_numbers(other)
    return seconds[codes]
