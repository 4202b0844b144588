"""Each method against an outside result, or a direct solution of its own problem."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import multivariate_normal, ortho_group

import linkedmf as lmf
from benchmarks.measure import SHARED_DATA
from linkedmf.classic.completion import corner
from linkedmf.classic.disco_sca import rotation_toward
from linkedmf.evb.spectrum import law_median
from tests.support import low_rank, needs, ranks, relative_error, without_notes

pytestmark = without_notes


@needs("reference")
def test_jive_gives_r_jives_result():
    import rdata

    with warnings.catch_warnings(action="ignore"):
        given, theirs = (
            rdata.read_rda(SHARED_DATA / "reference" / f"{n}.rda")
            for n in ("SimData", "SimResults")
        )
    fit = lmf.jive(lmf.LinkedMatrices.vertical(list(given["SimData"].values())))
    theirs = theirs["Results"]
    assert [m.rank for m in fit.modules] == [*theirs["rankJ"], *theirs["rankA"]]
    for i, scale in enumerate(theirs["scale"]["Scale Values"]):
        assert relative_error(fit.signal(0).block(i, 0), scale * theirs["joint"][i]) < 0.01
        assert relative_error(fit.signal(1 + i).block(i, 0), scale * theirs["individual"][i]) < 0.01


def test_ajive_gives_mvlearns_result():
    """The expected parts are mvlearn 0.5.0's, from `python -m benchmarks.classic reference`."""
    with np.load("tests/classic/ajive.npz") as theirs:
        fit = lmf.ajive(lmf.LinkedMatrices.vertical(list(theirs["blocks"])), signal_ranks=[3, 4, 2])
        assert [m.rank for m in fit.modules] == [2, 1, 2]
        np.testing.assert_allclose(fit.signal(0).to_numpy(), theirs["joint"], atol=1e-4)
        np.testing.assert_allclose(
            fit.signal().to_numpy(), theirs["joint"] + theirs["individual"], atol=1e-4
        )


def test_the_three_shrinkages_of_one_matrix_follow_their_formulas():
    matrix = lmf.simulate(300, 80, rank=4).data.to_numpy()
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    soft = lmf.low_rank(matrix, shrinkage="soft", center=False)
    noise = np.median(values) / np.sqrt(300 * law_median(80 / 300))
    assert soft.noise_sd.iloc[0, 0] == pytest.approx(noise, 1e-3)
    assert (
        relative_error(
            soft.signal(), left * np.maximum(values - noise * (300**0.5 + 80**0.5), 0) @ right
        )
        < 0.003
    )
    hard = lmf.low_rank(matrix, shrinkage="hard", center=False)
    assert relative_error(hard.signal(), left[:, :4] * values[:4] @ right[:4]) < 1e-9
    expected = lmf.ev_bidifac(matrix, noise="block", center=False)
    assert relative_error(lmf.low_rank(matrix, center=False).signal(), expected.signal()) < 1e-9


def test_the_median_of_the_law_is_gavish_and_donohos():
    assert 4 / 3**0.5 / law_median(1) ** 0.5 == pytest.approx(2.858, abs=1e-3)


@pytest.mark.parametrize("missing", [0, 0.2])
def test_bidifac_is_at_the_minimum_of_its_objective(missing):
    """There, the residual's singular values in a module reach its penalty and do not pass it."""
    data = lmf.simulate([120, 100], [70, 60], rank=1, strength=4, missing=missing).data
    fit = lmf.bidifac(data, center=False)
    residual = np.nan_to_num(data.to_numpy() - fit.signal().to_numpy()) / np.repeat(
        fit.noise_sd.to_numpy(), [70, 60], axis=1
    )
    assert len(fit.modules) == 9
    for module in fit.modules:
        inside = [axis.within(sets) for axis, sets in zip(data.axes, module.support, strict=True)]
        part, (left, right) = residual[np.ix_(*inside)], module.components
        largest = np.linalg.norm(part, 2)
        assert left[0] @ residual @ right[0] / module.singular_values[0] == pytest.approx(
            largest, 0.01
        )
        assert largest == pytest.approx(sum(np.sqrt(part.shape)), 0.07 if missing else 0.005)


def test_bidifac_takes_the_modules_of_a_search():
    study = lmf.simulate(
        [200] * 3, [60] * 6, modules=[([0, 2], [1, 3, 4]), (1, [0, 5])], strength=5
    )
    assert ranks(lmf.bidifac(study.data)).keys() == ranks(study.truth).keys()


def test_slide_and_disco_find_partly_shared_structure():
    modules = [([0, 1, 2], "all"), ([0, 1], "all"), ([1, 2], "all"), ([0, 2], "all")]
    study = lmf.simulate([200] * 3, 150, modules=modules, rank=1, strength=4)
    assert ranks(lmf.slide(study.data)) == ranks(lmf.disco_sca(study.data)) == ranks(study.truth)


def test_discos_rotation_reaches_a_target_that_can_be_met():
    rng = np.random.default_rng(0)
    target = np.array([[1, 1, 1], [1, 0, 0], [0, 1, 1], [0, 0, 1], [1, 1, 0]], bool)
    mix = ortho_group.rvs(5, random_state=0)
    loadings = [mix @ (on[:, None] * rng.normal(size=(5, 30))) for on in target.T]
    rotation = rotation_toward(target, np.array([block @ block.T for block in loadings]), np.eye(5))
    np.testing.assert_allclose(np.abs(rotation @ mix), np.eye(5), atol=1e-3)


def test_the_bifactor_fit_is_the_maximum_of_the_likelihood():
    rng, mask = np.random.default_rng(0), np.array([[1] * 10, [1] * 5 + [0] * 5, [0] * 5 + [1] * 5])
    values = (mask * rng.normal(size=(3, 10))).T @ rng.normal(size=(3, 400)) + rng.normal(
        size=(10, 400)
    )
    fit = lmf.bifactor(lmf.LinkedMatrices.vertical([values[:5], values[5:]]), prune=False)

    def loss(parameters):
        loadings = mask * parameters[:30].reshape(3, 10)
        return (
            -multivariate_normal(
                values.mean(axis=1), loadings.T @ loadings + np.diag(parameters[30:] ** 2)
            )
            .logpdf(values.T)
            .sum()
        )

    sd = fit.noise_sd["all"].to_numpy()
    ours = np.append([fit.model.modules[m.support][0][0] * sd for m in fit.modules], sd)
    assert loss(ours) < minimize(loss, ours + 0.05 * rng.normal(size=40)).fun + 0.05


def mixed_study():
    rng = np.random.default_rng(0)
    joint = rng.normal(size=(1, 300))
    naturals = [rng.normal(size=(120, 1)) * joint + low_rank(rng, 120, 300, 1) for _ in range(3)]
    naturals[2] = 0.4 * naturals[2] + 1.5
    blocks = [
        naturals[0] + rng.normal(size=(120, 300)),
        1.0 * (rng.random((120, 300)) < expit(naturals[1])),
        1.0 * rng.poisson(np.exp(naturals[2])),
    ]
    blocks[1][:, :20] = np.nan
    return blocks, naturals


def test_gipca_fits_three_families_and_fills_a_missing_block():
    blocks, naturals = mixed_study()
    fit = lmf.gipca(lmf.LinkedMatrices.vertical(blocks))
    assert list(fit.families.values()) == ["gaussian", "binary", "counts"]
    assert [m.rank for m in fit.modules] == [1, 1, 1, 1]
    fitted = [fit.fitted().block(i, 0) for i in range(3)]
    assert relative_error(fitted[1][:, 20:], expit(naturals[1][:, 20:])) < 0.15
    assert relative_error(fitted[2], np.exp(naturals[2])) < 0.2
    assert np.corrcoef(fitted[1][:, :20].ravel(), naturals[1][:, :20].ravel())[0, 1] > 0.5
    design = sm.add_constant(fit.scores[[0, 3]].to_numpy())
    glm = sm.GLM(
        blocks[2][0], design, sm.families.Poisson(), exposure=fit.preparation.sizes[2]
    ).fit()
    np.testing.assert_allclose(fitted[2][0], glm.fittedvalues, 0.01)


def test_structure_mc_completes_a_low_rank_corner():
    rng = np.random.default_rng(0)
    whole = low_rank(rng, 90, 70, 4)
    for noise, limit in ((0, 1e-8), (0.05, 0.08)):
        given = whole + noise * rng.normal(size=whole.shape)
        assert (
            relative_error(
                corner(given[:50, :40], given[:50, 40:], given[50:, :40]), whole[50:, 40:]
            )
            < limit
        )
