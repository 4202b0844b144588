import numpy as np
import pytest

import linkedmf as lmf
from benchmarks.planted import pan_cancer, recovery
from linkedmf.evb.rotation import sparsest
from tests.evb import dense
from tests.support import PUBLISHED, ranks, relative_error, without_notes

pytestmark = without_notes


@pytest.mark.parametrize(
    "holes",
    [{}, {"missing": 0.2, "noise_spread": 0.4}, {"absent": 0.15, "missing_columns": 0.05}],
    ids=str,
)
def test_planted_supports_are_found_among_many_cohorts(holes):
    data, planted = pan_cancer(1, cohorts=12, modules=16, scale=0.35, **holes)
    right, right_ranks, spurious = recovery(lmf.ev_bidifac(data), planted)
    assert min(right, right_ranks) >= len(planted) - 1 >= 14
    assert spurious <= 1


@pytest.mark.parametrize(
    "settings", [{}, {"noise": "block"}, {"center": False}, PUBLISHED], ids=str
)
@pytest.mark.parametrize("seed", range(3))
def test_any_pattern_of_modules_on_a_small_grid_is_found(seed, settings):
    rank = np.random.default_rng(seed).choice(3, 21, p=[0.6, 0.25, 0.15])
    study = lmf.simulate(
        [300, 200, 250], [90, 70], modules="all", rank=rank, missing=0.1, seed=seed
    )
    found = lmf.ev_bidifac(study.data, **settings)
    told = lmf.ev_bidifac(study.data, modules=list(ranks(study.truth)), **settings)
    assert ranks(found) == ranks(told) == ranks(study.truth)
    assert relative_error(found.signal(), told.signal()) < 0.02


def test_listed_modules_are_the_only_ones_and_hold_what_fits_in_them():
    everything, first_rows, last_block = ((0, 1), (0, 1)), ((0,), (0, 1)), ((1,), (1,))
    planted = [everything, first_rows, last_block]
    study = lmf.simulate([300, 200], [70, 50], modules=planted, rank=[2, 1, 1], strength=(4, 6))
    assert ranks(lmf.ev_bidifac(study.data, modules=[everything])) == {everything: 4}
    found = lmf.ev_bidifac(study.data, modules=[everything, last_block, ((0,), (0,))])
    assert ranks(found) == {everything: 3, last_block: 1}
    assert relative_error(found.signal(), study.truth.signal()) < 0.3
    found = lmf.ev_bidifac(study.data, modules=[first_rows])
    assert ranks(found) == {first_rows: 3}
    assert not found.signal().to_numpy()[300:].any()


def test_pure_noise_has_no_module():
    assert not lmf.ev_bidifac(lmf.simulate([80] * 3, [30] * 9, rank=0, missing=0.1).data).modules


def test_a_module_under_the_whole_grids_threshold_is_found_in_its_block():
    widths = [40] + [200] * 7
    study = lmf.simulate([600, 60], widths, modules=[(1, 0)], rank=1, strength=2.5)
    whole = study.data.to_numpy() / np.repeat(study.truth.noise_sd.to_numpy(), widths, axis=1)
    assert np.linalg.norm(whole, 2) ** 2 < dense.threshold(*whole.shape)
    assert ranks(lmf.ev_bidifac(study.data)) == ranks(study.truth)


def test_two_modules_are_not_merged_through_a_missing_block():
    study = lmf.simulate(
        [200, 200], [80, 80, 80], modules=[(0, 0), (1, [1, 2])], rank=1, strength=6
    )
    blocks = [list(row) for row in study.data.blocks]
    blocks[1][0] = None
    fit = lmf.ev_bidifac(lmf.LinkedMatrices(blocks), modules="search")
    assert ranks(fit) == ranks(study.truth)
    assert not fit.signal()[1, 0].any(axis=None)


def test_the_rotation_undoes_a_mix():
    rng = np.random.default_rng(0)
    mix = np.eye(4) + 0.3 * rng.normal(size=(4, 4))
    moments = [rng.lognormal(0, 2, (sets, 4, 1)) * np.eye(4) for sets in (3, 5)]
    back = np.linalg.inv(mix)
    found = sparsest(
        [back.T @ moments[0] @ back, mix @ moments[1] @ mix.T],
        [np.full(3, 90.0), np.full(5, 40.0)],
        np.ones((4, 4), bool),
        40,
        1e-3,
    )
    product = np.abs(found @ mix)
    assert np.sort(product / product.max(axis=1, keepdims=True))[:, -2].max() < 0.05
