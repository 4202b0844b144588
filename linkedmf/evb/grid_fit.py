"""Fitting a grid on the model's scale, whose arguments have been checked."""

import logging
from dataclasses import replace

import numpy as np

from linkedmf.core.grid.layouts import observable, subset_count
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.placement import is_large, operators
from linkedmf.core.grid.presence import Presence, Support
from linkedmf.core.result.model import Model
from linkedmf.core.result.solution import Convergence, ShrinkageRule, Solution, SolverOptions
from linkedmf.evb.means import shrunk_means
from linkedmf.evb.notes import data_notes
from linkedmf.evb.published import fit_published
from linkedmf.evb.structure.modules import modules_of
from linkedmf.evb.structure.signals import Signal, signals_of
from linkedmf.evb.variational.descent import fit_row_set
from linkedmf.evb.variational.row_set import RowSet
from linkedmf.linalg.arrays import Floats, Namespace

logger = logging.getLogger(__name__)

# The scores of new binary values come from so many steps. Each is shortened so that it cannot
# overshoot where the logistic loss has its greatest curvature, which is ¼.
LOGIT_STEPS = 40


def fit_grid(data: LinkedMatrices, options: SolverOptions, xp: Namespace) -> Solution:
    """Fit a grid by the default method, or by the paper's cycles if the options ask for those."""
    if options.shrinkage is ShrinkageRule.VARIATIONAL:
        return _variational(data, options, xp)
    supports = options.modules or list(_variational(data, options, xp).model.modules)
    row_sets = _row_sets(data, options, xp, single=False)  # the noise rests on the least values
    model, convergence = fit_published(row_sets, supports, options)
    found = replace(options, modules=tuple(model.modules or supports))
    return Solution(model, convergence, data_notes(data, row_sets), found)


def _variational(data: LinkedMatrices, options: SolverOptions, xp: Namespace) -> Solution:
    """Find each row set's signal, and then the modules that the evidence supports."""
    row_sets = _row_sets(data, options, xp, single=is_large(data))
    by_sample = zip(*(row_set.sample_shares for row_set in row_sets), strict=True)
    presence = Presence([r.dof > 0 for r in row_sets], [np.array(s) > 0 for s in by_sample])
    listed = None
    if options.modules and len(set(options.modules)) < subset_count(*presence.blocks.shape):
        listed = observable(options.modules, presence)

    fits = []
    for i, (name, row_set) in enumerate(zip(data.row_sets, row_sets, strict=True)):
        logger.info("Fitting row set %r", name)
        fits.append(fit_row_set(row_set, _column_sets(row_set, i, listed)))
    states, block_levels, endings = zip(*fits, strict=True)
    signals = signals_of(states, np.array(block_levels))
    modules, penalties, signals = modules_of(signals, presence, listed, options.max_rank)

    means, score_means, noise_sd = zip(*map(_means_and_noise, signals), strict=True)
    weights = [signal.precision for signal in signals]
    model = Model(
        modules, means, noise_sd, presence.sizes[1], score_means, penalties, weights=weights
    )
    if curvatures := {
        i: noise_sd[i][0] ** -2 for i, r in enumerate(row_sets) if r.family == "binary"
    }:
        damping = 4 * float(min(values.min() for values in curvatures.values()))
        model = replace(
            model, curvatures=curvatures, logit_steps=LOGIT_STEPS, logit_damping=damping
        )
    return Solution(model, Convergence.of_all(endings), data_notes(data, row_sets), options)


def _row_sets(
    data: LinkedMatrices, options: SolverOptions, xp: Namespace, *, single: bool
) -> list[RowSet]:
    heights, widths = (axis.sizes for axis in data.axes)
    families = options.families or ("gaussian",) * len(heights)
    binary = [i for i, family in enumerate(families) if family == "binary"]
    blocks = operators(data, xp, single=single, binary=binary)
    return [
        RowSet([blocks.get((i, j)) for j in range(len(widths))], height, widths, options, family)
        for i, (height, family) in enumerate(zip(heights, families, strict=True))
    ]


def _column_sets(row_set: RowSet, i: int, listed: list[Support] | None) -> list[tuple[int, ...]]:
    """Return the column sets on which to look for components of row set i."""
    found = [tuple(row_set.blocks), *zip(row_set.blocks)]
    if listed is not None:
        found = [tuple(j for j in s.cols if j in row_set.blocks) for s in listed if i in s.rows]
    return [sets for sets in dict.fromkeys(found) if sets]


def _means_and_noise(signal: Signal) -> tuple[Floats, Floats, Floats]:
    """Return a row set's means after shrinkage and before it, and its noise sd."""
    state, data = signal.state, signal.state.data
    sd, seen = np.outer(signal.levels, state.noise.features), data.counts.any(axis=0)
    if data.family == "binary":  # its offsets were shrunk before the fit
        fitted = state.offsets - sd * signal.shifts
        means = fitted.copy()
    else:
        fitted, sd = data.means + (state.offsets - sd * signal.shifts) * data.sd, sd * data.sd
        means = shrunk_means(fitted, data.counts, sd, data.dof.sum(axis=0) > 0)
    if data.options.center and seen.any() and not seen.all():
        means[:, ~seen] = np.median(means[:, seen], axis=1, keepdims=True)
    return means, np.where(data.counts > 0, fitted, means), sd
