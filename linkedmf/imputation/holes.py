"""The kinds of hole, and hiding observed values in the same ways."""

from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum
from itertools import product

import numpy as np
from numpy.typing import NDArray

from linkedmf.core.grid.axis import Axis
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS, Position, connected_groups, in_line
from linkedmf.core.seeds import CELLWISE, generator
from linkedmf.linalg.arrays import Bools, Floats

# An entry is hidden with at most this chance, so that its feature keeps most of its values.
MOST_HIDDEN = 0.2
# A block can stand in for a missing one if it has so many samples.
FEWEST_SAMPLES = 3


class Kind(IntEnum):
    """Why a cell has no value."""

    ENTRY = 1  # its feature and its sample both have other values in the block
    COLUMN = 2  # its sample lacks the row set
    ROW = 3  # its feature is absent from the column set
    BLOCK = 4  # the column set lacks the row set


def classify(
    observed: Bools, axes: Sequence[Axis], *, by_sample: bool = False
) -> NDArray[np.uint8]:
    """Return each cell's `Kind`, or 0. If `by_sample`, no sample's kinds depend on the others."""
    kinds = (~observed).astype(np.uint8)
    for at in product(axes[ROWS].spans, axes[COLS].spans):
        block = observed[at]
        if not by_sample:
            kinds[at][~block.any(axis=1)] = Kind.ROW
        kinds[at][:, ~block.any(axis=0)] = Kind.COLUMN if by_sample or block.any() else Kind.BLOCK
    return kinds


class Hider:
    """Draws cells to hide. The draws follow the data through any shuffle or change of units."""

    def __init__(self, values: Floats, axes: Sequence[Axis], seed: int) -> None:
        self._axes, self._rng = axes, generator(seed, CELLWISE)
        self._observed = ~np.isnan(values)
        marks = [np.zeros(size) for size in values.shape]
        for rows in axes[ROWS].spans:
            part = np.nan_to_num(values[rows])
            part /= np.abs(part).mean() or 1.0
            part /= 1 + np.abs(part)  # not linear, so that centred data does not tie
            marks[ROWS][rows] = part.sum(axis=1)
            marks[COLS] += part.sum(axis=0)
        self.ranks = [np.argsort(np.argsort(side, kind="stable")) for side in marks]

    def cells(
        self, kinds: Collection[Kind], entries: float, lines: float, *, like_holes: bool
    ) -> Bools:
        """Hide a share of the `entries`, and of each block's columns and rows (`lines`).

        With `like_holes`, entries come from the features and samples that have the most holes.
        """
        hidden = np.zeros_like(self._observed)
        if Kind.COLUMN in kinds:
            self._lines(hidden, self._observed, COLS, lines)
        if Kind.ROW in kinds:
            self._lines(hidden.T, self._observed.T, ROWS, lines)
        if Kind.ENTRY in kinds:
            draws = self._rng.random(hidden.shape, np.float32)[np.ix_(*self.ranks)]
            hidden |= draws < (self._chances(entries) if like_holes else entries)
        return hidden & self._observed

    def blocks(self, data: LinkedMatrices) -> Iterator[Position]:
        """Yield the blocks that could go and leave the grid linked, the best stand-in first.

        That is one in a row set that lacks a block, and small, so that much is left to learn from.
        """
        rows, cols = data.axes
        given = [
            at
            for at in np.ndindex(len(rows.names), len(cols.names))
            if data.blocks[at[0]][at[1]] is not None
        ]

        def preference(at: Position) -> tuple[int, ...]:
            i, j = at
            tie = self.ranks[ROWS][rows.spans[i]].min(), self.ranks[COLS][cols.spans[j]].min()
            return all(block is not None for block in data.blocks[i]), cols.sizes[j], *tie

        for i, j in sorted(given, key=preference):
            rest = [at for at in given if at != (i, j)]
            whole = any(at[ROWS] == i for at in rest) and any(at[COLS] == j for at in rest)
            if whole and cols.sizes[j] >= FEWEST_SAMPLES:
                linked = connected_groups(rest, in_line)
                if len(linked) == 1:
                    yield i, j

    def _lines(self, hidden: Bools, observed: Bools, side: int, share: float) -> None:
        """Hide columns of blocks: each from one block only, and only if another block has it."""
        across, along = self._axes[1 - side].spans, self._axes[side].spans
        draws = self._rng.random((2, observed.shape[1]))[:, self.ranks[side]]
        order = np.argsort([self.ranks[1 - side][span].min() for span in across])
        for span in along:
            seen = np.array([observed[rows, span].any(axis=0) for rows in across])
            free = seen.sum(axis=0) > 1
            for position in order:
                able = np.flatnonzero(free & seen[position])
                count = int(
                    share * seen[position].sum() + draws[1, span][np.argmin(self.ranks[side][span])]
                )
                chosen = able[np.argsort(draws[0, span][able])[: min(count, len(able) // 2)]]
                hidden[across[position], span.start + chosen] = True
                free[chosen] = False

    def _chances(self, share: float) -> Floats:
        chances = np.zeros(self._observed.shape, np.float32)
        scattered = classify(self._observed, self._axes) == Kind.ENTRY
        for rows in self._axes[ROWS].spans:
            holes, seen = scattered[rows], self._observed[rows]
            # The odds of a hole, with a few made-up ones so that chance does not steer the draws.
            typical = (holes.sum() + 1) / (seen.sum() + 1)
            odds = [(holes.sum(axis=a) + 5) / (seen.sum(axis=a) + 5 / typical) for a in (1, 0)]
            part = np.outer(*odds)
            chances[rows] = np.minimum(
                part * share * seen.sum() / max(part[seen].sum(), 1e-30), MOST_HIDDEN
            )
        return np.asarray(chances)


def without(data: LinkedMatrices, hidden: Bools) -> LinkedMatrices:
    """Return a grid with some cells hidden."""
    rows, cols = data.axes

    def masked(i: int, j: int) -> Floats | None:
        values = np.where(hidden[rows.spans[i], cols.spans[j]], np.nan, data.block(i, j))
        return None if np.isnan(values).all() else values

    return LinkedMatrices.build(data.axes, masked)
