"""A grid in a saved file: /row_sets, /col_sets and /data."""

from collections.abc import Sequence
from typing import Any

from linkedmf.core.grid.axis import Axis
from linkedmf.core.grid.linked import Block, LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.grid.sparse import SparseBlock
from linkedmf.core.memory import check_dense
from linkedmf.io.store.kinds import Kind
from linkedmf.io.store.tree import Tree
from linkedmf.io.store.version1 import SETS, migrate_grid
from linkedmf.linalg.storage.chunked import Chunked
from linkedmf.linalg.storage.values import SparseValues


def write_grid(grid: LinkedMatrices) -> Tree:
    """Return the tree of a grid."""
    return write_axes(grid.axes) | {"data": write_blocks(grid)}


def read_grid(tree: Tree) -> LinkedMatrices:
    """Undo `write_grid`."""
    return read_blocks(read_axes(tree), tree["data"])


def write_axes(axes: Sequence[Axis]) -> Tree:
    """Return the names and labels of the row sets and the column sets."""
    return {
        sets: [
            {"name": name, noun: labels}
            for name, labels in zip(axis.names, axis.labels, strict=True)
        ]
        for axis, (sets, noun) in zip(axes, SETS, strict=True)
    }


def read_axes(tree: Tree) -> tuple[Axis, Axis]:
    """Undo `write_axes`."""
    axes = [
        Axis(side, tuple(s["name"] for s in tree[sets]), tuple(s[noun] for s in tree[sets]))
        for side, (sets, noun) in enumerate(SETS)
    ]
    return axes[ROWS], axes[COLS]


def write_blocks(grid: LinkedMatrices) -> list[list[Any]]:
    """Return a grid's blocks, by row set and column set. Those on disk are read into memory."""
    return [[_write_block(block) for block in row] for row in grid.blocks]


def read_blocks(axes: tuple[Axis, Axis], blocks: Sequence[Sequence[Any]]) -> LinkedMatrices:
    """Undo `write_blocks`."""
    return LinkedMatrices.build(axes, lambda i, j: _read_block(blocks[i][j]))


def _write_block(block: Block) -> Any:
    if isinstance(block, Chunked) and not block.sparse:
        check_dense(block.shape, block.dtype.itemsize)
        return block.dense()
    block = block.whole() if isinstance(block, Chunked) else block
    if isinstance(block, SparseValues):
        offset = block.offset and list(block.offset)
        return {"matrix": block.matrix, "observed": list(block.seen), "offset": offset}
    if isinstance(block, SparseBlock):
        table = {"times": block.times, "columns": block.columns}
        return {"matrix": block.matrix, "absent": block.absent, **table}
    return block


def _read_block(block: Any) -> Any:
    if not isinstance(block, dict):
        return block
    if "absent" in block:
        return SparseBlock(block["matrix"], block["absent"], block["times"], block["columns"])
    offset = block["offset"] and tuple(block["offset"])
    return SparseValues(block["matrix"], tuple(block["observed"]), offset)


GRID = Kind(LinkedMatrices, write_grid, read_grid, migrate_grid)
