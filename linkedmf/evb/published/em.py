"""Cycles on the grid as it stands, and between them passes that update its fill and its noise."""

import logging

import numpy as np

from linkedmf.core.result.solution import Convergence, ShrinkageRule, SolverOptions
from linkedmf.evb.published.candidates import Candidates, Rules
from linkedmf.evb.published.cycles import Cycles, lift, momentum
from linkedmf.evb.published.grid import FilledGrid, Signal
from linkedmf.evb.published.noise import BlockNoise
from linkedmf.linalg.arrays import Floats

logger = logging.getLogger(__name__)

# Cycles between passes over the data: enough to pay for one, and too few to chase a stale fill.
FEWEST_CYCLES, MOST_CYCLES = 4, 20
# A pass stands for several cycles, so it may move the fill by this multiple of `tol`.
FILL_TOL = 2.0
# A log noise sd is not changed by less than this multiple of `tol`, nor by less than this step.
NOISE_TOL, LEAST_NOISE_STEP = 0.25, 0.002
MOST_NOISE_UPDATES = 50  # a component at its threshold can enter and leave with the noise for ever
# Error in the fill would pass for structure under a much lower noise. So the noise does not fall
# while a pass moves the fill by so many standard errors.
MOST_FILL_ERROR = 2.0
# The fill gains momentum while the ratio of its last two moves is in this range.
STEADY = (0.45, 1.4)


class EM:
    """The modules, the fill and the noise, each updated given the others."""

    def __init__(
        self, grid: FilledGrid, noise: BlockNoise, modules: Candidates, options: SolverOptions
    ) -> None:
        self._grid, self._noise, self._modules, self._options = grid, noise, modules, options
        self._cycles = Cycles(grid, modules, options.max_rank)

    @property
    def rank(self) -> int:
        """The total rank of the modules."""
        return int(np.count_nonzero(self._cycles.components.weights))

    def signal(self) -> Signal:
        """Return the modules as they stand."""
        return lift(self._grid, self._modules, self._cycles.components)

    def run(self, rules: Rules, tol: float, budget: float = 1.0) -> Convergence:
        """Cycle until the modules move by under `tol` of their standard error.

        The run takes at most the share `budget` of the cycles that `max_cycles` still allows.
        """
        cycles, needs_passes = self._cycles, self._grid.moves or not self._noise.fixed
        last = cycles.count + int(budget * (self._options.max_cycles - cycles.count))
        cycles.restart()
        self._set_noise(self._noise.levels())
        converged, streak, updates, moved = False, 0, 0, np.inf
        while cycles.count < last and not converged:
            most = min(last - cycles.count, MOST_CYCLES if needs_passes else last)
            converged = self._cycle(rules, tol, most, moved if needs_passes else 0.0)
            if not needs_passes:
                continue
            before, moved = moved, self._refill(rules, momentum(streak))
            streak = streak + 1 if STEADY[0] * before < moved < STEADY[1] * before else 0
            converged &= moved < FILL_TOL * tol
            levels, now = self._noise.levels(), self._grid.noise_sd
            gap = np.abs(np.log(levels / now)).max()
            if updates < MOST_NOISE_UPDATES and gap > max(NOISE_TOL * tol, LEAST_NOISE_STEP):
                self._set_noise(np.maximum(levels, min(moved / MOST_FILL_ERROR, 1) * now))
                converged, updates = False, updates + 1
        return Convergence(converged, cycles.count, cycles.change)

    def _cycle(self, rules: Rules, tol: float, most: int, drift: float) -> bool:
        """Run at most so many cycles. Returns whether the modules came to rest.

        There is no gain in moving them by less than the `drift` that the last pass caused.
        """
        cycles = self._cycles
        for done in range(1, most + 1):
            before = cycles.change
            cycles.step(rules)
            name = "Soft thresholding" if rules is self._modules.soft else "EVB shrinkage"
            logger.info(
                "%s: cycle %d, rank %d, change %.3g", name, cycles.count, self.rank, cycles.change
            )
            slowing = cycles.change <= max(before, tol / MOST_CYCLES)
            if cycles.change < tol and slowing and not cycles.may_grow(rules):
                return True
            if done >= FEWEST_CYCLES and cycles.change < drift:
                break
        return False

    def _refill(self, rules: Rules, push: float) -> float:
        """Update the fill and the estimates of the noise. Returns how far the fill moved."""
        components = self._cycles.components
        if rules is self._modules.soft and self._options.shrinkage is not ShrinkageRule.SOFT:
            # Soft thresholding leaves 1 − λ/d of a component, and the rest would pass for noise.
            # These weights leave 1 − λ²/d², which is near EVB and still starts from zero.
            components = components._replace(weights=components.weights * (components.weights + 2))
        signal = lift(self._grid, self._modules, components)
        squares, moved = self._grid.refill(signal, push)
        self._noise.update(squares, signal, self._modules)
        return float(np.sqrt(moved / self._cycles.parameters))

    def _set_noise(self, noise_sd: Floats) -> None:
        grid = self._grid
        ratios = np.exp(np.log(grid.noise_sd / noise_sd).mean(axis=grid.long))
        self._cycles.rescale(np.repeat(ratios, grid.presence.sizes[grid.short]))
        grid.noise_sd = noise_sd
