"""Noise variances from residuals, with the fitted degrees of freedom accounted for.

Arrays that describe a row set are (column sets, features).
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from linkedmf.core.moderation import moderated, variance_prior
from linkedmf.linalg.arrays import Floats, Ints

# A variance is the level of its block, (row sets, column sets), times the level of its feature.
Levels: TypeAlias = tuple[Floats, list[Floats]]

# A feature's noise, as a share of its variance, is at least this part of the typical share.
# Otherwise a component could take one feature for itself and drive its noise to zero.
LEAST_NOISE_SHARE = 0.01
# Block levels and feature levels are nearly orthogonal, so a few alternations fit both.
ALTERNATIONS = 2
# Blocks depart from row level × column level only by what passes so many standard deviations.
INTERACTION_MARGIN = 4.0
_INFORMATION = np.concatenate([[0.0], np.geomspace(1e-8, 1, 64)])


def residual_dof(
    counts: Ints, size: int, weights: Floats, shares: Floats, leverage: Floats
) -> Floats:
    """Return the degrees of freedom that a fit leaves to each feature of one block.

    A feature has `counts` of the block's `size` degrees of freedom. Its loading on a component
    uses zw / (1 + zw) of one, where w is the component's weight and z is the part of the
    information about it that the feature has; `shares` of that falls in this block. With y · size
    used by all components, z = (counts / size − y) / (1 − y): this is 1 for a complete feature, and
    keeps y under counts / size for a sparse one. The scores then use `leverage` of what is left;
    overlapping modules can take that past 1, and the result below zero.
    """
    information = _INFORMATION[:, None] * weights
    used = np.minimum(information / (1 + information) @ shares / size, 1 - 1e-6)
    left = _INFORMATION * (1 - used)
    by_count = size * np.interp(np.arange(size + 1) / size, used + left, left)
    return np.asarray(by_count[counts] * (1 - leverage))


def block_levels(squares: Sequence[Floats], dof: Sequence[Floats]) -> Levels:
    """Estimate one variance for each block, from each row set's residual sums of squares."""
    blocks = np.array([_pooled(*row_set) for row_set in zip(squares, dof, strict=True)])
    return blocks, [np.ones(row_set.shape[1]) for row_set in squares]


def feature_levels(
    squares: Sequence[Floats], dof: Sequence[Floats], totals: Sequence[Floats]
) -> Levels:
    """Estimate a level for each block and each feature. `totals` are the squares before the fit."""
    fits = [_two_way(*row_set) for row_set in zip(squares, dof, totals, strict=True)]
    return np.array([blocks for blocks, _ in fits]), [features for _, features in fits]


def spread_levels(levels: Floats, features: Sequence[Floats]) -> list[Floats]:
    """Multiply blocks' levels by features'. A level of zero is unknown, and is predicted."""
    known = levels > 0
    if not known.all():
        levels = np.where(known, levels, _product_fit(levels, known.astype(float)))
    return [np.outer(*row_set) for row_set in zip(levels, features, strict=True)]


def moderate(variances: Floats, dof: Floats) -> Floats:
    """Shrink variances toward their common level, as far as their spread is sampling error."""
    prior, prior_dof = variance_prior(variances, dof)
    if np.isinf(prior_dof):
        return np.full_like(variances, prior)
    return moderated(dof * variances, dof, prior, prior_dof)


def _two_way(squares: Floats, dof: Floats, totals: Floats) -> tuple[Floats, Floats]:
    """Fit one row set's block levels and moderated feature levels."""
    blocks, feature_dof = _pooled(squares, dof), dof.sum(axis=0)
    if not blocks.any():
        return blocks, np.ones_like(feature_dof)
    for _ in range(ALTERNATIONS):
        features = _ratio(_ratio(1.0, blocks) @ squares, feature_dof)
        blocks = _ratio(squares @ _ratio(1.0, features), dof.sum(axis=1))
    features, total = (
        _ratio(_ratio(1.0, blocks) @ sums, feature_dof) for sums in (squares, totals)
    )
    known = features > 0
    typical = np.exp(np.mean(np.log(features[known] / total[known])))
    return blocks, moderate(np.maximum(features, LEAST_NOISE_SHARE * typical * total), feature_dof)


def without_chance(levels: Floats, dof: Floats) -> Floats:
    """Remove from the levels the interaction that sampling error explains.

    Dividing a shared module by levels that are no product of row and column levels raises its
    rank, and for a strong module even an error of 1% would show as a false component.
    """
    known = levels > 0
    free = known.sum() - known.any(axis=0).sum() - known.any(axis=1).sum() + 1
    if free <= 0 or not known.any():
        return levels
    weights = dof / 2  # the precision of a log variance
    product = _product_fit(levels, weights * known)
    gaps = np.log(np.where(known, levels / product, 1.0))
    chance = free + INTERACTION_MARGIN * np.sqrt(2 * free)
    kept = 1 - chance / max(np.sum(weights * gaps**2), chance)
    return np.asarray(known * product * np.exp(kept * gaps))


def _product_fit(levels: Floats, weights: Floats) -> Floats:
    """Fit level = row level × column level, by weighted least squares on the logs."""
    rows, cols = levels.shape
    design = np.hstack([np.repeat(np.eye(rows), cols, axis=0), np.tile(np.eye(cols), (rows, 1))])
    root = np.sqrt(weights).ravel()
    logs = np.log(np.where(weights > 0, levels, 1.0)).ravel()
    # Where the blocks leave it open, a slight pull on the columns leaves the units to the rows.
    pull = 1e-6 * np.eye(rows + cols)[rows:]
    system = np.vstack([design * root[:, None], pull])
    effects = np.linalg.lstsq(system, np.append(logs * root, np.zeros(cols)))[0]
    return np.asarray(np.exp(design @ effects).reshape(rows, cols))


def _pooled(squares: Floats, dof: Floats) -> Floats:
    return _ratio(squares.sum(axis=1), dof.sum(axis=1))


def _ratio(top: Floats | float, bottom: Floats) -> Floats:
    return np.asarray(np.divide(top, bottom, out=np.zeros_like(bottom), where=bottom > 0))
