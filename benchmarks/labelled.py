"""Real studies with known labels, which are never part of the data that is fitted."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

import linkedmf as lmf
from benchmarks.measure import SHARED_DATA

MOST_FEATURES = 1000  # for each platform
MOST_MISSING = 0.5  # the largest share of a chosen feature's values that may be missing
UCEC_LABELS = ["Genomics_subtype", "Histologic_type", "ESTIMATE_StromalScore"]
UCEC_LABELS += ["ESTIMATE_ImmuneScore", "CNV_idx"]


class Study(NamedTuple):
    """Each platform's features × samples table, and a samples × labels table."""

    tables: dict
    labels: pd.DataFrame


def is_counts(table):
    return all(dtype.kind == "i" for dtype in table.dtypes)


def log_normalized(counts):
    """Return log₂(1 + counts), after scaling every sample to the median depth."""
    depth = counts.sum()
    return np.log2(1 + counts / depth * depth.median())


def most_variable(table):
    """Keep the most variable features among those that are mostly observed, in their order."""
    table = table.dropna(axis=1, how="all")
    table = table[table.isna().mean(axis=1) <= MOST_MISSING]
    variance = (log_normalized(table) if is_counts(table) else table).var(axis=1).to_numpy()
    order = np.argsort(-variance, kind="stable")[: min(MOST_FEATURES, np.sum(variance > 0))]
    return table.iloc[np.sort(order)]


def _study(tables, labels):
    return Study({name: most_variable(table) for name, table in tables.items()}, labels)


def _platforms(data, col_sets):
    return {name: pd.concat([data[name, j] for j in col_sets], axis=1) for name in data.row_sets}


def _arrays(name, keys):
    """Return the labelled matrices of a study's file, and all of its arrays."""
    with np.load(SHARED_DATA / "studies" / f"{name}.npz") as file:
        tables = {k: pd.DataFrame(file[k], file[f"{k}_rows"], file[f"{k}_cols"]) for k in keys}
        return tables, dict(file)


def ucec():
    """The endometrial tumours. The subtype MSI-H is the label of microsatellite instability."""
    study = lmf.datasets.ucec()
    tables = _platforms(study.data, ["tumor"])
    labels = study.samples.loc[tables["protein"].columns, UCEC_LABELS]
    serous = labels.pop("Histologic_type") == "Serous"
    return _study(tables, labels.assign(serous=serous.astype(float)))


def brca():
    study = lmf.datasets.brca()
    return _study(_platforms(study.data, ["all"]), study.samples)


def brca_protein():
    """The training and the test tumours of mixOmics. The test tumours have no proteins."""
    import rdata

    with warnings.catch_warnings(action="ignore"):  # about R classes that it has no converter for
        parts = rdata.read_rda(SHARED_DATA / "brca" / "breast.TCGA.rda")["breast.TCGA"].values()
    tables = {
        name: pd.concat([part[name].to_pandas() for part in parts if name in part]).T
        for name in ("mrna", "mirna", "protein")
    }
    tables = {name: t.rename(index=str, columns=str) for name, t in tables.items()}
    subtype = [str(value) for part in parts for value in part["subtype"]]
    return _study(tables, pd.DataFrame({"subtype": subtype}, tables["mrna"].columns))


def brca_tumor_normal():
    """Tumours and normal tissue in one column set, so that the tissue is a label to be found."""
    study = lmf.datasets.brca_tumor_normal()
    tables = _platforms(study.data, study.data.col_sets)
    return _study(tables | {"mirna": tables["mirna"].round().astype(int)}, study.samples)


def cll():
    tables, held = _platforms(lmf.datasets.cll().data, ["all"]), ["IGHV", "trisomy12"]
    mutations = tables["mutations"]
    return _study(tables | {"mutations": mutations.drop(held)}, mutations.loc[held].T)


def gdsc_omics():
    """Cancer cell lines, with their tissue as the label."""
    tables, _ = _arrays("gdsc_omics", ["expr", "cnv", "mut", "drug", "tissue"])
    labels = tables.pop("tissue").idxmax().to_frame("tissue")
    return _study({name: table.astype(float) for name, table in tables.items()}, labels)


def ecam():
    """The gut microbes of infants, with their age and the mode of their birth as labels."""
    tables, arrays = _arrays("ecam", ["counts"])
    labels = {"day": arrays["day"], "delivery": arrays["delivery"]}
    return _study(tables, pd.DataFrame(labels, tables["counts"].columns))


LOADERS = ucec, brca, brca_protein, brca_tumor_normal, cll, gdsc_omics, ecam


def load_studies():
    return {loader.__name__: loader() for loader in LOADERS}
