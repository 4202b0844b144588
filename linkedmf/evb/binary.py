"""Fitting a grid that has binary row sets, by iterated least squares on the logit scale."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, Support
from linkedmf.core.preprocess.logistic import curvatures, first_logits, probabilities, pseudo_data
from linkedmf.core.result.solution import Solution, SolverOptions
from linkedmf.evb.grid_fit import fit_grid
from linkedmf.linalg.arrays import Floats, Namespace

logger = logging.getLogger(__name__)

MOST_ROUNDS = 8
SETTLED = 0.01  # the root mean square change of the probabilities in a round


def fit_logits(
    data: LinkedMatrices,
    binary: Sequence[int],
    supports: Sequence[Support] | None,
    options: SolverOptions,
    xp: Namespace,
    seed: int,
) -> tuple[Solution, LinkedMatrices]:
    """Return the fit of `data` with pseudo-data in its `binary` row sets, and that grid."""
    values = {i: data.row_set(i) for i in binary}
    logits = {i: first_logits(own) for i, own in values.items()}
    spans, last = data.axes[COLS].spans, False
    for number in range(1, MOST_ROUNDS + 1):
        logger.info("Binary values: round %d", number)
        weights = {i: curvatures(values[i], logits[i]) for i in binary}
        pseudo = {i: pseudo_data(values[i], logits[i], weights[i]) for i in binary}

        def block(i: int, j: int, pseudo: dict[int, Floats] = pseudo) -> Floats | None:
            if data.blocks[i][j] is None:
                return None
            return pseudo[i][:, spans[j]] if i in pseudo else data.block(i, j)

        last |= number == MOST_ROUNDS
        grid = LinkedMatrices.build(data.axes, block)
        found = fit_grid(grid, supports, options, xp, seed, rough=not last)
        if last:
            break
        before = logits
        logits = {
            i: np.hstack([found.model.linear_block(i, j) for j in range(len(spans))])
            for i in binary
        }
        last = all(
            np.mean((probabilities(logits[i]) - probabilities(before[i])) ** 2) < SETTLED**2
            for i in binary
        )
    return replace(found, model=replace(found.model, curvatures=weights)), grid
