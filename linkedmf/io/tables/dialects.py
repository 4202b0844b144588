"""The text formats of GCT, GEO, MaxQuant, featureCounts and cBioPortal."""

import csv
import re
from dataclasses import replace
from itertools import product
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError, listing, quote
from linkedmf.core.inputs.spelling import letters
from linkedmf.io.tables.delimited import MISSING, Delimited

# The version, then the numbers of features and samples, then those of their annotations (1.3).
GCT = re.compile(r"\"?#1\.[23]\W*\n(\d+)\W+(\d+)(?:[^\w\n]+(\d+)[^\w\n]+(\d+))?[^\n]*\n")
GEO_BEGIN, GEO_END = "!series_matrix_table_begin", "!series_matrix_table_end"
# The first of these that a MaxQuant table has for each sample is read.
QUANTITIES = (
    "LFQ intensity",
    "Reporter intensity corrected",
    "Reporter intensity",
    "Intensity",
    "iBAQ",
)
TOTALS = ("total", "totals", "sum", "grandtotal")
UNASSIGNED = [
    *("__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique"),
    *("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"),
]
# MaxQuant marks the proteins to leave out with a plus in these columns.
DISCARDED = ("reverse", "decoy", "potentialcontaminant", "contaminant", "onlyidentifiedbysite")


def gct(path: Path, text: str) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """Return a GCT file's values, and its table of samples; or None for another format."""
    if not (found := GCT.match(text)):
        return None
    height, width = int(found[1]), int(found[2])
    feature_fields, sample_fields = (1, 0) if found[3] is None else (int(found[3]), int(found[4]))
    source = Delimited.of(path, text[found.end() :], skipped=2)
    *above, body = source.body.split("\n", min(sample_fields, len(text)))
    columns = range(1 + feature_fields, 1 + feature_fields + width)
    if sum(map(bool, source.header[1:])) != feature_fields + width or len(above) != sample_fields:
        raise InputError(
            f"{path} declares {width:,} samples on line 2, but its header has "
            f"{len(source.header) - 1 - feature_fields:,}."
        )
    rows = replace(source, body=body, header_line=source.header_line + sample_fields)
    values = rows.numbers(columns)
    if (count := np.count_nonzero(values.index != "")) != height:
        raise InputError(f"{path} declares {height:,} features on line 2, but has {count:,}.")
    if not above:
        return values, pd.DataFrame(index=values.columns)
    # The Connectivity Map writes -666 for a missing annotation.
    return values, replace(source, body="\n".join(above)).texts((*MISSING, "-666"), columns).T


def geo(path: Path, text: str) -> tuple[Delimited | None, pd.DataFrame] | None:
    """Return a GEO series matrix's table, if any, and its samples; or None for another format."""
    if not text.startswith(("!Series_", '"!Series_', "!Sample_")):
        return None
    above, _, rest = text.partition(GEO_BEGIN)
    table, ended, _ = rest.partition(GEO_END)
    if not ended:
        raise InputError(f"{path} is cut short: it has no line {GEO_END}.")
    about = [line for line in above.split("\n") if line.lstrip('"').startswith("!Sample_")]
    lines = csv.reader(about, delimiter=next((c for c in "".join(about[:1]) if c in "\t,;"), "\t"))
    fields: dict[str, dict[int, str]] = {}
    for name, *cells in lines:
        for at, entry in enumerate(cell.strip().strip('"') for cell in cells):
            key, colon, value = entry.partition(":")  # a characteristic is written "age: 61"
            if not (colon and "characteristics" in name):
                key, value = name.removeprefix("!Sample_"), entry
            if value.strip().lower() not in MISSING:
                fields.setdefault(key.strip(), {}).setdefault(at, value.strip())
    samples = pd.DataFrame(fields, dtype=object).sort_index()
    samples = samples.set_index("geo_accession") if "geo_accession" in samples else samples
    table = table.partition("\n")[2]
    has_rows = "\n" in table.strip()
    return Delimited.of(path, table, above.count("\n") + 1) if has_rows else None, samples


def maxquant(source: Delimited, part: str | None) -> pd.DataFrame | None:
    """Return one quantity of proteinGroups.txt, without decoys and contaminants; or None."""
    plain = [letters(name) for name in source.header]
    if plain[0] not in ("proteinids", "majorityproteinids"):
        return None
    offered: dict[str, dict[int, str]] = {}  # for each quantity, the sample in each column
    for quantity, (at, name) in product(QUANTITIES, enumerate(source.header)):
        if _measures(name, quantity):
            offered.setdefault(quantity, {})[at] = name[len(quantity) + 1 :]
    if not offered:
        return None
    if part is not None and part not in offered:
        raise InputError(f"{source.path} has no quantity {quote(part)}; it has {listing(offered)}.")
    samples = offered[part or next(iter(offered))]
    # With isotope labels, "Intensity H" is only the total of "Intensity H wt" and its like.
    labels = {name.partition(" ")[0] for name in samples.values() if " " in name}
    totals = {label for label in labels if re.fullmatch(r"[LMH]|\d+", label)}
    samples = {at: name for at, name in samples.items() if name not in totals}
    values = source.numbers(list(samples)).set_axis(list(samples.values()), axis=1)
    discarded = np.asarray(values.index.str.match("REV__|CON__"))
    if flags := [at for at, name in enumerate(plain) if name in DISCARDED]:
        discarded = discarded | (source.texts(MISSING, flags) == "+").any(axis=1).to_numpy()
    return values.mask(values == 0)[~discarded]


def _measures(name: str, quantity: str) -> bool:
    """Whether a column holds this quantity for one sample, and is not a total or a count."""
    rest = letters(name[len(quantity) :])
    other = rest in ("", "peptides") or (
        quantity == "Reporter intensity" and rest.startswith(("corrected", "count"))
    )
    return letters(name[: len(quantity)]) == letters(quantity) and not other


def relabelled(table: pd.DataFrame, source: Delimited) -> pd.DataFrame:
    """Name featureCounts' samples for their files, and cBioPortal's nameless genes by number."""
    plain = [letters(name) for name in source.header[:2]]
    if plain == ["geneid", "chr"]:
        files = list(filter(None, table.columns))
        paths = list(map(PureWindowsPath, files))  # these split at either kind of slash
        for names in (
            [re.sub(r"\.(bam|sam|cram)$", "", p.name, flags=re.I) for p in paths],
            [p.parent.name for p in paths],
        ):
            if len(set(names)) == len(names) and all(names):
                return table.rename(columns=dict(zip(files, names, strict=True)))
    nameless = (table.index == "") | ((table.index == "NA") & table.index.duplicated(keep=False))
    if plain == ["hugosymbol", "entrezgeneid"] and nameless.any():
        entrez = source.texts(MISSING, [1]).iloc[:, 0].fillna("").to_numpy()
        labels = np.where(nameless & (entrez != ""), entrez, table.index)
        return table.set_axis(pd.Index(labels.tolist(), name=table.index.name))
    return table


def without_summaries(table: pd.DataFrame) -> pd.DataFrame:
    """Drop a last row of totals, and the rows in which HTSeq and STAR count unassigned reads."""
    if len(table) > 2 and letters(table.index[-1]) in TOTALS:
        values = table.to_numpy()
        if np.allclose(np.nansum(values[:-1], axis=0), np.nan_to_num(values[-1]), rtol=1e-3):
            table = table[:-1]
    return table[~unassigned] if (unassigned := table.index.isin(UNASSIGNED)).any() else table
