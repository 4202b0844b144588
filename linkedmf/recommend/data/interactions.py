"""From a table of who chose what to a grid."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from linkedmf.core.errors import DataWarning, InputError, counted, listing
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.inputs.alignment import EXAMPLES
from linkedmf.linalg.arrays import Floats, Ints, Sparse
from linkedmf.linalg.kernels.products import from_keys
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.columns import as_ratings, as_times, column
from linkedmf.recommend.data.features import FeatureTable, read_features
from linkedmf.recommend.data.grids import FeatureTables, to_grid
from linkedmf.recommend.data.ids import NOUNS, SIDES, appended, as_ids, in_order, positions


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
    table : DataFrame, or sparse matrix of shape (n_users, n_items)
        A table has a row for each interaction. A matrix's ids are its row and column numbers, and
        its non-zero values are ratings unless they are all equal.
    user : hashable, default "user"
        The column of the users' ids, which may be numbers or text.
    item : hashable, default "item"
        The column of the items' ids.
    rating : hashable, optional
        The column of ratings. Without one the data is implicit: clicks, purchases, plays.
    time : hashable, optional
        A column of dates or numbers.
    user_features : DataFrame, Series, or matrix of shape (n_users, n_features), optional
        A table whose index, or column `user`, is the id; or a matrix whose row r is the id r. Its
        columns may hold numbers, categories, text or lists of tags. An id with no interaction is a
        cold start.
    item_features : DataFrame, Series, or matrix of shape (n_items, n_features), optional
        The same for items.

    Returns
    -------
    LinkedMatrices
        Its block ("items", "users") is sparse, of shape (n_items, n_users). Features are the blocks
        ("user_features", "users") and ("items", "item_features").

    Examples
    --------
    >>> import pandas as pd
    >>> from linkedmf import recommend as rec
    >>> table = pd.DataFrame({"user": ["a", "a", "b"], "item": [10, 20, 10], "stars": [5, 3, 4]})
    >>> rec.interactions(table, rating="stars")["items", "users"].loc[20].to_dict()
    {'a': 3.0, 'b': nan}
    """
    roles = {"user": user, "item": item, "rating": rating, "time": time}
    columns = {role: name for role, name in roles.items() if name is not None}
    return to_grid(*read_interactions(table, columns, (user_features, item_features)))


def read_interactions(
    table: Any, columns: Mapping[str, Hashable], features: Sequence[Any] = (None, None)
) -> tuple[Catalog, FeatureTables]:
    """Read the arguments of `interactions`. `columns` has the names of the columns, by role."""
    if sparse.issparse(table) and table.ndim == 2:
        if "time" in columns:
            raise InputError("A sparse matrix has no column of times. Pass a DataFrame.")
        (codes, ids, ratings), times = _from_matrix(table), None
    elif isinstance(table, pd.DataFrame):
        named = (column(table, columns.get(noun, noun), f"{noun}s") for noun in NOUNS)
        codes, ids = map(list, zip(*map(in_order, map(as_ids, named, SIDES)), strict=True))
        ratings, times = (
            read(column(table, columns[role], f"{role}s")) if role in columns else None
            for role, read in (("rating", as_ratings), ("time", as_times))
        )
    else:
        raise InputError(
            "table must be a DataFrame with a row for each interaction, or a SciPy sparse matrix "
            f"of users × items; got {type(table).__name__}."
        )
    if not (count := len(codes[0])):
        raise InputError("There are no interactions.")

    tables: list[FeatureTable | None] = [None, None]
    for side in (side for side in SIDES if features[side] is not None):
        found = read_features(features[side], ids[side], columns.get(NOUNS[side]))
        if (positions(ids[side], found.ids) < 0).all():
            raise InputError(
                f"No id of {NOUNS[side]}_features ({listing(found.ids, EXAMPLES)}) is in the "
                f"interactions ({listing(ids[side], EXAMPLES)}). Make its column of ids the index "
                "(in a file, the first column)."
            )
        places, ids[side] = in_order(appended(ids[side], found.ids))
        codes[side], tables[side] = places[codes[side]], found.reindexed(ids[side])
    pairs, times = _merged(codes, (len(ids[0]), len(ids[1])), ratings, times)
    if repeats := count - pairs.nnz:
        rule = "latest" if times is not None else "mean"
        message = f"Merged {counted(repeats, 'row')} whose user and item occur in another"
        ending = "." if ratings is None else f", keeping each pair's {rule} rating."
        warnings.warn(message + ending, DataWarning, stacklevel=3)
    return Catalog(ids, pairs, ratings is not None, times, columns), tables


def _from_matrix(matrix: Any) -> tuple[list[Ints], list[pd.Index], Floats | None]:
    """Return the non-zero cells' positions, the ids, and the ratings unless all are equal."""
    cells = matrix.tocoo()
    stored = cells.data != 0
    codes = [side[stored].astype(np.intp) for side in (cells.row, cells.col)]
    values = cells.data[stored].astype(np.float64)
    if not np.isfinite(values).all():
        user, item = (side[~np.isfinite(values)][0] for side in codes)
        raise InputError(f"The matrix holds no finite number for user {user} and item {item}.")
    ids = [as_ids(range(count), side) for side, count in enumerate(matrix.shape)]
    return codes, ids, values if len(values) and np.ptp(values) else None


def _merged(
    codes: Sequence[Ints], shape: tuple[int, int], ratings: Floats | None, times: Floats | None
) -> tuple[Sparse, Floats | None]:
    """Return users × items with one cell for each distinct pair, and the cells' latest times."""
    keys = codes[0].astype(np.int64) * shape[1] + codes[1]
    order = np.argsort(keys)
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    values, is_latest = np.ones(len(starts)), np.ones(len(keys), bool)
    if times is not None:
        each_time, times = times[order], np.maximum.reduceat(times[order], starts)
        is_latest = each_time == np.repeat(times, np.diff(starts, append=len(keys)))
    if ratings is not None:
        values = np.add.reduceat(ratings[order] * is_latest, starts)
        values /= np.add.reduceat(is_latest, starts, dtype=np.int32)
    return from_keys(keys[starts], values, shape), times
