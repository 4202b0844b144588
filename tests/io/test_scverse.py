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
    assert mudata.read_h5mu(tmp_path / "out.h5mu").uns["linkedmf"]["families"]["rna"] == "counts"
    with pytest.raises(lmf.InputError, match="nothing for '0'"):
        lmf.annotate(anndata.AnnData(np.eye(2)), fit)


def test_mofax_opens_the_export(tmp_path):
    fit = lmf.ev_bidifac(
        lmf.simulate({"rna": 200, "pro/tein": 100}, {"b": 40, "a": 30}, missing=0.1).data
    )
    lmf.to_mofa(fit, path := tmp_path / "model.hdf5")
    model = mofax.mofa_model(str(path))
    assert (model.views, model.groups, model.shape) == (["rna", "pro_tein"], ["b", "a"], (70, 300))
    np.testing.assert_array_equal(
        model.get_factors(df=True).loc[fit.scores.loc["a"].index], fit.scores.loc["a"]
    )
    np.testing.assert_array_equal(model.get_weights(views="rna"), fit.loadings.loc["rna"])
    centered = fit.data["rna", "a"].sub(fit.means.loc["rna", "a"], axis=0)
    rest = centered - np.outer(fit.loadings.loc["rna", (0, 0)], fit.scores.loc["a", (0, 0)])
    r2 = model.get_r2().query("Factor == 'Factor1' and View == 'rna' and Group == 'a'")["R2"].item()
    assert r2 == pytest.approx(100 * (1 - np.nansum(rest**2) / np.nansum(centered**2)))
    model.close()
