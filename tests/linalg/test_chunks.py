"""Every kind of storage against the plain array that it stands for."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from linkedmf.linalg.blocks.dense import DenseBlock
from linkedmf.linalg.blocks.sparse import SparseOperator
from linkedmf.linalg.blocks.streamed import StreamedBlock
from linkedmf.linalg.storage import chunked
from linkedmf.linalg.storage.chunked import Chunked
from linkedmf.linalg.storage.values import SparseValues, dense

RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(13, 17)) * (RNG.random((13, 17)) < 0.3)
STORED = {
    "array": lambda: Chunked.of(VALUES),
    "sparse": lambda: Chunked.of(SparseValues.of(sparse.coo_array(VALUES))),
    "dask": lambda: Chunked.of(da.from_array(VALUES.T, (5, 4)), transpose=True),
    "dask of sparse": lambda: Chunked.of(
        da.from_array(VALUES, (6, 5)).map_blocks(sparse.csr_matrix)
    ),
}


@pytest.mark.parametrize("kind", STORED)
@given(st.data())
def test_takes_compose_and_keep_their_holes(kind, data):
    found, expected = STORED[kind](), VALUES
    for _ in range(2):
        at = [
            np.array(data.draw(st.lists(st.integers(-1, n - 1), min_size=1, max_size=9)))
            for n in expected.shape
        ]
        found = found.take(*at)
        expected = np.pad(expected, (0, 1), constant_values=np.nan)[np.ix_(*at)]
    np.testing.assert_array_equal(found.dense(), expected)
    np.testing.assert_array_equal(found.counts[0], np.isfinite(expected).sum(axis=1))


@pytest.mark.parametrize("kind", ["dense", "sparse", "by rows", "by columns"])
def test_operators_follow_the_matrix_through_centring_scaling_and_filling(kind, monkeypatch):
    monkeypatch.setattr(chunked, "CELLS", 50)
    rng, seen = np.random.default_rng(1), (np.arange(13) != 4, np.arange(17) % 5 > 0)
    offset = rng.normal(size=(2, 13)), rng.normal(size=(2, 17))
    values = SparseValues(sparse.csc_array(VALUES * np.outer(*seen)), seen, offset)
    matrix, holes = dense(values), ~np.outer(*seen)
    block = {
        "dense": lambda: DenseBlock(matrix.copy(), np),
        "sparse": lambda: SparseOperator(values, np),
        "by rows": lambda: StreamedBlock(Chunked.of(matrix.copy()), 0, single=False),
        "by columns": lambda: StreamedBlock(
            Chunked.of(da.from_array(matrix.copy(), 6)), 1, single=False
        ),
    }[kind]()
    np.testing.assert_allclose(block.totals.row_sums, np.nansum(matrix, axis=1))
    means = rng.normal(size=13)
    matrix = np.nan_to_num(matrix - means[:, None])
    np.testing.assert_allclose(block.center(means), np.sum(matrix**2, axis=1))
    for _ in range(2):
        left, right = rng.normal(size=(3, 13)), rng.normal(size=(3, 17))
        gaps = matrix - left.T @ right
        sums, squares, moved = block.refill([left[:1], left[1:]], right)
        np.testing.assert_allclose(
            [sums, squares], [np.sum(gaps**n * ~holes, axis=1) for n in (1, 2)], atol=1e-9
        )
        assert moved == pytest.approx(np.sum(gaps[holes] ** 2))
        block.standardize(shift := rng.normal(size=13), factor := rng.lognormal(size=13))
        matrix = (matrix - gaps * holes - shift[:, None]) * factor[:, None]
        np.testing.assert_allclose(block.times(np.eye(13), transpose=False), matrix, atol=1e-9)
        np.testing.assert_allclose(block.times(np.eye(17), transpose=True), matrix.T, atol=1e-9)
