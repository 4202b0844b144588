"""Labels as text or numbers that any program can read, and that come back exactly."""

import datetime
import decimal
import json
import re
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError

# Labels that JSON lacks are tagged text. Each tag has its type, the way to text, and the way back.
TAGGED: Mapping[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),  # JSON has no NaN or infinity
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "timestamp": (datetime.datetime, lambda time: time.isoformat(), pd.Timestamp),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "timedelta": (datetime.timedelta, lambda span: pd.Timedelta(span).isoformat(), pd.Timedelta),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
}
COLLECTIONS: Mapping[str, Any] = {"tuple": tuple, "set": set, "dict": dict}
NUMBERS = "biuf"  # the kinds of NumPy dtype that are stored as they are
UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # HDF5 text ends at a NUL, and UTF-8 has no surrogates


def to_json(label: Any) -> str:
    """Write a label, or a collection of labels, as JSON."""
    return json.dumps(_tagged(label))


def from_json(text: str) -> Any:
    """Undo `to_json`."""
    return json.loads(text, object_hook=lambda tagged: untagged(*tagged.popitem()))


def untagged(tag: str, content: Any) -> Any:
    """Return the label that the JSON object {tag: content} stands for."""
    return TAGGED[tag][2](content) if tag in TAGGED else COLLECTIONS[tag](content)


def is_text(value: object) -> bool:
    """Whether `value` is text that HDF5 can hold."""
    return isinstance(value, str) and not UNSTORABLE.search(value)


def encode_labels(labels: pd.Index) -> tuple[Any, dict[str, Any]]:
    """Return labels as an array of numbers or a list of text, and the attributes that undo it."""
    nested = isinstance(labels, pd.MultiIndex)
    dtype = "object" if isinstance(labels.dtype, pd.CategoricalDtype) else str(labels.dtype)
    if nested or isinstance(labels, pd.RangeIndex):
        dtype = "levels" if nested else "range"
    attributes = {"dtype": dtype, "name": to_json(list(labels.names) if nested else labels.name)}
    if isinstance(labels.dtype, np.dtype) and labels.dtype.kind in NUMBERS:
        return labels.to_numpy(), attributes
    values = labels.tolist()
    if all(map(is_text, values)):
        return values, attributes
    return list(map(to_json, values)), attributes | {"json": True}


def decode_labels(values: Any, attributes: Mapping[str, Any]) -> pd.Index:
    """Undo `encode_labels`."""
    dtype, name = attributes["dtype"], from_json(attributes["name"])
    if attributes.get("json"):
        values = list(map(from_json, values))
    if dtype == "levels":
        return pd.MultiIndex.from_tuples(values, names=name)
    if dtype == "range":
        start = values[0] if len(values) else 0
        step = values[1] - start if len(values) > 1 else 1
        return pd.RangeIndex(start, start + step * len(values), step, name=name)
    labels: pd.Index = typed_index(values, dtype, name)
    return labels


def typed_index(values: Any, dtype: str, name: Any = None) -> Any:
    """Return an index of the named dtype. Times whose zone has no name keep their UTC offsets."""
    try:
        return pd.Index(values, dtype=dtype, name=name, tupleize_cols=False)
    except TypeError:
        return pd.Index(values, name=name, tupleize_cols=False)


def _tagged(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or value is pd.NA:
        return None
    if isinstance(value, str | int) or (isinstance(value, float) and np.isfinite(value)):
        return value
    if isinstance(value, list):
        return list(map(_tagged, value))
    for tag, (kind, to_text, _) in TAGGED.items():
        if isinstance(value, kind):
            return {tag: to_text(value)}
    for tag, kind in COLLECTIONS.items():
        if isinstance(value, kind):
            return {tag: _tagged(list(map(list, value.items()) if kind is dict else value))}
    raise InputError(
        f"Cannot save {value!r}, a {type(value).__name__}. Use text or numbers as labels."
    )
