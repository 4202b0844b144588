import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkedmf.evb.shrinkage import evb_rule, evb_threshold, noise_edge, soft_rule
from tests.evb import dense

sizes = st.integers(1, 10**6)


def test_kappa_of_a_square_matrix_is_the_published_constant():
    assert evb_threshold(100, 100) == pytest.approx(200 + 100 * (2.5129 + 1 / 2.5129), rel=1e-4)


@given(sizes, sizes)
def test_rules_follow_their_formulas(m, n):
    d = noise_edge(m, n) * np.geomspace(0.1, 1000, 50)
    assert evb_threshold(m, n) > noise_edge(m, n) ** 2
    np.testing.assert_allclose(d * evb_rule(m, n)(d**2), dense.evb(d, m, n), rtol=1e-9)
    np.testing.assert_allclose(
        d * soft_rule(noise_edge(m, n))(d**2), dense.soft(d, m, n), atol=1e-8
    )


@given(sizes, sizes, st.floats(0.02, 1))
def test_rule_with_holes_has_the_fixed_points_of_a_noisier_complete_matrix(m, n, p):
    complete = np.sqrt(dense.threshold(m, n) / p) * np.geomspace(1.00001, 100, 30)
    expected = dense.evb(complete * np.sqrt(p), m, n) / np.sqrt(p)
    filled = expected + p * (complete - expected)  # only observed cells have a residual
    np.testing.assert_allclose(filled * evb_rule(m, n, p)(filled**2), expected, rtol=0.04)
    assert evb_rule(m, n, p)((0.99 * filled[:1]) ** 2) == 0
