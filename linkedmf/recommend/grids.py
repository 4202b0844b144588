"""A dense grid, such as an omics study, read as ratings: samples are users and features items."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from linkedmf.core.grid.axis import Axis
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.linalg.arrays import Floats
from linkedmf.linalg.kernels.products import from_keys
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.ids import SIDES, as_ids

# A feature's variance is moderated toward its row set's, which counts as so many values.
PRIOR_VALUES = 4


@dataclass(frozen=True)
class Levels:
    """Each feature's mean and sd. The models see a grid with both removed."""

    axes: tuple[Axis, Axis]
    means: Floats
    sd: Floats


def as_ratings(data: LinkedMatrices) -> tuple[Catalog, Levels]:
    """Return a grid's observed cells, standardised."""
    values, (rows, cols) = data.to_numpy(), data.axes
    means, sd = np.hstack([_moments(values[span]) for span in rows.spans])
    standard = ((values - means[:, None]) / sd[:, None]).T.ravel()
    keys = np.flatnonzero(~np.isnan(standard))
    pairs = from_keys(keys, standard[keys], (values.shape[1], values.shape[0]))
    return Catalog(list(map(_ids, (cols, rows), SIDES)), pairs, True), Levels(data.axes, means, sd)


def _moments(values: Floats) -> Floats:
    """Return the means and the sds of one row set's features, each shrunk toward the set's."""
    if not (counts := np.sum(~np.isnan(values), axis=1)).any():
        return np.outer([0.0, 1.0], np.ones(len(values)))
    overall = np.nanmean(values)
    offsets = np.nansum(values - overall, axis=1) / np.maximum(counts, 1)
    squares = np.nansum((values - (overall + offsets)[:, None]) ** 2, axis=1)
    freedom = np.maximum(counts - 1, 0)
    pooled = squares.sum() / max(freedom.sum(), 1) or np.nanvar(values) or 1.0
    variances = (squares + PRIOR_VALUES * pooled) / (freedom + PRIOR_VALUES)
    between = np.mean(offsets[counts > 0] ** 2)
    shrunk = (
        offsets * counts * between / (counts * between + squares / np.maximum(freedom, 1) + 1e-300)
    )
    return np.array([overall + shrunk, np.sqrt(variances)])


def _ids(axis: Axis, side: int) -> pd.Index:
    return as_ids(axis.labels[0] if len(axis.names) == 1 else axis.index, side)
