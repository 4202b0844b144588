"""The modules with both their factors, lifted from the directions on the short side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from linkedmf.core.grid.presence import ROWS, Support
from linkedmf.evb.candidates import Candidates
from linkedmf.evb.components import Components
from linkedmf.linalg.arrays import Array, Floats, Ints, namespace, spans, take_rows, to_host
from linkedmf.linalg.blocks.strips import Strip
from linkedmf.linalg.factors import Factors


@dataclass(frozen=True)
class Signal:
    """The components of all modules, in units of the noise and on the device."""

    candidates: Candidates
    long: list[Array]  # for each strip: (components that cover it, its length)
    short: Array  # (components, short side)
    owner: Ints

    @classmethod
    def lift(cls, active: Components, strips: Sequence[Strip], candidates: Candidates) -> "Signal":
        """Regress the data on directions of positive weight, in one pass over it."""
        xp, long = namespace(active.directions), []
        for position, strip in enumerate(strips):
            local = active.select(candidates.covers[candidates.long][active.owner, position])
            if not len(local.owner):
                span = candidates.set_spans[candidates.long][position]
                long.append(xp.zeros((0, span.stop - span.start), dtype=xp.float64))
                continue
            factor = strip.project(local.filters(strip)[1] * local.weights[:, None])
            if (mask := candidates.long_masks[position]) is not None:
                factor *= xp.astype(take_rows(mask, local.owner), xp.float64)
            long.append(factor)
        return cls(candidates, long, active.directions, active.owner)

    @classmethod
    def from_modules(cls, modules: Mapping[Support, Factors], candidates: Candidates) -> "Signal":
        """Return the signal of one or more modules."""
        xp, side = namespace(candidates.short_mask), candidates.long
        found = {k: modules[s] for k, s in enumerate(candidates.supports) if s in modules}
        owner = np.repeat(list(found), [len(left) for left, _ in found.values()])
        whole = [np.vstack(factors) for factors in zip(*found.values(), strict=True)]
        long = [
            xp.asarray(whole[side][candidates.covers[side][owner, position], span])
            for position, span in enumerate(candidates.set_spans[side])
        ]
        return cls(candidates, long, xp.asarray(whole[candidates.short]), owner)

    def modules(self) -> dict[Support, Factors]:
        """Return the modules of rank above zero, on the host and over the whole grid."""
        side, short = self.candidates.long, to_host(self.short)
        strips = self.candidates.set_spans[side]
        long = np.zeros((len(self.owner), strips[-1].stop))
        for position, span in enumerate(strips):
            long[self.inside(side, position), span] = to_host(self.long[position])
        left, right = (long, short) if side == ROWS else (short, long)
        return {
            self.candidates.supports[k]: (left[own], right[own])
            for k, own in enumerate(spans(np.bincount(self.owner)))
            if own.stop > own.start
        }

    def inside(self, side: int, position: int) -> Ints:
        """List the components that cover a set."""
        return np.flatnonzero(self.candidates.covers[side][self.owner, position])

    def factor(self, side: int, position: int) -> Array:
        """Return those components' factor on the set."""
        if side == self.candidates.long:
            return self.long[position]
        return self._short_rows(position, self.inside(side, position))

    def block(self, i: int, j: int) -> tuple[Array, Array]:
        """Return the two factors of a block. The long one is not copied, so some terms are zero."""
        side = self.candidates.long
        strip, across = (i, j) if side == ROWS else (j, i)
        long, short = self.long[strip], self._short_rows(across, self.inside(side, strip))
        return (long, short) if side == ROWS else (short, long)

    def shares(self, side: int) -> tuple[Floats, Floats]:
        """Return one side's sums of squares by component, and (sets, components) shares of them."""
        xp = namespace(self.short)
        squares = np.zeros((len(self.candidates.set_spans[side]), len(self.owner)))
        for position, sums in enumerate(squares):
            factor = self.factor(side, position)
            sums[self.inside(side, position)] = to_host(xp.vecdot(factor, factor))
        total = np.maximum(squares.sum(axis=0), np.finfo(float).tiny)
        return total, squares / total

    def _short_rows(self, position: int, components: Ints) -> Array:
        span = self.candidates.set_spans[self.candidates.short][position]
        return take_rows(self.short[:, span], components)
