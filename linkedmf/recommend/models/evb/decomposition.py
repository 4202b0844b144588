"""A fit of EVB, as a `Decomposition` of the grid of interactions and features."""

from collections.abc import Mapping, Sequence

import numpy as np

from linkedmf.core.grid.presence import Support
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.model import Model
from linkedmf.core.result.solution import Convergence, Solution
from linkedmf.evb.shrinkage import evb_rule
from linkedmf.evb.spectrum import noise_variance
from linkedmf.linalg.arrays import Floats, Sparse
from linkedmf.linalg.factors import principal_axes
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.features import FeatureTable
from linkedmf.recommend.data.grids import to_grid
from linkedmf.recommend.data.ids import ITEM, USER
from linkedmf.recommend.models.evb.implicit import SpectralScorer
from linkedmf.recommend.models.evb.ratings import PosteriorScorer
from linkedmf.recommend.training.spectrum import Normalized

REFRESH_STEPS = 2  # of subspace iteration from the fit's axes, which also takes in folded-in users
# Data of exactly low rank has no noise but rounding. These are the least noise variances: of the
# interactions as a share of their mean square, and of the scaled features.
LEAST_NOISE_SHARE, LEAST_FEATURE_NOISE = 1e-7, 1e-12
RANK_TOLERANCE = 1e-6  # a singular value under this share of the largest is rounding error


def of_ratings(catalog: Catalog, scorer: PosteriorScorer) -> Decomposition:
    """Return a fit of ratings. The means are the items', and the users' biases are a component."""
    users, items, scale = scorer.users.astype(float), scorer.items.astype(float), scorer.scale
    means = scale.offset + scale.unit * items[:, 0]
    sd = np.full(len(items), scale.unit * scorer.noise**0.5)
    vectors = users[:, 1:], scale.unit * items[:, 1:]
    return _decomposition(catalog, vectors, (means, sd), scorer.convergence, {})


def of_implicit(catalog: Catalog, scorer: SpectralScorer) -> Decomposition:
    """Return the components of implicit data that pass EVB's threshold, with EVB's shrinkage."""
    start = np.pad(scorer.axes, ((0, len(catalog.ids[ITEM]) - len(scorer.axes)), (0, 0)))
    matrix, row_scale, column_scale, spectrum = Normalized.of(catalog.pairs, start, REFRESH_STEPS)
    (squares, scores, axes), (m, n) = spectrum, catalog.active
    # The estimate of the noise needs only the sum of the squares that were not computed.
    total, others = np.sum(matrix.data**2, dtype=np.float64), max(min(m, n) - len(squares), 0)
    rest = np.full(others, np.clip((total - squares.sum()) / max(others, 1), 0, squares[-1]))
    noise = max(noise_variance(np.append(squares, rest), m, n), LEAST_NOISE_SHARE * total / (m * n))
    shares = evb_rule(m, n)(squares / noise)
    users = scores[:, shares > 0] * shares[shares > 0] / row_scale[:, None]
    items = axes[:, shares > 0].astype(float) / column_scale[:, None]
    sd = np.sqrt(noise * np.mean(row_scale**-2.0, dtype=float)) / column_scale.astype(float)
    moments, convergence = (np.zeros(len(items)), sd), Convergence(True, 0, 0.0)
    return _decomposition(catalog, (users, items), moments, convergence, scorer.choices)


def _decomposition(
    catalog: Catalog,
    vectors: Sequence[Floats],
    moments: tuple[Floats, Floats],
    convergence: Convergence,
    settings: Mapping[str, float],
) -> Decomposition:
    """Return interactions = means + the product of the users' and the items' `vectors` + noise.

    `moments` are each item's mean and noise sd. The one module also covers the blocks of features,
    on their common scale, with the part of them that the vectors explain.
    """
    of_users, of_items = (
        FeatureTable(ids, features.labels, features.values.astype(float)) if features else None
        for ids, features in zip(catalog.ids, catalog.features, strict=True)
    )
    data, (item_means, item_sd) = to_grid(catalog, (of_users, of_items)), moments
    users, items = vectors[USER], vectors[ITEM] / item_sd[:, None]
    left, right, means, noise_sd = [items], [users], [item_means[None]], [item_sd[None]]
    if of_items:
        scores, sd = _explained(of_items.values, items, np.zeros(len(of_items.labels)))
        right.append(scores / sd)
        means[0] = np.vstack([item_means, np.zeros_like(item_means)])
        noise_sd[0] = np.vstack([item_sd, np.full_like(item_sd, sd)])
    if of_users:
        loadings, sd = _explained(of_users.values, users, centers := of_users.values.mean(axis=0))
        left.append(loadings / sd)
        means.append(np.tile(centers, (len(data.col_sets), 1)))
        noise_sd.append(np.full_like(means[-1], sd))
    modules = {}
    if users.any() and items.any():
        loadings, scores = principal_axes(np.vstack(left).T, np.vstack(right).T)
        values = np.linalg.norm(loadings, axis=1)
        kept = values > RANK_TOLERANCE * values[0]
        modules[Support.everything(len(left), len(right))] = loadings[kept], scores[kept]
    model = Model(modules, means, noise_sd, data.axes[1].sizes, means)
    return Decomposition(data, Solution(model, convergence), method="EVB", settings=settings)


def _explained(features: Sparse, vectors: Floats, centers: Floats) -> tuple[Floats, float]:
    """Regress centred features on vectors. Returns the coefficients and the residual sd."""
    products = features.T @ vectors - np.outer(centers, vectors.sum(axis=0))
    coefficients = products @ np.linalg.pinv(vectors.T @ vectors, hermitian=True)
    total = features.data @ features.data - len(vectors) * centers @ centers
    variance = (total - np.vdot(coefficients, products)) / np.prod(features.shape)
    return coefficients, float(np.sqrt(max(variance, LEAST_FEATURE_NOISE)))
