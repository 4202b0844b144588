"""Which rows and columns of each block hold data, and so which blocks are linked."""

from collections.abc import Callable, Iterable
from itertools import product
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from linkedmf.linalg.arrays import Bools

# The two sides of a grid. Pairs that hold something for each side are indexed by these.
ROWS, COLS = SIDES = (0, 1)

Position: TypeAlias = tuple[int, int]
Node = TypeVar("Node")


class Support(NamedTuple):
    """The row sets and the column sets that a module covers, by position."""

    rows: tuple[int, ...]
    cols: tuple[int, ...]

    @classmethod
    def of(cls, rows: Iterable[int], cols: Iterable[int]) -> "Support":
        """Return the support on these sets, whatever their order and repeats."""
        return cls(tuple(sorted(set(rows))), tuple(sorted(set(cols))))

    @classmethod
    def everything(cls, row_sets: int, col_sets: int) -> "Support":
        """Return the support on all the sets of a grid."""
        return cls.of(range(row_sets), range(col_sets))

    def contains(self, other: "Support") -> bool:
        """Whether this support has all the sets of another."""
        return set(other.rows) <= set(self.rows) and set(other.cols) <= set(self.cols)

    def with_sets(self, side: int, sets: Iterable[int]) -> "Support":
        """Return this support with other sets on one side."""
        return Support.of(sets, self.cols) if side == ROWS else Support.of(self.rows, sets)


class Presence:
    """Where a grid has data.

    `features[i]` is (column sets, features of row set i) and `samples[j]` is (row sets, samples
    of column set j): true where that feature or sample has an observation in the block.
    """

    def __init__(self, features: list[Bools], samples: list[Bools]) -> None:
        self._seen = (features, samples)
        self._overlaps = [[seen @ seen.T for seen in side] for side in self._seen]
        self._masks: dict[tuple[int, Support], Bools] = {}
        self.sizes = [[seen.shape[1] for seen in side] for side in self._seen]
        self.blocks: Bools = np.array([seen.any(axis=1) for seen in features])

    def mask(self, support: Support, side: int) -> Bools:
        """Mark the grid's features, or its samples, that have an observation inside a module."""
        if (side, support) not in self._masks:
            across = list(support[1 - side])
            self._masks[side, support] = np.concatenate(
                [
                    seen[across if position in support[side] else []].any(axis=0)
                    for position, seen in enumerate(self._seen[side])
                ]
            )
        return self._masks[side, support]

    def count(self, support: Support, side: int) -> int:
        """Count the features, or the samples, that have an observation inside a module."""
        return int(np.count_nonzero(self.mask(support, side)))

    def linked_blocks(self, support: Support) -> list[list[Position]]:
        """Group the observed blocks of a support by the features and samples that link them."""
        blocks = [at for at in product(support.rows, support.cols) if self.blocks[at]]
        return connected_groups(blocks, self._linked)

    def _linked(self, one: Position, other: Position) -> bool:
        (i, j), (k, m) = one, other
        by_feature, by_sample = self._overlaps
        return bool((i == k and by_feature[i][j, m]) or (j == m and by_sample[j][i, k]))


def in_line(one: Position, other: Position) -> bool:
    """Whether two blocks share a row set or a column set."""
    return one[ROWS] == other[ROWS] or one[COLS] == other[COLS]


def connected_groups(
    nodes: Iterable[Node], linked: Callable[[Node, Node], bool]
) -> list[list[Node]]:
    """Group the nodes that a chain of links joins."""
    groups, waiting = [], list(nodes)
    while waiting:
        group = [waiting.pop(0)]
        for node in group:  # the group grows as it is walked
            reached = [other for other in waiting if linked(node, other)]
            group += reached
            waiting = [other for other in waiting if other not in reached]
        groups.append(group)
    return groups
