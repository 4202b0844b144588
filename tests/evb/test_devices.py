"""One solver serves NumPy, the strict array API and CuPy."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import linkedmf as lmf
from benchmarks.measure import blocks_of
from benchmarks.planted import cite_seq
from linkedmf.core.grid import placement as operators
from linkedmf.core.inputs import tables
from linkedmf.evb import fit as entry
from linkedmf.linalg.blocks import dense as blocks
from linkedmf.linalg.blocks import streamed as streamed_block
from tests.support import every_setting, ranks, relative_error, without_notes


def study(case):
    sizes = ([40, 30], [150, 100]) if case == "wide" else ([200, 150], [40, 30])
    holes = (
        {}
        if case == "complete"
        else {"missing": 0.1, "missing_columns": 0.05, "missing_rows": 0.05}
    )
    grid = blocks_of(lmf.simulate(*sizes, rank=0 if case == "noise" else 1, **holes).data)
    if case == "unbalanced":  # a shared component that must be regrouped, and a missing block
        scores = np.random.default_rng(0).standard_normal(40)
        grid[0][0] += 4 * np.outer(np.cos(np.arange(200)), scores)
        grid[1][0] += np.outer(np.cos(np.arange(150)), scores)
        grid[1][1] = None
    return lmf.LinkedMatrices(grid)


@without_notes
@every_setting
@pytest.mark.parametrize("case", ["complete", "tall", "wide", "unbalanced", "noise"])
@pytest.mark.parametrize("library", ["strict", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_other_array_libraries_give_the_cpu_result(library, case, settings, monkeypatch):
    data = study(case)
    expected = lmf.ev_bidifac(data, **settings)
    monkeypatch.setattr(blocks, "DEVICE_CELLS", 3000)  # so that blocks have several pieces
    if library == "strict":
        strict = pytest.importorskip("array_api_strict")
        monkeypatch.setattr(entry, "device_namespace", lambda device: strict)
    found = lmf.ev_bidifac(data, device="cuda", **settings)
    assert bool(expected.modules) == (case != "noise")
    assert ranks(found) == ranks(expected)
    np.testing.assert_allclose(found.fitted().to_numpy(), expected.fitted().to_numpy(), atol=1e-7)
    np.testing.assert_allclose(found.noise_sd, expected.noise_sd, rtol=1e-7)


@without_notes
@pytest.mark.parametrize("case", ["dense", "sparse", "single"])
@pytest.mark.parametrize("library", ["strict", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_the_routes_for_large_grids_give_the_cpu_result(library, case, monkeypatch):
    monkeypatch.setattr(streamed_block, "FEW_CELLS", 0)
    monkeypatch.setattr(operators, "SINGLE_CELLS", 0 if case == "single" else np.inf)
    data = cite_seq(600, 500, 30, 2, density=0.2)[0] if case == "sparse" else study("unbalanced")
    expected = lmf.ev_bidifac(data)
    if library == "strict":
        strict = pytest.importorskip("array_api_strict")
        monkeypatch.setattr(entry, "device_namespace", lambda device: strict)
    found = lmf.ev_bidifac(data, device="cuda")
    assert ranks(found) == ranks(expected) != {}
    assert relative_error(found.signal(), expected.signal()) < 1e-3


@without_notes
@pytest.mark.parametrize("library", ["strict", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_an_array_on_the_device_stays_there(library, monkeypatch):
    xp = pytest.importorskip("array_api_strict" if library == "strict" else "cupy")
    if library == "strict":
        monkeypatch.setattr(entry, "device_namespace", lambda device: xp)
        monkeypatch.setattr(
            tables, "is_cupy_array", lambda given: not isinstance(given, np.ndarray)
        )
    matrix = study("tall").to_numpy()
    data = lmf.LinkedMatrices(xp.asarray(matrix))
    assert type(data.blocks[0][0].whole()) is type(xp.asarray(matrix))
    found, expected = lmf.ev_bidifac(data, device="cuda"), lmf.ev_bidifac(matrix)
    assert relative_error(found.signal(), expected.signal()) < 1e-7
    np.testing.assert_allclose(found.variance_explained, expected.variance_explained)


@pytest.mark.cuda
def test_cupy_arrays_are_accepted_and_the_work_is_on_the_gpu():
    import cupy

    matrix = lmf.simulate(5000, 200, missing=0.1).data.to_numpy()
    assert np.array_equal(
        lmf.LinkedMatrices(cupy.asarray(matrix)).to_numpy(), matrix, equal_nan=True
    )
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    filled = lmf.impute(matrix, method="ev_bidifac", device="cuda")
    assert pool.total_bytes() > matrix.nbytes
    assert relative_error(filled.values, lmf.impute(matrix, method="ev_bidifac").values) < 1e-8


def test_without_cupy_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(lmf.DeviceError, match="'gpu' extra"):
        lmf.ev_bidifac(np.eye(3), device="cuda")


def test_without_a_gpu_the_error_says_so(monkeypatch):
    def count():
        raise RuntimeError("cudaErrorNoDevice")

    runtime = SimpleNamespace(getDeviceCount=count)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=SimpleNamespace(runtime=runtime)))
    with pytest.raises(lmf.DeviceError, match=r"no usable GPU \(cudaErrorNoDevice"):
        lmf.ev_bidifac(np.eye(3), device="cuda")
