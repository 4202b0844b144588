"""Two ways to fill holes that give no decomposition: nearest neighbours, and StructureMC."""

from collections.abc import Callable
from itertools import product

import numpy as np

from linkedmf.classic.low_rank import low_rank
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.evb.means import average_or_overall
from linkedmf.imputation.holes import Kind, classify
from linkedmf.linalg.arrays import Floats

NEIGHBORS = 10  # the default of Bioconductor's impute.knn
THRESHOLD = 2.0  # the constant in Cai, Cai and Zhang's limit on the norm of a21 a11⁻¹


def knn(data: LinkedMatrices, seed: int) -> Floats:
    """Fill each hole from the ten nearest features that have the sample, by scikit-learn."""
    from sklearn.impute import KNNImputer

    imputer = KNNImputer(n_neighbors=NEIGHBORS, keep_empty_features=True)
    return _fill_standardized(data, data.to_numpy(), imputer.fit_transform)


def structure_mc(data: LinkedMatrices, seed: int) -> Floats:
    """Fill the rows and columns that blocks lack. The method has no value for a single entry.

    It needs the rest complete, so scattered entries are first taken from EVB, block by block.
    """
    values, (rows, cols) = data.to_numpy(), data.axes
    kinds = classify(~np.isnan(values), data.axes)
    if (scattered := kinds == Kind.ENTRY).any():
        by_block = low_rank(data, joint=False, family="gaussian", seed=seed)
        values[scattered] = by_block.fitted().to_numpy()[scattered]

    def complete(matrix: Floats) -> Floats:
        known = np.nan_to_num(matrix)
        for i, j in np.ndindex(len(rows.names), len(cols.names)):
            inside = (rows.within([i]), cols.within([j]))
            holes = np.isnan(matrix[rows.spans[i], cols.spans[j]])
            # The block's missing columns are filled first, and then its rows, by transposing.
            for side, given, out in ((ROWS, known, matrix), (COLS, known.T, matrix.T)):
                columns, is_absent = np.flatnonzero(inside[1 - side]), holes.all(axis=side)
                absent, present, block = columns[is_absent], columns[~is_absent], inside[side]
                a11, a12 = given[np.ix_(~block, present)], given[np.ix_(~block, absent)]
                out[np.ix_(block, absent)] = corner(a11, a12, given[np.ix_(block, present)])
        return np.where(scattered, np.nan, matrix)

    return _fill_standardized(data, values, complete)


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


def _fill_standardized(
    data: LinkedMatrices, values: Floats, fill: Callable[[Floats], Floats]
) -> Floats:
    """Fill values after centring each feature in each column set, and scaling each block."""
    rows, cols = data.axes
    sums = np.array([np.nansum(values[:, span], axis=1) for span in cols.spans])
    counts = np.array([np.sum(~np.isnan(values[:, span]), axis=1) for span in cols.spans])
    means = average_or_overall(sums, counts, True)
    means, scales = np.repeat(means.T, cols.sizes, axis=1), np.ones(values.shape)
    for block in product(rows.spans, cols.spans):
        centered = (values[block] - means[block])[~np.isnan(values[block])]
        scales[block] = np.sqrt(centered @ centered / max(len(centered), 1)) or 1.0
    return means + scales * fill((values - means) / scales)
