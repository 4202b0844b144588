import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import linkedmf as lmf
from tests.support import ranks

anndata = pytest.importorskip("anndata")


@pytest.fixture
def adata():
    obs = pd.DataFrame({"batch": list("baab"), "gaps": ["a", None, "a", "a"]}, list("wxyz"))
    var = pd.DataFrame({"kind": ["rna", "adt", "rna"]}, ["g1", "p1", "g2"])
    values = np.arange(12.0).reshape(4, 3)
    return anndata.AnnData(values, obs, var, layers={"sparse": sparse.csr_matrix(2 * values)})


def test_interleaved_sets_are_split_by_their_labels(adata):
    data = lmf.LinkedMatrices.from_anndata(adata, row_sets="kind", col_sets="batch", layer="sparse")
    assert (data.row_sets, data.col_sets) == (("adt", "rna"), ("a", "b"))
    expected = pd.DataFrame([[0.0, 18.0], [4.0, 22.0]], ["g1", "g2"], ["w", "z"])
    pd.testing.assert_frame_equal(data["rna", "b"], expected)


def test_a_backed_file_reads_like_one_in_memory(adata, tmp_path):
    adata.write_h5ad(tmp_path / "study.h5ad")
    backed = anndata.read_h5ad(tmp_path / "study.h5ad", backed="r")
    np.testing.assert_array_equal(lmf.LinkedMatrices.from_anndata(backed).to_numpy(), adata.X.T)


def test_functions_take_an_anndata_directly():
    matrix = lmf.simulate(200, 50, rank=3).data.to_numpy()
    fit = lmf.ev_bidifac(anndata.AnnData(matrix.T))
    assert ranks(fit) == {(("all",), ("all",)): 3}
    assert fit.modules[0].scores.shape == (50, 3)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"row_sets": "type"}, "var has no column 'type'. Its columns are: 'kind'"),
        ({"layer": "raw"}, "no layer 'raw'. Its layers are: 'sparse'"),
        ({"col_sets": "gaps"}, "no group is given for 1 sample: 'x'"),
    ],
)
def test_errors_name_what_is_lacking(adata, option, message):
    with pytest.raises(lmf.InputError, match=message):
        lmf.LinkedMatrices.from_anndata(adata, **option)
