"""The text formats of GCT, GEO, MaxQuant, featureCounts and cBioPortal."""

import csv
import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError, listing, quote
from linkedmf.io.tables.cells import MISSING, numbers, texts
from linkedmf.io.tables.delimited import Delimited
from linkedmf.io.tables.feature_columns import letters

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
DISCARDED = ("reverse", "decoy", "potentialcontaminant", "contaminant", "onlyidentifiedbysite")


def gct(path: Path, text: str) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """Return a GCT file's values, and its table of samples; or None for another format."""
    if not (found := GCT.match(text)):
        return None
    height, width = int(found[1]), int(found[2])
    described, notes = (1, 0) if found[3] is None else (int(found[3]), int(found[4]))
    source = Delimited.of(path, text[found.end() :], skipped=2)
    *above, body = source.body.split("\n", min(notes, len(text)))
    columns = range(1 + described, 1 + described + width)
    if sum(map(bool, source.header[1:])) != described + width or len(above) != notes:
        raise InputError(
            f"{path} declares {width:,} samples on line 2, but its header has "
            f"{len(source.header) - 1 - described:,}."
        )
    values = numbers(replace(source, body=body, header_line=source.header_line + notes), columns)
    if (count := np.count_nonzero(values.index != "")) != height:
        raise InputError(f"{path} declares {height:,} features on line 2, but has {count:,}.")
    if not notes:
        return values, pd.DataFrame(index=values.columns)
    return values, texts(replace(source, body="\n".join(above)), (*MISSING, "-666"), columns).T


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
    samples: dict[str, dict[int, str]] = {}
    for name, *cells in lines:
        for at, own in enumerate(cell.strip().strip('"') for cell in cells):
            key, colon, value = own.partition(":")
            if not (colon and "characteristics" in name):
                key, value = name.removeprefix("!Sample_"), own
            if value.strip().lower() not in MISSING:
                samples.setdefault(key.strip(), {}).setdefault(at, value.strip())
    described = pd.DataFrame(samples, dtype=object).sort_index()
    described = described.set_index("geo_accession") if "geo_accession" in described else described
    table = table.partition("\n")[2]
    return Delimited.of(path, table, above.count("\n") + 1) if table.strip().count(
        "\n"
    ) else None, described


def maxquant(source: Delimited, part: str | None) -> pd.DataFrame | None:
    """Return one quantity of proteinGroups.txt, without decoys and contaminants; or None."""
    plain = [letters(name) for name in source.header]
    if plain[0] not in ("proteinids", "majorityproteinids"):
        return None
    offered = {
        quantity: found
        for quantity in QUANTITIES
        if (
            found := {
                at: name[len(quantity) + 1 :]
                for at, name in enumerate(source.header)
                if _measures(name, quantity)
            }
        )
    }
    if not offered:
        return None
    if part is not None and part not in offered:
        raise InputError(f"{source.path} has no quantity {quote(part)}; it has {listing(offered)}.")
    samples = offered[part or next(iter(offered))]
    # The totals of a label, such as "H", stand beside its values in each experiment, such as "H
    # wt".
    labels = {name.partition(" ")[0] for name in samples.values() if " " in name}
    samples = {
        at: name
        for at, name in samples.items()
        if not (name in labels and re.fullmatch(r"[LMH]|\d+", name))
    }
    values = numbers(source, list(samples)).set_axis(list(samples.values()), axis=1)
    discarded = np.asarray(values.index.str.match("REV__|CON__"))
    if flags := [at for at, name in enumerate(plain) if name in DISCARDED]:
        discarded = discarded | (texts(source, MISSING, flags) == "+").any(axis=1).to_numpy()
    return values.mask(values == 0)[~discarded]


def _measures(name: str, quantity: str) -> bool:
    rest = letters(name[len(quantity) :])
    other = rest in ("", "peptides") or (
        quantity == "Reporter intensity" and rest.startswith(("corrected", "count"))
    )
    return letters(name[: len(quantity)]) == letters(quantity) and not other


def tidied(table: pd.DataFrame, source: Delimited) -> pd.DataFrame:
    """Name featureCounts' samples for their files, and cBioPortal's nameless genes by number."""
    plain = [letters(name) for name in source.header[:2]]
    if plain == ["geneid", "chr"]:
        paths = [PureWindowsPath(name) for name in table.columns if name]  # at either slash
        for names in (
            [re.sub(r"\.(bam|sam|cram)$", "", p.name, flags=re.I) for p in paths],
            [p.parent.name for p in paths],
        ):
            if len(set(names)) == len(names) and all(names):
                return table.rename(
                    columns=dict(zip(filter(None, table.columns), names, strict=True))
                )
    nameless = (table.index == "") | ((table.index == "NA") & table.index.duplicated(keep=False))
    if plain == ["hugosymbol", "entrezgeneid"] and nameless.any():
        entrez = texts(source, MISSING, [1]).iloc[:, 0].fillna("").to_numpy()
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
