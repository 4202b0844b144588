"""Which columns of a table describe its features, and so are not samples."""

import re
from collections.abc import Iterable

import pandas as pd

# These hold numbers, or can. They are compared by their letters and digits.
NAMES = re.compile(
    r"(entrez|ncbi)?gene(id|ids)?|entrez(gene)?(id)?|locusid|hgncid|taxid|taxonomyid|probeid|pubchem(cid)?"
    r"|(gene|transcript|effective|feature)?length|width|gccontent|percentagegccontent"
    r"|chr|chrom|chromosome(name)?|seqnames|strand|(gene|chrom|tx)?(start|end)(position|pos)?|stop"
    r"|pos|position|mapinfo|genomiccoordinate|(row)?mz|(row)?retentiontime|rt|mass|molecularweight|mwkda"
    r"|peptides|uniquepeptides|numberpsm|psms|coverage|basemean|log2foldchange|logfc|pvalue|padj|qvalue|fdr"
    r"|name|description|(gene|hugo|hgnc)?symbol|genenames?"
)
# These could also name a sample, unless another column shows the table to be annotated so.
DOUBTFUL = re.compile("pos|rt|start|end|stop|mass|width")
TELLING = re.compile("chr.*|seqnames|.*mz")
NUMBER = re.compile(r"[−+-]?([\d.,]*\d[\d.,]*(e[+-]?\d+)?|inf(inity)?)", re.IGNORECASE)
# What stands for a value that could not be measured. It makes no column an annotation.
FAILED = re.compile(r"[<>#].*|b?lo[dq]|bdl|filtered|failed", re.IGNORECASE)
MOSTLY_TEXT = 0.8


def letters(name: object) -> str:
    """Return a name's letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def is_named(name: object) -> bool:
    """Whether a column has one of the usual names of an annotation."""
    return bool(NAMES.fullmatch(letters(name)))


def doubtful(names: Iterable[object]) -> list[object]:
    """Return the columns that are taken for annotation, but could be samples."""
    plain = {name: letters(name) for name in names}
    if any(map(TELLING.fullmatch, plain.values())):
        return []
    return [name for name, own in plain.items() if DOUBTFUL.fullmatch(own)]


def is_text(cells: pd.Series) -> bool:
    """Whether a column's cells, with NaN where they are missing, are words and not measurements."""
    given = [own for own in cells.to_numpy() if isinstance(own, str) and not FAILED.fullmatch(own)]
    if not given or all(map(NUMBER.fullmatch, given[:5])):
        return False
    return sum(not NUMBER.fullmatch(own) for own in given) > MOSTLY_TEXT * len(given)
