import numpy as np
import pytest
from scipy import optimize, special

from linkedmf.evb.variances import moderate, residual_dof, spread_levels, without_chance


@pytest.mark.parametrize("dof", [2, 5, 40])
def test_moderation_is_limmas(dof):
    rng = np.random.default_rng(0)
    variances = 3 * 8 / rng.chisquare(8, 5000) * rng.chisquare(dof, 5000) / dof
    logs = np.log(variances) - special.digamma(dof / 2) + np.log(dof / 2)
    spread = logs.var() - special.polygamma(1, dof / 2)
    half = optimize.brentq(lambda h: special.polygamma(1, h) - spread, 0.01, 1000)
    prior = np.exp(logs.mean() + special.digamma(half) - np.log(half))
    expected = (2 * half * prior + dof * variances) / (2 * half + dof)
    np.testing.assert_allclose(moderate(variances, np.full(5000, float(dof))), expected, rtol=0.06)


def test_equal_noise_is_pooled():
    variances = np.random.default_rng(1).chisquare(20, 3000) / 20
    assert variances.std() > 0.3
    assert moderate(variances, np.full(3000, 20.0)).std() < 0.03


@pytest.mark.parametrize("count", [8, 20, 50, 100])
def test_degrees_of_freedom_match_the_trace_of_the_hat_matrix(count):
    rng, weights = np.random.default_rng(0), np.geomspace(0.5, 200, 12)
    traces = []
    for _ in range(100):
        seen = np.linalg.qr(rng.standard_normal((100, 12)))[0][:count]
        traces.append(np.trace(np.linalg.inv(np.eye(count) + (seen * weights) @ seen.T)))
    found = residual_dof(np.array([count]), 100, weights, np.ones(12), np.zeros(1))
    assert found[0] == pytest.approx(np.mean(traces), rel=0.04)


def test_a_missing_block_takes_its_row_level_times_its_column_level():
    variances = spread_levels(np.array([[1.0, 4.0], [1e18, 0.0]]), [np.ones(1)] * 2)
    assert variances[1][1, 0] == pytest.approx(4e18)


def test_only_a_real_interaction_of_levels_is_kept():
    dof = np.full((2, 2), 2000.0)
    chance, real = (without_chance(np.array([[1, 2], [3, last]]), dof) for last in (6.2, 24.0))
    assert np.linalg.det(chance) == pytest.approx(0, abs=1e-6)
    np.testing.assert_allclose(real, [[1, 2], [3, 24]], rtol=0.01)
