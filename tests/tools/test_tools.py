import numpy as np
import pandas as pd
import pytest

import linkedmf as lmf
from tests.support import low_rank, relative_error, without_notes

pytestmark = without_notes


def test_shares_of_variance_agree_and_never_pass_one(fit):
    tables = {
        by: lmf.tl.variance_explained(fit, by=by)
        for by in ("factor", "module", "component", "block", "feature", "total")
    }
    assert all(
        table["denominator"].str.contains("sum of squares").all() for table in tables.values()
    )
    np.testing.assert_allclose(tables["module"].groupby("row_set")["share"].sum(), 1)
    assert tables["total"]["share"].sum() == pytest.approx(1)
    by_module = tables["module"].set_index(["source", "row_set"])["share"]
    for (k, row_set), share in (
        tables["component"].groupby(["module", "row_set"])["share"].sum().items()
    ):
        assert share == pytest.approx(by_module[f"module {k}", row_set])
    in_modules = by_module[by_module.index.get_level_values(0).str.startswith("module")]
    np.testing.assert_allclose(
        tables["factor"].groupby("row_set")["share"].sum(),
        in_modules.groupby("row_set").sum(),
        0.01,
    )
    data, fitted = fit.data.to_frame(), fit.fitted().to_frame()
    errors, totals = (data - fitted) ** 2, (data - fitted + fit.signal().to_frame()) ** 2
    np.testing.assert_allclose(
        tables["feature"]["share"], 1 - errors.sum(axis=1) / totals.sum(axis=1)
    )
    expected = 1 - np.nansum(errors.loc["protein", "a"]) / np.nansum(totals.loc["protein", "a"])
    assert tables["block"].set_index(["row_set", "col_set"]).loc[
        ("protein", "a"), "share"
    ] == pytest.approx(expected)


def test_top_features_are_a_factors_largest_loadings_that_stand_out(fit):
    rna_only = fit.factors.variance_explained["protein"].sum(axis=1).idxmin()
    top = lmf.tl.top_features(fit, n=150, factors=rna_only)
    assert (top["row_set"] == "rna").sum() > 100 > 10 > (top["row_set"] == "protein").sum()
    loadings = fit.factors.loadings[rna_only]
    np.testing.assert_array_equal(
        top["loading"], loadings[zip(top["row_set"], top["feature"], strict=True)]
    )
    weights = (loadings / fit.noise_sd["a"]).abs()
    assert top.loc[0, "feature"] == weights["rna"].idxmax()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"factors": "F5"}, "no factor 'F5': its factors are 'F1' to 'F4'"),
        ({"factors": [1]}, "no factor 1"),
        ({"factors": "F1", "modules": 0}, "not both"),
        ({"modules": "F1"}, "no module 'F1'"),
    ],
)
def test_a_wrong_choice_of_factors_is_refused(fit, given, message):
    with pytest.raises(lmf.InputError, match=message):
        lmf.tl.top_features(fit, **given)


def test_a_factor_is_removed_from_one_column_set():
    rng = np.random.default_rng(0)
    planted = np.kron(np.diag([3, 1.5]), np.ones((50, 1)))
    drift, biology = rng.normal(size=(2, 80))
    values = planted @ [drift, biology] + rng.normal(size=(100, 80))
    cleaned = lmf.tl.remove_batch(lmf.ev_bidifac(values), factors="F1").to_numpy()
    assert cleaned[:50].std(axis=1).mean() == pytest.approx(1, abs=0.1)
    assert relative_error(cleaned[50:], values[50:]) < 0.1


def test_rotation_finds_simple_structure_and_keeps_the_signal():
    rng = np.random.default_rng(0)
    loadings = np.kron(np.eye(3), np.ones((20, 1)))
    data = np.vstack([2 * loadings @ rng.normal(size=(3, 100)), np.zeros((140, 100))]) + rng.normal(
        size=(200, 100)
    )
    fit = lmf.ev_bidifac(data)
    rotated = lmf.tl.rotate(fit)
    top = lmf.tl.top_features(rotated, n=20, modules=0)
    assert sorted(top.groupby("component")["feature"].agg(sorted)) == [
        list(range(at, at + 20)) for at in (0, 20, 40)
    ]
    off = [
        np.sort(np.abs(f.loadings.to_numpy()[:60]), axis=1)[:, :2].mean() for f in (rotated, fit)
    ]
    assert off[0] < 0.2 < off[1]
    np.testing.assert_allclose(
        rotated.loadings @ rotated.scores.T, fit.signal().to_numpy(), atol=1e-9
    )
    assert relative_error(rotated.transform(data), rotated.scores) < 0.02
    assert top.loc[0, "loading"] == rotated.loadings.loc[("all", top.loc[0, "feature"]), (0, 0)]


def test_enrichment_finds_a_planted_set_and_allows_for_correlated_genes(tmp_path):
    """Each of 50 sets moves together, and only the first follows the strong component."""
    rng = np.random.default_rng(0)
    loadings = 1.5 * rng.normal(size=1000) + 6 * (np.arange(1000) < 20)
    values = (
        np.outer(loadings, score := rng.normal(size=40))
        + 3 * rng.normal(size=(50, 40)).repeat(20, axis=0)
        + 2 * rng.normal(size=(1000, 40))
    )
    fit = lmf.ev_bidifac(pd.DataFrame(values, [f"G{n}-site" for n in range(1000)]))
    lines = (
        f"set{s}\tabout\t" + "\t".join(f"g{n}" for n in range(20 * s, 20 * s + 20))
        for s in range(50)
    )
    (path := tmp_path / "sets.gmt").write_text("\n".join(lines) + "\n\n")
    found = lmf.tl.enrich(fit, path, genes=lambda site: site.split("-")[0], factors="F1")
    assert found["gene_set"].iloc[0] == "set0"
    assert found["statistic"].iloc[0] * np.corrcoef(score, fit.factors.scores["F1"])[0, 1] > 2
    assert (found["p_value"].iloc[1:] < 0.05).sum() <= 3
    assert found["correlation"].mean() == pytest.approx(9 / 13, abs=0.05)
    with pytest.raises(lmf.InputError, match="Map them with genes="):
        lmf.tl.enrich(fit, path)


@pytest.mark.parametrize("center", [True, "global"])
def test_a_batch_effect_is_removed_and_the_biology_stays(center):
    rng = np.random.default_rng(0)
    clean = 5 + low_rank(rng, 200, 160, 2) + rng.normal(size=(200, 160))
    values = clean.copy()
    values[:, :80] += 2 * low_rank(rng, 200, 80, 1) + rng.normal(size=(200, 1))
    values[0, 0] = np.nan
    data = lmf.LinkedMatrices([np.split(values, 2, axis=1)])
    cleaned = lmf.tl.remove_batch(lmf.ev_bidifac(data, center=center))
    before, after = (lmf.tl.batch_effect(grid).iloc[0] for grid in (data, cleaned))
    assert before["neighbors"] > 0.9 > 0.62 > after["neighbors"]
    assert after["chance"] == pytest.approx(79 / 159)
    assert before["between"] > 0.04 > 0.002 > after["between"]
    found = cleaned.to_numpy()
    assert np.isnan(found).sum() == 1
    assert (
        relative_error(*(m[1:] - m[1:].mean(axis=1, keepdims=True) for m in (found, clean))) < 0.3
    )


def test_every_tool_takes_a_fit_of_rank_zero():
    fit = lmf.ev_bidifac(np.random.default_rng(0).normal(size=(80, 30)))
    assert lmf.tl.variance_explained(fit, by="module")["source"].tolist() == ["noise"]
    assert lmf.tl.variance_explained(fit).empty
    assert lmf.tl.variance_explained(fit, by="component").empty
    assert lmf.tl.associate(fit, pd.Series(np.arange(30.0))).empty
    assert lmf.tl.enrich(fit, {"set": range(10)}).empty
    assert lmf.tl.top_features(lmf.tl.rotate(fit)).empty
    assert lmf.tl.stability(fit).empty
    with pytest.raises(lmf.InputError, match="no module 0"):
        lmf.tl.top_features(fit, modules=0)
