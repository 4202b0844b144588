"""EV-BIDIFAC on a working grid: the convex start, the EVB cycles, and the passes between them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from linkedmf.core.grid.layouts import observable
from linkedmf.core.grid.presence import COLS, ROWS, Support
from linkedmf.core.result.model import Model
from linkedmf.core.result.projection import Penalty
from linkedmf.core.result.solution import Convergence, NoiseKind
from linkedmf.core.seeds import generator
from linkedmf.evb.candidates import Candidates
from linkedmf.evb.iteration import FIRST_WIDTH, Iteration, momentum
from linkedmf.evb.median_noise import MedianNoise
from linkedmf.evb.noise import NoiseModel
from linkedmf.evb.regroup import extend, regroup
from linkedmf.evb.search import search
from linkedmf.evb.signal import Signal
from linkedmf.evb.working import WorkingGrid
from linkedmf.linalg.arrays import Floats, to_host
from linkedmf.linalg.factors import Factors

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stage:
    """A run of cycles, and the changes under which it ends."""

    name: str
    soft: bool  # soft thresholding, or else EVB
    change: float  # of the modules in a cycle, as a share of their standard error
    fill: float  # of the filled values in a pass, on the same scale
    noise: float  # of the log noise sd; a smaller change is not made
    most_cycles: int
    final: bool = False  # a soft stage whose shrunk signal is the result, and fills the holes


# The start only decides which module gets what, and regrouping needs only the strong components.
START = Stage("Starting", soft=True, change=0.03, fill=0.05, noise=0.03, most_cycles=200)
ROUGH = Stage("Grouping", soft=False, change=0.05, fill=0.05, noise=0.01, most_cycles=24)
FINAL = replace(ROUGH, name="Refining", change=0.01, fill=0.02, most_cycles=2000)
WHOLE = replace(ROUGH, name="Searching", change=0.2, fill=0.2, noise=0.02, most_cycles=40)
FOUND = replace(WHOLE, change=0.1, fill=0.1, noise=0.01, most_cycles=24)
LOWER = replace(ROUGH, name="Lowering the noise", most_cycles=100)
SHORT = replace(ROUGH, most_cycles=8)
# The published model is compared with other programs module by module, so it runs further.
POLISH = replace(FINAL, change=0.001, most_cycles=20)
CONVEX = Stage("Fitting", True, change=0.002, fill=0.01, noise=0.01, most_cycles=5000, final=True)

# Rounds of regrouping that may join components. One more only releases them.
JOINS = 2
MOST_SEARCHES = 4
WHOLE_WIDTH = 32  # to start with, for the one module that a search takes apart
# A row set with more features for each sample finds by itself whatever it could be given.
SMALL = 14
# Between passes over the data: enough to pay for one, and too few to chase a stale fill.
FEWEST_CYCLES, MOST_CYCLES = 4, 20
# Spares need so many cycles from their random start to find a component near the threshold.
WARM_UP = 8
# A component at its threshold can enter and leave in turn with the noise. This ends that.
MOST_NOISE_UPDATES = 50
MOST_FILL_ERROR = 0.5
# The fill gains momentum while its change neither falls fast by itself nor shoots up.
STEADY = (0.45, 1.4)


def solve(
    grid: WorkingGrid,
    supports: Sequence[Support] | None,
    noise: NoiseKind,
    seed: int,
    *,
    rough: bool,
) -> tuple[Model, Convergence]:
    """Fit the modules on `supports`, or on those that a search finds, with the noise and the means.

    A `rough` fit stops once its total signal is near the end, which is all that a hold-out needs.
    """
    estimates = NoiseModel(grid, noise)
    grid.set_noise(estimates.first)
    published, rng = estimates.published, generator(seed)
    if supports is None:
        everything = Support.everything(*grid.presence.blocks.shape)
        solver = _started(grid, [everything], estimates, seed, WHOLE, WHOLE_WIDTH)
    else:
        solver = _started(grid, supports, estimates, seed, START, FIRST_WIDTH)
    mixed = True
    while solver is not None:
        if supports is None and not (
            solver := _searched(grid, solver, estimates, seed, rng, mixed)
        ):
            break
        if not published:
            _group(solver, 0 if rough else JOINS)
        if (lower := estimates.let_down()) is None:
            break
        solver.descend(lower)
        mixed = False
    if solver is None:
        return grid.model({}, {}), Convergence(converged=True, cycles=0, change=0.0)
    converged = solver.settle(SHORT if rough else FINAL)
    if published and not grid.has_holes:
        solver.settle(POLISH)
    state = solver.iteration
    return solver.model(), Convergence(converged, state.cycles, state.change)


def solve_convex(
    grid: WorkingGrid, supports: Sequence[Support], seed: int, *, rough: bool
) -> tuple[Model, Convergence]:
    """Fit the modules by soft thresholding alone, which is BIDIFAC."""
    estimates = MedianNoise(grid)
    grid.set_noise(estimates.first)
    if not (supports := observable(supports, grid.presence)):
        return grid.model({}, {}), Convergence(converged=True, cycles=0, change=0.0)
    solver = _Solver(grid, supports, estimates, seed)
    converged = solver.settle(replace(START, final=True) if rough else CONVEX)
    return solver.model(), Convergence(converged, solver.iteration.cycles, solver.iteration.change)


def _started(
    grid: WorkingGrid,
    supports: Sequence[Support],
    noise: NoiseModel,
    seed: int,
    stage: Stage,
    width: int,
) -> "_Solver | None":
    """Return a solver after its first stage, unless there is nothing to fit."""
    if not (supports := observable(supports, grid.presence)):
        return None
    solver = _Solver(grid, supports, noise, seed, width)
    solver.settle(stage)
    return solver


def _group(solver: "_Solver", rounds: int) -> None:
    """Move components to the modules that they belong to."""
    for done in range(rounds + 1):
        solver.settle(ROUGH)
        if not solver.regroup(join=done < JOINS):
            break
    if solver.extend():
        solver.settle(ROUGH)
        solver.regroup(join=False)


def _searched(
    grid: WorkingGrid,
    solver: "_Solver",
    noise: NoiseModel,
    seed: int,
    rng: np.random.Generator,
    mixed: bool,
) -> "_Solver | None":
    """Return a solver on the modules that a search finds, if it finds any.

    At first one module on everything, in which all are `mixed`, gives the noise and the fill. The
    modules that are found give better ones, so the search is repeated until it agrees with them.
    """
    for done in range(MOST_SEARCHES):
        before = solver.modules()
        unions = (Support.of(a.rows + b.rows, a.cols + b.cols) for a, b in combinations(before, 2))
        offered = list(dict.fromkeys([*before, *unions]))
        joined = regroup(before, grid.presence, offered, join=True)
        if done and not (grid.has_holes or solver.noise_updates or joined.keys() != before.keys()):
            break  # the last search saw all that this one would
        if not (found := search(grid, joined, rng, mixed=mixed and not done)):
            return None
        if done and found.keys() == before.keys():
            break
        cycles, solver = solver.iteration.cycles, _Solver(grid, list(found), noise, seed)
        solver.iteration.cycles = cycles
        solver.move({}, found)
        solver.settle(FOUND)
    return solver


class _Solver:
    def __init__(
        self,
        grid: WorkingGrid,
        supports: Sequence[Support],
        noise: NoiseModel,
        seed: int,
        width: int = FIRST_WIDTH,
    ) -> None:
        candidates = Candidates(supports, grid, published=noise.published)
        self._grid, self._candidates, self._noise = grid, candidates, noise
        self.noise_updates = 0
        self._noise_confirmed: object = None  # the state in which the noise last needed no change
        self.iteration = Iteration(grid.strips, candidates, seed, width)

    def settle(self, stage: Stage) -> bool:
        """Alternate cycles with passes over the data. Returns whether they all came to rest."""
        state = self.iteration
        state.restart()
        last_cycle = state.cycles + stage.most_cycles
        drift = np.inf if self._grid.has_holes or self._noise_is_due(stage) else 0.0
        streak, last_fill = 0, np.inf
        while state.cycles < last_cycle:
            at_rest = self._cycles(stage, last_cycle - state.cycles, drift)
            fill, noise = self._pass(stage, momentum(streak))
            if at_rest and fill < stage.fill and not noise:
                return True
            streak = streak + 1 if STEADY[0] * last_fill < fill < STEADY[1] * last_fill else 0
            drift, last_fill = max(fill, noise), fill
        return False

    def _set_noise(self, noise_sd: Sequence[Floats]) -> None:
        """Standardise the grid by other noise levels."""
        self.iteration.rescale(self._grid.set_noise(noise_sd))
        self.noise_updates += 1
        self._noise_confirmed = None

    def descend(self, noise_sd: Sequence[Floats]) -> None:
        """Go on under a lower noise. Components that it uncovers need the convex start too."""
        rank, self.noise_updates = self.iteration.ranks.sum(), 0
        self._set_noise(noise_sd)
        self.settle(LOWER)
        if self.iteration.ranks.sum() > rank:
            self.settle(START)

    def modules(self) -> dict[Support, Factors]:
        """Return the modules as they stand."""
        return self._lift(soft=False)[0].modules()

    def regroup(self, *, join: bool) -> bool:
        """Move components to the modules that they belong to. Returns whether any moved."""
        before = self.modules()
        return self.move(
            before, regroup(before, self._grid.presence, self._candidates.supports, join=join)
        )

    def extend(self) -> bool:
        """Give components the small row sets that follow them. Returns whether any moved."""
        if not any(
            size < SMALL * sum(self._grid.presence.sizes[COLS])
            for size in self._grid.presence.sizes[ROWS]
        ):
            return False
        before = self.modules()
        return self.move(before, extend(before, self._grid, self._candidates.supports))

    def move(self, before: Mapping[Support, Factors], after: Mapping[Support, Factors]) -> bool:
        """Put other modules in the place of these. Returns whether any changed."""
        changed = {
            s: after.get(s) for s in {**before, **after} if after.get(s) is not before.get(s)
        }
        if changed:
            self.iteration.replace(changed)
            if self._grid.has_holes and after:
                self._grid.refill(Signal.from_modules(after, self._candidates).block, 0.0)
        return bool(changed)

    def model(self) -> Model:
        """Return the fit as it stands, with the ridge that its scores solve."""
        candidates, (signal, weights) = self._candidates, self._lift(soft=False)
        modules, penalties = signal.modules(), {}
        relieved = candidates.long == ROWS and not self._noise.published
        for k in np.unique(signal.owner):
            support, (m, n) = candidates.supports[k], candidates.sizes[:, k]
            left = modules[support][ROWS]
            ridge = np.vecdot(left, left) / weights[signal.owner == k]
            fullest = int(self._grid.short_counts(support).max())
            penalties[support] = Penalty(ridge, relieved * m / (m + n), fullest)
        return self._grid.model(modules, penalties)

    def _cycles(self, stage: Stage, most: int, drift: float) -> bool:
        """Cycle on the data as it stands. Returns whether the modules came to rest.

        There is no gain in moving them by less than the `drift` that the last pass caused.
        """
        state, candidates = self.iteration, self._candidates
        expected = FEWEST_CYCLES if drift > stage.change else MOST_CYCLES
        for strip in self._grid.strips:
            strip.compress(expected * len(state.components.owner))
        for done in range(1, 1 + (min(most, MOST_CYCLES) if drift else most)):
            state.step(candidates.soft if stage.soft else candidates.evb)
            logger.info(
                "%s: cycle %d, total rank %d, change %.3f (to reach %g)",
                *(stage.name, state.cycles, state.ranks.sum(), state.change, stage.change),
            )
            if state.change < stage.change and not state.unsettled and state.cycles >= WARM_UP:
                return True
            if done >= FEWEST_CYCLES and state.change < drift:
                break
        return False

    def _pass(self, stage: Stage, push: float) -> tuple[float, float]:
        """Update the fill and the noise, and return how far each moved."""
        grid, state, noise_is_due = self._grid, self.iteration, self._noise_is_due(stage)
        if not grid.has_holes and not noise_is_due:
            return 0.0, 0.0
        signal, weights = self._lift(soft=stage.soft and not stage.final)
        squares, moved = grid.refill(signal.block, push)
        fill = float(np.sqrt(moved / state.parameters))
        if not noise_is_due:
            return fill, 0.0
        noise_sd = self._noise.from_residuals(squares, signal, weights)
        if (distance := self._noise.distance(noise_sd)) < stage.noise:
            self._noise_confirmed = (
                (stage.soft, state.ranks.tolist()) if fill < stage.fill else None
            )
            return fill, 0.0
        # Error left in the fill would pass for structure under a much lower noise, so it waits.
        slowest = min(1.0, fill / MOST_FILL_ERROR)
        noise_sd = [
            np.maximum(sd, slowest * r.sd) for sd, r in zip(noise_sd, grid.row_sets, strict=True)
        ]
        self._set_noise(noise_sd)
        return fill, distance

    def _noise_is_due(self, stage: Stage) -> bool:
        confirmed = self._noise_confirmed == (stage.soft, self.iteration.ranks.tolist())
        return self.noise_updates < MOST_NOISE_UPDATES and not (confirmed or self._noise.fixed)

    def _lift(self, *, soft: bool) -> tuple[Signal, Floats]:
        state = self.iteration.components
        active = state.select(to_host(state.weights) > 0)
        if soft:
            # Soft thresholding leaves 1 − λ/d of a component, and the rest would pass for noise.
            # These weights leave 1 − λ²/d², which is near EVB and still starts from zero.
            active = replace(active, weights=active.weights * (active.weights + 2))
        return Signal.lift(active, self._grid.strips, self._candidates), to_host(active.weights)
