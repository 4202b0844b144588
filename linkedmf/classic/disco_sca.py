"""DISCO-SCA: simultaneous component analysis, rotated toward common and distinctive components.

A target is a (components, blocks) pattern that is true where a component should have loadings.
`grams` is (blocks, components, components): the Gram matrix of each block's loadings.
"""

import math
from collections.abc import Iterator
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np

from linkedmf.classic.common import spectra
from linkedmf.classic.common.one_way import Blocks, Refit, Scores, grouped, solve_one_way, ungrouped
from linkedmf.classic.common.problem import Problem, check_ranks
from linkedmf.core.errors import InputError
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import Center
from linkedmf.linalg.arrays import Bools, Floats

MOST_TARGETS = 300  # past this many, a local search replaces trying them all
MOST_BLOCKS = 10  # every subset of the blocks is listed
MOST_SWEEPS, MOST_ASSIGNMENTS = 30, 8
TOLERANCE = 1e-5  # the relative gain of a sweep


def disco_sca(
    data: Any,
    *,
    rank: int | None = None,
    center: Center = True,
    family: Any = "auto",
    variable: Any = None,
    seed: int = 0,
) -> Decomposition:
    """Rotate the SVD of the stacked blocks so that components vanish from some of them.

    The blocks, at most ten, share their samples or their features. A target says which blocks each
    component is on, and is judged by its worst component. A component deviates by its share of a
    block that it should not be on, or by the gap between its shares of those that it is on.

    Every target is tried if there are at most 300. Otherwise rotation alternates with giving each
    component its best blocks, from several starts. What is left outside the target counts as noise.

    Parameters
    ----------
    data : LinkedMatrices, DataFrame, ndarray, AnnData or MuData
        The grid, as (features, samples).
    rank : int, optional
        The number of components. By default it is EVB's, for the blocks scaled to equal noise.
    center : {True, False, "global"}, default True
        True removes each feature's mean in each column set, "global" one mean for each feature,
        and False none.
    family : str or dict, default "auto"
        "gaussian", "counts", "intensity" or "binary", or a dict of those by row set. "auto"
        guesses each from its values.
    variable : int or dict, optional
        Keep only this many of each row set's features, or of the row sets that a dict names: those
        that vary most. By default all are kept.
    seed : int, default 0
        Seeds the noise that stands in the holes while the target is chosen.

    Returns
    -------
    Decomposition
        A module for each subset of the blocks that has a component.

    References
    ----------
    Schouteden, M., Van Deun, K., Wilderjans, T. F. and Van Mechelen, I. (2014). Behavior Research
    Methods, 46(2), 576-587.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> study = lmf.simulate([200, 200], 80, rank=1, strength=4)
    >>> [module.rank for module in lmf.disco_sca(study.data).modules]
    [1, 1, 1]
    """
    problem = Problem.of("DISCO-SCA", data, family, variable, center, seed)
    solution = solve_one_way(problem, lambda blocks, _: _decompose(blocks, rank))
    return problem.result(solution, rank=rank)


def _decompose(blocks: Blocks, rank: int | None) -> tuple[Scores, Refit]:
    if len(blocks) > MOST_BLOCKS:
        raise InputError(f"DISCO-SCA takes at most {MOST_BLOCKS} blocks. Use lmf.ev_bidifac.")
    axes = spectra.right_axes(np.vstack(blocks))[1]
    (rank,) = check_ranks("rank", rank, [len(axes)]) or [_evb_rank(blocks)]
    if not len(axes := axes[:rank]):
        return {}, _refit
    grams = _grams(blocks, axes)
    target, rotation = min(_candidates(grams), key=lambda pair: _misfit(grams, *pair))
    return grouped(target, rotation @ axes), _refit


def _refit(blocks: Blocks, scores: Scores) -> Scores:
    target, before = ungrouped(scores, len(blocks))
    axes = spectra.leading(np.vstack(blocks), len(target))
    rotation = rotation_toward(target, _grams(blocks, axes), spectra.polar(before @ axes.T))
    return grouped(target, rotation @ axes)


def _evb_rank(blocks: Blocks) -> int:
    noise = [spectra.noise_level(spectra.squared_values(b), b.shape) ** 0.5 or 1 for b in blocks]
    stacked = np.vstack(list(map(np.divide, blocks, noise)))
    return spectra.evb_rank(spectra.squared_values(stacked), stacked.shape)


def _grams(blocks: Blocks, axes: Floats) -> Floats:
    return np.array([(loadings := axes @ block.T) @ loadings.T for block in blocks])


def _candidates(grams: Floats) -> Iterator[tuple[Bools, Floats]]:
    """Yield targets, each with its rotation."""
    subsets, rank = np.array(list(product([True, False], repeat=len(grams)))[:-1]), grams.shape[1]
    if math.comb(len(subsets) + rank - 1, rank) <= MOST_TARGETS:
        for target in map(np.array, combinations_with_replacement(subsets, rank)):
            yield target, rotation_toward(target, grams, np.eye(rank))
        return
    white = np.linalg.inv(np.linalg.cholesky(grams.sum(axis=0)))
    for gram in grams:
        # Each start orders the components by the share of them that lies in one block.
        rotation = spectra.polar(np.linalg.eigh(white @ gram @ white.T)[1].T @ white)
        target = subsets[:0]
        for _ in range(MOST_ASSIGNMENTS):
            nearest = _deviations(_shares(grams, rotation)[:, None], subsets).argmin(axis=1)
            if np.array_equal(subsets[nearest], target):
                break
            target = subsets[nearest]
            yield target, (rotation := rotation_toward(target, grams, rotation))


def rotation_toward(target: Bools, grams: Floats, start: Floats) -> Floats:
    """Return the rotation that leaves least variance in the blocks where the target is false.

    It takes Jacobi's plane rotations from `start`, on disjoint pairs of components at once, in a
    round-robin order. Components on the same blocks end as their principal axes.
    """
    rank, rotation, rotated = len(start), start.copy(), start @ grams @ start.T
    order, half = np.arange(rank + rank % 2), (rank + 1) // 2
    for _ in range(MOST_SWEEPS):
        before = np.einsum("bcc,cb", rotated, 1.0 - target)
        for _ in range(len(order) - 1):
            pairs = np.array([order[:half], order[: half - 1 : -1]])
            a, b = pairs[:, pairs.max(axis=0) < rank]
            weights = target[b].T * 1.0 - target[a].T
            cross = np.sum(weights * rotated[:, a, b], axis=0)
            gap = np.sum(weights * (rotated[:, b, b] - rotated[:, a, a]), axis=0)
            angles, step = np.arctan2(-2 * cross, gap) / 2 * weights.any(axis=0), np.eye(rank)
            step[a, a] = step[b, b] = np.cos(angles)
            step[a, b], step[b, a] = np.sin(angles), -np.sin(angles)
            rotation, rotated = step @ rotation, step @ rotated @ step.T
            order[1:] = np.roll(order[1:], 1)
        if before - np.einsum("bcc,cb", rotated, 1.0 - target) <= TOLERANCE * before:
            break
    for subset in np.unique(target, axis=0):
        module = np.flatnonzero((target == subset).all(axis=1))
        principal = np.linalg.eigh(rotated.sum(axis=0)[np.ix_(module, module)])[1]
        rotation[module] = principal.T @ rotation[module]
    return rotation


def _shares(grams: Floats, rotation: Floats) -> Floats:
    """Return (components, blocks): each component's share of what all of them explain there."""
    explained = np.sum((rotation @ grams) * rotation, axis=2).T
    return np.asarray(explained / np.maximum(explained.sum(axis=0), np.finfo(float).tiny))


def _deviations(shares: Floats, target: Bools) -> Floats:
    """Return each component's largest share outside its target, or its shares' range inside."""
    ranges = np.max(shares * target, axis=-1) - np.min(np.where(target, shares, np.inf), axis=-1)
    return np.asarray(np.maximum(np.max(shares * ~target, axis=-1), ranges))


def _misfit(grams: Floats, target: Bools, rotation: Floats) -> tuple[float, float]:
    """Return the worst deviation from a target, and the total to break ties."""
    deviations = _deviations(_shares(grams, rotation), target)
    # Two distinctive components can be mixed into two that look common. So a module is judged by
    # the mixture of its components whose shares of two blocks differ most.
    totals = np.maximum(np.trace(grams, axis1=1, axis2=2), np.finfo(float).tiny)
    for subset in np.unique(target, axis=0):
        module = (target == subset).all(axis=1)
        shares = (rotation[module] @ grams @ rotation[module].T / totals[:, None, None])[subset]
        worst = np.linalg.eigvalsh(shares[:, None] - shares).max()
        deviations[module] = np.maximum(deviations[module], worst)
    return round(deviations.max(), 4), deviations.sum()
