import logging
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import linkedmf as lmf
from benchmarks.recommend.ours import as_data
from benchmarks.recommend.tasks import simulated
from linkedmf import recommend as rec
from linkedmf.linalg import threads
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.sampler import examples
from tests.recommend.planted import clicks, ratings, rmse

MODELS = [rec.EVB, rec.PMF, rec.FM, rec.BPR, rec.LightFM, rec.DirectAU, rec.NCF]


def brief(kind, **settings):
    return kind(**settings) if kind is rec.EVB else kind(epochs=2, rank=16, **settings)


@pytest.mark.parametrize(
    ("kind", "rated"), [(rec.EVB, False), *((k, k.predicts_ratings) for k in MODELS)]
)
def test_a_seed_gives_the_same_model_on_any_number_of_threads(monkeypatch, kind, rated):
    data, found = as_data(simulated(50_000, rated=rated, users=2000, items=1000)), []
    for count, seed in ((1, 0), (5, 0), (5, 1)):
        monkeypatch.setattr(threads, "THREADS", count)
        with threadpool_limits(min(count, 2)):
            before = threadpool_info()
            found.append(brief(kind, seed=seed).fit(data).recommend())
            assert threadpool_info() == before
    pd.testing.assert_frame_equal(found[0], found[1], check_exact=True)
    assert not found[0].equals(found[2])


@pytest.mark.parametrize("kind", [*MODELS, rec.Popularity])
def test_memory_follows_the_interactions(kind):
    """Users × items would take 1.6 GB in single precision."""
    rng, count = np.random.default_rng(0), 20_000
    matrix = sparse.csr_array(
        (np.ones(2 * count), (np.arange(2 * count) // 2, rng.integers(count, size=2 * count)))
    ).sign()
    data = rec.interactions(matrix)
    tracemalloc.start()
    model = (kind() if kind is rec.Popularity else brief(kind)).fit(data)
    assert len(model.recommend(range(20))) == 200
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500e6


@pytest.mark.parametrize("kind", [rec.BPR, rec.NCF, rec.DirectAU])
def test_divergence_names_the_epoch_and_leaves_no_model(kind):
    model = kind(learning_rate=1e30)
    with pytest.raises(rec.DivergenceError, match=r"diverged in epoch 1. Lower its learning_rate"):
        model.fit(rec.interactions(clicks()))
    with pytest.raises(lmf.InputError, match="not fitted"):
        model.recommend()


def test_early_stopping_returns_to_the_best_epoch(caplog):
    table, *_ = ratings(300, 100, share=0.25, noise=1.0)
    train, held = rec.split(rec.interactions(table, rating="rating"))
    with caplog.at_level(logging.INFO, "linkedmf"):
        model = rec.PMF(rank=4, penalty=0.01, epochs=500).fit(train, validation=held)
    errors = model.history["rmse"]
    assert caplog.messages[-1] == f"PMF: epoch {errors.index[-1]}"
    assert errors.index[-1] < 100
    assert errors.iloc[-1] > 1.01 * errors.min()
    assert rec.evaluate(model, held)["rmse"] == pytest.approx(errors.min())


def test_the_interactions_held_out_for_stopping_are_learned_in_the_end():
    table, *_ = ratings(300, 100, share=0.25, noise=1.0)
    data = rec.interactions(table, rating="rating")
    stopped, whole = (rec.PMF(early_stopping=flag).fit(data) for flag in (True, False))
    assert len(stopped.history) > len(whole.history) == 0
    errors = [
        rmse(model.predict(table["user"], table["item"]), table["rating"])
        for model in (stopped, whole)
    ]
    assert errors[0] == pytest.approx(errors[1], rel=0.01)


@given(st.integers(0, 999), st.floats(0.05, 1))
def test_a_negative_is_never_one_of_the_users_items(seed, share):
    rng = np.random.default_rng(seed)
    chosen = rng.random((9, 14)) < share
    chosen[0] = True
    users, items, labels = examples(Catalog.of(rec.interactions(sparse.csr_array(chosen))), 3, rng)
    np.testing.assert_array_equal(chosen[users, items], labels)


def test_negatives_are_uniform():
    chosen = np.vstack([np.arange(10) < 2, np.ones(10)])
    users, items, labels = examples(
        Catalog.of(rec.interactions(sparse.csr_array(chosen))), 20_000, np.random.default_rng(0)
    )
    np.testing.assert_allclose(np.bincount(items[~labels & (users == 0)])[2:], 5000, rtol=0.05)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (rec.EVB, {"seed": -1}),
        (rec.BPR, {"rank": 0}),
        (rec.BPR, {"learning_rate": np.nan}),
        (rec.LightFM, {"loss": "hinge"}),
        (rec.PMF, {"penalty": 0}),
        (rec.FM, {"groups": "time"}),
        (rec.NCF, {"layers": (7, 3)}),
        (rec.DirectAU, {"batch_size": 1}),
    ],
)
def test_a_bad_setting_is_named(kind, settings):
    with pytest.raises(lmf.InputError, match=f"{next(iter(settings))} must be"):
        kind(**settings)
