import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkedmf.evb.spectrum import median_variance, noise_variance
from tests.evb import dense
from tests.support import low_rank


def estimate(matrix):
    return noise_variance(np.linalg.svd(matrix, compute_uv=False) ** 2, *matrix.shape)


@given(
    st.integers(8, 150),
    st.integers(8, 150),
    st.floats(0, 0.4),
    st.floats(-9, 9),
    st.integers(0, 99),
)
def test_it_is_the_global_minimum_of_the_free_energy(m, n, rank_share, log_scale, seed):
    rng = np.random.default_rng(seed)
    signal = 3 * rng.random() * low_rank(rng, m, n, int(rank_share * min(m, n)))
    matrix = (signal + rng.standard_normal((m, n))) * 10**log_scale
    assert estimate(matrix) == pytest.approx(dense.noise(matrix), rel=1e-4, abs=0)


@pytest.mark.parametrize("spoil", ["empty columns", "centred and rounded", "repeated column"])
def test_null_directions_do_not_send_it_to_zero(spoil):
    noise = np.random.default_rng(0).standard_normal((10_000, 100))
    spoiled = {
        "empty columns": noise * (np.arange(100) > 1),
        "centred and rounded": np.round(noise - noise.mean(axis=1, keepdims=True), 2),
        "repeated column": np.hstack([noise, noise[:, :1]]),
    }[spoil]
    assert estimate(spoiled) == pytest.approx(1, abs=0.02)


def test_exactly_low_rank_data_has_none():
    assert estimate(low_rank(np.random.default_rng(0), 50, 30, 3)) == 0


@pytest.mark.parametrize("shape", [(2000, 100), (300, 300), (150, 400)])
def test_the_median_finds_the_noise_under_a_few_strong_components(shape):
    rng = np.random.default_rng(0)
    matrix = 10 * low_rank(rng, *shape, 2) + 3 * rng.standard_normal(shape)
    squares = np.linalg.svd(matrix, compute_uv=False) ** 2
    assert median_variance(squares, *shape) == pytest.approx(9, rel=0.03)
