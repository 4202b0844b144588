"""The caller's ids, and their positions."""

from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError, listing, quote
from linkedmf.linalg.arrays import Ints

# The two sides of the interactions. Pairs that hold something for each side are indexed by these.
USER, ITEM = SIDES = (0, 1)
NOUNS = ("user", "item")
# So many unknown ids are checked for a known one of the same spelling.
CHECKED = 1000


def as_ids(given: Any, side: int) -> pd.Index:
    """Return one id, or a sequence of them, as an index. A tuple is one id."""
    if isinstance(given, tuple) or not pd.api.types.is_list_like(given):
        given = [given.item() if isinstance(given, np.ndarray) else given]
    if getattr(given, "ndim", 1) != 1:
        raise InputError(f"Expected a list of {NOUNS[side]} ids; got the shape {given.shape}.")
    ids: pd.Index = pd.Index(given, tupleize_cols=False).to_flat_index()
    if ids.inferred_type == "boolean" or (
        ids.dtype == object and not all(map(pd.api.types.is_hashable, ids[:CHECKED]))
    ):
        raise InputError(
            f"Expected {NOUNS[side]} ids, such as numbers or text; got {listing(ids, 2)}."
        )
    if ids.hasnans:
        raise InputError(f"The {NOUNS[side]} in row {ids.isna().argmax() + 1:,} has no id.")
    if isinstance(ids, pd.CategoricalIndex):
        ids = ids.astype(ids.categories.dtype)
    return ids.rename(NOUNS[side])


def in_order(ids: pd.Index) -> tuple[Ints, pd.Index]:
    """Return each id's position among the distinct ids, and those. They are sorted."""
    try:
        codes, distinct = ids.factorize(sort=True)
    except TypeError as error:
        raise InputError(
            f"The {ids.name} ids must be of types that can be sorted, such as numbers or text."
        ) from error
    if ids.inferred_type.startswith("mixed"):
        spelled = pd.Index(list(map(spelling, distinct)))
        if not spelled.is_unique:
            twins = listing(distinct[spelled.duplicated(keep=False)])
            raise InputError(f"The {ids.name} ids {twins} differ only in type. Give them alike.")
    return codes, pd.Index(distinct).to_flat_index().rename(ids.name)


def positions(known: pd.Index, ids: pd.Index) -> Ints:
    """Return the position of each id among the known, or −1. Raise if only its type is wrong."""
    found = known.get_indexer(ids)
    unknown = ids[found < 0].unique()[:CHECKED]
    if len(unknown) and (unknown.inferred_type != known.inferred_type or known.dtype == object):
        spelled = dict(zip(map(spelling, known), known, strict=True))
        for given in unknown:
            if (twin := spelled.get(spelling(given))) is not None:
                raise InputError(
                    f"There is no {known.name} {quote(given)}, but there is {quote(twin)}. Give "
                    f"the ids as {type(twin).__name__}, not {type(given).__name__}."
                )
    return np.asarray(found)


def joined(known: pd.Index, ids: pd.Index) -> pd.Index:
    """Return the known ids, followed by those of `ids` that are new."""
    new = ids[positions(known, ids) < 0].unique()
    return appended(known, new)


def appended(ids: pd.Index, more: pd.Index) -> pd.Index:
    """Return one index after another, exactly: pandas joins int64 and uint64 as floats."""
    if not len(more):
        return ids
    both = ids.append(more)
    if both.dtype.kind == "f" and {ids.dtype.kind, more.dtype.kind} <= set("iu"):
        both = pd.Index([*ids.tolist(), *more.tolist()])
    return both.to_flat_index().rename(ids.name)


def spelling(value: object) -> str:
    """Write a value so that 10, 10.0 and "10" are alike."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
