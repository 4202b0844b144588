"""The same work through each way of calling it, warm and from a cold start."""

import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial

import anndata
import numpy as np
import pandas as pd

import linkedmf as lmf
from benchmarks.measure import UCEC_GROUPS, UCEC_SAMPLES, UCEC_TABLES, header, row, timed, ucec


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def command(name, tables, samples, column):
    with tempfile.TemporaryDirectory() as out:
        named = [f"{key}={path}" for key, path in tables.items()]
        python(
            "-m", "linkedmf", name, *named, "--samples", samples, "--group-by", column, "--out", out
        )


def in_memory(data):
    """Time a fit from arrays, DataFrames and an AnnData, then what follows a fit."""
    frame = data.to_frame()
    features, samples = (axis.to_frame(index=False).astype(str) for axis in frame.axes)
    tables = {name: frame.loc[name].droplevel(0, axis=1) for name in data.row_sets}
    groups = samples.set_index("sample")["col_set"]
    adata = anndata.AnnData(
        frame.to_numpy().T.copy(), groups.to_frame(), features.set_index("feature")
    )
    grids = [
        lambda: lmf.LinkedMatrices([list(blocks) for blocks in data.blocks]),
        lambda: lmf.LinkedMatrices.vertical(tables, groups=groups),
        lambda: lmf.LinkedMatrices.from_anndata(adata, row_sets="row_set", col_sets="col_set"),
    ]
    seconds = [timed(lambda make=make: lmf.ev_bidifac(make()))[0] for make in grids]
    tracemalloc.start()
    fit = lmf.ev_bidifac(data)
    peak = tracemalloc.get_traced_memory()[1] / frame.to_numpy().nbytes
    tracemalloc.stop()
    seconds += [
        timed(fit.summary, 1)[0],
        timed(partial(lmf.impute, data, fit=fit), 1)[0],
    ]
    row("{:,} × {:,}".format(*data.shape), *(f"{s:.3f} s" for s in seconds), f"{peak:.1f} ×")


def main():
    header(
        "Grid",
        "Arrays",
        "DataFrames",
        "AnnData",
        "Summary",
        "`impute`, given the fit",
        "Peak memory of the fit",
    )
    for sizes in (
        ([600, 400], [60, 40]),
        ([6000, 4000], [300, 200]),
        ([30_000, 20_000], [600, 400]),
    ):
        in_memory(lmf.simulate(*sizes, strength=(2, 10), missing=0.1).data)

    header("Work", "Time")
    example = (
        {name: f"data/{name}.tsv" for name in ("rna", "protein")},
        "data/samples.tsv",
        "tissue",
    )
    real, data = (UCEC_TABLES, UCEC_SAMPLES, UCEC_GROUPS), ucec()
    for name, work in {
        "`import numpy, scipy.linalg, pandas`": partial(
            python, "-c", "import numpy, scipy.linalg, pandas"
        ),
        "`import linkedmf`": partial(python, "-c", "import linkedmf"),
        "`from linkedmf import ev_bidifac`": partial(
            python, "-c", "from linkedmf import ev_bidifac"
        ),
        "`linkedmf --help`": partial(python, "-m", "linkedmf", "--help"),
        "`linkedmf impute` on the example, cold": partial(command, "impute", *example),
        "`linkedmf fit` on UCEC, cold": partial(command, "fit", *real),
        "`linkedmf impute` on UCEC, cold": partial(command, "impute", *real),
        "`lmf.ev_bidifac` on UCEC": partial(lmf.ev_bidifac, data),
        "thin SVD of UCEC": partial(
            np.linalg.svd, np.nan_to_num(data.to_numpy()), full_matrices=False
        ),
        "`lmf.read` of its protein table": partial(lmf.read, UCEC_TABLES["protein"]),
        "`pandas.read_csv` of the same": partial(pd.read_csv, UCEC_TABLES["protein"], sep="\t"),
    }.items():
        row(name, f"{timed(work)[0]:.2f} s")


if __name__ == "__main__":
    main()
