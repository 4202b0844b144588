import numpy as np
import pytest
from sklearn.linear_model import Ridge

from linkedmf.imputation.stack import kernels, regression
from linkedmf.imputation.stack.neighbors import NeighborSearch
from tests.support import low_rank, relative_error


@pytest.mark.parametrize("wide", [False, True])
def test_entry_regressions_are_ridge_regressions_on_the_observed_rows(wide):
    rng = np.random.default_rng(0)
    tall = low_rank(rng, 200, 20, 4) + rng.standard_normal((200, 20))
    seen = rng.random((200, 20)) > 0.1
    ridge, expected = Ridge(0.5 * np.sum(tall**2) / np.sqrt(tall.size), fit_intercept=False), []
    for target in range(20):
        others, rows = np.delete(tall, target, axis=1), seen[:, target]
        expected.append(ridge.fit(others[rows], tall[rows, target]).predict(others))
    values, known = (tall.T, seen.T) if wide else (tall, seen)
    (found,) = regression.entry_regressions(values, known, values, known, [0.5])
    assert relative_error(found if wide else found.T, expected) < 1e-3


@pytest.mark.parametrize("lines", [10, 80])
def test_the_linear_kernel_is_ridge_regression(lines):
    source, target, new = (
        np.random.default_rng(0).standard_normal(s) for s in ((30, lines), (5, lines), (30, 7))
    )
    ridge = Ridge(0.5 * np.sum(source**2) / lines, fit_intercept=False).fit(source.T, target.T)
    np.testing.assert_allclose(
        kernels.linear(source, target, new, [0.5])[0], ridge.predict(new.T).T
    )


def test_the_radial_kernel_learns_what_no_line_can():
    source = np.random.default_rng(0).standard_normal((2, 2000))
    target = np.sign(source[:1] * source[1:])
    given = source[:, :1800], target[:, :1800], source[:, 1800:]
    assert relative_error(kernels.radial(*given, 3.0, 0.5), target[:, 1800:]) < 0.6
    assert relative_error(kernels.linear(*given, [0.5])[0], target[:, 1800:]) > 0.95


def test_neighbours_are_never_the_feature_itself_and_can_be_kept_to_other_sets():
    rng = np.random.default_rng(0)
    base = rng.standard_normal((50, 200))
    values = np.vstack([base, -base, base]) + np.repeat([0.1, 0.1, 0.5], 50)[
        :, None
    ] * rng.standard_normal((150, 200))
    search = NeighborSearch(values, [slice(0, 100), slice(100, 150)])
    for same_set, first in ((True, 50), (False, 100)):
        found = search.regress(4, 0.85, 0.1, same_set=same_set)
        assert found.positions[:50, 0].tolist() == list(range(first, first + 50))
        assert (np.sign(found.coefficients[:50, 0]) == (-1 if same_set else 1)).all()
