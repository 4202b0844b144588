import numpy as np
import pandas as pd
import pytest

import linkedmf as lmf
from benchmarks.studies import bias_and_error, censored, label_free, simulated_intensities
from linkedmf.imputation.uncertainty.censoring import Limit, Uncorrected
from tests.support import needs, without_notes

pytestmark = without_notes
sources = pytest.mark.parametrize(
    "source", [simulated_intensities, pytest.param(label_free, marks=needs("tables"))]
)


def test_the_correction_matches_a_simulation_of_its_model():
    rng = np.random.default_rng(0)
    values = 1 + 0.4 * rng.standard_normal(10**6) + 0.8 * rng.standard_normal(10**6)
    lost = (values < 0.5 + 0.6 * rng.standard_normal(10**6)) | (rng.random(10**6) < 0.1)
    prior = Uncorrected(
        np.array([1.0]), np.array([0.8]), np.array([0]), np.array([0.4]), np.zeros(1)
    )
    mean, sd, _ = Limit(level=0.5, width=1.0, at_random=0.1).correct(prior)
    assert mean[0] == pytest.approx(values[lost].mean(), abs=0.01)
    assert sd[0] == pytest.approx(values.std(), abs=0.01)


@sources
@pytest.mark.parametrize("softness", [0, 0.5, 1])
def test_most_of_the_upward_bias_goes(source, softness):
    case = censored(source(), softness)
    (bias, error, coverage), (plain_bias, plain_error, _) = (
        bias_and_error(*case, censoring=c) for c in (True, False)
    )
    assert abs(bias) < 0.35 * plain_bias
    assert error < plain_error
    assert 0.78 < coverage < 0.96


@sources
def test_it_costs_nothing_when_values_are_missing_at_random(source):
    case = censored(source(), np.inf)
    assert bias_and_error(*case) == bias_and_error(*case, censoring=False)


def test_absent_samples_are_not_lowered_and_new_samples_are():
    truth, hidden = censored(simulated_intensities(), 0.5)
    given = np.where(hidden, np.nan, truth)
    given[:700, 0] = np.nan
    data = lmf.LinkedMatrices.vertical([given[:700, :35], given[700:, :35]])
    on, off = (lmf.impute(data, censoring=c) for c in (True, False))
    assert on.detection_limits[0] == pytest.approx(np.quantile(truth, 0.2), abs=0.5)
    assert "filled lower" in repr(on)
    assert np.array_equal(on.values.to_numpy()[:700, 0], off.values.to_numpy()[:700, 0])
    lowered, plain = (
        (each.transform(given[:, 35:]).values.to_numpy() - truth[:, 35:])[hidden[:, 35:]].mean()
        for each in (on, off)
    )
    assert abs(lowered) < 0.6 * plain


def test_new_samples_stand_alone_and_features_outside_their_panel_are_not_lowered():
    truth, hidden = censored(simulated_intensities(), 0)
    given = pd.DataFrame(np.where(hidden, np.nan, truth))
    filled = lmf.impute(given.iloc[:, :35])
    together, alone = (filled.transform(given.iloc[:, 35:end]) for end in (40, 36))
    np.testing.assert_allclose(together.values.to_numpy()[:, 0], alone.values.to_numpy()[:, 0])
    outside = np.flatnonzero(~hidden.any(axis=1))[::2]
    panel = filled.transform(given.iloc[:, 35:].drop(outside)).values.to_numpy()
    assert abs(np.mean(panel[outside] - truth[outside, 35:])) < 0.05
    assert not filled.transform(truth[:, 35:]).was_missing.to_numpy().any()
