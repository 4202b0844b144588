import numpy as np
import pytest

import linkedmf as lmf
from benchmarks.planted import pan_cancer, recovery
from linkedmf.evb.rotation import sparsest
from tests.support import PUBLISHED, ranks, relative_error, without_notes

pytestmark = without_notes


@pytest.mark.parametrize(
    "holes",
    [{}, {"missing": 0.2, "noise_spread": 0.4}, {"absent": 0.15, "missing_columns": 0.05}],
    ids=str,
)
def test_auto_finds_planted_supports_among_many_cohorts(holes):
    data, planted = pan_cancer(1, cohorts=12, modules=16, scale=0.35, **holes)
    right, right_ranks, spurious = recovery(lmf.ev_bidifac(data), planted)
    assert min(right, right_ranks) >= len(planted) - 1 >= 14
    assert spurious <= 1


@pytest.mark.parametrize(
    "settings", [{}, {"noise": "block"}, {"center": False}, PUBLISHED], ids=str
)
@pytest.mark.parametrize("seed", range(3))
def test_on_a_small_grid_it_agrees_with_the_list_of_all(seed, settings):
    rank = np.random.default_rng(seed).choice(3, 21, p=[0.6, 0.25, 0.15])
    study = lmf.simulate(
        [300, 200, 250], [90, 70], modules="all", rank=rank, missing=0.1, seed=seed
    )
    found, listed = (lmf.ev_bidifac(study.data, modules=m, **settings) for m in ("search", "all"))
    assert ranks(found) == ranks(listed) == ranks(study.truth)
    assert relative_error(found.signal(), listed.signal()) < 0.02


def test_pure_noise_has_no_module():
    assert not lmf.ev_bidifac(lmf.simulate([80] * 3, [30] * 9, rank=0, missing=0.1).data).modules


def test_a_module_under_the_whole_grids_threshold_is_found_in_its_block():
    study = lmf.simulate([600, 60], [40] + [200] * 7, modules=[(1, 0)], rank=1, strength=2.5)
    assert not lmf.ev_bidifac(study.data, modules=[([0, 1], range(8))]).modules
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
