"""The modules on offer, with the sizes and masks that their updates need."""

from collections.abc import Sequence

import numpy as np

from linkedmf.core.presence import SIDES, Support
from linkedmf.evb.shrinkage import evb_rule, noise_edge, soft_rule
from linkedmf.evb.working import WorkingGrid
from linkedmf.linalg.arrays import spans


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
        Each module's shrinkage in the two stages.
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
        self.soft, self.evb = [], []
        for support in supports:
            edge = noise_edge(*grid.fullest(support))
            observed = 1.0 if published else (edge / noise_edge(*sizes[support])) ** 2
            self.soft.append(soft_rule(edge))
            self.evb.append(evb_rule(*sizes[support], min(observed, 1.0)))
        masks = [np.array([presence.mask(s, side) for s in supports]) for side in SIDES]
        self.short_mask = xp.asarray(masks[short].astype(float))
        self.long_masks = [
            None if masks[long][covered, span].all() else xp.asarray(masks[long][:, span])
            for covered, span in zip(self.covers[long].T, self.set_spans[long], strict=True)
        ]
