"""The ranked list of factors: planted answers, invariances, and how it prints."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import linkedmf as lmf
from linkedmf.linalg import rotation
from linkedmf.linalg.rotation import factor_weights

HEIGHTS, SAMPLES = {"rna": 400, "protein": 200}, 120
# Each planted factor moves about 15% of the features of these platforms, by this much.
PLANTED = [(("rna", "protein"), 1.6), (("rna",), 1.2), (("protein",), 1.2), (("rna",), 0.7)]


def planted(seed=0):
    """Return tables, and the sparse loadings and the correlated scores behind them."""
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(SAMPLES, len(PLANTED)))
    scores[:, 1] = 0.3 * scores[:, 0] + 0.95 * scores[:, 1]
    loadings, tables = {}, {}
    for name, height in HEIGHTS.items():
        sizes = np.array([size * (name in names) for names, size in PLANTED])
        shape = height, len(PLANTED)
        signs = rng.choice([0, 1, -1], shape, p=[0.85, 0.12, 0.03])
        loadings[name] = sizes * signs * rng.uniform(0.7, 1.3, shape)
        values = loadings[name] @ scores.T + rng.normal(size=(height, SAMPLES))
        tables[name] = pd.DataFrame(values).add_prefix(name, axis=0).add_prefix("s", axis=1)
    return tables, np.vstack(list(loadings.values())), scores


def fitted(tables, **options):
    return lmf.ev_bidifac(lmf.LinkedMatrices.vertical(tables, **options))


def correlations(first, second):
    return np.corrcoef(first, second, rowvar=False)[: first.shape[1], first.shape[1] :]


@pytest.fixture(scope="module")
def holed():
    study = lmf.simulate({"rna": 150, "protein": 90}, {"a": 50, "b": 40}, rank=1, missing=0.1)
    return lmf.ev_bidifac(study.data)


@pytest.mark.parametrize("method", [lmf.ev_bidifac, lmf.low_rank])
def test_planted_sparse_factors_come_back_in_order_with_their_features(method):
    tables, loadings, scores = planted()
    factors = method(lmf.LinkedMatrices.vertical(tables)).factors
    assert list(factors.scores.columns) == ["F1", "F2", "F3", "F4"]
    r = correlations(scores, factors.scores)
    match = r.argmax(axis=1)
    assert match[:2].tolist() == [0, 1]
    assert (r.max(axis=1) > 0.96).all()  # and positive, as most planted loadings are
    found, true = factors.loadings.to_numpy()[:, match], loadings != 0
    assert np.mean(found[true] != 0) > 0.97
    assert np.mean(~true[found != 0]) < 0.1
    assert np.linalg.norm(found - loadings) < 0.25 * np.linalg.norm(loadings)
    assert factors.carrier.isna().all()


def test_a_sample_of_the_features_gives_the_same_factors(monkeypatch):
    tables = planted()[0]
    whole = fitted(tables).factors.scores
    monkeypatch.setattr(rotation, "MOST_FEATURES", 150)
    monkeypatch.setattr(rotation, "FEWEST_OF_A_SET", 10)
    assert 0.99 < np.diag(correlations(whole, fitted(tables).factors.scores)).min() < 1 - 1e-9


def test_gaussian_modules_are_spanned_and_not_mixed():
    truth = lmf.simulate((600, 400), (120, 80), rank=2).truth
    scores = truth.factors.scores.to_numpy()
    assert scores.shape[1] == np.linalg.matrix_rank(np.hstack([scores, truth.scores])) == 18
    bases = [np.linalg.qr(truth.scores[k])[0] for k in range(len(truth.modules))]
    inside = np.array([np.sum((basis.T @ scores) ** 2, axis=0) / len(scores) for basis in bases])
    assert inside.max(axis=0).min() > 0.9
    assert np.bincount(inside.argmax(axis=0)).tolist() == [2] * 9


def test_a_few_features_in_huge_units_do_not_lead():
    tables, _, scores = planted()
    rng = np.random.default_rng(1)
    axis = rng.normal(size=SAMPLES)
    few = 1e6 * (axis + 0.05 * rng.normal(size=(8, SAMPLES)))
    tables["few"] = pd.DataFrame(few, columns=tables["rna"].columns)
    factors = fitted(tables).factors
    assert correlations(scores, factors.scores)[0, 0] > 0.96
    assert factors.variance_explained["few", "all"].idxmax() == "F5"


def test_one_unusual_sample_is_flagged():
    tables = planted()[0]
    tables["rna"]["s7"] += np.random.default_rng(1).normal(0, 4, HEIGHTS["rna"])
    fit = fitted(tables)
    assert fit.factors.carrier.dropna().tolist() == [("all", "s7")]
    name = fit.factors.carrier.first_valid_index()
    assert [name, "s7"] in [line.split()[:2] for line in repr(fit).splitlines()]


def test_units_and_order_change_nothing():
    tables = planted()[0]
    changed = {"protein": tables["protein"] * 1e3 + 5, "rna": tables["rna"].iloc[::-1, ::-1]}
    first, second = fitted(tables).factors, fitted(changed).factors
    np.testing.assert_allclose(second.scores.loc[first.scores.index], first.scores, atol=0.02)
    np.testing.assert_allclose(
        second.dense_loadings.loc["protein"] / 1e3, first.dense_loadings.loc["protein"], atol=0.02
    )


@settings(max_examples=25, deadline=None)
@given(st.integers(0, 10_000), st.integers(1, 5), st.integers(0, 3))
def test_only_the_signal_matters(seed, rank, spare):
    """Any factorisation of one signal, in any order, gives the same scores."""
    rng = np.random.default_rng(seed)
    left = rng.normal(size=(rank, 90)) * (rng.random((rank, 90)) < 0.3)
    right = rng.normal(size=(rank, 40))
    scores = factor_weights(left, right, [60, 30], [25, 15]) @ right
    assert np.linalg.matrix_rank(np.vstack([scores, right])) == len(scores) == rank

    mixing = rng.normal(size=(rank + spare, rank))  # with spare rows, the components are collinear
    features = np.r_[60 + rng.permutation(30), rng.permutation(60)]
    samples = np.r_[25 + rng.permutation(15), rng.permutation(25)]
    left, right = (mixing @ left)[:, features], (np.linalg.pinv(mixing).T @ right)[:, samples]
    again = factor_weights(left, right, [30, 60], [15, 25]) @ right
    np.testing.assert_allclose(again, scores[:, samples], atol=1e-3)


@settings(max_examples=10, deadline=None)
@given(st.integers(0, 10_000), st.integers(1, 2))
def test_factors_multiply_to_the_signal_and_fall_in_size(seed, rank):
    truth = lmf.simulate((40, 25), (20, 12), rank=rank, noise_spread=0.5, seed=seed).truth
    factors = truth.factors
    product = factors.dense_loadings @ factors.scores.T
    np.testing.assert_allclose(product, truth.signal().to_numpy(), atol=1e-8)
    np.testing.assert_allclose((factors.scores**2).mean(), 1)
    assert all(a >= b for a, b in pairwise(factors.share))
    assert factors.loadings.index.equals(truth.loadings.index)
    assert factors.scores.index.equals(truth.scores.index)


def test_shares_of_variance_are_those_of_the_observed_cells(holed):
    factors = holed.factors
    np.testing.assert_allclose(factors.variance_explained.sum(), holed.variance_explained.stack())
    centered = holed.data["protein", "b"].sub(holed.means.loc["protein", "b"], axis=0).to_numpy()
    signal = holed.signal()["protein", "b"].to_numpy()
    scores = factors.scores.loc["b"].to_numpy()
    loadings = np.linalg.lstsq(scores, signal.T)[0]
    np.testing.assert_allclose(scores @ loadings, signal.T, atol=1e-8)
    name = factors.variance_explained["protein", "b"].idxmax()
    part = np.outer(factors.dense_loadings.loc["protein", name], factors.scores.loc["b", name])
    expected = np.nansum(part * (2 * centered - signal)) / np.nansum(centered**2)
    assert factors.variance_explained.loc[name, ("protein", "b")] == pytest.approx(expected, 0.05)


def test_a_missing_block_has_no_share():
    data = lmf.simulate((80, 60), (40, 30), rank=1).data
    fit = lmf.ev_bidifac(lmf.LinkedMatrices([[data[0, 0], data[0, 1]], [data[1, 0], None]]))
    assert fit.factors.variance_explained.isna().all().tolist() == [False, False, False, True]


def test_the_fitted_samples_transform_to_their_scores(holed):
    scores = holed.factors.scores
    pd.testing.assert_frame_equal(holed.factors.transform(holed.data), scores, atol=0.05, rtol=0.05)


def test_new_samples_get_their_planted_scores():
    tables, _, scores = planted()
    factors = fitted({name: table.iloc[:, :90] for name, table in tables.items()}).factors
    new = factors.transform({name: table.iloc[:, 90:] for name, table in tables.items()})
    assert correlations(scores[90:], new).max(axis=1).min() > 0.93


@pytest.mark.parametrize("data", [True, False])
def test_a_saved_fit_has_the_same_factors(holed, data, tmp_path):
    lmf.save(holed, tmp_path / "fit.h5", data=data)
    loaded = lmf.load(tmp_path / "fit.h5").factors
    for name in ("scores", "loadings", "variance_explained"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(holed.factors, name))
    assert repr(loaded) == repr(holed.factors)


@pytest.mark.parametrize("rank", [0, 1])
def test_the_lowest_ranks_are_lists_like_any_other(rank):
    data = lmf.simulate(100, 50, rank=rank).data
    factors = lmf.ev_bidifac(data).factors
    assert factors.scores.shape == factors.transform(data).shape == (50, rank)
    assert (factors.loadings.shape, factors.variance_explained.shape) == ((100, rank), (rank, 1))
    assert len(factors) == len(factors.share) == len(factors.carrier) == rank
    assert repr(factors).startswith(f"{rank} factor")


def test_many_sets_modules_and_notes_print_on_one_screen():
    rows = {f"a platform with a very long name, number {i}": 20 for i in range(12)}
    cols = {f"cohort {j}": 6 for j in range(30)}
    modules = [
        (list(rows)[j % 12 :], [f"cohort {j % 30}", "cohort 29"][: 1 + (j % 30 < 29)])
        for j in range(50)
    ]
    fit = lmf.simulate(rows, cols, modules=modules, rank=1).truth
    fit.notes = ("A note that takes two lines. " * 5,) * 9
    assert len(fit.modules) == 50
    for shown in (fit, fit.factors):
        lines = repr(shown).splitlines()
        assert len(lines) <= 30
        assert max(map(len, lines)) <= 100
        assert lines[2].startswith("F1 ")
    assert "45 more modules" in repr(fit)
    assert repr(fit).endswith("See `notes` for 6 more notes.")
    assert fit._repr_html_().count("<table") == 2
