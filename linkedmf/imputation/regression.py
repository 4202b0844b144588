"""Scattered entries: ridge regression of each sample on the others, or of each feature.

This is the Gaussian conditional under a shrunk covariance of full rank, so it keeps the long tail
of weak components that EVB drops. A row's pattern of holes costs nothing: all the regressions are
solved together by conjugate gradients, with the complete-data system as the preconditioner.
"""

from collections.abc import Sequence

import numpy as np

from linkedmf.linalg.arrays import Bools, Floats, Ints

# With a tenth of the values missing, each step cuts the error several times over.
STEPS = 3


def entry_regressions(
    reference: Floats, known: Bools, query: Floats, seen: Bools, ridges: Sequence[float]
) -> list[Floats]:
    """Predict all of `query` for each ridge. It is `reference` itself, or new columns.

    Both are filled, and `known` and `seen` mark their observed cells. The regressions run along
    the short side, and a ridge is relative to the mean square times the root of the size.
    """
    scale = float(np.sum(reference**2)) / np.sqrt(reference.size) or 1.0
    if reference.shape[0] < reference.shape[1]:
        own = np.arange(len(reference))
        gram = reference @ reference.T
        return [
            _coefficients(reference.T, gram, reference.T, known.T, r * scale, own).T @ query
            for r in ridges
        ]
    gram = reference.T @ reference
    itself = np.arange(query.shape[1]) if query is reference else None
    return [
        reference @ _coefficients(reference, gram, query, seen, r * scale, itself) for r in ridges
    ]


def _coefficients(
    design: Floats, gram: Floats, targets: Floats, seen: Bools, ridge: float, own: Ints | None
) -> Floats:
    """Regress each target on `design` over the rows where it is seen, without its `own` column."""
    ridge = float(ridge)
    inverse = np.linalg.inv(gram + ridge * np.eye(len(gram))).astype(design.dtype)

    def precondition(residual: Floats) -> Floats:
        step: Floats = inverse @ residual
        if own is not None:
            step -= inverse * (np.diagonal(step) / np.diagonal(inverse))
        return step

    tiny = np.finfo(design.dtype).tiny
    residual = design.T @ (targets * seen)
    solution, direction, size = np.zeros_like(residual), np.zeros_like(residual), np.inf
    for _ in range(STEPS):
        step = precondition(residual)
        size, last = np.maximum(np.sum(residual * step, axis=0), tiny), size
        direction = step + size / last * direction
        fitted = design @ direction
        fitted *= seen
        product = design.T @ fitted + ridge * direction
        length = size / np.maximum(np.sum(direction * product, axis=0), tiny)
        solution += length * direction
        residual -= length * product
    return solution
