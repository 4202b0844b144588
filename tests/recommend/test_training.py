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
from linkedmf.linalg.kernels import threads
from linkedmf.recommend.data.grids import from_grid
from linkedmf.recommend.scorer import Scorer
from linkedmf.recommend.training.loop import train
from linkedmf.recommend.training.sampler import examples
from linkedmf.recommend.training.validation import Validation
from tests.recommend.planted import clicks, ratings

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


class Counter:
    """Its one parameter counts the epochs, and is its prediction."""

    def __init__(self):
        self.parameters, self.sizes = [np.zeros((1, 1), np.float32)], []

    def prepare(self, catalog):
        self.size = catalog.pairs.nnz

    def epoch(self):
        self.parameters[0] += 1
        self.sizes.append(self.size)

    def scorer(self):
        return Scorer(users=self.parameters[0], items=np.ones((3, 1), np.float32))


def test_early_stopping_returns_to_the_best_epoch_and_then_learns_the_rest(caplog):
    table = pd.DataFrame({"user": 0, "item": [0, 1, 2], "rating": 10.0})
    whole, learner = from_grid(rec.interactions(table, rating="rating"))[0], Counter()
    parts = (whole.where((whole.items == 2) == held) for held in (False, True))
    validation = Validation.of(*parts, np.random.default_rng(0))
    with caplog.at_level(logging.INFO, "linkedmf"):
        history = train("Counter", learner, whole, 500, validation)["rmse"]
    np.testing.assert_array_equal(history, abs(history.index - 10))
    assert history.idxmin() == 10
    assert 25 <= history.index[-1] < 35
    assert learner.sizes == [2] * history.index[-1] + [3] * 3
    assert learner.parameters[0] == 10 + 3
    assert caplog.messages[-1] == "Counter: epoch 13"


def test_a_validation_set_is_judged_as_the_model_is_and_never_trained_on():
    table, *_ = ratings(share=0.5)
    fitted, held = rec.split(rec.interactions(table, rating="rating"))
    model = rec.PMF().fit(fitted, validation=held)
    assert rec.evaluate(model, held)["rmse"] == pytest.approx(model.history["rmse"].min(), 0.01)
    clicked, unrated = rec.split(rec.interactions(table))
    assert list(rec.PMF().fit(clicked, validation=held).history) == ["rank_score"]
    with pytest.raises(lmf.InputError, match="has no ratings"):
        model.fit(fitted, validation=unrated)


@given(st.integers(0, 999), st.floats(0.05, 1))
def test_a_negative_is_never_one_of_the_users_items(seed, share):
    rng = np.random.default_rng(seed)
    chosen = rng.random((9, 14)) < share
    chosen[0] = True
    users, items, labels = examples(
        from_grid(rec.interactions(sparse.csr_array(chosen)))[0], 3, rng
    )
    np.testing.assert_array_equal(chosen[users, items], labels)


def test_negatives_are_uniform():
    chosen = np.vstack([np.arange(10) < 2, np.ones(10)])
    users, items, labels = examples(
        from_grid(rec.interactions(sparse.csr_array(chosen)))[0], 20_000, np.random.default_rng(0)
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
