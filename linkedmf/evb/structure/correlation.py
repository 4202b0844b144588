"""Canonical correlations that are beyond chance, with samples as the replicates."""

import numpy as np
from scipy.special import expit

from linkedmf.linalg.arrays import Floats
from linkedmf.linalg.factors import gram_axes

# The points of the Tracy-Widom law that a largest root passes by chance so often.
ONCE_IN_100, ONCE_IN_1000 = 2.02, 3.27
# With thousands of samples even a slight correlation is beyond chance. A square under this is not
# called sharing.
LEAST_SQUARE = 0.1


def canonical_pairs(one: Floats, other: Floats, known: Floats, dof: float) -> tuple[Floats, Floats]:
    """Return the weights of the pairs of directions that correlate beyond chance.

    The arguments are samples × directions, and `known` ones are partialled out. Two spaces of many
    directions in few samples always overlap, so the leading 1, 2, 4, … principal directions of each
    are tried, and the size with the most evidence is taken.
    """
    basis = known @ _whitening(known, 0)
    (a, into_a), (b, into_b) = (
        _principal(side - basis @ (basis.T @ side)) for side in (one, other)
    )
    crossed, leverage = a.T @ b, np.vecdot(basis, basis)
    best, weights = 0.0, (into_a[:, :0], into_b[:, :0])
    for size in 2 ** np.arange((max(crossed.shape) * 2 - 1).bit_length() if crossed.size else 0):
        left, correlations, right = np.linalg.svd(crossed[:size, :size])
        squares = np.minimum(correlations**2, 1 - 1e-12)
        count = np.count_nonzero(squares > LEAST_SQUARE)
        variates = a[:, :size] @ left, b[:, :size] @ right.T
        limits = _limits(*variates, squares[:count], leverage, dof - basis.shape[1])
        kept = np.flatnonzero(squares[:count] > limits)
        if (evidence := np.sum(np.log((1 - limits[kept]) / (1 - squares[kept])))) > best:
            best, weights = (
                evidence,
                (into_a[:, :size] @ left[:, kept], into_b[:, :size] @ right.T[:, kept]),
            )
    return weights


def chance_limit(p: Floats | float, q: Floats | float, dof: Floats | float, point: float) -> Floats:
    """Return the largest squared canonical correlation that independent spaces seldom pass.

    The spaces have p and q directions in `dof` samples. The logit of that root is approximately
    Tracy-Widom (Johnstone 2008), and `point` is taken on that law. Where p + q reaches `dof` the
    spaces must overlap, and the limit is 1.
    """
    possible = p + q < dof - 0.5
    room = np.where(possible, dof, p + q + 1) - 1
    low, high = (2 * np.arcsin(np.sqrt((k - 0.5) / room)) for k in (p, q))
    center = 2 * np.log(np.tan((low + high) / 2))
    scale = np.cbrt(16 / room**2 / (np.sin(low + high) ** 2 * np.sin(low) * np.sin(high)))
    return np.where(possible, expit(center + point * scale), 1.0)


def _limits(one: Floats, other: Floats, squares: Floats, known: Floats, dof: float) -> Floats:
    """Return the limit for each pair of unit variates, in the samples that carry that pair.

    A pair that lives in a small cohort, or in a few extreme samples, has only those as replicates.
    Their number follows from the pair's fourth moments, and the directions that could have fitted
    them from the other variates' leverage on them. `known` is the leverage that was partialled out.
    """
    count, one, other = len(squares), one**2, other**2
    carriers = (one[:, :count] + other[:, :count]).T / 2
    overlaps = carriers @ one, carriers @ other
    used = (
        carriers @ known
        + np.tril(overlaps[0][:, :count] + overlaps[1][:, :count], -1).sum(axis=1) / 2
    )
    free = np.maximum(1 - used, 1e-9)
    samples = (1 + 2 * squares) / np.vecdot(one[:, :count].T, other[:, :count].T).clip(1e-12)
    samples = np.minimum(samples * free, dof - np.arange(count))
    p, q = (1 + samples * np.triu(overlap, 1).sum(axis=1) / free for overlap in overlaps)
    return chance_limit(p.clip(1), q.clip(1), samples, ONCE_IN_1000)


def _whitening(columns: Floats, least: float) -> Floats:
    squares, axes = gram_axes(columns.T @ columns)
    return np.asarray((axes / np.sqrt(squares))[:, squares > least])


def _principal(columns: Floats) -> tuple[Floats, Floats]:
    """Return unit principal scores, the strongest first, and the weights that give them.

    The columns are in units of the noise, so a sum of squares under 1 is nothing.
    """
    weights = _whitening(columns, 1.0)
    return columns @ weights, weights
