"""The kinds of hole, and masks that hide observed values in the same patterns."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import product
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from linkedmf.core.grid.axis import Axis
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS, Position, connected_groups, in_line
from linkedmf.core.moderation import moderated
from linkedmf.core.seeds import CELLWISE, generator
from linkedmf.linalg.arrays import Bools, Floats, Ints

Kinds: TypeAlias = NDArray[np.uint8]  # each cell's `Kind`, or 0 where it is observed

# An entry is hidden with at most this probability, so that its feature keeps most of its values.
MOST_HIDDEN = 0.2
# The odds of a hole in a feature or sample are shrunk toward the row set's by this many holes.
PRIOR_HOLES = 5
# A block is hidden, to mimic a missing one, only if it has at least this many samples.
FEWEST_SAMPLES = 3


class Kind(IntEnum):
    """Why a cell has no value."""

    ENTRY = 1  # its feature and its sample both have other values in the block
    COLUMN = 2  # its sample lacks the row set
    ROW = 3  # its feature is absent from the column set
    BLOCK = 4  # the column set lacks the row set


@dataclass(frozen=True)
class Cells:
    """Holes of one kind in one row set, by their rows and columns in the whole grid."""

    kind: Kind
    row_set: int
    rows: Ints
    columns: Ints

    @property
    def at(self) -> tuple[Ints, Ints]:
        return self.rows, self.columns


def classify(observed: Bools, axes: Sequence[Axis], *, by_sample: bool = False) -> Kinds:
    """Return each cell's `Kind`, or 0. If `by_sample`, no sample's kinds depend on the others."""
    kinds = (~observed).astype(np.uint8)
    for at in product(axes[ROWS].spans, axes[COLS].spans):
        block = observed[at]
        if not by_sample:
            kinds[at][~block.any(axis=1)] = Kind.ROW
        kinds[at][:, ~block.any(axis=0)] = Kind.COLUMN if by_sample or block.any() else Kind.BLOCK
    return kinds


def cells_by_kind(kinds: Kinds, row_sets: list[slice]) -> Iterator[Cells]:
    """Yield the holes of each kind in each row set."""
    for (position, span), kind in product(enumerate(row_sets), Kind):
        rows, columns = np.nonzero(kinds[span] == kind)
        if len(rows):
            yield Cells(kind, position, span.start + rows, columns)


class MaskSampler:
    """Chooses observed cells to hide, at random.

    Random numbers go to features and samples by the rank of a checksum of their values. So the
    same cells are hidden after any shuffle of the data or change of its units.
    """

    def __init__(self, values: Floats, axes: Sequence[Axis], seed: int) -> None:
        self._axes, self._rng = axes, generator(seed, CELLWISE)
        self._observed = ~np.isnan(values)
        checksums = [np.zeros(size) for size in values.shape]
        for rows in axes[ROWS].spans:
            part = np.nan_to_num(values[rows])
            part /= np.abs(part).mean() or 1.0
            part /= 1 + np.abs(part)  # plain sums of centred data would all be zero
            checksums[ROWS][rows] = part.sum(axis=1)
            checksums[COLS] += part.sum(axis=0)
        self._ranks = [np.argsort(np.argsort(side, kind="stable")) for side in checksums]

    def cells(
        self, kinds: Collection[Kind], entries: float, lines: float, *, like_holes: bool
    ) -> Bools:
        """Hide the share `entries` of the cells, and `lines` of each block's columns and rows.

        With `like_holes`, entries come from the features and samples that have the most holes.
        """
        hidden = np.zeros_like(self._observed)
        if Kind.COLUMN in kinds:
            self._hide_lines(hidden, self._observed, COLS, lines)
        if Kind.ROW in kinds:
            self._hide_lines(hidden.T, self._observed.T, ROWS, lines)
        if Kind.ENTRY in kinds:
            draws = self._rng.random(hidden.shape, np.float32)[np.ix_(*self._ranks)]
            hidden |= draws < (self._probabilities(entries) if like_holes else entries)
        return hidden & self._observed

    def blocks(self, data: LinkedMatrices) -> Iterator[Position]:
        """Yield the blocks that can be hidden whole and leave the grid linked.

        Those in a row set that lacks a block come first, since they best mimic the missing one.
        Small ones come before large ones, so that much is left to learn from.
        """
        rows, cols = data.axes
        every = np.ndindex(len(rows.names), len(cols.names))
        present = [(i, j) for i, j in every if data.blocks[i][j] is not None]

        def preference(at: Position) -> tuple[int, ...]:
            i, j = at
            tie = self._ranks[ROWS][rows.spans[i]].min(), self._ranks[COLS][cols.spans[j]].min()
            return all(block is not None for block in data.blocks[i]), cols.sizes[j], *tie

        for i, j in sorted(present, key=preference):
            rest = [at for at in present if at != (i, j)]
            spare = any(at[ROWS] == i for at in rest) and any(at[COLS] == j for at in rest)
            large_enough = cols.sizes[j] >= FEWEST_SAMPLES
            if spare and large_enough and len(connected_groups(rest, in_line)) == 1:
                yield i, j

    def _hide_lines(self, hidden: Bools, observed: Bools, side: int, share: float) -> None:
        """Hide columns of blocks: each from one block only, and only if another block has it."""
        across, along = self._axes[1 - side].spans, self._axes[side].spans
        draws = self._rng.random((2, observed.shape[1]))[:, self._ranks[side]]
        order = np.argsort([self._ranks[1 - side][span].min() for span in across])
        for span in along:
            seen = np.array([observed[rows, span].any(axis=0) for rows in across])
            free = seen.sum(axis=0) > 1
            rounding = draws[1, span][np.argmin(self._ranks[side][span])]  # up or down, at random
            for position in order:
                eligible = np.flatnonzero(free & seen[position])
                count = min(int(share * seen[position].sum() + rounding), len(eligible) // 2)
                chosen = eligible[np.argsort(draws[0, span][eligible])[:count]]
                hidden[across[position], span.start + chosen] = True
                free[chosen] = False

    def _probabilities(self, share: float) -> Floats:
        """Return probabilities that go as a feature's odds of a hole times a sample's."""
        probabilities = np.zeros(self._observed.shape, np.float32)
        scattered = classify(self._observed, self._axes) == Kind.ENTRY
        for rows in self._axes[ROWS].spans:
            holes, seen = scattered[rows], self._observed[rows]
            typical = (holes.sum() + 1) / (seen.sum() + 1)
            prior = typical, PRIOR_HOLES / typical
            odds = np.outer(*(moderated(holes.sum(a), seen.sum(a), *prior) for a in (1, 0)))
            probabilities[rows] = odds * share * seen.sum() / max(odds[seen].sum(), 1e-30)
        return np.asarray(np.minimum(probabilities, MOST_HIDDEN, out=probabilities))


def without(data: LinkedMatrices, hidden: Bools) -> LinkedMatrices:
    """Return a grid with some cells hidden."""
    rows, cols = data.axes

    def masked(i: int, j: int) -> Floats | None:
        values = np.where(hidden[rows.spans[i], cols.spans[j]], np.nan, data.block(i, j))
        return None if np.isnan(values).all() else values

    return LinkedMatrices.build(data.axes, masked)
