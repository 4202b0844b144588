"""What every model of ratings must do."""

import numpy as np
import pandas as pd
import pytest

import linkedmf as lmf
from linkedmf import recommend as rec
from tests.recommend.planted import RATERS, ratings, rmse
from tests.support import relative_error

TABLE, LEFT, RIGHT = ratings()
HELD = np.random.default_rng(1).random(len(TABLE)) < 0.2
TRAIN, TEST = TABLE[~HELD], TABLE[HELD]
every_model = pytest.mark.parametrize("make", RATERS.values(), ids=RATERS)


def fitted(make, table=TRAIN, **options):
    return make().fit(rec.interactions(table, rating="rating", **options))


def error(model, table=TEST):
    return rmse(model.predict(table["user"], table["item"]), table["truth"])


@every_model
def test_it_recovers_the_planted_ratings(make):
    assert error(fitted(make)) < 0.35 < TEST["truth"].std() / 3


@every_model
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_and_the_order_of_rows_do_not_matter(make, unit):
    moved = TRAIN.assign(rating=(TRAIN["rating"] + 100) * unit).sample(frac=1, random_state=0)
    one, other = (
        fitted(make, table).predict(TEST["user"], TEST["item"]) for table in (TRAIN, moved)
    )
    np.testing.assert_allclose(other / unit - 100, one, atol=0.02)


@every_model
def test_a_folded_in_user_is_predicted_as_well_as_a_fitted_one(make):
    model = fitted(make, TRAIN[TRAIN["user"] >= 30]).fold_in(TRAIN[TRAIN["user"] < 30])
    new = TEST[TEST["user"] < 30]
    assert error(model, new) < 1.25 * error(fitted(make), new)


@every_model
def test_a_known_user_keeps_the_old_history_when_more_comes(make):
    history = TRAIN[TRAIN["user"] < 30]
    later = history.groupby("user").tail(2)
    model = fitted(make, TRAIN.drop(later.index)).fold_in(later)
    assert error(model, TEST[TEST["user"] < 30]) < 0.35
    assert model.recommend(range(30), k=80).merge(history).empty


@every_model
def test_features_predict_new_users_and_items(make):
    warm = TRAIN.query("user >= 20 and item >= 10")
    model = fitted(make, warm, user_features=LEFT, item_features=RIGHT)
    assert error(model, TABLE.query("user < 20 or item < 10")) < 0.65  # the biases alone give 0.45


@every_model
def test_unknown_ids_get_the_averages(make):
    with pytest.warns(lmf.DataWarning):
        found = fitted(make).predict([-1, -1, 0], [-1, 0, -1])
    whole = fitted(make).fitted()["items", "users"]
    np.testing.assert_allclose(
        found, [whole.mean(axis=None), whole.loc[0].mean(), whole[0].mean()], atol=0.1
    )


@every_model
@pytest.mark.parametrize("count", [1, 2, 200])
def test_equal_ratings_are_predicted_exactly(make, count):
    table = TABLE[:count].assign(rating=4.0)
    np.testing.assert_array_equal(fitted(make, table).fitted().to_numpy(), 4.0)


@every_model
def test_pure_noise_is_predicted_by_its_mean(make):
    noise = TABLE.assign(rating=np.random.default_rng(0).normal(size=len(TABLE)), truth=0.0)
    assert error(fitted(make, noise[~HELD]), noise[HELD]) < 0.3


@pytest.mark.parametrize("make", [rec.PMF, rec.FM, rec.EVB])
def test_an_omics_grid_is_filled_whatever_its_units(make):
    study = lmf.simulate(
        {"rna": 150, "protein": 100},
        {"a": 40, "b": 30},
        modules=[(["rna", "protein"], ["a", "b"])],
        rank=3,
        strength=(6, 8),
        missing=0.2,
    )
    units = np.repeat([1000.0, 0.01], [150, 100])[:, None]
    means = np.random.default_rng(0).normal(20, 5, (250, 1))
    whole = (study.data.to_numpy() + means) * units
    rows, cols = study.data.axes
    data = lmf.LinkedMatrices.build(
        study.data.axes, lambda i, j: whole[rows.spans[i], cols.spans[j]]
    )
    model, holes = make().fit(data), np.isnan(whole)
    found, signal = model.fitted().to_numpy() / units - means, study.truth.signal().to_numpy()
    assert relative_error(found[holes], signal[holes]) < 0.4
    sample, feature = ("b", cols.labels[1][2]), ("protein", rows.labels[1][0])
    assert model.predict(sample, feature)[0] == pytest.approx(
        model.fitted().to_frame().loc[feature, sample], 1e-5
    )
    with pytest.raises(lmf.InputError, match=r"BPR fits the result of rec.interactions"):
        rec.BPR().fit(data)


def test_evb_finds_the_rank_and_the_noise():
    table, *_ = ratings(400, 300, rank=20, share=0.5)
    fit = fitted(rec.EVB, table).decomposition
    assert isinstance(fit, lmf.Decomposition)
    assert [module.rank for module in fit.modules] == [20 + 1]  # with the users' biases
    assert fit.converged
    np.testing.assert_allclose(fit.noise_sd, 0.3, rtol=0.05)


@pytest.mark.parametrize("rating", ["rating", None])
def test_the_decomposition_of_sparse_blocks_is_that_of_dense_ones(rating):
    table = TRAIN if rating else TRAIN[TRAIN["truth"] > 3.5]
    model = rec.EVB().fit(
        rec.interactions(table, rating=rating, user_features=LEFT, item_features=RIGHT)
    )
    fit = model.decomposition
    dense = lmf.LinkedMatrices.build(
        fit.data.axes, lambda i, j: None if i == j == 1 else fit.data.block(i, j)
    )
    same = lmf.Decomposition(dense, fit.solution, method="")
    pd.testing.assert_frame_equal(fit.summary(), same.summary(), atol=1e-5)
    assert fit.R.shape == (2, 1)
    assert fit.variance_explained.loc["user_features", "users"] > 0.5
    assert "module 0" in repr(fit)
    if rating:
        low, high = table["rating"].min(), table["rating"].max()
        np.testing.assert_allclose(
            fit.fitted()["items", "users"].clip(low, high),
            model.fitted()["items", "users"],
            atol=1e-4,
        )


def test_constrained_pmf_learns_from_which_items_were_rated():
    rng = np.random.default_rng(0)
    taste, kind = rng.choice([-1, 1], 1500), np.resize([-1, 1], 60)
    item = np.array(
        [rng.choice(60, 4, False, (p := np.exp(1.5 * t * kind)) / p.sum()) for t in taste]
    ).ravel()
    user = np.repeat(np.arange(1500), 4)
    table = pd.DataFrame(
        {
            "user": user,
            "item": item,
            "rating": taste[user] * np.resize([1, 1, -1, -1], 60)[item]
            + rng.normal(size=len(user)),
        }
    )
    plain, constrained = (
        fitted(lambda c=c: rec.PMF(constrained=c, biases=False), table).fitted().to_numpy()
        for c in (False, True)
    )
    truth = np.outer(np.resize([1, 1, -1, -1], 60), taste)
    assert rmse(constrained, truth) < 0.5 < rmse(plain, truth)


@pytest.mark.parametrize("make", [rec.EVB, rec.FM])
def test_every_component_is_found_in_very_sparse_data(make):
    table, *_ = ratings(1000, 1000, rank=5, share=0.028, noise=0.2)
    assert error(fitted(make, table[table.index % 10 > 0]), table[::10]) < 0.3


@every_model
def test_a_few_outlying_values_do_no_harm(make):
    outlying = TRAIN.assign(rating=TRAIN["rating"].where(TRAIN.index % 1000 > 0, 99))
    assert error(fitted(make, outlying)) < 0.45


@pytest.mark.parametrize("seed", range(6))
def test_rare_events_in_noise_get_no_component(seed):
    table, *_ = ratings(300, 200, share=0.2)
    table["rating"] = 1.0 * (np.random.default_rng(seed).random(len(table)) < 0.01)
    assert fitted(rec.EVB, table).fitted().to_numpy().std() < 0.02
