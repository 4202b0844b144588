"""The same fits on the GPU and on that machine's processor, beside CuPy's thin SVD."""

from functools import partial

import cupy

import linkedmf as lmf
from benchmarks.measure import header, row, timed, wrong_ranks
from benchmarks.planted import cite_seq, pan_cancer
from benchmarks.recommend.ours import as_data
from benchmarks.recommend.tasks import simulated
from linkedmf import recommend as rec

GRIDS = [
    ([6000, 4000], [300, 200]),
    ([30_000, 20_000], [600, 400]),
    ([60_000, 40_000], [3000, 2000]),
]


def svd(matrix):
    cupy.linalg.svd(matrix, full_matrices=False)
    cupy.cuda.runtime.deviceSynchronize()


def main(grids=GRIDS):
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), "CuPy", cupy.__version__)
    warm_up = lmf.simulate(missing=0.1).data
    print(f"First call: {timed(partial(lmf.ev_bidifac, warm_up, device='cuda'), 1)[0]:.1f} s")
    header("Grid", "Missing", "CuPy SVD", "cuda", "cpu", "Speed-up", "Wrong ranks")
    for seed, sizes in enumerate(grids):
        study = lmf.simulate(*sizes, strength=(2, 10), missing=0.1, seed=seed)
        baseline, _ = timed(partial(svd, cupy.asarray(study.complete.to_numpy())))
        for missing, data in (("0%", study.complete), ("10%", study.data)):
            gpu, fit = timed(partial(lmf.ev_bidifac, data, device="cuda"))
            cpu, _ = timed(partial(lmf.ev_bidifac, data), 1)
            times = (f"{seconds:.2f} s" for seconds in (baseline, gpu, cpu))
            size = "{:,} × {:,}".format(*data.shape)
            row(size, missing, *times, f"{cpu / gpu:.1f} ×", wrong_ranks(fit, study.truth))
    header("Job", "cuda", "cpu", "Speed-up")
    for name, work in others().items():
        gpu, cpu = (
            timed(partial(work, device), 1 + (device == "cuda") * 2)[0]
            for device in ("cuda", "cpu")
        )
        row(name, f"{gpu:.2f} s", f"{cpu:.2f} s", f"{cpu / gpu:.1f} ×")


def others():
    """Return jobs by name, each a function of the device."""
    cohorts = pan_cancer(missing=0.1)[0]
    cells = lmf.LinkedMatrices.from_anndata(cite_seq(30_000)[0], row_sets="kind", col_sets="batch")
    clicks, ratings = (
        as_data(simulated(10**6, rated=rated, users=7000, items=4000), features=False)
        for rated in (False, True)
    )
    short, model = {"epochs": 1, "early_stopping": False, "batch_size": 4096}, rec.EVB().fit(clicks)
    return {
        "search, 29 cohorts": lambda device: lmf.ev_bidifac(cohorts, device=device),
        "sparse, 30,000 cells": lambda device: lmf.ev_bidifac(cells, device=device),
        "EVB, implicit": lambda device: rec.EVB(device=device).fit(clicks),
        "EVB, ratings": lambda device: rec.EVB(device=device).fit(ratings),
        "DirectAU, one epoch": lambda device: rec.DirectAU(device=device, **short).fit(clicks),
        "NCF, one epoch": lambda device: rec.NCF(device=device, **short).fit(clicks),
        "top 10 for all users": lambda device: model.recommend(device=device),
    }


if __name__ == "__main__":
    main()
