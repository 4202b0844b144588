"""The modules on offer: where each lies, and how its singular values are shrunk."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linkedmf.core.grid.presence import COLS, ROWS, SIDES, Support
from linkedmf.core.result.projection import Penalty, lacking
from linkedmf.evb.published.grid import FilledGrid, Signal
from linkedmf.evb.shrinkage import Shrinkage, evb_rule, noise_edge, soft_rule
from linkedmf.linalg.arrays import Floats
from linkedmf.linalg.factors import Factors, directions


class Rules(NamedTuple):
    """How a run of cycles shrinks each module."""

    shrinkage: Sequence[Shrinkage]
    relief: Floats | None = None  # (modules, short side): the share of it that a line is spared


class Candidates:
    """Modules in the order of their updates: a larger one takes what the smaller ones leave.

    Attributes
    ----------
    sizes
        (modules, sides): M and N.
    masks
        For each side, (modules, lines): true where a module has an observation.
    covers
        (strips, modules): true where a module lies in a strip.
    """

    def __init__(self, grid: FilledGrid, supports: Sequence[Support]) -> None:
        self._grid = grid
        self.supports = supports = sorted(supports, key=lambda s: noise_edge(*self._size(s)))
        self.sizes = np.array([self._size(s) for s in supports])
        self.masks = [np.array([grid.presence.mask(s, side) for s in supports]) for side in SIDES]
        self.covers = np.array([self.masks[grid.long][:, s].any(1) for s in grid.spans[grid.long]])
        edges = [self._edge(support) for support in supports]
        self.soft = Rules([soft_rule(edge) for edge in edges])
        self.evb = Rules([evb_rule(m, n) for m, n in self.sizes.tolist()])
        if grid.center:  # outside the published model, the rule allows for the holes
            by_module = zip(self.sizes.tolist(), edges, strict=True)
            rules = [evb_rule(m, n, min(e / noise_edge(m, n), 1) ** 2) for (m, n), e in by_module]
            self.evb = Rules(rules, self._relief())

    def factors(
        self, signal: Signal, rules: Rules
    ) -> tuple[dict[Support, Factors], dict[Support, Penalty]]:
        """Split a signal into its modules, each with the ridge that its scores solve."""
        right, lengths = directions(signal.factors[COLS])
        left, modules, penalties = signal.factors[ROWS] * lengths, {}, {}
        relieved = rules.relief is not None and self._grid.long == ROWS
        for k in np.unique(signal.owner):
            support, inside, (m, n) = self.supports[k], signal.owner == k, self.sizes[k]
            modules[support] = left[inside], right[inside]
            ridge = np.vecdot(left[inside], left[inside]) / signal.weights[inside]
            fullest = int(self._counts(support).max())
            penalties[support] = Penalty(ridge, relieved * m / (m + n), fullest)
        return modules, penalties

    def _size(self, support: Support) -> tuple[int, int]:
        """Return a module's M and N: its observed features, and its samples less the means."""
        center = self._grid.center
        means = len(support.cols) if center is True else center == "global"
        m, n = (self._grid.presence.count(support, side) for side in SIDES)
        return m, max(n - means, 1)

    def _edge(self, support: Support) -> float:
        """Return √M + √N for the fullest column and row, since a hole carries no noise."""
        grid = self._grid
        by_row, by_column = (
            np.max([grid.counts[s][:, grid.spans[s][at]].max(axis=1) for at in support[s]], axis=0)
            for s in SIDES
        )
        by_column = np.minimum(by_column, grid.shapes[:, support.cols, ROWS].max(axis=1))
        return noise_edge(by_column[list(support.rows)].sum(), by_row[list(support.cols)].sum())

    def _counts(self, support: Support) -> Floats:
        """Return the observations that each line of the short side has inside a module."""
        grid = self._grid
        counts = grid.counts[grid.short][list(support[grid.long])].sum(axis=0)
        return np.asarray(counts * grid.presence.mask(support, grid.short))

    def _relief(self) -> Floats | None:
        """Return the share of the shrinkage that a line's holes would cause, though they are empty.

        The share M / (M + N) of EVB's shrinkage answers the uncertainty of the M factors on the
        long side. A sample that lacks a large platform meets only a few of those factors, and
        would otherwise keep little of what its other platforms say about it.
        """
        counts = np.array([self._counts(support) for support in self.supports])
        shares = self.sizes[:, [self._grid.long]] / self.sizes.sum(axis=1, keepdims=True)
        relief = (counts > 0) * lacking(counts, counts.max(axis=1, keepdims=True)) * shares
        return relief if relief.any() else None
