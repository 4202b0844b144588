"""The inner hold-out: hide values as the data's own holes lie, refit, and learn from the errors."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS, Support
from linkedmf.core.preprocess.samples import Samples
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.model import Model
from linkedmf.core.result.solution import SolverOptions
from linkedmf.evb.grid_fit import fit_grid
from linkedmf.imputation.error_model import ErrorModel
from linkedmf.imputation.holes import Hider, Kind, classify, without
from linkedmf.imputation.predictors import NAMES, Cells, Predictors, cells_by_kind
from linkedmf.imputation.standard import Standard
from linkedmf.imputation.uncertainty import Spread
from linkedmf.linalg.arrays import Bools, Floats, Ints, Namespace

logger = logging.getLogger(__name__)

HIDDEN_ENTRIES, HIDDEN_LINES = 0.04, 0.06
# Hold-outs are repeated until they have hidden about so many cells' worth of grid, within limits.
WANTED_CELLS, MOST_REPEATS = 10**6, 3
# Under so many held-out cells a kind of hole learns nothing, and gets the model's own values.
FEWEST_CELLS = 30
# A row set's weights lean this much on those of all row sets together.
POOLING = 0.5
# A feature weighs as its variance, but no more than so many typical ones.
HEAVIEST = 9.0
# A stack that gains less than this share on the mean is noise, and the mean is used.
LEAST_GAIN = 0.002
# On the weights, as a share of the truth's squares; less where the model is nearly exact.
RIDGE = 1e-4
COLUMNS = ["kind", "row_set", "cells", "error", "error_of_model"]


@dataclass(frozen=True)
class Lesson:
    """What the hold-out taught about one kind of hole."""

    weights: Floats  # (row sets, predictors)
    errors: ErrorModel
    together: float  # the correlation of a feature's errors within a column set


@dataclass(frozen=True)
class _Trial:
    cells: Cells
    predictions: Floats
    truth: Floats
    importance: Floats
    line: Ints  # which (feature, column set) each cell is in
    clues: Floats


def calibrate(
    fit: Decomposition, *, stack: bool, xp: Namespace, seed: int
) -> tuple[dict[Kind, Lesson], pd.DataFrame]:
    """Return each kind's lesson, and a table of what was measured. Only a `stack` has weights."""
    data, trials = fit.data, defaultdict(list)
    supports = [module.support for module in fit.modules] or [Support((0,), (0,))]
    truth = data.to_numpy()
    for number, (hidden, kinds) in enumerate(_masks(fit, truth, seed), 1):
        logger.info("Hold-out %d", number)
        masked = without(data, hidden)
        inner = fit_grid(
            masked, supports, fit.solution.solver or SolverOptions(), xp, seed, rough=True
        )
        for trial in _trials(masked, inner.model, truth, hidden, kinds, stack=stack):
            trials[trial.cells.kind].append(trial)
    lessons, table = {}, []
    for kind, found in sorted(trials.items()):
        if sum(len(trial.truth) for trial in found) >= FEWEST_CELLS:
            lessons[kind], measured = _learn(found, len(data.row_sets), stack=stack)
            table += [(kind.name.lower(), data.row_sets[i], *rest) for i, *rest in measured]
    return lessons, pd.DataFrame(table, columns=COLUMNS)


def predictions(
    predictors: Predictors, query: Standard, cells: Cells, *, stack: bool
) -> tuple[Floats, Floats]:
    """Return (predictors, cells), and the (2, cells) shares that observed neighbours explain."""
    explained = np.zeros((2, len(cells.rows)))
    if not stack:
        return query.signal[cells.at][None], explained
    if cells.kind != Kind.ROW:
        explained[:] = [
            each.explained(query.observed, *cells.at) for each in predictors.neighbors(cells.kind)
        ]
    return predictors.predict(query, cells), explained


def _masks(fit: Decomposition, truth: Floats, seed: int) -> Iterator[tuple[Bools, set[Kind]]]:
    axes = fit.data.axes
    present = np.bincount(classify(~np.isnan(truth), axes).ravel(), minlength=len(Kind) + 1) > 0
    hider = Hider(truth, axes, seed)
    kinds = {Kind.ENTRY, Kind.COLUMN} | ({Kind.ROW} if present[Kind.ROW] else set())
    repeats = min(max(round(WANTED_CELLS / truth.size), 1), MOST_REPEATS)
    for _ in range(repeats):
        yield hider.cells(kinds, HIDDEN_ENTRIES, HIDDEN_LINES, like_holes=True), kinds
    for i, j in islice(hider.blocks(fit.data), repeats if present[Kind.BLOCK] else 0):
        hidden = np.zeros(truth.shape, bool)
        hidden[axes[ROWS].spans[i], axes[COLS].spans[j]] = True
        yield hidden & ~np.isnan(truth), {Kind.BLOCK}


def _trials(
    masked: LinkedMatrices,
    model: Model,
    truth: Floats,
    hidden: Bools,
    kinds: set[Kind],
    *,
    stack: bool,
) -> Iterator[_Trial]:
    given = Standard.of(Samples.of(masked), model, fitted=True)
    predictors, spread = Predictors(given), Spread(given)
    row_sets = given.axes[ROWS].spans
    linked = np.outer(given.feature_seen, given.sample_seen)
    for cells in cells_by_kind(classify(given.observed, given.axes) * (hidden & linked), row_sets):
        if cells.kind in kinds:
            line = cells.rows, given.col_set[cells.columns]
            found, explained = predictions(predictors, given, cells, stack=stack)
            sd = given.sd[line]
            importance = np.minimum(
                (sd / np.median(given.sd[row_sets[cells.row_set]], axis=0)[line[1]]) ** 2, HEAVIEST
            )
            yield _Trial(
                cells,
                found,
                (truth[cells.at] - given.means[line]) / sd,
                importance,
                np.ravel_multi_index(line, given.sd.shape),
                spread.clues(given, cells, found[0], explained),
            )


def _learn(
    trials: list[_Trial], row_sets: int, *, stack: bool
) -> tuple[Lesson, list[tuple[int, int, float, float]]]:
    count = len(NAMES[trials[0].cells.kind]) if stack else 1
    moments = np.zeros((row_sets, count + 1, count + 1))  # of the predictors, then the truth
    cells = np.zeros(row_sets, int)
    for trial in trials:
        both = np.vstack([trial.predictions, trial.truth])
        moments[trial.cells.row_set] += (both * trial.importance) @ both.T
        cells[trial.cells.row_set] += len(trial.truth)
    moments /= np.maximum(moments[:, -1:, -1:], np.finfo(float).tiny)
    pooled = moments.sum(axis=0) / np.count_nonzero(cells)
    weights = np.array([_weights(own + POOLING * pooled) if stack else [1.0] for own in moments])

    errors = [trial.truth - weights[trial.cells.row_set] @ trial.predictions for trial in trials]
    row_set = np.repeat([t.cells.row_set for t in trials], [len(t.truth) for t in trials])
    model = ErrorModel.learn(
        np.hstack([t.clues for t in trials]), row_set, row_sets, np.concatenate(errors)
    )
    products = pairs = 0.0
    for trial, error in zip(trials, errors, strict=True):
        z = error / model.sd(trial.clues, trial.cells.row_set)
        products += np.sum(np.bincount(trial.line, z) ** 2) - z @ z
        pairs += np.sum(np.bincount(trial.line) ** 2) - len(z)
    measured = [
        (i, cells[i], _error(moments[i], weights[i]), _error(moments[i], np.eye(count)[0]))
        for i in np.flatnonzero(cells).tolist()
    ]
    return Lesson(weights, model, float(np.clip(products / max(pairs, 1), 0, 1))), measured


def _weights(moments: Floats) -> Floats:
    """Return the non-negative least-squares weights, from the moments of predictors and truth."""
    of_model = max(_error(moments, np.eye(len(moments) - 1)[0]), 0)
    ridge = RIDGE * min(moments[-1, -1], of_model / RIDGE**0.5)
    values, vectors = np.linalg.eigh(moments + ridge * np.eye(len(moments)))
    root = (vectors * np.sqrt(np.maximum(values, 0))).T
    weights: Floats = nnls(root[:, :-1], root[:, -1], maxiter=100 * len(moments))[0]
    gains = _error(moments, weights) < (1 - LEAST_GAIN) * moments[-1, -1]
    return weights if gains else np.zeros_like(weights)


def _error(moments: Floats, weights: Floats) -> float:
    contrast = np.append(weights, -1)
    return float(contrast @ moments @ contrast)
