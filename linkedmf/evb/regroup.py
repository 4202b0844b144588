"""Move components to the modules that their factors show them to belong to.

The convex stage splits a shared component that is much stronger in one set than in another, and
the cycles cannot join the pieces again. Nor can they free a component from a set in which it is
only noise. Both moves are made here, on the factors, and leave the total signal as it was. A third
gives a component a row set in which its piece was too weak to be found alone.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations, product

import numpy as np

from linkedmf.core.grid.layouts import observable
from linkedmf.core.grid.presence import COLS, ROWS, SIDES, Presence, Support
from linkedmf.evb.shrinkage import evb_threshold, unshrunk
from linkedmf.evb.working import WorkingGrid
from linkedmf.linalg.arrays import Floats, spans, to_host
from linkedmf.linalg.factors import Factors, principal_axes, whitener

# Two components are joined when they share this much of the variance that chance leaves unshared.
LEAST_SHARED = 0.25
# A largest singular value or correlation exceeds its limit for large matrices by about one of
# these units, so two of them are a margin that chance seldom passes.
MARGIN = 2


def regroup(
    modules: Mapping[Support, Factors],
    presence: Presence,
    offered: Sequence[Support],
    *,
    join: bool,
) -> dict[Support, Factors]:
    """Release components, then `join` them. Modules that did not change are the same objects.

    `offered` are the supports that a component may move to, the smallest first. A join can leave a
    remainder that is only noise, so cycles must run before its result is judged for release.
    """
    moves, allowed = _Moves(modules, presence), set(offered)
    for support, side in product(reversed(offered), SIDES):
        for position in support[side]:
            rest = support.with_sets(side, set(support[side]) - {position})
            if rest in allowed and support in moves.modules:
                moves.release(support, rest, side)
    # A component that is split both ways is joined along one side, then the other, then again.
    for side in (ROWS, COLS, ROWS) if join else ():
        for one, other in combinations([s for s in offered if s in moves.modules], 2):
            if _extends(one, other, side, presence) and _extends(other, one, side, presence):
                union = Support.of(one.rows + other.rows, one.cols + other.cols)
                if union in allowed:
                    moves.join(one, other, union, side)
    return moves.modules


def extend(
    modules: Mapping[Support, Factors], grid: WorkingGrid, offered: Sequence[Support]
) -> dict[Support, Factors]:
    """Give components the row sets whose residuals follow their scores well beyond chance."""
    moves, allowed = _Moves(modules, grid.presence), set(offered)
    for support, i in product(offered, range(len(grid.row_sets))):
        union = support.with_sets(ROWS, {*support.rows, i})
        if support in moves.modules and union != support and union in allowed:
            moves.extend(support, union, i, grid)
    return moves.modules


class _Moves:
    def __init__(self, modules: Mapping[Support, Factors], presence: Presence) -> None:
        self.modules = dict(modules)
        self._presence = presence

    def join(self, one: Support, other: Support, union: Support, side: int) -> None:
        """Give `union` what two modules have in common on the side that they share."""
        pair = (one, other)
        if not all(support in self.modules for support in pair):
            return  # an earlier move has emptied one
        seen = [self._presence.mask(support, side) for support in pair]
        common = seen[0] & seen[1]
        near, far = ([self.modules[s][at] for s in pair] for at in (side, 1 - side))
        local = near if np.array_equal(seen[0], seen[1]) else [factor * common for factor in near]
        mixes = _canonical_pairs(local[0], local[1], int(np.count_nonzero(common)))
        if mixes is None:
            return
        # Each direction is taken from the module in which it is stronger, and so better known.
        strength = [
            np.sum((mix @ (part @ part.T) @ rest) ** 2, axis=1, keepdims=True)
            for mix, part, rest in zip(mixes, local, far, strict=True)
        ]
        from_first = np.where(strength[0] > strength[1], seen[0], ~seen[1])
        shared = np.where(from_first, mixes[0] @ near[0], mixes[1] @ near[1])
        moved = np.zeros((len(shared), far[0].shape[1]))
        for support, mask, part, rest in zip(pair, seen, near, far, strict=True):
            slopes = np.linalg.lstsq((shared * mask) @ shared.T, shared @ part.T)[0]
            moved += slopes @ rest
            del self.modules[support]
            self._add(support, side, part - slopes.T @ shared, rest)
        self._add(union, side, shared, moved)

    def release(self, support: Support, smaller: Support, side: int) -> None:
        """Give `smaller` the directions that are only noise in the set that it lacks."""
        near, far = self.modules[support][side], self.modules[support][1 - side]
        lengths = np.linalg.norm(far, axis=1, keepdims=True)
        values = np.linalg.norm(near, axis=1, keepdims=True) * lengths
        m, n = (self._presence.count(support, at) for at in SIDES)
        inside = self._presence.mask(support, side) & ~self._presence.mask(smaller, side)
        raw = np.compress(inside, near, axis=1) * (lengths * unshrunk(values, m, n) / values)
        # The set's own components leak in, as far as chance correlates the far factors.
        lacked = support.with_sets(side, set(support[side]) - set(smaller[side]))
        for own in filter(self.modules.__contains__, observable([lacked], self._presence)):
            leaks, _ = principal_axes(self.modules[own][side], self.modules[own][1 - side])
            leaks = np.compress(inside, leaks, axis=1)
            sizes = np.linalg.norm(leaks, axis=1)
            chance = (MARGIN + 1) / np.sqrt(self._presence.count(own, 1 - side))
            raw -= np.clip(raw @ leaks.T / sizes**2, -chance, chance) @ leaks
        squares, turn = np.linalg.eigh(raw @ raw.T)
        # The k weakest directions are noise if the strongest of them is under the edge of k.
        edges = np.sqrt(raw.shape[1]) + np.sqrt(np.arange(len(squares))) + MARGIN
        quiet = np.logical_and.accumulate(squares < edges**2)
        if quiet.any():
            del self.modules[support]
            for target, mix in ((support, turn.T[~quiet]), (smaller, turn.T[quiet])):
                self._add(target, side, mix @ (near * lengths), mix @ (far / lengths))

    def extend(self, support: Support, union: Support, i: int, grid: WorkingGrid) -> None:
        """Give `union` the directions of a module that row set i also has."""
        own, (features, samples) = Support((i,), support.cols), map(spans, self._presence.sizes)
        m, n = (self._presence.count(own, at) for at in SIDES)
        # Its loadings are hardly shrunk there, so they gain only if their signal passes their
        # noise.
        least = max(
            (np.sqrt(m) + np.sqrt(len(self.modules[support][ROWS]) - 1) + MARGIN) ** 2, 2 * m
        )
        if not m or least > evb_threshold(m, n):
            return  # anything so strong has been found already
        left, right = principal_axes(*self.modules[support])
        raw, shares, row_set = np.zeros((len(left), len(left.T))), 1e-12, grid.row_sets[i]
        for j in support.cols:
            if (block := row_set.blocks[j]) is not None:
                scores = right[:, samples[j]]
                raw[:, features[i]] += to_host(block.times(grid.xp.asarray(scores), transpose=True))
                for other, (loadings, theirs) in self.modules.items():
                    if i in other.rows and j in other.cols:
                        raw[:, features[i]] -= (
                            scores @ theirs[:, samples[j]].T @ loadings[:, features[i]]
                        )
                shares = shares + row_set.counts[j] * np.vdot(scores, scores) / scores.size
        raw[:, features[i]] *= row_set.dof[list(support.cols)].any(axis=0) / np.sqrt(shares)
        squares, turn = np.linalg.eigh(raw @ raw.T)
        loud = squares > least
        # Or one feature alone follows them, as a single mutation drives a response.
        rest = turn.T[~loud] @ raw
        lengths = np.vecdot(rest.T, rest.T)
        if lengths.max() > max((np.sqrt(len(rest)) + np.sqrt(2 * np.log(m))) ** 2, m):
            turn[:, ~loud] = turn[:, ~loud] @ np.linalg.svd(rest[:, [lengths.argmax()]])[0][:, ::-1]
            loud[len(rest) - 1] = True
        if loud.any():
            del self.modules[support]
            self._add(support, ROWS, turn.T[~loud] @ left, turn.T[~loud] @ right)
            self._add(union, ROWS, turn.T[loud] @ (left + raw), turn.T[loud] @ right)

    def _add(self, support: Support, side: int, near: Floats, far: Floats) -> None:
        """Add components to a module, and keep those of the sum that EVB could have kept."""
        pair = (near, far) if side == ROWS else (far, near)
        parts = [pair[at] * self._presence.mask(support, at) for at in SIDES]
        if support in self.modules:
            parts = [np.vstack(both) for both in zip(self.modules.pop(support), parts, strict=True)]
        if not parts[COLS].any():
            return
        left, right = principal_axes(*parts)
        m, n = (self._presence.count(support, at) for at in SIDES)
        kept = np.vecdot(left, left) > min(m, n)
        if kept.any():
            self.modules[support] = left[kept], right[kept]


def _extends(one: Support, other: Support, side: int, presence: Presence) -> bool:
    """Whether `one` gains no observed block if it takes on the other's sets on one side."""
    gained = one.with_sets(side, set(other[side]) - set(one[side]))
    return not any(presence.blocks[at] for at in product(gained.rows, gained.cols))


def _canonical_pairs(one: Floats, other: Floats, size: int) -> tuple[Floats, Floats] | None:
    """Return the mixes of two sets of rows that correlate well beyond chance, if any do."""
    a, b = ((len(rows) + MARGIN) / max(size, 1) for rows in (one, other))
    if a + b >= 1 or not (one.any() and other.any()):
        return None
    chance = (np.sqrt(a * (1 - b)) + np.sqrt(b * (1 - a))) ** 2  # the edge of Wachter's law
    first, second = whitener(one), whitener(other)
    turn, cosines, back = np.linalg.svd(first @ (one @ other.T) @ second.T, full_matrices=False)
    alike = cosines**2 > chance + LEAST_SHARED * (1 - chance)
    return (turn.T[alike] @ first, back[alike] @ second) if alike.any() else None
