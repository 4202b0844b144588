"""Studies at scale: `python -m benchmarks.large [search] [memory] [sparse] [dask]`."""

import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import linkedmf as lmf
from benchmarks.measure import header, peak_bytes, row, timed, wrong_ranks
from benchmarks.planted import cite_seq, pan_cancer, recovery
from linkedmf.core.inputs.tables import from_disk

HOLES = {"missing": 0.1, "noise_spread": 0.4, "missing_columns": 0.03, "absent": 0.1}
STUDIES = {
    "complete": {},
    "with holes": HOLES,
    "half missing": {"missing": 0.5},
    "very patchy": {"missing": 0.3, "missing_columns": 0.1, "missing_rows": 0.05, "absent": 0.2},
    **{
        f"{a:g} to {b:g} ×, with holes": HOLES | {"strength": (a, b)}
        for a, b in ((1.5, 2.5), (1.2, 1.5), (1, 1.2), (0.8, 1))
    },
}
MOFA_SECONDS = 100


def alone(work, *arguments, seconds=None):
    """Run in a new process, whose peak memory is its own."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply_async(work, arguments).get(seconds)


def search():
    data = pan_cancer(100)[0].to_numpy()
    svd, _ = timed(lambda: np.linalg.svd(data, full_matrices=False), 1)
    header(
        "Study",
        "Supports",
        "Exactly right",
        "With the right rank",
        "Spurious",
        "Time",
        f"/ SVD ({svd:.1f} s)",
    )
    for seed, (name, options) in enumerate(STUDIES.items(), 100):
        data, planted = pan_cancer(seed, **options)
        seconds, fit = timed(lambda data=data: lmf.ev_bidifac(data), 1)
        row(
            name,
            len(planted),
            *recovery(fit, planted),
            f"{seconds:.1f} s",
            f"{seconds / svd:.1f} ×",
        )


def dense_fit(folder, peer):
    """Return the seconds, and the peak that the data and the fit add to the process."""
    if peer:
        from benchmarks.mofa import mofa_fitted
    before = psutil.Process().memory_info().rss
    blocks = [[np.load(folder / f"{i}{j}.npy") for j in range(2)] for i in range(2)]
    fit = (lambda data: mofa_fitted(data, 20)) if peer else lmf.ev_bidifac
    seconds, _ = timed(lambda: fit(lmf.LinkedMatrices(blocks)), 1)
    return seconds, (peak_bytes() - before) / sum(b.nbytes for own in blocks for b in own)


def memory():
    header("Grid", "Type", "Data", "linkedmf", "Peak / data", "mofapy2", "Peak / data")
    peer_runs = True
    for height, width, types in (
        (5000, 500, "d"),
        (20_000, 500, "d"),
        (50_000, 1000, "df"),
        (200_000, 1000, "d"),
    ):
        sizes = ([size * 3 // 5, size * 2 // 5] for size in (height, width))
        data = lmf.simulate(*sizes, strength=(2, 10), missing=0.1, noise_spread=0.3).data
        for dtype in map(np.dtype, types):
            with tempfile.TemporaryDirectory() as folder:
                for i, j in np.ndindex(2, 2):
                    np.save(Path(folder, f"{i}{j}.npy"), data.block(i, j).astype(dtype))
                runs = [alone(dense_fit, Path(folder), False)]
                try:
                    runs += (
                        [alone(dense_fit, Path(folder), True, seconds=MOFA_SECONDS)]
                        if peer_runs
                        else []
                    )
                except multiprocessing.TimeoutError:
                    peer_runs = False
            cells = [
                cell for seconds, peak in runs for cell in (f"{seconds:.1f} s", f"{peak:.1f} ×")
            ]
            size = f"{height * width * dtype.itemsize / 1e6:,.0f} MB"
            row(f"{height:,} × {width:,}", dtype, size, *[*cells, f"over {MOFA_SECONDS} s", ""][:4])


def sparse_fit(path, components):
    import anndata
    import scanpy as sc

    adata, start = anndata.read_h5ad(path), time.perf_counter()
    if components:
        sc.pp.normalize_total(adata)
        sc.pp.log1p(adata)
        return timed(lambda: sc.pp.pca(adata, n_comps=components), 1)[0], peak_bytes()
    fit = lmf.ev_bidifac(lmf.LinkedMatrices.from_anndata(adata, row_sets="kind", col_sets="batch"))
    return time.perf_counter() - start, peak_bytes(), len(fit.components), len(fit.modules)


def sparse():
    header("Cells", "Modules", "Components", "linkedmf", "Peak", "scanpy's PCA", "Peak", "Ratio")
    for cells in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            cite_seq(cells, seed=1)[0].write_h5ad(path := Path(folder, "cells.h5ad"))
            *ours, components, modules = alone(sparse_fit, path, 0)
            theirs = alone(sparse_fit, path, components)
        shown = (
            cell
            for seconds, peak in (ours, theirs)
            for cell in (f"{seconds:.1f} s", f"{peak / 1e9:.1f} GB")
        )
        row(f"{cells:,}", modules, components, *shown, f"{ours[0] / theirs[0]:.1f} ×")


def chunks_read(dask_scheduler):
    return dask_scheduler.task_prefixes["array"].state_counts["memory"]


def dask():
    import zarr
    from distributed import Client, LocalCluster

    study = lmf.simulate([90_000, 60_000], [600, 400], strength=(2, 10), missing=0.1)
    seconds, expected = timed(lambda: lmf.impute(study.data, method="ev_bidifac"), 1)
    header(
        "Workers",
        "Fit",
        "Passes",
        "Sent",
        "Writing values and sd",
        "Wrong ranks",
        "Largest difference / sd",
    )
    row("in memory", f"{seconds:.0f} s", "", "", "", wrong_ranks(expected.fit, study.truth), "")
    with tempfile.TemporaryDirectory() as folder:
        lmf.write_zarr(study.data, given := Path(folder, "given.zarr"))
        chunks = sum(from_disk(own).npartitions for _, own in zarr.open_group(given).arrays())
        for workers in (1, 2):
            options = {"threads_per_worker": 1, "memory_limit": "500 MB", "dashboard_address": None}
            with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
                sent = psutil.net_io_counters().bytes_sent
                seconds, filled = timed(
                    lambda: lmf.impute(lmf.read_zarr(given), method="ev_bidifac"), 1
                )
                passes = client.run_on_scheduler(chunks_read) / chunks
                sent = psutil.net_io_counters().bytes_sent - sent
                start = time.perf_counter()
                for name in ("values", "sd"):
                    lmf.write_zarr(getattr(filled, name), Path(folder, name), overwrite=True)
                writing = time.perf_counter() - start
            found = lmf.read_zarr(Path(folder, "values")).block(1, 1)
            gap = np.abs(found - expected.values.block(1, 1)).max() / expected.sd.block(1, 1).max()
            cells = f"{seconds:.0f} s", f"{passes:.0f}", f"{sent / 1e9:.1f} GB", f"{writing:.0f} s"
            row(workers, *cells, wrong_ranks(filled.fit, study.truth), f"{gap:.0e}")


if __name__ == "__main__":
    for part in (search, memory, sparse, dask):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
