"""Statistical tests. Each takes samples × factors, the covariate, and what to adjust for.

Each returns (effect, r2, statistic, p) for every factor, or nothing if the data allows no test.
statsmodels is slow to import, so the other tools and the figures do not wait for it.
"""

import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy

from linkedmf.linalg.arrays import Floats, Ints

Test: TypeAlias = Callable[[Floats, Floats, Floats], Any]

LEAST_DOF, FEWEST_EVENTS = 2, 3  # with fewer, no test is made
PERMUTATIONS = 999  # so the smallest p-value is 0.001
MOST_PERMUTED = 1000  # samples, since the test holds their Gram matrix
COLLINEAR = 1e-8  # a direction whose root mean square is under this is rounding error


def anova(scores: Floats, covariate: Floats, base: Floats) -> Any:
    """The F test of a covariate's columns."""
    from statsmodels.regression.linear_model import OLS

    present = covariate[:, covariate.any(axis=0)]
    if not present.size or len(scores) <= LEAST_DOF:
        return []
    # Regressing the adjustment out of the scores and the covariate gives the same test as the full
    # model (Frisch and Waugh), for all factors at once.
    adjusted = OLS(np.hstack([scores, present]), _basis(base), hasconst=True).fit()
    residuals, design = np.split(adjusted.resid, [scores.shape[1]], axis=1)
    basis = _basis(design)
    terms, dof = basis.shape[1], len(scores) - adjusted.model.rank - basis.shape[1]
    if not terms or dof < LEAST_DOF:
        return []
    totals = np.sum(residuals**2, axis=0)
    totals[totals < COLLINEAR**2 * len(scores)] = np.nan
    r2 = np.minimum(np.sum((basis.T @ residuals) ** 2, axis=0) / totals, 1 - 1e-15)
    f = r2 / terms / ((1 - r2) / dof)
    effects = np.full(len(f), np.nan)
    if present.shape[1] <= 2 and terms == 1:
        slopes = design[:, -1] @ residuals / (design[:, -1] @ design[:, -1])
        effects = slopes / scores.std(axis=0, ddof=1).clip(1e-300)
    return np.column_stack([effects, r2, f, scipy.stats.f.sf(f, terms, dof)])


def linear(scores: Floats, covariate: Floats, base: Floats) -> Any:
    """The t test of a slope."""
    results = anova(scores, covariate, base)
    if len(results):
        results[:, 0], results[:, 2] = np.sign(results[:, 0]) * np.sqrt(results[:, 1:3].T)
    return results


def cox(scores: Floats, outcome: Floats, base: Floats) -> Any:
    """The Wald test of a score in a proportional hazards model, with Efron's rule for ties."""
    from statsmodels.duration.hazard_regression import PHReg

    if outcome[:, 1].sum() < FEWEST_EVENTS:
        return []
    others, results = _basis(base - base.mean(axis=0)) * np.sqrt(len(base)), []
    for score in scores.T:
        design = np.column_stack([(score - score.mean()) / (score.std(ddof=1) or 1), others])
        try:
            # A fit that fails gives NaN, and is left out.
            with warnings.catch_warnings(action="ignore"):
                result = PHReg(outcome[:, 0], design, outcome[:, 1], ties="efron").fit()
                results.append((result.params[0], np.nan, result.tvalues[0], result.pvalues[0]))
        except np.linalg.LinAlgError:
            results.append((np.nan,) * 4)
    return results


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
    bases = [basis]
    for _ in range(PERMUTATIONS):
        moved = basis[rng.permutation(len(gram)) if is_cohort else rng.permutation(first)[codes]]
        bases.append(moved if is_cohort else np.linalg.qr(moved - moved.mean(axis=0))[0])
    shuffled = np.hstack(bases)
    shares = np.sum(shuffled * (gram @ shuffled), axis=0).reshape(len(bases), -1).sum(axis=1)
    r2, terms = shares[0] / (np.trace(gram) - gram.sum() / len(gram)), basis.shape[1]
    f = r2 * (len(gram) - 1 - terms) / max(terms * (1 - r2), 1e-15)
    return np.nan, r2, f, float(np.mean(shares >= shares[0] * (1 - COLLINEAR)))


def with_q_values(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table with the false discovery rate beside each `p_value`, the smallest first."""
    from statsmodels.stats.multitest import multipletests

    q = multipletests(table["p_value"], method="fdr_bh")[1] if len(table) else np.zeros(0)
    return table.assign(q_value=q).sort_values("p_value", kind="stable", ignore_index=True)


def _basis(columns: Floats) -> Floats:
    """Return an orthonormal basis of the columns. A Gram matrix would blur `COLLINEAR`."""
    vectors, values, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(vectors[:, values > COLLINEAR * np.sqrt(len(columns))])
