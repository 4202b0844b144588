"""Every kind of storage against the plain array that it stands for."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from linkedmf.linalg.storage.chunked import Chunked
from linkedmf.linalg.storage.values import SparseValues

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
