"""What every model must do with implicit data."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import linkedmf as lmf
from linkedmf import recommend as rec
from tests.recommend.planted import RANKERS, clicks, club, clubs_of

TABLE = clicks()
USERS, ITEMS = TABLE["user"].unique(), TABLE["item"].unique()
NEW_USERS, NEW_ITEMS = ["u900", "u901", "u902"], [9000, 9010, 9020]


@pytest.fixture(scope="module", params=RANKERS)
def model(request):
    return RANKERS[request.param]().fit(rec.interactions(TABLE))


@pytest.fixture(scope="module", params=RANKERS)
def with_features(request):
    features = {
        "user_features": clubs_of([*USERS, "u900"]),
        "item_features": clubs_of([*ITEMS, 9000]),
    }
    return RANKERS[request.param]().fit(rec.interactions(TABLE, **features))


def share_in_club(found):
    return np.mean(club(found["user"]) == club(found["item"]))


def test_it_recommends_unseen_items_of_the_users_club(model):
    found = model.recommend(k=2)
    assert list(found.columns) == ["user", "item", "score", "rank"]
    assert len(found) == 2 * len(USERS)
    assert found.merge(TABLE).empty
    assert share_in_club(found) > 0.95


def test_recommendations_are_the_best_predictions(model):
    found = model.recommend(["u5", "u1"], k=7)
    assert found["user"].tolist() == ["u5"] * 7 + ["u1"] * 7
    assert found["rank"].tolist() == 2 * list(range(1, 8))
    np.testing.assert_allclose(
        found["score"], model.predict(found["user"], found["item"]), 1e-4, 1e-5
    )
    unseen = np.setdiff1d(ITEMS, TABLE.query("user == 'u5'")["item"])
    np.testing.assert_allclose(
        found["score"][:7], -np.sort(-model.predict("u5", unseen))[:7], 1e-4, 1e-5
    )
    np.testing.assert_allclose(
        model.fitted()["items", "users"].loc[unseen, "u5"], model.predict("u5", unseen), 1e-4, 1e-5
    )


def test_a_long_list_ends_with_the_items(model):
    seen = (TABLE["user"] == "u0").sum()
    assert len(model.recommend("u0", k=10**9)) == len(ITEMS) - seen
    assert len(model.recommend("u0", k=10**9, omit_seen=False)) == len(ITEMS)
    assert set(model.recommend("u0", items=[10, 20, 20])["item"]) == {10, 20}
    assert model.recommend([]).empty


def test_similar_items_share_a_club(model):
    found = model.similar_items(k=3)
    assert np.mean(club(found["item"]) == club(found["similar"])) > 0.95
    assert (found["item"] != found["similar"]).all()
    one, other = (model.item_vectors.loc[found[name][0]] for name in ("item", "similar"))
    assert found["score"][0] == pytest.approx(
        one @ other / np.sqrt(one @ one * (other @ other)), 1e-4
    )


def test_an_unknown_user_gets_the_most_popular_items(model):
    with pytest.warns(lmf.DataWarning, match="never seen 1 user \\('stranger'\\)"):
        found = model.recommend(["stranger", "u1"], k=3)
    shares = TABLE["item"].value_counts() / len(USERS)
    np.testing.assert_allclose(found["score"][:3], shares.iloc[:3], 1e-6)
    np.testing.assert_allclose(found["score"][:3], shares[found["item"][:3]], 1e-6)
    assert found["item"][3:].tolist() == model.recommend("u1", k=3)["item"].tolist()
    with pytest.warns(lmf.DataWarning, match="never seen 1 item"):
        assert np.isfinite(model.predict("u1", 77)).all()


def test_an_id_of_the_wrong_type_is_an_error(model):
    with pytest.raises(lmf.InputError, match="no item '10', but there is 10"):
        model.predict(["u1"], ["10"])


def test_a_new_user_is_folded_in_and_nothing_else_moves(model):
    history = pd.DataFrame(
        [(u, i) for u in NEW_USERS for i in ITEMS[club(ITEMS) == club(u)][:10]],
        columns=["user", "item"],
    )
    before, wider = model.recommend(), model.fold_in(history)
    found = wider.recommend(NEW_USERS, k=4)
    assert share_in_club(found) > 0.9
    assert found.merge(history).empty
    pd.testing.assert_frame_equal(wider.recommend(before["user"].unique()), before, atol=1e-5)
    pd.testing.assert_frame_equal(model.recommend(), before, check_exact=True)


def test_features_give_a_cold_start(with_features):
    model = with_features.fold_in(
        user_features=clubs_of(NEW_USERS[1:]), item_features=clubs_of(NEW_ITEMS[1:])
    )
    assert share_in_club(model.recommend(NEW_USERS, k=5, items=ITEMS)) > 0.9
    assert share_in_club(model.recommend(USERS, k=1, items=NEW_ITEMS)) > 0.9


@pytest.mark.parametrize("name", RANKERS)
@pytest.mark.parametrize(
    "pairs", [[(1, 1)], [(1, 1), (1, 2), (2, 1), (2, 2)], [(1, 1), (2, 2), (3, 3)]], ids=len
)
def test_the_smallest_data_gives_finite_scores(name, pairs):
    model = RANKERS[name]().fit(rec.interactions(pd.DataFrame(pairs, columns=["user", "item"])))
    assert np.isfinite(model.fitted().to_numpy()).all()
    assert len(model.recommend()) == len(dict(pairs)) ** 2 - len(pairs)


def test_vectors_that_fit_are_aligned_and_spread():
    data = rec.interactions(TABLE)
    model = rec.DirectAU().fit(data)
    users, items = (
        v.div(np.linalg.norm(v, axis=1), axis=0) for v in (model.user_vectors, model.item_vectors)
    )
    x, y = users.loc[TABLE["user"]].to_numpy(), items.loc[TABLE["item"]].to_numpy()
    assert rec.alignment(model) == pytest.approx(np.sum((x - y) ** 2, axis=1).mean(), abs=1e-5)
    distances = (2 - 2 * x @ x.T)[np.triu_indices(len(x), 1)]
    assert rec.uniformity(model)["user"] == pytest.approx(
        np.log(np.exp(-2 * distances).mean()), abs=1e-4
    )
    mismatched = rec.interactions(TABLE.assign(item=(TABLE["item"] + 10) % 600))
    assert rec.alignment(model) < 1 < 2 < rec.alignment(model, mismatched)
    with pytest.raises(lmf.InputError, match="no vectors"):
        rec.alignment(rec.Popularity().fit(data))


def test_a_rating_of_zero_is_seen_but_is_no_positive():
    disliked = clicks(seed=1).assign(item=lambda t: (t["item"] + 10) % 600, rating=0)
    data = rec.interactions(pd.concat([TABLE.assign(rating=1), disliked]), rating="rating")
    for model in (rec.BPR(), rec.LightFM(loss="logistic"), rec.FM()):
        found = model.fit(data).recommend(k=2)
        assert found.merge(disliked).empty
        assert np.mean((club(found["user"]) + 1) % 3 == club(found["item"])) < 0.05
        if not isinstance(model, rec.BPR):
            assert model.predict(disliked["user"], disliked["item"]).mean() < 0.2


@pytest.mark.parametrize("name", ["evb", "bpr", "warp", "directau", "neumf"])
def test_popularity_is_learned_where_it_is_all_there_is(name):
    chosen = np.random.default_rng(0).random((500, 300)) < 0.8 / np.arange(1, 301) ** 0.7
    train, test = rec.split(rec.interactions(sparse.csr_array(chosen)), by="user")
    ours, best = (
        rec.evaluate(m.fit(train), test)["ndcg"] for m in (RANKERS[name](), rec.Popularity())
    )
    assert ours > 0.85 * best > 0.15


@pytest.mark.parametrize(
    ("clubs", "users", "items", "share"), [(10, 20, 20, 0.15), (3, 5, 300, 0.4)]
)
def test_evb_finds_the_clubs_in_little_data(clubs, users, items, share):
    inside = np.kron(np.eye(clubs), np.ones((users, items)))
    model = rec.EVB().fit(
        rec.interactions(
            sparse.csr_array(np.random.default_rng(0).random(inside.shape) < share * inside)
        )
    )
    found, alike = model.recommend(k=3), model.similar_items(k=3)
    assert inside[found["user"], found["item"]].mean() > 0.9
    assert np.mean(alike["item"] // items == alike["similar"] // items) > 0.9
