"""How the time and the memory of `lmf.impute` grow."""

import tracemalloc
from functools import partial

import linkedmf as lmf
from benchmarks.measure import SHARED_DATA, UCEC_TABLES, header, row, timed, ucec

SIZES = [(2000, 200), (20_000, 200), (2000, 2000), (20_000, 2000)]


def measure(name, data):
    tracemalloc.start()
    seconds, _ = timed(partial(lmf.impute, data), repeats=1)
    peak = tracemalloc.get_traced_memory()[1] / (8 * data.shape[0] * data.shape[1])
    tracemalloc.stop()
    row(name, "{:,} × {:,}".format(*data.shape), f"{seconds:.1f} s", f"{peak:.1f} ×")


def main(sizes=SIZES):
    header("Data", "Grid", "Time", "Peak memory / data")
    lmf.impute(lmf.simulate(missing=0.1).data)
    for shape in sizes:
        halves = ([size * 3 // 5, size * 2 // 5] for size in shape)
        holes = {"missing": 0.1, "missing_rows": 0.02, "missing_columns": 0.02}
        measure("simulated", lmf.simulate(*halves, noise_spread=0.3, **holes).data)
    phospho = {"phospho": SHARED_DATA / "ucec" / "phosphoproteomics_gene.cct.gz"}
    measure("UCEC, four platforms", ucec(UCEC_TABLES | phospho))


if __name__ == "__main__":
    main()
