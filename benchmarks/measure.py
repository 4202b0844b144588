"""Timing, and the tables that the benchmarks print."""

import os
import platform
import time
import warnings
from pathlib import Path

import numpy as np

import linkedmf as lmf

SHARED_DATA = Path(os.environ.get("LINKEDMF_DATA", Path(__file__).parents[2] / "shared" / "data"))
UCEC_TABLES = {
    name: SHARED_DATA / "ucec" / f"{stem}.cct.gz"
    for name, stem in {
        "protein": "proteomics",
        "acetyl": "acetylproteomics",
        "mirna": "miRNA",
    }.items()
}
UCEC_SAMPLES, UCEC_GROUPS = SHARED_DATA / "ucec" / "clinical.txt", "Proteomics_Tumor_Normal"


def ucec(paths=UCEC_TABLES):
    """Return the endometrial study: its platforms on four cohorts."""
    tables = {name: lmf.read(path) for name, path in paths.items()}
    return lmf.LinkedMatrices.vertical(tables, groups=lmf.read_samples(UCEC_SAMPLES)[UCEC_GROUPS])


def timed(work, repeats=3):
    """Return the median seconds of several calls, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), result


def peak_bytes():
    """Return this process's peak memory. `getrusage` would count its parent's too."""
    with Path("/proc/self/status").open() as status:
        return 1024 * next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def header(*columns):
    """Start a Markdown table, under a line that names the machine."""
    warnings.simplefilter("ignore", lmf.DataWarning)
    print(f"\n{os.cpu_count()} cores, Python {platform.python_version()}, NumPy {np.__version__}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def blocks_of(data):
    """Return a grid's blocks as plain arrays, so that timings include making the grid."""
    return [list(blocks) for blocks in data.blocks]


def wrong_ranks(fit, truth):
    """Sum, over the modules, the difference between the fitted rank and the planted one."""
    found, planted = ({m.support: m.rank for m in each.modules} for each in (fit, truth))
    return sum(abs(found.get(s, 0) - planted.get(s, 0)) for s in found | planted)


def split(whole, row_sizes, col_sizes):
    """Cut an array into a grid."""
    rows = np.split(whole, np.cumsum(row_sizes)[:-1])
    return lmf.LinkedMatrices([np.split(row, np.cumsum(col_sizes)[:-1], axis=1) for row in rows])
