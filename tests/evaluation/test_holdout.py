import numpy as np
import pytest

import linkedmf as lmf
from benchmarks.measure import split
from tests.support import with_holes, without_notes

pytestmark = without_notes


@pytest.fixture(scope="module")
def result():
    """Half of each row set follows one factor, with 4/5 of its variance; half is noise."""
    rng = np.random.default_rng(0)
    whole = np.outer(np.resize([2, 0], 200), rng.standard_normal(200)) + rng.standard_normal(
        (200, 200)
    )
    return lmf.holdout(split(with_holes(rng, whole + 7, 0.05), [120, 80], [120, 80]), share=0.1)


def test_error_and_coverage_are_those_of_the_planted_model(result):
    blocks = result.blocks
    assert len(blocks) == 2 * 3 * 4
    by_kind = blocks.groupby(["kind", "method"])[["error", "rmse", "coverage"]].mean()
    np.testing.assert_allclose(by_kind["error"], 1 / 3, atol=0.08)
    np.testing.assert_allclose(by_kind["rmse"], 1.02, atol=0.04)
    np.testing.assert_allclose(by_kind["coverage"], 0.9, atol=0.025)
    assert "predictable features" in repr(result)


def test_it_tells_which_features_can_be_predicted(result):
    features = result.features.query("method == 'stack' and kind == 'entry'")
    shares = features.groupby(features["feature"].astype(int) % 2)["predictable"].mean()
    assert shares[0] > 0.95
    assert shares[1] < 0.08


def test_nothing_leaks_from_the_hidden_values_of_pure_noise():
    blocks = lmf.holdout(lmf.simulate([200, 100], [30, 20], rank=0).data, share=0.1).blocks
    assert blocks.groupby(["kind", "method"])["rmse"].mean().min() > 0.98


@pytest.mark.parametrize(
    "option", [{"methods": ["mice"]}, {"methods": []}, {"share": 0.9}, {"repeats": 0}]
)
def test_bad_arguments_are_named(option):
    with pytest.raises(lmf.InputError, match=next(iter(option))):
        lmf.holdout(np.eye(5), **option)


def test_models_of_ratings_serve_as_methods():
    rng = np.random.default_rng(0)
    whole = 2 * np.outer(rng.choice([-1, 1], 200), rng.standard_normal(100)) + 7
    data = split(whole + rng.standard_normal(whole.shape), [120, 80], [100])
    model = lmf.recommend.PMF(rank=1)
    blocks = lmf.holdout(data, methods=["pmf", "fm", model], repeats=2).blocks
    errors = blocks.groupby("method")["rmse"].mean()
    assert set(errors.index) == {"pmf", "fm", repr(model)}
    np.testing.assert_allclose(errors, 1.05, atol=0.1)
    assert blocks["coverage"].isna().all()
    with pytest.raises(lmf.InputError, match="models of ratings"):
        lmf.holdout(data, methods=[lmf.recommend.BPR()])
