"""Rubin's rules: one estimate from analyses of several imputed grids."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import scipy

from linkedmf.core.errors import InputError, check_range


def pool(results: Iterable[Any], *, level: float = 0.95) -> pd.DataFrame:
    """Combine one statsmodels fit for each draw of `Imputation.draw`.

    Parameters
    ----------
    results : iterable of fitted models
        Two or more fits of one model. Each needs `params` and `bse`.
    level : float, default 0.95
        The level of the confidence intervals.

    Returns
    -------
    DataFrame
        A row for each parameter: `estimate`, `se`, `df` (by Barnard and Rubin, where the fits
        have `df_resid`), `p_value`, `low`, `high`, and `missing_information`, the share of the
        information about it that the holes cost.

    Examples
    --------
    >>> import linkedmf as lmf, statsmodels.api as sm
    >>> draws = lmf.impute(lmf.simulate(100, 60, missing=0.2).data).draw(10)
    >>> tables = (draw["all", "all"].T for draw in draws)
    >>> lmf.pool(sm.OLS(t["all_f0"], sm.add_constant(t["all_f1"])).fit() for t in tables).shape
    (2, 7)
    """
    fits = list(results)
    if len(fits) < 2 or not all(hasattr(fit, "params") and hasattr(fit, "bse") for fit in fits):
        raise InputError("pool needs two or more fitted models, each with params and bse.")
    check_range("level", level, 0, 1)
    if len({tuple(_flat(fit.params).index) for fit in fits}) > 1:
        raise InputError("The fits have different parameters. Fit the same model to every draw.")
    estimates = pd.DataFrame([_flat(fit.params) for fit in fits])
    errors = pd.DataFrame([_flat(fit.bse) for fit in fits])
    count, estimate = len(fits), estimates.mean(skipna=False)
    between = (1 + 1 / count) * estimates.var(skipna=False)
    total = (errors**2).mean(skipna=False) + between
    share = between / total
    inverse_df = share**2 / (count - 1)
    if np.isfinite(complete := getattr(fits[0], "df_resid", np.inf)):
        inverse_df += (complete + 3) / ((complete + 1) * complete * (1 - share))
    df, se = 1 / inverse_df, np.sqrt(total)
    half = scipy.stats.t.ppf((1 + level) / 2, df) * se
    return pd.DataFrame(
        {
            "estimate": estimate,
            "se": se,
            "df": df,
            "p_value": 2 * scipy.stats.t.sf(np.abs(estimate / se), df),
            "low": estimate - half,
            "high": estimate + half,
            "missing_information": share + (1 - share) * 2 / (df + 3),
        }
    )


def _flat(values: Any) -> pd.Series:
    """Label a fit's parameters. A multinomial model's have a column for each outcome."""
    return pd.Series(pd.DataFrame(values).stack() if np.ndim(values) > 1 else values)
