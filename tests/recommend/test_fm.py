import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import ndtr

import linkedmf as lmf
from linkedmf import recommend as rec
from linkedmf.recommend.data.grids import from_grid
from linkedmf.recommend.models.fm.design import Context
from tests.recommend.planted import ratings, rmse


def planted(count=6000):
    rng = np.random.default_rng(0)
    x = sparse.random_array((count, 30), density=0.15, rng=rng).toarray()
    v, w = rng.normal(size=(30, 2)), rng.normal(size=30)
    return x, x @ w + np.einsum("ij,ni,nj->n", np.triu(v @ v.T, 1), x, x), rng.normal(size=count)


def test_any_design_is_fitted_whatever_its_units():
    x, truth, noise = planted()
    x = x * np.logspace(-6, 9, 30)
    groups = np.resize(["a", "b", "c"], 30)
    fit = rec.FM().fit_design(
        sparse.coo_array(x[:5000]), (truth + 0.3 * noise)[:5000], groups=groups
    )
    assert rmse(fit.predict(x[5000:]), truth[5000:]) < 0.15 < truth.std() / 10
    pairs = np.einsum("ij,ni,nj->n", np.triu(fit.factors @ fit.factors.T, 1), x[:9], x[:9])
    np.testing.assert_allclose(
        fit.predict(x[:9]),
        fit.scale(fit.bias + x[:9] @ fit.weights + pairs),
        atol=1e-4,
    )


def test_a_design_is_predicted_beyond_the_range_of_its_targets():
    x = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    assert rec.FM().fit_design(x, x @ [1, 2]).predict([[9, 0]])[0] == pytest.approx(9, abs=0.1)


def test_a_binary_target_gets_probabilities():
    x, truth, noise = planted()
    fit = rec.FM().fit_design(x[:5000], (truth + noise > 0)[:5000])
    assert rmse(fit.predict(x[5000:]), ndtr(truth[5000:])) < 0.08 < ndtr(truth).std() / 3


def test_the_time_and_the_last_item_are_used():
    table, *_ = ratings(300, 40, share=0.6)
    table["time"] = np.random.default_rng(0).random(len(table))
    last = table.sort_values("time").groupby("user")["item"].shift().reindex(table.index)
    table["rating"] += 2 * table["time"] + (last % 2).fillna(0.5)
    train, test = rec.split(rec.interactions(table, rating="rating", time="time"), by="last")
    errors = [
        rec.evaluate(rec.FM(groups=groups).fit(train), test)["rmse"]
        for groups in ([], ["time"], ["time", "last"])
    ]
    assert errors[0] > errors[1] + 0.2
    assert errors[1] > 0.55 > 0.42 > errors[2]


def test_the_last_item_is_the_one_strictly_before():
    table = pd.DataFrame(
        {"user": [0, 0, 0, 1], "item": [2, 0, 1, 1], "rating": 1, "time": [10, 20, 20, 30]}
    )
    catalog = from_grid(rec.interactions(table, rating="rating", time="time"))[0]
    context, users = Context.of(["time", "last"], catalog), np.array([0, 0, 1, 1])
    found = context.design(catalog, users, np.array([10, 20, 30, 99])).toarray()
    np.testing.assert_array_equal(found, [[-1, 0, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0], [1, 0, 1, 0]])


@pytest.mark.parametrize(
    ("design", "targets", "message"),
    [
        ([[1, np.nan]], [1], "row 0, column 1"),
        ([[1, 2]], [1, 2], "needs 1 targets"),
        ([["a"]], [1], "matrix of numbers"),
        ([[1], [2]], [1, np.nan], "nan \\(row 1\\)"),
    ],
)
def test_a_bad_design_is_named(design, targets, message):
    with pytest.raises(lmf.InputError, match=message):
        rec.FM().fit_design(design, targets)
