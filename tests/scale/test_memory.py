import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import linkedmf as lmf
from benchmarks.measure import blocks_of
from linkedmf.core import memory
from linkedmf.core.grid import linked
from linkedmf.core.grid import placement as operators
from linkedmf.imputation.holes import Kind, classify
from linkedmf.linalg.storage import chunked
from tests.support import ranks, relative_error, without_notes

pytestmark = without_notes


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_fit_peaks_under_three_times_the_data(dtype):
    given = lmf.simulate([30_000, 20_000], [600, 400], rank=1, missing=0.1)
    planted = ranks(given.truth)
    given = [[b.astype(dtype) for b in row] for row in given.data.blocks]
    size = sum(block.nbytes for row in given for block in row)
    tracemalloc.start()
    fit = lmf.ev_bidifac(lmf.LinkedMatrices(given))
    repr(fit), fit.signal(), fit.fitted()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size + peak < 3 * size
    assert ranks(fit) == planted


@pytest.mark.parametrize("strength", [3, 30, 3000])
@pytest.mark.parametrize(("level", "unit"), [(0, 1e-60), (1e6, 1e60)])
def test_single_precision_is_used_only_where_it_changes_nothing(strength, level, unit, monkeypatch):
    study = lmf.simulate([1500, 900], 200, modules=[([0, 1], "all"), (0, "all")], strength=strength)
    data = lmf.LinkedMatrices(
        [[unit * (level + block) for block in row] for row in blocks_of(study.data)]
    )
    expected = lmf.ev_bidifac(data, family="gaussian")
    monkeypatch.setattr(operators, "SINGLE_CELLS", 0)
    found = lmf.ev_bidifac(data, family="gaussian")
    assert ranks(found) == ranks(expected) != {}
    assert np.std(found.signal().to_numpy() - expected.signal().to_numpy()) < 2e-3 * unit


def test_float32_stays_float32():
    values = lmf.simulate(200, 60, missing=0.1).data.to_numpy()
    filled = lmf.impute(values.astype(np.float32))
    for grid in (
        filled.fit.data,
        filled.fit.signal(),
        filled.fit.fitted(),
        filled.values,
        filled.sd,
    ):
        assert grid.to_numpy().dtype == np.float32
    assert relative_error(filled.values, lmf.impute(values).values) < 1e-4


def test_a_large_grids_results_are_computed_block_by_block(monkeypatch, tmp_path):
    study = lmf.simulate(
        [300, 200], [120, 90], missing=0.1, missing_columns=0.1, missing_rows=0.1, noise_spread=0.3
    )
    fit, truth = lmf.ev_bidifac(study.data), study.complete.to_numpy()
    signal, expected = fit.signal(), lmf.impute(study.data, fit=fit, method="ev_bidifac")
    monkeypatch.setattr(linked, "MOST_HELD", 0)
    monkeypatch.setattr(chunked, "CELLS", 5000)
    monkeypatch.setattr("linkedmf.imputation.impute.MOST_HELD_OUT", 0)
    assert "on demand" in repr(fit.signal())
    lmf.write_zarr(fit.signal(), tmp_path / "signal.zarr")
    pd.testing.assert_frame_equal(
        lmf.read_zarr(tmp_path / "signal.zarr").to_frame(), signal.to_frame()
    )

    filled = lmf.impute(study.data, fit=fit, method="ev_bidifac")
    holes = expected.was_missing.to_numpy()
    assert "on demand" in repr(filled.values)
    np.testing.assert_array_equal(filled.was_missing.to_numpy(), holes)
    np.testing.assert_array_equal(filled.values.to_numpy()[~holes], truth[~holes])
    assert relative_error(filled.values, expected.values) < 1e-5
    low, high = (end.to_numpy() for end in filled.interval(0.9))
    kinds = classify(~holes, study.data.axes)
    for kind in (Kind.ENTRY, Kind.COLUMN, Kind.ROW):
        assert 0.86 < np.mean(((low <= truth) & (truth <= high))[kinds == kind]) < 0.95


def test_work_that_cannot_fit_is_refused_with_its_size_and_a_way_out(monkeypatch):
    data = lmf.LinkedMatrices(da.ones((5000, 4000), chunks=(500, 4000)))
    monkeypatch.setattr(memory, "available", lambda: 10**8)
    for work, message in (
        (lmf.impute, r"1\.6 GB.*0\.1 GB is free.*method='ev_bidifac'"),
        (lmf.LinkedMatrices.to_numpy, r"5,000 × 4,000.*0\.2 GB.*write_zarr"),
        (lmf.holdout, r"6\.9 GB.*variable="),
        (lambda _: lmf.LinkedMatrices(np.broadcast_to(1.0, data.shape)), "0.2 GB.*Dask"),
    ):
        with pytest.raises(lmf.InputError, match=message):
            work(data)
    assert data.select(features=[7, 3], samples=range(5)).to_numpy().shape == (2, 5)


def test_a_store_is_replaced_only_on_request_and_only_if_it_is_one(tmp_path):
    data = lmf.LinkedMatrices([[np.eye(3), np.ones((3, 2))], [np.ones((2, 3)), None]])
    lmf.write_zarr(data, path := tmp_path / "grid.zarr")
    (tmp_path / "notes").mkdir()
    for target, overwrite in ((path, False), (tmp_path / "notes", True)):
        with pytest.raises(lmf.InputError, match=r"exists|not a zarr store"):
            lmf.write_zarr(data, target, overwrite=overwrite)
    lmf.write_zarr(lmf.read_zarr(path), path, overwrite=True)
    assert lmf.read_zarr(path).to_frame().equals(data.to_frame())
    assert sorted(own.name for own in tmp_path.iterdir()) == ["grid.zarr", "notes"]
