"""From a table of who chose what to a grid."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from linkedmf.core.errors import DataWarning, InputError, counted, listing
from linkedmf.core.grid.axis import Axis
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.grid.sparse import SparseBlock
from linkedmf.core.inputs.alignment import EXAMPLES
from linkedmf.linalg.arrays import Floats, Ints
from linkedmf.linalg.kernels.products import from_keys
from linkedmf.recommend.columns import as_ratings, as_times, column
from linkedmf.recommend.described import Described, described
from linkedmf.recommend.ids import ITEM, NOUNS, SIDES, USER, appended, as_ids, in_order, positions

ROW_SETS, COL_SETS = ("items", "user_features"), ("users", "item_features")


def interactions(
    table: Any,
    *,
    user: Hashable = "user",
    item: Hashable = "item",
    rating: Hashable | None = None,
    time: Hashable | None = None,
    user_features: Any = None,
    item_features: Any = None,
) -> LinkedMatrices:
    """Make a grid of who chose, or rated, what.

    A pair that occurs more than once becomes one interaction, at its latest time and with its
    latest rating. Where no time tells ratings apart, it takes their mean.

    Parameters
    ----------
    table
        A DataFrame with a row for each interaction, or a SciPy sparse matrix of users × items. A
        matrix's ids are its row and column numbers, and its non-zero values are ratings unless
        they are all equal.
    user, item
        The columns of ids, which may be numbers or text.
    rating
        The column of ratings. Without one the data is implicit: clicks, purchases, plays.
    time
        A column of dates or numbers.
    user_features, item_features
        A DataFrame whose index, or column `user` or `item`, is the id; or a matrix whose row r is
        the id r. Its columns may hold numbers, categories, text or lists of tags. An id
        with no interaction is a cold start.

    Returns
    -------
    LinkedMatrices
        Its block ("items", "users") is sparse. Features are the blocks ("user_features", "users")
        and ("items", "item_features").

    Examples
    --------
    >>> import pandas as pd
    >>> from linkedmf import recommend as rec
    >>> table = pd.DataFrame({"user": ["a", "a", "b"], "item": [10, 20, 10], "stars": [5, 3, 4]})
    >>> rec.interactions(table, rating="stars")["items", "users"].loc[20].to_dict()
    {'a': 3.0, 'b': nan}
    """
    if sparse.issparse(table) and table.ndim == len(SIDES):
        if time is not None:
            raise InputError("A sparse matrix has no column of times. Pass a DataFrame.")
        codes, ids, ratings = _from_matrix(table)
        times = None
    elif isinstance(table, pd.DataFrame):
        named = (column(table, name, f"{NOUNS[side]}s") for side, name in enumerate((user, item)))
        codes, ids = map(list, zip(*map(in_order, map(as_ids, named, SIDES)), strict=True))
        ratings = None if rating is None else as_ratings(column(table, rating, "ratings"))
        times = None if time is None else as_times(column(table, time, "times"))
    else:
        raise InputError(
            "table must be a DataFrame with a row for each interaction, or a SciPy sparse matrix "
            f"of users × items; got {type(table).__name__}."
        )
    if not len(codes[USER]):
        raise InputError("There are no interactions.")

    features: list[Described | None] = [None, None]
    for side, given in enumerate((user_features, item_features)):
        if given is not None:
            found = described(given, ids[side], (user, item)[side])
            _check_overlap(ids[side], found.ids)
            places, ids[side] = in_order(appended(ids[side], found.ids))
            codes[side], features[side] = places[codes[side]], found.on(ids[side])
    block = _merged(codes, (len(ids[USER]), len(ids[ITEM])), ratings, times)
    roles = {"user": user, "item": item, "rating": rating, "time": time}
    block = replace(block, columns={role: name for role, name in roles.items() if name is not None})
    if repeats := len(codes[USER]) - block.matrix.nnz:
        rule = "latest" if times is not None else "mean"
        warnings.warn(
            f"Merged {counted(repeats, 'row')} whose user and item occur in another"
            + ("." if ratings is None else f", keeping each pair's {rule} rating."),
            DataWarning,
            stacklevel=2,
        )
    return linked(ids, block, features)


def linked(
    ids: Sequence[pd.Index], block: SparseBlock, features: Sequence[Described | None]
) -> LinkedMatrices:
    """Lay out the interactions and the features as a grid."""
    of_users, of_items = features
    rows = (ids[ITEM], *([of_users.labels] if of_users else []))
    cols = (ids[USER], *([of_items.labels] if of_items else []))
    blocks = [
        [block, SparseBlock(of_items.values.tocsc(), 0.0) if of_items else None],
        [SparseBlock(of_users.values.T, 0.0) if of_users else None, None],
    ]
    axes = Axis(ROWS, ROW_SETS[: len(rows)], rows), Axis(COLS, COL_SETS[: len(cols)], cols)
    return LinkedMatrices.build(axes, lambda i, j: blocks[i][j])


def unlinked(data: Any) -> tuple[list[pd.Index], SparseBlock, list[Described | None]]:
    """Return what `linked` was given."""
    if not isinstance(data, LinkedMatrices) or not isinstance(
        block := data.blocks[0][0], SparseBlock
    ):
        raise InputError(f"Expected the result of rec.interactions; got {type(data).__name__}.")
    (items, *of_users), (users, *of_items) = (axis.labels for axis in data.axes)
    below, beside = data.blocks[-1][0], data.blocks[0][-1]
    features: list[Described | None] = [None, None]
    if of_users and isinstance(below, SparseBlock):
        features[USER] = Described(users, of_users[0], below.matrix.T)
    if of_items and isinstance(beside, SparseBlock):
        features[ITEM] = Described(items, of_items[0], beside.matrix.tocsr())
    return [users, items], block, features


def _from_matrix(matrix: Any) -> tuple[list[Ints], list[pd.Index], Floats | None]:
    cells = matrix.tocoo()
    stored = cells.data != 0
    codes = [side[stored].astype(np.intp) for side in (cells.row, cells.col)]
    values = cells.data[stored].astype(np.float64)
    if not np.isfinite(values).all():
        user, item = (side[~np.isfinite(values)][0] for side in codes)
        raise InputError(f"The matrix holds no finite number for user {user} and item {item}.")
    ids = [as_ids(range(count), side) for side, count in enumerate(matrix.shape)]
    return codes, ids, values if len(values) and np.ptp(values) else None


def _check_overlap(ids: pd.Index, described_ids: pd.Index) -> None:
    if (positions(ids, described_ids) < 0).all():
        raise InputError(
            f"No id of {ids.name}_features ({listing(described_ids, EXAMPLES)}) is in the "
            f"interactions ({listing(ids, EXAMPLES)}). Make its column of ids the index (in a "
            "file, the first column)."
        )


def _merged(
    codes: Sequence[Ints], shape: tuple[int, int], ratings: Floats | None, times: Floats | None
) -> SparseBlock:
    keys = codes[USER].astype(np.int64) * shape[ITEM] + codes[ITEM]
    order = np.argsort(keys)
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    values, counted_in = np.ones(len(starts)), np.ones(len(keys), bool)
    if times is not None:
        own, times = times[order], np.maximum.reduceat(times[order], starts)
        counted_in = own == np.repeat(times, np.diff(starts, append=len(keys)))
    if ratings is not None:
        values = np.add.reduceat(ratings[order] * counted_in, starts)
        values /= np.add.reduceat(counted_in, starts, dtype=np.int32)
    matrix = from_keys(keys[starts], values, shape).T
    return SparseBlock(matrix, 0.0 if ratings is None else np.nan, times)
