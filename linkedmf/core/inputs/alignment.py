"""Joining tables by label, and splitting them by group."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError, counted, listing, quote
from linkedmf.core.grid.presence import COLS, ROWS, connected_groups
from linkedmf.core.inputs.spelling import caseless, respelled
from linkedmf.core.inputs.tables import NOUNS, Table
from linkedmf.core.memory import check_memory
from linkedmf.linalg.arrays import Ints, namespace
from linkedmf.linalg.storage.chunked import Chunked
from linkedmf.linalg.storage.values import SparseValues

EXAMPLES = 3  # a message about two sets of labels shows this many of each


def joined_labels(tables: Sequence[Table], side: int) -> pd.Index:
    """Return the labels of all tables on one side, in the order in which they first appear."""
    first, noun = tables[0], NOUNS[side]
    for other in tables[1:]:
        if first.labelled != other.labelled:
            raise InputError(
                f"Of {first.name} and {other.name}, one is a DataFrame and one an array, so their "
                f"{noun}s can be matched neither by label nor by position. Pass them alike."
            )
        if not first.labelled and len(first.labels[side]) != len(other.labels[side]):
            raise InputError(
                f"Arrays align by position, but {first.name} has "
                f"{counted(len(first.labels[side]), noun)} and {other.name} has "
                f"{len(other.labels[side]):,}. Tables are features × samples."
            )
    indexes = [table.labels[side] for table in tables]
    if all(index.equals(indexes[0]) for index in indexes):
        return indexes[0]
    groups = connected_groups(range(len(tables)), lambda a, b: any(indexes[a].isin(indexes[b])))
    if len(groups) > 1:
        raise InputError(_no_overlap(tables[groups[0][0]], tables[groups[1][0]], side))
    return indexes[0].append(indexes[1:]).unique()


def spelled_alike(tables: Sequence[Table], side: int) -> list[Table]:
    """Return the tables with their labels on one side spelled as in the first that has each."""
    known, found = tables[0].labels[side], [tables[0]]
    for table in tables[1:]:
        labels = list(table.labels)
        if table.labelled and tables[0].labelled and not labels[side].equals(known):
            labels[side] = respelled(labels[side], known, table.name)
            known = known.append(labels[side]).unique()
        found.append(replace(table, labels=(labels[ROWS], labels[COLS])))
    return found


def reindexed(table: Table, features: pd.Index, samples: pd.Index) -> Any:
    """Return a table's values under these labels, with holes where it lacks one.

    Values in memory are copied, and stay as they were: sparse, or on a GPU.
    """
    pairs = zip(table.labels, (features, samples), strict=True)
    rows, columns = (None if new.equals(old) else old.get_indexer(new) for old, new in pairs)
    values = table.values.take(rows, columns)
    if values.dask:
        return values
    if isinstance(values.plan(np.arange(1), np.arange(1)), np.ndarray):  # one cell shows the type
        check_memory(
            len(features) * len(samples) * values.dtype.itemsize,
            f"The grid's copy of {table.name}",
            "Pass it as a Dask or a zarr array, which is read in chunks.",
        )
        return values.dense()
    whole = values.whole()
    if isinstance(whole, SparseValues):
        return replace(whole, matrix=whole.matrix.copy())
    return Chunked.of(namespace(whole).asarray(whole, copy=True))


def groups_by_label(groups: Any, tables: Sequence[Table], samples: pd.Index) -> pd.Series:
    """Return the group of each of the tables' `samples`, in their order."""
    if isinstance(groups, pd.Series | Mapping) and (
        tables[0].labelled or set(groups.keys()) == set(samples)
    ):
        known = pd.Series(groups)
        known = known.set_axis(respelled(known.index, samples, "the groups"))
        if not (used := known.index.isin(samples)).any():
            raise InputError(
                f"No group is given for any sample of {tables[0].name} "
                f"({listing(samples, EXAMPLES)}): the groups are for "
                f"{listing(known.index, EXAMPLES)}. Tables need samples as columns, and a table of "
                "samples needs their labels in its first column."
            )
        known = known[used]
        if not known.index.is_unique:
            repeated = known.index[known.index.duplicated()].unique()
            raise InputError(f"The groups list samples more than once: {listing(repeated)}.")
        found = known.reindex(samples)
    else:
        if np.ndim(groups) != 1 or len(groups) != len(samples):
            raise InputError(
                f"groups must be a Series indexed by sample, or one value for each of the "
                f"{len(samples):,} samples; got {type(groups).__name__}, shape {np.shape(groups)}."
            )
        if not all(table.labels[COLS].equals(samples) for table in tables):
            raise InputError(
                "The tables list their samples differently, so groups cannot go by position. "
                "Pass a Series indexed by sample."
            )
        found = pd.Series(groups).set_axis(samples)
    for table in tables:
        check_grouped(found.reindex(table.labels[COLS]), table.name, COLS)
    return found


def check_grouped(groups: pd.Series, name: str, side: int) -> None:
    """Raise if a feature or a sample has no group."""
    lacking = groups.index[groups.isna() | groups.isin([""])]
    if len(lacking):
        raise InputError(
            f"In {name}, no group is given for {counted(len(lacking), NOUNS[side])}: "
            f"{listing(lacking)}. Give each a group, or drop them."
        )


def group_positions(groups: pd.Series) -> dict[Hashable, Ints]:
    """Return the positions in each group, with the groups sorted or in their categories' order."""
    codes, names = pd.factorize(groups, sort=True)
    spellings: dict[str, Hashable] = {}
    for name in names:
        if (first := spellings.setdefault(caseless(name), name)) != name:
            raise InputError(
                f"The groups {quote(first)} and {quote(name)} differ only in how they are typed. "
                "Spell them alike if they are one group, and rename one if they are two."
            )
    return {name: np.flatnonzero(codes == code) for code, name in enumerate(names)}


def _no_overlap(one: Table, other: Table, side: int) -> str:
    flipped = any(
        a.labels[side].isin(b.labels[1 - side]).any() for a, b in ((one, other), (other, one))
    )
    transposed = "One of them seems transposed: tables are features × samples."
    advice = transposed if flipped else "Spell the labels alike."
    return (
        f"No {NOUNS[side]} label links {one.name} ({listing(one.labels[side], EXAMPLES)}) "
        f"with {other.name} ({listing(other.labels[side], EXAMPLES)}). {advice}"
    )
