"""AJIVE: joint and individual variation, from the angles between the blocks' score spaces."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import block_diag, eigh

from linkedmf.classic.entry import check_ranks
from linkedmf.classic.one_way import Refit, Scores, one_way
from linkedmf.classic.spectra import evb_rank, leading, outside, right_axes
from linkedmf.core.errors import check_count
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import Center
from linkedmf.linalg.arrays import Floats

WEDIN_LEVEL, RANDOM_LEVEL = 0.05, 0.95


def ajive(
    data: Any,
    *,
    signal_ranks: int | Sequence[int] | None = None,
    joint_rank: int | None = None,
    draws: int = 200,
    center: Center = True,
    family: Any = "auto",
    variable: Any = None,
    seed: int = 0,
) -> Decomposition:
    """Take as joint the directions that lie in every block's signal space, within its error.

    Parameters
    ----------
    data, center, family, variable, seed
        As in `ev_bidifac`. The blocks share their samples, or their features.
    signal_ranks
        Each block's rank, joint and individual together. By default it is EVB's.
    joint_rank
        By default, the directions that pass both the Wedin bound and that of random directions.
        One that is weaker in some block than that block's threshold is dropped in any case.
    draws
        For each of the two bounds.

    References
    ----------
    Feng, Q., Jiang, M., Hannig, J. and Marron, J. S. (2018). Journal of Multivariate Analysis,
    166, 241-265.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> [module.rank for module in lmf.ajive(lmf.simulate([200, 150], 80, rank=1).data).modules]
    [1, 1, 1]
    """
    check_count("draws", draws, 20)

    def method(blocks: Sequence[Floats], rng: np.random.Generator) -> tuple[Scores, Refit]:
        spectra = [right_axes(own) for own in blocks]
        ranks = check_ranks("signal_ranks", signal_ranks, [len(values) for values, _ in spectra])
        ranks = ranks or [
            evb_rank(values**2, own.shape) for own, (values, _) in zip(blocks, spectra, strict=True)
        ]
        overlaps, joint = right_axes(
            np.vstack([axes[:r] for (_, axes), r in zip(spectra, ranks, strict=True)])
        )
        if given := check_ranks("joint_rank", joint_rank, [min(ranks)]):
            joint = joint[: given[0]]
        elif min(ranks):
            sines = sum(
                _wedin(own.shape, values, r, draws, rng)
                for own, (values, _), r in zip(blocks, spectra, ranks, strict=True)
            )
            bounds = (
                np.quantile(len(blocks) - sines, WEDIN_LEVEL),
                _random_overlap(joint.shape[1], ranks, draws, rng),
            )
            joint = joint[overlaps**2 > max(bounds)]
        else:
            joint = joint[:0]
        # A threshold lies halfway between the last singular value of the signal and the next.
        limits = [
            np.append(values, 0)[r - 1 : r + 1].mean() if r else np.inf
            for (values, _), r in zip(spectra, ranks, strict=True)
        ]
        joint = joint[
            np.all(
                [
                    np.linalg.norm(joint @ own.T, axis=1) >= limit
                    for own, limit in zip(blocks, limits, strict=True)
                ],
                axis=0,
            )
        ]
        scores = {tuple(range(len(blocks))): joint}
        for at, (block, limit) in enumerate(zip(blocks, limits, strict=True)):
            values, axes = right_axes(outside(block, joint))
            scores[at,] = axes[values > limit]
        return scores, lambda blocks, scores: _refit(blocks, scores, ranks)

    settings = {"signal_ranks": signal_ranks, "joint_rank": joint_rank, "draws": draws}
    return one_way(
        data, "AJIVE", method, settings | {"center": center, "seed": seed}, family, variable
    )


def _refit(blocks: Sequence[Floats], scores: Scores, ranks: Sequence[int]) -> Scores:
    everyone = tuple(range(len(blocks)))
    spaces = np.vstack([leading(own, rank) for own, rank in zip(blocks, ranks, strict=True)])
    joint = leading(spaces, len(scores[everyone]))
    return {everyone: joint} | {
        (at,): leading(outside(own, joint), len(scores[at,])) for at, own in enumerate(blocks)
    }


def _wedin(
    shape: tuple[int, ...], values: Floats, rank: int, draws: int, rng: np.random.Generator
) -> Floats:
    """Draw the squared sine of the angle between a block's signal space and the true one.

    The noise is measured on random directions outside the signal. In the block's own singular
    vectors that needs only the other singular values, and no product with the block.
    """
    tail, found = values[rank:, None], np.zeros(draws)
    for size in shape if len(tail) else ():
        width = min(rank, size - rank)
        for draw in range(draws):
            own = rng.standard_normal((len(tail), width))
            lengths = own.T @ own + _wishart(size - len(values), width, rng)
            found[draw] = max(found[draw], _largest((own * tail).T @ (own * tail), lengths))
    return np.asarray(np.minimum(found / values[rank - 1] ** 2, 1))


def _random_overlap(size: int, ranks: Sequence[int], draws: int, rng: np.random.Generator) -> float:
    """Return the squared singular value that stacked random spaces of these ranks seldom pass."""
    ends, found = np.cumsum([0, *ranks]), []
    for _ in range(draws):
        gram = _wishart(size, ends[-1], rng)
        found.append(_largest(gram, block_diag(*(gram[a:b, a:b] for a, b in pairwise(ends)))))
    return float(np.quantile(found, RANDOM_LEVEL))


def _wishart(rows: int, width: int, rng: np.random.Generator) -> Floats:
    """Draw the Gram matrix of a normal matrix, by Bartlett's decomposition."""
    root = np.triu(rng.standard_normal((min(rows, width), width)), 1)
    root[np.diag_indices(len(root))] = np.sqrt(rng.chisquare(rows - np.arange(len(root))))
    return np.asarray(root.T @ root)


def _largest(gram: Floats, metric: Floats) -> float:
    return float(eigh(gram, metric, eigvals_only=True, subset_by_index=[len(gram) - 1] * 2)[0])
