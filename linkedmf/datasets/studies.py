"""Public studies, ready to fit."""

import json
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import linkedmf as lmf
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
    """A public study.

    Parameters
    ----------
    data : LinkedMatrices or MuData
        The measurements.
    samples : DataFrame
        What is known of the samples, with one row for each.
    credit : str
        Whom to cite if you use the study.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> lmf.datasets.cll().credit  # doctest: +SKIP
    'Dietrich et al., JCI 2018'
    """

    data: Any
    samples: pd.DataFrame
    credit: str

    def __repr__(self) -> str:
        return f"{self.data!r}\nCredit: {self.credit}"


def ucec() -> Dataset:
    """Load CPTAC's study of endometrial cancer.

    The three kinds of normal tissue form one column set.

    Returns
    -------
    Dataset
        A grid of 32,664 features × 153 samples. Its row sets are "protein", "phospho", "acetyl" and
        "mirna", and its column sets "normal" and "tumor". `samples` is the clinical table.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> lmf.datasets.ucec().data.shape  # doctest: +SKIP
    (32664, 153)
    """
    files = {name: f"ucec/{stem}.cct.gz" for name, stem in UCEC.items()}
    tables, samples = _read(files, "ucec/clinical.txt")
    tissue = (samples["Proteomics_Tumor_Normal"] == "Tumor").map({True: "tumor", False: "normal"})
    data = LinkedMatrices.vertical(tables, groups=tissue)
    return Dataset(data, samples.assign(tissue=tissue), "CPTAC; Dou et al., Cell 2020")


def cll() -> Dataset:
    """Load a study of chronic lymphocytic leukaemia.

    It has the viability of each patient's cells under drugs, and mutations as 0 or 1.

    Returns
    -------
    Dataset
        A grid of 379 features × 200 samples, with the row sets "drugs" and "mutations". `samples`
        is the clinical table.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> lmf.datasets.cll().data.shape  # doctest: +SKIP
    (379, 200)
    """
    files = {name: f"cll/cll_{name}.csv" for name in ("drugs", "mutations")}
    tables, samples = _read(files, "cll/cll_metadata.csv")
    data = LinkedMatrices.vertical(tables)
    return Dataset(data, samples.loc[data.axes[1].labels[0]], "Dietrich et al., JCI 2018")


def brca() -> Dataset:
    """Load TCGA's breast tumours on three platforms.

    It needs the extra `datasets`.

    Returns
    -------
    Dataset
        A grid of 1,642 features × 348 samples, with row sets for mRNA, methylation and miRNA.
        `samples` has each tumour's "cluster".

    Examples
    --------
    >>> import linkedmf as lmf
    >>> lmf.datasets.brca().data.shape  # doctest: +SKIP
    (1642, 348)
    """
    content, tables = _rdata("brca/BRCA_data.rda"), {}
    for name, array in content["Data"].items():
        table = array.to_pandas().rename(columns=lambda barcode: str(barcode)[:TCGA_SAMPLE])
        with np.errstate(invalid="ignore"):  # R's NA is a signalling NaN
            tables[str(name).lower()] = table.rename_axis(index=None, columns=None) + 0.0
    clusters = pd.Categorical(np.asarray(content["clusts"], int))
    samples = pd.DataFrame({"cluster": clusters}, table.columns)
    return Dataset(LinkedMatrices.vertical(tables), samples, "TCGA, Nature 2012, by way of r.jive")


def brca_tumor_normal() -> Dataset:
    """Load TCGA's breast tumours and normal tissue.

    It has the samples with both mRNA and miRNA, and the miRNAs that are found in over half of
    them. It needs the extra `datasets`.

    Returns
    -------
    Dataset
        A grid with the row sets "mrna" (log₂) and "mirna" (counts), and the column sets "normal"
        and "tumor". `samples` has each sample's "tissue".

    Examples
    --------
    >>> import linkedmf as lmf
    >>> lmf.datasets.brca_tumor_normal().data.col_sets  # doctest: +SKIP
    ('normal', 'tumor')
    """
    mrna = _rdata("brca/BRCA.RData")["BRCA"].to_pandas()
    parts = [_rdata(f"brca/{name}.rda")[name] for name in ("brca_cancer_si", "brca_normal_si")]
    tables = {}
    for name, table in {"mrna": mrna, "mirna": pd.concat(parts, axis=1)}.items():
        barcodes = [str(barcode)[:TCGA_SAMPLE].replace(".", "-") for barcode in table.columns]
        table = table.rename(index=str).rename_axis(index=None).set_axis(barcodes, axis=1)
        tables[name] = table.loc[:, ~table.columns.duplicated()]
    both = tables["mrna"].columns.intersection(tables["mirna"].columns)
    tables = {name: table[both] for name, table in tables.items()}
    tables["mirna"] = tables["mirna"][(tables["mirna"] > 0).mean(axis=1) > 0.5]
    # A barcode's fourteenth character is 0 for a tumour, and 1 for normal tissue.
    samples = pd.DataFrame({"tissue": np.where(both.str[13] == "0", "tumor", "normal")}, both)
    data = LinkedMatrices.vertical(tables, groups=samples["tissue"])
    return Dataset(data, samples, "TCGA, by way of MetaGSCA and MNMO")


def citeseq() -> Dataset:
    """Load a CITE-seq study: raw counts of RNA and proteins in 500 cells.

    It needs the extra `datasets`.

    Returns
    -------
    Dataset
        A MuData of 500 cells × 19,570 features, with the sparse modalities "rna" and "protein".
        `samples` has the cells' labels, and no columns.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> lmf.datasets.citeseq().data.shape  # doctest: +SKIP
    (500, 19570)
    """
    from scipy import sparse

    anndata, mudata = extra("anndata", "datasets"), extra("mudata", "datasets")
    content, parts = _rdata("citeseq/CITEseq_example.rda")["CITEseq_example"], {}
    for name, key in {"rna": "RNA", "protein": "ADT"}.items():
        r = content[key]  # R's dgCMatrix, whose slots x, i and p are those of a CSC matrix
        features, cells = (pd.DataFrame(index=list(map(str, labels))) for labels in r.Dimnames)
        counts = sparse.csc_matrix((r.x, r.i, r.p), tuple(r.Dim), np.float32)
        parts[name] = anndata.AnnData(counts.T.tocsr(), cells, features)
    credit = "GEO GSE126310; Mimitou et al., Nature Methods 2019, by way of CiteFuse"
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return Dataset(mudata.MuData(parts), cells, credit)


def beauty() -> Dataset:
    """Load the purchases in Amazon Beauty, for recommending.

    The time of a purchase is its position in the user's history.

    Returns
    -------
    Dataset
        Interactions between 12,101 items and 22,363 users, with 637 attributes of the items.
        `samples` has the users' ids, and no columns.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> lmf.datasets.beauty().samples.shape  # doctest: +SKIP
    (22363, 0)
    """
    text = fetch("beauty/Beauty.txt").read_text()
    lines = [list(map(int, line.split())) for line in text.splitlines()]
    rows = [(user, item, order) for user, *items in lines for order, item in enumerate(items)]
    purchases = pd.DataFrame(rows, columns=["user", "item", "time"])
    tags = json.loads(fetch("beauty/Beauty_item2attributes.json").read_text())
    item_ids = pd.Index(map(int, tags), name="item")
    features = pd.Series(list(tags.values()), item_ids, name="attribute")
    data = lmf.recommend.interactions(purchases, time="time", item_features=features)
    users = pd.DataFrame(index=data.axes[1].labels[0])
    return Dataset(data, users, "McAuley et al., SIGIR 2015, by way of S3-Rec")


def _read(tables: dict[str, str], samples: str) -> tuple[dict[str, Any], pd.DataFrame]:
    found = {name: lmf.read(fetch(file)) for name, file in tables.items()}
    return found, lmf.read_samples(fetch(samples))


def _rdata(name: str) -> Any:
    with warnings.catch_warnings(action="ignore"):  # about R classes that it has no converter for
        return extra("rdata", "datasets").read_rda(fetch(name))
