"""Two ways to fill holes that give no decomposition: nearest neighbours, and StructureMC."""

from collections.abc import Callable

import numpy as np

from linkedmf.classic.low_rank import low_rank
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.evb.means import average_or_overall
from linkedmf.imputation.holes import Kind, classify
from linkedmf.linalg.arrays import Floats

NEIGHBORS = 10
THRESHOLD = 2.0  # the authors' constant


def knn(data: LinkedMatrices, seed: int) -> Floats:
    """Fill each hole from the ten nearest features that have the sample, by scikit-learn."""
    from sklearn.impute import KNNImputer

    imputer = KNNImputer(n_neighbors=NEIGHBORS, keep_empty_features=True)
    return _on_standard_scale(data, data.to_numpy(), imputer.fit_transform)


def structure_mc(data: LinkedMatrices, seed: int) -> Floats:
    """Fill the rows and columns that blocks lack. The method has no value for a single entry.

    It needs the rest complete, so scattered entries are first taken from EVB, block by block.
    """
    values, (rows, cols) = data.to_numpy(), data.axes
    kinds = classify(~np.isnan(values), data.axes)
    if (scattered := kinds == Kind.ENTRY).any():
        values[scattered] = (
            low_rank(data, joint=False, family="gaussian", seed=seed).fitted().to_numpy()[scattered]
        )

    def complete(standard: Floats) -> Floats:
        known = np.nan_to_num(standard)
        for i, j in np.ndindex(len(rows.names), len(cols.names)):
            inside = (rows.within([i]), cols.within([j]))
            lacking = np.isnan(standard[rows.spans[i], cols.spans[j]])
            for side, given, out in ((ROWS, known, standard), (COLS, known.T, standard.T)):
                absent = lacking.all(axis=side)
                lines = np.flatnonzero(inside[1 - side])
                new, old, own, other = lines[absent], lines[~absent], inside[side], ~inside[side]
                out[np.ix_(own, new)] = corner(
                    given[np.ix_(other, old)], given[np.ix_(other, new)], given[np.ix_(own, old)]
                )
        return np.where(scattered, np.nan, standard)

    return _on_standard_scale(data, values, complete)


def corner(a11: Floats, a12: Floats, a21: Floats) -> Floats:
    """Return the missing corner of [[a11, a12], [a21, ·]] (Cai, Cai and Zhang, JASA 2016).

    After a rotation by the SVDs of the whole rows and the whole columns, it is a21 a11⁻¹ a12 at the
    highest rank for which a21 a11⁻¹ is not too large.
    """
    if a11.size and a12.size:
        left = np.linalg.svd(np.hstack([a11, a12]), full_matrices=False).U.T
        right = np.linalg.svd(np.vstack([a11, a21]), full_matrices=False)[2].T
        z11, z12, z21 = left @ a11 @ right, left @ a12, a21 @ right
        limit = THRESHOLD * np.sqrt(1 + len(a21) / len(a11))
        root = np.asarray(np.linalg.qr(z21, "r"))
        for rank in range(np.linalg.matrix_rank(z11), 0, -1):
            try:
                slopes = np.linalg.solve(z11[:rank, :rank].T, root[:rank, :rank].T)
            except np.linalg.LinAlgError:  # singular, so the slopes are infinite
                continue
            # The longest column bounds the norm from below, and usually decides.
            if np.linalg.norm(slopes, axis=1).max() <= limit and np.linalg.norm(slopes, 2) <= limit:
                return np.asarray(z21[:, :rank] @ np.linalg.solve(z11[:rank, :rank], z12[:rank]))
    return np.zeros((len(a21), a12.shape[1]))


def _on_standard_scale(
    data: LinkedMatrices, values: Floats, fill: Callable[[Floats], Floats]
) -> Floats:
    """Fill values after centring each feature in each column set, and scaling each block."""
    rows, cols = data.axes
    sums, counts = (
        np.add.reduceat(
            own,
            [s.start for s in cols.spans],
            axis=1,
            dtype=own.dtype if own.dtype != bool else int,
        ).T
        for own in (np.nan_to_num(values), ~np.isnan(values))
    )
    means = average_or_overall(sums, counts, True)
    means, scales = np.repeat(means.T, cols.sizes, axis=1), np.ones(values.shape)
    for at in ((a, b) for a in rows.spans for b in cols.spans):
        gaps = (values[at] - means[at])[~np.isnan(values[at])]
        scales[at] = np.sqrt(gaps @ gaps / max(len(gaps), 1)) or 1.0
    return means + scales * fill((values - means) / scales)
