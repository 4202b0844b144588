"""Which features make up a component."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import check_count
from linkedmf.core.grid.presence import ROWS
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.linalg.arrays import Floats, spans
from linkedmf.linalg.factors import principal_axes
from linkedmf.tools.access import chosen_modules

MOST_STEPS, TOLERANCE = 200, 1e-6  # the relative gain in varimax's criterion


def top_features(fit: Decomposition, *, n: int = 10, modules: Any = None) -> pd.DataFrame:
    """Return the n features of each row set that each component moves most, against their noise.

    Parameters
    ----------
    fit : Decomposition
        A fit by any method.
    n : int, default 10
        The number of features for each component and row set.
    modules : int or list of int, optional
        The positions of the modules to list. By default, all.

    Returns
    -------
    DataFrame
        `module`, `component`, `row_set`, `feature` and `rank`; the `loading`, on the model's scale;
        and the `weight`, which is the loading over the feature's noise sd and gives the order.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> fit = lmf.ev_bidifac(lmf.simulate({"rna": 150, "protein": 100}, 60, rank=1).data)
    >>> lmf.tl.top_features(fit, n=2, modules=0)["row_set"].tolist()
    ['rna', 'rna', 'protein', 'protein']
    """
    check_count("n", n, 1)
    chosen, (rows, cols), table = chosen_modules(fit, modules), fit.data.axes, []
    for k in sorted(chosen):
        module = fit.modules[k]
        samples = sum(cols.sizes[j] for j in module.support.cols)
        loadings, row_sets = module.loading_values, module.support.rows
        within = zip(row_sets, spans(rows.sizes[i] for i in row_sets), strict=True)
        for c, (i, span) in product(range(module.rank), within):
            weights = module.components[ROWS][c, rows.spans[i]] / np.sqrt(samples)
            top = np.argpartition(-np.abs(weights), min(n, len(weights)) - 1)[:n]
            top = top[np.lexsort((top, -np.abs(weights[top])))]
            for rank, f in enumerate(top[weights[top] != 0], 1):
                loading = loadings[span.start + f, c]
                table.append((k, c, rows.names[i], rows.labels[i][f], rank, loading, weights[f]))
    columns = ["module", "component", "row_set", "feature", "rank", "loading", "weight"]
    return pd.DataFrame(table, columns=columns)


def rotate(fit: Decomposition, *, modules: Any = None) -> Decomposition:
    """Return the fit with each module's components rotated by varimax, toward few features each.

    Every module's signal stays the same, and its scores stay uncorrelated.

    Parameters
    ----------
    fit : Decomposition
        A fit by any method.
    modules : int or list of int, optional
        The positions of the modules to rotate. By default, all.

    Returns
    -------
    Decomposition
        A copy of the fit with new loadings and scores. The strongest component comes first.

    Examples
    --------
    >>> import numpy as np
    >>> import linkedmf as lmf
    >>> fit = lmf.ev_bidifac(lmf.simulate(150, 60, rank=3).data)
    >>> np.allclose(lmf.tl.rotate(fit).signal().to_numpy(), fit.signal().to_numpy())
    True
    """
    chosen, rotations = chosen_modules(fit, modules), dict(fit.model.rotations)
    for k in chosen:
        support = fit.modules[k].support
        left = principal_axes(*fit.model.modules[support])[0]
        rotations[support] = _varimax(left[:, left.any(axis=0)])
    return fit.with_model(rotations=rotations)


def _varimax(left: Floats) -> Floats:
    """Return the rotation that maximises the squared loadings' variance, the strongest first."""
    rotation, before = np.eye(len(left)), 0.0
    for _ in range(MOST_STEPS):
        squares = (rotated := rotation @ left) ** 2
        gradient = (rotated * (squares - squares.mean(axis=1, keepdims=True))) @ left.T
        u, values, vt = np.linalg.svd(gradient)
        rotation = u @ vt
        if values.sum() <= before * (1 + TOLERANCE):
            break
        before = values.sum()
    return np.asarray(rotation[np.argsort(-np.linalg.norm(rotation @ left, axis=1))])
