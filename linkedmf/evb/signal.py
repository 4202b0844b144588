"""The modules with both their factors, lifted from the directions on the short side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from linkedmf.core.presence import COLS, ROWS, SIDES, Support
from linkedmf.evb.candidates import Candidates
from linkedmf.evb.components import Components
from linkedmf.linalg.arrays import Array, Floats, Ints, namespace, spans, take_rows, to_host
from linkedmf.linalg.factors import Factors
from linkedmf.linalg.strips import Strip


@dataclass(frozen=True)
class Signal:
    """The components of all modules, in units of the noise.

    `factors[side][set]` is (components that cover the set, size of the set), on the device.
    """

    candidates: Candidates
    factors: list[list[Array]]
    owner: Ints

    @classmethod
    def lift(cls, active: Components, strips: Sequence[Strip], candidates: Candidates) -> "Signal":
        """Regress the data on directions of positive weight, in one pass over it."""
        xp, side = namespace(active.directions), candidates.long
        long = []
        for position, strip in enumerate(strips):
            local = active.select(candidates.covers[side][active.owner, position])
            if not len(local.owner):
                span = candidates.set_spans[side][position]
                long.append(xp.zeros((0, span.stop - span.start), dtype=xp.float64))
                continue
            factor = strip.project(local.filters(strip)[1] * local.weights[:, None])
            if (mask := candidates.long_masks[position]) is not None:
                factor = xp.where(take_rows(mask, local.owner), factor, 0.0)
            long.append(factor)
        short = _by_set(active.directions, active.owner, candidates, candidates.short)
        return cls(candidates, [long, short] if side == ROWS else [short, long], active.owner)

    @classmethod
    def from_modules(cls, modules: Mapping[Support, Factors], candidates: Candidates) -> "Signal":
        """Return the signal of one or more modules."""
        xp = namespace(candidates.short_mask)
        found = {k: modules[s] for k, s in enumerate(candidates.supports) if s in modules}
        owner = np.repeat(list(found), [len(left) for left, _ in found.values()])
        whole = [xp.asarray(np.vstack(side)) for side in zip(*found.values(), strict=True)]
        return cls(candidates, [_by_set(whole[at], owner, candidates, at) for at in SIDES], owner)

    def modules(self) -> dict[Support, Factors]:
        """Return the modules of rank above zero, on the host and over the whole grid."""
        whole = []
        for side, sets in enumerate(self.candidates.set_spans):
            whole.append(np.zeros((len(self.owner), sets[-1].stop)))
            for position, span in enumerate(sets):
                whole[side][self.inside(side, position), span] = to_host(
                    self.factors[side][position]
                )
        return {
            self.candidates.supports[k]: (whole[ROWS][own], whole[COLS][own])
            for k, own in enumerate(spans(np.bincount(self.owner)))
            if own.stop > own.start
        }

    def inside(self, side: int, position: int) -> Ints:
        """List the components that cover a set."""
        return np.flatnonzero(self.candidates.covers[side][self.owner, position])

    def block(self, i: int, j: int) -> tuple[Array, Array]:
        """Return the two factors of a block."""
        _, left, right = np.intersect1d(
            self.inside(ROWS, i), self.inside(COLS, j), return_indices=True
        )
        return take_rows(self.factors[ROWS][i], left), take_rows(self.factors[COLS][j], right)

    def shares(self, side: int) -> tuple[Floats, Floats]:
        """Return each factor's sum of squares, and the (sets, components) shares of it."""
        squares = np.zeros((len(self.factors[side]), len(self.owner)))
        for position, factor in enumerate(self.factors[side]):
            sums = namespace(factor).vecdot(factor, factor)
            squares[position, self.inside(side, position)] = to_host(sums)
        total = np.maximum(squares.sum(axis=0), np.finfo(float).tiny)
        return total, squares / total


def _by_set(whole: Array, owner: Ints, candidates: Candidates, side: int) -> list[Array]:
    return [
        take_rows(whole[:, span], np.flatnonzero(covered[owner]))
        for covered, span in zip(candidates.covers[side].T, candidates.set_spans[side], strict=True)
    ]
