"""Removing what is specific to a batch, and measuring what is left."""

from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError
from linkedmf.core.grid.linked import LinkedMatrices, as_linked
from linkedmf.core.grid.presence import COLS
from linkedmf.core.preprocess.preparation import Preparation
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.seeds import generator
from linkedmf.linalg.arrays import Floats
from linkedmf.tools.access import chosen_modules

NEIGHBORS, MOST_SAMPLES = 10, 2000


def remove_batch(fit: Decomposition, *, modules: Any = None) -> LinkedMatrices:
    """Return the data without its batch-specific modules, and with the batches' means made equal.

    The batches are the fit's column sets. Holes stay holes, and values are on the input's scale.
    Counts come back normalised, at size factor 1, and binary row sets as they were.

    Parameters
    ----------
    modules
        The positions of the modules to remove; by default those that leave out a column set in
        which their row sets were observed. Biology that only some batches have goes with them.
    """
    chosen, data, preparation = chosen_modules(fit, modules), fit.data, fit.preparation
    _check_batches(data)
    observed = np.array([[block is not None for block in row] for row in data.blocks])
    if modules is None:
        chosen = [
            k
            for k in chosen
            if np.delete(
                observed[list(fit.modules[k].support.rows)], fit.modules[k].support.cols, axis=1
            ).any()
        ]
    kept = {m.support: fit.model.modules[m.support] for m in (fit.modules[k] for k in chosen)}
    unwanted = fit.with_model(modules=kept).signal()
    spans, cleaned = data.axes[COLS].spans, []
    for i, family in enumerate(preparation.families):
        if family.name == "binary":
            cleaned.append(data.row_set(i))
            continue
        values = fit.working.row_set(i) - unwanted.row_set(i)
        overall = _means(values)
        for j, span in enumerate(spans):
            # The fit's own means are shrunk where a batch has few values.
            centered = fit.settings.get("center") is True
            values[:, span] += overall - (
                fit.model.means[i][j][:, None] if centered else _means(values[:, span])
            )
        cleaned.append(family.outward(values))
    return LinkedMatrices.build(
        data.axes, lambda i, j: cleaned[i][:, spans[j]] if observed[i, j] else None
    )


def batch_effect(data: Any, *, family: Any = "auto", seed: int = 0) -> pd.DataFrame:
    """Measure how much each row set tells its column sets apart, before or after `remove_batch`.

    Returns
    -------
    DataFrame
        By `row_set`: the share of its variance that lies `between` the column sets' means, and the
        share of each sample's ten nearest `neighbors` that are in its own column set, beside the
        share that would be by `chance`. Neighbours are sought among at most 2,000 samples.
    """
    data = as_linked(data)
    _check_batches(data)
    working, table = Preparation.of(data, family).inward(data), []
    cohorts = np.repeat(np.arange(len(data.col_sets)), data.axes[COLS].sizes)
    for i, name in enumerate(data.row_sets):
        values = working.row_set(i)
        values -= _means(values)
        between = sum(
            np.sum(_means(values[:, s]) ** 2 * ~np.isnan(values[:, s]))
            for s in data.axes[COLS].spans
        )
        share = between / (np.nansum(values**2) or np.inf)
        some = generator(seed).permutation(np.flatnonzero(~np.isnan(values).all(axis=0)))[
            :MOST_SAMPLES
        ]
        values, own = np.nan_to_num(values[:, some]), cohorts[some]
        gram = values.T @ values
        lengths = np.sqrt(np.diag(gram)) + 1e-300
        nearness = gram / lengths / lengths[:, None] - 3 * np.eye(len(some))
        nearest = np.argsort(-nearness, axis=1)[:, : max(min(NEIGHBORS, len(some) - 1), 1)]
        chance = (np.mean(np.bincount(own)[own]) - 1) / max(len(some) - 1, 1)
        table.append((name, share, np.mean(own[nearest] == own[:, None]), chance))
    return pd.DataFrame(table, columns=["row_set", "between", "neighbors", "chance"])


def _means(values: Floats) -> Floats:
    return np.asarray(np.nansum(values, axis=1) / np.maximum(np.sum(~np.isnan(values), axis=1), 1))[
        :, None
    ]


def _check_batches(data: LinkedMatrices) -> None:
    if len(data.col_sets) < 2:
        raise InputError(
            "The data has one column set. Give the batches as its column sets, with groups= or "
            "col_sets=."
        )
