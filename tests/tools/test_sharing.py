import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import linkedmf as lmf
from tests.support import low_rank, needs, with_holes, without_notes

pytestmark = without_notes
vertical = lmf.LinkedMatrices.vertical


def rough_fit(data, **options):
    """Only the data and the families matter, so one cycle is enough."""
    with warnings.catch_warnings(action="ignore", category=lmf.ConvergenceWarning):
        return lmf.ev_bidifac(data, max_cycles=1, **options)


def sharing(data):
    return lmf.tl.sharing(rough_fit(data)).set_index("set")


def best_share(target, predictor):
    """The R² of the best prediction, for features with these loadings and unit noise."""
    identity = np.eye(target.shape[1])
    known = identity - np.linalg.inv(identity + predictor.T @ predictor)
    return np.trace(target @ known @ target.T) / (np.sum(target**2) + len(target))


def two_platforms(rng, loadings, samples):
    scores = rng.normal(size=(loadings.shape[2], samples))
    return list(loadings @ scores + rng.normal(size=(*loadings.shape[:2], samples)))


@pytest.mark.parametrize(("holes", "absent"), [(0, 0), (0.3, 0), (0, 100)])
def test_a_platforms_share_follows_the_formula(holes, absent):
    """The first direction is on both platforms, and each of the others on one."""
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(2, 100, 3)) * np.array([[1, 1, 0], [0.5, 0, 1]])[:, None]
    tables = two_platforms(rng, loadings, 500)
    tables[0] = with_holes(rng, tables[0], holes)
    tables[1][:, :absent] = np.nan
    table = sharing(vertical(tables))
    expected = [best_share(*loadings), best_share(*loadings[::-1])]
    assert table["share"].tolist() == pytest.approx(expected, abs=0.035)
    assert table["samples"].tolist() == [500 - absent] * 2
    assert table["kind"].tolist() == ["row_set"] * 2


def test_intervals_cover_the_formula_at_their_level():
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(2, 30, 1))
    truth, covered = best_share(*loadings), {0.5: [], 0.95: []}
    for _ in range(60):
        fit = rough_fit(vertical(two_platforms(rng, loadings, 80)))
        for level, hits in covered.items():
            row = lmf.tl.sharing(fit, level=level).iloc[0]
            hits.append(row["low"] < truth < row["high"])
    assert np.mean(covered[0.95]) >= 0.85
    assert 0.3 < np.mean(covered[0.5]) < 0.7


def test_a_cohorts_share_follows_the_formula():
    """Cohort b has a's direction, a second one, and other means."""
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(600, 2))
    a = loadings[:, :1] @ rng.normal(size=(1, 150))
    b = loadings @ (scores := rng.normal(size=(2, 150))) + 5 * rng.normal(size=(600, 1))
    noisy = {name: x + rng.normal(size=x.shape) for name, x in {"a": a, "b": b}.items()}
    table = sharing(lmf.LinkedMatrices.horizontal(noisy))
    parts = np.mean(loadings**2, axis=0) * scores.var(axis=1)
    assert table.loc["b", "share"] == pytest.approx(parts[0] / (parts.sum() + 1), abs=0.03)
    assert table["relative"].tolist() == pytest.approx([1, parts[0] / parts.sum()], abs=0.06)
    assert table["kind"].tolist() == ["col_set"] * 2


@pytest.mark.parametrize("family", ["gaussian", "counts", "binary"])
def test_what_only_one_block_has_is_not_shared(family):
    """Every block has strong directions, and every cohort its own means on both platforms."""
    rng = np.random.default_rng(0)
    draw = {
        "gaussian": rng.normal,
        "counts": lambda x: rng.poisson(30 * np.exp(x / 3)),
        "binary": lambda x: (rng.logistic(x) > 0).astype(float),
    }[family]
    blocks = [
        [draw(low_rank(rng, 200, 40, 2) + rng.normal(size=(200, 1))) for _ in "ab"] for _ in "ab"
    ]
    table = lmf.tl.sharing(lmf.ev_bidifac(lmf.LinkedMatrices(blocks), family=family))
    assert table["share"].max() < 0.04
    assert table.query("kind == 'row_set'")["low"].tolist() == [0, 0]


def test_the_method_and_the_units_do_not_matter(study, fit):
    table = lmf.tl.sharing(fit)
    assert table["low"].min() > 0
    rescaled = {
        (row_set, col_set): study.data[row_set, col_set] * unit + 7 * unit
        for row_set, unit in {"rna": 1e-3, "protein": 1e4}.items()
        for col_set in "ab"
    }
    other = lmf.low_rank(lmf.LinkedMatrices(rescaled), family="gaussian", joint=False)
    pd.testing.assert_frame_equal(lmf.tl.sharing(other), table)
    reseeded = lmf.tl.sharing(fit, seed=1)["share"]
    assert 0 < np.abs(reseeded - table["share"]).max() < 0.02


def test_missing_blocks_and_tiny_cohorts():
    whole = lmf.simulate([80, 60], 64, modules=[([0, 1], "all")], strength=4).data.to_numpy()
    blocks = [np.split(part, [30, 60, 61], axis=1) for part in np.split(whole, [80])]
    blocks[1][1] = None
    table = lmf.tl.sharing(lmf.ev_bidifac(lmf.LinkedMatrices(blocks)))
    assert table["samples"].tolist() == [33, 33, 30, 30, 0, 0]
    assert table["low"][:4].min() > 0.1
    assert table[["share", "low", "high", "relative"]][4:].isna().all(axis=None)
    assert sharing(whole).empty


def test_large_sparse_counts_are_never_made_dense():
    rng = np.random.default_rng(0)
    kinds = rng.integers(2, size=20_000)

    def counts(height):
        """Each sample has 60 reads, in the half of the features that its kind uses."""
        rows = 2 * rng.integers(height // 2, size=(len(kinds), 60)) + kinds[:, None]
        at = rows.ravel(), np.repeat(np.arange(len(kinds)), 60)
        return sparse.csc_array((np.ones(rows.size), at), (height, len(kinds)))

    fit = rough_fit(vertical([counts(4000), counts(20)]), family="gaussian")
    tracemalloc.start()
    table = lmf.tl.sharing(fit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000 * len(kinds) / 3
    assert table["samples"].tolist() == [600, 600]
    assert table["low"][1] > 0.3


def test_bad_arguments_are_named(fit, tmp_path):
    with pytest.raises(lmf.InputError, match="level must be"):
        lmf.tl.sharing(fit, level=95)
    with pytest.raises(lmf.InputError, match="Expected a fit"):
        lmf.tl.sharing(fit.data)
    lmf.save(fit, tmp_path / "fit.h5", data=False)
    with pytest.raises(lmf.InputError, match="data=False"):
        lmf.tl.sharing(lmf.load(tmp_path / "fit.h5"))


@needs("ucec")
def test_real_platforms_and_cohorts(public_data):
    rng, data = np.random.default_rng(0), lmf.datasets.ucec().data
    protein = pd.concat([data["protein", name] for name in data.col_sets], axis=1).dropna()[::8]
    tumors = {"protein": protein[data["mirna", "tumor"].columns], "mirna": data["mirna", "tumor"]}
    assert sharing(vertical(tumors))["low"].min() > 0.1
    labels = tumors["mirna"].columns
    permuted = tumors | {"mirna": tumors["mirna"].set_axis(rng.permutation(labels), axis=1)}
    table = sharing(vertical(permuted))
    assert table["share"].max() < 0.01
    assert table["low"].max() == 0

    tissue = protein.columns.isin(labels)
    real, random = (sharing(vertical([protein], groups=g)) for g in (tissue, rng.permuted(tissue)))
    assert random["relative"].tolist() == pytest.approx([1, 1], abs=0.15)
    assert real["relative"].max() < 0.8
    assert real["high"].max() < random["low"].min()
