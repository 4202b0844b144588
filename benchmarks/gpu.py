"""The same fits on the GPU and on that machine's processor, beside CuPy's thin SVD."""

from functools import partial

import cupy

import linkedmf as lmf
from benchmarks.measure import header, row, timed, wrong_ranks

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


if __name__ == "__main__":
    main()
