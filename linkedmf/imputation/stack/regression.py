"""Scattered entries: ridge regression of each sample on the others, or of each feature.

This is the Gaussian conditional under a shrunk covariance of full rank, so it keeps the long tail
of weak components that EVB drops. Each regression has a different pattern of holes, but all are
solved together by conjugate gradients, with the complete-data system as the preconditioner.
"""

from collections.abc import Sequence

import numpy as np

from linkedmf.linalg.arrays import Bools, Floats
from linkedmf.linalg.iterative import conjugate_gradients

# Steps of conjugate gradients. With 10% of the values missing, three leave an error under 0.1%.
STEPS = 3


def entry_regressions(
    training: Floats, known: Bools, query: Floats, seen: Bools, ridges: Sequence[float]
) -> list[Floats]:
    """Predict all of `query` for each ridge. It is `training` itself, or new columns.

    Both have their holes filled, and `known` and `seen` mark their observed cells. Samples are
    regressed on samples if they are fewer than the features, and else features on features. A ridge
    is relative to the mean square times the square root of the number of cells.
    """
    scale = float(np.sum(training**2)) / np.sqrt(training.size) or 1.0
    if training.shape[0] < training.shape[1]:
        design, gram = training.T, training @ training.T
        return [_coefficients(design, gram, design, known.T, r * scale).T @ query for r in ridges]
    gram = training.T @ training
    return [training @ _coefficients(training, gram, query, seen, r * scale) for r in ridges]


def _coefficients(design: Floats, gram: Floats, new: Floats, seen: Bools, ridge: float) -> Floats:
    """Regress each column of `new` on `design`, over the rows where it is `seen`.

    If `new` is `design` itself, each column is left out of its regression.
    """
    ridge = float(ridge)
    inverse = np.linalg.inv(gram + ridge * np.eye(len(gram))).astype(design.dtype)

    def precondition(residual: Floats) -> Floats:
        step: Floats = inverse @ residual
        if new is design:
            step -= inverse * (np.diagonal(step) / np.diagonal(inverse))
        return step

    def product(direction: Floats) -> Floats:
        fitted = design @ direction
        fitted *= seen
        return np.asarray(design.T @ fitted + ridge * direction)

    residual = design.T @ (new * seen)
    start = np.zeros_like(residual)
    return np.asarray(conjugate_gradients(product, precondition, start, residual, STEPS))
