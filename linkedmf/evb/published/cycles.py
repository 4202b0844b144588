"""One cycle over the modules, and the momentum that speeds up a run of them.

Only the short side is held: directions V and weights w. With Σ = Vᵀ diag(w) V, the signal of a
strip Y is Y(I + Σ)⁻¹Σ. So the long side's factors are implied, and a cycle needs only a thin matrix
times YᵀY.
"""

from typing import NamedTuple

import numpy as np

from linkedmf.core.seeds import generator
from linkedmf.evb.published.candidates import Candidates, Rules
from linkedmf.evb.published.grid import FilledGrid, Signal
from linkedmf.linalg.arrays import Bools, Floats, Ints, spans

# A module starts with so many directions. Later it has two spares, and one more for every eight.
FIRST_WIDTH, SPARES, RANK_PER_SPARE = 6, 2, 8
WARM_UP = 8  # spares need so many cycles from their random start to find a weak component
# A spare follows the top of a dense spectrum, where more momentum than this makes it oscillate.
MOST_MOMENTUM, MOST_SPARE_MOMENTUM = 0.95, 0.6
EMPTY = 1e-4  # noise gives a direction about M + N; under this share of that, it is rounding error
LEAST_ROOT = 1e-3  # a direction is divided by the root of its weight, but by no less than this


class Components(NamedTuple):
    """The directions of all modules on the short side.

    For a lone component, w / (1 + w) is the share of its singular value that is kept. A direction
    of weight zero is a spare: it follows what its module would take up next.
    """

    directions: Floats  # (components, short side)
    weights: Floats
    owner: Ints  # each component's module, in rising order

    def select(self, chosen: Bools | Ints) -> "Components":
        """Return some of the components."""
        return Components(self.directions[chosen], self.weights[chosen], self.owner[chosen])

    def filters(self, present: Bools) -> tuple[Floats, Floats]:
        """Return V on the lines that a strip has, and V(I + Σ)⁻¹ by Woodbury's identity."""
        seen = self.directions * present
        system = (seen @ seen.T) * self.weights + np.eye(len(seen))
        return seen, np.linalg.inv(system) @ seen


def cycle(
    grid: FilledGrid, modules: Candidates, current: Components, rules: Rules
) -> tuple[Components, Floats]:
    """Replace each module in turn by the shrunk SVD of the residual plus itself.

    With the residual E = Y(I + Σ)⁻¹ and U = EVᵀ, module k is Uₖ diag(wₖ) Vₖ. Its SVD is taken
    within the span of Uₖ, which is one step of subspace iteration and needs only UᵀU and UᵀE.
    Also returns the singular values before shrinkage.
    """
    vectors, weights, owner = current
    overlap, residual = np.zeros((len(owner), len(owner))), np.zeros_like(vectors)
    for strip, inside in enumerate(modules.covers[:, owner]):
        if inside.any():
            seen, filters = current.select(inside).filters(grid.present[strip])
            products = grid.times_gram(strip, filters) * grid.present[strip]
            overlap[np.ix_(inside, inside)] += (crossed := products @ filters.T)
            residual[inside] += products - (crossed * weights[inside]) @ seen

    kept = old = vectors * weights[:, None]
    if rules.relief is not None:  # shrinkage takes Uₖ Vₖ / |Vₖ|² from a module; give some back
        lengths = np.where(weights > 0, np.vecdot(vectors, vectors), np.inf)
        kept = old + vectors / lengths[:, None] * rules.relief[owner]
    change, right, (squares, shares) = *np.zeros((2, *old.shape)), np.zeros((2, len(owner)))
    floors = EMPTY * modules.sizes.sum(axis=1)
    for k, span in enumerate(spans(np.bincount(owner))):
        target = residual[span] - overlap[span, : span.start] @ change[: span.start]
        target = target * modules.masks[grid.short][k] + overlap[span, span] @ kept[span]
        norms, basis = np.linalg.eigh(overlap[span, span])
        basis /= np.sqrt(np.maximum(norms, floors[k]))  # so that Uₖ @ basis is orthonormal
        target = basis.T @ target
        rising, rotation = np.linalg.eigh(target @ target.T)
        squares[span], rotation = rising[::-1], rotation[:, ::-1]
        right[span], shares[span] = rotation.T @ target, rules.shrinkage[k](squares[span])
        change[span] = basis @ (rotation * shares[span]) @ right[span] - old[span]
    singular = np.sqrt(np.maximum(squares, EMPTY))
    return Components(right / singular[:, None], shares / (1 - shares), owner), singular


def lift(grid: FilledGrid, modules: Candidates, components: Components) -> Signal:
    """Return the signal with both its factors, by a ridge regression of the grid on V."""
    active = components.select(components.weights > 0)
    long = modules.masks[grid.long][active.owner].astype(float)
    for strip, inside in enumerate(modules.covers[:, active.owner]):
        if inside.any():
            filters = active.select(inside).filters(grid.present[strip])[1]
            found = grid.times(strip, filters * active.weights[inside, None])
            long[inside, grid.spans[grid.long][strip]] *= found
    factors = (active.directions, long) if grid.long else (long, active.directions)
    return Signal(factors, active.weights, active.owner)


def momentum(streak: int) -> float:
    """Return Nesterov's share of the last move to repeat, after so many moves that went one way."""
    return min(MOST_MOMENTUM, streak / (streak + 2))


class Cycles:
    """Repeated cycles, with momentum and with room for each module to grow.

    Attributes
    ----------
    parameters
        The modules' degrees of freedom, which is also their squared standard error.
    change
        How far the last cycle moved the modules, as a share of that standard error.
    """

    def __init__(self, grid: FilledGrid, modules: Candidates, max_rank: int | None) -> None:
        self._grid, self._modules, self._max_rank = grid, modules, max_rank
        self._rng, self._room = generator(0), modules.sizes.min(axis=1)
        self.components = self._ahead = self._spares(self._room.clip(max=FIRST_WIDTH))
        self.count, self.parameters, self._doubled = 0, 1, True
        # The singular value of each module's first spare, in the last two cycles.
        self._tops = np.zeros(len(self._room)), np.zeros(len(self._room))
        self.restart()

    def restart(self) -> None:
        """Drop the momentum, because the problem has changed."""
        self._streak, self.change = -1, np.inf

    def may_grow(self, rules: Rules) -> bool:
        """Whether some module has no spare left, or one that is rising toward EVB's threshold.

        A component that passes the soft threshold starts from zero, so it is not waited for.
        """
        if np.count_nonzero(self.components.weights) == self._max_rank:
            return False
        before, now = self._tops
        later = (now + WARM_UP * np.maximum(now - before, 0))[:, None]
        rising = any(rule(d**2).any() for rule, d in zip(rules.shrinkage, later, strict=True))
        return self.count < WARM_UP or self._doubled or (rising and rules is self._modules.evb)

    def rescale(self, factors: Floats) -> None:
        """Follow a change of the units along the short side."""
        self.components, self._ahead = (
            c._replace(directions=c.directions * factors) for c in (self.components, self._ahead)
        )

    def step(self, rules: Rules) -> None:
        """Run one cycle from the extrapolated estimate."""
        old, ahead = self.components, self._ahead
        new, singular = cycle(self._grid, self._modules, ahead, rules)
        if self._max_rank is not None:
            values = singular * new.weights / (1 + new.weights)
            new.weights[np.argsort(-values)[self._max_rank :]] = 0
        self.components, self.count = new, self.count + 1
        starts = np.searchsorted(new.owner, np.arange(len(self._room)))
        self._tops = self._tops[1], np.maximum.reduceat(singular * (new.weights == 0), starts)

        # Moves are those of each module's Σ^½, which do not depend on its signs or its rotation.
        rotation = (new.directions @ old.directions.T) * (new.owner[:, None] == new.owner)
        roots, active = np.sqrt(new.weights)[:, None], new.weights > 0
        move, step = (
            roots * new.directions - (rotation * np.sqrt(c.weights)) @ c.directions
            for c in (old, ahead)
        )
        # A unit of Σ^½ is √(M + N) of signal, which is also the standard error of a component.
        sizes = self._modules.sizes.sum(axis=1)[new.owner]
        self.parameters = max(sizes @ active, sizes.min())
        self.change = float(np.sqrt(np.vecdot(move, move) @ sizes / self.parameters))
        self._streak = self._streak + 1 if np.vecdot(move, step) @ sizes >= 0 else 0

        # The extrapolated Σ has weights up to 1, so that the columns of U are alike in size.
        share, scale = momentum(self._streak), roots.clip(LEAST_ROOT, 1)
        drift = min(share, MOST_SPARE_MOMENTUM) * (new.directions - rotation @ old.directions)
        pushed = (roots * new.directions + share * move) / scale
        vectors = np.where(active[:, None], pushed, new.directions + drift)
        self._ahead = Components(vectors, active * scale[:, 0] ** 2, new.owner)
        self._resize()

    def _resize(self) -> None:
        """Double a module that kept all its directions, and let the others shed theirs slowly."""
        _, weights, owner = self.components
        width, ranks = np.bincount(owner), np.bincount(owner, weights > 0).astype(int)
        wanted = SPARES + ranks + np.where(ranks == width, ranks, ranks // RANK_PER_SPARE)
        wanted = np.minimum(np.maximum(wanted, width - 1 - width // RANK_PER_SPARE), self._room)
        self._doubled = bool(np.any((ranks == width) & (wanted > width)))
        if np.any(wanted != width):
            spares = self._spares(np.maximum(wanted - width, 0))
            order = np.argsort(joined := np.r_[owner, spares.owner], kind="stable")
            place = np.arange(len(order)) - np.searchsorted(joined[order], joined[order])
            kept = order[place < wanted[joined[order]]]
            self.components, self._ahead = (
                Components._make(np.concatenate(pair)[kept] for pair in zip(c, spares, strict=True))
                for c in (self.components, self._ahead)
            )

    def _spares(self, counts: Ints) -> Components:
        """Return so many random directions for each module."""
        owner = np.repeat(np.arange(len(counts)), counts)
        mask = self._modules.masks[self._grid.short][owner]
        draws = self._rng.standard_normal(mask.shape) * mask
        return Components(draws / np.sqrt(mask.sum(axis=1))[:, None], np.zeros(len(owner)), owner)
