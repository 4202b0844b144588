"""Cross-validated ridge regression of one table on another, for `tl.sharing`.

Tables here are samples × features, with NaN for holes.
"""

import numpy as np

from linkedmf.linalg.arrays import Bools, Floats, Ints
from linkedmf.linalg.factors import gram_axes

# Samples are scarce, so a fold trains on 90% of them. Features are many, and 80% are enough.
SAMPLE_FOLDS, FEATURE_FOLDS = 10, 5
# The penalties to try, in units of the mean eigenvalue. An infinite one predicts the means.
PENALTIES = np.append(np.inf, np.logspace(3, -4, 29))
ROUNDING = 1e-12  # a deviation under this share of its mean is rounding error


def across_samples(
    predictors: Floats, target: Floats, groups: Ints, rng: np.random.Generator
) -> Floats:
    """Predict each sample's `target` from its `predictors`, by a regression on other samples.

    Each group has its own means, which are learned within the folds too. The result is each
    sample's residual and total sum of squares, as (2, samples).
    """
    folds = np.empty(len(groups), int)
    folds[np.lexsort((rng.random(len(groups)), groups))] = np.arange(len(groups)) % SAMPLE_FOLDS
    sums = np.zeros((2, len(groups)))
    for fold in np.unique(folds):
        held = folds == fold
        x, y = (centered(table, groups, ~held) for table in (predictors, target))
        dof = int(np.sum(~held)) - len(np.unique(groups[~held]))
        predicted = _ridge(x[~held], y[~held], np.nan_to_num(x[held]), dof)
        sums[:, held] = [np.nansum(part**2, axis=1) for part in (y[held] - predicted, y[held])]
    return sums


def across_features(source: Floats, target: Floats, scales: Floats, order: Ints) -> Floats:
    """Predict each `target` sample as a combination of the `source` samples.

    The combination that predicts a feature is fitted on other features, in folds that follow
    `order`. The result is as for `across_samples`, after each feature is multiplied by its scale.
    """
    x, y = np.nan_to_num(source.T[order]), target.T[order]
    residuals, folds = y.copy(), np.arange(len(y)) % FEATURE_FOLDS
    for fold in np.unique(folds):
        held = folds == fold
        residuals[held] -= _ridge(x[~held], y[~held], x[held], int(np.sum(~held)))
    return np.array([np.nansum((part.T * scales[order]) ** 2, axis=1) for part in (residuals, y)])


def centered(values: Floats, groups: Ints | None = None, learned: Bools | None = None) -> Floats:
    """Subtract each group's means, taken over the samples that `learned` marks, or over all.

    A value becomes a hole if those samples give it no mean.
    """
    codes = np.unique(np.zeros(len(values)) if groups is None else groups, return_inverse=True)[1]
    members = np.eye(codes.max() + 1)[codes].T * (1 if learned is None else learned)
    holes = np.isnan(values)
    counts = members @ ~holes
    means = (members @ np.where(holes, 0, values) / np.where(counts > 0, counts, np.nan))[codes]
    deviations: Floats = values - means
    deviations[np.abs(deviations) < ROUNDING * np.abs(means)] = 0
    return deviations


def standardized(values: Floats) -> tuple[Floats, Floats]:
    """Return the features that vary, scaled to a mean square of 1, and their former scales."""
    squares, counts = np.nansum(values**2, axis=0), np.sum(~np.isnan(values), axis=0)
    scales = np.sqrt(squares[squares > 0] / counts[squares > 0])
    return values[:, squares > 0] / scales, scales


def _ridge(x: Floats, y: Floats, new: Floats, dof: int) -> Floats:
    """Regress the columns of `y` on those of `x`, and return the predictions for the rows `new`.

    One penalty serves all the columns, and is chosen by generalised cross-validation with `dof`
    independent rows.
    """
    variances, axes = gram_axes(x.T @ x)
    if not len(variances) or not y.size:
        return np.zeros((len(new), y.shape[1]))
    holes, axes = np.isnan(y), axes / np.sqrt(variances)
    y = np.where(holes, 0, y)
    coefficients = (x @ axes).T @ y
    ratios = PENALTIES[:, None] * variances.mean() / variances
    # Squared ratios cut off more sharply than a ridge, which suits a few directions in noise. They
    # are offered only while they leave half the degrees of freedom, which the criterion needs.
    sharp = 1 / (1 + ratios**2)
    shrinkage = np.vstack([1 / (1 + ratios), sharp[sharp.sum(axis=1) < dof / 2]])
    errors = np.sum(y**2) - (shrinkage * (2 - shrinkage)) @ np.sum(coefficients**2, axis=1)
    best = shrinkage[np.argmin(errors / (dof - shrinkage.sum(axis=1)) ** 2)]
    # Zeros in the holes shrink a column's predictions by its observed share, so that is undone. A
    # column with more holes than the average has less information, and stays partly shrunk.
    observed = 1 - holes.mean(axis=0)
    return np.asarray(
        (new @ axes * best) @ coefficients / np.maximum(observed, observed.mean() or 1)
    )
