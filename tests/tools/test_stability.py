import numpy as np
import pandas as pd
import pytest

import linkedmf as lmf
from linkedmf.tools import subsampling
from tests.support import PUBLISHED, needs, without_notes

pytestmark = without_notes


def sparse_signal(rng, samples):
    """Three factors of falling strength, each on 40 of 200 features."""
    loadings = np.zeros((200, 3))
    loadings[:120] = np.kron(np.diag([3, 2, 1.5]), np.ones((40, 1)))
    return loadings @ rng.normal(size=(3, samples))


@pytest.mark.parametrize("family", ["gaussian", "counts", "binary"])
def test_planted_factors_come_back(family):
    rng = np.random.default_rng(0)
    signal = sparse_signal(rng, 200)
    values = {
        "gaussian": rng.normal(signal),
        "counts": rng.poisson(30 * np.exp(signal / 5)),
        "binary": (rng.logistic(signal) > 0).astype(float),
    }[family]
    table = lmf.tl.stability(fit := lmf.ev_bidifac(values, family=family), repeats=2)
    assert table["factor"].tolist() == fit.factors.scores.columns.tolist()
    assert table["lowest"][:3].min() > 0.7
    assert (table["lowest"] <= table["congruence"]).all()


def test_a_factor_that_one_sample_carries_does_not():
    rng = np.random.default_rng(0)
    values = rng.normal(sparse_signal(rng, 60))
    values[:, 0] += 4 * rng.normal(size=200)
    fit = lmf.ev_bidifac(values, family="gaussian")
    carried, found = fit.factors.carrier.notna().to_numpy(), lmf.tl.stability(fit)["congruence"]
    assert carried.sum() == 1
    assert found[carried].max() < 0.2
    assert found[~carried].min() > 0.8


def test_noise_that_a_method_is_made_to_fit_does_not():
    fit = lmf.low_rank(np.random.default_rng(0).normal(size=(300, 60)), shrinkage="hard", rank=4)
    table = lmf.tl.stability(fit)
    assert len(table) == 4
    assert table["congruence"].max() < 0.2


@pytest.mark.parametrize("settings", [{"center": "global", "max_rank": 3}, PUBLISHED], ids=str)
def test_halves_are_disjoint_and_are_fitted_as_the_fit_was(settings, monkeypatch):
    """The first cohort has one sample, and the second platform has 20 of the other 60."""
    rng = np.random.default_rng(0)
    values = pd.DataFrame(rng.normal(sparse_signal(rng, 61)))
    tables = {"rna": values[::2], "protein": values[1::2].iloc[:, :21]}
    data = lmf.LinkedMatrices.vertical(tables, groups=pd.Series(["a"] + ["b"] * 60))
    fit = lmf.ev_bidifac(data, modules=[(["rna", "protein"], ["a", "b"])], **settings)
    calls, fit_grid = [], subsampling.fit_grid
    monkeypatch.setattr(subsampling, "fit_grid", lambda *a: calls.append(a) or fit_grid(*a))
    assert lmf.tl.stability(fit, repeats=1)["lowest"][0] > 0.7
    halves, options, _ = zip(*calls, strict=True)
    first, second = (set(half.to_frame().columns) for half in halves)
    assert (len(first), len(second), len(first | second)) == (31, 30, 61)
    assert [half["protein", "b"].notna().any().sum() for half in halves] == [10, 10]
    assert all(getattr(o, name) == value for o in options for name, value in settings.items())
    lmf.tl.stability(fit, repeats=1, share=0.5)
    assert calls[-1][0].shape == (200, 15)


def test_the_seed_fixes_the_splits(fit):
    first, again, other = (lmf.tl.stability(fit, repeats=1, seed=seed) for seed in (0, 0, 1))
    assert first.equals(again)
    assert not first.equals(other)


def test_a_fit_of_rank_zero_has_no_rows():
    table = lmf.tl.stability(lmf.ev_bidifac(np.random.default_rng(0).normal(size=(80, 30))))
    assert table.empty
    assert table.columns.tolist() == ["factor", "congruence", "lowest"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"share": 80}, "share must"), ({"repeats": 0}, "repeats must"), ({"share": 0.01}, "halves")],
)
def test_bad_arguments_are_named(fit, options, message):
    with pytest.raises(lmf.InputError, match=message):
        lmf.tl.stability(fit, **options)


@needs("ucec")
def test_real_factors_come_back_and_those_of_shuffled_values_do_not(public_data):
    rng = np.random.default_rng(0)
    values = lmf.datasets.ucec().data["protein", "tumor"].dropna().to_numpy()[::10].copy()
    shuffled = lmf.low_rank(rng.permuted(values, axis=1), shrinkage="hard", rank=5)
    assert lmf.tl.stability(shuffled)["congruence"].max() < 0.3
    scores = rng.normal(size=values.shape[1])
    values[:60] += 1.5 * np.outer(values[:60].std(axis=1), scores)
    fit = lmf.ev_bidifac(values)
    found = lmf.tl.stability(fit, repeats=3).set_index("factor")["congruence"]
    planted = fit.factors.scores.apply(lambda z: abs(np.corrcoef(z, scores)[0, 1])).idxmax()
    assert found[planted] > 0.8
    assert found.drop(planted).max() > 0.7
