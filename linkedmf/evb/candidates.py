"""The modules on offer, with the sizes and masks that their updates need."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linkedmf.core.grid.presence import SIDES, Support
from linkedmf.core.result.projection import lacking
from linkedmf.evb.shrinkage import Shrinkage, evb_rule, noise_edge, soft_rule
from linkedmf.evb.working import WorkingGrid
from linkedmf.linalg.arrays import Array, spans


class Rules(NamedTuple):
    """How a stage shrinks each module."""

    shrinkage: list[Shrinkage]
    # (modules, short side): the share of the shrinkage from which a column is relieved.
    relief: Array | None = None


class Candidates:
    """Candidate modules in the order of their updates: the smallest first.

    Attributes
    ----------
    long, short
        The grid's long side and its short side.
    set_spans
        For each side, where its sets lie.
    covers
        For each side, (modules, sets): true where a module covers a set.
    sizes
        (sides, modules): each module's degrees of freedom, M and N in the formulas.
    soft, evb
        The rules of the two stages.
    short_mask
        (modules, short side), on the device: 1 where a module has an observation, else 0.
    long_masks
        The same for each strip, or None where its modules have observations all along it.
    order
        A ranking of the short side that follows the data through any shuffle or change of units.
    """

    def __init__(self, supports: Sequence[Support], grid: WorkingGrid, *, published: bool) -> None:
        presence, xp = grid.presence, grid.xp
        self.long, self.short = long, short = grid.long, 1 - grid.long
        # Ties are broken by the data and not by position, so that its order never matters.
        # Sums of squares would tie again on standardised data; sums of cubes do not.
        cubes = np.array([strip.cubes() for strip in grid.strips])
        self.order = np.argsort(np.argsort(cubes.sum(axis=0)))
        sizes = {support: grid.degrees_of_freedom(support) for support in supports}
        self.supports = supports = sorted(
            supports,
            key=lambda s: (
                noise_edge(*sizes[s]),
                np.sum(cubes[list(s[long])] @ presence.mask(s, short)),
            ),
        )
        self.sizes = np.array([sizes[s] for s in supports]).T
        self.set_spans = [spans(side) for side in presence.sizes]
        self.covers = [
            np.array([[at in s[side] for at in range(len(sets))] for s in supports])
            for side, sets in enumerate(self.set_spans)
        ]
        masks = [np.array([presence.mask(s, side) for s in supports]) for side in SIDES]
        self.short_mask = xp.asarray(masks[short].astype(float))
        self.long_masks = [
            None if masks[long][covered, span].all() else xp.asarray(masks[long][:, span])
            for covered, span in zip(self.covers[long].T, self.set_spans[long], strict=True)
        ]
        edges = [noise_edge(*grid.fullest(support)) for support in supports]
        self.soft = Rules([soft_rule(edge) for edge in edges])
        self.evb = Rules([evb_rule(*sizes[support]) for support in supports])
        if not published:
            self.evb = Rules(
                [
                    evb_rule(*sizes[s], min(edge / noise_edge(*sizes[s]), 1) ** 2)
                    for s, edge in zip(supports, edges, strict=True)
                ],
                self._relief(grid),
            )

    def _relief(self, grid: WorkingGrid) -> Array | None:
        """Find the shrinkage that a column's holes would cause, though they say nothing.

        Of EVB's shrinkage, M / (M + N) answers the uncertainty of the M factors on the long side.
        A sample that lacks a large platform meets only a few of those factors, and would otherwise
        keep little of what its other platforms say about it.
        """
        counts = np.array([grid.short_counts(support) for support in self.supports])
        short = (counts > 0) * lacking(counts, counts.max(axis=1, keepdims=True))
        relief = short * (self.sizes[self.long] / self.sizes.sum(axis=0))[:, None]
        return grid.xp.asarray(relief) if relief.any() else None
