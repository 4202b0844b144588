"""The mix of components under which each is zero in as many sets as it can be."""

from collections.abc import Sequence

import numpy as np

from linkedmf.linalg.arrays import Floats

MOST_STEPS, HALVINGS = 40, 8
SETTLED = 1e-3  # the gain in a step, for each feature and sample
LEAST_CURVATURE = 1e-3  # for components on the same sets, whose mix the data leaves open


def sparsest(moments: Sequence[Floats], sizes: Sequence[Floats]) -> Floats:
    """Return A, to apply to the scores, with its inverse transpose on the loadings.

    For each side, `moments` is (sets, components, components) and `sizes` is the sets' sizes, m and
    n. With a and b the diagonals of the moments after the mix, A minimises the free energy
    ½ Σ m log a + ½ Σ n log b + (M − N) log |det A|. This is joint diagonalisation, and takes the
    quasi-Newton steps of Pham (2001), which solve a 2 × 2 system for each pair of components.
    """
    (loadings, scores), (m, n), eye = moments, sizes, np.eye(moments[0].shape[1])
    total, mix = m.sum() + n.sum(), eye

    def energy(loadings: Floats, scores: Floats) -> float:
        return (
            float(
                m @ np.log(_diagonals(loadings)).sum(axis=1)
                + n @ np.log(_diagonals(scores)).sum(axis=1)
            )
            / 2
        )

    now = energy(loadings, scores)
    for _ in range(MOST_STEPS):
        a, b = _diagonals(loadings), _diagonals(scores)
        slope = np.einsum("jr,jrs->rs", n[:, None] / b, scores) - np.einsum(
            "is,irs->rs", m[:, None] / a, loadings
        )
        curvature = (n[:, None] / b).T @ b + a.T @ (m[:, None] / a)
        curvature *= 1 + LEAST_CURVATURE
        step = (
            (1 - eye)
            * (total * slope.T - curvature.T * slope)
            / (curvature * curvature.T - total**2)
        )
        for _ in range(HALVINGS):
            turn = eye + step
            back = np.linalg.inv(turn)
            tried = back.T @ loadings @ back, turn @ scores @ turn.T
            after = energy(*tried)
            if (gain := now - after - (m.sum() - n.sum()) * np.linalg.slogdet(turn)[1]) > 0:
                break
            step /= 2
        else:
            break
        (loadings, scores), now, mix = tried, after, turn @ mix
        if gain < SETTLED * total:
            break
    return mix


def _diagonals(moments: Floats) -> Floats:
    return np.maximum(np.diagonal(moments, axis1=1, axis2=2), np.finfo(float).tiny ** 0.25)
