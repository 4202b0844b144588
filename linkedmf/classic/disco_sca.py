"""DISCO-SCA: simultaneous component analysis, rotated toward common and distinctive components."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np

from linkedmf.classic.entry import check_ranks
from linkedmf.classic.one_way import Refit, Scores, one_way
from linkedmf.classic.spectra import evb_rank, leading, noise_level, polar, right_axes, squares
from linkedmf.core.errors import InputError
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import Center
from linkedmf.linalg.arrays import Bools, Floats

MOST_TARGETS, MOST_BLOCKS = 300, 10
MOST_SWEEPS, MOST_ASSIGNMENTS, SETTLED = 30, 8, 1e-5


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

    A target says which blocks each component is on. It is judged by its worst component: by its
    share of a block that it should not be on, or the gap between its shares of those that it is on,
    which is taken at the worst mixture of the components on the same blocks. Every target is tried
    if there are at most 300. Otherwise rotation alternates with giving each component its best
    blocks, from several starts. What is left outside the target counts as noise.

    Parameters
    ----------
    data, center, family, variable, seed
        As in `ev_bidifac`. The blocks share their samples, or their features.
    rank
        The number of components. By default it is EVB's, for the blocks scaled to equal noise.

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

    def method(blocks: Sequence[Floats], rng: np.random.Generator) -> tuple[Scores, Refit]:
        if len(blocks) > MOST_BLOCKS:
            raise InputError(f"DISCO-SCA takes at most {MOST_BLOCKS} blocks. Use lmf.ev_bidifac.")
        axes = right_axes(np.vstack(blocks))[1]
        axes = axes[: (check_ranks("rank", rank, [len(axes)]) or [_rank(blocks)])[0]]
        if not len(axes):
            return {}, lambda blocks, scores: scores
        moments = _moments(blocks, axes)
        target, turn = min(_candidates(moments), key=lambda own: _deviation(moments, *own))
        return _grouped(target, turn @ axes), _refit

    return one_way(
        data, "DISCO-SCA", method, {"rank": rank, "center": center, "seed": seed}, family, variable
    )


def _rank(blocks: Sequence[Floats]) -> int:
    stacked = np.vstack(
        [own / (noise_level(squares(own), own.shape) ** 0.5 or 1) for own in blocks]
    )
    return evb_rank(squares(stacked), stacked.shape)


def _moments(blocks: Sequence[Floats], axes: Floats) -> Floats:
    return np.array([(own := axes @ block.T) @ own.T for block in blocks])


def _candidates(moments: Floats) -> Iterator[tuple[Bools, Floats]]:
    """Yield targets, as components × blocks, each with its rotation."""
    patterns = np.array(list(product([True, False], repeat=len(moments)))[:-1])
    rank = moments.shape[1]
    if math.comb(len(patterns) + rank - 1, rank) <= MOST_TARGETS:
        for chosen in combinations_with_replacement(patterns, rank):
            yield np.array(chosen), rotation(moments, np.array(chosen), np.eye(rank))
        return
    for own in moments:
        # These directions order the components by how much of them lies in one block.
        white = np.linalg.inv(np.linalg.cholesky(moments.sum(axis=0)))
        turn, target = polar(np.linalg.eigh(white @ own @ white.T)[1].T @ white), patterns[:0]
        for _ in range(MOST_ASSIGNMENTS):
            before = target
            target = patterns[_deviations(_shares(moments, turn)[:, None], patterns).argmin(axis=1)]
            if np.array_equal(target, before):
                break
            yield target, (turn := rotation(moments, target, turn))


def rotation(moments: Floats, target: Bools, turn: Floats) -> Floats:
    """Return the rotation that leaves least in the blocks where the target is false.

    It takes Jacobi's steps from `turn`, on disjoint pairs of components at once. Components on the
    same blocks end as their principal axes.
    """
    rank, turn = len(turn), turn.copy()
    seats, half, turned = np.arange(rank + rank % 2), (rank + 1) // 2, turn @ moments @ turn.T
    for _ in range(MOST_SWEEPS):
        before = np.einsum("bcc,cb", turned, 1.0 - target)
        for _ in range(len(seats) - 1):
            pairs = np.array([seats[:half], seats[: half - 1 : -1]])
            a, b = pairs[:, pairs.max(axis=0) < rank]
            weights = target[b].T * 1.0 - target[a].T
            cross, gap = (
                np.sum(weights * own, axis=0)
                for own in (turned[:, a, b], turned[:, b, b] - turned[:, a, a])
            )
            angles, step = np.arctan2(-2 * cross, gap) / 2 * weights.any(axis=0), np.eye(rank)
            step[a, a] = step[b, b] = np.cos(angles)
            step[a, b], step[b, a] = np.sin(angles), -np.sin(angles)
            turn, turned = step @ turn, step @ turned @ step.T
            seats[1:] = np.roll(seats[1:], 1)
        if before - np.einsum("bcc,cb", turned, 1.0 - target) <= SETTLED * before:
            break
    for pattern in np.unique(target, axis=0):
        alike = np.flatnonzero((target == pattern).all(axis=1))
        turn[alike] = np.linalg.eigh(turned.sum(axis=0)[np.ix_(alike, alike)])[1].T @ turn[alike]
    return turn


def _shares(moments: Floats, turn: Floats) -> Floats:
    """Return components × blocks: each one's share of what they all explain there."""
    parts = np.sum((turn @ moments) * turn, axis=2).T
    return np.asarray(parts / np.maximum(parts.sum(axis=0), np.finfo(float).tiny))


def _deviations(shares: Floats, target: Bools) -> Floats:
    gaps = np.max(shares * target, axis=-1) - np.min(np.where(target, shares, np.inf), axis=-1)
    return np.asarray(np.maximum(np.max(shares * ~target, axis=-1), gaps))


def _deviation(moments: Floats, target: Bools, turn: Floats) -> tuple[float, float]:
    found = _deviations(_shares(moments, turn), target)
    # Two distinctive components can be mixed into two that look common. No mixture of truly
    # common ones has a gap.
    totals = np.maximum(np.trace(moments, axis1=1, axis2=2), np.finfo(float).tiny)
    for pattern in np.unique(target, axis=0):
        alike = (target == pattern).all(axis=1)
        own = (turn[alike] @ moments @ turn[alike].T / totals[:, None, None])[pattern]
        found[alike] = np.maximum(found[alike], np.linalg.eigvalsh(own[:, None] - own).max())
    return round(found.max(), 4), found.sum()


def _grouped(target: Bools, axes: Floats) -> Scores:
    return {
        tuple(np.flatnonzero(own).tolist()): axes[(target == own).all(axis=1)]
        for own in np.unique(target, axis=0)
    }


def _refit(blocks: Sequence[Floats], scores: Scores) -> Scores:
    target = np.array(
        [[at in sets for at in range(len(blocks))] for sets, own in scores.items() for _ in own]
    )
    axes = leading(np.vstack(blocks), len(target))
    start = polar(np.vstack(list(scores.values())) @ axes.T)
    return _grouped(target, rotation(_moments(blocks, axes), target, start) @ axes)
