import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import linkedmf as lmf
from linkedmf.core.preprocess.families import Family, guess_family
from tests.support import low_rank, ranks, relative_error, with_holes, without_notes

pytestmark = without_notes
RNG = np.random.default_rng(0)
LEVELS, NOISE = RNG.normal(0, 1.5, (200, 1)), RNG.normal(size=(200, 60))


@pytest.mark.parametrize(
    ("values", "family"),
    [
        (NOISE, "gaussian"),
        (20 + LEVELS + NOISE, "gaussian"),
        (np.log2(1 + RNG.poisson(np.exp(1 + LEVELS + NOISE))), "gaussian"),
        (expit(LEVELS + NOISE), "gaussian"),
        (RNG.binomial(2, 0.1, NOISE.shape), "gaussian"),
        (RNG.integers(1, 6, NOISE.shape), "gaussian"),
        (RNG.poisson(np.exp(4 + LEVELS + NOISE / 2)), "counts"),
        (RNG.poisson(np.exp(-2 + NOISE / 2)), "counts"),
        (np.exp(LEVELS + NOISE / 2), "intensity"),
        (1e-9 * np.exp(LEVELS + NOISE / 2) * (NOISE > -1), "intensity"),
        (np.round(np.exp(17 + LEVELS + NOISE / 2)), "intensity"),
        (NOISE > 1, "binary"),
    ],
)
def test_the_family_is_guessed(values, family):
    assert guess_family(with_holes(np.random.default_rng(0), values.astype(float), 0.1)) == family


def counts_study(level):
    rng = np.random.default_rng(0)
    signal, depth = 0.4 * low_rank(rng, 400, 120, 2), rng.lognormal(0, 0.6, 120)
    expected = depth * np.exp(rng.normal(level, 1, (400, 1)) + signal)
    return rng.poisson(expected).astype(float), expected, signal, depth


@pytest.mark.parametrize("level", [0, 5])
def test_counts_lose_their_depth_and_come_back_as_counts(level):
    counts, expected, signal, depth = counts_study(level)
    holes = np.isnan(data := with_holes(np.random.default_rng(1), counts, 0.1))
    fit = lmf.ev_bidifac(data)
    assert fit.families == {"all": "counts"}
    assert "'counts'" in repr(fit)
    assert np.std(np.log(fit.preparation.sizes[0] / depth)) < 0.2 < np.std(np.log(depth)) / 2
    leading = fit.modules[0].scores.to_numpy()[:, :2]
    assert relative_error(signal @ leading @ np.linalg.pinv(leading), signal) < 0.3
    filled = lmf.impute(data, fit=fit)
    values, low, high = (each.to_numpy() for each in (filled.values, *filled.interval(0.9)))
    np.testing.assert_array_equal(values[~holes], counts[~holes])
    assert low.min() >= 0
    for found in (values, fit.fitted().to_numpy()):
        assert np.corrcoef(np.log1p(found[holes]), np.log1p(expected[holes]))[0, 1] > 0.96
    assert np.mean((low <= counts)[holes] & (counts <= high)[holes]) == pytest.approx(0.9, abs=0.03)
    assert np.mean(((values - counts)[holes] / filled.sd.to_numpy()[holes]) ** 2) == pytest.approx(
        1, abs=0.6
    )
    assert relative_error(fit.transform(data), fit.scores) < 0.05


def test_a_sample_absent_from_a_count_platform_has_the_median_depth():
    counts, *_ = counts_study(5)
    tables = {
        "a": pd.DataFrame(counts[:200]),
        "b": pd.DataFrame(counts[200:, 1:], columns=range(1, 120)),
    }
    fit = lmf.ev_bidifac(lmf.LinkedMatrices.vertical(tables))
    assert (
        fit.preparation.sizes[1, 0] == 1 == pytest.approx(np.median(fit.preparation.sizes[1, 1:]))
    )


def test_intensities_are_fitted_as_their_logs():
    logs = with_holes(RNG, 20 + LEVELS + low_rank(RNG, 200, 60, 2) + NOISE / 2, 0.1)
    raw, logged = lmf.impute(2**logs), lmf.impute(logs)
    np.testing.assert_allclose(
        raw.fit.signal().to_numpy(), logged.fit.signal().to_numpy(), atol=1e-6
    )
    for one, other in zip(
        (raw.values, *raw.interval(), *raw.draw(1)),
        (logged.values, *logged.interval(), *logged.draw(1)),
        strict=True,
    ):
        np.testing.assert_allclose(np.log2(one.to_numpy()), other.to_numpy(), atol=1e-4)
    assert lmf.holdout(2**logs, repeats=1).blocks["error"].max() < 0.3


def test_binary_values_have_a_logistic_likelihood():
    rng = np.random.default_rng(0)
    logits = 2 * low_rank(rng, 200, 200, 2) + rng.normal(-1, 1, (200, 1))
    truth = 1.0 * (rng.random(logits.shape) < expit(logits))
    holes = np.isnan(data := with_holes(rng, truth, 0.1))
    fit = lmf.ev_bidifac(data)
    assert (fit.families, ranks(fit)) == ({"all": "binary"}, {(("all",), ("all",)): 2})
    np.testing.assert_allclose(
        fit.fitted().to_numpy(), expit(fit.means.to_numpy() + fit.signal().to_numpy()), atol=1e-9
    )
    linear = lmf.ev_bidifac(data, family="gaussian").fitted().to_numpy().clip(0, 1)
    assert relative_error(fit.fitted(), expit(logits)) < 0.75 * relative_error(
        linear, expit(logits)
    )
    filled = lmf.impute(data, fit=fit)
    chances = filled.values.to_numpy()[holes]
    assert relative_error(chances, expit(logits)[holes]) < 0.2
    np.testing.assert_allclose(filled.sd.to_numpy()[holes] ** 2, chances * (1 - chances))
    assert set(np.unique(filled.draw(1)[0].to_numpy())) == {0, 1}
    assert relative_error(fit.transform(data), fit.scores) < 0.1
    assert (
        relative_error(filled.transform(data[:, :30]).values, filled.values.to_numpy()[:, :30])
        < 0.05
    )


def test_a_few_mutations_share_the_axis_of_a_large_platform():
    rng = np.random.default_rng(0)
    axis = rng.normal(size=200)
    drugs = 5 * np.outer(rng.normal(size=300), axis) + rng.normal(size=(300, 200))
    chances = expit(np.outer(3.0 * (np.arange(60) < 2), axis) - 1)
    fit = lmf.ev_bidifac(lmf.LinkedMatrices.vertical([drugs, rng.random(chances.shape) < chances]))
    assert ranks(fit) == {((0, 1), ("all",)): 1}


def test_the_most_variable_features_are_kept_after_the_transform():
    counts, *_ = counts_study(5)
    counts[:30] = np.round(counts[:30] * np.random.default_rng(0).lognormal(0, 3, (30, 120)))
    data = lmf.LinkedMatrices.vertical({"rna": counts, "other": NOISE.repeat(2, axis=1)})
    fit = lmf.ev_bidifac(data, variable={"rna": 30})
    assert list(fit.data["rna", "all"].index) == list(range(30))
    assert lmf.impute(data, fit=fit).values.shape == (230, 120)
    np.testing.assert_array_equal(fit.preparation.sizes, lmf.ev_bidifac(data).preparation.sizes)


@given(st.integers(0, 999), st.sampled_from(["counts", "intensity"]), st.floats(0, 0.9))
def test_the_way_back_undoes_the_way_in(seed, name, holes):
    rng = np.random.default_rng(seed)
    values = with_holes(
        rng, rng.poisson(rng.lognormal(1, 2, (15, 1)), (15, 4)).astype(float), holes
    )
    family = Family.of(name, values)
    sizes = family.sizes(values)
    assert (sizes > 0).all()
    np.testing.assert_allclose(
        family.to_input_scale(family.to_model_scale(values, sizes), sizes), values, atol=1e-8
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "counts"}, "zero or more, but feature 0 of sample"),
        ({"family": {"all": "binary"}}, "0 or 1, but feature 0 of sample 0"),
        ({"family": {"rna": "counts"}}, "no row set 'rna'"),
        ({"family": "poisson"}, "family must be one of"),
        ({"variable": 0}, "variable must be"),
    ],
)
def test_a_wrong_family_is_named(options, message):
    with pytest.raises(lmf.InputError, match=message):
        lmf.ev_bidifac(NOISE, **options)


@pytest.mark.parametrize(("level", "dispersion"), [(4, 0), (1, 0.1), (-1, 0.1), (8, 0.02)])
def test_depth_alone_makes_no_component(level, dispersion):
    rng = np.random.default_rng(0)
    expected = np.exp(rng.normal(level, 1.2, (600, 1)) + rng.normal(0, 0.6, 80))
    counts = rng.poisson(expected * np.exp(rng.normal(0, dispersion**0.5, expected.shape))).astype(
        float
    )
    counts[0, 0] += 0.5  # as in estimated counts
    counts[:, 1] = 0
    fit = lmf.ev_bidifac(counts)
    assert (fit.families, fit.modules) == ({"all": "counts"}, [])
    assert "no counts at all in 1 sample" in repr(fit)


def test_intervals_allow_for_the_unknown_depth_of_an_absent_sample():
    counts, _, signal, depth = counts_study(5)
    absent = np.argsort(np.argsort(depth)) % 3 == 1  # as varied in depth as the others
    given = np.where(absent, np.nan, counts)
    filled = lmf.impute(
        lmf.LinkedMatrices.vertical([given, signal + 0.1 * NOISE.repeat(2, 0).repeat(2, 1)])
    )
    low, high = (end.block(0, 0) for end in filled.interval(0.9))
    assert np.mean(((low <= counts) & (counts <= high))[:, absent]) == pytest.approx(0.9, abs=0.06)
