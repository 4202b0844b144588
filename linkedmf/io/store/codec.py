"""Between objects and a tree of JSON values with a list of arrays."""

import datetime
import decimal
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from linkedmf.core.errors import InputError
from linkedmf.io.store.saved_types import built, is_saved, parts_of

# Labels that are written as text: each kind's type, the way to text, and the way back.
SPELLED: Mapping[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),  # JSON has no NaN or infinity
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "timestamp": (datetime.datetime, lambda own: own.isoformat(), pd.Timestamp),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "timedelta": (datetime.timedelta, lambda own: pd.Timedelta(own).isoformat(), pd.Timedelta),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
}
NUMBERS = "biuf"


class Encoder:
    """Collects the arrays, each once, while it describes objects."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._places: dict[int, int] = {}

    def __call__(self, value: Any) -> Any:
        if is_saved(value):
            return {
                "object": [type(value).__name__, {k: self(v) for k, v in parts_of(value).items()}]
            }
        if isinstance(value, np.generic):
            value = value.item()
        if (
            value is None
            or isinstance(value, str | int)
            or (isinstance(value, float) and np.isfinite(value))
        ):
            return value
        if isinstance(value, list):
            return [self(own) for own in value]
        for tag, (kind, spell, _) in SPELLED.items():
            if isinstance(value, kind):
                return {tag: spell(value)}
        tag, parts = self._tagged(value)
        return {tag: parts if tag == "array" else [self(own) for own in parts]}

    def _tagged(self, value: Any) -> tuple[str, Any]:
        if isinstance(value, np.ndarray) and value.dtype.kind in NUMBERS:
            if self._places.setdefault(id(value), len(self.arrays)) == len(self.arrays):
                self.arrays.append(value)
            return "array", self._places[id(value)]
        if isinstance(value, np.ndarray) and value.ndim == 1:
            return "objects", value.tolist()
        if isinstance(value, tuple | set):
            return "set" if isinstance(value, set) else "tuple", value
        if isinstance(value, Mapping):
            return "dict", [list(item) for item in value.items()]
        if sparse.issparse(value):
            return value.format, [value.data, value.indices, value.indptr, value.shape]
        if isinstance(value, pd.RangeIndex):
            return "range", [value.start, value.stop, value.step, value.name]
        if isinstance(value, pd.Index):
            return "index", [*_column(value.to_flat_index()), value.name]
        if isinstance(value, pd.Series):
            return "series", [*_column(value), value.index, value.name]
        if isinstance(value, pd.DataFrame):
            return "frame", [
                value.index,
                value.columns,
                [list(_column(own)) for _, own in value.items()],
            ]
        raise InputError(
            f"Cannot save {value!r}, a {type(value).__name__}. Use text or numbers as labels."
        )


def decoded(tree: Any, arrays: Sequence[np.ndarray]) -> Any:
    """Undo `Encoder`."""
    if isinstance(tree, list):
        return [decoded(own, arrays) if isinstance(own, list | dict) else own for own in tree]
    if not isinstance(tree, dict):
        return tree
    ((tag, content),) = tree.items()
    if tag == "array":
        return arrays[content]
    if tag == "object":
        return built(content[0], {name: decoded(own, arrays) for name, own in content[1].items()})
    if tag in SPELLED:
        return SPELLED[tag][2](content)
    return BUILDERS[tag](decoded(content, arrays))


def _column(values: pd.Index | pd.Series) -> tuple[Any, str]:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in NUMBERS:
        return values.to_numpy(), str(values.dtype)
    kind = "object" if isinstance(values.dtype, pd.CategoricalDtype) else str(values.dtype)
    return [None if own is pd.NA else own for own in values.tolist()], kind


def _index(values: Any, kind: str, name: Any = None) -> Any:
    # Text and dates take the type that the installed pandas gives them.
    exact = (
        kind == "object" or isinstance(values, np.ndarray) or kind[0].isupper() or kind == "boolean"
    )
    return pd.Index(values, dtype=kind if exact else None, name=name, tupleize_cols=False)


def _compressed(kind: Any, parts: list[Any]) -> Any:
    matrix = kind(tuple(parts[:3]), shape=parts[3])
    matrix.check_format(full_check=True)  # the kernels trust its indices
    return matrix


def _frame(index: Any, columns: Any, parts: list[Any]) -> pd.DataFrame:
    values = {at: pd.Series(_index(*own)) for at, own in enumerate(parts)}
    return pd.DataFrame(values, range(len(index))).set_axis(index).set_axis(columns, axis=1)


BUILDERS: Mapping[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "set": set,
    "dict": dict,
    "objects": lambda values: np.fromiter(values, object, len(values)),
    "csr": lambda parts: _compressed(sparse.csr_array, parts),
    "csc": lambda parts: _compressed(sparse.csc_array, parts),
    "range": lambda parts: pd.RangeIndex(*parts[:3]).rename(parts[3]),
    "index": lambda parts: _index(*parts),
    "series": lambda parts: pd.Series(_index(*parts[:2]), parts[2], name=parts[3]),
    "frame": lambda parts: _frame(*parts),
}
