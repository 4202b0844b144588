"""`noise="block", center=False` is the published model."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import linkedmf as lmf
from benchmarks.measure import blocks_of, split
from linkedmf.evb.published import grid, noise
from linkedmf.linalg.blocks import streamed
from tests.evb import dense
from tests.support import PUBLISHED, low_rank, ranks, relative_error, with_holes, without_notes


@pytest.mark.parametrize("case", ["single", "vertical", "bidimensional"])
def test_it_reproduces_the_r_scripts(case):
    with np.load(Path(__file__).parent / "reference" / f"{case}.npz") as file:
        known = dict(file)
    data = split(known["x"], known["row_sizes"], known["col_sizes"])
    fit = lmf.ev_bidifac(data, modules=(known["R"], known["C"]), **PUBLISHED)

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


every_caller = pytest.mark.parametrize(
    "method",
    [
        lambda data: lmf.ev_bidifac(data, modules="bidifac", **PUBLISHED),
        lambda data: lmf.bidifac(data, modules="bidifac"),
        lmf.low_rank,
        lambda data: lmf.low_rank(data, center="global"),
    ],
    ids=["published", "bidifac", "low_rank", "low_rank, global"],
)
HEIGHTS, WIDTHS = [200, 150], [40, 30]


def values_of(missing):
    study = lmf.simulate(HEIGHTS, WIDTHS, rank=1, strength=(2, 4), missing=missing)
    return study.data.to_numpy()


@every_caller
@pytest.mark.parametrize("missing", [0, 0.2])
def test_the_training_samples_transform_to_their_scores(method, missing):
    values = values_of(missing)
    model = method(split(values, HEIGHTS, WIDTHS)).solution.model
    scores = model.scores(values[:, :40], 0)
    assert scores
    for support, found in scores.items():
        assert relative_error(found, model.modules[support][1][:, :40]) < 0.01


@every_caller
@pytest.mark.parametrize("missing", [0, 0.2])
def test_units_and_order_do_not_matter(method, missing):
    values, rng = values_of(missing), np.random.default_rng(0)
    rows, columns = (
        np.r_[a + rng.permutation(b), rng.permutation(a)] for a, b in (HEIGHTS, WIDTHS)
    )
    units = np.repeat([1e-9, 1e6], HEIGHTS)[:, None]
    expected = method(split(values, HEIGHTS, WIDTHS)).signal().to_numpy()
    shuffled = split((units * values)[np.ix_(rows, columns)], HEIGHTS[::-1], WIDTHS[::-1])
    found = method(shuffled).signal().to_numpy() / units[rows]
    assert relative_error(found, expected[np.ix_(rows, columns)]) < 0.005


@without_notes
@every_caller
def test_constant_and_empty_lines_get_no_loadings_or_scores(method):
    values = values_of(0)
    values[0], values[1], values[:, 2] = 7, np.nan, np.nan
    model = method(split(values, HEIGHTS, WIDTHS)).solution.model
    assert model.modules
    for left, right in model.modules.values():
        assert not left[:, :2].any()
        assert not right[:, 2].any()
    np.testing.assert_allclose(model.means[0][:, 0], 7)


@every_caller
@pytest.mark.parametrize("missing", [0, 0.3])
def test_exactly_low_rank_data_is_recovered(method, missing):
    rng = np.random.default_rng(0)
    signal = low_rank(rng, 120, 70, 3)
    fit = method(with_holes(rng, signal, missing))
    assert [module.rank for module in fit.modules] == [3]
    assert relative_error(fit.fitted(), signal) < 1e-4


@every_caller
@pytest.mark.parametrize("storage", ["sparse", "dask"])
def test_other_kinds_of_block_give_the_dense_result(method, storage, monkeypatch):
    monkeypatch.setattr(streamed, "FEW_CELLS", 0)
    values = values_of(0)
    values *= np.abs(values) > np.quantile(np.abs(values), 0.7)
    if storage == "dask":
        stored = pytest.importorskip("dask.array").from_array(values, chunks=(200, 70))
    else:
        stored = scipy.sparse.csr_array(values)
    assert relative_error(method(stored).signal(), method(values).signal()) < 1e-6


def test_a_block_too_large_for_its_spectrum_gets_the_same_noise_from_its_residual(monkeypatch):
    values = values_of(0)
    expected = lmf.ev_bidifac(values, **PUBLISHED)
    monkeypatch.setattr(noise, "MOST_SPECTRUM", 0)
    monkeypatch.setattr(grid, "MOST_COMPRESSED", 0)
    found = lmf.ev_bidifac(values, **PUBLISHED)
    np.testing.assert_allclose(found.noise_sd, expected.noise_sd, rtol=0.01)
    assert relative_error(found.signal(), expected.signal()) < 0.01


@pytest.mark.parametrize("missing", [0, 0.2])
def test_the_limits_on_rank_and_cycles_hold(missing):
    data = split(values_of(missing), HEIGHTS, WIDTHS)

    def fit(**limits):
        solution = lmf.ev_bidifac(data, modules="bidifac", **PUBLISHED, **limits).solution
        return sum(len(left) for left, _ in solution.model.modules.values()), solution.convergence

    (rank, end), (capped, capped_end) = fit(), fit(max_rank=4)
    assert (rank, capped) == (9, 4)
    assert end.converged
    assert capped_end.converged
    assert fit(tol=0.5)[1].cycles < end.cycles
    with pytest.warns(lmf.ConvergenceWarning):
        stopped = fit(max_cycles=3)[1]
    assert (stopped.converged, stopped.cycles) == (False, 3)


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("tall", [True, False])
def test_passes_give_what_gram_matrices_give(missing, tall, monkeypatch):
    values = values_of(missing)
    values[:200, :3] = values[-4:, 40:] = np.nan
    data = split(values, HEIGHTS, WIDTHS) if tall else split(values.T, WIDTHS, HEIGHTS)
    expected = lmf.bidifac(data, modules="bidifac")
    monkeypatch.setattr(grid, "MOST_RECOMPRESSED", 0)
    assert expected.modules
    assert relative_error(lmf.bidifac(data, modules="bidifac").signal(), expected.signal()) < 1e-6


@pytest.mark.parametrize("strength", [50, 1000, 30_000])
def test_strong_modules_with_holes_settle_with_no_extra_component(strength):
    study = lmf.simulate(HEIGHTS, WIDTHS, rank=2, strength=(strength, 2 * strength), missing=0.15)
    fit = lmf.ev_bidifac(study.data, modules="bidifac", **PUBLISHED)
    assert fit.solution.convergence.cycles < 250
    assert ranks(fit) == ranks(study.truth)


@without_notes
def test_a_sample_that_lacks_a_large_platform_is_predicted_from_a_small_one():
    study = lmf.simulate([2000, 100], 120, modules=[([0, 1], "all")], rank=5, missing_columns=0.15)
    holes, signal = np.isnan(study.data.to_numpy()), study.truth.signal().to_numpy()
    errors = lmf.low_rank(study.data).fitted().to_numpy() - study.truth.fitted().to_numpy()
    assert np.sum(errors[holes] ** 2) < 0.35 * np.sum(signal[holes] ** 2)


@every_caller
@pytest.mark.parametrize("lazy", [[0], [0, 1]])
def test_dask_blocks_with_holes_give_the_dense_result(method, lazy):
    array, blocks = pytest.importorskip("dask.array"), np.split(values_of(0.1), [40], axis=1)
    stored = [array.from_array(b, (200, 40)) if j in lazy else b for j, b in enumerate(blocks)]
    found, expected = (method(lmf.LinkedMatrices([row])) for row in (stored, blocks))
    assert expected.modules
    assert relative_error(found.signal(), expected.signal()) < 1e-6


def test_each_cycle_is_logged(caplog):
    with caplog.at_level("INFO", logger="linkedmf"):
        lmf.low_rank(values_of(0))
    assert sum("cycle 3," in message for message in caplog.messages) == 1
