"""New components, from the leading singular vectors of the residual.

Each region follows those vectors by subspace iteration, with one step in each cycle's passes. A
small module may show only in its own block, so every block is a region, beside the whole row set.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from linkedmf.core.seeds import CELLWISE, generator
from linkedmf.evb.shrinkage import evb_gain, evb_shrunk
from linkedmf.evb.variational.posterior import RULED_OUT
from linkedmf.evb.variational.row_set import RowSet
from linkedmf.evb.variational.state import State
from linkedmf.linalg.arrays import Floats, spans
from linkedmf.linalg.factors import gram_axes

# The vectors that a largest region follows, and those that a block inside one follows.
WIDE, NARROW = 48, 3
# A region whose largest value is this far under its threshold halves its vectors, down to a few.
FAR_UNDER, FEW = 1.1, 8
# A singular value is still on its way up if so many more steps like its last would make it count.
STEPS_AHEAD = 4


class Region:
    """Some column sets, and the leading singular vectors of their residual.

    A component that is found here may later spread to the column sets of `ceiling`.
    """

    def __init__(self, data: RowSet, sets: Sequence[int], ceiling: Sequence[int]) -> None:
        self.places = dict(zip(sets, spans(data.widths[j] for j in sets), strict=True))
        self.ceiling, dof = ceiling, data.dof[list(sets)]
        # Only observations carry noise, so the fullest column and the fullest row set its edge.
        fullest = (data.sample_shares[j].max() * np.count_nonzero(data.dof[j]) for j in sets)
        self.m, self.n = data.weight * max(fullest), dof.sum(axis=0).max()
        self.share = dof.sum() / np.count_nonzero(dof.any(axis=0)) / self.n
        self.width = int(min(WIDE if sets == ceiling else NARROW, self.n, len(data.sd)))
        self.left = np.zeros((len(data.sd), 0), data.dtype)
        self.right = np.zeros((sum(data.widths[j] for j in sets), 0), data.dtype)
        self.squares, self.rising = np.zeros(0), True
        self.widest, self.near = self.width, True

    def solve(self, products: Floats, weight: float) -> Floats:
        """Take the singular values from Eᵀ @ left. Returns what makes `left` their left vectors."""
        rounding = 100 * float(np.finfo(self.left.dtype).eps)
        lengths, axes = gram_axes(np.asarray(self.left.T @ self.left, float), rounding)
        basis, precise = axes / np.sqrt(lengths), np.asarray(products, float)
        squares, rotation = gram_axes(basis.T @ (precise.T @ precise) @ basis)
        del precise  # on a wide grid it is as large as the data
        self.right = products @ (basis @ rotation / np.sqrt(squares)).astype(products.dtype)
        last, now = self.squares.max(initial=0), weight * squares.max(initial=0)
        ahead = np.array([now + STEPS_AHEAD * max(now - last, 0), FAR_UNDER * now])
        self.rising, self.near = evb_gain(ahead, self.m, self.n) > 0
        self.squares = weight * squares
        return basis @ rotation


class Search:
    """The regions of a row set, and the vectors that they add to the two passes of a cycle."""

    def __init__(self, state: State, allowed: Sequence[tuple[int, ...]]) -> None:
        self._data = data = state.data
        largest = [a for a in allowed if not any(set(a) < set(b) for b in allowed)]
        ceilings: dict[tuple[int, ...], tuple[int, ...]]
        ceilings = {(j,): sets for sets in largest for j in sets if (j,) in allowed}
        ceilings |= {sets: sets for sets in largest}
        self.regions = [Region(data, *pair) for pair in ceilings.items()]
        self._inside = [[r for r in self.regions if j in r.places] for j in range(len(data.widths))]
        # Starting vectors follow the samples' sums, and so go with them through any shuffle.
        sums = state.column_pass([np.ones((len(data.sd), 1), data.dtype)] * len(data.widths))
        self._ranks = np.argsort(np.argsort(np.concatenate(sums)[:, 0]))
        self._rng = generator(0, CELLWISE)

    def right_vectors(self) -> list[Floats]:
        """Return the vectors for a row pass, by column set. Regions that lack some get new ones."""
        data, places = self._data, spans(self._data.widths)
        for region in self.regions:
            fewer = region.widest if region.near else max(region.width // 2, FEW)
            region.width = min(fewer, region.widest)
        wanted = max([0, *(r.width - r.right.shape[1] for r in self.regions)])
        draws = self._rng.standard_normal((len(self._ranks), wanted), np.float32)[self._ranks]
        for region in self.regions:
            new = np.vstack([draws[places[j]] for j in region.places])
            both = np.hstack([region.right, new / len(new) ** 0.5], dtype=data.dtype)
            region.right = both[:, : region.width]
        return [
            np.hstack(
                [np.zeros((width, 0), data.dtype), *(r.right[r.places[j]] for r in self._inside[j])]
            )
            for j, width in enumerate(data.widths)
        ]

    def left_vectors(self, products: Mapping[int, Floats]) -> list[list[Floats]]:
        """Take the row pass's products. Returns each column set's vectors for a column pass."""
        for region in self.regions:
            region.left = reduce(
                add, (products[j][:, self._columns(region, j)] for j in region.places)
            )
        return [[region.left for region in regions] for regions in self._inside]

    def with_new_components(self, state: State, products: Sequence[Floats], room: int) -> State:
        """Add the components that would lower the free energy, from regions that do not overlap."""
        found = []
        for region in self.regions:
            parts = [products[j][:, self._columns(region, j)] for j in region.places]
            basis = region.solve(np.vstack(parts), self._data.weight)
            found.append((evb_gain(region.squares, region.m, region.n).clip(0), region, basis))
        taken: set[int] = set()
        for gains, region, basis in sorted(found, key=lambda each: -each[0].sum()):
            count = min(int(np.count_nonzero(gains)), room - state.rank)
            if count > 0 and taken.isdisjoint(region.places):
                taken.update(region.places)
                state = self._extended(state, region, basis[:, :count])
                region.right, region.squares = region.right[:, count:], region.squares[count:]
        return state

    def _columns(self, region: Region, j: int) -> slice:
        return spans(r.width for r in self._inside[j])[self._inside[j].index(region)]

    def _extended(self, state: State, region: Region, basis: Floats) -> State:
        data, count, root = self._data, basis.shape[1], len(region.right) ** 0.5
        strengths = evb_shrunk(region.squares[:count], region.m, region.n)
        strengths /= region.share * data.weight**0.5 * root
        loadings = region.left @ (basis * strengths).astype(data.dtype)
        scores = [np.zeros((width, count)) for width in data.widths]
        for j, place in region.places.items():
            scores[j] = root * region.right[place, :count]
        allowed = np.isin(np.arange(len(scores)), region.ceiling)[:, None].repeat(count, axis=1)
        variances = strengths[None] ** 2 / data.features
        return replace(
            state,
            loadings=state.loadings.extended([loadings], variances, variances > 0),
            scores=state.scores.extended(scores, np.where(allowed, 1, RULED_OUT), allowed),
        )
