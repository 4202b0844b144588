"""A factorisation of the interactions, as a `Decomposition` of their grid."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from linkedmf.core.grid.presence import Support
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.model import Model
from linkedmf.core.result.solution import Convergence, Solution
from linkedmf.linalg.arrays import Floats, Sparse
from linkedmf.linalg.factors import principal_axes
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.described import Described
from linkedmf.recommend.ids import ITEM, USER
from linkedmf.recommend.interactions import linked


def decomposition(
    catalog: Catalog,
    vectors: Sequence[Floats],
    means: Floats,
    noise_sd: Floats,
    convergence: Convergence,
    settings: Mapping[str, Any],
) -> Decomposition:
    """Return interactions = means + the product of the users' and the items' `vectors` + noise.

    `means` and `noise_sd` are by item. The one module also covers the blocks of features, on their
    common scale, with the part of them that the vectors explain.
    """
    of_users, of_items = (
        own.values.astype(np.float64) if own else None for own in catalog.features
    )
    given = [
        Described(ids, own.labels, values) if own else None
        for own, ids, values in zip(
            catalog.features, catalog.ids, (of_users, of_items), strict=True
        )
    ]
    data = linked(catalog.ids, catalog.block, given)
    users, items = vectors[USER], vectors[ITEM] / noise_sd[:, None]
    left, right, all_means, all_sd = [items], [users], [[means]], [[noise_sd]]
    if of_items is not None:
        scores, sd = _explained(of_items, items, np.zeros(of_items.shape[1]))
        right.append(scores / sd)
        all_means[0].append(np.zeros_like(means))
        all_sd[0].append(np.full_like(means, sd))
    if of_users is not None:
        loadings, sd = _explained(of_users, users, centers := of_users.mean(axis=0))
        left.append(loadings / sd)
        all_means.append([centers] * len(data.col_sets))
        all_sd.append([np.full_like(centers, sd)] * len(data.col_sets))
    modules = {}
    if users.any() and items.any():
        support = Support.everything(len(data.row_sets), len(data.col_sets))
        modules[support] = _of_full_rank(np.vstack(left).T, np.vstack(right).T)
    levels = [np.array(own) for own in all_means]
    model = Model(modules, levels, [np.array(own) for own in all_sd], data.axes[1].sizes, levels)
    return Decomposition(data, Solution(model, convergence), method="EVB", settings=settings)


def _explained(features: Sparse, vectors: Floats, centers: Floats) -> tuple[Floats, float]:
    """Regress centred features on vectors. Returns the coefficients and the residual sd."""
    products = features.T @ vectors - np.outer(centers, vectors.sum(axis=0))
    coefficients = products @ np.linalg.pinv(vectors.T @ vectors, hermitian=True)
    total = features.data @ features.data - len(vectors) * centers @ centers
    variance = (total - np.vdot(coefficients, products)) / np.prod(features.shape)
    return coefficients, float(np.sqrt(max(variance, 1e-12)))


def _of_full_rank(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    left, right = principal_axes(left, right)
    lengths = np.linalg.norm(left, axis=1)
    return left[kept := lengths > 1e-6 * lengths[0]], right[kept]
