"""Predictions that an inner hold-out has calibrated, for a grid that is held in memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linkedmf.core.devices import device_namespace
from linkedmf.core.grid.axis import Axis
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.preprocess.logistic import probabilities
from linkedmf.core.preprocess.samples import Samples
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.model import Model
from linkedmf.core.result.solution import SolverOptions
from linkedmf.evb.grid_fit import fit_grid
from linkedmf.imputation.holes import Kind
from linkedmf.imputation.imputer import Filled, Imputer
from linkedmf.imputation.scales import Prediction, Statistic, unknown_depth_sd
from linkedmf.imputation.uncertainty.draws import ErrorSampler
from linkedmf.imputation.uncertainty.error_model import empirical_multiplier, normal_multiplier
from linkedmf.linalg.arrays import Array, Floats


def imputer_for(
    fit: Decomposition,
    stack: bool,
    censoring: bool,
    device: str,
    seed: int,
    model: Model | None = None,
) -> Imputer:
    """Return an imputer of a fit's data, with logs taken and binary values left as 0 and 1.

    The pseudo-data of a binary fit contains the fit's scores, so a hold-out on it would leak. The
    imputer then gets a Gaussian `model` of the 0s and 1s, which is fitted here if it is not given.
    """
    data, solver = fit.preparation.to_model_scale(fit.data), fit.solution.solver or SolverOptions()
    families = tuple("gaussian" if name == "binary" else name for name in solver.families)
    solver = replace(solver, families=families)
    if model is None and fit.model.curvatures:
        model = fit_grid(data, solver, device_namespace(device)).model
    return Imputer(data, model or fit.model, solver, device, seed, stack, censoring and stack)


@dataclass(frozen=True)
class InMemory:
    """The predictions for a fit's training samples, or for new samples.

    Attributes
    ----------
    axes, given, sizes
        The samples' labels, their features × samples values on the input's scale, and their
        row sets × samples size factors.
    is_new
        False for the training samples.
    probabilities
        Features × samples, for each binary row set by its position.
    """

    fit: Decomposition
    imputer: Imputer
    axes: tuple[Axis, Axis]
    given: Floats
    sizes: Floats
    is_new: bool
    filled: Filled
    probabilities: dict[int, Floats]

    @classmethod
    def of(
        cls, fit: Decomposition, imputer: Imputer, new: tuple[Samples, Floats] | None = None
    ) -> "InMemory":
        """Fill the training samples, or `new` ones with their size factors."""
        scaled = fit.preparation.scaled(*new) if new else None
        filled, binary = imputer.fill(scaled), {}
        for i, rows in enumerate(fit.data.axes[ROWS].spans):
            family = fit.preparation.families[i].name
            if family == "counts" and (absent := filled.kinds[rows].all(axis=0)).any():
                known = fit.preparation.sizes[i, (fit.data.row_set(i) > 0).any(axis=0)]
                added = unknown_depth_sd(filled.values[rows, absent], known)
                filled.sd[rows, absent] = np.hypot(filled.sd[rows, absent], added)
            if i in fit.model.curvatures:
                binary[i] = probabilities(np.hstack(list(_logits(fit.model, i, scaled))))
                if imputer.stack:
                    binary[i] = (binary[i] + np.clip(filled.values[rows], 0, 1)) / 2
        given, sizes = new or (Samples.of(fit.data), fit.preparation.sizes)
        return cls(fit, imputer, given.axes, given.values, sizes, new is not None, filled, binary)

    def grid(self, statistic: Statistic, *, keep_observed: bool = True) -> LinkedMatrices:
        """Return a grid with a statistic in its holes, and the observed values or 0 elsewhere."""
        if all(each.name == "gaussian" and each.plain for each in self.fit.preparation.families):
            # The two scales are one, so the observed cells are right already and nothing is copied.
            return self.labelled(statistic(self._prediction(0, slice(None))))
        whole = self.given.copy() if keep_observed else np.zeros_like(self.filled.sd)
        for i, rows in enumerate(self.axes[ROWS].spans):
            holes = np.isnan(self.given[rows])
            np.copyto(whole[rows], statistic(self._prediction(i, rows)), where=holes)
        return self.labelled(whole)

    def labelled(self, whole: Array) -> LinkedMatrices:
        """Return a features × samples matrix as a grid, without copying it."""
        rows, cols = self.axes
        return LinkedMatrices.build(self.axes, lambda i, j: whole[rows.spans[i], cols.spans[j]])

    def was_missing(self) -> LinkedMatrices:
        """Mark the holes."""
        return self.labelled(np.isnan(self.given))

    def draw(self, rng: np.random.Generator) -> LinkedMatrices:
        """Return one completed grid, with a random error added to each filled value."""
        values = self.filled.values + self.filled.sd * self._errors.draw(rng)
        binary = {i: (rng.random(p.shape) < p).astype(float) for i, p in self.probabilities.items()}
        drawn = replace(self, filled=replace(self.filled, values=values), probabilities=binary)
        return drawn.grid(Prediction.value)

    @cached_property
    def _errors(self) -> ErrorSampler:
        correlations = self.filled.summary.correlations if self.filled.summary else {}
        new = self.axes[COLS] if self.is_new else None
        return ErrorSampler(self.imputer.training, new, self.filled.kinds, correlations)

    def _prediction(self, i: int, rows: slice) -> Prediction:
        filled, family = self.filled, self.fit.preparation.families[i]

        def multiplier(level: float) -> Floats:
            by_kind = np.full(len(Kind) + 1, normal_multiplier(level))
            for kind, quantiles in filled.summary.quantiles.items() if filled.summary else ():
                by_kind[kind] = empirical_multiplier(level, quantiles)
            return by_kind[filled.kinds[rows]]

        moments = filled.values[rows], lambda: filled.sd[rows], self.probabilities.get(i)
        return Prediction(family, self.sizes[i], self.fit.data.shape[COLS], *moments, multiplier)


def _logits(model: Model, i: int, new: Samples | None) -> Iterator[Floats]:
    """Yield a binary row set's fitted logits in each column set, of the fit or of `new` samples."""
    if new is None:
        yield from (model.linear_block(i, j) for j in range(len(model.widths)))
        return
    for span, cohort in zip(new.axes[COLS].spans, new.cohorts, strict=True):
        values = new.values[:, span]
        logits = model.fitted(model.scores(values, cohort), cohort)
        yield np.broadcast_to(logits, values.shape)[new.axes[ROWS].spans[i]]
