"""Which features make up a factor."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import check_count
from linkedmf.core.grid.presence import ROWS
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.linalg.arrays import Floats
from linkedmf.linalg.factors import principal_axes
from linkedmf.tools.selection import Selection, chosen_modules, select

MOST_STEPS, TOLERANCE = 200, 1e-6  # the relative gain in varimax's criterion


def top_features(
    fit: Decomposition, *, n: int = 10, factors: Any = None, modules: Any = None
) -> pd.DataFrame:
    """Return the n features of each row set that each factor moves most, against their noise.

    Only loadings that stand out from the noise are listed, so a row set can have fewer, or none.

    Parameters
    ----------
    fit : Decomposition
        A fit by any method.
    n : int, default 10
        The number of features for each factor and row set.
    factors : str or list of str, optional
        The names of the factors to list, such as "F1". By default, all.
    modules : int, list of int or "all", optional
        The positions of modules whose components to list in place of factors. The table then has
        `module` and `component` in place of `factor`.

    Returns
    -------
    DataFrame
        `factor`, `row_set`, `feature` and `rank`; the `loading`, on the model's scale; and the
        `weight`, which is the loading over the feature's noise sd and gives the order.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> fit = lmf.ev_bidifac(lmf.simulate({"rna": 150, "protein": 100}, 60, rank=1).data)
    >>> lmf.tl.top_features(fit, n=2, factors="F1")["row_set"].tolist()
    ['rna', 'rna', 'protein', 'protein']
    """
    return strongest_features(fit, select(fit, factors, modules), n)


def strongest_features(fit: Decomposition, chosen: Selection, n: int) -> pd.DataFrame:
    """Return the table of `top_features`."""
    check_count("n", n, 1)
    rows, table = fit.data.axes[ROWS], []
    for k, (i, span) in product(range(len(chosen.names)), enumerate(rows.spans)):
        loadings = chosen.loadings[k, span]
        weights = np.where(loadings != 0, chosen.left[k, span], 0)
        top = np.argpartition(-np.abs(weights), min(n, len(weights)) - 1)[:n]
        top = top[np.lexsort((top, -np.abs(weights[top])))]
        for rank, f in enumerate(top[weights[top] != 0], 1):
            table.append((k, rows.names[i], rows.labels[i][f], rank, loadings[f], weights[f]))
    columns = ["position", "row_set", "feature", "rank", "loading", "weight"]
    return chosen.named(pd.DataFrame(table, columns=columns))


def rotate(fit: Decomposition, *, modules: Any = None) -> Decomposition:
    """Return the fit with each module's components rotated by varimax, toward few features each.

    Every module's signal stays the same, and its scores stay uncorrelated. `fit.factors`, which
    are rotated already, do not change: give a tool `modules=` to see these components.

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
