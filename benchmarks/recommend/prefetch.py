"""What prefetching saves in an epoch of BPR and of LightFM's WARP, in CPU time on one thread.

    python -m benchmarks.recommend.prefetch

The same kernel is compiled with and without `linalg.kernels.prefetch`, and the two alternate.
"""

import time
from unittest import mock

import numba
import numpy as np
from scipy import sparse

from linkedmf import recommend as rec
from linkedmf.linalg.kernels import threads
from linkedmf.recommend.data.grids import from_grid
from linkedmf.recommend.scorer import with_biases
from linkedmf.recommend.training import pairwise
from linkedmf.recommend.training.adagrad import Adagrad

# Users, items and interactions. The vectors of the first fit in a processor's cache.
SIZES = (2_000, 1_000, 200_000), (100_000, 50_000, 1_000_000)
MODELS = {"bpr": rec.BPR(), "warp": rec.LightFM()}
REPEATS = 3


def epoch_seconds(kernel, schedule, loss):
    """Run one epoch with the model's default settings, always from the same start."""
    model, rng = MODELS[loss], np.random.default_rng(0)
    tables = [
        Adagrad.of(with_biases(side, 0.0, rng.normal(0, 0.1, (count, model.rank))), 1.0)
        for side, count in enumerate(schedule.catalog.pairs.shape)
    ]
    centers, rates = [np.zeros((1, model.rank + 2), np.float32)] * 2, [model.learning_rate] * 2
    with mock.patch.object(pairwise, "_cell", kernel), mock.patch.object(threads, "THREADS", 1):
        start = time.process_time()
        schedule.run(tables, centers, pairwise.LOSSES[loss], rates, model.penalty)
        return time.process_time() - start


def schedule_of(users, items, count):
    rng = np.random.default_rng(0)
    cells = sparse.random_array((users, items), density=count / users / items, rng=rng)
    catalog = from_grid(rec.interactions(cells > 0))[0]
    return pairwise.Schedule(catalog, catalog.pool, rng)


def main():
    without = numba.jit(**pairwise._cell.targetoptions)(pairwise._cell.py_func)
    epoch_seconds(pairwise._cell, schedule_of(50, 50, 500), "bpr")  # the first calls compile
    with mock.patch.object(pairwise, "prefetch", numba.njit(lambda table, row: None)):
        epoch_seconds(without, schedule_of(50, 50, 500), "bpr")
    print("| Users × items | Loss | Without (s) | With (s) | Saved |\n|" + " --- |" * 5)
    for size in SIZES:
        schedule = schedule_of(*size)
        for loss in MODELS:
            runs = [
                [epoch_seconds(kernel, schedule, loss) for kernel in (without, pairwise._cell)]
                for _ in range(REPEATS)
            ]
            slow, fast = np.min(runs, axis=0)
            shape = f"{size[0]:,} × {size[1]:,}"
            print(f"| {shape} | {loss} | {slow:.3f} | {fast:.3f} | {1 - fast / slow:.0%} |")


if __name__ == "__main__":
    main()
