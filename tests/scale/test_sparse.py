import tracemalloc

import anndata
import mudata
import numpy as np
import pytest
import scanpy as sc
from scipy import sparse

import linkedmf as lmf
from benchmarks.planted import cite_seq
from linkedmf.core.grid import linked
from linkedmf.io.export import scverse as annotating
from linkedmf.linalg.blocks import streamed as streamed_block
from tests.support import ranks, relative_error, without_notes

pytestmark = [without_notes, pytest.mark.filterwarnings("ignore::FutureWarning")]
CELLS, SCORES = cite_seq(1500, 1200, 40, batches=2, density=0.2)


@pytest.fixture(autouse=True)
def small_blocks_stay_sparse(monkeypatch):
    monkeypatch.setattr(streamed_block, "FEW_CELLS", 0)


def grid(adata):
    return lmf.LinkedMatrices.from_anndata(adata, row_sets="kind", col_sets="batch")


def densified(adata):
    return anndata.AnnData(adata.X.toarray(), adata.obs, adata.var)


@pytest.mark.parametrize("options", [{}, {"variable": 500}, {"center": "global"}], ids=str)
def test_sparse_counts_give_the_dense_result(options):
    found, expected = (lmf.ev_bidifac(grid(each), **options) for each in (CELLS, densified(CELLS)))
    assert sparse.issparse(found.working.blocks[1][0].matrix)
    np.testing.assert_allclose(found.working.to_numpy(), expected.working.to_numpy(), atol=1e-4)
    assert relative_error(found.signal(), expected.signal()) < 0.06
    np.testing.assert_allclose(found.variance_explained, expected.variance_explained, atol=0.01)
    shared = found.modules[0].scores.to_numpy()
    assert relative_error(shared @ np.linalg.lstsq(shared, SCORES)[0], SCORES) < 0.6


def test_cells_and_genes_that_a_table_lacks_are_holes():
    rna, protein = CELLS[100:, :1200].copy(), CELLS[::-1, 1200:].copy()
    data = lmf.LinkedMatrices.from_mudata(mudata.MuData({"rna": rna, "protein": protein}))
    block = data["rna", "all"]
    assert block[CELLS.obs_names[:100]].isna().all(axis=None)
    np.testing.assert_array_equal(block[rna.obs_names].T, rna.X.toarray())
    found = lmf.ev_bidifac(data)
    expected = lmf.ev_bidifac(
        lmf.LinkedMatrices.vertical({n: data[n, "all"] for n in data.row_sets})
    )
    assert relative_error(found.signal(), expected.signal()) < 0.06


def test_a_stored_nan_is_a_hole_and_a_bad_value_is_named():
    matrix = CELLS.X[:200, :300].T.tocsc()
    matrix.data[::50] = np.nan
    data = lmf.LinkedMatrices(matrix)
    filled = lmf.impute(data, method="ev_bidifac")
    assert filled.was_missing.to_numpy().sum() == len(matrix.data[::50])
    assert filled.sd.to_numpy().max() < 2 * np.nanmax(matrix.data)
    for value, message in ((np.inf, "infinite"), (-1, "zero or more")):
        matrix.data[-1] = value
        with pytest.raises(lmf.InputError, match=f"sample 199.*{message}|{message}.*sample 199"):
            lmf.ev_bidifac(matrix, family="counts")
    assert not np.isinf(data.to_numpy()).any()  # the grid has its own copy


def test_logs_that_scanpy_made_are_not_logged_again():
    adata = CELLS[:, :1200].copy()
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    assert lmf.ev_bidifac(adata, variable=100).families == {"all": "gaussian"}


@pytest.mark.parametrize("store", ["h5ad", "zarr"])
@pytest.mark.parametrize("layout", ["csr", "dense"])
def test_files_are_read_in_chunks_and_give_the_same_fit(store, layout, tmp_path):
    adata = (CELLS if layout == "csr" else densified(CELLS))[::-3].copy()
    getattr(adata, f"write_{store}")(path := tmp_path / f"cells.{store}")
    opened = lmf.read_zarr(path) if store == "zarr" else anndata.read_h5ad(path, backed="r")
    assert "on demand" in repr(grid(opened))
    found, expected = (
        lmf.ev_bidifac(grid(own), modules="bidifac", variable=300) for own in (opened, adata)
    )
    assert ranks(found) == ranks(expected) != {}
    assert relative_error(found.fitted(), expected.fitted()) < 1e-4
    lmf.save(found, tmp_path / "fit.h5")
    np.testing.assert_array_equal(
        lmf.load(tmp_path / "fit.h5").data.to_numpy(), expected.data.to_numpy()
    )


def test_a_large_sparse_study_is_never_dense(monkeypatch):
    monkeypatch.setattr(annotating, "MOST_HELD", 10**5)
    monkeypatch.setattr(linked, "MOST_HELD", 10**5)
    rng = np.random.default_rng(0)
    matrix = sparse.random_array(
        (30_000, 8000), density=0.005, rng=rng, format="csr", dtype=np.float32
    )
    adata = anndata.AnnData(matrix.ceil())
    tracemalloc.start()
    fit = lmf.ev_bidifac(adata, family="gaussian")
    lmf.annotate(adata, fit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.15 * 4 * 30_000 * 8000
    assert "X_linkedmf" in adata.obsm
    assert "linkedmf_fitted" not in adata.layers
