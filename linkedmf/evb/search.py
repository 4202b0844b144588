"""The search for modules: which sets does each component cover?

This is variational Bayes on the factors of the whole grid, with a prior variance for each set and
component. A variance that the data does not call for falls to a floor. Components with the same
sets are then one module.
"""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from linkedmf.core.grid.layouts import observable
from linkedmf.core.grid.presence import COLS, ROWS, SIDES, Support, connected_groups, in_line
from linkedmf.evb.evidence import Evidence, Leftovers
from linkedmf.evb.rotation import sparsest
from linkedmf.evb.working import WorkingGrid
from linkedmf.linalg.arrays import Bools, Floats
from linkedmf.linalg.factors import Factors, principal_axes

logger = logging.getLogger(__name__)

# The floor, as a share of the variance that noise gives a factor. While it is high, a set that is
# switched off still shows the mix of components which way to turn.
FLOORS = (1.0, 1.0, 0.3, 0.1, 0.01)
MORE_SWEEPS, MOST_ROUNDS = 4, 4
# A set of n is covered if its factors' mean square passes that of noise by the factor
# (1 + MARGIN / √n)², which chance seldom does, and by LEAST_RATIO, which leaks do not.
MARGIN, LEAST_RATIO = 3.0, 1.3
# A block links its sets if it bears out this share of a component, by so many standard errors.
LEAST_BORNE, LINK_ERRORS = 0.5, 4.0


def search(
    grid: WorkingGrid, start: Mapping[Support, Factors], rng: np.random.Generator, *, mixed: bool
) -> dict[Support, Factors]:
    """Return the modules of a grid, from a first guess whose components may be `mixed`."""
    empty = [np.zeros((0, sum(side))) for side in grid.presence.sizes]
    left, right = map(
        np.vstack, zip(empty, *(principal_axes(*own) for own in start.values()), strict=True)
    )
    evidence = Evidence(grid, (left, right))
    state = _Posterior(evidence)
    leftovers = Leftovers(evidence, rng)
    found = dict[Support, Factors]()
    new = (left, right) if start else leftovers.find((left, right))
    for number in range(1, MOST_ROUNDS + 1):
        if not len(new[ROWS]):
            break
        state.add(new)
        state.settle(FLOORS if mixed and number == 1 else FLOORS[::2])
        known, found = found, state.modules()
        logger.info("Searching: round %d, %d modules", number, len(found))
        if found.keys() <= known.keys():  # the cycles will find any more that lie on these sets
            break
        new = leftovers.find(state.signal)
    return found


class _Posterior:
    """For each side: the factors' means, each set's second moments, and the covered sets."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._sizes = [np.array(sizes, float) for sizes in evidence.grid.presence.sizes]
        self.factors = [np.zeros((0, int(sizes.sum()))) for sizes in self._sizes]
        self._doubts = [np.zeros((len(sizes), 0, 0)) for sizes in self._sizes]
        self.covers: list[Bools] = [np.zeros((len(sizes), 0), bool) for sizes in self._sizes]

    def add(self, new: Factors) -> None:
        """Take in more components."""
        more = len(new[ROWS])
        lengths = np.sqrt(np.linalg.norm(new[ROWS], axis=1) / np.linalg.norm(new[COLS], axis=1))[
            :, None
        ]
        for side, own in enumerate((new[ROWS] / lengths, new[COLS] * lengths)):
            self.factors[side] = np.vstack([self.factors[side], own])
            self._doubts[side] = np.pad(self._doubts[side], ((0, 0), (0, more), (0, more)))
            self.covers[side] = np.pad(self.covers[side], ((0, 0), (0, more)))

    @property
    def signal(self) -> Factors:
        """The factors' means."""
        return self.factors[ROWS], self.factors[COLS]

    def settle(self, floors: Sequence[float]) -> None:
        """Sweep at each floor, and then at the last until the covered sets stay the same."""
        before = np.zeros(0, bool)
        for done, floor in enumerate([*floors, *[floors[-1]] * MORE_SWEEPS], 1):
            self._evidence.refill(self.signal)
            self._sweep(floor)
            if floor < floors[0]:
                self._split()
            now = np.vstack(self.covers)
            if not now.size or (done >= len(floors) and np.array_equal(now, before)):
                break
            before = now

    def _sweep(self, floor: float) -> None:
        """Update each side, drop the components that cover nothing, and unmix the others."""
        for side in (COLS, ROWS):
            self._update(side, floor)
            kept = np.flatnonzero(self.covers[side].any(axis=0))
            self.factors = [own[kept] for own in self.factors]
            self._doubts = [own[:, kept][:, :, kept] for own in self._doubts]
            self.covers = [own[:, kept] for own in self.covers]
            if not len(kept):
                return
        mix = sparsest([self._moments(side) for side in SIDES], self._sizes)
        for side, turn in enumerate((np.linalg.inv(mix).T, mix)):
            self.factors[side], self._doubts[side] = (
                turn @ self.factors[side],
                turn @ self._doubts[side] @ turn.T,
            )

    def _split(self) -> None:
        """Part the components that are two, and pass for one because a block is missing.

        Such a component is huge in that block, and as near zero as it can be in the opposite one.
        """
        evidence, (left, right) = self._evidence, self.factors
        if evidence.shares.all() or not len(left):
            return
        energies, gaps = np.zeros((2, len(left), *evidence.shares.shape))
        for i, j in evidence.blocks:
            own, other = left[:, evidence.spans[ROWS][i]], right[:, evidence.spans[COLS][j]]
            energies[:, i, j] = (
                evidence.shares[i, j] * np.vecdot(own, own) * np.vecdot(other, other)
            )
            gaps[:, i, j] = np.vecdot(evidence.times(own, (i, j), COLS, (left, right)), other)
        borne = energies + gaps
        links = (borne > LEAST_BORNE * energies) & (borne > LINK_ERRORS * np.sqrt(energies))
        links &= self.covers[ROWS].T[:, :, None] & self.covers[COLS].T[:, None, :]
        for k, own in enumerate(links):
            blocks = [(i, j) for i, j in np.argwhere(own).tolist()]
            for group in connected_groups(blocks, in_line)[1:]:
                inside = [
                    np.isin(np.arange(len(n)), sets)
                    for n, sets in zip(self._sizes, zip(*group, strict=True), strict=True)
                ]
                marks = [
                    np.repeat(sets, n.astype(int))
                    for sets, n in zip(inside, self._sizes, strict=True)
                ]
                self.add((left[k] * marks[ROWS][None], right[k] * marks[COLS][None]))
                for side in SIDES:
                    self.factors[side][k, marks[side]] = 0
                    self.covers[side][:, -1] = inside[side]
                    self.covers[side][inside[side], k] = False

    def modules(self) -> dict[Support, Factors]:
        """Group the components by the sets that they cover, as far as the data links those."""
        presence, members = self._evidence.grid.presence, defaultdict(list)
        for k in range(len(self.factors[ROWS])):
            covered = Support.of(*(np.flatnonzero(own[:, k]).tolist() for own in self.covers))
            for support in observable([covered], presence):
                members[support].append(k)
        return {
            s: (
                self.factors[ROWS][ks] * presence.mask(s, ROWS),
                self.factors[COLS][ks] * presence.mask(s, COLS),
            )
            for s, ks in members.items()
        }

    def _moments(self, side: int) -> Floats:
        parts = (self.factors[side][:, span] for span in self._evidence.spans[side])
        return np.asarray(
            [own @ own.T for own in parts] + self._sizes[side][:, None, None] * self._doubts[side]
        )

    def _update(self, side: int, floor: float) -> None:
        """Update a side's prior variances by their marginal likelihood, and then its posterior."""
        evidence, sizes, places = self._evidence, self._sizes[side], self._evidence.spans[side]
        pulls, eye = np.zeros_like(self.factors[side]), np.eye(len(self.factors[side]))
        for at in evidence.blocks:
            other = self.factors[1 - side][:, evidence.spans[1 - side][at[1 - side]]]
            pulls[:, places[at[side]]] += evidence.times(other, at, side)
        grams = np.tensordot(evidence.shares, self._moments(1 - side), (1 - side, 0))
        least = floor / np.diagonal(grams, axis1=1, axis2=2).max(axis=0)
        priors = np.maximum(
            np.diagonal(self._moments(side), axis1=1, axis2=2) / sizes[:, None], least
        )

        doubts = np.linalg.inv(grams + eye / priors[:, None])
        own = np.diagonal(doubts, axis1=1, axis2=2)
        squares = np.array(
            [np.mean((d @ pulls[:, at]) ** 2, axis=1) for d, at in zip(doubts, places, strict=True)]
        )
        # What the data says of each component once the others have had their part (Tipping's s).
        precisions = np.maximum(1 / own - 1 / priors, 1e-9 / priors)
        ratios = squares / own**2 / precisions
        limits = np.maximum((1 + MARGIN / np.sqrt(sizes)) ** 2, LEAST_RATIO)
        self.covers[side] = covers = ratios > limits[:, None]
        priors = np.maximum(covers * (ratios - 1) / precisions, least)

        self._doubts[side] = doubts = np.linalg.inv(grams + eye / priors[:, None])
        self.factors[side] = np.hstack(
            [d @ pulls[:, at] for d, at in zip(doubts, places, strict=True)]
        )
