"""The inner hold-out, from which the stack learns its weights and the size of its errors.

It hides values in the patterns of the data's real holes, refits the model, and predicts them.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.preprocess.samples import Samples
from linkedmf.core.result.model import Model
from linkedmf.imputation.holes import Cells, Kind, MaskSampler, cells_by_kind, classify, without
from linkedmf.imputation.stack.predictors import Predictors, predictor_names
from linkedmf.imputation.stack.standardized import Standardized
from linkedmf.imputation.uncertainty.error_model import ErrorModel
from linkedmf.imputation.uncertainty.variances import Variances
from linkedmf.linalg.arrays import Bools, Floats, Ints

logger = logging.getLogger(__name__)

# The shares hidden of the entries, and of each block's columns and rows. They are small, so that
# the refitted model is nearly as good as the real one.
HIDDEN_ENTRIES, HIDDEN_LINES = 0.04, 0.06
# A small grid is held out several times, until the repeats add up to about this many cells.
WANTED_CELLS, MOST_REPEATS = 10**6, 3
# A kind of hole with fewer held-out cells than this gets no weights, only the model's values.
FEWEST_CELLS = 30
# A row set's regression also uses the average moments of all row sets, with this weight.
POOLING = 0.5
# A cell's weight in that regression is its noise variance over the median one, up to this limit.
MOST_CELL_WEIGHT = 9.0
# If the stack cuts the squared error of the means by less than this share, the means are used.
LEAST_GAIN = 0.002
# The ridge on the weights, as a share of the true values' sum of squares. It is lowered where the
# model is nearly exact.
WEIGHT_RIDGE = 1e-4


@dataclass(frozen=True)
class HoldoutSummary:
    """What a result keeps of the inner hold-out, for its tables, intervals and draws.

    Attributes
    ----------
    validation, weights
        The tables of `Imputation`.
    quantiles
        Of |error| / sd, at evenly spaced levels from 0 to 1.
    correlations
        Between the errors of one feature in one column set.
    """

    validation: pd.DataFrame
    weights: pd.DataFrame
    quantiles: dict[Kind, Floats]
    correlations: dict[Kind, float]


@dataclass(frozen=True)
class Calibration:
    """What the inner hold-out learned, for each kind of hole with enough held-out cells."""

    weights: dict[Kind, Floats]  # (row sets, predictors)
    error_models: dict[Kind, ErrorModel]
    summary: HoldoutSummary


@dataclass(frozen=True)
class _Trial:
    """Hidden cells of one kind in one row set, in units of the noise."""

    cells: Cells
    predictions: Floats  # (predictors, cells)
    truth: Floats
    cell_weights: Floats
    groups: Ints  # a number for each cell's (feature, column set)
    covariates: Floats  # of the error model


def calibrate(
    data: LinkedMatrices, refit: Callable[[LinkedMatrices], Model], *, stack: bool, seed: int
) -> Calibration:
    """Run the inner hold-out. Without the `stack`, the one predictor is the model's signal."""
    truth, trials = data.to_numpy(), defaultdict(list)
    for number, (hidden, kinds) in enumerate(_masks(data, truth, seed), 1):
        logger.info("Hold-out %d", number)
        masked = without(data, hidden)
        for trial in _trials(masked, refit(masked), truth, hidden, kinds, stack=stack):
            trials[trial.cells.kind].append(trial)

    weights, error_models, quantiles, correlations, measured, listed = {}, {}, {}, {}, [], []
    for kind, found in sorted(trials.items()):
        if sum(len(trial.truth) for trial in found) < FEWEST_CELLS:
            continue
        moments, counts = _moments(found, len(data.row_sets))
        pooled = POOLING * (moments.sum(axis=0) / np.count_nonzero(counts))
        weights[kind] = np.array([_weights(each + pooled) if stack else [1.0] for each in moments])
        error_models[kind], quantiles[kind], correlations[kind] = _errors(found, weights[kind])
        for i, row in enumerate(weights[kind]):
            key = kind.name.lower(), data.row_sets[i]
            listed += [(*key, *pair) for pair in zip(predictor_names(kind), row, strict=False)]
            if counts[i]:
                measured.append((*key, counts[i], _error(moments[i], row), _error(moments[i])))
    summary = HoldoutSummary(*holdout_tables(measured, listed), quantiles, correlations)
    return Calibration(weights, error_models, summary)


def holdout_tables(validation: list[Any], weights: list[Any]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Name the columns of the tables `validation` and `weights`, which are given as rows."""
    return (
        pd.DataFrame(validation, columns=["kind", "row_set", "cells", "error", "error_of_model"]),
        pd.DataFrame(weights, columns=["kind", "row_set", "predictor", "weight"]),
    )


def _masks(data: LinkedMatrices, truth: Floats, seed: int) -> Iterator[tuple[Bools, set[Kind]]]:
    """Yield the cells that each repeat hides, and the kinds of hole that it tests."""
    axes, sampler = data.axes, MaskSampler(truth, data.axes, seed)
    present = np.bincount(classify(~np.isnan(truth), axes).ravel(), minlength=len(Kind) + 1) > 0
    kinds = {Kind.ENTRY, Kind.COLUMN} | ({Kind.ROW} if present[Kind.ROW] else set())
    repeats = min(max(round(WANTED_CELLS / truth.size), 1), MOST_REPEATS)
    for _ in range(repeats):
        yield sampler.cells(kinds, HIDDEN_ENTRIES, HIDDEN_LINES, like_holes=True), kinds
    for i, j in islice(sampler.blocks(data), repeats if present[Kind.BLOCK] else 0):
        block = np.outer(axes[ROWS].within([i]), axes[COLS].within([j]))
        yield block & ~np.isnan(truth), {Kind.BLOCK}


def _trials(
    masked: LinkedMatrices,
    model: Model,
    truth: Floats,
    hidden: Bools,
    kinds: set[Kind],
    *,
    stack: bool,
) -> Iterator[_Trial]:
    """Predict the hidden cells whose feature and sample both have values left."""
    training = Standardized.of(Samples.of(masked), model, fitted=True)
    predictors, variances = Predictors(training, stack=stack), Variances(training)
    row_sets = masked.axes[ROWS].spans
    usable = hidden & np.outer(training.feature_seen, training.sample_seen)
    for cells in cells_by_kind(classify(training.observed, masked.axes) * usable, row_sets):
        if cells.kind in kinds:
            at = cells.rows, training.col_set[cells.columns]
            predictions, explained = predictors.predict(training, cells)
            sd, median = training.sd[at], np.median(training.sd[row_sets[cells.row_set]], axis=0)
            yield _Trial(
                cells,
                predictions,
                (truth[cells.at] - training.means[at]) / sd,
                np.minimum((sd / median[at[COLS]]) ** 2, MOST_CELL_WEIGHT),
                np.ravel_multi_index(at, training.sd.shape),
                variances.covariates(training, cells, predictions[0], explained),
            )


def _moments(trials: list[_Trial], row_sets: int) -> tuple[Floats, Ints]:
    """Return each row set's cross products of (predictors, truth), and its number of cells.

    The products are scaled so that the truth's sum of squares is 1.
    """
    size = len(trials[0].predictions) + 1
    moments, counts = np.zeros((row_sets, size, size)), np.zeros(row_sets, int)
    for trial in trials:
        both = np.vstack([trial.predictions, trial.truth])
        moments[trial.cells.row_set] += (both * trial.cell_weights) @ both.T
        counts[trial.cells.row_set] += len(trial.truth)
    return moments / np.maximum(moments[:, -1:, -1:], np.finfo(float).tiny), counts


def _weights(moments: Floats) -> Floats:
    """Return the non-negative least-squares weights, from the moments of predictors and truth."""
    ridge = WEIGHT_RIDGE * min(moments[-1, -1], max(_error(moments), 0) / WEIGHT_RIDGE**0.5)
    values, vectors = np.linalg.eigh(moments + ridge * np.eye(len(moments)))
    root = (vectors * np.sqrt(np.maximum(values, 0))).T  # a data matrix with these moments
    weights: Floats = nnls(root[:, :-1], root[:, -1], maxiter=100 * len(moments))[0]
    gains = _error(moments, weights) < (1 - LEAST_GAIN) * moments[-1, -1]
    return weights if gains else np.zeros_like(weights)


def _error(moments: Floats, weights: Floats | None = None) -> float:
    """Return the squared error of weighted predictors; by default, of the model's signal alone."""
    contrast = np.append(np.eye(len(moments) - 1)[0] if weights is None else weights, -1)
    return float(contrast @ moments @ contrast)


def _errors(trials: list[_Trial], weights: Floats) -> tuple[ErrorModel, Floats, float]:
    """Return the model of the stack's errors, their quantiles and their intraclass correlation."""
    errors = [trial.truth - weights[trial.cells.row_set] @ trial.predictions for trial in trials]
    row_set = np.repeat([t.cells.row_set for t in trials], [len(t.truth) for t in trials])
    covariates = np.hstack([trial.covariates for trial in trials])
    model, quantiles = ErrorModel.learn(covariates, row_set, len(weights), np.concatenate(errors))
    products = pairs = 0.0
    for trial, error in zip(trials, errors, strict=True):
        z = error / model.sd(trial.covariates, trial.cells.row_set)
        products += np.sum(np.bincount(trial.groups, z) ** 2) - z @ z
        pairs += np.sum(np.bincount(trial.groups) ** 2) - len(z)
    return model, quantiles, float(np.clip(products / max(pairs, 1), 0, 1))
