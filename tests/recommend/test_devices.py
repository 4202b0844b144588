"""The recommenders under the strict array API, and on a GPU."""

import sys

import numpy as np
import pytest
from scipy import sparse

from linkedmf import recommend as rec
from linkedmf.core.devices import device_namespace
from linkedmf.recommend import ranking
from tests.recommend.planted import clicks, ratings
from tests.support import relative_error, without_notes

pytestmark = without_notes
SHORT = {"epochs": 2, "early_stopping": False, "rank": 6}
FEW = sparse.random_array((400, 300), density=0.008, rng=0) > 0
CASES = {
    "evb, ratings": (rec.EVB, {}, lambda: rec.interactions(ratings()[0], rating="rating")),
    "evb, implicit": (rec.EVB, {}, lambda: rec.interactions(clicks())),
    "evb, with a tail": (rec.EVB, {}, lambda: rec.interactions(FEW)),
    "directau": (rec.DirectAU, SHORT, lambda: rec.interactions(clicks())),
    "ncf": (rec.NCF, SHORT, lambda: rec.interactions(clicks())),
}


@pytest.fixture(params=["strict", pytest.param("cuda", marks=pytest.mark.cuda)])
def xp(request, monkeypatch):
    if request.param == "cuda":
        return device_namespace("cuda")
    strict = pytest.importorskip("array_api_strict")
    for name in ("models.evb.model", "models.directau", "models.ncf.model", "base"):
        module = sys.modules[f"linkedmf.recommend.{name}"]
        monkeypatch.setattr(
            module, "device_namespace", lambda device: strict if device == "cuda" else np
        )
    return strict


@pytest.mark.parametrize("case", CASES)
def test_a_device_gives_the_cpus_model_and_its_best_items(case, xp):
    make, settings, data = CASES[case]
    expected, found = (make(device=device, **settings).fit(data()) for device in ("cpu", "cuda"))
    assert relative_error(found.fitted(), expected.fitted()) < 0.01
    here, there = (expected.recommend(k=5, device=device) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(there["score"], here["score"], 1e-3, 1e-4)
    assert np.mean(there["item"] == here["item"]) > 0.95


@pytest.mark.parametrize("k", [1, 7, 150])
def test_the_top_on_a_device_is_that_of_a_stable_sort(k, xp, monkeypatch):
    monkeypatch.setattr(ranking, "DEVICE_TILE_CELLS", 1000)
    rng = np.random.default_rng(0)
    scores = rng.integers(30, size=(20, 150)).astype(np.float32)
    hidden = rng.random((20, 150)) < 0.3
    found, _ = ranking.top_on_device(
        lambda users: xp.asarray(scores[users]),
        np.arange(20),
        np.arange(150),
        sparse.csr_array(hidden),
        k,
    )
    order = np.argsort(np.where(hidden, np.inf, -scores), axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(found, np.where(np.take_along_axis(hidden, order, 1), -1, order))
