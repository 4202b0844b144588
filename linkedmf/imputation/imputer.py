"""Filling holes on the model's scale, from a fitted model and an inner hold-out."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linkedmf.core.devices import device_namespace
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import ROWS
from linkedmf.core.preprocess.samples import Samples
from linkedmf.core.result.model import Model
from linkedmf.core.result.solution import SolverOptions
from linkedmf.evb.grid_fit import fit_grid
from linkedmf.imputation.calibration import Calibration, HoldoutSummary, calibrate
from linkedmf.imputation.holes import Cells, Kind, Kinds, cells_by_kind, classify
from linkedmf.imputation.stack.predictors import Predictors
from linkedmf.imputation.stack.standardized import Standardized
from linkedmf.imputation.uncertainty.censoring import Censoring, apply_censoring, learn_censoring
from linkedmf.imputation.uncertainty.variances import Variances
from linkedmf.linalg.arrays import Bools, Floats

logger = logging.getLogger(__name__)

# A saved imputer is used only by code with the same version and the same constants. Raise this
# with any change to a formula that gives learned weights or error models another meaning.
VERSION = 1
# If a feature is constant over at least this many values of a cohort, the sd of its holes there is
# multiplied by the second number.
CONSTANT_VALUES, CONSTANT_SD = 10, 1e-6
# The error model of a tiny grid is unreliable, so an sd is at most this many times the feature's.
MOST_SD_RATIO = 10


@dataclass(frozen=True)
class Filled:
    """Features × samples matrices on the model's scale, and what was learned to fill them."""

    values: Floats
    sd: Floats
    kinds: Kinds
    only_mean: Bools
    summary: HoldoutSummary | None  # None if there was no hole, and so no hold-out
    limits: dict[int, float]  # of detection, by the position of the row set


@dataclass(eq=False)
class Imputer:
    """Fills the holes of the training samples, or of new ones.

    Attributes
    ----------
    data, model
        The training samples on the model's scale, and their Gaussian model.
    solver, device, seed
        How the inner hold-out refits that model.
    stack, censoring
        Whether to add predictors to the model's signal, and to look for limits of detection.
    calibration, censored
        What the inner hold-out learned, and the row sets that have a limit of detection. Each is
        None until it is first needed.
    """

    data: LinkedMatrices
    model: Model
    solver: SolverOptions
    device: str
    seed: int
    stack: bool
    censoring: bool
    calibration: Calibration | None = None
    censored: dict[int, Censoring] | None = None

    def calibrated(self) -> Calibration:
        """Return the calibration, running the inner hold-out if it has not been run."""
        if self.calibration is None:
            self.calibration = calibrate(self.data, self._refit, stack=self.stack, seed=self.seed)
        return self.calibration

    def fill(self, new: Samples | None = None) -> Filled:
        """Fill the training samples, or `new` ones, each of them by itself."""
        if new and self.censoring and self.censored is None:
            self.fill()  # limits of detection are learned from the training samples' holes
        samples = new or Samples.of(self.data)
        kinds = classify(~np.isnan(samples.values), samples.axes, by_sample=new is not None)
        summary = self.calibrated().summary if kinds.any() else None
        query = Standardized.of(new, self.model, fitted=False) if new else self.training
        values, sd = samples.values.copy(), np.zeros(kinds.shape, samples.values.dtype)
        only_mean = np.zeros(kinds.shape, bool)
        for cells in cells_by_kind(kinds, samples.axes[ROWS].spans):
            name = self.data.row_sets[cells.row_set]
            logger.info("Filling row set %r: %s holes", name, cells.kind.name.lower())
            predicted, error = self._predict(query, cells)
            at = cells.rows, query.col_set[cells.columns]
            values[cells.at] = query.means[at] + query.sd[at] * predicted
            sd[cells.at] = np.hypot(query.sd[at] * error, self._variances.unseen_sd[cells.rows])
            only_mean[cells.at] = predicted == 0
        self._predictors.clear_cache()
        if new:
            apply_censoring(self.censored or {}, new, kinds, values, sd)
        elif self.censoring:
            self.censored = learn_censoring(samples.values, self._variances, kinds, values, sd)
        limits = {i: each.limit.level for i, each in (self.censored or {}).items()}
        return Filled(values, sd, kinds, only_mean, summary, limits)

    @cached_property
    def training(self) -> Standardized:
        """The training samples, in units of the noise."""
        return Standardized.of(Samples.of(self.data), self.model, fitted=True)

    @cached_property
    def _predictors(self) -> Predictors:
        return Predictors(self.training, stack=self.stack)

    @cached_property
    def _variances(self) -> Variances:
        return Variances(self.training)

    def _refit(self, masked: LinkedMatrices) -> Model:
        xp = device_namespace(self.device)
        return fit_grid(masked, self.solver.rough(), xp).model

    def _predict(self, query: Standardized, cells: Cells) -> tuple[Floats, Floats]:
        """Return the prediction and its sd, in units of the noise."""
        learned, variances, rows = self.calibrated(), self._variances, cells.rows
        if cells.kind == Kind.BLOCK and Kind.BLOCK not in learned.weights:
            cells = replace(cells, kind=Kind.COLUMN)
        counts = variances.counts[rows, query.cohort[cells.columns]]
        total, between = variances.total[rows], variances.between_cohorts[rows]
        # A feature with no value in a cohort has an unknown mean there. The errors of held-out rows
        # and blocks include that already; for the other kinds it is added.
        included = cells.kind in learned.weights and cells.kind in (Kind.ROW, Kind.BLOCK)
        of_mean = (not included) * (counts == 0) * between
        scale = np.where(variances.constant[rows] & (counts >= CONSTANT_VALUES), CONSTANT_SD, 1.0)
        if cells.kind not in learned.weights:
            return query.signal[cells.at], scale * np.sqrt(total + of_mean)
        predictions, explained = self._predictors.predict(query, cells)
        covariates = variances.covariates(query, cells, predictions[0], explained)
        sd = learned.error_models[cells.kind].sd(covariates, cells.row_set)
        sd = np.minimum(sd, MOST_SD_RATIO * np.sqrt(total + between))
        variance = np.maximum(sd**2, variances.lower_bound(self.model, query, cells))
        linked = self.training.feature_seen[rows] & query.sample_seen[cells.columns]
        predicted = linked * (learned.weights[cells.kind][cells.row_set] @ predictions)
        return predicted, scale * np.sqrt(np.where(linked, variance, total) + of_mean)
