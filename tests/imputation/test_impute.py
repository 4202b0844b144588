import numpy as np
import pandas as pd
import pytest

import linkedmf as lmf
from benchmarks.measure import blocks_of, split
from tests.support import low_rank, relative_error, with_holes, without_notes

pytestmark = without_notes
both_methods = pytest.mark.parametrize("method", ["stack", "ev_bidifac"])
HOLES = {"missing": 0.1, "missing_rows": 0.05, "missing_columns": 0.08}


@pytest.fixture(scope="module")
def study():
    return lmf.simulate([300, 200], [90, 60], strength=(3, 6), noise_spread=0.4, **HOLES)


def covered(filled, truth, level=0.9):
    low, high = (grid.to_numpy() for grid in filled.interval(level))
    return (low <= truth) & (truth <= high)


@both_methods
def test_observed_cells_do_not_change_and_holes_are_filled(study, method):
    given = study.data.to_numpy()
    holes, filled = np.isnan(given), lmf.impute(study.data, method=method)
    values = filled.values.to_numpy()
    assert np.array_equal(filled.was_missing.to_numpy(), holes)
    assert np.array_equal(filled.sd.to_numpy() > 0, holes)
    for grid in (filled.values, *filled.interval(), *filled.draw(2)):
        assert np.array_equal(grid.to_numpy()[~holes], given[~holes])
    assert relative_error(values[holes], study.truth.signal().to_numpy()[holes]) < 0.7
    assert f"{holes.sum():,} values filled" in repr(filled)
    if method == "ev_bidifac":
        np.testing.assert_allclose(values[holes], filled.fit.fitted().to_numpy()[holes], atol=1e-9)


@both_methods
@pytest.mark.parametrize("sizes", [([400, 300], [90, 60]), ([60, 50], [500, 300])], ids=str)
def test_intervals_cover_and_the_sd_is_the_error(sizes, method):
    study = lmf.simulate(*sizes, noise_spread=0.5, seed=1, **HOLES)
    filled, truth = lmf.impute(study.data, method=method), study.complete.to_numpy()
    holes = filled.was_missing.to_numpy()
    for level in (0.5, 0.9):
        assert covered(filled, truth, level)[holes].mean() == pytest.approx(level, abs=0.03)
    z = (filled.values.to_numpy() - truth)[holes] / filled.sd.to_numpy()[holes]
    noisy = filled.sd.to_numpy()[holes] > np.median(filled.sd.to_numpy()[holes])
    assert [z[noisy].std(), z[~noisy].std()] == pytest.approx([1, 1], abs=0.1)


def test_the_stack_nears_the_exact_conditional_where_low_rank_does_not():
    rng = np.random.default_rng(0)
    root = np.linalg.qr(rng.standard_normal((40, 40)))[0] / np.arange(1, 41) ** 0.5
    truth, precision = rng.standard_normal((500, 40)) @ root.T, np.linalg.inv(root @ root.T)
    given = with_holes(rng, truth, 0.1)
    exact, holes = given.copy(), np.isnan(given)
    for row, m in zip(exact, holes, strict=True):
        row[m] = -np.linalg.solve(precision[np.ix_(m, m)], precision[np.ix_(m, ~m)] @ row[~m])
    stack, model = (lmf.impute(given, method=m).values.to_numpy() for m in ("stack", "ev_bidifac"))
    best, ours, plain = (np.mean((each - truth)[holes] ** 2) for each in (exact, stack, model))
    assert ours < min(1.15 * best, 0.98 * plain)


def test_a_feature_is_predicted_from_its_twin_on_another_platform():
    rng = np.random.default_rng(0)
    rna = rng.standard_normal((400, 120))
    protein = rna[rng.permutation(400)] + 0.3 * rng.standard_normal(rna.shape)
    given = np.where(np.arange(120) < 12, np.nan, protein)
    filled = lmf.impute(lmf.LinkedMatrices.vertical([rna, given]))
    assert relative_error(filled.values[1, "all"].iloc[:, :12], protein[:, :12]) < 0.4
    measured = filled.validation.set_index(["kind", "row_set"]).loc["column", 1]
    assert measured["error"] < 0.2 < 0.9 < measured["error_of_model"]
    weights = filled.weights.query("kind == 'column'").set_index("predictor")["weight"]
    assert weights.idxmax().startswith("neighbours")


def test_a_cohorts_unknown_means_are_predicted_and_their_error_is_in_the_sd():
    rng = np.random.default_rng(0)
    loadings, specific = rng.standard_normal((2, 800, 1))
    truth = loadings * rng.standard_normal(90) + 0.5 * rng.standard_normal((800, 90))
    truth[:, 60:] += 3 * loadings + specific
    given = truth.copy()
    given[:150, 60:] = np.nan
    filled = lmf.impute(split(given, [800], [60, 30]))
    assert np.std((filled.values.to_numpy() - truth)[:150, 60:]) < 1.3  # 3.2 without the means
    assert covered(filled, truth)[:150, 60:].mean() == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("cohorts", [2, 3])
def test_a_missing_block_is_filled_and_covered_with_or_without_a_stand_in(cohorts):
    everywhere = ([0, 1], range(cohorts))
    study = lmf.simulate([300, 200], [50] * cohorts, modules=[everywhere], strength=6)
    shifts = np.random.default_rng(0).standard_normal((500, cohorts))
    truth = study.complete.to_numpy() + np.repeat(shifts, 50, axis=1)
    blocks = blocks_of(split(truth, [300, 200], [50] * cohorts))
    blocks[1][0] = None
    filled = lmf.impute(blocks)
    assert ("block" in set(filled.validation["kind"])) == (cohorts == 3)
    centered = filled.values[1, 0].sub(filled.values[1, 0].mean(axis=1), axis=0)
    assert relative_error(centered, study.truth.signal()[1, 0]) < 0.5
    assert covered(filled, truth)[300:, :50].mean() == pytest.approx(0.9, abs=0.06)


@both_methods
def test_holes_that_nothing_links_are_marked_as_only_a_mean(method):
    rng = np.random.default_rng(0)
    truth = low_rank(rng, 200, 60, 2) + rng.standard_normal((200, 60)) + rng.normal(0, 10, (200, 1))
    given = with_holes(rng, truth, 0.1)
    given[0] = given[:, 0] = np.nan
    filled = lmf.impute(given, method=method)
    marks, sd = filled.only_mean.to_numpy(), filled.sd.to_numpy()
    assert marks[0].all()
    assert marks[:, 0].all()
    assert not marks[1:, 1:].any()
    assert sd[0, 1] == pytest.approx(10, rel=0.2)
    assert np.median(sd[1:, 0] / truth[1:].std(axis=1)) == pytest.approx(1, abs=0.1)


def test_pure_noise_is_filled_with_its_means():
    study = lmf.simulate([300, 200], 60, rank=0, missing=0.1, missing_columns=0.1)
    filled, holes = lmf.impute(study.data), np.isnan(study.data.to_numpy())
    assert np.std((filled.values.to_numpy() - filled.fit.fitted().to_numpy())[holes]) < 0.08


def test_units_and_order_do_not_matter(study):
    data, rng = study.data, np.random.default_rng(0)
    changed = {
        (r, c): data[r, c].sample(frac=1, random_state=rng).sample(frac=1, axis=1, random_state=rng)
        * 1e9**r
        for r in data.row_sets[::-1]
        for c in data.col_sets[::-1]
    }
    plain, other = lmf.impute(data), lmf.impute(changed)
    for name in ("values", "sd"):
        expected = getattr(plain, name)[1, 0]
        found = getattr(other, name)[1, 0].reindex_like(expected) / 1e9
        pd.testing.assert_frame_equal(found, expected, rtol=0, atol=1e-4)


def test_complete_data_comes_back_as_it_is(study):
    filled = lmf.impute(study.complete)
    assert np.array_equal(filled.draw(1)[0].to_numpy(), study.complete.to_numpy())
    assert "0 values filled" in repr(filled)


def test_bad_arguments_are_named(study):
    fit = lmf.ev_bidifac(study.complete)
    for call, message in (
        (lambda: lmf.impute(study.data, method="knn"), "method must be"),
        (lambda: lmf.impute(study.data, fit="yes"), "fit must be"),
        (lambda: lmf.impute(study.data, fit=fit), "The fit is of other data"),
        (lambda: lmf.impute(study.complete, fit=fit).interval(90), "level must be"),
        (lambda: lmf.impute(study.complete, fit=fit).draw(0), "count must be"),
    ):
        with pytest.raises(lmf.InputError, match=message):
            call()


@both_methods
@pytest.mark.parametrize("kept", [3, 10, 40])
def test_intervals_widen_for_samples_with_few_values(kept, method):
    rng = np.random.default_rng(0)
    truth = low_rank(rng, 200, 160, 8) + rng.standard_normal((200, 160))
    new = np.where(np.arange(200)[:, None] < kept, truth[:, 100:], np.nan)
    filled = lmf.impute(truth[:, :100], method=method).transform(new)
    assert covered(filled, truth[:, 100:])[kept:].mean() == pytest.approx(0.9, abs=0.06)


def test_a_feature_seen_once_is_uncertain_and_a_constant_one_is_not():
    rng = np.random.default_rng(0)
    truth = low_rank(rng, 200, 40, 3) + 0.3 * rng.standard_normal((200, 40))
    truth[-1] = 5
    given = with_holes(rng, truth, 0.1)
    given[:40, 0], given[:40, 1:], given[-1, 0] = truth[:40, 0], np.nan, np.nan
    filled = lmf.impute(given)
    assert covered(filled, truth)[:40, 1:].mean() == pytest.approx(0.9, abs=0.06)
    np.testing.assert_allclose(filled.draw(1)[0].to_numpy()[-1], 5, atol=1e-4)


def test_the_sd_knows_whether_a_features_twin_is_observed():
    rng = np.random.default_rng(0)
    truth = np.repeat(rng.standard_normal((150, 100)), 2, axis=0) + 0.1 * rng.standard_normal(
        (300, 100)
    )
    filled = lmf.impute(with_holes(rng, truth, 0.3))
    holes, sd = filled.was_missing.to_numpy(), filled.sd.to_numpy()[::2]
    assert np.median(sd[holes[::2] & holes[1::2]]) > 2 * np.median(sd[holes[::2] & ~holes[1::2]])


def test_a_grid_filled_on_demand_is_an_imputation_that_says_what_it_lacks(study, monkeypatch):
    monkeypatch.setattr("linkedmf.imputation.impute.MOST_HELD_OUT", 0)
    filled = lmf.impute(study.data, method="ev_bidifac")
    assert type(filled) is lmf.Imputation
    assert filled.validation.empty
    assert filled.weights.empty
    assert filled.detection_limits == {}
    assert f"{np.isnan(study.data.to_numpy()).sum():,} values filled" in repr(filled)
    for call in (
        lambda: filled.draw(1),
        lambda: filled.transform(study.data),
        lambda: filled.only_mean,
    ):
        with pytest.raises(lmf.InputError, match="filled on demand"):
            call()


def test_the_inner_hold_out_refits_the_model_that_was_asked_for(study):
    def held_out_error(**options):
        fit = lmf.ev_bidifac(study.data, **options)
        filled = lmf.impute(study.data, fit=fit, method="ev_bidifac")
        holes = filled.was_missing.to_numpy()
        errors = (filled.values.to_numpy() - study.complete.to_numpy())[holes]
        return np.mean(errors**2), np.mean(covered(filled, study.complete.to_numpy())[holes])

    (free, _), (bounded, coverage) = held_out_error(), held_out_error(max_rank=1)
    assert bounded > 1.5 * free
    assert coverage == pytest.approx(0.9, abs=0.03)
