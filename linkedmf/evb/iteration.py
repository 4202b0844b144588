"""Repeated cycles, with momentum and with room for each module to grow."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from linkedmf.core.grid.presence import Support
from linkedmf.core.seeds import generator
from linkedmf.evb.candidates import Candidates, Rules
from linkedmf.evb.components import Components
from linkedmf.evb.cycle import cycle
from linkedmf.evb.shrinkage import unshrunk
from linkedmf.linalg.arrays import Array, Bools, Floats, Ints, namespace, take_rows, to_host
from linkedmf.linalg.blocks.strips import Strip
from linkedmf.linalg.factors import Factors, principal_axes

FIRST_WIDTH = 4
# A module carries one spare direction, and one more for so many components.
RANK_PER_SPARE = 8
MOST_MOMENTUM = 0.95
# A spare follows the top of a dense spectrum, and more momentum than this makes it oscillate.
MOST_SPARE_MOMENTUM = 0.6
# A direction is divided by the root of its weight, but by no less than this.
LEAST_ROOT = 1e-3
# A change under this is at rest, even if it is rising.
NO_CHANGE = 1e-4


def momentum(streak: int) -> float:
    """Return Nesterov's share of the last move to repeat, after so many moves that went one way."""
    return min(MOST_MOMENTUM, streak / (streak + 2))


class Iteration:
    """The state of the cycles.

    Attributes
    ----------
    components
        The latest estimate.
    ranks
        Each module's rank in it.
    change
        How far the last cycle moved the modules, as a share of their own standard error.
    unsettled
        Whether the last cycle moved them further than the one before, or filled a module's width.
    """

    def __init__(
        self, strips: Sequence[Strip], candidates: Candidates, seed: int, width: int = FIRST_WIDTH
    ) -> None:
        self._strips, self._candidates = strips, candidates
        self._xp = namespace(candidates.short_mask)
        self._rng = generator(seed)
        self._room = candidates.sizes.min(axis=0)
        self.components = self._ahead = self._spares(np.minimum(self._room, width))
        self.ranks = np.zeros_like(self._room)
        self.cycles = 0
        self.restart()

    @property
    def parameters(self) -> int:
        """The modules' degrees of freedom, which is also their squared standard error."""
        sizes = self._candidates.sizes.sum(axis=0)
        return int(max(self.ranks @ sizes, sizes.min()))

    def restart(self) -> None:
        """Drop the momentum, because the problem has changed."""
        self._streak, self.change, self.unsettled = -1, np.inf, True

    def step(self, rules: Rules) -> None:
        """Run one cycle from the extrapolated estimate."""
        xp, old, ahead = self._xp, self.components, self._ahead
        new = cycle(self._strips, self._candidates, ahead, rules)
        # Moves are those of each module's Σ^½, which do not depend on its signs or rotation.
        same = xp.asarray(new.owner[:, None] == new.owner)
        turn = xp.where(same, new.directions @ old.directions.T, 0.0)
        factor = new.directions * xp.sqrt(new.weights)[:, None]
        move = factor - (turn * xp.sqrt(old.weights)) @ old.directions
        pull = factor - (turn * xp.sqrt(ahead.weights)) @ ahead.directions
        moved, agreement, weights = to_host(
            xp.stack([xp.vecdot(move, move), xp.vecdot(move, pull), new.weights])
        )
        # A unit of Σ^½ is √(M + N) of signal, which is also the standard error of a component.
        sizes = self._candidates.sizes.sum(axis=0)
        self.ranks = np.bincount(new.owner[weights > 0], minlength=len(sizes))
        change = float(np.sqrt(moved @ sizes[new.owner] / self.parameters))
        self.change, self.unsettled = change, change > max(self.change, NO_CHANGE)
        self._streak = 0 if agreement @ sizes[new.owner] < 0 else self._streak + 1
        self.cycles += 1

        share = momentum(self._streak)
        drift = min(share, MOST_SPARE_MOMENTUM) * (new.directions - turn @ old.directions)
        self.components = new
        self._ahead = self._balanced(new, factor + share * move, new.directions + drift)
        self._resize()

    def rescale(self, factors: Floats) -> None:
        """Follow a change of the units along the short side."""
        row = self._xp.asarray(factors)
        self.components, self._ahead = (
            replace(state, directions=state.directions * row)
            for state in (self.components, self._ahead)
        )

    def replace(self, modules: Mapping[Support, Factors | None]) -> None:
        """Give some modules other factors, or none."""
        xp, candidates = self._xp, self._candidates
        changed = np.array([support in modules for support in candidates.supports])
        new = self.components.select(~changed[self.components.owner])
        for k in np.flatnonzero(changed):
            if factors := modules[candidates.supports[k]]:
                long, short = principal_axes(factors[candidates.long], factors[candidates.short])
                values, (m, n) = np.linalg.norm(long, axis=1), candidates.sizes[:, k]
                weights = values * unshrunk(values, m, n) / (m + n)  # EVB takes off about (M + N)/d
                new = new.joined(
                    Components(xp.asarray(short), xp.asarray(weights), np.full(len(short), k))
                )
        self.components = new = new.joined(self._spares(changed.astype(int)))
        factor = new.directions * xp.sqrt(new.weights)[:, None]
        self._ahead = self._balanced(new, factor, new.directions)
        self.restart()

    def _balanced(self, state: Components, factor: Array, spares: Array) -> Components:
        """Return Σ = factorᵀ factor with weights up to 1, so that U's columns are alike in size."""
        xp = self._xp
        active = state.weights > 0
        root = xp.minimum(xp.maximum(xp.sqrt(state.weights), LEAST_ROOT), 1.0)
        directions = xp.where(active[:, None], factor / root[:, None], spares)
        return Components(directions, xp.where(active, root * root, 0.0), state.owner)

    def _resize(self) -> None:
        """Double a module that kept all its directions, and let the others shed theirs slowly."""
        owner, ranks = self.components.owner, self.ranks
        width = np.bincount(owner)
        wanted = np.where(ranks == width, 2 * ranks + 1, ranks + 1 + ranks // RANK_PER_SPARE)
        wanted = np.minimum(np.maximum(wanted, width - 1 - width // RANK_PER_SPARE), self._room)
        self.unsettled |= bool(np.any((ranks == width) & (wanted > width)))
        if np.any(wanted != width):
            kept: Bools = np.arange(len(owner)) - np.searchsorted(owner, owner) < wanted[owner]
            spares = self._spares(np.maximum(wanted - width, 0))
            self.components = self.components.select(kept).joined(spares)
            self._ahead = self._ahead.select(kept).joined(spares)

    def _spares(self, counts: Ints) -> Components:
        xp, candidates = self._xp, self._candidates
        owner = np.repeat(np.arange(len(counts)), counts)
        draws = self._rng.standard_normal((len(owner), len(candidates.order)))[:, candidates.order]
        draws /= np.sqrt(candidates.sizes[candidates.short, owner, None])
        directions = xp.asarray(draws) * take_rows(candidates.short_mask, owner)
        return Components(directions, xp.zeros(len(owner), dtype=xp.float64), owner)
