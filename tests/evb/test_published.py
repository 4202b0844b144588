"""`noise="block", center=False` is the published model."""

from pathlib import Path

import numpy as np
import pytest

import linkedmf as lmf
from benchmarks.measure import blocks_of, split
from tests.evb import dense
from tests.support import PUBLISHED, low_rank, ranks, relative_error


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize("case", ["single", "vertical", "bidimensional"])
def test_it_reproduces_the_r_scripts(case, seed):
    with np.load(Path(__file__).parent / "reference" / f"{case}.npz") as file:
        known = dict(file)
    data = split(known["x"], known["row_sizes"], known["col_sizes"])
    fit = lmf.ev_bidifac(data, modules=(known["R"], known["C"]), seed=seed, **PUBLISHED)

    sets = [
        tuple(tuple(np.flatnonzero(side)) for side in pair)
        for pair in zip(known["R"].T, known["C"].T, strict=True)
    ]
    assert [ranks(fit).get(module, 0) for module in sets] == known["ranks"].tolist()
    for k, module in enumerate(ranks(fit)):
        assert relative_error(fit.signal(k), known["modules"][sets.index(module)]) < 0.01
    variances = fit.noise_sd.groupby("row_set").first() ** 2
    np.testing.assert_allclose(variances, known["noise_variance"], rtol=1e-3)


@pytest.mark.parametrize("shape", [(300, 40), (40, 300), (70, 70)])
def test_one_matrix_gets_the_closed_form(shape):
    rng = np.random.default_rng(0)
    matrix = 5 * (0.5 * low_rank(rng, *shape, 6) + rng.standard_normal(shape))
    sd = np.sqrt(dense.noise(matrix))
    expected = sd * dense.shrink(matrix / sd, dense.evb)
    fit = lmf.ev_bidifac(matrix, **PUBLISHED)
    assert fit.modules[0].rank == np.linalg.matrix_rank(expected) == 6
    assert relative_error(fit.signal(), expected) < 1e-3


@pytest.mark.parametrize("seed", range(6))
def test_a_component_just_past_its_threshold_is_found_and_one_just_short_is_not(seed):
    m, n = 4000, 50
    u, d, vt = np.linalg.svd(
        np.random.default_rng(seed).standard_normal((m, n)), full_matrices=False
    )
    for factor, rank in ((1.015, 1), (0.99, 0)):
        d[0] = np.sqrt(factor * dense.threshold(m, n) * np.sum(d[1:] ** 2) / (m * n - m - n))
        matrix = (u * d) @ vt
        assert (d[0] ** 2 / dense.noise(matrix) > dense.threshold(m, n)) == rank
        assert len(lmf.ev_bidifac(matrix, **PUBLISHED).modules) == rank


@pytest.mark.parametrize(
    "sizes",
    [([90, 60], [40, 30]), ([30, 25], [80, 60]), ([70], [30, 20, 25]), ([50, 40, 30], [45])],
)
def test_grids_match_the_dense_algorithm(sizes):
    study = lmf.simulate(*sizes, rank=1, strength=(1.5, 4), seed=3)
    fit = lmf.ev_bidifac(study.data, modules="bidifac", **PUBLISHED)
    supports = [module.support for module in study.truth.modules]
    assert [module.support for module in fit.modules] == supports
    for k, expected in enumerate(dense.fit(blocks_of(study.data), supports)):
        assert relative_error(fit.signal(k), expected) < 0.01
