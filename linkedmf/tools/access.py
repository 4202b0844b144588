"""The checked arguments of the tools and the figures: fits, their data and covariates."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import DataWarning, InputError, counted, listing
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.inputs.alignment import EXAMPLES
from linkedmf.core.inputs.spelling import respelled
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.linalg.arrays import Floats, Ints

MOST_DRAWN = 2**25  # cells that a figure reads: 256 MiB in double precision


def check_fit(fit: Any) -> None:
    """Raise unless `fit` is a decomposition."""
    if not isinstance(fit, Decomposition):
        raise InputError(
            f"Expected a fit, such as that of lmf.ev_bidifac; got {type(fit).__name__}."
        )


def removed_set_means(fit: Decomposition) -> bool:
    """Whether the differences between column sets are in the fit's means, and not its scores."""
    return fit.settings.get("center") is True


def column_set_codes(data: LinkedMatrices) -> Ints:
    """Return the position of each sample's column set."""
    return np.repeat(np.arange(len(data.col_sets)), data.axes[COLS].sizes)


def standardized(fit: Decomposition, i: int, features: Ints, samples: Sequence[Ints]) -> Floats:
    """Return part of row set i on the model's scale, less its means and over its noise sd.

    `samples` holds positions within each column set. Holes are NaN.
    """
    means, sd = fit.model.means[i][:, features, None], fit.model.noise_sd[i][:, features, None]
    blocks = (fit.working.chunked(i, j).take(features, kept) for j, kept in enumerate(samples))
    return np.hstack([(block.dense() - means[j]) / sd[j] for j, block in enumerate(blocks)])


def thinned(data: LinkedMatrices) -> list[list[Ints]]:
    """Return the positions to draw in each set. A large grid keeps every nth of its long side."""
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
    for noun, names in (("samples", used.index), ("columns", used.columns)):
        if len(repeated := names[names.duplicated()].unique()):
            raise InputError(f"The covariates repeat the {noun} {listing(repeated)}.")
    if len(absent := labels[~labels.isin(used.index)]):
        message = (
            f"The covariates lack {counted(len(absent), 'sample')} of the fit: {listing(absent)}."
        )
        warnings.warn(message, DataWarning, stacklevel=3)
    return used.reindex(labels).set_axis(index)


def is_numeric(values: pd.Series) -> bool:
    """Whether a covariate is a quantity, and not a category."""
    return values.infer_objects().dtype.kind in "iuf"


def as_floats(values: pd.Series) -> Floats:
    """Return a numeric covariate as an array, with NaN where it is missing."""
    return np.asarray(values.astype("Float64").to_numpy(float, na_value=np.nan))


def level_codes(values: pd.Series) -> tuple[Ints, pd.Index]:
    """Return a categorical covariate's codes, −1 where it is missing, and its sorted levels."""
    if not isinstance(values.dtype, pd.CategoricalDtype):
        values = values.map(str, na_action="ignore")
    return pd.factorize(values, sort=True)
