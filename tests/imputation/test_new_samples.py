import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import linkedmf as lmf
from tests.support import every_setting, relative_error, without_notes

SETS = {"rna": 300, "protein": 150}, {"tumor": 120, "normal": 60}
SHARED = [(list(SETS[0]), list(SETS[1])), (list(SETS[0]), "tumor"), ("rna", "normal")]


@pytest.fixture(scope="module")
def halves():
    """Return the study, a fit of all but 20 tumours, and those tumours by row set."""
    study = lmf.simulate(*SETS, modules=SHARED, strength=(4, 7), missing=0.05)
    blocks = {(r, c): study.data[r, c] for r in SETS[0] for c in SETS[1]}
    new = {r: blocks[r, "tumor"].iloc[:, :20] for r in SETS[0]}
    blocks |= {(r, "tumor"): blocks[r, "tumor"].iloc[:, 20:] for r in SETS[0]}
    return study, lmf.ev_bidifac(blocks), new


@without_notes
@every_setting
@pytest.mark.parametrize("sizes", [([400, 100], [60, 40]), ([60, 40], [300, 200])], ids=str)
@pytest.mark.parametrize(
    "holes", [{}, {"missing": 0.1, "missing_columns": 0.05, "missing_rows": 0.05}], ids=str
)
def test_the_training_samples_get_the_fits_own_scores(sizes, holes, settings):
    fit = lmf.ev_bidifac(lmf.simulate(*sizes, rank=1, strength=(3, 6), **holes).data, **settings)
    found = fit.transform(fit.data)
    assert found.index.equals(fit.scores.index)
    assert relative_error(found, fit.scores) < 0.02
    np.testing.assert_allclose(fit.scores[0], fit.modules[0].scores)


@pytest.mark.parametrize("platforms", [["rna", "protein"], ["protein"]])
def test_new_samples_are_scored_from_any_platforms(halves, platforms):
    study, fit, new = halves
    given = {name: new[name].iloc[::-1].drop(new[name].index[:10]) for name in platforms}
    scores = fit.transform(given, col_set="tumor")
    rebuilt = sum(fit.modules[k].loadings.loc["rna"] @ scores.loc["tumor", k].T for k in (0, 1))
    assert relative_error(rebuilt, study.truth.signal()["rna", "tumor"].iloc[:, :20]) < 0.35
    assert not scores[2].to_numpy().any()


def test_an_unseen_cohort_gets_the_modules_that_all_share_and_a_warning(halves):
    _, fit, new = halves
    with pytest.warns(lmf.DataWarning, match="no column set 'relapse'"):
        scores = fit.transform(new, col_set="relapse")
    assert relative_error(scores[0], fit.transform(new, col_set="tumor")[0]) < 0.3
    assert not scores[[1, 2]].to_numpy().any()


def test_unknown_row_sets_and_features_are_errors(halves):
    _, fit, new = halves
    for given, message in (
        ({"dna": new["rna"]}, "no row set 'dna'"),
        ({"rna": new["rna"].T}, "No feature of row set 'rna'"),
        ({"rna": np.ones((5, 2))}, "has 5 features and the fit has 300"),
    ):
        with pytest.raises(lmf.InputError, match=message):
            fit.transform(given, col_set="tumor")


@pytest.mark.parametrize("method", ["stack", "ev_bidifac"])
def test_a_fitted_imputer_fills_a_new_samples_missing_platform(halves, method):
    study, fit, new = halves
    imputer = lmf.impute(fit.data, fit=fit, method=method)
    filled = imputer.transform({"rna": new["rna"]}, col_set="tumor")
    signal, truth = (
        grid["protein", "tumor"].iloc[:, :20] for grid in (study.truth.signal(), study.complete)
    )
    assert relative_error(filled.values["protein", "tumor"], signal) < 0.35
    low, high = (grid["protein", "tumor"] for grid in filled.interval())
    assert ((low < truth) & (truth < high)).mean(axis=None) == pytest.approx(0.9, abs=0.03)
    assert np.isfinite(filled.draw(1)[0].to_numpy()).all()
    alone = imputer.transform({"rna": new["rna"].iloc[:, [3]]}, col_set="tumor")
    np.testing.assert_allclose(
        alone.values.to_numpy()[:, 0], filled.values.to_numpy()[:, 3], atol=1e-8
    )


@without_notes
@parametrize_with_checks([lmf.LinkedImputer()])
def test_scikit_learn_accepts_the_imputer(estimator, check):
    check(estimator)


def test_the_imputer_keeps_the_columns_in_place_and_agrees_with_impute():
    data = lmf.simulate({"a": 40, "b": 30}, 80, missing=0.1).data
    table = data.to_frame().droplevel(0, axis=1).sample(frac=1, random_state=0)
    imputer = lmf.LinkedImputer(
        row_sets=pd.Series({f: r for r, f in table.index[::-1]})
    ).set_output(transform="pandas")
    found = imputer.fit_transform(table.droplevel(0).T)
    np.testing.assert_allclose(
        found, lmf.impute(data).values.to_frame().loc[table.index].T, atol=1e-4
    )


def test_nothing_leaks_between_the_folds_of_a_pipeline():
    study = lmf.simulate(60, 90, strength=6, missing=0.3)
    samples, outcome = study.data.to_numpy().T, study.truth.modules[0].scores[0].to_numpy()
    pipeline = make_pipeline(lmf.LinkedImputer(), Ridge(30))
    assert cross_val_score(pipeline, samples, outcome, cv=3).min() > 0.8
    pipeline.fit(samples[:60], outcome[:60])
    spoiled = np.vstack([samples[60:70], 100 * samples[70:]])
    np.testing.assert_allclose(pipeline.predict(spoiled)[:10], pipeline.predict(samples[60:])[:10])
