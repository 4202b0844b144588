"""Reading, the tools, the figures and the report: `python -m benchmarks.analysis`."""

import io
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import linkedmf as lmf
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


def drawn(draw):
    def work(fit):
        np.ravel(draw(fit))[0].figure.savefig(io.BytesIO())
        plt.close("all")

    return work


def jobs(study, folder):
    genes = study.data["protein", "tumor"].index
    rng = np.random.default_rng(0)
    sets = {f"set {n}": rng.choice(genes, 100) for n in range(1000)}
    return {
        "tl.variance_explained, by component": lambda fit: lmf.tl.variance_explained(
            fit, by="component"
        ),
        f"tl.associate, {study.samples.shape[1]} covariates": lambda fit: lmf.tl.associate(
            fit, study.samples
        ),
        "tl.top_features": lmf.tl.top_features,
        "tl.rotate": lmf.tl.rotate,
        "tl.enrich, 1,000 sets": lambda fit: lmf.tl.enrich(fit, sets),
        "tl.remove_batch": lmf.tl.remove_batch,
        "tl.batch_effect": lambda fit: lmf.tl.batch_effect(fit.data),
        "tl.stability, 5 refits": lmf.tl.stability,
        **{
            f"pl.{name}": drawn(getattr(lmf.pl, name))
            for name in lmf.pl.__all__
            if name != "holdout"
        },
        "report, with those covariates": lambda fit: lmf.report(
            fit, folder / "report.html", covariates=study.samples
        ),
        "save": lambda fit: lmf.save(fit, folder / "fit.h5"),
        "load": lambda fit: lmf.load(folder / "fit.h5"),
        "to_mofa": lambda fit: lmf.to_mofa(fit, folder / "mofa.h5"),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        header("File", "lmf.read", "pandas.read_csv", "Ratio")
        for title, path, options in reading(Path(name)):
            ours, _ = timed(lambda path=path: lmf.read(path))
            theirs, _ = timed(lambda path=path, options=options: pd.read_csv(path, **options))
            row(title, f"{ours:.3f} s", f"{theirs:.3f} s", f"{ours / theirs:.2f} ×")
        study, columns = lmf.datasets.ucec(), []
        for data in (study.data, tenfold(study.data)):
            seconds, fit = timed(lambda data=data: lmf.ev_bidifac(data), 1)
            work = jobs(study, Path(name)).items()
            columns.append(
                {"ev_bidifac": seconds}
                | {job: timed(lambda do=do, fit=fit: do(fit), 1)[0] for job, do in work}
            )
        header("Job", "UCEC", "Ten times the features")
        for job in columns[0]:
            row(job, *(f"{own[job]:.2f} s" for own in columns))
