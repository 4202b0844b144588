"""Every block operator against the NumPy formula of its passes."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit, log_expit

from linkedmf.linalg.blocks import base
from linkedmf.linalg.blocks import dense as dense_blocks
from linkedmf.linalg.blocks.base import FilledBlock, Prediction
from linkedmf.linalg.blocks.dense import BinaryBlock, DenseBlock
from linkedmf.linalg.blocks.sparse import SparseOperator
from linkedmf.linalg.blocks.streamed import StreamedBlock
from linkedmf.linalg.factors import principal_axes
from linkedmf.linalg.storage import chunked
from linkedmf.linalg.storage.chunked import Chunked
from linkedmf.linalg.storage.values import SparseValues
from tests.support import with_holes

KINDS = ["dense", "sparse", "streamed", "dask"]
SHAPES = st.tuples(st.integers(1, 14), st.integers(1, 14))
cases = given(
    shape=SHAPES, rank=st.integers(0, 3), missing=st.sampled_from([0, 0.3]), seed=st.integers(0, 99)
)


@pytest.fixture(autouse=True, scope="module")
def small_pieces():
    """Cut even these small blocks into several pieces, chunks and slabs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dense_blocks, "HOST_CELLS", 20)
        patch.setattr(dense_blocks, "FEWEST_ROWS", 3)
        patch.setattr(chunked, "CELLS", 50)
        patch.setattr(base, "SLAB_CELLS", 40)
        yield


def block_and_matrix(kind, shape, missing, rng, single=False):
    """Return an operator and its values. A sparse block's holes are whole rows and columns."""
    values = rng.normal(size=shape) * (rng.random(shape) < 0.5)
    if kind == "sparse":
        seen = tuple(rng.random(size) >= missing for size in shape)
        left, right = (rng.normal(size=(2, size)) for size in shape)
        stored = SparseValues(sparse.csc_array(values * np.outer(*seen)), seen, (left, right))
        matrix = np.where(np.outer(*seen), values + left.T @ right, np.nan)
        return SparseOperator(stored, np, single=single), matrix
    matrix = with_holes(rng, values, missing)
    matrix.flags.writeable = False
    if kind == "dense":
        return DenseBlock(matrix, np, single=single), matrix
    stored = da.from_array(matrix, 6) if kind == "dask" else matrix
    return StreamedBlock(Chunked.of(stored), single=single), matrix


def standardized(block, matrix, rng):
    means, scale = rng.normal(size=len(matrix)), rng.lognormal(0, 0.5, len(matrix))
    block.standardize(means, scale)
    return (matrix - means[:, None]) * scale[:, None]


def prediction_of(shape, rank, rng):
    left, right = (rng.normal(size=(size, rank)) for size in shape)
    offset = rng.normal(size=shape[0])
    return Prediction(left, right, offset), offset[:, None] + left @ right.T


def assert_passes(block, prediction, residual, losses, rng, atol=1e-9):
    extra, thin = (rng.normal(size=(size, 2)) for size in residual.shape[::-1])
    expected = np.column_stack([residual @ prediction.right, residual @ extra, losses.sum(axis=1)])
    for _ in range(2):  # a pass leaves the operator as it was
        np.testing.assert_allclose(block.row_pass(prediction, extra), expected, atol, atol)
        np.testing.assert_allclose(
            block.column_pass(prediction, thin), residual.T @ thin, atol, atol
        )


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=20, deadline=None)
@given(shape=SHAPES, missing=st.sampled_from([0, 0.3]), seed=st.integers(0, 99))
def test_totals_and_squares_leave_out_the_holes(kind, shape, missing, seed):
    rng = np.random.default_rng(seed)
    block, matrix = block_and_matrix(kind, shape, missing, rng)
    np.testing.assert_array_equal(block.totals.row_counts, np.isfinite(matrix).sum(axis=1))
    np.testing.assert_array_equal(block.totals.column_counts, np.isfinite(matrix).sum(axis=0))
    np.testing.assert_allclose(block.totals.row_sums, np.nansum(matrix, axis=1), atol=1e-9)
    means = rng.normal(size=shape[0])
    expected = np.nansum((matrix - means[:, None]) ** 2, axis=1)
    np.testing.assert_allclose(block.squares(means), expected, atol=1e-9)


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=20, deadline=None)
@cases
def test_the_passes_multiply_the_residual(kind, single, shape, rank, missing, seed):
    rng = np.random.default_rng(seed)
    block, matrix = block_and_matrix(kind, shape, missing, rng, single)
    prediction, predicted = prediction_of(shape, rank, rng)
    residual = np.nan_to_num(standardized(block, matrix, rng) - predicted)
    assert_passes(block, prediction, residual, residual**2, rng, 1e-3 if single else 1e-9)


@pytest.mark.parametrize("size", [1, 1000])  # of the logits: 1000 overflows a plain exponential
@pytest.mark.parametrize("streamed", [False, True])
@settings(max_examples=20, deadline=None)
@cases
def test_binary_passes_give_the_logistic_gradient_and_deviance(
    streamed, size, shape, rank, missing, seed
):
    rng = np.random.default_rng(seed)
    matrix = with_holes(rng, rng.random(shape) < 0.4, missing)
    block = BinaryBlock(matrix, np)
    if streamed:
        block = StreamedBlock(Chunked.of(matrix), single=False, binary=True)
    (left, right, offset), logits = prediction_of(shape, rank, rng)
    prediction, logits = Prediction(size * left, right, size * offset), size * logits
    deviance = -2 * (matrix * log_expit(logits) + (1 - matrix) * log_expit(-logits))
    assert_passes(block, prediction, *np.nan_to_num([matrix - expit(logits), deviance]), rng)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    "kinds", [["dense"], ["sparse"], ["streamed"], ["dense", "dense"], ["dense", "sparse"]], ids=str
)
@settings(max_examples=10, deadline=None)
@cases
def test_filled_blocks_multiply_like_their_matrices(kinds, axis, shape, rank, missing, seed):
    rng, strip, filled = np.random.default_rng(seed), [], []
    for kind in kinds:
        block, matrix = block_and_matrix(kind, shape, missing, rng)
        fill, predicted = prediction_of(shape, rank, rng)
        values = np.where(np.isnan(matrix), predicted, standardized(block, matrix, rng))
        strip.append(FilledBlock(block, fill))
        filled.append(np.moveaxis(values - fill.offset[:, None], axis, 0))
        thin = rng.normal(size=(shape[1 - axis], 2))
        np.testing.assert_allclose(strip[-1].times(thin, axis), filled[-1] @ thin, atol=1e-9)
    whole = np.hstack(filled)
    np.testing.assert_allclose(strip[0].block.gram(strip, axis), whole.T @ whole, atol=1e-8)


@given(st.integers(1, 6), st.integers(0, 99))
def test_principal_axes_are_the_svd(rank, seed):
    rng = np.random.default_rng(seed)
    left, right = rng.standard_normal((rank, 30)), rng.standard_normal((rank, 20))
    scaled, unit = principal_axes(left, right)
    values = np.linalg.svd(left.T @ right, compute_uv=False)[:rank]
    np.testing.assert_allclose(scaled.T @ unit, left.T @ right, atol=1e-10)
    np.testing.assert_allclose(scaled @ scaled.T, np.diag(values**2), atol=1e-8)
    np.testing.assert_allclose(unit @ unit.T, np.eye(rank), atol=1e-10)
