"""The steps of one cycle. Each lowers the free energy in some of its arguments."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from linkedmf.evb.rotation import sparsest
from linkedmf.evb.variational.posterior import Side, diagonals
from linkedmf.evb.variational.row_set import LEAST_STEP_SHARE
from linkedmf.evb.variational.state import RowPass, State
from linkedmf.linalg.arrays import Floats

# A step that allows for holes can promise more than it saves. At least this share is left.
FASTEST_FALL = 0.05
ROTATION_STEPS, ROTATION_TOL = 10, 1e-3


def update_loadings(state: State, found: RowPass) -> State:
    """Update the loadings, the means and each feature's noise."""
    loadings, (costs,) = state.loadings.stepped(state.scores, [found.gradient])
    squares = found.squares.sum(axis=0)
    noise = state.noise.with_features(
        state.data, np.maximum(squares + costs, FASTEST_FALL * squares)
    )
    # The loadings stay as they are in the data's units.
    change = (state.noise.features / noise.features)[:, None].astype(state.data.dtype)
    loadings = replace(loadings, factors=[loadings.factors[0] * change])
    return replace(state, loadings=loadings, noise=noise, offsets=_offsets(state, found))


def update_scores(state: State, products: Sequence[Floats]) -> State:
    """Update the scores, from each block's transposed residual times the loadings."""
    gradients = [state.data.weight * product[:, : state.rank] for product in products]
    return replace(state, scores=state.scores.stepped(state.loadings, gradients)[0])


def update_block_noise(state: State, squares: Floats) -> State:
    """Set the blocks' noise levels from their expected squared errors. No prediction changes."""
    noise = state.noise.with_blocks(state.data, squares)
    ratios = state.noise.blocks / noise.blocks
    factors = [z * float(ratio) for z, ratio in zip(state.scores.factors, ratios, strict=True)]
    scores = replace(
        state.scores, factors=factors, priors=state.scores.priors * ratios[:, None] ** 2
    )
    return replace(state, scores=scores, noise=noise)


def center_scores(state: State) -> State:
    """Move the scores' mean in each column set into the features' means. No prediction changes."""
    data = state.data
    if data.options.center is not True or not data.means_move or data.family == "binary":
        return state
    sums = np.array([scores.sum(axis=0) for scores in state.scores.factors])
    return _shifted(state, (sums / data.samples.clip(1)[:, None]).astype(data.dtype))


def center_contrasts(state: State) -> State:
    """Centre the components that mostly tell column sets apart, if all sets share one mean.

    The free energy would as soon have such a contrast zero in one set, and the means be that set's.
    No prediction changes.
    """
    data, levels = state.data, state.noise.blocks
    if data.options.center != "global" or not state.rank:
        return state
    sums = np.array([scores.sum(axis=0) for scores in state.scores.factors])
    between = np.sum(sums**2 / data.samples.clip(1)[:, None], axis=0)
    contrasts = 2 * between > diagonals(state.scores.grams).sum(axis=0)
    means = contrasts * (levels @ sums) / data.samples.sum()
    return _shifted(state, (means / levels[:, None]).astype(data.dtype))


def rotate(state: State) -> State:
    """Change to the basis in which the priors fit best. No prediction changes."""
    if not state.rank:
        return state
    sides, allowed = (state.loadings, state.scores), state.scores.allowed
    moments = [side.by_set(side.grams + side.uncertainty) for side in sides]
    sizes = [side.weight * side.by_set(side.groups.sizes) for side in sides]
    mixable = np.all(allowed[:, None] == allowed[:, :, None], axis=0)
    mix = sparsest(moments, sizes, mixable, ROTATION_STEPS, ROTATION_TOL)
    mix /= np.sqrt(diagonals(mix @ moments[1].sum(axis=0) @ mix.T) / sizes[1].sum())[:, None]
    loadings, scores = (
        state.loadings.rotated(np.asarray(np.linalg.inv(mix))),
        state.scores.rotated(mix.T),
    )
    return replace(state, loadings=loadings, scores=scores)


def prune(state: State) -> State:
    """Drop the components that cost more free energy than they save."""
    loadings = state.loadings
    # What a component saves once the others have had their part, as in Tipping and Faul (2003).
    saved = np.sum(diagonals(loadings.grams) / diagonals(loadings.covariances), axis=0)
    kept = np.flatnonzero(loadings.weight * saved > _cost(loadings) + _cost(state.scores))
    if len(kept) == state.rank:
        return state
    return replace(state, loadings=loadings.only(kept), scores=state.scores.only(kept))


def _shifted(state: State, means: Floats) -> State:
    """Move (column sets, components) `means` out of the scores, and into the offsets."""
    data, noise = state.data, state.noise
    parts = zip(state.scores.factors, data.sample_shares, means, strict=True)
    factors = [scores - (shares > 0)[:, None] * mean for scores, shares, mean in parts]
    shifts = np.outer(noise.blocks, noise.features) * (means @ state.loadings.factors[0].T)
    return replace(
        state, scores=replace(state.scores, factors=factors), offsets=state.offsets + shifts
    )


def _cost(side: Side) -> Floats:
    ratios = side.priors[side.groups.sets] / diagonals(side.covariances)
    return np.asarray(side.weight * side.groups.sizes @ np.log(ratios))


def _offsets(state: State, found: RowPass) -> Floats:
    data, levels, sd = state.data, state.noise.blocks[:, None], state.noise.features
    if not data.means_move:
        return state.offsets
    counts = np.maximum(data.counts, LEAST_STEP_SHARE * data.samples[:, None]) * (data.dof > 0)
    slopes, curvatures = found.sums / levels, counts / levels**2
    if data.family == "binary":
        curvatures *= sd**2 / 4
    if data.options.center == "global" or data.family == "binary":
        slopes, curvatures = slopes.sum(axis=0), curvatures.sum(axis=0)
    return np.asarray(state.offsets + sd * slopes / curvatures.clip(np.finfo(float).tiny))
