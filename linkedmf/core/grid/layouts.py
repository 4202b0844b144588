"""The candidate modules: from the `modules` argument to a list of supports."""

from collections.abc import Sequence
from itertools import combinations, product
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError, check_choice, listing
from linkedmf.core.grid.axis import KINDS, Axis
from linkedmf.core.grid.presence import COLS, ROWS, Presence, Support

ModuleSpec: TypeAlias = Literal["auto", "all", "search", "bidifac"] | Sequence[Any]
Axes: TypeAlias = tuple[Axis, Axis]

# "auto" lists every subset up to this many modules: four row sets by four column sets is 225.
FEW_MODULES = 255
# The paper's cycles visit every listed module, so their time grows with the length of the list.
MOST_MODULES = 1023


def requested_supports(modules: ModuleSpec, axes: Axes) -> list[Support] | None:
    """Return the supports that the `modules` argument asks for, or None for a search."""
    if isinstance(modules, str):
        check_choice("modules", modules, ("auto", "all", "search", "bidifac"))
        sets = [len(axis.names) for axis in axes]
        many = subset_count(*sets) > FEW_MODULES
        if modules == "search" or (modules == "auto" and many):
            return None
        return _named_layout(modules, *sets)
    if not isinstance(modules, Sequence) or not modules:
        raise InputError(
            "modules must be 'auto', 'all', 'search', 'bidifac', a pair (R, C) of indicator "
            f"matrices or a list of (row_sets, col_sets); got {modules!r}."
        )
    if _is_indicator_pair(modules):
        rows, cols = map(_indicated, modules, axes)
        if len(rows) != len(cols):
            raise InputError(
                f"R and C need one column for each module; R has {len(rows)} and C has {len(cols)}."
            )
        supports = list(map(Support, rows, cols))
    else:
        supports = [_named_support(pair, axes) for pair in modules]
    _check_count(len(supports))
    return supports


def observable(supports: Sequence[Support], presence: Presence) -> list[Support]:
    """Split each support into its groups of linked blocks, since only those can share a module."""
    groups = (group for support in supports for group in presence.linked_blocks(support))
    return list(dict.fromkeys(Support.of(*zip(*group, strict=True)) for group in groups))


def subset_count(rows: int, cols: int) -> int:
    """Count the modules that a grid allows, from its numbers of row sets and column sets."""
    return ((1 << rows) - 1) * ((1 << cols) - 1)


def _named_support(pair: Any, axes: Axes) -> Support:
    """Turn (row sets, column sets), each one name or several, into positions."""
    if not isinstance(pair, tuple | list) or len(pair) != len(axes):
        raise InputError(f"Each module must be a pair (row_sets, col_sets); got {pair!r}.")
    sides = []
    for given, axis in zip(pair, axes, strict=True):
        names = list(given) if pd.api.types.is_list_like(given) else [given]
        if not names:
            raise InputError(f"The module {pair!r} has no {KINDS[axis.side]}.")
        sides.append([axis.position(name) for name in names])
    return Support.of(*sides)


def _named_layout(name: str, rows: int, cols: int) -> list[Support]:
    if name != "bidifac":
        _check_count(subset_count(rows, cols))
        sides = [
            [sets for size in range(n, 0, -1) for sets in combinations(range(n), size)]
            for n in (rows, cols)
        ]
    else:
        sides = [list(dict.fromkeys([tuple(range(n)), *zip(range(n))])) for n in (rows, cols)]
        _check_count(len(sides[ROWS]) * len(sides[COLS]))
    return [Support(*pair) for pair in product(*sides)]


def _check_count(count: int) -> None:
    if count > MOST_MODULES:
        raise InputError(
            f"These sets give {count:,} modules, and a fit takes at most {MOST_MODULES:,}. Use "
            "modules='search', list the modules that you want, or use fewer sets."
        )


def _is_indicator_pair(modules: Sequence[Any]) -> bool:
    """Tell (R, C) from a list of two modules: R and C are tables, or a tuple of nested lists."""
    tables = all(getattr(part, "ndim", None) == len(KINDS) for part in modules)
    nested = isinstance(modules, tuple) and all(
        isinstance(part, list) and all(isinstance(row, list) for row in part) for part in modules
    )
    return len(modules) == len(KINDS) and (tables or nested)


def _indicated(matrix: Any, axis: Axis) -> list[tuple[int, ...]]:
    """Read each module's sets from a sets × modules indicator matrix."""
    table, name, sets, kind = pd.DataFrame(matrix), "RC"[axis.side], axis.names, KINDS[axis.side]
    if len(table) != len(sets):
        raise InputError(f"{name} needs one row for each {kind}: {len(sets)}, not {len(table)}.")
    if set(table.index) == set(sets):
        table = table.loc[list(sets)]
    elif not isinstance(table.index, pd.RangeIndex):
        raise InputError(
            f"The rows of {name} are {listing(table.index)}, but the {kind}s are {listing(sets)}."
        )
    if not table.isin([0, 1]).all(axis=None):
        raise InputError(f"{name} may hold only 0 and 1, or False and True.")
    marked = [tuple(np.flatnonzero(column).tolist()) for column in table.to_numpy().T]
    if () in marked:
        raise InputError(f"Column {marked.index(())} of {name} marks no {kind}.")
    return marked
