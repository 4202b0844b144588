"""The fit of one row set: a start that the data determines, then descent on the free energy."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from linkedmf.core.result.solution import Convergence
from linkedmf.evb.variational import updates
from linkedmf.evb.variational.posterior import LEAST_PRIOR
from linkedmf.evb.variational.row_set import RowSet
from linkedmf.evb.variational.start import Search
from linkedmf.evb.variational.state import RowPass, State
from linkedmf.linalg.arrays import Floats

logger = logging.getLogger(__name__)

# The start ends when the log noise moves by less than this in a cycle, and no singular value of the
# residual is rising toward its threshold.
SETTLED_NOISE = 0.03
# Once a cycle adds nothing, no more is added until the log noise moves by less than this.
FALLING_NOISE = 0.08
# A component at its threshold can enter and leave for ever. So many tries in vain end that.
PATIENCE = 8
# The floor of the prior variances in the start. While it is high, a column set in which a
# component is switched off still shows the rotation which way to go.
START_PRIOR = 0.1


def fit_row_set(
    data: RowSet, allowed: Sequence[tuple[int, ...]]
) -> tuple[State, Floats, Convergence]:
    """Return a row set's posterior, its blocks' noise levels at the end, and how the fit ended.

    `allowed` lists the column sets on which components may start.
    """
    if not data.blocks:
        return State.empty(data), np.ones(len(data.widths)), Convergence(True, 0, 0.0)
    state, started = start(data, allowed)
    state, found, ending = descend(state)
    levels = state.noise.with_blocks(data, state.expected_squares(found)).blocks
    ending = replace(ending, converged=started and ending.converged)
    return updates.center_contrasts(state), levels, ending


def start(data: RowSet, allowed: Sequence[tuple[int, ...]]) -> tuple[State, bool]:
    """Add components while the noise falls, and set the blocks' noise levels.

    The noise starts as all of the variance, so the strongest components come first. Also returns
    whether the start ended before the limit of cycles.
    """
    grown = state = State.empty(data)
    search, room = Search(state, allowed), data.options.max_rank or data.features
    highest, failures, growing = 0, 0, True
    for number in range(1, max(data.options.max_cycles, 2) + 1):
        found = grown.row_pass(search.right_vectors())
        state, products = _cycle(grown, found, START_PRIOR, search.left_vectors(found.products))
        state = updates.update_block_noise(state, grown.expected_squares(found))
        change = state.noise.distance(grown.noise, data)
        highest, failures = max(highest, state.rank), 0 if state.rank > highest else failures
        # While the noise still falls fast, the residual is mostly the error of the fit itself.
        ready = (growing or change < FALLING_NOISE) and failures < PATIENCE
        grown = search.with_new_components(state, products, room if ready else 0)
        growing, failures = grown.rank > state.rank, failures + ready
        logger.info("Starting: cycle %d, rank %d", number, grown.rank)
        rising = state.rank < room and any(region.rising for region in search.regions)
        if number > 1 and change < SETTLED_NOISE and not (rising and ready):
            return state, True
    return state, False


def descend(state: State) -> tuple[State, RowPass, Convergence]:
    """Run cycles until one moves the fit by less than `tol` of its standard error.

    A cycle whose bold steps would raise the free energy is run again without them.
    """
    data, found = state.data, state.row_pass()
    tol, objective, change = data.options.tol, [state.free_energy(found)], np.inf
    while change >= tol and len(objective) <= data.options.max_cycles:
        for least_prior in (LEAST_PRIOR, None):
            tried = _cycle(state, found, least_prior, [[]] * len(data.widths))[0]
            after = tried.row_pass()
            if (energy := tried.free_energy(after)) <= objective[-1]:
                state, found = tried, after
                break
        objective.append(min(energy, objective[-1]))
        # Near the optimum, moving each parameter by one standard error costs ½ for each.
        parameters = (
            1 + state.rank
        ) * data.weight * data.features + state.rank * data.samples.sum()
        change = float(np.sqrt(2 * (objective[-2] - objective[-1]) / parameters))
        logger.info(
            "Descending: cycle %d, rank %d, change %.3f (to reach %g)",
            *(len(objective) - 1, state.rank, change, tol),
        )
    return state, found, Convergence(change < tol, len(objective) - 1, change, tuple(objective[1:]))


def _cycle(
    state: State, found: RowPass, least_prior: float | None, vectors: Sequence[Sequence[Floats]]
) -> tuple[State, list[Floats]]:
    """Update everything once. Also returns the transposed residual times some `vectors`.

    The bold steps are those on the priors, and pruning. They are taken if `least_prior` is given.
    """
    state = updates.update_loadings(state, found)
    if least_prior:
        state = replace(
            state, loadings=state.loadings.with_learned_priors(state.scores, least_prior)
        )
    loadings, rank = state.loadings.factors[0], state.rank
    products = state.column_pass(
        [np.hstack([loadings, *more]) if more else loadings for more in vectors]
    )
    state = updates.update_scores(state, products)
    if least_prior:
        state = replace(state, scores=state.scores.with_learned_priors(state.loadings, least_prior))
        state = updates.prune(state)
    return updates.rotate(updates.center_scores(state)), [part[:, rank:] for part in products]
