"""The container: a grid of labelled blocks."""

from collections.abc import Callable, Hashable, Mapping, Sequence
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
from linkedmf.core.inputs.alignment import joined_labels, reindexed, spelled_alike
from linkedmf.core.inputs.tables import NOUNS
from linkedmf.core.memory import check_dense
from linkedmf.linalg.arrays import Ints
from linkedmf.linalg.storage.chunked import Chunked
from linkedmf.linalg.storage.values import SparseValues

Block: TypeAlias = NDArray[Any] | SparseValues | Chunked | SparseBlock | None

MOST_SETS = 1000  # on each side
# A grid that is computed from another is held in memory if it has at most this many cells.
MOST_HELD = 2**24


class LinkedMatrices(Displayed):
    """A grid of features × samples blocks: row sets (platforms) by column sets (cohorts).

    Blocks in a row set share their features, and blocks in a column set share their samples.
    DataFrames are joined by label, as an outer join; arrays align by position. NaN is missing.
    Values in memory are copied. They stay float32, sparse or on the GPU if they came so, and are
    otherwise float64. Dask and zarr arrays are not copied, but read in chunks at each use.

    Parameters
    ----------
    blocks : dict, list of lists, DataFrame, array, AnnData or MuData
        A dict from (row set, column set) to a block, a nested list of blocks, or one block.
        A block is a DataFrame or a 2-D array of shape (features, samples), dense or sparse. One
        that is None or left out is missing. `data[row_set, col_set]` gives it back as a DataFrame.

    Attributes
    ----------
    row_sets : tuple
        The names of the row sets.
    col_sets : tuple
        The names of the column sets.
    shape : tuple of int
        The numbers of features and of samples in the whole grid.
    dtype : numpy.dtype
        The type of the values: float32 or float64.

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
        tables : dict or list
            DataFrames or arrays of shape (features, samples), by the name of their row set. The
            row sets of a list are 0, 1, and so on.
        groups : Series, dict or array of shape (samples,), optional
            Each sample's column set, by label or by position. Column sets come sorted, or in the
            order of a categorical's categories. By default there is one column set, "all".

        Returns
        -------
        LinkedMatrices
            A grid with a row set for each table, and the samples of all the tables.

        Examples
        --------
        >>> import linkedmf as lmf
        >>> tables = {"rna": lmf.read("data/rna.tsv"), "protein": lmf.read("data/protein.tsv")}
        >>> tissue = lmf.read_samples("data/samples.tsv")["tissue"]
        >>> data = lmf.LinkedMatrices.vertical(tables, groups=tissue)
        >>> data.row_sets, data.col_sets
        (('rna', 'protein'), ('normal', 'tumor'))
        """
        return cls.__new__(cls)._join(*adapters.vertical_tables(tables, groups))

    @classmethod
    def horizontal(cls, tables: Mapping[Any, Any] | Sequence[Any]) -> Self:
        """Link tables that share features, such as several cohorts on one platform.

        Parameters
        ----------
        tables : dict or list
            DataFrames or arrays of shape (features, samples), by the name of their column set. The
            column sets of a list are 0, 1, and so on.

        Returns
        -------
        LinkedMatrices
            A grid with a column set for each table, and one row set, "all".

        Examples
        --------
        >>> import numpy as np, linkedmf as lmf
        >>> cohorts = {"tumor": np.ones((4, 3)), "normal": np.ones((4, 2))}
        >>> lmf.LinkedMatrices.horizontal(cohorts).shape
        (4, 5)
        """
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
        """Split an AnnData into a grid.

        Parameters
        ----------
        adata : AnnData
            Of shape (samples, features). A backed one is read in chunks, and is not copied.
        row_sets : str, optional
            The column of `var` that names each feature's set. By default there is one, "all".
        col_sets : str, optional
            The column of `obs` that names each sample's set. By default there is one, "all".
        layer : str, optional
            The layer to read. By default it is `X`.

        Returns
        -------
        LinkedMatrices
            A grid of shape (features, samples).

        Examples
        --------
        >>> import anndata, linkedmf as lmf
        >>> adata = anndata.AnnData(lmf.read("data/rna.tsv").T)
        >>> adata.obs["tissue"] = lmf.read_samples("data/samples.tsv")["tissue"]
        >>> lmf.LinkedMatrices.from_anndata(adata, col_sets="tissue")["all", "tumor"].shape
        (200, 40)
        """
        return cls.__new__(cls)._join(adapters.anndata_tables(adata, row_sets, col_sets, layer))

    @classmethod
    def from_mudata(cls, mdata: Any, *, col_sets: str | None = None, layer: Any = None) -> Self:
        """Make each modality of a MuData a row set.

        Parameters
        ----------
        mdata : MuData
            Its modalities have the shape (samples, features), and need not have the same samples.
        col_sets : str, optional
            The column of `obs` that names each sample's set, in the MuData or in a modality. By
            default there is one column set, "all".
        layer : str or dict, optional
            The layer to read: one name, or a dict by modality. By default it is `X`.

        Returns
        -------
        LinkedMatrices
            A grid of shape (features, samples), with the samples of all the modalities.

        Examples
        --------
        >>> import anndata, mudata, linkedmf as lmf
        >>> parts = {n: anndata.AnnData(lmf.read(f"data/{n}.tsv").T) for n in ("rna", "protein")}
        >>> lmf.LinkedMatrices.from_mudata(mudata.MuData(parts)).row_sets
        ('rna', 'protein')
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
        shared = isinstance(self.blocks[i][j], np.ndarray | None)  # `block` copies the other kinds
        return pd.DataFrame(self.block(i, j), rows.labels[i], cols.labels[j], copy=shared)

    def to_numpy(self) -> NDArray[Any]:
        """Return the whole grid as one array.

        Returns
        -------
        ndarray of shape (features, samples)
            A dense copy, with the sets in order and NaN where a value is missing.

        Examples
        --------
        >>> import numpy as np, linkedmf as lmf
        >>> one = np.ones((1, 1))
        >>> lmf.LinkedMatrices([[one, 2 * one], [3 * one, None]]).to_numpy().tolist()
        [[1.0, 2.0], [3.0, nan]]
        """
        check_dense(self.shape, self.dtype.itemsize)
        whole, (rows, cols) = np.empty(self.shape, self.dtype), self.axes
        for i, j in np.ndindex(len(rows.names), len(cols.names)):
            whole[rows.spans[i], cols.spans[j]] = self.block(i, j)
        return whole

    def to_frame(self) -> pd.DataFrame:
        """Return the whole grid as one DataFrame.

        Returns
        -------
        DataFrame of shape (features, samples)
            A dense copy, indexed by (row_set, feature), with the columns (col_set, sample).

        Examples
        --------
        >>> import linkedmf as lmf
        >>> data = lmf.LinkedMatrices.vertical({"rna": lmf.read("data/rna.tsv")})
        >>> data.to_frame().columns[0]
        ('all', 'tumor_s0')
        """
        rows, cols = self.axes
        return pd.DataFrame(self.to_numpy(), rows.index, cols.index, copy=False)

    def select(self, features: Any = None, samples: Any = None) -> Self:
        """Return the part of the grid that has some labels.

        Parameters
        ----------
        features : label or list of labels, optional
            The features to keep, in whichever row sets they occur. By default all are kept.
        samples : label or list of labels, optional
            The samples to keep, in whichever column sets they occur. By default all are kept.

        Returns
        -------
        LinkedMatrices
            A grid in the order of this one, without the sets that are left empty.

        Examples
        --------
        >>> import linkedmf as lmf
        >>> data = lmf.LinkedMatrices(lmf.read("data/rna.tsv"))
        >>> data.select(samples=["tumor_s0", "tumor_s1"]).shape
        (200, 2)
        """
        kept: list[list[Ints | None]] = []
        for axis, labels in zip(self.axes, (features, samples), strict=True):
            if labels is None:
                kept.append([None] * len(axis.names))
                continue
            wanted = pd.Index(labels if pd.api.types.is_list_like(labels) else [labels])
            absent = wanted[~wanted.isin(axis.index.get_level_values(1))]
            if len(absent) or not len(wanted):
                noun = NOUNS[axis.side]
                raise InputError(f"The grid has no {noun} {listing(absent) or 'to select'}.")
            kept.append([np.flatnonzero(in_set.isin(wanted)) for in_set in axis.labels])
        return self.take(*kept)

    def take(self, rows: Sequence[Ints | None], columns: Sequence[Ints | None]) -> Self:
        """Return some positions of each set, or all for None. Empty sets are dropped."""
        sets, axes = [], []
        for axis, kept in zip(self.axes, (rows, columns), strict=True):
            sets.append([k for k, at in enumerate(kept) if at is None or len(at)])
            parts = [(axis.labels[k], kept[k]) for k in sets[-1]]
            labels = tuple(in_set if at is None else in_set[at] for in_set, at in parts)
            axes.append(Axis(axis.side, tuple(axis.names[k] for k in sets[-1]), labels))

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
        in_chunks = isinstance(values, SparseValues | Chunked)
        return Chunked.of(values if in_chunks else self.block(i, j))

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
        """Fill this grid from tables, by label. `samples` fixes the column sets, if it is given."""
        if not tables:
            raise InputError("The grid has no blocks.")
        tables = _respelled(_respelled(tables, ROWS), COLS)
        rows = _axis(tables, ROWS)
        cols = Axis(COLS, (*samples,), (*samples.values(),)) if samples else _axis(tables, COLS)
        for axis in (rows, cols):
            if len(axis.names) > MOST_SETS:
                raise InputError(
                    f"The grid has {len(axis.names):,} {KINDS[axis.side]}s, and the limit is "
                    f"{MOST_SETS:,}. Sets are platforms or cohorts: group by fewer values."
                )
        blocks: list[list[Block]] = [[None] * len(cols.names) for _ in rows.names]
        features_seen = [np.zeros((len(cols.names), size), bool) for size in rows.sizes]
        samples_seen = [np.zeros((len(rows.names), size), bool) for size in cols.sizes]
        for i, j in product(range(len(rows.names)), range(len(cols.names))):
            if table := tables.get((rows.names[i], cols.names[j])):
                values = reindexed(table, rows.labels[i], cols.labels[j])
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
    """Give the tables of each set on one side the same spelling of their labels."""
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
