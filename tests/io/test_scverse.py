import anndata
import mofax
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import linkedmf as lmf
from tests.support import relative_error, without_notes

pytestmark = [without_notes, pytest.mark.filterwarnings("ignore::FutureWarning")]


@pytest.fixture
def mdata():
    """Three types of cell, in two batches, in no order. Some cells lack their proteins."""
    rng = np.random.default_rng(0)
    obs = pd.DataFrame(
        {"type": rng.integers(3, size=150), "batch": rng.choice(["x", "y"], 150)},
        [f"c{n}" for n in range(150)],
    )
    parts = {}
    for name, size in (("rna", 200), ("protein", 20)):
        logs = (
            rng.normal(size=(3, size))[obs["type"]]
            + rng.normal(0, 0.3, (2, size))[(obs["batch"] == "x") * 1]
        )
        counts = sparse.csr_matrix(rng.poisson(np.exp(1 + logs)), dtype=np.float32)
        parts[name] = anndata.AnnData(
            counts, obs.copy(), pd.DataFrame(index=[f"{name}{n}" for n in range(size)])
        )
    return mudata.MuData({"rna": parts["rna"], "protein": parts["protein"][:19:-1].copy()})


def test_a_mudata_is_joined_by_label(mdata):
    data = lmf.LinkedMatrices.from_mudata(mdata, col_sets="batch")
    assert (data.row_sets, data.col_sets) == (("rna", "protein"), ("x", "y"))
    expected = mdata["protein"].to_df()[mdata["protein"].obs["batch"] == "y"]
    np.testing.assert_array_equal(data["protein", "y"][expected.index].T, expected)
    assert lmf.LinkedMatrices(mdata).shape == (220, 150)
    with pytest.raises(lmf.InputError, match="has a column 'donor'"):
        lmf.LinkedMatrices.from_mudata(mdata, col_sets="donor")


def test_results_follow_the_conventions_of_scverse(mdata, tmp_path):
    import scanpy

    fit = lmf.ev_bidifac(
        lmf.LinkedMatrices.from_mudata(mdata, col_sets="batch"), variable={"rna": 150}
    )
    lmf.annotate(mdata, fit)
    lmf.annotate(mdata, filled := lmf.impute(fit.data, fit=fit))
    lmf.annotate(rna := mdata["rna"].copy(), fit, key="mine")
    scanpy.pp.neighbors(rna, use_rep="X_mine_shared")
    cell, neighbor = rna.obsp["distances"].nonzero()
    types, batches = (rna.obs[name].to_numpy() for name in ("type", "batch"))
    assert np.mean(types[cell] == types[neighbor]) > 0.99
    assert np.mean(batches[cell] == batches[neighbor]) < 0.9

    protein = mdata["protein"]
    whole = filled.values.to_frame().loc["protein"].droplevel(0, axis=1)
    np.testing.assert_array_equal(protein.layers["linkedmf_imputed"], whole[protein.obs_names].T)
    assert np.isnan(mdata["rna"].layers["linkedmf_fitted"]).all(axis=0).sum() == 50
    product = protein.varm["linkedmf_loadings"] @ mdata.obsm["X_linkedmf"].T
    assert (
        relative_error(
            product, fit.signal().to_frame().loc["protein"].droplevel(0, axis=1)[mdata.obs_names]
        )
        < 0.1
    )
    mdata.write(tmp_path / "out.h5mu")
    stored = mudata.read_h5mu(tmp_path / "out.h5mu").uns["linkedmf"]
    assert stored["families"]["rna"] == "counts"
    scores = fit.factors.scores.droplevel(0).loc[mdata.obs_names]
    np.testing.assert_allclose(mdata.obsm["X_linkedmf"], scores * stored["factors"]["weight"])
    with pytest.raises(lmf.InputError, match="nothing for '0'"):
        lmf.annotate(anndata.AnnData(np.eye(2)), fit)


def test_one_unusual_sample_does_not_dominate_the_embedding():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3, 200))[np.arange(90) % 3] + rng.normal(size=(90, 200))
    values[0] += 8 * rng.normal(size=200)
    lmf.annotate(adata := anndata.AnnData(values), lmf.ev_bidifac(adata))
    carried = adata.uns["linkedmf"]["factors"]["carrier"] == "0"
    variances = adata.obsm["X_linkedmf"].var(axis=0)
    assert carried.any()
    assert variances[carried].sum() < 0.1 * variances.sum()


def test_a_fit_of_rank_zero_is_written(tmp_path):
    adata = anndata.AnnData(np.random.default_rng(0).normal(size=(40, 60)))
    adata.obs["batch"] = ["a", "b"] * 20
    lmf.annotate(adata, lmf.ev_bidifac(lmf.LinkedMatrices.from_anndata(adata, col_sets="batch")))
    adata.write_h5ad(tmp_path / "out.h5ad")
    assert adata.obsm["X_linkedmf"].shape == adata.obsm["X_linkedmf_shared"].shape == (40, 0)


def test_mofax_opens_the_export(tmp_path):
    fit = lmf.ev_bidifac(
        lmf.simulate({"rna": 200, "pro/tein": 100}, {"b": 40, "a": 30}, missing=0.1).data
    )
    lmf.to_mofa(fit, path := tmp_path / "model.hdf5")
    model = mofax.mofa_model(str(path))
    assert (model.views, model.groups, model.shape) == (["rna", "pro_tein"], ["b", "a"], (70, 300))
    scores, loadings = fit.factors.scores.loc["a"], fit.factors.dense_loadings.loc["rna"]
    np.testing.assert_array_equal(model.get_factors(df=True).loc[scores.index], scores)
    np.testing.assert_array_equal(model.get_weights(views="rna"), loadings)
    centered = fit.data["rna", "a"].sub(fit.means.loc["rna", "a"], axis=0)
    rest = centered - np.outer(loadings["F1"], scores["F1"])
    r2 = model.get_r2().query("Factor == 'Factor1' and View == 'rna' and Group == 'a'")["R2"].item()
    assert r2 == pytest.approx(100 * (1 - np.nansum(rest**2) / np.nansum(centered**2)))
    model.close()
