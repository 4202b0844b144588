"""The caller's ids, and their positions."""

from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError, listing, quote
from linkedmf.linalg.arrays import Ints

# The two sides of the interactions. A sequence with something for each side is in this order.
USER, ITEM = SIDES = (0, 1)
NOUNS = ("user", "item")
# The checks of ids' types look at no more than this many, since they run in Python.
CHECKED = 1000


def as_ids(given: Any, side: int) -> pd.Index:
    """Return one id, or a sequence of them, as an index. A tuple is one id."""
    if isinstance(given, tuple) or not pd.api.types.is_list_like(given):
        given = [given.item() if isinstance(given, np.ndarray) else given]
    if getattr(given, "ndim", 1) != 1:
        raise InputError(f"Expected a list of {NOUNS[side]} ids; got the shape {given.shape}.")
    ids: pd.Index = pd.Index(given, tupleize_cols=False).to_flat_index()
    hashable = ids.dtype != object or all(map(pd.api.types.is_hashable, ids[:CHECKED]))
    if ids.inferred_type == "boolean" or not hashable:
        raise InputError(
            f"Expected {NOUNS[side]} ids, such as numbers or text; got {listing(ids, 2)}."
        )
    if ids.hasnans:
        raise InputError(f"The {NOUNS[side]} in row {ids.isna().argmax() + 1:,} has no id.")
    if isinstance(ids, pd.CategoricalIndex):
        ids = ids.astype(ids.categories.dtype)
    return ids.rename(NOUNS[side])


def in_order(ids: pd.Index) -> tuple[Ints, pd.Index]:
    """Return each id's position among the sorted distinct ids, and those ids."""
    try:
        codes, distinct = ids.factorize(sort=True)
    except TypeError as error:
        raise InputError(
            f"The {ids.name} ids must be of types that can be sorted, such as numbers or text."
        ) from error
    if ids.inferred_type.startswith("mixed"):
        texts = pd.Index(list(map(as_text, distinct)))
        if not texts.is_unique:
            twins = listing(distinct[texts.duplicated(keep=False)])
            raise InputError(f"The {ids.name} ids {twins} differ only in type. Give them alike.")
    return codes, pd.Index(distinct).to_flat_index().rename(ids.name)


def positions(known: pd.Index, ids: pd.Index) -> Ints:
    """Return the position of each id among the known, or −1. Raise if only its type is wrong."""
    found = known.get_indexer(ids)
    unknown = ids[found < 0].unique()[:CHECKED]
    if len(unknown) and (unknown.inferred_type != known.inferred_type or known.dtype == object):
        texts = dict(zip(map(as_text, known), known, strict=True))
        for given in unknown:
            if (twin := texts.get(as_text(given))) is not None:
                raise InputError(
                    f"There is no {known.name} {quote(given)}, but there is {quote(twin)}. Give "
                    f"the ids as {type(twin).__name__}, not {type(given).__name__}."
                )
    return np.asarray(found)


def appended(ids: pd.Index, more: pd.Index) -> pd.Index:
    """Return one index after another, exactly: pandas joins int64 and uint64 as floats."""
    if not len(more):
        return ids
    both = ids.append(more)
    if both.dtype.kind == "f" and {ids.dtype.kind, more.dtype.kind} <= set("iu"):
        both = pd.Index([*ids.tolist(), *more.tolist()])
    return both.to_flat_index().rename(ids.name)


def as_text(value: object) -> str:
    """Write a value so that 10, 10.0 and "10" are alike."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
