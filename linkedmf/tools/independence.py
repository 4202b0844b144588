"""Whether a fit's split into modules is the only one with its signal."""

import numpy as np
import pandas as pd

from linkedmf.core.grid.axis import KINDS
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.linalg.factors import directions
from linkedmf.tools.access import check_fit

# Noise keeps the estimates of dependent vectors slightly independent. So vectors count as
# independent only above this share of the value that unrelated vectors would give.
LEAST_SHARE = 1 / 3
COLUMNS = ["side", "set", "components", "size", "independence", "by_chance", "independent"]


def uniqueness(fit: Decomposition) -> pd.DataFrame:
    """Check the conditions under which no other decomposition has the same signal and penalty.

    They are that, within each row set, the loadings of all the components on it are linearly
    independent, and within each column set their scores are (Lock, Park and Hoadley, 2022).

    Parameters
    ----------
    fit : Decomposition
        A fit by any method.

    Returns
    -------
    DataFrame
        For each `side` and `set`: its number of `components` and its `size`; their `independence`,
        which is the least singular value of the vectors at unit length, from 0 to 1; what unrelated
        vectors would give `by_chance`; and whether they are `independent`, at over a third of that.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> bool(lmf.tl.uniqueness(lmf.ev_bidifac(lmf.simulate().data))["independent"].all())
    True
    """
    check_fit(fit)
    table = []
    for side, axis in enumerate(fit.data.axes):
        for i, (name, size) in enumerate(zip(axis.names, axis.sizes, strict=True)):
            covering = (module for module in fit.modules if i in module.support[side])
            parts = [module.components[side][:, axis.spans[i]] for module in covering]
            units = directions(np.vstack([np.zeros((0, size)), *parts]))[0]
            units = units[units.any(axis=1)]
            least = np.sqrt(max(np.linalg.eigvalsh(units @ units.T).min(initial=1), 0))
            chance = max(1 - np.sqrt(max(len(units) - 1, 0) / size), 0)
            independent = len(units) <= size and least > LEAST_SHARE * chance
            table.append((KINDS[side], name, len(units), size, least, chance, independent))
    return pd.DataFrame(table, columns=COLUMNS)
