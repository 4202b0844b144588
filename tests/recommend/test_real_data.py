import numpy as np

from benchmarks.recommend.judge import judge
from benchmarks.recommend.ours import as_data, scoring
from benchmarks.recommend.tasks import load
from linkedmf import recommend as rec
from tests.support import needs, without_notes

pytestmark = [needs("beauty"), without_notes]


def test_evb_passes_the_published_recall_on_beauty():
    task = load("beauty")
    model = rec.EVB().fit(as_data(task))
    assert judge(task, "test", scoring(model, task))["recall@20"] > 0.14  # DirectAU's, in its paper
    found = model.recommend(range(50))
    np.testing.assert_allclose(found["score"], model.predict(found["user"], found["item"]), 1e-3)
    assert model.decomposition.modules[0].rank > 10


def test_features_rank_beautys_new_items():
    task = load("beauty-cold")
    model = rec.LightFM(epochs=5).fit(as_data(task, features=True))
    assert (
        judge(task, "test", scoring(model, task), 2000)["recall@20"] > 10 * 20 / 1210
    )  # by chance
