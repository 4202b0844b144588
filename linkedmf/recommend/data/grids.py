"""Between the `LinkedMatrices` that callers hold and the `Catalog` that models see."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from linkedmf.core.errors import InputError
from linkedmf.core.grid.axis import Axis
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.grid.sparse import SparseBlock
from linkedmf.core.moderation import moderated
from linkedmf.linalg.arrays import Floats
from linkedmf.linalg.kernels.products import from_keys
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.features import FeatureTable
from linkedmf.recommend.data.ids import ITEM, USER, as_ids

# The features of the users and of the items, with a row for each id of a catalogue.
FeatureTables: TypeAlias = Sequence[FeatureTable | None]

ROW_SETS, COL_SETS = ("items", "user_features"), ("users", "item_features")
# A feature's variance is moderated toward its row set's, which counts as this many values.
PRIOR_VALUES = 4


class DenseGrid(NamedTuple):
    """A dense grid's labels, and each feature's mean and sd. The models see it standardised."""

    axes: tuple[Axis, Axis]
    means: Floats
    sd: Floats


def to_block(catalog: Catalog) -> SparseBlock:
    """Return the interactions as items × users."""
    absent = np.nan if catalog.rated else 0.0
    return SparseBlock(catalog.pairs.T, absent, catalog.times, catalog.columns)


def to_grid(catalog: Catalog, tables: FeatureTables = (None, None)) -> LinkedMatrices:
    """Lay out interactions and features as a grid."""
    of_users, of_items = tables
    rows = (catalog.ids[ITEM], *([of_users.labels] if of_users else []))
    cols = (catalog.ids[USER], *([of_items.labels] if of_items else []))
    blocks = [
        [to_block(catalog), SparseBlock(of_items.values.tocsc(), 0.0) if of_items else None],
        [SparseBlock(of_users.values.T, 0.0) if of_users else None, None],
    ]
    axes = Axis(ROWS, ROW_SETS[: len(rows)], rows), Axis(COLS, COL_SETS[: len(cols)], cols)
    return LinkedMatrices.build(axes, lambda i, j: blocks[i][j])


def from_grid(data: Any) -> tuple[Catalog, FeatureTables]:
    """Undo `to_grid`. Raise if `data` is not such a grid."""
    block = data.blocks[0][0] if isinstance(data, LinkedMatrices) else None
    if not isinstance(block, SparseBlock):
        raise InputError(f"Expected the result of rec.interactions; got {type(data).__name__}.")
    (items, *of_users), (users, *of_items) = (axis.labels for axis in data.axes)
    below, beside = data.blocks[-1][0], data.blocks[0][-1]
    tables: list[FeatureTable | None] = [None, None]
    if of_users and isinstance(below, SparseBlock):
        tables[USER] = FeatureTable(users, of_users[0], below.matrix.T)
    if of_items and isinstance(beside, SparseBlock):
        tables[ITEM] = FeatureTable(items, of_items[0], beside.matrix.tocsr())
    rated = bool(np.isnan(block.absent))
    return Catalog([users, items], block.matrix.T, rated, block.times, block.columns), tables


def from_dense_grid(data: LinkedMatrices) -> tuple[Catalog, DenseGrid]:
    """Read a dense grid as ratings, with its samples as users and its features as items."""
    values = data.to_numpy()
    means, sd = np.hstack([_moments(values[span]) for span in data.axes[ROWS].spans])
    ratings = ((values - means[:, None]) / sd[:, None]).T.ravel()
    keys = np.flatnonzero(~np.isnan(ratings))
    pairs = from_keys(keys, ratings[keys], (values.shape[1], values.shape[0]))
    items, users = (axis.labels[0] if len(axis.names) == 1 else axis.index for axis in data.axes)
    catalog = Catalog([as_ids(users, USER), as_ids(items, ITEM)], pairs, rated=True)
    return catalog, DenseGrid(data.axes, means, sd)


def _moments(values: Floats) -> Floats:
    """Return the means and the sds of one row set's features, each shrunk toward the set's."""
    if not (counts := np.sum(~np.isnan(values), axis=1)).any():
        return np.outer([0.0, 1.0], np.ones(len(values)))
    overall = np.nanmean(values)
    offsets = np.nansum(values - overall, axis=1) / np.maximum(counts, 1)
    squares = np.nansum((values - (overall + offsets)[:, None]) ** 2, axis=1)
    dof = np.maximum(counts - 1, 0)
    pooled = float(squares.sum() / max(dof.sum(), 1) or np.nanvar(values) or 1.0)
    signal, noise = counts * np.mean(offsets[counts > 0] ** 2), squares / np.maximum(dof, 1)
    means = overall + offsets * signal / (signal + noise + np.finfo(float).tiny)
    return np.array([means, np.sqrt(moderated(squares, dof, pooled, PRIOR_VALUES))])
