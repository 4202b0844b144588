"""Which features make up a component."""

from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import check_count
from linkedmf.core.grid.presence import ROWS
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.linalg.arrays import Floats
from linkedmf.linalg.factors import principal_axes
from linkedmf.tools.access import chosen_modules

MOST_TURNS, SETTLED = 200, 1e-6


def top_features(fit: Decomposition, *, n: int = 10, modules: Any = None) -> pd.DataFrame:
    """Return the n features of each row set that each component moves most, against their noise.

    Returns
    -------
    DataFrame
        `module`, `component`, `row_set`, `feature` and `rank`; the `loading`, on the model's scale;
        and the `weight`, which is the loading over the feature's noise sd and gives the order.
    """
    check_count("n", n, 1)
    chosen, rows, table = chosen_modules(fit, modules), fit.data.axes[ROWS], []
    for k in chosen:
        module = fit.modules[k]
        loadings, start = module.loading_values, 0
        root = np.sqrt(sum(fit.data.axes[1].sizes[j] for j in module.support.cols))
        for i in module.support.rows:
            weights = module.components[ROWS][:, rows.spans[i]] / root
            most = min(n, weights.shape[1])
            for component, own in enumerate(weights):
                top = np.argpartition(-np.abs(own), most - 1)[:most]
                top = top[np.lexsort((top, -np.abs(own[top])))]
                table += [
                    (
                        k,
                        component,
                        rows.names[i],
                        rows.labels[i][at],
                        rank,
                        loadings[start + at, component],
                        own[at],
                    )
                    for rank, at in enumerate(top[own[top] != 0], 1)
                ]
            start += rows.sizes[i]
    columns = ["module", "component", "row_set", "feature", "rank", "loading", "weight"]
    return pd.DataFrame(table, columns=columns).sort_values(
        columns[:2], kind="stable", ignore_index=True
    )


def rotate(fit: Decomposition, *, modules: Any = None) -> Decomposition:
    """Return the fit with each module's components turned by varimax, toward few features each.

    Every module's signal stays the same, and its scores stay uncorrelated.
    """
    chosen, rotations = chosen_modules(fit, modules), dict(fit.model.rotations)
    for k in chosen:
        support = fit.modules[k].support
        left = principal_axes(*fit.model.modules[support])[0]
        rotations[support] = _varimax(left[:, left.any(axis=0)])
    return fit.with_model(rotations=rotations)


def _varimax(left: Floats) -> Floats:
    """Return the rotation that maximises the squared loadings' variance, the strongest first."""
    turn, before = np.eye(len(left)), 0.0
    for _ in range(MOST_TURNS):
        turned = turn @ left
        squares = turned * turned
        u, values, vt = np.linalg.svd(
            (turned * (squares - squares.mean(axis=1, keepdims=True))) @ left.T
        )
        turn = u @ vt
        if values.sum() <= before * (1 + SETTLED):
            break
        before = values.sum()
    return np.asarray(turn[np.argsort(-np.linalg.norm(turn @ left, axis=1))])
