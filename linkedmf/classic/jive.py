"""JIVE: joint and individual variation explained."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import permutations as ordered_pairs
from typing import Any

import numpy as np
from scipy.special import stdtrit

from linkedmf.classic.entry import check_paired, paired_ranks
from linkedmf.classic.one_way import Refit, Scores, one_way
from linkedmf.classic.spectra import compressed, leading, outside, right_axes, squares
from linkedmf.core.errors import check_choice, check_count
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import Center
from linkedmf.core.seeds import generator
from linkedmf.linalg.arrays import Floats, spans

LEVEL, MOST_ROUNDS = 0.95, 10
MOST_CYCLES, REFIT_CYCLES, SETTLED = 1000, 3, 1e-5
EARLY_STEPS = 5  # in the first cycle, when the scores move far; one fewer in each after it
SPARES = 4  # directions that follow the next singular vectors, so that one step a cycle is enough


def jive(
    data: Any,
    *,
    joint_rank: int | None = None,
    individual_ranks: int | Sequence[int] | None = None,
    orthogonal: bool = True,
    permutations: int = 20,
    center: Center = True,
    family: Any = "auto",
    variable: Any = None,
    seed: int = 0,
) -> Decomposition:
    """Split blocks of equal norm into one joint module, and an individual one for each.

    Parameters
    ----------
    data, center, family, variable, seed
        As in `ev_bidifac`. The blocks share their samples, or their features.
    joint_rank, individual_ranks
        Give both, or leave both to permutation tests at the 5% level.
    orthogonal
        Whether individual scores are orthogonal to each other, as by default in r.jive. They
        always are to the joint ones.
    permutations
        For each test. Its limit is taken from their mean and sd, so few are needed.

    References
    ----------
    Lock, E. F., Hoadley, K. A., Marron, J. S. and Nobel, A. B. (2013). Annals of Applied
    Statistics, 7(1), 523-542.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> study = lmf.simulate([200, 200], 80, rank=1, strength=4, seed=1)
    >>> [module.rank for module in lmf.jive(study.data).modules]
    [1, 1, 1]
    """
    check_choice("orthogonal", orthogonal, (True, False))
    check_count("permutations", permutations, 5)
    check_paired(joint_rank, individual_ranks)

    def method(blocks: Sequence[Floats], rng: np.random.Generator) -> tuple[Scores, Refit]:
        roots, limits = list(map(compressed, blocks)), [min(own.shape) for own in blocks]
        refit = partial(_alternate, orthogonal=orthogonal, cycles=REFIT_CYCLES)
        if ranks := paired_ranks(joint_rank, individual_ranks, limits):
            return _fit(roots, ranks, orthogonal), refit
        return _by_permutation(blocks, roots, orthogonal, permutations, rng), refit

    settings = {
        "joint_rank": joint_rank,
        "individual_ranks": individual_ranks,
        "orthogonal": orthogonal,
    }
    return one_way(
        data,
        "JIVE",
        method,
        settings | {"permutations": permutations, "center": center, "seed": seed},
        family,
        variable,
    )


def _by_permutation(
    blocks: Sequence[Floats],
    roots: Sequence[Floats],
    orthogonal: bool,
    count: int,
    rng: np.random.Generator,
) -> Scores:
    """Test each structure in the data less the other, and refit, until the ranks repeat."""
    seed, everyone = rng.integers(2**32), tuple(range(len(blocks)))
    ranks = [0] * (1 + len(blocks))
    scores, tried = _fit(roots, ranks, orthogonal), [ranks]

    def rank(
        parts: Sequence[Floats], shuffle: Callable[[np.random.Generator, Floats], Floats]
    ) -> int:
        # The same permutations in each round, so that chance cannot keep the ranks moving.
        own, parts = generator(int(seed)), [part.astype(np.float32) for part in parts]
        null = (np.vstack([shuffle(own, part) for part in parts]) for _ in range(count))
        return _exceeding(squares(np.vstack(parts)), map(squares, null))

    def joint_rank(parts: Sequence[Floats]) -> int:
        # Permuting splits a joint component in two, which shifts the later values and lets
        # individual components pass. So each must also pass with the earlier ones taken out.
        test = partial(rank, shuffle=lambda own, part: own.permutation(part, axis=1))
        most, axes = test(parts), right_axes(np.vstack(parts))[1]
        failing = (k for k in range(1, most) if not test([outside(p, axes[:k]) for p in parts]))
        return next(failing, most)

    for done in range(MOST_ROUNDS):
        joint = joint_rank([outside(own, scores[at,]) for at, own in enumerate(roots)])
        individual = ranks[1:]
        if not done or ranks[0]:
            individual = [
                rank([outside(own, scores[everyone])], lambda own, part: own.permuted(part, axis=1))
                for own in blocks
            ]
        if not done:  # these tests counted the joint components too
            individual = [max(own - joint, 0) for own in individual]
        found = [max(joint, ranks[0]), *individual]
        if found in tried:
            break
        tried.append(found)
        ranks, scores = found, _fit(roots, found, orthogonal)
    return scores


def _exceeding(actual: Floats, permuted: Iterable[Floats]) -> int:
    """Count the leading values that each pass the 95% limit for one more permutation."""
    null = np.sqrt(list(permuted))
    reach = stdtrit(len(null) - 1, LEVEL) * np.sqrt(1 + 1 / len(null))
    limits = null.mean(axis=0) + reach * null.std(axis=0, ddof=1) + 1e-3 * np.sqrt(actual[:1])
    return int(np.logical_and.accumulate(np.sqrt(actual) > limits).sum())


def _fit(roots: Sequence[Floats], ranks: Sequence[int], orthogonal: bool) -> Scores:
    """Start as r.jive does: with orthogonal individual scores, the end depends on the path.

    Its first round spends one joint component on a constant, which centred blocks lack.
    """
    everyone = tuple(range(len(roots)))
    joint = leading(np.vstack(roots), max(ranks[0] - 1, 0))
    own = [leading(outside(root, joint), r) for root, r in zip(roots, ranks[1:], strict=True)]
    signals = [(root @ axes.T) @ axes for root, axes in zip(roots, own, strict=True)]
    for at, other in ordered_pairs(everyone, 2) if orthogonal else ():
        signals[at] = outside(signals[at], own[other])
    scores = {everyone: leading(np.vstack(roots) - np.vstack(signals), ranks[0])}
    scores |= {(at,): leading(signal, len(own[at])) for at, signal in enumerate(signals)}
    for at, root in enumerate(roots):
        rest = reduce(outside, _avoided(scores, (at,), orthogonal), root)
        scores[at,] = leading(rest, len(own[at]))
    return _alternate(roots, scores, orthogonal=orthogonal, cycles=MOST_CYCLES, steps=EARLY_STEPS)


def _avoided(scores: Scores, sets: tuple[int, ...], orthogonal: bool) -> list[Floats]:
    """Return the scores that are taken out of a block, in turn, to find its individual ones."""
    return [own for key, own in scores.items() if len(key) > 1 or (orthogonal and key != sets)]


def _alternate(
    blocks: Sequence[Floats], scores: Scores, *, orthogonal: bool, cycles: int, steps: int = 1
) -> Scores:
    """Update the joint scores, then each individual one, by a step of subspace iteration."""
    everyone, scores = tuple(range(len(blocks))), dict(scores)
    spares = dict.fromkeys(scores, generator(0).standard_normal((SPARES, blocks[0].shape[1])))
    for cycle in range(cycles):
        change = 0.0
        for sets, old in scores.items():
            if not len(old):
                continue
            if sets == everyone:
                parts = [(block, [scores[at,]]) for at, block in enumerate(blocks)]
            else:
                parts = [(blocks[sets[0]], _avoided(scores, sets, orthogonal))]
            found = np.vstack([old, spares[sets]])
            for _ in range(max(steps - cycle, 1)):
                found = _step(parts, found)
            scores[sets], spares[sets] = found[: len(old)], found[len(old) :]
            change = max(change, float(np.linalg.norm(outside(scores[sets], old))))
        if change < SETTLED:
            break
    return scores


def _step(parts: Sequence[tuple[Floats, list[Floats]]], axes: Floats) -> Floats:
    """Return better right singular vectors of the stacked blocks, each less its parts on bases."""
    lefts = np.hstack([reduce(outside, bases[::-1], axes) @ block.T for block, bases in parts])
    units = np.linalg.qr(lefts.T)[0].T
    pulls = [
        reduce(outside, bases, units[:, span] @ block)
        for span, (block, bases) in zip(spans(len(b) for b, _ in parts), parts, strict=True)
    ]
    return right_axes(np.sum(pulls, axis=0))[1]
