"""Reading, the tools, the figures and the report: `python -m benchmarks.analysis`."""

import contextlib
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import linkedmf as lmf
from benchmarks.calls import ANALYSIS, gene_sets, make
from benchmarks.measure import SHARED_DATA, header, row, timed


def reading(folder):
    """Yield a name, a file, and the arguments with which pandas reads it."""
    rng, tsv = np.random.default_rng(0), {"sep": "\t", "index_col": 0}
    yield "UCEC protein, gzipped", SHARED_DATA / "ucec" / "proteomics.cct.gz", tsv
    yield "MaxQuant", SHARED_DATA / "tables" / "proteinGroups.txt", tsv | {"low_memory": False}
    for name, values in {
        "50,000 × 500 decimals": rng.normal(size=(50_000, 500)).round(4),
        "20,000 × 2,000 counts": rng.poisson(3, (20_000, 2000)),
    }.items():
        pd.DataFrame(values).add_prefix("s").to_csv(path := folder / "table.tsv", sep="\t")
        yield name, path, tsv
    long = pd.DataFrame(rng.normal(size=(5000, 200))).add_prefix("s").reset_index(names="gene")
    long.melt("gene", var_name="sample").to_csv(path := folder / "long.csv", index=False)
    yield "1 million long rows", path, {}


def tenfold(data):
    """Return ten noisy copies of each feature."""
    rng, tables = np.random.default_rng(0), {}
    for name in data.row_sets:
        for cohort in data.col_sets:
            block = data[name, cohort]
            copies = (block.add_suffix(f"#{n}" * bool(n), axis=0) for n in range(10))
            tables[name, cohort] = pd.concat(own + rng.normal(0, 0.2, own.shape) for own in copies)
    return lmf.LinkedMatrices(tables)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        header("File", "lmf.read", "pandas.read_csv", "Ratio")
        for title, path, options in reading(Path(name)):
            ours, _ = timed(lambda path=path: lmf.read(path))
            theirs, _ = timed(lambda path=path, options=options: pd.read_csv(path, **options))
            row(title, f"{ours:.3f} s", f"{theirs:.3f} s", f"{ours / theirs:.2f} ×")
        study, columns = lmf.datasets.ucec(), []
        sets = gene_sets(study.data["protein", "tumor"].index)
        for data in (study.data, tenfold(study.data)):
            seconds, fit = timed(partial(lmf.ev_bidifac, data), 1)
            inputs = {"data": data, "fit": fit, "covariates": study.samples, "sets": sets}
            with contextlib.chdir(name):
                found = {call: timed(partial(make, call, inputs), 1)[0] for call in ANALYSIS}
            columns.append({"ev_bidifac(data)": seconds} | found)
        header("Call", "UCEC", "Ten times the features")
        for call in columns[0]:
            row(f"`{call}`", *(f"{own[call]:.2f} s" for own in columns))
