"""Removing what is specific to a batch, and measuring what is left."""

from typing import Any

import numpy as np
import pandas as pd

from linkedmf.classic.common.regressions import observed_means
from linkedmf.core.errors import InputError
from linkedmf.core.grid.linked import LinkedMatrices, as_linked
from linkedmf.core.grid.presence import COLS, Support
from linkedmf.core.preprocess.preparation import Preparation
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.seeds import generator
from linkedmf.tools.access import check_fit, column_set_codes, removed_set_means
from linkedmf.tools.selection import select

NEIGHBORS = 10
MOST_SAMPLES = 2000  # among which neighbours are sought, since every pair is compared


def remove_batch(fit: Decomposition, *, factors: Any = None, modules: Any = None) -> LinkedMatrices:
    """Return the data without its batch-specific modules, and with the batches' means made equal.

    The batches are the fit's column sets. Holes stay holes, and values are on the input's scale.
    Counts come back normalised, at size factor 1, and binary row sets as they were.

    Parameters
    ----------
    fit : Decomposition
        A fit by any method.
    factors : str or list of str, optional
        The names of factors to remove in place of modules, such as one that follows the run order.
        The fit may then have one column set.
    modules : int or list of int, optional
        The positions of the modules to remove. By default, those that leave out a column set in
        which their row sets were observed. Biology that only some batches have goes with them.

    Returns
    -------
    LinkedMatrices
        The corrected values, with the shape and the labels of `fit.data`.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> data = lmf.simulate(200, {"batch 1": 50, "batch 2": 40}).data
    >>> lmf.tl.remove_batch(lmf.ev_bidifac(data)).shape
    (200, 90)
    """
    check_fit(fit)
    data, preparation = fit.data, fit.preparation
    observed = np.array([[block is not None for block in row] for row in data.blocks])
    if factors is None:
        _check_batches(data)
    if factors is None and modules is None:
        supports = enumerate(module.support for module in fit.modules)
        modules = [k for k, s in supports if np.delete(observed[list(s.rows)], s.cols, 1).any()]
    chosen, whole = select(fit, factors, modules), Support.everything(*observed.shape)
    unwanted = fit.with_model(modules={whole: (chosen.left, chosen.right)}).signal()
    spans, centered, cleaned = data.axes[COLS].spans, removed_set_means(fit), []
    for i, family in enumerate(preparation.families):
        if family.name == "binary":
            cleaned.append(data.row_set(i))
            continue
        values = fit.working.row_set(i) - unwanted.row_set(i)
        overall = observed_means(values)
        for j, span in enumerate(spans):
            # The fit's means are better than plain ones: they are shrunk where a batch is small.
            means = fit.model.means[i][j] if centered else observed_means(values[:, span])
            values[:, span] += (overall - means)[:, None]
        cleaned.append(family.to_input_scale(values))
    return LinkedMatrices.build(
        data.axes, lambda i, j: cleaned[i][:, spans[j]] if observed[i, j] else None
    )


def batch_effect(data: Any, *, family: Any = "auto", seed: int = 0) -> pd.DataFrame:
    """Measure how much each row set tells its column sets apart, before or after `remove_batch`.

    Parameters
    ----------
    data : LinkedMatrices
        A grid whose two or more column sets are the batches.
    family : str or dict, default "auto"
        "gaussian", "counts", "intensity" or "binary", or a dict of those by row set. "auto"
        guesses each from its values.
    seed : int, default 0
        Seeds the choice of samples, where there are over 2,000.

    Returns
    -------
    DataFrame
        By `row_set`: the share of its variance that lies `between` the column sets' means, and the
        share of each sample's ten nearest `neighbors` that are in its own column set, beside the
        share that would be by `chance`. Neighbours are sought among at most 2,000 samples.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> data = lmf.simulate(200, {"batch 1": 50, "batch 2": 40}).data
    >>> before = lmf.tl.batch_effect(data)
    >>> after = lmf.tl.batch_effect(lmf.tl.remove_batch(lmf.ev_bidifac(data)))
    >>> bool(after.loc[0, "neighbors"] < before.loc[0, "neighbors"])
    True
    """
    data = as_linked(data)
    _check_batches(data)
    working, table = Preparation.of(data, family).to_model_scale(data), []
    for i, name in enumerate(data.row_sets):
        values = working.row_set(i)
        values -= observed_means(values)[:, None]
        blocks = (values[:, span] for span in data.axes[COLS].spans)
        between = sum(observed_means(b) ** 2 @ np.sum(~np.isnan(b), axis=1) for b in blocks)
        share = between / (np.nansum(values**2) or np.inf)
        present = np.flatnonzero(~np.isnan(values).all(axis=0))
        samples = generator(seed).permutation(present)[:MOST_SAMPLES]
        values, batches = np.nan_to_num(values[:, samples]), column_set_codes(data)[samples]
        lengths = np.linalg.norm(values, axis=0) + 1e-300
        cosines = values.T @ values / lengths / lengths[:, None]
        np.fill_diagonal(cosines, -np.inf)
        nearest = np.argsort(-cosines, axis=1)[:, : max(min(NEIGHBORS, len(samples) - 1), 1)]
        chance = (np.mean(np.bincount(batches)[batches]) - 1) / max(len(samples) - 1, 1)
        table.append((name, share, np.mean(batches[nearest] == batches[:, None]), chance))
    return pd.DataFrame(table, columns=["row_set", "between", "neighbors", "chance"])


def _check_batches(data: LinkedMatrices) -> None:
    if len(data.col_sets) < 2:
        raise InputError(
            "The data has one column set. Give the batches as its column sets, with groups= or "
            "col_sets=."
        )
