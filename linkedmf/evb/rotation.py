"""The basis in which each component is near zero in as many sets as it can be."""

from collections.abc import Sequence

import numpy as np

from linkedmf.linalg.arrays import Bools, Floats

HALVINGS = 8  # of a step that does not lower the free energy, before the search ends
# Added to the curvature for components on the same sets, whose mix the data leaves open.
LEAST_CURVATURE = 1e-3


def sparsest(
    moments: Sequence[Floats], sizes: Sequence[Floats], mixable: Bools, steps: int, tol: float
) -> Floats:
    """Return the matrix A to apply to the scores, with its inverse transpose on the loadings.

    For each side, `moments` is (sets, components, components) and `sizes` is the sets' sizes, m and
    n. With a and b the diagonals of the moments in the new basis, A minimises the free energy
    ½ Σ m log a + ½ Σ n log b + (M − N) log |det A|. This is joint diagonalisation, and takes the
    quasi-Newton steps of Pham (2001), which solve a 2 × 2 system for each pair of components.

    Component r's scores may take on those of s where `mixable[r, s]`. The search ends after so many
    `steps`, or once a step gains less than `tol` for each feature and sample.
    """
    (loadings, scores), (m, n), eye = moments, sizes, np.eye(len(mixable))
    total, mix = m.sum() + n.sum(), eye
    coupling = total * (mixable & mixable.T)

    def energy(loadings: Floats, scores: Floats) -> float:
        return float(np.sum(m @ np.log(_variances(loadings)) + n @ np.log(_variances(scores)))) / 2

    now = energy(loadings, scores)
    for _ in range(steps):
        a, b = _variances(loadings), _variances(scores)
        slope = np.einsum("jr,jrs->rs", n[:, None] / b, scores)
        slope -= np.einsum("is,irs->rs", m[:, None] / a, loadings)
        curvature = ((n[:, None] / b).T @ b + a.T @ (m[:, None] / a)) * (1 + LEAST_CURVATURE)
        step = (coupling * slope.T - curvature.T * slope) / (curvature * curvature.T - coupling**2)
        step *= mixable - eye
        for _ in range(HALVINGS):
            inverse = np.linalg.inv(move := eye + step)
            tried = inverse.T @ loadings @ inverse, move @ scores @ move.T
            after = energy(*tried)
            if (gain := now - after - (m.sum() - n.sum()) * np.linalg.slogdet(move)[1]) > 0:
                break
            step /= 2
        else:
            break
        (loadings, scores), now, mix = tried, after, move @ mix
        if gain < tol * total:
            break
    return mix


def _variances(moments: Floats) -> Floats:
    return np.maximum(np.diagonal(moments, axis1=1, axis2=2), np.finfo(float).tiny ** 0.25)
