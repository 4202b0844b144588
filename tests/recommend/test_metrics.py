import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import ndcg_score, roc_auc_score

import linkedmf as lmf
from linkedmf import recommend as rec
from linkedmf.linalg.kernels.products import as_csr
from linkedmf.recommend.ranking import top
from tests.recommend.planted import clicks, ratings


def test_the_metrics_are_those_of_a_sorted_list():
    train, test = rec.split(rec.interactions(ratings()[0], rating="rating"))
    model = rec.PMF(rank=1, logistic=True).fit(train)
    scores, seen, truth = (each["items", "users"] for each in (model.fitted(), train, test))
    rows = []
    for user in scores:
        theirs, liked = (each[user][seen[user].isna()] for each in (scores, truth >= 4))
        if liked.any():
            hits = liked[theirs.sort_values(ascending=False).index[:5]].to_numpy()
            first = hits.any() / (hits.argmax() + 1)
            ndcg, auc = ndcg_score([liked], [theirs], k=5), roc_auc_score(liked, theirs)
            rows.append([hits.sum() / liked.sum(), hits.mean(), ndcg, first, hits.any(), auc])
    errors = (scores - truth).stack().dropna()
    expected = [*np.mean(rows, axis=0), np.sqrt(np.mean(errors**2)), errors.abs().mean()]
    found = rec.evaluate(model, test, k=5, least_rating=4)
    assert list(found.index) == ["recall", "precision", "ndcg", "mrr", "hr", "auc", "rmse", "mae"]
    assert 0.1 < found["ndcg"] < 0.9
    np.testing.assert_allclose(found, expected, 1e-5)


def test_ties_count_against_the_model():
    model = rec.Popularity().fit(rec.interactions(sparse.eye_array(5)))
    test = rec.interactions(pd.DataFrame({"user": 0, "item": [1, 2]}))
    assert rec.evaluate(model, test, k=2).max() == 0
    assert rec.evaluate(model, test, k=3)[["recall", "mrr"]].tolist() == [1 / 2, 1 / 3]
    assert rec.evaluate(model, test, k=2, items=[1, 3])[["recall", "mrr"]].tolist() == [1, 1 / 2]


def test_unknown_users_and_items_count():
    model = rec.Popularity().fit(
        rec.interactions(pd.DataFrame({"user": [1, 2, 2], "item": ["a", "a", "b"]}))
    )
    test = rec.interactions(pd.DataFrame({"user": [3, 1], "item": ["a", "new"]}))
    with pytest.warns(lmf.DataWarning, match="never seen 1"):
        assert rec.evaluate(model, test, k=1)["recall"] == 1 / 2


def test_pairs_that_were_trained_on_are_refused():
    table = clicks()
    data, last = rec.interactions(table), rec.interactions(table[-1:])
    with pytest.raises(
        lmf.InputError, match="test set has 1 pair that the model trains on: \\('u119'"
    ):
        rec.evaluate(rec.Popularity().fit(data), last)
    with pytest.raises(lmf.InputError, match="validation set has 1 pair"):
        rec.BPR().fit(data, validation=last)


@given(st.integers(0, 999), st.integers(1, 150), st.integers(1, 160))
def test_the_top_is_that_of_a_stable_sort_and_never_nan(seed, count, k):
    rng = np.random.default_rng(seed)
    scores = rng.choice(np.float32([np.nan, *range(-9, 9)]), (4, count))
    seen = rng.random(scores.shape) < 0.3
    found, values = top(
        lambda at: scores[at], np.arange(4), np.arange(count), as_csr(sparse.csr_array(seen)), k
    )
    for row, unseen in enumerate(np.where(seen, np.nan, scores)):
        expected = np.argsort(-unseen, kind="stable")[: min(k, np.isfinite(unseen).sum())]
        assert found[row].tolist() == [*expected, *[-1] * (k - len(expected))]
        np.testing.assert_array_equal(values[row, : len(expected)], unseen[expected])
