"""A fit in the HDF5 layout of MOFA2, for its tools."""

import os
from collections.abc import Iterable

import h5py
import numpy as np

from linkedmf.core.errors import InputError, listing
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.io.hdf5 import new_hdf5


def to_mofa(fit: Decomposition, path: str | os.PathLike[str]) -> None:
    """Write a fit as a MOFA2 model, which mofax opens.

    Row sets are its views, column sets its groups, and the components of all modules its factors,
    in the order of `fit.components`. Values are on the model's scale, so every view is Gaussian. A
    sample whose label recurs in several groups gets its group's name before it.
    """
    if not isinstance(fit, Decomposition) or not fit.modules:
        raise InputError("to_mofa takes a fit that has a module.")
    rows, cols = fit.data.axes
    views, groups = _names(rows.names), _names(cols.names)
    scores, loadings = fit.scores.to_numpy(), fit.loadings.to_numpy()
    recurring = not cols.index.get_level_values("sample").is_unique
    with new_hdf5(path) as file:
        file["views/views"], file["groups/groups"] = _texts(views), _texts(groups)
        file["model_options/likelihoods"] = _texts(["gaussian"] * len(views))
        for view, labels, span in zip(views, rows.labels, rows.spans, strict=True):
            file[f"features/{view}"], file[f"expectations/W/{view}"] = (
                _texts(labels),
                loadings[span].T,
            )
        for j, (group, labels, span) in enumerate(
            zip(groups, cols.labels, cols.spans, strict=True)
        ):
            file[f"samples/{group}"] = _texts(
                f"{group}:{own}" if recurring else own for own in labels
            )
            file[f"expectations/Z/{group}"] = scores[span].T
            by_factor, totals = np.zeros((len(views), scores.shape[1])), np.zeros(len(views))
            for i, view in enumerate(views):
                centered = fit.working.block(i, j) - fit.model.means[i][j][:, None]
                file[f"data/{view}/{group}"], file[f"intercepts/{view}/{group}"] = (
                    centered.T,
                    fit.model.means[i][j],
                )
                by_factor[i], totals[i] = _explained(
                    centered, loadings[rows.spans[i]], scores[span]
                )
            file[f"variance_explained/r2_per_factor/{group}"] = 100 * by_factor
            file[f"variance_explained/r2_total/{group}"] = 100 * totals


def _explained(
    centered: np.ndarray, loadings: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return MOFA2's R², for each factor alone and for all together."""
    seen, values = ~np.isnan(centered), np.nan_to_num(centered)
    total = np.vdot(values, values) or np.inf
    gains = np.sum(loadings * (2 * values @ scores) - loadings**2 * (seen @ scores**2), axis=0)
    signal = seen * (loadings @ scores.T)
    return np.maximum(gains / total, 0), max(
        float(np.vdot(signal, 2 * values - signal) / total), 0.0
    )


def _names(names: Iterable[object]) -> list[str]:
    """HDF5 takes a slash for a path."""
    spelled = [str(name).replace("/", "_").strip(".") or "_" for name in names]
    if len(set(spelled)) < len(spelled):
        raise InputError(f"The sets {listing(spelled)} need names that differ as text.")
    return spelled


def _texts(labels: Iterable[object]) -> np.ndarray:
    return np.array([str(label) for label in labels], dtype=h5py.string_dtype())
