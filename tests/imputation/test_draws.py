from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import linkedmf as lmf
from benchmarks.measure import split
from tests.support import with_holes


def errors_of(filled, count):
    return np.array([draw.to_numpy() for draw in filled.draw(count)]) - filled.values.to_numpy()


@pytest.mark.parametrize("method", ["stack", "ev_bidifac"])
@pytest.mark.parametrize("line", ["column", "row"])
def test_draws_have_the_sd_and_keep_the_correlation_within_a_line(line, method):
    rng = np.random.default_rng(0)
    signs = np.resize([1.0, -1.0], 60)
    whole = rng.standard_normal((120, 150))
    whole[60:] += 2 * np.outer(signs, rng.standard_normal(150))  # which the other half cannot see
    whole[60:, :8] = np.nan
    data = split(whole, [60, 60], [150]) if line == "column" else split(whole.T, [150], [60, 60])
    filled = lmf.impute(data, method=method)
    errors, sd = errors_of(filled, 300), filled.sd.to_numpy()
    if line == "row":
        errors, sd = errors.mT, sd.T
    np.testing.assert_allclose(errors.std(axis=0), sd, rtol=0.2)
    within = np.corrcoef(errors[:, 60:, 0].T) * np.outer(signs, signs)
    assert np.median(within) == pytest.approx(0.8, abs=0.1)
    assert abs(np.corrcoef(errors[:, 60, 0], errors[:, 60, 1])[0, 1]) < 0.2
    assert np.array_equal(
        filled.draw(1, seed=3)[0].to_numpy(), filled.draw(1, seed=3)[0].to_numpy()
    )


def test_rubins_rules_by_hand():
    fits = [
        SimpleNamespace(params=pd.Series({"b": b}), bse=pd.Series({"b": 2.0})) for b in (1, 2, 3)
    ]
    found = lmf.pool(fits).loc["b"]
    assert found[["estimate", "se", "df"]].tolist() == pytest.approx([2, (4 + 4 / 3) ** 0.5, 32])
    assert found["high"] - 2 == pytest.approx(2.0369 * found["se"], rel=1e-4)  # t with 32 df
    for fit in fits:
        fit.df_resid = 10
    assert lmf.pool(fits).loc["b", "df"] == pytest.approx(1 / (1 / 32 + 13 / (11 * 10 * 0.75)))
    with pytest.raises(lmf.InputError, match="two or more"):
        lmf.pool(fits[:1])


def test_a_multinomial_model_is_pooled_by_parameter_and_outcome():
    rng = np.random.default_rng(0)
    fit = sm.MNLogit(rng.integers(3, size=90), rng.standard_normal((90, 2))).fit(disp=False)
    np.testing.assert_allclose(lmf.pool([fit, fit])["se"].unstack(), fit.bse)


def test_pooled_intervals_cover_a_regression_slope():
    rng = np.random.default_rng(0)
    factor = rng.standard_normal(200)
    whole = factor + rng.standard_normal((120, 200))
    draws = [draw.to_numpy() for draw in lmf.impute(with_holes(rng, whole, 0.3)).draw(10)]
    design = sm.add_constant(factor)
    slopes = pd.DataFrame(
        lmf.pool((sm.OLS(draw[f], design).fit() for draw in draws), level=0.9).loc[1]
        for f in range(120)
    )
    assert ((slopes["low"] < 1) & (slopes["high"] > 1)).mean() == pytest.approx(0.9, abs=0.08)
    assert slopes["missing_information"].mean() == pytest.approx(0.3, abs=0.1)
