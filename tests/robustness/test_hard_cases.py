"""Data at the edge of what a fit can take, against what was planted."""

import numpy as np
import pytest

import linkedmf as lmf
from benchmarks.measure import split
from tests.support import ranks, relative_error, with_holes, without_notes

SIZES = [300, 200], [60, 50]
STUDY = lmf.simulate(*SIZES, seed=1)
SIGNAL = STUDY.truth.signal().to_numpy()
NOISE = STUDY.complete.to_numpy() - SIGNAL


def grid(values, missing=0.1):
    return split(with_holes(np.random.default_rng(0), values, missing), *SIZES)


def filled(data, **options):
    """Return the error in the holes, against the signal, and the imputation."""
    result = lmf.impute(data, **options)
    holes = result.was_missing.to_numpy()
    return relative_error(result.values.to_numpy()[holes], SIGNAL[holes]), result


@without_notes
@pytest.mark.parametrize("shape", [(1, 30), (30, 2), (1, 2)])
def test_one_feature_or_two_samples_give_the_means(shape):
    values = np.random.default_rng(0).normal(size=shape)
    fitted = lmf.ev_bidifac(values).fitted().to_numpy()
    np.testing.assert_allclose(fitted, np.broadcast_to(values.mean(axis=1)[:, None], shape))
    values[0, 0] = np.nan
    assert lmf.impute(values).values.to_numpy()[0, 0] == pytest.approx(values[0, 1:].mean())


@without_notes
def test_a_strong_signal_is_found_with_95_percent_missing():
    study = lmf.simulate([500, 300], 500, rank=1, strength=15, missing=0.95)
    result = lmf.impute(study.data)
    assert ranks(result.fit) == ranks(study.truth)
    assert relative_error(result.values, study.truth.signal()) < 0.55
    low, high, truth = (part.to_numpy() for part in (*result.interval(0.9), study.complete))
    assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(0.9, abs=0.03)


def test_duplicated_features_make_no_component_and_keep_their_noise():
    values = SIGNAL + NOISE
    values[1:20:2] = values[:20:2]
    fit = lmf.ev_bidifac(grid(values))
    assert ranks(fit) == ranks(STUDY.truth)
    assert fit.noise_sd.to_numpy()[:20].min() > 0.7


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("noise", [0, 1e-7, 1e-3])
def test_a_nearly_exact_grid_has_the_right_modules(noise, missing):
    """The Gram matrix has rank 18 of 110, but for the noise."""
    fit = lmf.ev_bidifac(grid(SIGNAL + noise * NOISE, missing))
    assert ranks(fit) == ranks(STUDY.truth)
    assert relative_error(fit.fitted(), SIGNAL) < noise + 1e-7


@pytest.mark.parametrize("noise", [0, 1e-2, 0.1])
def test_samples_that_lack_a_row_set_leave_a_nearly_exact_grid_its_modules(noise):
    values = SIGNAL + noise * NOISE
    values[:300, [0, 1, 60, 61]] = values[300:, [2, 3, 62, 63]] = np.nan
    fit, seen = lmf.ev_bidifac(split(values, *SIZES)), ~np.isnan(values)
    assert ranks(fit) == ranks(STUDY.truth)
    assert relative_error(fit.fitted().to_numpy()[seen], SIGNAL[seen]) < noise + 1e-7


def test_the_holes_of_an_exact_grid_are_filled_exactly():
    assert filled(grid(SIGNAL))[0] < 1e-4


@pytest.mark.parametrize("giant", [0, 3, 8])
def test_one_module_a_thousand_times_the_rest_hides_none(giant):
    values = SIGNAL + NOISE + 1000 * STUDY.truth.signal(giant).to_numpy()
    assert ranks(lmf.ev_bidifac(grid(values))) == ranks(STUDY.truth)


def test_heavy_tails_make_no_components_and_intervals_hold():
    values = SIGNAL + np.random.default_rng(1).standard_t(3, SIGNAL.shape)
    error, result = filled(grid(values))
    assert ranks(result.fit) == ranks(STUDY.truth)
    assert error < 0.42
    low, high = (part.to_numpy() for part in result.interval(0.9))
    covered = ((low <= values) & (values <= high))[result.was_missing.to_numpy()]
    assert covered.mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("method", ["stack", "ev_bidifac"])
@pytest.mark.parametrize(("level", "outlier"), [(0, 1e9), (0, -9999), (20, 9999)])
def test_a_gross_outlier_is_kept_and_named_but_spoils_nothing(level, outlier, method):
    values = grid(SIGNAL + NOISE).to_numpy() + level
    values[5, 7] = np.nan
    expected = lmf.impute(split(values, *SIZES), method=method).values.to_numpy()
    values[5, 7] = expected[5, 7] = outlier
    with pytest.warns(lmf.DataWarning, match="row set 0.*5.*left out"):
        found = lmf.impute(split(values, *SIZES), method=method)
    np.testing.assert_array_equal(found.values.to_numpy(), expected)
    assert not found.was_missing.to_numpy()[5, 7]
    assert found.sd.to_numpy()[5, 7] == 0


def test_rare_large_values_that_a_row_set_could_hold_are_not_outliers():
    values = SIGNAL + NOISE
    values[5] *= 1e-3
    values[5, 7] = 10  # a marker of one sample
    values[6] *= 1e4  # another unit
    values[7, :20] = 1e5  # too many for errors
    assert not lmf.ev_bidifac(grid(values, 0)).notes


@pytest.mark.parametrize("seed", [0, 1])
def test_holes_from_the_same_seed_do_not_meet_the_draws_of_a_fit(seed):
    values = with_holes(np.random.default_rng(seed), STUDY.complete.block(0, 0), 0.1)
    assert lmf.low_rank(values, shrinkage="hard", seed=seed).modules[0].rank >= 7
