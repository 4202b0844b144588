"""Planted structure comes back, and nothing else does."""

import numpy as np
import pytest

import linkedmf as lmf
from benchmarks.measure import blocks_of, split
from tests.support import every_setting, low_rank, ranks, relative_error, with_holes, without_notes

HOLES = [{}, {"missing": 0.4}, {"missing": 0.05, "missing_rows": 0.05, "missing_columns": 0.05}]


@without_notes
@pytest.mark.parametrize("holes", HOLES, ids=str)
@pytest.mark.parametrize(
    "sizes", [([500, 300], [80, 60]), ([80, 60], [500, 300]), ([300, 200, 250], [90, 70])], ids=str
)
def test_planted_modules_are_recovered(sizes, holes):
    study = lmf.simulate(*sizes, rank=1, strength=(3, 6), noise_spread=0.4, seed=1, **holes)
    fit = lmf.ev_bidifac(study.data)
    assert fit.converged
    assert ranks(fit) == ranks(study.truth)
    for k in range(len(fit.modules)):
        assert relative_error(fit.signal(k), study.truth.signal(k)) < 0.6
    assert np.median(fit.noise_sd / study.truth.noise_sd) == pytest.approx(1, abs=0.03)


@without_notes
@every_setting
@pytest.mark.parametrize("sizes", [([3000, 200], [40, 7]), ([30, 20], [900, 400])], ids=str)
@pytest.mark.parametrize("holes", ["none", "entries", "columns", "a sparse column", "a block"])
def test_pure_noise_has_rank_zero(sizes, holes, settings):
    rng = np.random.default_rng(2)
    noise = rng.standard_normal((sum(sizes[0]), sum(sizes[1])))
    hidden = {
        "none": np.s_[:0],
        "entries": rng.random(noise.shape) < 0.5,
        "columns": np.s_[:, [0, 1, -1]],
        "a sparse column": np.s_[rng.random(len(noise)) < 0.9, 0],
        "a block": np.s_[sizes[0][0] :, sizes[1][0] :],
    }
    noise[hidden[holes]] = np.nan
    assert lmf.ev_bidifac(split(noise, *sizes), **settings).modules == []


@every_setting
@pytest.mark.parametrize("seed", range(3))
def test_a_missing_block_gives_no_false_sharing(seed, settings):
    planted = [([0, 1], 0), (0, [0, 1]), (0, 0), (0, 1), (1, 0)]
    study = lmf.simulate([300, 200], [70, 50], modules=planted, strength=(3, 6), seed=seed)
    blocks = blocks_of(study.data)
    blocks[1][1] = None
    fit = lmf.ev_bidifac(lmf.LinkedMatrices(blocks), **settings)
    assert ranks(fit) == ranks(study.truth)
    assert not fit.signal()[1, 1].to_numpy().any()


@without_notes
@pytest.mark.parametrize("size", [6, 10])
def test_a_tiny_independent_cohort_is_not_linked_across_a_missing_block(size):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        first = low_rank(rng, 600, 80, 5) + rng.standard_normal((600, 80))
        second = low_rank(rng, 400, size, 3) + rng.standard_normal((400, size))
        fit = lmf.ev_bidifac([[first[:400], second], [first[400:], None]])
        # Six samples may be too few to show that the weakest component is theirs alone.
        found = ranks(fit)
        assert found.pop(((0,), (0, 1)), 0) <= (size == 6)
        assert list(found) == [((0, 1), (0,)), ((0,), (1,))]


@pytest.mark.parametrize("sizes", [([300, 200], [60, 40]), ([150, 150], [100, 900])], ids=str)
def test_a_global_module_predicts_a_missing_block(sizes):
    study = lmf.simulate(*sizes, modules=[([0, 1], [0, 1])], rank=1, strength=8)
    blocks = blocks_of(study.data)
    blocks[1][1] = None
    fit = lmf.ev_bidifac(lmf.LinkedMatrices(blocks))
    assert ranks(fit) == {((0, 1), (0, 1)): 1}
    assert relative_error(fit.signal()[1, 1], study.truth.signal()[1, 1]) < 0.4


@pytest.mark.parametrize("shape", [(1000, 100), (100, 1000), (200, 200)])
def test_features_of_unequal_noise_add_no_rank(shape):
    rng = np.random.default_rng(0)
    signal = 0.6 * low_rank(rng, *shape, 10)
    data = signal + rng.standard_normal(shape) * np.exp(0.5 * rng.standard_normal((shape[0], 1)))
    by_feature, by_block = (lmf.ev_bidifac(data, noise=kind) for kind in ("feature", "block"))
    assert by_feature.modules[0].rank == 10 < by_block.modules[0].rank
    assert relative_error(by_feature.signal(), signal) < relative_error(by_block.signal(), signal)


@pytest.mark.parametrize("strengths", [(1, 1), (3, 1), (1, 3), (2, 0.5)])
@pytest.mark.parametrize("rows", [(5000, 50), (400, 400)], ids=str)
def test_no_row_set_drowns_its_partner(rows, strengths):
    rng = np.random.default_rng(0)
    shared = low_rank(rng, sum(rows), 100, 2) * np.repeat(strengths, rows)[:, None]
    signal = shared + np.vstack([low_rank(rng, size, 100, 1) for size in rows])
    fit = lmf.ev_bidifac(split(signal + rng.standard_normal(signal.shape), rows, [100]))
    assert ranks(fit) == {((0, 1), (0,)): 2, ((0,), (0,)): 1, ((1,), (0,)): 1}
    assert relative_error(fit.signal()[1, 0], signal[rows[0] :]) < 0.3


def test_a_small_partner_predicts_samples_that_lack_the_large_row_set():
    rng = np.random.default_rng(0)
    signal = low_rank(rng, 5050, 100, 2)
    data = signal + rng.standard_normal(signal.shape)
    data[:5000, :10] = np.nan
    fit = lmf.ev_bidifac(split(data, [5000, 50], [100]))
    assert ranks(fit) == {((0, 1), (0,)): 2}
    assert relative_error(fit.signal().to_numpy()[:5000, :10], signal[:5000, :10]) < 0.3


def test_a_sample_with_no_observation_in_a_module_scores_zero_there():
    study = lmf.simulate([200, 200], 60, strength=5)
    (first,), (second,) = blocks_of(study.data)
    second[:, :5] = np.nan
    shared, _, own = lmf.ev_bidifac(lmf.LinkedMatrices.vertical([first, second])).modules
    assert not own.scores.iloc[:5].to_numpy().any()
    assert shared.scores.iloc[:5].to_numpy().all()


@every_setting
@pytest.mark.parametrize("missing", [0, 0.2])
def test_exactly_low_rank_data_is_reproduced(missing, settings):
    rng = np.random.default_rng(0)
    signal = low_rank(rng, 200, 50, 3)
    fit = lmf.ev_bidifac(with_holes(rng, signal, missing), **settings)
    assert fit.modules[0].rank == 3
    assert relative_error(fit.fitted(), signal) < 1e-4


def test_a_rank_past_half_the_samples_is_found():
    rng = np.random.default_rng(0)
    data = low_rank(rng, 1000, 60, 40) + rng.standard_normal((1000, 60))
    assert lmf.ev_bidifac(data).modules[0].rank == 40


def test_noise_does_not_collapse_in_a_row_set_of_few_features():
    study = lmf.simulate(
        [95, 6, 17], [2762, 490], rank=1, strength=(3, 8), noise_spread=0.5, seed=76
    )
    assert (lmf.ev_bidifac(study.data).noise_sd / study.truth.noise_sd).min(axis=None) > 0.2


@without_notes
@pytest.mark.parametrize("unit", [1, 1000])
@pytest.mark.parametrize("values", [1, 2])
def test_a_feature_with_few_values_gets_the_noise_of_its_row_set(values, unit):
    rng = np.random.default_rng(0)
    data = unit * (0.5 * low_rank(rng, 300, 40, 2) + rng.standard_normal((300, 40)))
    data[:30, values:] = np.nan
    noise = lmf.ev_bidifac(data).noise_sd.to_numpy()[:30] / unit
    assert 0.4 < noise.min() <= noise.max() < 2.5


def test_stopping_early_is_reported():
    with pytest.warns(lmf.ConvergenceWarning, match="had not settled after 2 cycles"):
        fit = lmf.ev_bidifac(lmf.simulate().data, max_cycles=2)
    assert not fit.converged
    assert "NOT converged" in repr(fit)
