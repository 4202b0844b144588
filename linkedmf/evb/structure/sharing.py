"""Which directions the row sets share, and the split into shared and specific parts."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from linkedmf.evb.structure.correlation import canonical_pairs
from linkedmf.evb.structure.signals import Signal, noise_limit, strongest_first
from linkedmf.linalg.arrays import Bools, Floats, spans
from linkedmf.linalg.factors import gram_axes

# Whether the listed modules let these row sets share a component.
MayShare = Callable[[Collection[int]], bool]
# For some row sets, each one's own measure of the same directions: samples × directions.
Variates = dict[int, Floats]

# A direction is compared in the samples that two row sets both have, if those hold this share of
# the variance that their number would give it.
LEAST_OVERLAP = 0.05


@dataclass(frozen=True)
class Part:
    """Components on the same row sets. In row set i they are basis @ loadings[i] @ scoresᵀ.

    They are `exact` if all those row sets measure the same scores, to within their noise.
    """

    scores: Floats
    loadings: dict[int, Floats]
    exact: bool


def split(signals: Sequence[Signal], may_share: MayShare) -> list[Part]:
    """Return shared parts, and a specific part for each row set, that add up to the signals.

    Row sets that lack different samples were centred on different ones, so their shared scores
    differ by constants. The parts therefore add up only to within what the means can stand for.
    """
    found = _shared_variates(signals, may_share)
    specific, loadings = [], [dict[int, Floats]() for _ in found]
    for i, signal in enumerate(signals):
        known, rank = _known(found, i, signal), signal.scores.shape[1]
        levels = np.linalg.lstsq(np.hstack([signal.scores, signal.constants]), known)[0][rank:]
        known = known - signal.constants @ levels
        slopes = np.asarray(np.linalg.lstsq(known, signal.scores)[0])
        specific.append(signal.scores - known @ slopes)
        inside = [k for k, each in enumerate(found) if i in each]
        for k, place in zip(inside, spans(found[k][i].shape[1] for k in inside), strict=True):
            loadings[k][i] = slopes[place].T
    parts = []
    for variates, loading in zip(found, loadings, strict=True):
        scores = _pooled(variates, loading, signals)
        leftovers = {
            i: (variate - scores * signals[i].seen[:, None]) @ loading[i].T
            for i, variate in variates.items()
        }
        kept = _beyond_noise(leftovers, scores.shape[1], signals)
        for i, leftover in kept.items():
            specific[i] += leftover
        parts.append(Part(scores, loading, exact=not kept))
    for i, scores in enumerate(specific):
        squares, axes = gram_axes(scores.T @ scores)
        parts.append(Part(scores @ axes[:, squares > 1], {i: axes[:, squares > 1]}, True))
    return [part for part in parts if part.scores.size]


def _beyond_noise(
    leftovers: dict[int, Floats], rank: int, signals: Sequence[Signal]
) -> dict[int, Floats]:
    """Return what to keep of the row sets' leftovers from `rank` shared scores.

    That is nothing if no direction stands out, and only those that do if the rest is noise.
    """
    loud = {}
    for i, leftover in leftovers.items():
        squares, axes = gram_axes(leftover.T @ leftover * signals[i].share)
        loud[i] = axes[:, squares > noise_limit(signals[i].seen.sum(), rank)]
    if not any(axes.size for axes in loud.values()):
        return {}
    if all(
        np.sum(leftover**2) * signals[i].share < signals[i].seen.sum() * rank
        for i, leftover in leftovers.items()
    ):
        return {i: leftovers[i] @ axes @ axes.T for i, axes in loud.items()}
    return leftovers


def _shared_variates(signals: Sequence[Signal], may_share: MayShare) -> list[Variates]:
    """Return sets of directions, each with the row sets in which it is found beyond chance.

    The directions that a pair of row sets shares are narrowed to those that a third also has, and
    so on. They are then partialled out, and the pair is tested again.
    """
    found: list[Variates] = []
    order = strongest_first(signals)
    for anchor, partner in combinations(order, 2):
        while may_share((anchor, partner)):
            members = {anchor: signals[anchor].scores}
            others = [i for i in order if i not in (anchor, partner)]
            # Those that the anchor barely meets come last, to be compared with other members.
            others.sort(key=lambda i: _reference(i, [anchor, i], signals) == i)
            for i in (partner, *others):
                if may_share((*members, i)):
                    members = _narrowed(members, i, signals, found)
                if len(members) == 1:
                    break
            if len(members) == 1:
                break
            found.append(_aligned(members, signals, found))
    return found


def _narrowed(
    members: Variates, i: int, signals: Sequence[Signal], found: list[Variates]
) -> Variates:
    """Return the directions of `members` that row set i also has, or else `members` as they are."""
    anchor = _reference(i, members, signals)
    common = signals[anchor].seen & signals[i].seen
    sides = (members[anchor], anchor), (signals[i].scores, i)
    known = [_known(found, at, signals[at]) for _, at in sides]
    rests = [_without(scores, basis) for (scores, _), basis in zip(sides, known, strict=True)]
    visible = [
        _visible(a, common, signals[at].seen)[0] for a, (_, at) in zip(rests, sides, strict=True)
    ]
    one, other = (rest[common] @ axes for rest, axes in zip(rests, visible, strict=True))
    partialled = np.hstack([*known, signals[i].constants])[common]
    first, second = canonical_pairs(one, other, partialled, int(common.sum()))
    if not first.size:
        return members
    first, second = (
        axes @ weights / np.linalg.norm(weights, axis=0)
        for axes, weights in zip(visible, (first, second), strict=True)
    )
    return {at: scores @ first for at, scores in members.items()} | {i: signals[i].scores @ second}


def _reference(i: int, members: Collection[int], signals: Sequence[Signal]) -> int:
    """Return the first member that has half as many of row set i's samples as any member has."""
    overlaps = {at: np.count_nonzero(signals[at].seen & signals[i].seen) for at in members}
    return next(at for at, count in overlaps.items() if 2 * count >= max(overlaps.values()))


def _visible(scores: Floats, common: Bools, seen: Bools) -> tuple[Floats, Floats]:
    """Return the axes along which scores vary in the `common` samples, and the other axes.

    The others are those of components that live only in the other samples.
    """
    squares, axes = np.linalg.eigh(scores[common].T @ scores[common])
    totals = np.vecdot(axes.T @ (scores.T @ scores), axes.T)
    shown = squares * seen.sum() > LEAST_OVERLAP * totals * common.sum()
    return axes[:, shown], axes[:, ~shown]


def _aligned(members: Variates, signals: Sequence[Signal], found: list[Variates]) -> Variates:
    """Make the variates measures of the same scores.

    A test leaves open how much a variate holds of the known variates, and of the components that
    the other row set could not see. A common target is built up, row set by row set, that holds
    only what they all have. Each variate is then brought as near to it as it can be.
    """

    def hidden(i: int, other: int) -> Floats:
        signal = signals[i]
        return (
            signal.scores
            @ _visible(signal.scores, signal.seen & signals[other].seen, signal.seen)[1]
        )

    def regressed(i: int, loose: Floats, common: Bools) -> tuple[Floats, Floats]:
        """Return variate i on the target's scale, and what the target lacks of `loose`."""
        sides = loose, np.hstack([_known(found, i, signals[i]), unseen[i]])
        loose, own = (side @ _visible(side, common, side.any(axis=1) | common)[0] for side in sides)
        own = np.hstack([own, signals[i].constants])
        slopes = np.linalg.lstsq(np.hstack([target, loose, own])[common], members[i][common])[0]
        of_target, of_loose, of_own = np.split(slopes, np.cumsum([target.shape[1], loose.shape[1]]))
        inverse = np.linalg.pinv(of_target)
        return (members[i] - own @ of_own) @ inverse, loose @ of_loose @ inverse

    anchor, *others = members
    references = {i: _reference(i, [anchor, *others[:k]], signals) for k, i in enumerate(others)}
    pairs = [*references.items(), *((other, i) for i, other in references.items())]
    unseen = {i: np.hstack([hidden(i, other) for at, other in pairs if at == i]) for i in members}
    target = _without(members[anchor], _known(found, anchor, signals[anchor]))
    covered, open_parts = signals[anchor].seen, [unseen[anchor]]
    for i in others:
        other = references[i]
        lacked = _known([each for each in found if i not in each], other, signals[other])
        variate, change = regressed(i, np.hstack([lacked, *open_parts]), covered & signals[i].seen)
        target = np.where(covered[:, None], target + change, variate)
        covered, open_parts = covered | signals[i].seen, [*open_parts, unseen[i]]
    aligned = {}
    for i in members:
        common = signals[references.get(i, i)].seen & signals[i].seen
        variate = regressed(i, target[:, :0], signals[i].seen)[0]
        norms = [np.linalg.norm(each[common], axis=0) for each in (target, variate)]
        aligned[i] = variate * (norms[0] / norms[1])
    return aligned


def _without(scores: Floats, known: Floats) -> Floats:
    """Return scores less their regression on known ones."""
    return np.asarray(scores - known @ np.linalg.lstsq(known, scores)[0])


def _known(found: Sequence[Variates], i: int, signal: Signal) -> Floats:
    """Return the variates of row set i in the directions that were found."""
    return np.hstack([signal.scores[:, :0], *(each[i] for each in found if i in each)])


def _pooled(variates: Variates, loadings: dict[int, Floats], signals: Sequence[Signal]) -> Floats:
    """Return the scores that the variates have in common.

    This is their mean, weighted by precision, and shrunk by as much as they disagree.
    """
    precisions = {i: signals[i].weight * signals[i].share * a.T @ a for i, a in loadings.items()}
    patterns, pattern = np.unique([signals[i].seen for i in variates], axis=1, return_inverse=True)
    scores = np.sum([variates[i] @ precisions[i] for i in variates], axis=0)
    errors = np.zeros((scores.shape[1],) * 2)
    for number, present in enumerate(patterns.T):
        if inside := [i for i, has in zip(variates, present, strict=True) if has]:
            samples, inverse = pattern == number, np.linalg.inv(sum(precisions[i] for i in inside))
            scores[samples] = scores[samples] @ inverse
            for i in inside if len(inside) > 1 else ():
                gaps = (variates[i][samples] - scores[samples]) @ precisions[i] @ inverse
                errors += gaps.T @ gaps * len(inside) / (len(inside) - 1)
    compared = scores[patterns.sum(axis=0)[pattern] > 1]
    gram = compared.T @ compared
    return np.asarray(scores @ np.linalg.lstsq(gram + errors, gram)[0])
