"""What the tools and the plots ask of a fit."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import DataWarning, InputError, counted, listing
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.inputs.alignment import EXAMPLES
from linkedmf.core.inputs.spelling import respelled
from linkedmf.core.memory import check_dense
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.linalg.arrays import Floats, Ints

MOST_DRAWN = 2**25  # cells


def check_fit(fit: Any) -> None:
    """Raise unless `fit` is a decomposition."""
    if not isinstance(fit, Decomposition):
        raise InputError(
            f"Expected a fit, such as that of lmf.ev_bidifac; got {type(fit).__name__}."
        )


def chosen_modules(fit: Decomposition, modules: Any) -> list[int]:
    """Return the positions of one module, of several, or of all if `modules` is None."""
    check_fit(fit)
    every = range(len(fit.modules))
    chosen = list(every if modules is None else np.atleast_1d(np.asarray(modules, object)))
    for k in chosen:
        if not isinstance(k, int | np.integer) or k not in every:
            raise InputError(
                f"There is no module {k!r}: the fit has {counted(len(every), 'module')}."
            )
    return list(dict.fromkeys(map(int, chosen)))


def standardized(fit: Decomposition, i: int) -> Floats:
    """Return a row set on the model's scale, less its means and over its noise. Holes are NaN."""
    means, sd = fit.model.means[i], fit.model.noise_sd[i]
    check_dense((means.shape[1], fit.data.shape[COLS]), 4 * 8)
    return np.hstack(
        [(fit.working.block(i, j) - means[j][:, None]) / sd[j][:, None] for j in range(len(means))]
    )


def thinned(data: LinkedMatrices) -> list[list[Ints]]:
    """Return each set's positions, with every nth on the long side where a grid is large."""
    step = -(-data.shape[ROWS] * data.shape[COLS] // MOST_DRAWN)
    long = int(data.shape[COLS] > data.shape[ROWS])
    return [
        [np.arange(0, size, step if axis.side == long else 1) for size in axis.sizes]
        for axis in data.axes
    ]


def by_sample(fit: Decomposition, table: Any) -> pd.DataFrame:
    """Return a table of samples with a row for each of the fit's, joined by label."""
    table = getattr(table, "obs", table)
    if not isinstance(table, pd.DataFrame | pd.Series):
        raise InputError(
            "Covariates must be a DataFrame or a Series indexed by sample; got "
            f"{type(table).__name__}."
        )
    frame, index = pd.DataFrame(table), fit.data.axes[COLS].index
    labels = index.to_flat_index() if frame.index.nlevels > 1 else index.get_level_values("sample")
    frame = frame.set_axis(respelled(frame.index.to_flat_index(), labels, "the covariates"))
    used = frame[frame.index.isin(labels)]
    if not len(used):
        raise InputError(
            f"No sample of the fit ({listing(labels, EXAMPLES)}) is in the index of the covariates "
            f"({listing(frame.index, EXAMPLES)})."
        )
    for noun, own in (("samples", used.index), ("columns", used.columns)):
        if not own.is_unique:
            raise InputError(
                f"The covariates repeat the {noun} {listing(own[own.duplicated()].unique())}."
            )
    if len(absent := labels[~labels.isin(used.index)]):
        message = (
            f"The covariates lack {counted(len(absent), 'sample')} of the fit: {listing(absent)}."
        )
        warnings.warn(message, DataWarning, stacklevel=3)
    return used.reindex(labels).set_axis(index)


def is_numeric(values: pd.Series) -> bool:
    """Whether a covariate is a quantity, and not a category."""
    return values.infer_objects().dtype.kind in "iuf"
