"""EV-BIDIFAC on a working grid: the convex start, the EVB cycles, and the passes between them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from linkedmf.core.decomposition import Convergence
from linkedmf.core.presence import Support
from linkedmf.evb.candidates import Candidates
from linkedmf.evb.iteration import Iteration, momentum
from linkedmf.evb.noise import NoiseKind, NoiseModel
from linkedmf.evb.regroup import regroup
from linkedmf.evb.signal import Signal
from linkedmf.evb.working import WorkingGrid
from linkedmf.linalg.arrays import Floats, to_host
from linkedmf.linalg.factors import Factors

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stage:
    """A run of cycles, and what ends it. Changes are shares of the modules' standard error."""

    name: str
    soft: bool
    change: float  # of the modules in one cycle
    fill: float  # of the filled values in one pass
    noise: float  # of the log noise sd; a smaller change is not made
    most_cycles: int


# The start only decides which module gets what, and regrouping needs only the strong components.
START = Stage("Starting", soft=True, change=0.03, fill=0.03, noise=0.03, most_cycles=200)
ROUGH = Stage("Grouping", soft=False, change=0.05, fill=0.05, noise=0.02, most_cycles=24)
FINAL = Stage("Refining", soft=False, change=0.01, fill=0.02, noise=0.01, most_cycles=2000)
# Without regrouping or passes over the data, cycles are cheap enough to run further.
PUBLISHED = replace(FINAL, change=0.002)

REGROUPINGS = 2
CYCLES_PER_PASS = 4
# A compression that no pass will undo is taken to serve so many cycles.
EXPECTED_CYCLES = 20
# Spares need so many cycles from their random start to find a component near the threshold.
LEAST_CYCLES = 8
# A component at its threshold can enter and leave in turn with the noise. This ends that.
MOST_NOISE_UPDATES = 50
# The fill gains momentum while its squared change stays within these factors of the last.
STEADY = (0.2, 2.0)


def solve(
    grid: WorkingGrid, supports: Sequence[Support], noise: NoiseKind, seed: int
) -> tuple[dict[Support, Factors], Convergence]:
    """Return the modules in units of the noise, and leave the noise and the means in `grid`."""
    model = NoiseModel(grid, noise)
    grid.set_noise(model.first)
    if not supports:
        return {}, Convergence(converged=True, cycles=0, change=0.0)
    published = noise == "block" and grid.center is False
    solver = _Solver(grid, Candidates(supports, grid, published=published), model, seed)
    solver.settle(START)
    for _ in range(0 if published else REGROUPINGS):
        solver.settle(ROUGH)
        if not solver.regroup():
            break
    converged = solver.settle(PUBLISHED if published and not grid.has_holes else FINAL)
    state = solver.iteration
    return solver.modules(), Convergence(converged, state.cycles, state.change)


class _Solver:
    def __init__(
        self, grid: WorkingGrid, candidates: Candidates, noise: NoiseModel, seed: int
    ) -> None:
        self._grid, self._candidates, self._noise = grid, candidates, noise
        self._noise_updates = MOST_NOISE_UPDATES if noise.fixed else 0
        self.iteration = Iteration(grid.strips, candidates, seed)

    def settle(self, stage: Stage) -> bool:
        """Alternate cycles with passes over the data. Returns whether they all came to rest."""
        grid, state = self._grid, self.iteration
        state.restart()
        last_cycle = state.cycles + stage.most_cycles
        noise_moved, streak, last_fill = self._noise_may_move, 0, np.inf
        while state.cycles < last_cycle:
            changing = grid.has_holes or noise_moved
            at_rest = self._cycles(
                stage, CYCLES_PER_PASS if changing else last_cycle - state.cycles
            )
            fill, noise_moved = self._pass(stage, momentum(streak))
            streak = (
                streak + 1 if STEADY[0] * last_fill**2 < fill**2 < STEADY[1] * last_fill**2 else 0
            )
            last_fill = fill
            if at_rest and fill < stage.fill and not noise_moved:
                return True
        return False

    def regroup(self) -> bool:
        """Move components to the modules that they belong to. Returns whether any moved."""
        before = self.modules()
        after = regroup(before, self._grid.presence, self._candidates.supports)
        changed = {s: after.get(s) for s in before | after if after.get(s) is not before.get(s)}
        if changed:
            self.iteration.replace(changed)
            if self._grid.has_holes and after:
                self._grid.refill(Signal.from_modules(after, self._candidates).block, 0.0)
        return bool(changed)

    def modules(self) -> dict[Support, Factors]:
        """Return the modules as they stand."""
        return self._lift(soft=False)[0].modules()

    @property
    def _noise_may_move(self) -> bool:
        return self._noise_updates < MOST_NOISE_UPDATES

    def _cycles(self, stage: Stage, count: int) -> bool:
        """Run up to `count` cycles on the data as it stands. Returns whether they came to rest."""
        state, candidates = self.iteration, self._candidates
        for strip in self._grid.strips:
            strip.compress(min(count, EXPECTED_CYCLES) * len(state.components.owner))
        for _ in range(count):
            state.step(candidates.soft if stage.soft else candidates.evb)
            logger.info(
                "%s: cycle %d, total rank %d, change %.3f (to reach %g)",
                *(stage.name, state.cycles, state.ranks.sum(), state.change, stage.change),
            )
            if state.change < stage.change and not state.unsettled and state.cycles >= LEAST_CYCLES:
                return True
        return False

    def _pass(self, stage: Stage, push: float) -> tuple[float, bool]:
        """Update the fill and the noise. Returns the fill's change, and whether the noise moved."""
        grid, state = self._grid, self.iteration
        if not grid.has_holes and not self._noise_may_move:
            return 0.0, False
        signal, weights = self._lift(soft=stage.soft)
        squares, moved = grid.refill(signal.block, push)
        fill = float(np.sqrt(moved / state.parameters))
        if not self._noise_may_move:
            return fill, False
        noise_sd = self._noise.from_residuals(squares, signal, weights)
        if self._noise.distance(noise_sd) < stage.noise:
            return fill, False
        state.rescale(grid.set_noise(noise_sd))
        self._noise_updates += 1
        return fill, True

    def _lift(self, *, soft: bool) -> tuple[Signal, Floats]:
        state = self.iteration.components
        active = state.select(to_host(state.weights) > 0)
        if soft:
            # Soft thresholding leaves 1 − λ/d of a component, and the rest would pass for noise.
            # These weights leave 1 − λ²/d², which is near EVB and still starts from zero.
            active = replace(active, weights=active.weights * (active.weights + 2))
        return Signal.lift(active, self._grid.strips, self._candidates), to_host(active.weights)
