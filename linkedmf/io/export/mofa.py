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

    Row sets are its views, column sets its groups, and F1, F2, … its Factor1, Factor2, …, with
    their dense loadings as the weights. Values are on the model's scale, so every view is Gaussian.
    A sample whose label recurs in several groups gets its group's name before it.

    Parameters
    ----------
    fit : Decomposition
        A fit by any method, with at least one factor.
    path : str or path-like
        The HDF5 file to write. An existing file is replaced only once the new one is whole.

    Examples
    --------
    >>> import tempfile, h5py, linkedmf as lmf
    >>> fit = lmf.ev_bidifac(lmf.simulate({"rna": 200, "protein": 100}, 50).data)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lmf.to_mofa(fit, f"{folder}/model.hdf5")
    ...     with h5py.File(f"{folder}/model.hdf5") as file:
    ...         print(file["views/views"].asstr()[:])
    ['rna' 'protein']
    """
    if not isinstance(fit, Decomposition) or not fit.modules:
        raise InputError("to_mofa takes a fit that has a factor.")
    rows, cols = fit.data.axes
    views, groups = _names(rows.names), _names(cols.names)
    scores, loadings = fit.factors.scores.to_numpy(), fit.factors.dense_loadings.to_numpy()
    recurring = not cols.index.get_level_values("sample").is_unique
    with new_hdf5(path) as file:
        file["views/views"], file["groups/groups"] = _texts(views), _texts(groups)
        file["model_options/likelihoods"] = _texts(["gaussian"] * len(views))
        for view, labels, span in zip(views, rows.labels, rows.spans, strict=True):
            file[f"features/{view}"] = _texts(labels)
            file[f"expectations/W/{view}"] = loadings[span].T
        for j, (group, span) in enumerate(zip(groups, cols.spans, strict=True)):
            prefix = f"{group}:" if recurring else ""
            file[f"samples/{group}"] = _texts(f"{prefix}{label}" for label in cols.labels[j])
            file[f"expectations/Z/{group}"] = scores[span].T
            by_factor, totals = np.zeros((len(views), scores.shape[1])), np.zeros(len(views))
            for i, view in enumerate(views):
                means, view_loadings = fit.model.means[i][j], loadings[rows.spans[i]]
                centered = fit.working.block(i, j) - means[:, None]
                file[f"data/{view}/{group}"], file[f"intercepts/{view}/{group}"] = centered.T, means
                by_factor[i], totals[i] = _explained(centered, view_loadings, scores[span])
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
    together = float(np.vdot(signal, 2 * values - signal) / total)
    return np.maximum(gains / total, 0), max(together, 0.0)


def _names(names: Iterable[object]) -> list[str]:
    """Return the names of sets as HDF5 can hold them: it would read a slash or a dot as a path."""
    spelled = [str(name).replace("/", "_").strip(".") or "_" for name in names]
    if len(set(spelled)) < len(spelled):
        raise InputError(f"The sets {listing(spelled)} need names that differ as text.")
    return spelled


def _texts(labels: Iterable[object]) -> np.ndarray:
    return np.array([str(label) for label in labels], dtype=h5py.string_dtype())
