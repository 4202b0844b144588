"""The container: a grid of labelled blocks."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from linkedmf.core.display import Displayed
from linkedmf.core.errors import InputError, counted, listing, quote
from linkedmf.core.grid.axis import KINDS, Axis
from linkedmf.core.grid.presence import COLS, ROWS, SIDES, Presence, Support
from linkedmf.core.grid.sparse import SparseBlock
from linkedmf.core.inputs import adapters
from linkedmf.core.inputs.alignment import joined_labels, placed, spelled_alike
from linkedmf.core.inputs.tables import NOUNS
from linkedmf.core.memory import check_dense
from linkedmf.linalg.arrays import Ints
from linkedmf.linalg.storage.chunked import Chunked
from linkedmf.linalg.storage.values import SparseValues

Block: TypeAlias = NDArray[Any] | SparseValues | Chunked | SparseBlock | None

MOST_SETS = 1000  # on each side
# A grid that is computed from another is held in memory up to so many cells.
MOST_HELD = 2**24


class LinkedMatrices(Displayed):
    """A grid of features × samples blocks: row sets (platforms) by column sets (cohorts).

    Blocks in a row set share their features, and blocks in a column set share their samples.
    DataFrames are joined by label, as an outer join; arrays align by position. NaN is missing.
    Values in memory are copied. They stay float32, sparse or on the GPU if they came so, and are
    otherwise float64. Dask and zarr arrays are not copied, but read in chunks at each use.

    Parameters
    ----------
    blocks
        A dict from (row set, column set) to a block, a nested list of blocks, or one block.
        A block is a DataFrame or a 2-D array, dense or sparse; one that is None or left out is
        missing.

    Attributes
    ----------
    row_sets, col_sets
        The names of the sets.
    shape, dtype
        The features and samples of the whole grid, and the type of its values.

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
        """Split an AnnData (samples × features) into a grid. A backed one is read in chunks.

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
        """Make each modality of a MuData a row set.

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

    @property
    def dtype(self) -> np.dtype[Any]:
        types = [getattr(b, "dtype", float) for row in self.blocks for b in row if b is not None]
        return np.result_type(*set(types) or [float])

    def __getitem__(self, key: adapters.Key) -> pd.DataFrame:
        """Return a copy of the block (row set, column set); a missing block is all NaN."""
        if not isinstance(key, tuple) or len(key) != len(SIDES):
            raise InputError(f"A block is data[row_set, col_set]; got the key {key!r}.")
        rows, cols = self.axes
        i, j = rows.position(key[ROWS]), cols.position(key[COLS])
        return pd.DataFrame(
            self.block(i, j),
            rows.labels[i],
            cols.labels[j],
            copy=isinstance(self.blocks[i][j], np.ndarray | None),
        )

    def to_numpy(self) -> NDArray[Any]:
        """Return the whole grid as one array."""
        check_dense(self.shape, self.dtype.itemsize)
        whole, (rows, cols) = np.empty(self.shape, self.dtype), self.axes
        for i, j in np.ndindex(len(rows.names), len(cols.names)):
            whole[rows.spans[i], cols.spans[j]] = self.block(i, j)
        return whole

    def to_frame(self) -> pd.DataFrame:
        """Return the whole grid, with (set, label) on both axes."""
        rows, cols = self.axes
        return pd.DataFrame(self.to_numpy(), rows.index, cols.index, copy=False)

    def select(self, features: Any = None, samples: Any = None) -> Self:
        """Return the part of the grid with these labels, in the grid's order. None keeps all."""
        kept: list[list[Ints | None]] = []
        for axis, labels in zip(self.axes, (features, samples), strict=True):
            if labels is None:
                kept.append([None] * len(axis.names))
                continue
            wanted = pd.Index(labels if pd.api.types.is_list_like(labels) else [labels])
            if len(absent := wanted[~wanted.isin(axis.index.get_level_values(1))]) or not len(
                wanted
            ):
                raise InputError(
                    f"The grid has no {NOUNS[axis.side]} {listing(absent) or 'to select'}."
                )
            kept.append([np.flatnonzero(own.isin(wanted)) for own in axis.labels])
        return self.take(*kept)

    def take(self, rows: Sequence[Ints | None], columns: Sequence[Ints | None]) -> Self:
        """Return some positions of each set, or all for None. A set that is left empty goes."""
        sets, axes = [], []
        for axis, kept in zip(self.axes, (rows, columns), strict=True):
            sets.append([k for k, at in enumerate(kept) if at is None or len(at)])
            labels = (
                axis.labels[k][slice(None) if (at := kept[k]) is None else at] for k in sets[-1]
            )
            axes.append(
                replace(axis, names=tuple(axis.names[k] for k in sets[-1]), labels=tuple(labels))
            )

        def block(a: int, b: int) -> Block:
            i, j = sets[ROWS][a], sets[COLS][b]
            if (given := self.blocks[i][j]) is None or (rows[i] is None and columns[j] is None):
                return given
            part = self.chunked(i, j).take(rows[i], columns[j])
            return part if isinstance(given, Chunked) else part.whole()

        return self.build((axes[ROWS], axes[COLS]), block)

    def block(self, i: int, j: int) -> NDArray[Any]:
        """Return all the cells of a block, by position. Do not write to them."""
        values, shape = self.blocks[i][j], (self.axes[ROWS].sizes[i], self.axes[COLS].sizes[j])
        if values is None or isinstance(values, np.ndarray):
            cells = np.result_type(self.dtype, np.float32).type("nan") if values is None else values
            return np.broadcast_to(cells, shape)
        if isinstance(values, SparseBlock):
            return values.dense()
        check_dense(shape, values.dtype.itemsize)
        return Chunked.of(values).dense()

    def chunked(self, i: int, j: int) -> Chunked:
        """Return a block by position, to be read a region at a time."""
        values = self.blocks[i][j]
        if isinstance(values, SparseBlock) and values.absent == 0:
            return Chunked.of(SparseValues.of(values.matrix))
        return Chunked.of(
            values if isinstance(values, SparseValues | Chunked) else self.block(i, j)
        )

    def counts(self, i: int, j: int) -> tuple[Ints, Ints]:
        """Count each feature's and each sample's observations in a block, by position."""
        if isinstance(block := self.blocks[i][j], SparseBlock) and block.absent != 0:
            matrix = block.matrix
            return np.bincount(matrix.indices, minlength=matrix.shape[0]), np.diff(matrix.indptr)
        return self.chunked(i, j).counts

    def row_set(self, i: int) -> NDArray[Any]:
        """Return a copy of one row set, over all samples, by position."""
        check_dense((self.axes[ROWS].sizes[i], self.shape[COLS]), 2 * self.dtype.itemsize)
        return np.hstack([self.block(i, j) for j in range(len(self.col_sets))])

    def derived(self, make: Callable[[int, int], Chunked]) -> Self:
        """Return a grid of this shape. A large one's blocks are computed when they are read."""
        small = self.shape[ROWS] * self.shape[COLS] <= MOST_HELD
        return self.build(self.axes, (lambda i, j: make(i, j).dense()) if small else make)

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
        for axis in (rows, cols):
            if len(axis.names) > MOST_SETS:
                raise InputError(
                    f"The grid has {len(axis.names):,} {KINDS[axis.side]}s, and the limit is "
                    f"{MOST_SETS:,}. Sets are platforms or cohorts: group by a column with fewer "
                    "values."
                )
        blocks: list[list[Block]] = [[None] * len(cols.names) for _ in rows.names]
        features_seen = [np.zeros((len(cols.names), size), bool) for size in rows.sizes]
        samples_seen = [np.zeros((len(rows.names), size), bool) for size in cols.sizes]
        for i, j in product(range(len(rows.names)), range(len(cols.names))):
            if table := tables.get((rows.names[i], cols.names[j])):
                values = placed(table, rows.labels[i], cols.labels[j])
                features_seen[i][j], samples_seen[j][i] = (n > 0 for n in Chunked.of(values).counts)
                blocks[i][j] = values if samples_seen[j][i].any() else None
        self.axes, self.blocks = (rows, cols), blocks
        self._check_linked(Presence(features_seen, samples_seen))
        return self

    def _check_linked(self, presence: Presence) -> None:
        for axis in self.axes:
            for at, name in enumerate(axis.names):
                if not presence.blocks.take(at, axis=axis.side).any():
                    raise InputError(f"Every value of {KINDS[axis.side]} {quote(name)} is missing.")
        everything = Support.everything(*presence.blocks.shape)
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
    if isinstance(block, Chunked):
        return "{:,} × {:,}, on demand".format(*block.shape)
    if isinstance(block, SparseBlock | SparseValues):
        return "{:,} × {:,}, {:,} stored".format(*block.matrix.shape, block.matrix.nnz)
    size, share = "{:,} × {:,}".format(*block.shape), np.isnan(block).mean()
    return f"{size}, {share:.1%} missing" if share else size
