"""Public studies, ready to fit. Their readers are slow to import, so wait until needed."""

import json
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.extras import extra
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.datasets.files import fetch

UCEC = {
    "protein": "proteomics",
    "phospho": "phosphoproteomics_gene",
    "acetyl": "acetylproteomics",
    "mirna": "miRNA",
}
TCGA_SAMPLE = 16  # the characters of a barcode that name the sample, and not its aliquot


@dataclass(frozen=True, repr=False)
class Dataset:
    """A study's `data`, its table of `samples`, and whom to `credit` if you use it."""

    data: Any
    samples: pd.DataFrame
    credit: str

    def __repr__(self) -> str:
        return f"{self.data!r}\nCredit: {self.credit}"


def ucec() -> Dataset:
    """Endometrial cancer: protein, phosphorylation, acetylation and miRNA, in tumour and normal.

    The three kinds of normal tissue form one column set.
    """
    tables, samples = _read(
        {name: f"ucec/{stem}.cct.gz" for name, stem in UCEC.items()}, "ucec/clinical.txt"
    )
    tissue = (samples["Proteomics_Tumor_Normal"] == "Tumor").map({True: "tumor", False: "normal"})
    data = LinkedMatrices.vertical(tables, groups=tissue)
    return Dataset(data, samples.assign(tissue=tissue), "CPTAC; Dou et al., Cell 2020")


def cll() -> Dataset:
    """Chronic lymphocytic leukaemia: cells' viability under drugs, and mutations as 0 or 1."""
    tables, samples = _read(
        {name: f"cll/cll_{name}.csv" for name in ("drugs", "mutations")}, "cll/cll_metadata.csv"
    )
    data = LinkedMatrices.vertical(tables)
    return Dataset(data, samples.loc[data.axes[1].labels[0]], "Dietrich et al., JCI 2018")


def brca() -> Dataset:
    """Breast cancer: mRNA, methylation and miRNA of 348 tumours. Needs the extra `datasets`."""
    content, tables = _rdata("brca/BRCA_data.rda"), {}
    for name, array in content["Data"].items():
        table = array.to_pandas().rename(columns=lambda barcode: str(barcode)[:TCGA_SAMPLE])
        with np.errstate(invalid="ignore"):  # R's NA is a signalling NaN
            tables[str(name).lower()] = table.rename_axis(index=None, columns=None) + 0.0
    samples = pd.DataFrame(
        {"cluster": pd.Categorical(np.asarray(content["clusts"], int))}, table.columns
    )
    return Dataset(LinkedMatrices.vertical(tables), samples, "TCGA, Nature 2012, by way of r.jive")


def brca_tumor_normal() -> Dataset:
    """Breast tumours and normal tissue: log₂ mRNA, and miRNA counts. Needs the extra `datasets`.

    It has the samples with both, and the miRNAs that are found in over half of them.
    """
    mrna = _rdata("brca/BRCA.RData")["BRCA"].to_pandas()
    mirna = pd.concat(
        [_rdata(f"brca/{name}.rda")[name] for name in ("brca_cancer_si", "brca_normal_si")], axis=1
    )
    tables = {}
    for name, table in {"mrna": mrna, "mirna": mirna}.items():
        table = table.rename(
            index=str, columns=lambda own: str(own)[:TCGA_SAMPLE].replace(".", "-")
        )
        tables[name] = table.loc[:, ~table.columns.duplicated()].rename_axis(
            index=None, columns=None
        )
    both = tables["mrna"].columns.intersection(tables["mirna"].columns)
    tables = {name: table[both] for name, table in tables.items()}
    tables["mirna"] = tables["mirna"][(tables["mirna"] > 0).mean(axis=1) > 0.5]
    samples = pd.DataFrame({"tissue": np.where(both.str[13] == "0", "tumor", "normal")}, both)
    data = LinkedMatrices.vertical(tables, groups=samples["tissue"])
    return Dataset(data, samples, "TCGA, by way of MetaGSCA and MNMO")


def citeseq() -> Dataset:
    """Raw counts of RNA and proteins in 500 cells, as a MuData. Needs the extra `datasets`."""
    from scipy import sparse

    anndata, mudata = extra("anndata", "datasets"), extra("mudata", "datasets")
    content, parts = _rdata("citeseq/CITEseq_example.rda")["CITEseq_example"], {}
    for name, key in {"rna": "RNA", "protein": "ADT"}.items():
        own = content[key]
        features, cells = (pd.DataFrame(index=list(map(str, labels))) for labels in own.Dimnames)
        counts = sparse.csc_matrix((own.x, own.i, own.p), tuple(own.Dim), np.float32)
        parts[name] = anndata.AnnData(counts.T.tocsr(), cells, features)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return Dataset(
            mudata.MuData(parts),
            cells,
            "GEO GSE126310; Mimitou et al., Nature Methods 2019, by way of CiteFuse",
        )


def beauty() -> Dataset:
    """Amazon Beauty: purchases, with their order as the time, and the items' attributes."""
    from linkedmf.recommend.interactions import interactions

    lines = [
        list(map(int, line.split())) for line in fetch("beauty/Beauty.txt").read_text().splitlines()
    ]
    rows = [(user, item, order) for user, *items in lines for order, item in enumerate(items)]
    tags = json.loads(fetch("beauty/Beauty_item2attributes.json").read_text())
    features = pd.Series(
        list(tags.values()), pd.Index(map(int, tags), name="item"), name="attribute"
    )
    data = interactions(
        pd.DataFrame(rows, columns=["user", "item", "time"]), time="time", item_features=features
    )
    return Dataset(
        data,
        pd.DataFrame(index=data.axes[1].labels[0]),
        "McAuley et al., SIGIR 2015, by way of S3-Rec",
    )


def _read(tables: dict[str, str], samples: str) -> tuple[dict[str, Any], pd.DataFrame]:
    from linkedmf.io.tables.reading import read, read_samples

    return {name: read(fetch(file)) for name, file in tables.items()}, read_samples(fetch(samples))


def _rdata(name: str) -> Any:
    with warnings.catch_warnings(action="ignore"):  # about R classes that it has no converter for
        return extra("rdata", "datasets").read_rda(fetch(name))
