"""How well each factor comes back in two halves of a study that have no sample in common."""

import logging
import warnings
from dataclasses import replace
from numbers import Real
from typing import Literal

import numpy as np
import pandas as pd

from linkedmf.classic.methods import DECOMPOSITIONS, accepted_options, name_of
from linkedmf.core.devices import device_namespace
from linkedmf.core.errors import DataWarning, InputError, check_count
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, Support
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import SolverOptions
from linkedmf.core.seeds import generator
from linkedmf.evb.grid_fit import fit_grid
from linkedmf.linalg.arrays import Bools, Floats, Ints, Namespace
from linkedmf.linalg.factors import directions
from linkedmf.tools.access import check_fit

logger = logging.getLogger(__name__)

FEWEST_SAMPLES = 4  # two for each half, so that it can vary about its means


def stability(
    fit: Decomposition,
    *,
    repeats: int = 5,
    share: float = 1.0,
    device: Literal["cpu", "cuda"] = "cpu",
    seed: int = 0,
) -> pd.DataFrame:
    """Refit on two halves of the samples, and return how well each factor comes back in both.

    Each half is fitted with the fit's method and options, and its factors are matched one to one
    with the fit's. The halves have no sample in common, so they do not agree on a factor that is
    noise, or that one sample carries. A factor's congruence is the cosine between its loadings in
    the two halves, in units of the noise, but no more than the cosine of either with the fit's. It
    is 0 if a half has no factor left to match.

    Parameters
    ----------
    fit : Decomposition
        A fit by any method.
    repeats : int, default 5
        The number of random splits. Each takes two refits.
    share : float, default 1.0
        The share of each column set's samples that a split divides between its halves. A smaller
        one saves time in a large study.
    device : {"cpu", "cuda"}, default "cpu"
        With "cuda" it runs on an NVIDIA GPU, through CuPy.
    seed : int, default 0
        Seeds the splits, and the refits of a method that needs a seed.

    Returns
    -------
    DataFrame
        A row for each `factor` of `fit.factors`, with its mean `congruence` over the splits, from 0
        to 1, and the `lowest`.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> fit = lmf.ev_bidifac(lmf.simulate(150, 60, rank=2, strength=(4, 6)).data)
    >>> lmf.tl.stability(fit, repeats=2).query("lowest > 0.7")["factor"].tolist()
    ['F1', 'F2']
    """
    from scipy.optimize import linear_sum_assignment  # SciPy is slow to import

    check_fit(fit)
    check_count("repeats", repeats, 1)
    check_count("seed", seed)
    if not isinstance(share, Real) or not 0 < float(share) <= 1:
        raise InputError(f"share must be a number above 0 and at most 1; got {share!r}.")
    xp, rng, data = device_namespace(device), generator(seed), observations(fit)
    noise, present = fit.model.noise_levels()[0], presence(data)

    def unit_loadings(of: Decomposition) -> Floats:
        return np.asarray(directions(of.factors.dense_loadings.to_numpy().T / noise)[0])

    loadings = unit_loadings(fit)
    found = np.zeros((repeats, len(loadings)))
    for number in range(repeats if len(loadings) else 0):
        logger.info("Split %d of %d", number + 1, repeats)
        first, second = matches = np.zeros((2, *loadings.shape))
        for matched, half in zip(matches, _halves(data, present, share, rng), strict=True):
            refitted = unit_loadings(_refit(fit, data, half, xp, seed + number + 1))
            ours, theirs = linear_sum_assignment((loadings @ refitted.T) ** 2, maximize=True)
            matched[ours] = refitted[theirs]
        pairs = (first, second), (first, loadings), (second, loadings)
        found[number] = np.min([np.abs(np.vecdot(*pair)) for pair in pairs], axis=0)
    names = fit.factors.scores.columns
    table = pd.DataFrame({"congruence": found.mean(axis=0), "lowest": found.min(axis=0)}, names)
    return table.reset_index()


def observations(fit: Decomposition) -> LinkedMatrices:
    """Return a fit's data on the model's scale, but not pseudo-data, which hold its signal."""
    return fit.working if fit.pseudo_data is None else fit.preparation.to_model_scale(fit.data)


def presence(data: LinkedMatrices) -> Bools:
    """Mark the samples that each row set observed, as (row sets, samples)."""
    rows, cols = range(len(data.row_sets)), range(len(data.col_sets))
    return np.array([np.hstack([data.counts(i, j)[COLS] > 0 for j in cols]) for i in rows])


def _halves(
    data: LinkedMatrices, present: Bools, share: float, rng: np.random.Generator
) -> list[list[Ints]]:
    """Return two disjoint choices of positions in each column set.

    Samples are sorted by column set and by the row sets that observed them, and are dealt out in
    that order, so that both halves have the study's layout.
    """
    spans, dealt = data.axes[COLS].spans, []
    for span in spans:
        seen = span.start + np.flatnonzero(present[:, span].any(axis=0))
        drawn = rng.permutation(seen)[: round(share * len(seen))]
        dealt.append(drawn[np.lexsort(present[:, drawn])])
    if len(order := np.concatenate(dealt)) < FEWEST_SAMPLES:
        raise InputError(f"Two halves need {FEWEST_SAMPLES} samples or more; got {len(order)}.")
    halves = np.sort(order[::2]), np.sort(order[1::2])
    return [[at[(s.start <= at) & (at < s.stop)] - s.start for s in spans] for at in halves]


def _refit(
    fit: Decomposition, data: LinkedMatrices, samples: list[Ints], xp: Namespace, seed: int
) -> Decomposition:
    """Fit some samples of each column set as `fit` was fitted. `data` is on the model's scale."""
    name, every = name_of(fit), [None] * len(data.row_sets)
    if name and not fit.solution.solver:
        options = accepted_options(name, fit.settings | {"family": fit.families, "seed": seed})
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            return DECOMPOSITIONS[name](fit.data.take(every, samples), **options)
    solver = (name and fit.solution.solver) or SolverOptions()
    # A column set with no sample here is dropped, which moves those after it.
    kept = [j for j, at in enumerate(samples) if len(at)]
    moved = (
        Support.of(s.rows, (k for k, j in enumerate(kept) if j in s.cols))
        for s in solver.modules or ()
    )
    solver = replace(solver, modules=tuple(dict.fromkeys(s for s in moved if s.cols)) or None)
    half = data.take(every, samples)
    return Decomposition(half, fit_grid(half, solver, xp), method=fit.method)
