"""Filled values, from the scale on which they were predicted back to the input's."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from linkedmf.core.grid.presence import COLS, ROWS, Support
from linkedmf.core.preprocess.logistic import probabilities
from linkedmf.core.preprocess.samples import Samples
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import SolverOptions
from linkedmf.evb.grid_fit import fit_grid
from linkedmf.imputation.imputer import Filled
from linkedmf.linalg.arrays import Floats, Namespace


def as_gaussian(fit: Decomposition, xp: Namespace, seed: int) -> Decomposition:
    """Return the fit that the predictors build on: of logs, and of 0/1 as it is.

    The pseudo-data of a binary fit holds its scores, so an inner hold-out on that would leak.
    """
    data = fit.preparation.inward(fit.data)
    if data is fit.data and fit.pseudo_data is None:
        return fit
    solution = fit.solution
    if fit.pseudo_data is not None:
        everything = Support.everything(len(data.row_sets), len(data.col_sets))
        supports = [module.support for module in fit.modules] or [everything]
        solution = fit_grid(data, supports, solution.solver or SolverOptions(), xp, seed)
    return Decomposition(data, solution, method=fit.method, settings=fit.settings)


def chances(fit: Decomposition, filled: Filled, *, stack: bool) -> dict[int, Floats]:
    """Return each binary row set's probabilities. The stack averages the model's with its own."""
    samples, found = filled.samples, {}
    for i in fit.model.curvatures:
        rows, parts = samples.axes[ROWS].spans[i], []
        for j, (span, cohort) in enumerate(
            zip(samples.axes[COLS].spans, samples.cohorts, strict=True)
        ):
            if filled.own:
                parts.append(fit.model.linear_block(i, j))
            else:
                logits = fit.model.fitted(
                    fit.model.scores(samples.values[:, span], cohort), cohort
                )[rows]
                parts.append(np.broadcast_to(logits, samples.values[rows, span].shape))
        model = probabilities(np.hstack(parts))
        found[i] = (model + np.clip(filled.values[rows], 0, 1)) / 2 if stack else model
    return found


def with_unknown_depths(fit: Decomposition, filled: Filled) -> Filled:
    """Widen the sd of samples that lack a count platform, by the spread of its size factors."""
    for i, (family, rows) in enumerate(
        zip(fit.preparation.families, filled.samples.axes[ROWS].spans, strict=True)
    ):
        if (
            family.name == "counts"
            and (absent := np.isnan(filled.samples.values[rows]).all(axis=0)).any()
        ):
            sizes = fit.preparation.sizes[i, (fit.data.row_set(i) > 0).any(axis=0)]
            logs, sd = filled.values[rows][:, absent], filled.sd.copy()
            slopes = np.maximum(1 - np.exp2(-logs), 0)  # of log(1 + x) in log x
            sd[rows, absent] = np.hypot(
                sd[rows, absent], slopes * (np.log2(sizes).std() if len(sizes) else 0)
            )
            filled = replace(filled, sd=sd)
    return filled


@dataclass(frozen=True)
class Outward:
    """The samples as they were given, with their size factors and any probabilities."""

    given: Samples
    sizes: Floats
    chances: dict[int, Floats]

    def values(
        self, fit: Decomposition, inner: Floats, binary: Callable[[Floats], Floats]
    ) -> Floats:
        """Return the given values, with `inner` in their holes, or `binary` of the chances."""
        families = fit.preparation.families
        if all(family.name == "gaussian" and family.plain for family in families):
            return inner
        values = self.given.values.copy()
        for i, (family, rows) in enumerate(zip(families, self.given.axes[ROWS].spans, strict=True)):
            own = (
                binary(self.chances[i])
                if i in self.chances
                else family.outward(inner[rows], self.sizes[i])
            )
            np.copyto(values[rows], own, where=np.isnan(values[rows]))
        return values

    def sd(self, fit: Decomposition, filled: Filled) -> Floats:
        """Return the root mean square error of each filled value, on the input's scale."""
        families = fit.preparation.families
        if all(family.name == "gaussian" and family.plain for family in families):
            return filled.sd
        sd = filled.sd.copy()
        for i, (family, rows) in enumerate(zip(families, self.given.axes[ROWS].spans, strict=True)):
            if i in self.chances:
                sd[rows] = np.sqrt(self.chances[i] * (1 - self.chances[i]))
            else:
                sd[rows] = family.sd(
                    filled.values[rows], sd[rows], self.sizes[i], fit.data.shape[COLS]
                )
        return np.where(np.isnan(self.given.values), sd, 0.0)
