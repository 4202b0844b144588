"""Arguments, means, and data that cannot inform the fit."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import linkedmf as lmf
from benchmarks.measure import split
from tests.support import every_setting, low_rank, ranks, relative_error, with_holes, without_notes


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    values = low_rank(rng, 80, 40, 2) + rng.standard_normal((80, 40))
    return pd.DataFrame(with_holes(rng, values, 0.1)).add_prefix("s").add_prefix("g", axis=0)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"noise": "row"}, "noise must be one of 'feature', 'block'; got 'row'"),
        ({"center": "yes"}, "center must be one of True, False, 'global'"),
        ({"center": None}, "center must be"),
        ({"device": "tpu"}, "device must be"),
        ({"seed": -1}, "seed must be"),
        ({"tol": -0.1}, "tol must be .* got -0.1"),
        ({"tol": np.nan}, "tol must be"),
        ({"tol": "small"}, "tol must be"),
        ({"max_cycles": 0}, "max_cycles must be .* got 0"),
        ({"max_cycles": 2.5}, "max_cycles must be"),
        ({"max_rank": 0}, "max_rank must be .* got 0"),
        ({"max_rank": "auto"}, "max_rank must be"),
        ({"modules": "some"}, "modules must be"),
    ],
)
def test_bad_arguments_are_named(table, option, message):
    with pytest.raises(lmf.InputError, match=message):
        lmf.ev_bidifac(table, **option)


@every_setting
def test_a_constant_feature_is_set_aside_and_restored(table, settings):
    without = lmf.ev_bidifac(table.drop("g3"), **settings)
    table.loc["g3"] = table.loc["g3"] * 0 + 1234.1
    with pytest.warns(lmf.DataWarning, match=r"1 feature constant \('g3'\)"):
        fit = lmf.ev_bidifac(table, **settings)
    fitted = fit.fitted()["all", "all"]
    np.testing.assert_allclose(fitted.loc["g3"], 1234.1, rtol=1e-12)
    assert relative_error(fitted.drop("g3"), without.fitted()) < 0.01
    assert "'g3'" in repr(fit)


def test_unobserved_features_and_samples_get_means_and_a_notice(table):
    table += 50
    table.loc["g7"] = table["s5"] = np.nan
    with pytest.warns(lmf.DataWarning) as caught:
        fit = lmf.ev_bidifac(table)
    assert [str(warning.message) for warning in caught] == list(fit.notes)
    assert "no observed value ('g7')" in fit.notes[0]
    assert "no usable value ('s5')" in fit.notes[1]
    fitted = fit.fitted()["all", "all"]
    np.testing.assert_allclose(fitted.loc["g7"], 50, atol=0.2)
    np.testing.assert_allclose(fitted["s5"], fit.means["all"])


@pytest.mark.parametrize("size", [1, 2, 6])
def test_a_tiny_cohort_is_fitted_and_reported(size):
    rng = np.random.default_rng(0)
    signal = low_rank(rng, 500, 60, 2)
    data = split(signal + rng.standard_normal(signal.shape), [500], [60 - size, size])
    with pytest.warns(lmf.DataWarning, match=f"Column set 1 has only {size} sample"):
        fit = lmf.ev_bidifac(data)
    assert sum(ranks(fit).values()) == 2
    assert relative_error(fit.fitted(), signal) < 0.25


def test_cohort_differences_live_in_the_means_or_with_global_centring_in_a_module():
    rng = np.random.default_rng(0)
    means = 10 + 3 * rng.standard_normal((400, 2))
    whole = np.repeat(means, [50, 30], axis=1) + rng.standard_normal((400, 80))
    data = split(with_holes(rng, whole, 0.2), [400], [50, 30])
    within, overall = (lmf.ev_bidifac(data, center=center) for center in (True, "global"))
    assert within.modules == []
    assert np.std(within.means.to_numpy() - means) < 0.2
    assert ranks(overall) == {((0,), (0, 1)): 1}
    np.testing.assert_allclose(overall.means[0], overall.means[1])
    np.testing.assert_allclose(overall.means[0], whole.mean(axis=1), atol=0.25)
    assert not lmf.ev_bidifac(data, center=False).means.to_numpy().any()


@without_notes
def test_means_from_few_values_are_shrunk_but_a_rare_large_difference_is_kept():
    whole = np.random.default_rng(0).standard_normal((2000, 43))
    whole[0, 40:] += 20
    whole[1] += 7
    whole[1, 40:] = np.nan
    means = lmf.ev_bidifac(split(whole, [2000], [40, 3])).means[1].to_numpy()
    assert means[2:].var() < 0.3 * whole[2:, 40:].mean(axis=1).var()
    assert means[0] > 18
    assert means[1] == pytest.approx(whole[1, :40].mean())


@pytest.mark.parametrize("sizes", [([12_000, 8000], [60, 40]), ([60, 40], [12_000, 8000])], ids=str)
def test_memory_stays_near_the_size_of_the_data(sizes):
    data = lmf.simulate(*sizes, rank=1, missing=0.1).data
    tracemalloc.start()
    fit = lmf.ev_bidifac(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(fit.modules) == 9
    assert peak < 3 * data.to_numpy().nbytes
