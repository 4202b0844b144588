import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.duration.survfunc import survdiff
from statsmodels.stats.anova import anova_lm

import linkedmf as lmf
from tests.support import without_notes


@pytest.fixture(scope="module")
def table(fit):
    rng, score = np.random.default_rng(0), fit.factors.scores["F1"].droplevel(0)
    noise = rng.normal(size=(3, len(score)))
    table = pd.DataFrame(
        {
            "score": score,
            "cohort": fit.scores.index.get_level_values(0),
            "age": 50 + 3 * score + 10 * noise[0],
        }
    )
    table["stage"] = np.array(["II", "I", "III"])[np.digitize(score + 2 * noise[1], [-1, 1])]
    table["smoker"], table["event"] = score + 3 * noise[2] > 0, rng.random(len(score)) < 0.8
    table["time"] = rng.exponential(np.exp(-0.7 * score))
    table.iloc[:5, 2] = np.nan
    return table.sample(frac=1, random_state=0)


def row(found, covariate):
    return found.query(f"factor == 'F1' and covariate == '{covariate}'").iloc[0]


def test_each_type_gets_its_test_with_the_adjustment(fit, table):
    found = lmf.tl.associate(fit, table[["age", "stage", "smoker"]], adjust="smoker")
    full = smf.ols("score ~ cohort + smoker + age", table).fit()
    assert row(found, "age")[["test", "samples"]].tolist() == ["linear", 115]
    np.testing.assert_allclose(
        row(found, "age")[["statistic", "p_value"]].astype(float),
        [full.tvalues["age"], full.pvalues["age"]],
    )
    expected = anova_lm(smf.ols("score ~ cohort + smoker + stage", table).fit()).loc["stage"]
    assert row(found, "stage")["test"] == "anova"
    np.testing.assert_allclose(
        row(found, "stage")[["statistic", "p_value"]].astype(float), expected[["F", "PR(>F)"]]
    )
    np.testing.assert_allclose(found["q_value"], stats.false_discovery_control(found["p_value"]))
    difference = smf.ols("score ~ cohort + smoker", table).fit().params["smoker[T.True]"]
    assert row(lmf.tl.associate(fit, table["smoker"]), "smoker")["effect"] == pytest.approx(
        difference / table["score"].std()
    )


def test_survival_finds_the_planted_hazard(fit, table):
    found = lmf.tl.associate(fit, table[["time", "event"]], survival={"os": ("time", "event")})
    assert found.loc[0, ["factor", "test"]].tolist() == ["F1", "cox"]
    assert found.loc[0, "effect"] == pytest.approx(0.7, abs=0.25)
    assert (
        found.loc[0, "p_value"]
        < survdiff(table["time"], table["event"], table["score"] > 0)[1]
        < 1e-3
    )
    with pytest.raises(lmf.InputError, match="'stage' must hold 1 or True"):
        lmf.tl.associate(fit, table, survival={"os": ("time", "stage")})


def test_p_values_are_uniform_under_the_null(fit):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 300)), fit.scores.index)
    found = lmf.tl.associate(fit, pd.concat([noise, noise.gt(0).add_prefix("is")], axis=1))
    assert stats.kstest(found.query("test == 'anova'")["p_value"], "uniform").pvalue > 0.01
    samples = found.groupby("factor")["samples"].max()
    lone = fit.factors.scores.loc["b"].std().idxmin()  # the factor of one cohort
    assert (samples.pop(lone), set(samples)) == (70, {120})


def test_components_are_tested_if_modules_are_given(fit, table):
    known = table[["cohort"]].assign(dose=fit.scores[0, 1].droplevel(0))
    found = lmf.tl.associate(fit, known, modules="all")
    assert found.loc[0, :"covariate"].tolist() == [0, 1, "dose"]
    assert found.loc[0, "r2"] == pytest.approx(1)
    assert len(found) == len(fit.components) + 1
    assert found.query("module == 'means'")["component"].isna().item()
    assert set(lmf.tl.associate(fit, known["dose"], factors=["F3", "F2"])["factor"]) == {"F2", "F3"}


def test_the_grouping_variable_is_tested_against_the_means(study, fit, table):
    assert lmf.tl.associate(fit, table["cohort"])["p_value"].item() > 0.05
    shifted = {(r, c): study.data[r, c] + (c == "a") for r in study.data.row_sets for c in "ab"}
    found = lmf.tl.associate(lmf.ev_bidifac(lmf.LinkedMatrices(shifted)), table["cohort"])
    assert found[["factor", "test", "p_value"]].to_numpy().tolist() == [
        ["means", "permutation", 0.001]
    ]


def test_ids_that_do_not_match_are_reported(fit, table):
    with pytest.warns(lmf.DataWarning, match=f"lack 1 sample of the fit: '{table.index[0]}'"):
        lmf.tl.associate(fit, table["age"].iloc[1:])
    with pytest.warns(lmf.DataWarning, match="Not tested.*'barcode'"):
        lmf.tl.associate(fit, table.index.to_series(name="barcode"))
    with pytest.raises(lmf.InputError, match="No sample of the fit"):
        lmf.tl.associate(fit, table.reset_index(drop=True))


@without_notes
def test_a_sample_with_no_data_in_a_module_is_flagged_and_left_out(study, table):
    blocks = {(r, c): study.data[r, c] for r in study.data.row_sets for c in "ab"}
    blocks["rna", "a"].iloc[:, :10] = np.nan
    fit = lmf.ev_bidifac(lmf.LinkedMatrices(blocks))
    k = next(k for k, module in enumerate(fit.modules) if module.row_sets == ("rna",))
    assert fit.informed[k].tolist() == [False] * 10 + [True] * 110
    assert np.isfinite(fit.scores).all(axis=None)
    assert lmf.tl.associate(fit, table["smoker"], modules=k)["samples"].item() == 110
    rna_only = fit.factors.variance_explained["protein"].sum(axis=1).idxmin()
    assert lmf.tl.associate(fit, table["smoker"], factors=rna_only)["samples"].item() == 110


@without_notes
def test_properties_of_cohorts_and_uneven_cohorts_give_no_excess_of_findings():
    rng, cohort = np.random.default_rng(0), np.repeat(np.arange(6), 20)
    values = np.outer(rng.normal(size=200), rng.normal(size=120) * np.where(cohort, 0.7, 3))
    values += rng.normal(size=(200, 6))[:, cohort] + rng.normal(size=values.shape)
    fit = lmf.ev_bidifac(lmf.LinkedMatrices.vertical([values], groups=cohort), modules="bidifac")
    of_cohorts = lmf.tl.associate(fit, pd.DataFrame(rng.normal(size=(6, 20))[cohort]))
    of_samples = lmf.tl.associate(
        fit, pd.DataFrame(rng.random((120, 400)) < np.where(cohort, 0.05, 0.5)[:, None])
    )
    assert (len(of_cohorts), (of_cohorts["q_value"] < 0.05).sum()) == (20, 0)
    assert np.mean(of_samples.query("factor == 'F1'")["p_value"] < 0.05) < 0.09


def test_a_carrier_does_not_make_its_rare_trait_significant():
    values = np.random.default_rng(0).normal(size=(300, 60))
    values[:, 0] *= 4
    fit = lmf.ev_bidifac(values)
    found = lmf.tl.associate(fit, pd.Series(np.arange(60) < 3), factors="F1")
    assert fit.factors.carrier["F1"] == ("all", 0)
    assert found["samples"].item() == 59
    assert found["p_value"].item() > 0.01


def test_dates_are_numbers_and_durations_are_times(fit, table):
    days = pd.to_timedelta(table["age"], "D")
    dated = pd.DataFrame({"os": pd.Timestamp(0) + days, "days": days, "event": table["event"]})
    found = lmf.tl.associate(fit, dated, survival={"os": ("days", "event")})
    assert set(found["test"]) == {"linear", "cox"}
    expected = row(lmf.tl.associate(fit, table["age"]), "age")["effect"]
    assert row(found.query("test == 'linear'"), "os")["effect"] == pytest.approx(expected)
