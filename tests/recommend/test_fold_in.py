import numpy as np
import pandas as pd
import pytest

import linkedmf as lmf
from linkedmf import recommend as rec
from tests.recommend.planted import clicks, club, ratings

TABLE = ratings()[0].rename(columns={"rating": "stars", "item": "film"}).assign(day=100)
TABLE["stars"] += 2 * (TABLE["film"] % 2)
KINDS = pd.DataFrame({"kind": pd.Categorical(np.arange(80) % 2), "year": np.arange(80.0)})


@pytest.fixture(scope="module")
def model():
    data = rec.interactions(TABLE, item="film", rating="stars", time="day", item_features=KINDS)
    return rec.PMF().fit(data)


@pytest.mark.parametrize(("day", "taken"), [(99, False), (100, True), (101, True)])
def test_a_history_has_the_fits_columns_and_the_latest_rating_stands(model, day, taken):
    first = TABLE[:1]
    pairs = model.fold_in(first.assign(stars=-7.0, day=day)).state.catalog.pairs
    assert pairs.nnz == len(TABLE)
    assert pairs.data[0] == (-7 if taken else first["stars"].item())


def test_new_features_are_read_as_in_the_fit(model):
    new = pd.DataFrame({"film": [98, 99], "kind": [0.0, 1.0], "year": "40"})
    low, high = model.fold_in(item_features=new).predict(0, [98, 99])
    assert high - low == pytest.approx(2, abs=0.5)
    with pytest.raises(lmf.InputError, match="no column 'Kind'"):
        model.fold_in(item_features=new.rename(columns={"kind": "Kind"}))
    with pytest.raises(lmf.InputError, match="is not a number"):
        model.fold_in(item_features=new.assign(year="new"))


def test_a_history_that_cannot_be_used_is_named(model):
    with pytest.raises(lmf.InputError, match="needs them, as in the fit's column 'stars'"):
        model.fold_in(TABLE.drop(columns="stars"))
    with pytest.warns(lmf.DataWarning, match="1 user .900. has no item"):
        model.fold_in(TABLE[:1].assign(user=900, film=901))
    disliked = rec.interactions(clicks().assign(rating=-1), rating="rating")
    with pytest.raises(lmf.InputError, match="ratings of zero or less"):
        rec.EVB().fit(rec.interactions(clicks())).fold_in(disliked)


@pytest.mark.parametrize("make", [rec.PMF, rec.FM])
def test_a_lone_new_user_of_implicit_data_gets_zeros_from_all_items(make):
    table = clicks()
    history, items = table[table["user"] == "u0"], table["item"].unique()
    model = make().fit(rec.interactions(table)).fold_in(history.assign(user="twin"))
    for chosen in (history["item"], items[club(items) != club("u0")]):
        fitted, folded = (model.predict(user, chosen).mean() for user in ("u0", "twin"))
        assert folded == pytest.approx(fitted, abs=0.1)
