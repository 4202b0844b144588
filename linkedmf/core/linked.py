"""The container: a grid of labelled blocks."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import product
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from linkedmf.core import adapters
from linkedmf.core.alignment import joined_labels, placed, spelled_alike
from linkedmf.core.axis import KINDS, Axis
from linkedmf.core.display import Displayed
from linkedmf.core.errors import InputError, counted, listing, quote
from linkedmf.core.presence import COLS, ROWS, SIDES, Presence, Support
from linkedmf.core.sparse import SparseBlock

Block: TypeAlias = NDArray[Any] | SparseBlock | None


class LinkedMatrices(Displayed):
    """A grid of features × samples blocks: row sets (platforms) by column sets (cohorts).

    Blocks in a row set share their features, and blocks in a column set share their samples.
    DataFrames are joined by label, as an outer join; arrays align by position. NaN is missing.
    The values are copied, as float64.

    Parameters
    ----------
    blocks
        A dict from (row set, column set) to a block, a nested list of blocks, or one block.
        A block is a DataFrame or a 2-D array; one that is None or left out is missing.

    Attributes
    ----------
    row_sets, col_sets
        The names of the sets.
    shape
        The features and samples of the whole grid.

    Examples
    --------
    >>> import numpy as np, linkedmf as lmf
    >>> data = lmf.LinkedMatrices([[np.ones((4, 3)), np.ones((4, 2))], [np.ones((5, 3)), None]])
    >>> data
    LinkedMatrices: 9 features × 5 samples
           0        1
    0  4 × 3    4 × 2
    1  5 × 3  missing
    >>> data[1, 1].shape
    (5, 2)
    """

    axes: tuple[Axis, Axis]
    blocks: Sequence[Sequence[Block]]

    def __init__(self, blocks: Any) -> None:
        self._join(adapters.grid_tables(blocks))

    @classmethod
    def vertical(cls, tables: Mapping[Any, Any] | Sequence[Any], *, groups: Any = None) -> Self:
        """Link tables that share samples, such as several platforms on one study.

        Parameters
        ----------
        tables
            Features × samples tables, by the name of their row set.
        groups
            Each sample's column set: a Series or dict by sample, or one value for each column.
            Column sets come sorted, or in the order of a categorical's categories.
        """
        return cls.__new__(cls)._join(*adapters.vertical_tables(tables, groups))

    @classmethod
    def horizontal(cls, tables: Mapping[Any, Any] | Sequence[Any]) -> Self:
        """Link tables that share features, given by the name of their column set."""
        return cls.__new__(cls)._join(adapters.horizontal_tables(tables))

    @classmethod
    def from_anndata(
        cls,
        adata: Any,
        *,
        row_sets: str | None = None,
        col_sets: str | None = None,
        layer: str | None = None,
    ) -> Self:
        """Split an AnnData (samples × features) into a grid. Sparse values are made dense.

        Parameters
        ----------
        row_sets, col_sets
            The column of `var` that names each feature's set, and that of `obs` for each sample.
        layer
            The layer to read in place of `X`.
        """
        return cls.__new__(cls)._join(adapters.anndata_tables(adata, row_sets, col_sets, layer))

    @classmethod
    def from_mudata(cls, mdata: Any, *, col_sets: str | None = None, layer: Any = None) -> Self:
        """Make each modality of a MuData a row set. Sparse values are made dense.

        Parameters
        ----------
        col_sets
            The column of `obs` that names each sample's set: the MuData's own, or a modality's.
        layer
            The layer to read in place of `X`: one name, or a dict by modality.
        """
        return cls.__new__(cls)._join(*adapters.mudata_tables(mdata, col_sets, layer))

    @property
    def row_sets(self) -> tuple[Hashable, ...]:
        return self.axes[ROWS].names

    @property
    def col_sets(self) -> tuple[Hashable, ...]:
        return self.axes[COLS].names

    @property
    def shape(self) -> tuple[int, int]:
        return sum(self.axes[ROWS].sizes), sum(self.axes[COLS].sizes)

    def __getitem__(self, key: adapters.Key) -> pd.DataFrame:
        """Return a copy of the block (row set, column set); a missing block is all NaN."""
        if not isinstance(key, tuple) or len(key) != len(SIDES):
            raise InputError(f"A block is data[row_set, col_set]; got the key {key!r}.")
        rows, cols = self.axes
        i, j = rows.position(key[ROWS]), cols.position(key[COLS])
        return pd.DataFrame(self.block(i, j), rows.labels[i], cols.labels[j], copy=True)

    def to_numpy(self) -> NDArray[Any]:
        """Return the whole grid as one array."""
        rows, cols = range(len(self.row_sets)), range(len(self.col_sets))
        return np.block([[self.block(i, j) for j in cols] for i in rows])

    def to_frame(self) -> pd.DataFrame:
        """Return the whole grid, with (set, label) on both axes."""
        rows, cols = self.axes
        return pd.DataFrame(self.to_numpy(), rows.index, cols.index, copy=False)

    def block(self, i: int, j: int) -> NDArray[Any]:
        """Return a read-only block by position. A sparse one is made dense."""
        values = self.blocks[i][j]
        if isinstance(values, SparseBlock):
            values = values.dense()
        shape = self.axes[ROWS].sizes[i], self.axes[COLS].sizes[j]
        return np.broadcast_to(np.nan if values is None else values, shape)

    def observed_samples(self, i: int, j: int) -> NDArray[np.bool_]:
        """Mark the samples that have a value in a block, by position."""
        if isinstance(block := self.blocks[i][j], SparseBlock):
            return np.asarray((np.diff(block.matrix.indptr) > 0) | (block.absent == 0))
        return np.asarray(~np.isnan(self.block(i, j)).all(axis=0))

    def row_set(self, i: int) -> NDArray[Any]:
        """Return a copy of one row set, over all samples, by position."""
        return np.hstack([self.block(i, j) for j in range(len(self.col_sets))])

    @classmethod
    def build(cls, axes: tuple[Axis, Axis], make: Callable[[int, int], Block]) -> Self:
        """Return the grid whose block at (i, j) is `make(i, j)`, unchecked and not copied."""
        grid = cls.__new__(cls)
        rows, cols = (range(len(axis.names)) for axis in axes)
        grid.axes, grid.blocks = axes, [[make(i, j) for j in cols] for i in rows]
        return grid

    def _join(
        self, tables: adapters.Tables, samples: Mapping[Hashable, pd.Index] | None = None
    ) -> Self:
        if not tables:
            raise InputError("The grid has no blocks.")
        tables = _respelled(_respelled(tables, ROWS), COLS)
        rows = _axis(tables, ROWS)
        cols = (
            Axis(COLS, tuple(samples), tuple(samples.values())) if samples else _axis(tables, COLS)
        )
        blocks: list[list[NDArray[Any] | None]] = [[None] * len(cols.names) for _ in rows.names]
        features_seen = [np.zeros((len(cols.names), size), bool) for size in rows.sizes]
        samples_seen = [np.zeros((len(rows.names), size), bool) for size in cols.sizes]
        for i, j in product(range(len(rows.names)), range(len(cols.names))):
            if table := tables.get((rows.names[i], cols.names[j])):
                values = placed(table, rows.labels[i], cols.labels[j])
                holes = np.isnan(values)
                some = holes.any()
                features_seen[i][j] = ~holes.all(axis=1) if some else True
                samples_seen[j][i] = ~holes.all(axis=0) if some else True
                blocks[i][j] = values if samples_seen[j][i].any() else None
        self.axes, self.blocks = (rows, cols), blocks
        self._check_linked(Presence(features_seen, samples_seen))
        return self

    def _check_linked(self, presence: Presence) -> None:
        for axis in self.axes:
            for at, name in enumerate(axis.names):
                if not presence.blocks.take(at, axis=axis.side).any():
                    raise InputError(f"Every value of {KINDS[axis.side]} {quote(name)} is missing.")
        everything = Support(*(tuple(range(len(axis.names))) for axis in self.axes))
        groups = [
            listing((self.row_sets[i], self.col_sets[j]) for i, j in group)
            for group in presence.linked_blocks(everything)
        ]
        if len(groups) > 1:
            raise InputError(
                f"Nothing links the blocks {groups[0]} with {groups[1]}: no feature or sample is "
                "observed in both. Fit the parts separately, or add a block that joins them."
            )

    def _display(self) -> tuple[str, pd.DataFrame, Sequence[str]]:
        features, samples = self.shape
        cells = [[_describe(block) for block in row] for row in self.blocks]
        title = f"LinkedMatrices: {counted(features, 'feature')} × {counted(samples, 'sample')}"
        return title, pd.DataFrame(cells, list(self.row_sets), list(self.col_sets)), ()


def as_linked(data: Any) -> LinkedMatrices:
    """Return `data` as a grid, if it is not one already."""
    return data if isinstance(data, LinkedMatrices) else LinkedMatrices(data)


def _respelled(tables: adapters.Tables, side: int) -> adapters.Tables:
    alike = dict(tables)
    for name in dict.fromkeys(key[side] for key in tables):
        if inside := {key: table for key, table in tables.items() if table and key[side] == name}:
            alike.update(zip(inside, spelled_alike(list(inside.values()), side), strict=True))
    return alike


def _axis(tables: adapters.Tables, side: int) -> Axis:
    names = tuple(dict.fromkeys(key[side] for key in tables))
    labels = []
    for name in names:
        inside = [table for key, table in tables.items() if table and key[side] == name]
        if not inside:
            raise InputError(f"Every block of {KINDS[side]} {quote(name)} is missing.")
        labels.append(joined_labels(inside, side))
    return Axis(side, names, tuple(labels))


def _describe(block: Block) -> str:
    if block is None:
        return "missing"
    if isinstance(block, SparseBlock):
        return "{:,} × {:,}, {:,} stored".format(*block.matrix.shape, block.matrix.nnz)
    size, share = "{:,} × {:,}".format(*block.shape), np.isnan(block).mean()
    return f"{size}, {share:.1%} missing" if share else size
