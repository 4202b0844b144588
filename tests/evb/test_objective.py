"""The free energy, its optimum, and the options that end or limit the descent."""

import numpy as np
import pytest
from scipy.special import expit

import linkedmf as lmf
from tests.evb import dense
from tests.support import low_rank, ranks, relative_error, with_holes, without_notes

pytestmark = without_notes
FAMILIES = {
    "gaussian": lambda rng, signal: signal + rng.standard_normal(signal.shape),
    "counts": lambda rng, signal: rng.poisson(np.exp(2 + signal / 2)),
    "intensity": lambda rng, signal: 2 ** (12 + signal + rng.standard_normal(signal.shape)),
    "binary": lambda rng, signal: rng.random(signal.shape) < expit(2 * signal),
}


@pytest.fixture(scope="module")
def study():
    return lmf.simulate([200, 150], [50, 40], rank=1, strength=(3, 6), missing=0.3)


def total_rank(fit):
    return sum(ranks(fit).values())


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_objective_falls_with_one_value_for_each_cycle(family, missing):
    rng = np.random.default_rng(0)
    signal = low_rank(rng, 200, 70, 2)
    tables = {family: FAMILIES[family](rng, signal[:120]), "partner": signal[120:]}
    tables["partner"] = FAMILIES["gaussian"](rng, tables["partner"])
    tables = {name: with_holes(rng, values, missing) for name, values in tables.items()}
    data = lmf.LinkedMatrices.vertical(tables, groups=["a"] * 40 + ["b"] * 30)
    fit = lmf.ev_bidifac(data, family={family: family, "partner": "gaussian"}, tol=1e-4)
    objective = np.array(fit.convergence.objective)
    assert fit.converged
    assert len(objective) == fit.convergence.cycles > 2
    assert np.isfinite(objective).all()
    # A cycle that would raise the objective is undone and ends the fit, so none before may stall.
    assert (np.diff(objective[:-1]) < 0).all()
    assert objective[-1] <= objective[-2]


@pytest.mark.parametrize("shape", [(300, 60), (60, 300), (120, 120)])
def test_on_one_complete_matrix_the_optimum_is_the_closed_form(shape):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.standard_normal((size, 4)))[0] for size in shape)
    values = np.sqrt(dense.threshold(*shape)) * np.array([4, 2, 1.2, 0.3])
    matrix = 3 * (left * values @ right.T + rng.standard_normal(shape))
    # Centring leaves n − 1 independent columns, and these contrasts give them.
    contrasts = np.linalg.svd(np.ones((1, shape[1])))[2][1:]
    sd = np.sqrt(dense.noise(matrix @ contrasts.T))
    expected = sd * dense.shrink(matrix @ contrasts.T / sd, dense.evb) @ contrasts
    fit = lmf.ev_bidifac(matrix, noise="block", tol=1e-4)
    assert total_rank(fit) == np.linalg.matrix_rank(expected) == 3
    np.testing.assert_allclose(fit.noise_sd, sd, rtol=0.01)
    assert relative_error(fit.signal(), expected) < 0.01


def test_a_smaller_tol_goes_further_along_the_same_descent(study):
    loose, default, tight = (lmf.ev_bidifac(study.data, tol=tol) for tol in (0.5, 0.02, 0.003))
    for fit in (loose, default, tight):
        assert fit.converged
        assert fit.convergence.change < fit.settings["tol"]
    assert loose.convergence.cycles < default.convergence.cycles < tight.convergence.cycles
    assert tight.convergence.objective[0] == loose.convergence.objective[0]
    assert tight.convergence.objective[-1] < loose.convergence.objective[-1]
    # What the default leaves undone is small beside the error of estimation.
    error = relative_error(tight.signal(), study.truth.signal())
    assert relative_error(default.signal(), tight.signal()) < 0.1 * error


@pytest.mark.parametrize("most", [1, 3])
def test_max_cycles_stops_the_fit_with_a_warning(study, most):
    with pytest.warns(lmf.ConvergenceWarning, match=f"after {most} cycles?. Raise max_cycles"):
        fit = lmf.ev_bidifac(study.data, tol=0, max_cycles=most)
    assert not fit.converged
    assert fit.convergence.cycles == len(fit.convergence.objective) == most


@pytest.mark.parametrize("most", [1, 4])
def test_max_rank_bounds_the_components_of_all_modules_together(study, most):
    assert total_rank(lmf.ev_bidifac(study.data, max_rank=most)) == most < total_rank(study.truth)


def test_max_rank_keeps_the_strongest_components():
    rng = np.random.default_rng(0)
    strong, weak = 3 * low_rank(rng, 300, 80, 2), 0.5 * low_rank(rng, 300, 80, 3)
    matrix = strong + weak + rng.standard_normal(strong.shape)
    assert total_rank(lmf.ev_bidifac(matrix)) == 5
    assert relative_error(lmf.ev_bidifac(matrix, max_rank=2).signal(), strong) < 0.2


def test_a_max_rank_that_is_not_reached_changes_nothing(study):
    free, bounded = (lmf.ev_bidifac(study.data, max_rank=most) for most in (None, 50))
    np.testing.assert_array_equal(bounded.signal().to_numpy(), free.signal().to_numpy())
