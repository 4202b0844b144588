import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from linkedmf.linalg.blocks.strips import Strip

from linkedmf.linalg.blocks import dense as blocks
from linkedmf.linalg.blocks.dense import DenseBlock
from linkedmf.linalg.factors import principal_axes
from tests.support import with_holes


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("vectors", [0, 1000])
def test_a_strip_multiplies_like_its_matrix_compressed_or_not(transpose, vectors):
    rng = np.random.default_rng(0)
    parts = [rng.standard_normal((50, 7)), None, rng.standard_normal((50, 4))]
    whole = np.hstack([parts[0], np.zeros((50, 3)), parts[2]])
    operators = [None if p is None else DenseBlock(p.T if transpose else p, np) for p in parts]
    strip, thin = Strip(operators, [7, 3, 4], transpose=transpose, xp=np), rng.random((2, 14))
    strip.compress(vectors)
    np.testing.assert_allclose(strip.times_gram(thin), thin @ whole.T @ whole)
    np.testing.assert_allclose(strip.project(thin), thin @ whole.T)
    np.testing.assert_allclose(strip.cubes(), np.sum(whole**3, axis=0))


def test_refill_writes_only_the_holes_and_reports_the_residuals(monkeypatch):
    monkeypatch.setattr(blocks, "HOST_CELLS", 40)
    rng = np.random.default_rng(0)
    values = with_holes(rng, rng.standard_normal((23, 9)), 0.3)
    left, right = rng.random((3, 23)), rng.random((3, 9))
    block, signal, holes = DenseBlock(values, np), left.T @ right, np.isnan(values)
    sums, squares, moved = block.refill([left[:1], left[1:]], right)
    np.testing.assert_allclose(
        block.times(np.eye(23), transpose=False), np.where(holes, signal, values)
    )
    np.testing.assert_allclose(sums, np.nansum(values - signal, axis=1))
    np.testing.assert_allclose(squares, np.nansum((values - signal) ** 2, axis=1))
    assert moved == pytest.approx(np.sum(signal[holes] ** 2))


@given(st.integers(1, 6), st.integers(0, 99))
def test_principal_axes_are_the_svd(rank, seed):
    rng = np.random.default_rng(seed)
    left, right = rng.standard_normal((rank, 30)), rng.standard_normal((rank, 20))
    scaled, unit = principal_axes(left, right)
    values = np.linalg.svd(left.T @ right, compute_uv=False)[:rank]
    np.testing.assert_allclose(scaled.T @ unit, left.T @ right, atol=1e-10)
    np.testing.assert_allclose(scaled @ scaled.T, np.diag(values**2), atol=1e-8)
    np.testing.assert_allclose(unit @ unit.T, np.eye(rank), atol=1e-10)
