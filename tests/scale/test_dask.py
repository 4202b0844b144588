import logging
import os
import signal

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import linkedmf as lmf
from linkedmf.linalg.storage import chunked
from tests.support import every_setting, ranks, relative_error, without_notes

pytestmark = without_notes


@pytest.fixture(autouse=True)
def small_regions(monkeypatch):
    monkeypatch.setattr(chunked, "CELLS", 20_000)


@every_setting
@pytest.mark.parametrize(
    "sizes", [([500, 300], [50, 40]), ([50, 40], [500, 300])], ids=["tall", "wide"]
)
def test_dask_blocks_give_the_result_in_memory(sizes, settings):
    blocks = [
        list(row)
        for row in lmf.simulate(
            *sizes, rank=1, missing=0.1 * (settings != {"noise": "block"})
        ).data.blocks
    ]
    blocks[1][1] = None
    lazy = [[None if b is None else da.from_array(b, (170, 170)) for b in row] for row in blocks]
    lazy[0][1] = blocks[0][1]
    found, expected = (
        lmf.ev_bidifac(lmf.LinkedMatrices(each), **settings) for each in (lazy, blocks)
    )
    assert ranks(found) == ranks(expected) != {}
    assert relative_error(found.fitted(), expected.fitted()) < 1e-4
    np.testing.assert_allclose(found.variance_explained, expected.variance_explained, atol=1e-5)


def test_zarr_to_zarr_on_a_cluster_that_loses_a_worker(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("linkedmf.imputation.impute.MOST_HELD_OUT", 0)
    data = lmf.simulate([900, 600], 80, rank=1, missing=0.1).data
    expected = lmf.impute(data, method="ev_bidifac")
    lmf.write_zarr(data, tmp_path / "given.zarr")
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        doomed = [*client.run(os.getpid).values()][:1]

        def kill(record):
            if doomed and "cycle 3," in record.getMessage():
                os.kill(doomed.pop(), signal.SIGKILL)
            return True

        caplog.set_level(logging.INFO, "linkedmf")
        monkeypatch.setattr(caplog.handler, "filters", [kill])
        filled = lmf.impute(lmf.read_zarr(tmp_path / "given.zarr"), method="ev_bidifac")
        for name in ("values", "sd"):
            lmf.write_zarr(getattr(filled, name), tmp_path / f"{name}.zarr")
        assert not doomed
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > 100
    for name in ("values", "sd"):
        assert (
            relative_error(lmf.read_zarr(tmp_path / f"{name}.zarr"), getattr(expected, name)) < 1e-4
        )
