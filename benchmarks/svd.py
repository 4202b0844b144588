"""The time of a fit, as a multiple of one thin SVD of the same grid."""

from functools import partial

import numpy as np

import linkedmf as lmf
from benchmarks.measure import blocks_of, header, row, timed, wrong_ranks

GRIDS = [
    ([6000, 4000], [300, 200]),
    ([5000, 4000, 3000], [350, 250]),
    ([20000, 15000, 800], [750, 150]),
    ([30000, 20000], [60, 40]),
    ([20000, 20000, 10000], [60, 40]),
    ([2000, 2000, 1000], [600, 400]),
    ([1300, 1000], [1200, 1100]),
    ([300, 200], [6000, 4000]),
    ([250, 200, 150], [7000, 5000]),
    ([600, 400], [60, 40]),
]


def fit(blocks, **options):
    return lmf.ev_bidifac(lmf.LinkedMatrices(blocks), **options)


def main(grids=GRIDS):
    header("Grid", "Modules", "SVD", "Block noise", "Default", "10% missing", "Wrong ranks")
    for seed, sizes in enumerate(grids):
        study = lmf.simulate(*sizes, modules="all", strength=(2, 10), missing=0.1, seed=seed)
        complete, whole = blocks_of(study.complete), study.complete.to_numpy()
        svd, _ = timed(partial(np.linalg.svd, whole, full_matrices=False))
        runs = [
            timed(partial(fit, complete, noise="block")),
            timed(partial(fit, complete)),
            timed(partial(fit, blocks_of(study.data))),
        ]
        row(
            "{:,} × {:,}".format(*whole.shape),
            len(study.truth.modules),
            f"{svd:.3f} s",
            *(f"{seconds / svd:.2f} ×" for seconds, _ in runs),
            ", ".join(str(wrong_ranks(result, study.truth)) for _, result in runs),
        )


if __name__ == "__main__":
    main()
