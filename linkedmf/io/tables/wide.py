"""Wide tables, which have a row for each feature: telling their samples from their annotation."""

import re
import warnings
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from linkedmf.core.errors import DataWarning, InputError, listing, quote
from linkedmf.core.inputs.spelling import letters
from linkedmf.core.inputs.tables import as_numbers
from linkedmf.io.tables import dialects
from linkedmf.io.tables.delimited import DECIMAL, MISSING_NUMBER, Delimited, trimmed
from linkedmf.io.tables.header import HEAD_LINES

# The usual names of columns that describe features, reduced to their letters and digits.
ANNOTATION = re.compile(
    r"(entrez|ncbi)?gene(id|ids)?|entrez(gene)?(id)?|locusid|hgncid|taxid|taxonomyid|probeid|pubchem(cid)?"
    r"|(gene|transcript|effective|feature)?length|width|gccontent|percentagegccontent"
    r"|chr|chrom|chromosome(name)?|seqnames|strand|(gene|chrom|tx)?(start|end)(position|pos)?|stop"
    r"|pos|position|mapinfo|genomiccoordinate|(row)?mz|(row)?retentiontime|rt|mass|molecularweight|mwkda"
    r"|peptides|uniquepeptides|numberpsm|psms|coverage|basemean|log2foldchange|logfc|pvalue|padj|qvalue|fdr"
    r"|name|description|(gene|hugo|hgnc)?symbol|genenames?"
)
# These could also name a sample. They get a warning unless the table has a chromosome or an m/z.
AMBIGUOUS = re.compile("pos|rt|start|end|stop|mass|width")
CHROMOSOME_OR_MZ = re.compile("chr.*|seqnames|.*mz")
NUMBER = re.compile(r"[−+-]?([\d.,]*\d[\d.,]*(e[+-]?\d+)?|inf(inity)?)", re.IGNORECASE)
# Marks of a failed measurement, such as "<LOD". They do not make a column count as text.
FAILED = re.compile(r"[<>#].*|b?lo[dq]|bdl|filtered|failed", re.IGNORECASE)
TEXT_SHARE = 0.8  # a column is annotation if more than this share of its cells are words


def from_text(source: Delimited) -> pd.DataFrame:
    """Return the features × samples of a table in text."""
    path, header, top = source.path, source.header, source.top().texts(MISSING_NUMBER)
    # With no header, a table of counts starts with an id like those below it, and whole numbers.
    id_patterns = {re.sub(r"\d+", "0", label) for label in (header[0], *top.index[:3])}
    like_a_row = len(id_patterns) == 1 and "0" in id_patterns.pop()
    if _are_values(header[1:]) or (like_a_row and all(map(str.isdecimal, header[1:]))):
        raise InputError(
            f"In {path}, line {source.header_line} holds values such as {header[1]} "
            "where the samples' labels should be. Add a header."
        )
    table = source.numbers([1 + at for at in _sample_columns(top, path)])
    table = trimmed(dialects.relabelled(table, source), path)
    numbered = not table.index.name and list(top.index[:3]) == ["1", "2", "3"][: len(top)]
    labelled = ANNOTATION.fullmatch(letters(header[1])) or _is_text(top.iloc[:, 0])
    if numbered and labelled and top.iloc[:, 0].is_unique:  # R wrote row numbers before the labels
        labels = source.texts((), [1]).iloc[:, 0]
        table.index = pd.Index(labels[labels.index != ""].tolist(), name=header[1])
    if table.index.name and _are_values(table.index[:HEAD_LINES]):
        raise InputError(
            f"In {path}, the first column, {quote(table.index.name)}, holds values such as "
            f"{table.index[0]} where the features' labels should be. Add a column of labels or, "
            "if these are labels, leave the column's name empty."
        )
    return dialects.without_summaries(table)


def from_frame(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Return the features × samples of a table whose first column holds the features' labels."""
    if table.shape[1] < 2 or table.dtypes.iloc[0].kind == "f":
        raise InputError(f"In {path}, the index or first column must hold the features' labels.")
    cells = table.iloc[:, 0].astype(object).fillna("").map(str)
    labels = pd.Index(cells.tolist(), name=table.columns[0] or None)
    table = table.iloc[:, 1:].set_axis(labels).rename(columns=str)
    table = table.iloc[:, _sample_columns(table[:HEAD_LINES], path)]
    return trimmed(pd.DataFrame(as_numbers(table, str(path)), labels, table.columns), path)


def _sample_columns(top: pd.DataFrame, path: Path) -> list[int]:
    """Return the positions of the columns that are samples, judging by the table's first rows."""
    names, keys = top.columns, [letters(name) for name in top.columns]
    candidates = [at for at, key in enumerate(keys) if not ANNOTATION.fullmatch(key)]
    words = [at for at in candidates if _is_text(top.iloc[:, at])]
    samples = [at for at in candidates if at not in words]
    if not any(names[samples]):
        raise InputError(f"{path} has no column of numbers; its columns are {listing(names)}.")
    if words and len(samples) == 1 and top.index.has_duplicates:
        raise InputError(
            f"{path} looks like a long table. Name its columns with long=(feature, sample, value)."
        )
    if words:
        message = f"In {path}, {listing(names[words])} hold text, so are not samples."
        warnings.warn(message, DataWarning, stacklevel=6)
    ambiguous = [at for at, key in enumerate(keys) if AMBIGUOUS.fullmatch(key)]
    if ambiguous and not any(map(CHROMOSOME_OR_MZ.fullmatch, keys)):
        message = f"In {path}, {listing(names[ambiguous])} are taken for annotation."
        warnings.warn(f"{message} Rename any that is a sample.", DataWarning, stacklevel=6)
    return samples


def _is_text(column: pd.Series) -> bool:
    """Whether a column's cells, with NaN where they are missing, are words and not measurements."""
    cells = [c for c in column.to_numpy() if isinstance(c, str) and not FAILED.fullmatch(c)]
    if all(map(NUMBER.fullmatch, cells[:5])):  # the first few cells settle most columns
        return False
    return sum(not NUMBER.fullmatch(cell) for cell in cells) > TEXT_SHARE * len(cells)


def _are_values(labels: Collection[str]) -> bool:
    """Whether labels look like measurements. Doses and times are decimals too, but in order."""
    decimals = [float(label.replace(",", ".")) for label in labels if DECIMAL.fullmatch(label)]
    return 2 * len(decimals) > len(labels) and sorted(decimals) not in (decimals, decimals[::-1])
