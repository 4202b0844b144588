"""The grid as the search sees it, and the components that its residual still holds."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np

from linkedmf.core.grid.layouts import observable
from linkedmf.core.grid.presence import COLS, ROWS, SIDES, Position, Support
from linkedmf.evb.shrinkage import evb_threshold
from linkedmf.evb.working import WorkingGrid
from linkedmf.linalg.arrays import Floats, spans, to_host
from linkedmf.linalg.factors import Factors, directions, whitener

WIDTH, STEPS = 4, 6  # of the subspace iteration, which each call takes further
# Two finds whose loadings, or scores, have this cosine are pieces of one component.
ALIKE = 0.3


class Evidence:
    """Each block as p · S + E, where S is the signal in its holes and E the residual.

    If a share p of a block is observed, that tells as much about any nearby signal as a complete
    block of precision p. The filled block itself would only repeat S.

    Attributes
    ----------
    shares
        Row sets × column sets: p.
    spans
        For each side, where its sets lie.
    """

    def __init__(self, grid: WorkingGrid, fill: Factors) -> None:
        self.grid, self._fill = grid, fill
        self.spans = [spans(side) for side in grid.presence.sizes]
        counts = np.array([np.sum(r.counts * (r.dof > 0), axis=1) for r in grid.row_sets])
        self.shares: Floats = counts / np.outer(
            grid.presence.sizes[ROWS], grid.presence.sizes[COLS]
        )
        self.blocks: list[Position] = [
            (int(i), int(j)) for i, j in np.argwhere(grid.presence.blocks)
        ]

    def refill(self, signal: Factors) -> None:
        """Put another signal in the holes. Where a whole row or column lacks, S is all there is."""
        if self.grid.has_holes:
            self._fill = signal[ROWS].copy(), signal[COLS].copy()
            (left, right), (rows, cols) = map(self.grid.xp.asarray, self._fill), self.spans
            self.grid.refill(lambda i, j: (left[:, rows[i]], right[:, cols[j]]), 0.0)

    def times(self, thin: Floats, at: Position, side: int, less: Factors | None = None) -> Floats:
        """Multiply a block, `less` a signal, by vectors on the other side than `side`."""
        block, share = self.grid.row_sets[at[ROWS]].blocks[at[COLS]], self.shares[at]
        assert block is not None
        found = to_host(block.times(self.grid.xp.asarray(thin), transpose=side == ROWS))
        own, other = self.spans[side][at[side]], self.spans[1 - side][at[1 - side]]
        for weight, factors in ((1 - share, self._fill), (share, less)):
            if weight and factors:
                found = (
                    found - weight * (thin @ factors[1 - side][:, other].T) @ factors[side][:, own]
                )
        return found


class Leftovers:
    """Looks in each block, each set and the whole grid: a small module may show only in its own."""

    def __init__(self, evidence: Evidence, rng: np.random.Generator) -> None:
        presence = evidence.grid.presence
        rows, cols = (
            [tuple(range(len(sizes))), *zip(range(len(sizes)))] for sizes in presence.sizes
        )
        self._evidence = evidence
        self._supports = observable([Support(a, b) for a in rows for b in cols], presence)
        self._inside: dict[tuple[int, int], list[int]] = defaultdict(list)
        for k, support in enumerate(self._supports):
            for at in product(support.rows, support.cols):
                self._inside[at].append(k)
        self._rights = [
            self._split(rng.standard_normal((WIDTH, self._size(s, COLS))), s, COLS)
            for s in self._supports
        ]

    def find(self, signal: Factors) -> Factors:
        """Return the residual's components that pass EVB's threshold, each once."""
        grid, found = self._evidence.grid, []
        for _ in range(STEPS):
            products = self._step(self._rights, ROWS, signal)
            lefts = [
                self._split(_orthonormal(own), s, ROWS)
                for own, s in zip(products, self._supports, strict=True)
            ]
            rights = self._step(lefts, COLS, signal)
            self._rights = [
                self._split(own, s, COLS) for own, s in zip(rights, self._supports, strict=True)
            ]
        for support, left, right in zip(self._supports, lefts, rights, strict=True):
            squares, turn = np.linalg.eigh(right @ right.T)
            ratios = squares / evb_threshold(*np.maximum(grid.fullest(support), 1).tolist())
            share = self._evidence.shares[np.ix_(*support)].mean()
            for ratio, mix in zip(ratios[ratios > 1], turn.T[ratios > 1], strict=True):
                pair = mix @ np.hstack(list(left.values())), mix @ right / share
                found.append((ratio, *(self._spread(pair[side], support, side) for side in SIDES)))
        return _distinct([pair for _, *pair in sorted(found, key=lambda own: -own[0])], signal)

    def _step(
        self, others: Sequence[dict[int, Floats]], side: int, signal: Factors
    ) -> list[Floats]:
        """Multiply each support's residual by its vectors, in one pass."""
        sizes = self._evidence.grid.presence.sizes[side]
        sums = [{at: np.zeros((WIDTH, sizes[at])) for at in s[side]} for s in self._supports]
        for at in self._evidence.blocks:
            inside = self._inside[at]
            thin = np.vstack([others[k][at[1 - side]] for k in inside])
            for k, own in zip(
                inside,
                np.split(self._evidence.times(thin, at, side, signal), len(inside)),
                strict=True,
            ):
                sums[k][at[side]] += own
        return [np.hstack(list(own.values())) for own in sums]

    def _size(self, support: Support, side: int) -> int:
        return sum(self._evidence.grid.presence.sizes[side][at] for at in support[side])

    def _split(self, vectors: Floats, support: Support, side: int) -> dict[int, Floats]:
        places = spans(self._evidence.grid.presence.sizes[side][at] for at in support[side])
        return {at: vectors[..., place] for at, place in zip(support[side], places, strict=True)}

    def _spread(self, vector: Floats, support: Support, side: int) -> Floats:
        whole = np.zeros(self._evidence.spans[side][-1].stop)
        for at, part in self._split(vector, support, side).items():
            whole[self._evidence.spans[side][at]] = part
        return whole


def _orthonormal(rows: Floats) -> Floats:
    """Return orthonormal rows with the same span, and zeros for any that are left over."""
    basis = whitener(rows) @ rows
    return np.pad(basis, ((len(rows) - len(basis), 0), (0, 0)))


def _distinct(found: Sequence[Sequence[Floats]], like: Factors) -> Factors:
    left, right = (
        np.reshape([pair[side] for pair in found], (-1, like[side].shape[1])) for side in SIDES
    )
    units, kept = [directions(side)[0] for side in (left, right)], list[int]()
    for k in range(len(found)):
        if all(np.abs(side[kept] @ side[k]).max(initial=0) < ALIKE for side in units):
            kept.append(k)
    return left[kept], right[kept]
