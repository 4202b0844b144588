"""How much of each module comes back when samples are left out."""

import logging
from typing import Literal

import numpy as np
import pandas as pd

from linkedmf.classic.methods import DECOMPOSITIONS, name_of, taken
from linkedmf.core.devices import device_namespace
from linkedmf.core.errors import check_count, check_range
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import ROWS
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import SolverOptions
from linkedmf.core.seeds import generator
from linkedmf.evb.grid_fit import fit_grid
from linkedmf.linalg.arrays import Floats
from linkedmf.tools.access import check_fit

logger = logging.getLogger(__name__)


def stability(
    fit: Decomposition,
    *,
    repeats: int = 5,
    share: float = 0.8,
    device: Literal["cpu", "cuda"] = "cpu",
    seed: int = 0,
) -> pd.DataFrame:
    """Refit on random parts of each column set, from new starts, and compare the modules.

    The refits use the fit's method and settings. Those of EV-BIDIFAC and BIDIFAC choose among the
    sets of the fit's own modules.

    Returns
    -------
    DataFrame
        For each `module`: the share of the refits in which it is `found` on the same sets, and the
        mean share of its loadings' sum of squares that is `recovered` by that module and
        `recovered_anywhere`, by any. A module that is stable only anywhere is real variation whose
        sets are uncertain.
    """
    check_fit(fit)
    check_count("repeats", repeats, 1)
    check_count("seed", seed)
    check_range("share", share, 0, 1)
    xp, rng = device_namespace(device), generator(seed)
    supports, scores = [module.support for module in fit.modules], np.zeros((len(fit.modules), 3))
    # Pseudo-data would carry the fit's own signal into each refit.
    data, name = fit.preparation.inward(fit.data), name_of(fit)
    for number in range(repeats if supports else 0):
        logger.info("Refit %d of %d", number + 1, repeats)
        if solver := fit.solution.solver if name in DECOMPOSITIONS else SolverOptions():
            refit = fit_grid(_part(data, share, rng), supports, solver, xp, seed + 1 + number).model
        else:
            options = taken(
                name, fit.settings | {"family": fit.families, "seed": seed + 1 + number}
            )
            refit = DECOMPOSITIONS[name](_part(fit.data, share, rng), **options).model
        lefts = {support: left for support, (left, _) in refit.modules.items()}
        for k, module in enumerate(fit.modules):
            if module.support in lefts:
                scores[k, :2] += 1, _recovered([module.components[ROWS]], lefts[module.support])[0]
        for rows in {support.rows for support in supports} if lefts else ():
            inside = data.axes[ROWS].within(rows)
            ks = [k for k, support in enumerate(supports) if support.rows == rows]
            every = np.vstack(list(lefts.values()))[:, inside]
            scores[ks, 2] += _recovered(
                [fit.modules[k].components[ROWS][:, inside] for k in ks], every
            )
    table = pd.DataFrame(scores / repeats, columns=["found", "recovered", "recovered_anywhere"])
    described = fit.components.groupby("module").agg(
        row_sets=("row_sets", "first"), col_sets=("col_sets", "first"), rank=("strength", "size")
    )
    return pd.concat([described, table], axis=1).rename_axis("module").reset_index()


def _part(data: LinkedMatrices, share: float, rng: np.random.Generator) -> LinkedMatrices:
    rows, cols = data.axes
    kept = [np.sort(rng.permutation(size)[: max(round(share * size), 1)]) for size in cols.sizes]
    return data.take([None] * len(rows.names), kept)


def _recovered(loadings: list[Floats], others: Floats) -> list[float]:
    """Return the share of each one's sum of squares in the span of the rows of `others`."""
    inverse = np.linalg.pinv(others @ others.T, hermitian=True)
    products = [own @ others.T for own in loadings]
    return [
        float(np.vdot(p @ inverse, p) / np.vdot(own, own))
        for p, own in zip(products, loadings, strict=True)
    ]
