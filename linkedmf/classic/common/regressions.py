"""The weighted regressions that GIPCA and the bi-factor model alternate.

`ranks` is the joint rank and then each block's individual rank. `scores` is (components, samples)
in that order. A block's `coefficients` is (features, 1 + its components): each feature's mean, and
then its loadings on the joint components and on the block's individual ones.
"""

from collections.abc import Sequence

import numpy as np

from linkedmf.core.grid.presence import Support
from linkedmf.linalg.arrays import Floats, Ints, spans
from linkedmf.linalg.factors import Factors


def observed_means(values: Floats) -> Floats:
    """Return each row's mean over the cells that are not NaN, or 0 if it has none."""
    counts = np.sum(~np.isnan(values), axis=1)
    return np.asarray(np.nansum(values, axis=1, dtype=float) / np.maximum(counts, 1))


def weighted_grams(weights: Floats, design: Floats) -> Floats:
    """Return Σⱼ weights[i, j] · design[:, j] design[:, j]ᵀ for each row i of the weights."""
    outer = (design[:, None] * design).reshape(-1, design.shape[1])
    return np.asarray(weights @ outer.T).reshape(len(weights), len(design), len(design))


def solve_each(matrices: Floats, right_sides: Floats) -> Floats:
    """Solve a stack of linear systems, each for its row of `right_sides`."""
    return np.asarray(np.linalg.solve(matrices, right_sides[..., None])[..., 0])


def block_components(ranks: Sequence[int]) -> list[Ints]:
    """Return the rows of the scores that each block loads on."""
    joint, *individual = spans(ranks)
    return [np.r_[joint, span] for span in individual]


class ScoreEquations:
    """Each sample's normal equations for its scores under a ridge, summed over the blocks."""

    def __init__(self, components: int, samples: int, ridge: float) -> None:
        self.matrices = np.tile(ridge * np.eye(components), (samples, 1, 1))
        self.right_sides = np.zeros((samples, components))

    def add(
        self, rows: Ints, weights: Floats, response: Floats, coefficients: Floats, sd: Floats
    ) -> None:
        """Add a block that loads on these `rows` of the scores. Its response is weighted."""
        means, loadings = coefficients[:, :1], coefficients[:, 1:] / sd
        self.matrices[:, rows[:, None], rows] += weighted_grams(weights.T, loadings.T)
        loadings = loadings / sd
        self.right_sides[:, rows] += response.T @ loadings - weights.T @ (loadings * means)


def joint_and_individual(
    loadings: Sequence[Floats], scores: Floats, ranks: Sequence[int]
) -> dict[Support, Factors]:
    """Return the modules that are not zero, from each block's (features, components) loadings."""
    features = spans(map(len, loadings))
    stacked = np.zeros((len(scores), features[-1].stop))
    for rows, span, block in zip(block_components(ranks), features, loadings, strict=True):
        stacked[rows, span] = block.T
    row_sets = [tuple(range(len(loadings))), *zip(range(len(loadings)))]
    return {
        Support(sets, (0,)): (stacked[span], scores[span])
        for sets, span in zip(row_sets, spans(ranks), strict=True)
        if stacked[span].any()
    }
