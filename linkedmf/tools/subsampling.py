"""How much of each module comes back when samples are left out."""

import logging
from typing import Literal

import numpy as np
import pandas as pd

from linkedmf.classic.methods import DECOMPOSITIONS, accepted_options, name_of
from linkedmf.core.devices import device_namespace
from linkedmf.core.errors import check_count, check_range
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import ROWS
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import SolverOptions
from linkedmf.core.seeds import generator
from linkedmf.evb.grid_fit import fit_grid
from linkedmf.linalg.arrays import Floats
from linkedmf.linalg.factors import whitener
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
    sets of the fit's modules.

    Parameters
    ----------
    fit : Decomposition
        A fit by any method.
    repeats : int, default 5
        The number of refits.
    share : float, default 0.8
        The share of each column set's samples that a refit keeps, between 0 and 1.
    device : {"cpu", "cuda"}, default "cpu"
        With "cuda" it runs on an NVIDIA GPU, through CuPy.
    seed : int, default 0
        Seeds the choice of the samples, and the refits.

    Returns
    -------
    DataFrame
        For each `module`, with its `row_sets`, `col_sets` and `rank`: the share of the refits in
        which it is `found` on the same sets, and the mean share of its loadings' sum of squares
        that is `recovered` by that module and `recovered_anywhere`, by any. A module that is
        recovered only by others is real variation whose sets are uncertain.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> fit = lmf.ev_bidifac(lmf.simulate({"rna": 150, "protein": 100}, 60, rank=1).data)
    >>> bool(lmf.tl.stability(fit, repeats=2)["recovered_anywhere"].min() > 0.9)
    True
    """
    check_fit(fit)
    check_count("repeats", repeats, 1)
    check_count("seed", seed)
    check_range("share", share, 0, 1)
    xp, rng = device_namespace(device), generator(seed)
    supports, totals = [module.support for module in fit.modules], np.zeros((len(fit.modules), 3))
    # Not `fit.working`: the pseudo-data of binary values would carry the fit's signal into a refit.
    data, name = fit.preparation.to_model_scale(fit.data), name_of(fit)
    for number in range(1, 1 + repeats if supports else 0):
        logger.info("Refit %d of %d", number, repeats)
        if name and not fit.solution.solver:
            options = accepted_options(
                name, fit.settings | {"family": fit.families, "seed": seed + number}
            )
            refit = DECOMPOSITIONS[name](_subsample(fit.data, share, rng), **options).model
        else:
            solver = (name and fit.solution.solver) or SolverOptions()
            subsample = _subsample(data, share, rng)
            refit = fit_grid(subsample, solver, xp).model
        lefts = {support: left for support, (left, _) in refit.modules.items()}
        for k, module in enumerate(fit.modules):
            if module.support in lefts:
                totals[k, :2] += 1, _recovered([module.components[ROWS]], lefts[module.support])[0]
        for rows in {support.rows for support in supports} if lefts else ():
            inside = data.axes[ROWS].within(rows)
            group = [k for k, support in enumerate(supports) if support.rows == rows]
            loadings = [fit.modules[k].components[ROWS][:, inside] for k in group]
            totals[group, 2] += _recovered(loadings, np.vstack(list(lefts.values()))[:, inside])
    table = pd.DataFrame(totals / repeats, columns=["found", "recovered", "recovered_anywhere"])
    sets = fit.components.groupby("module").agg(
        row_sets=("row_sets", "first"), col_sets=("col_sets", "first"), rank=("strength", "size")
    )
    return pd.concat([sets, table], axis=1).rename_axis("module").reset_index()


def _subsample(data: LinkedMatrices, share: float, rng: np.random.Generator) -> LinkedMatrices:
    rows, cols = data.axes
    kept = [np.sort(rng.permutation(size)[: max(round(share * size), 1)]) for size in cols.sizes]
    return data.take([None] * len(rows.names), kept)


def _recovered(loadings: list[Floats], others: Floats) -> list[float]:
    """Return the share of each one's sum of squares in the span of the rows of `others`."""
    white = whitener(others)
    return [float(np.sum((part @ others.T @ white.T) ** 2) / np.sum(part**2)) for part in loadings]
