"""The rotation of a low-rank signal to factors that each move few features and few blocks.

The signal is leftᵀ @ right, in units of the noise. Nothing here is random, and nothing depends on
how the signal is split into components or on the order of its features, samples and sets.
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from linkedmf.linalg.arrays import Floats, Ints, spans
from linkedmf.linalg.factors import Factors, gram_axes

# The squared correlation under which a feature counts as nearly unrelated to a factor.
# Larger values mix planted modules, and smaller ones make real factors less reproducible.
SMOOTHING = 0.02
# This share of the mean is added to each sample's squared signal, which bounds its weight.
WEAKEST_SAMPLE = 0.1
# The orthogonal rotation sees about this many features, and at least so many of each row set.
MOST_FEATURES, FEWEST_OF_A_SET = 4000, 250
MOST_STEPS, MOST_HALVINGS, REMEMBERED_STEPS = 50, 8, 7
SMALLEST_ANGLE, LARGEST_ANGLE = 1e-3, 0.3  # of one step, in radians
LEAST_CURVATURE = 0.05  # as a share of the slope, so that a step in a flat plane stays short
# The oblique step is shrunk toward no step, by this share of the strongest factor's variance.
# Otherwise every weak factor leans on the strong ones, until the scores are nearly collinear.
OBLIQUE_RIDGE = 0.05
# Directions with less than this share of the largest variance are rounding error.
NEGLIGIBLE = 1e-10


class Slope(NamedTuple):
    """A criterion, and its first and second derivatives by the angle between each two factors."""

    value: float
    gradient: Floats
    curvature: Floats


def factor_weights(
    left: Floats, right: Floats, heights: Sequence[int], widths: Sequence[int]
) -> Floats:
    """Return the (factors, rank) matrix whose product with `right` is the factors' scores.

    The scores span the signal, and their scale is arbitrary. The factor with the largest share of
    the `standardized` signal is first, and the cubes of each one's loadings have a positive sum.
    `heights` and `widths` are the sizes of the row sets and the column sets.
    """
    left, balanced = standardized(left, right)
    weights, loadings = _principal_axes(left, balanced)
    if not len(weights):
        return weights
    scores = weights @ balanced
    criterion = partial(
        _complexity,
        [loadings[:, at] for at in _informative(loadings, heights)],
        np.array([scores[:, at] @ scores[:, at].T for at in spans(widths)]),
        np.divide(heights, sum(heights)),
        np.divide(widths, sum(widths)),
    )
    rotation = _minimize(criterion, len(weights))
    rotation = _oblique(rotation @ loadings) @ rotation
    loadings = np.linalg.inv(rotation.T) @ loadings
    signs = np.where(np.vecdot(loadings * loadings, loadings) < 0, -1, 1)
    order = np.argsort(-shares(loadings, rotation), kind="stable")
    return np.asarray((signs[:, None] * rotation @ weights)[order])


def standardized(left: Floats, right: Floats) -> Factors:
    """Scale each feature to unit length, noise included, and even out the samples' signals.

    A loading on orthonormal scores is then like a correlation, and neither a feature with almost no
    noise nor an extreme sample can steer the factors. The samples' weights keep the total signal.
    """
    left = left / np.sqrt(_column_squares(right, left) + right.shape[1])
    squares = _column_squares(left, right)
    if not squares.any():
        return left, right
    weights = 1 / (squares + WEAKEST_SAMPLE * squares.mean())
    return left, right * np.sqrt(weights / np.average(weights, weights=squares))


def shares(left: Floats, right: Floats) -> Floats:
    """Return each component's part of the signal's sum of squares, as a mean over features."""
    return np.asarray(np.sum((left @ left.T) * (right @ right.T), axis=1) / left.shape[1])


def _column_squares(left: Floats, right: Floats) -> Floats:
    """Return the sum of squares of each column of leftᵀ @ right."""
    return np.asarray(np.einsum("kn,kn->n", left @ left.T @ right, right))


def _principal_axes(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """Return the weights that give orthonormal principal scores, and the loadings on those.

    The weights read `right` only through the signal, so collinear components are no obstacle.
    """
    values, vectors = gram_axes(left @ left.T)
    roots = np.sqrt(values)
    coordinates = (vectors * roots).T  # of the signal, in an orthonormal basis of the loadings
    variances, axes = gram_axes(coordinates @ (right @ right.T) @ coordinates.T, NEGLIGIBLE)
    singular = np.sqrt(variances)[:, None]
    return axes.T @ coordinates / singular, (singular * axes.T @ (vectors / roots).T) @ left


def _informative(loadings: Floats, heights: Sequence[int]) -> list[Ints]:
    """Return the positions of each row set's features of the highest leverage."""
    squares = loadings * loadings
    leverage, chosen = 1 / squares.sum(axis=1) @ squares, []
    for span, height in zip(spans(heights), heights, strict=True):
        count = max(MOST_FEATURES * height // sum(heights), FEWEST_OF_A_SET)
        chosen.append(span.start + np.argsort(-leverage[span])[:count])
    return chosen


def _complexity(
    row_sets: Sequence[Floats],
    grams: Floats,
    row_shares: Floats,
    column_shares: Floats,
    rotation: Floats,
) -> Slope:
    """Return the sum over factors of the mean over cells of ½ log(ε + a·b), with its derivatives.

    In a row set, a = (mean √(ε + loading²))² − ε is a smoothed squared mean absolute loading. In a
    column set, b is the mean squared score, out of the overall mean. Up to the smoothing ε, this is
    the negative log-likelihood of Laplace loadings with a scale for each block and factor.
    """
    grams = rotation @ grams @ rotation.T / column_shares[:, None, None]
    b = np.diagonal(grams, axis1=1, axis2=2)
    value, first, second = 0.0, np.zeros_like(rotation), np.zeros_like(rotation)
    by_b = np.zeros(b.shape)
    for unrotated, share in zip(row_sets, row_shares, strict=True):
        loadings, cells = rotation @ unrotated, share * column_shares[:, None]
        squares = loadings * loadings
        inverse = np.sqrt(SMOOTHING + squares)
        scale = inverse.mean(axis=1)
        np.reciprocal(inverse, out=inverse)
        a = scale**2 - SMOOTHING
        variances = SMOOTHING + a * b
        value += np.sum(cells * np.log(variances)) / 2
        by_b += cells * a / variances
        by_a = (np.sum(cells * b / variances, axis=0) * scale / loadings.shape[1])[:, None]
        first += by_a * ((loadings * inverse) @ loadings.T)
        second += by_a * SMOOTHING * ((inverse * inverse * inverse) @ squares.T)
    first += np.sum(by_b[:, :, None] * grams, axis=0)
    second += by_b.T @ b
    slopes = np.diag(first)[:, None] + np.diag(first)
    curvature = np.maximum(np.abs(second + second.T - slopes), LEAST_CURVATURE * slopes)
    return Slope(value, first - first.T, curvature)


def _minimize(criterion: Callable[[Floats], Slope], size: int) -> Floats:
    """Return the orthogonal matrix that minimises a criterion, starting from the identity.

    This is L-BFGS on the angles between factors, with the curvatures as its preconditioner, as in
    Picard-O (Ablin, Cardoso and Gramfort, 2018). The curvatures of strong and of weak factors
    differ a thousandfold and change as the factors turn, which SciPy's L-BFGS cannot be told.
    """
    rotation = identity = np.eye(size)
    here = criterion(rotation)
    memory: deque[tuple[Floats, Floats]] = deque(maxlen=REMEMBERED_STEPS)
    for _ in range(MOST_STEPS):
        step = -_newton_step(here.gradient, here.curvature, list(memory))
        step /= max(1, np.abs(step).max() / LARGEST_ANGLE)
        for _ in range(MOST_HALVINGS):
            trial = np.linalg.solve(identity - step / 2, identity + step / 2) @ rotation
            if (there := criterion(trial)).value < here.value:
                break
            step /= 2
        else:
            break
        if np.vdot(step, change := there.gradient - here.gradient) > 0:
            memory.append((step, change))
        rotation, here = trial, there
        if np.abs(step).max() < SMALLEST_ANGLE:
            break
    return rotation


def _newton_step(
    gradient: Floats, curvature: Floats, memory: list[tuple[Floats, Floats]]
) -> Floats:
    """Apply the inverse Hessian of L-BFGS, from past steps and their changes of the gradient."""
    if not memory:
        return gradient / curvature
    step, change = memory[-1]
    along = np.vdot(step, gradient) / np.vdot(step, change)
    rest = _newton_step(gradient - along * change, curvature, memory[:-1])
    return np.asarray(rest + (along - np.vdot(change, rest) / np.vdot(step, change)) * step)


def _oblique(loadings: Floats) -> Floats:
    """Return the unit rows that turn orthonormal scores into correlated ones, as promax does.

    Cubing the loadings leaves each factor its strongest features. The new scores are the
    regression of the signal on those cubes.
    """
    target = loadings * loadings * loadings
    target *= (np.vecdot(target, loadings) / np.vecdot(target, target))[:, None]
    gram = target @ target.T
    ridge = OBLIQUE_RIDGE * gram.max() * np.eye(len(gram))
    mixing = np.linalg.solve(gram + ridge, target @ loadings.T + ridge)
    return np.asarray(mixing / np.linalg.norm(mixing, axis=1, keepdims=True))
