"""Statistical tests. Each takes samples × components, the covariate, and what to adjust for.

Each returns (effect, r2, statistic, p) for every component, or nothing if the data allows no test.
statsmodels is slow to import, so the other tools and the figures do not wait for it.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import scipy

from linkedmf.linalg.arrays import Floats, Ints

LEAST_FREEDOM, FEWEST_EVENTS = 2, 3
PERMUTATIONS, MOST_PERMUTED = 999, 1000
COLLINEAR = 1e-8


def anova(scores: Floats, covariate: Floats, base: Floats) -> Any:
    """The F test of a covariate's columns."""
    from statsmodels.regression.linear_model import OLS

    present = covariate[:, covariate.any(axis=0)]
    if not present.size or len(scores) <= LEAST_FREEDOM:
        return []
    # Taking the adjustment out of both sides leaves the same test, for all components at once.
    adjusted = OLS(np.hstack([scores, present]), _basis(base), hasconst=True).fit()
    residuals, own = np.split(adjusted.resid, [scores.shape[1]], axis=1)
    basis = _basis(own)
    used, freedom = basis.shape[1], len(scores) - adjusted.model.rank - basis.shape[1]
    if not used or freedom < LEAST_FREEDOM:
        return []
    totals = np.sum(residuals**2, axis=0)
    totals[totals < COLLINEAR**2 * len(scores)] = np.nan
    r2 = np.minimum(np.sum((basis.T @ residuals) ** 2, axis=0) / totals, 1 - 1e-15)
    f = r2 / used / ((1 - r2) / freedom)
    effects = np.full(len(f), np.nan)
    if present.shape[1] <= 2 and used == 1:
        effects = (
            own[:, -1]
            @ residuals
            / (own[:, -1] @ own[:, -1])
            / scores.std(axis=0, ddof=1).clip(1e-300)
        )
    return np.column_stack([effects, r2, f, scipy.stats.f.sf(f, used, freedom)])


def linear(scores: Floats, covariate: Floats, base: Floats) -> Any:
    """The t test of a slope."""
    found = anova(scores, covariate, base)
    if len(found):
        found[:, 0], found[:, 2] = np.sign(found[:, 0]) * np.sqrt(found[:, 1:3].T)
    return found


def cox(scores: Floats, outcome: Floats, base: Floats) -> Any:
    """The Wald test of a score in a proportional hazards model, with Efron's rule for ties."""
    from statsmodels.duration.hazard_regression import PHReg

    if outcome[:, 1].sum() < FEWEST_EVENTS:
        return []
    others, found = _basis(base - base.mean(axis=0)) * np.sqrt(len(base)), []
    for own in scores.T:
        design = np.column_stack([(own - own.mean()) / (own.std(ddof=1) or 1), others])
        try:
            # A fit that fails gives NaN, and is left out.
            with warnings.catch_warnings(action="ignore"):
                result = PHReg(outcome[:, 0], design, outcome[:, 1], ties="efron").fit()
                found.append((result.params[0], np.nan, result.tvalues[0], result.pvalues[0]))
        except np.linalg.LinAlgError:
            found.append((np.nan,) * 4)
    return found


def permutation(
    gram: Floats, covariate: Floats, cohort: Ints, rng: np.random.Generator
) -> tuple[float, ...]:
    """The test of a covariate's share of the samples' whole variance, from their inner products.

    If the covariate is the cohort, samples are permuted. Any other property of cohorts has only as
    many independent values as there are cohorts, so they are permuted whole.
    """
    basis = _basis(covariate - covariate.mean(axis=0))
    _, first, codes = np.unique(cohort, return_index=True, return_inverse=True)
    is_cohort = basis.shape[1] == len(first) - 1
    orders = [np.arange(len(gram))]
    orders += [
        rng.permutation(len(gram)) if is_cohort else rng.permutation(first)[codes]
        for _ in range(PERMUTATIONS)
    ]
    shuffled = np.hstack(
        [
            basis[order] if is_cohort else np.linalg.qr(basis[order] - basis[order].mean(axis=0))[0]
            for order in orders
        ]
    )
    shares = np.sum(shuffled * (gram @ shuffled), axis=0).reshape(len(orders), -1).sum(axis=1)
    r2, used = shares[0] / (np.trace(gram) - gram.sum() / len(gram)), basis.shape[1]
    f = r2 * (len(gram) - 1 - used) / max(used * (1 - r2), 1e-15)
    return np.nan, r2, f, float(np.mean(shares >= shares[0] * (1 - COLLINEAR)))


def with_q_values(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table with the false discovery rate beside each `p_value`, the smallest first."""
    from statsmodels.stats.multitest import multipletests

    q = multipletests(table["p_value"], method="fdr_bh")[1] if len(table) else np.zeros(0)
    return table.assign(q_value=q).sort_values("p_value", kind="stable", ignore_index=True)


def _basis(columns: Floats) -> Floats:
    vectors, values, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(vectors[:, values > COLLINEAR * np.sqrt(len(columns))])
