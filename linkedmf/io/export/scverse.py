"""Writing results into an AnnData or a MuData, by the conventions of scverse."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError, listing
from linkedmf.core.grid.axis import Axis
from linkedmf.core.grid.linked import MOST_HELD, LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.inputs.adapters import is_anndata, is_mudata
from linkedmf.core.inputs.alignment import EXAMPLES
from linkedmf.core.inputs.spelling import respelled
from linkedmf.core.inputs.tables import NOUNS
from linkedmf.core.memory import check_dense
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.imputation.result import Imputation
from linkedmf.io.export.factors import embedding_weights, factor_list
from linkedmf.linalg.arrays import Floats, Ints


def annotate(container: Any, result: Decomposition | Imputation, *, key: str = "linkedmf") -> None:
    """Write a result into an AnnData or a MuData, in place, matching by label.

    A fit writes `obsm["X_linkedmf"]`, `varm["linkedmf_loadings"]`, `layers["linkedmf_fitted"]` and
    `uns["linkedmf"]`. An imputation writes `layers["linkedmf_imputed"]` and
    `layers["linkedmf_imputed_sd"]`. In a MuData the layers are each modality's.

    The columns of `X_linkedmf` are the scores of F1, F2, …, each weighted by how much it moves the
    standardised features, so that distances suit `scanpy.pp.neighbors(use_rep="X_linkedmf")`. With
    several column sets, `obsm["X_linkedmf_shared"]` has the factors of only the modules that they
    all share, which mixes batches.

    A feature that the fit left out has zero loadings, and NaN in the layers. Layers are dense, so
    a sparse or backed modality of over 17 million cells gets them only if it has holes to fill.

    Parameters
    ----------
    container : AnnData or MuData
        The data that the result came from, or a subset of its samples.
    result : Decomposition or Imputation
        A fit by any method, or the result of `impute`.
    key : str, default "linkedmf"
        What stands for "linkedmf" in the names above.

    Examples
    --------
    >>> import anndata, linkedmf as lmf
    >>> adata = anndata.AnnData(lmf.read("data/rna.tsv").T)
    >>> lmf.annotate(adata, lmf.ev_bidifac(adata))
    >>> list(adata.obsm), adata.layers["linkedmf_fitted"].shape
    (['X_linkedmf'], (70, 200))
    """
    if not (is_anndata(container) or is_mudata(container)):
        raise InputError(f"Expected an AnnData or a MuData first; got {type(container).__name__}.")
    if not isinstance(result, Decomposition | Imputation):
        raise InputError(f"Expected a fit or an imputation; got {type(result).__name__}.")
    layers: dict[str, LinkedMatrices] = (
        {"fitted": result.fitted()}
        if isinstance(result, Decomposition)
        else {"imputed": result.values, "imputed_sd": result.sd}
    )
    rows, cols = next(iter(layers.values())).axes
    parts = dict(container.mod) if is_mudata(container) else {None: container}
    features = {
        name: _feature_positions(rows, name, adata.var_names) for name, adata in parts.items()
    }
    samples = _sample_positions(cols, container.obs_names)
    if (samples < 0).any() or all((found < 0).all() for found in features.values()):
        lacking = container.obs_names[samples < 0] if (samples < 0).any() else container.var_names
        raise InputError(
            f"The result has nothing for {listing(lacking, EXAMPLES)}. Annotate the data that it "
            "came from."
        )

    for layer, grid in layers.items():
        for name, adata in parts.items():
            if (at := features[name]).max() >= 0 and _wants_layer(adata, at, result):
                check_dense(adata.shape[::-1], 3 * grid.dtype.itemsize)
                adata.layers[f"{key}_{layer}"] = _layer(
                    grid, at, _sample_positions(cols, adata.obs_names)
                )
    if isinstance(result, Decomposition):
        _write_fit(container, parts, result, features, samples, key)


def _wants_layer(adata: Any, features: Ints, result: Decomposition | Imputation) -> bool:
    """Whether a modality is dense already, is small, or has holes that the result fills."""
    if isinstance(adata.X, np.ndarray) or adata.n_obs * adata.n_vars <= MOST_HELD:
        return True
    if isinstance(result, Decomposition):
        return False
    data = result.fit.data
    sets = [i for i, span in enumerate(data.axes[ROWS].spans) if span.start in features]
    return any(
        data.counts(i, j)[ROWS].min() < size
        for i in sets
        for j, size in enumerate(data.axes[COLS].sizes)
    )


def _layer(grid: LinkedMatrices, features: Ints, samples: Ints) -> Floats:
    """Return samples × features, with NaN for position −1."""
    values = np.full((len(samples), len(features)), np.nan, grid.dtype)
    for (i, rows), (j, cols) in product(*(enumerate(axis.spans) for axis in grid.axes)):
        a = np.flatnonzero((rows.start <= features) & (features < rows.stop))
        b = np.flatnonzero((cols.start <= samples) & (samples < cols.stop))
        if len(a) and len(b):
            part = grid.chunked(i, j).take(features[a] - rows.start, samples[b] - cols.start)
            values[np.ix_(b, a)] = part.dense().T
    return values


def _write_fit(
    container: Any,
    parts: dict[Any, Any],
    fit: Decomposition,
    features: dict[Any, Ints],
    samples: Ints,
    key: str,
) -> None:
    weights, cohorts = embedding_weights(fit), len(fit.data.col_sets)
    container.obsm[f"X_{key}"] = fit.factors.scores.to_numpy()[samples] * weights
    container.obsm.pop(f"X_{key}_shared", None)
    if cohorts > 1:
        modules = {s: pair for s, pair in fit.model.modules.items() if len(s.cols) == cohorts}
        shared = fit if len(modules) == len(fit.modules) else fit.with_model(modules=modules)
        scores = shared.factors.scores.to_numpy()[samples]
        container.obsm[f"X_{key}_shared"] = scores * embedding_weights(shared)
    loadings = np.vstack([fit.factors.dense_loadings.to_numpy() / weights, np.zeros(len(weights))])
    for name, adata in parts.items():
        adata.varm[f"{key}_loadings"] = loadings[features[name]]
    summary = fit.summary().copy()
    for column in summary.columns[:3]:  # h5ad cannot store names of mixed types
        summary[column] = summary[column].map(lambda name: "" if name is None else str(name))
    settings = {name: str(value) for name, value in fit.settings.items()}
    container.uns[key] = {
        "params": {"method": fit.method, **settings},
        "families": {str(name).replace("/", "_"): family for name, family in fit.families.items()},
        "factors": factor_list(fit).assign(weight=weights),
        "components": fit.components.reset_index(),
        "summary": summary,
    }


def _sample_positions(cols: Axis, names: pd.Index) -> Ints:
    """Return the position in the grid of each sample, or −1."""
    labels = _labels(cols)
    return np.asarray(labels.get_indexer(respelled(names, labels, "obs_names")))


def _feature_positions(rows: Axis, modality: Any, names: pd.Index) -> Ints:
    """Return the position in the grid of each of a modality's features, or −1."""
    if modality is None or (modality not in rows.names and len(rows.names) == 1):
        return np.asarray(_labels(rows).get_indexer(names))
    if modality not in rows.names:
        return np.full(len(names), -1)
    found = rows.labels[at := rows.position(modality)].get_indexer(names)
    return np.where(found < 0, -1, rows.spans[at].start + found)


def _labels(axis: Axis) -> pd.Index:
    labels = axis.index.get_level_values(1)
    if not labels.is_unique:
        noun = NOUNS[axis.side]
        raise InputError(
            f"The {noun}s {listing(labels[labels.duplicated()])} are in several sets, so cannot "
            "be matched by label."
        )
    return labels
