"""Tables of measurements, from files."""

import os
import re
import warnings
from collections.abc import Collection, Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

import pandas as pd

from linkedmf.core.errors import DataWarning, InputError, check_choice, listing, quote
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.inputs.adapters import anndata_table, anndata_values
from linkedmf.core.inputs.tables import Table, as_numbers
from linkedmf.core.memory import check_dense
from linkedmf.io.tables import containers, dialects
from linkedmf.io.tables.cells import DECIMAL, MISSING_NUMBER, numbers, records, texts, trimmed
from linkedmf.io.tables.delimited import HEAD_LINES, Delimited
from linkedmf.io.tables.feature_columns import doubtful, is_named, is_text
from linkedmf.io.tables.long import merged, roles, widened

Aggregate: TypeAlias = Literal["mean", "median", "sum", "max", "first"]
# By platform, or under None for a file that names no platform.
Tables: TypeAlias = dict[Hashable, pd.DataFrame]


def read(
    path: str | os.PathLike[str],
    *,
    part: str | None = None,
    layer: str | None = None,
    long: Sequence[str] | None = None,
    aggregate: Aggregate | None = None,
) -> Any:
    """Read a table of measurements, as features × samples.

    The file may be CSV or TSV (plain or gzipped), Excel, Parquet, GCT, a GEO series matrix, the
    output of MaxQuant, featureCounts, cBioPortal or R, a long table, h5ad or h5mu. Labels stay
    text, and columns of annotation are left out.

    Parameters
    ----------
    part
        Which sheet, modality, platform of a long table, or MaxQuant quantity to read.
    layer
        The layer of an h5ad or h5mu file, in place of `X`.
    long
        For a long table whose columns have unusual names: those of the feature, the sample, the
        value and perhaps the platform.
    aggregate
        How to merge repeated features. By default they are kept, and a grid refuses them.

    Returns
    -------
    DataFrame
        As float64, with NaN where a value is missing. A file that holds several platforms gives a
        `LinkedMatrices`, unless `part` names one.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> lmf.read("data/rna.tsv").shape
    (200, 70)
    """
    tables = read_tables(Path(path), part=part, layer=layer, long=long, aggregate=aggregate)
    return LinkedMatrices.vertical(tables) if len(tables) > 1 else tables.popitem()[1]


def read_tables(
    path: Path,
    *,
    part: str | None = None,
    layer: str | None = None,
    long: Sequence[str] | None = None,
    aggregate: Aggregate | None = None,
) -> Tables:
    """Read each platform in a file. The arguments are those of `read`."""
    check_choice("aggregate", aggregate, (None, *get_args(Aggregate)))
    suffix = path.suffix.lower()
    if layer is not None and suffix not in containers.SCVERSE:
        raise InputError(f"Only h5ad and h5mu files have layers; got layer={layer!r} for {path}.")
    if suffix in containers.SCVERSE:
        tables = {
            name: _as_frame(own, layer, place) for name, place, own in _modalities(path, part)
        }
    elif suffix in containers.PARQUET:
        tables = _chosen(_from_frame(containers.parquet(path), long, aggregate, path), part, path)
    else:
        text = containers.text_of(path, part)
        tables = _from_text(
            text, None if suffix in containers.EXCEL else part, long, aggregate, path
        )
    return {
        name: merged(table, aggregate) if aggregate else table for name, table in tables.items()
    }


def scverse_tables(path: Path, part: str | None, layer: str | None) -> dict[Any, Table]:
    """Return the tables of an h5ad or h5mu file, by modality, as they are stored."""
    return {name: anndata_table(own, layer, place) for name, place, own in _modalities(path, part)}


def _modalities(path: Path, part: str | None) -> Iterator[tuple[Any, str, Any]]:
    data = containers.scverse(path)
    parts = dict(data.mod) if path.suffix.lower() == ".h5mu" else {None: data}
    for name, own in _chosen(parts, part, path).items():
        yield name, f"file {path}" if name is None else f"modality {name!r} of {path}", own


def _as_frame(adata: Any, layer: str | None, name: str) -> pd.DataFrame:
    anndata_values(adata, layer, name)
    check_dense(adata.shape[::-1], 8)
    return pd.DataFrame(adata.to_df(layer).T.astype(float))


def _chosen(parts: dict[Any, Any], part: str | None, path: Path) -> dict[Any, Any]:
    if part is not None and part not in parts:
        known = listing(name for name in parts if name is not None) or "only one table"
        raise InputError(f"{path} has no part {quote(part)}; it has {known}.")
    return parts if part is None else {part: parts[part]}


def _from_text(
    text: str, part: str | None, long: Sequence[str] | None, aggregate: str | None, path: Path
) -> Tables:
    if found := dialects.gct(path, text):
        return _chosen({None: trimmed(found[0], path)}, part, path)
    series = dialects.geo(path, text)
    if (source := series[0] if series else Delimited.of(path, text)) is None:
        raise InputError(
            f"{path} has no values. GEO keeps those of a sequencing study in its supplementary "
            "files."
        )
    if (proteins := dialects.maxquant(source, part)) is not None:
        return {None: trimmed(proteins, path)}
    if columns := roles(source.header, long, path):
        cells = records(source, [*columns[:2], *columns[3:]], columns[2])[columns]
        return _chosen(widened(cells, aggregate, path), part, path)
    return _chosen({None: _wide(source)}, part, path)


def _wide(source: Delimited) -> pd.DataFrame:
    path = source.path
    if _are_values(source.header[1:]):
        raise InputError(
            f"In {path}, line {source.header_line} holds values such as {source.header[1]} "
            "where the samples' labels should be. Add a header."
        )
    top = texts(source.top(), MISSING_NUMBER)
    forms = {re.sub(r"\d+", "0", label) for label in (source.header[0], *top.index[:3])}
    if all(map(str.isdecimal, source.header[1:])) and len(forms) == 1 and "0" in forms.pop():
        raise InputError(
            f"In {path}, line {source.header_line} looks like the counts of "
            f"{quote(source.header[0])}, "
            "where the samples' labels should be. Add a header."
        )
    samples = _samples(top, path)
    table = trimmed(dialects.tidied(numbers(source, [1 + at for at in samples]), source), path)
    numbered = not table.index.name and list(top.index[:3]) == ["1", "2", "3"][: len(top)]
    labelled = is_named(source.header[1]) or is_text(top.iloc[:, 0])
    if numbered and labelled and top.iloc[:, 0].is_unique:  # R wrote its row numbers
        labels = texts(source, (), [1]).iloc[:, 0]
        table.index = pd.Index(labels[labels.index != ""].tolist(), name=source.header[1])
    if table.index.name and _are_values(table.index[:HEAD_LINES]):
        raise InputError(
            f"In {path}, the first column, {quote(table.index.name)}, holds values such as "
            f"{table.index[0]} where the features' labels should be. Add a column of labels or, "
            "if these are labels, leave the column's name empty."
        )
    return dialects.without_summaries(table)


def _from_frame(
    table: pd.DataFrame, long: Sequence[str] | None, aggregate: str | None, path: Path
) -> Tables:
    if columns := roles(list(table.columns), long, path):
        table = table.iloc[:, columns].set_axis(range(len(columns)), axis=1)
        cells = table.astype(object).map(str, na_action="ignore")
        cells[2] = as_numbers(table[[2]], str(path))
        return widened(cells, aggregate, path)
    if table.shape[1] < 2 or table.dtypes.iloc[0].kind == "f":
        raise InputError(
            f"In {path}, the first column, or the index, must hold the features' labels."
        )
    labels = pd.Index(
        table.iloc[:, 0].astype(object).fillna("").map(str).tolist(), name=table.columns[0] or None
    )
    table = table.iloc[:, 1:].set_axis(labels).rename(columns=str)
    table = table.iloc[:, _samples(table[:HEAD_LINES], path)]
    return {None: trimmed(pd.DataFrame(as_numbers(table, str(path)), labels, table.columns), path)}


def _samples(top: pd.DataFrame, path: Path) -> list[int]:
    """Return the positions of the columns that are samples, judging by the table's first rows."""
    named = [is_named(name) for name in top.columns]
    words = [at for at, (_, cells) in enumerate(top.items()) if not named[at] and is_text(cells)]
    samples = [at for at, own in enumerate(named) if not own and at not in words]
    if not any(top.columns[samples]):
        raise InputError(
            f"{path} has no column of numbers; its columns are {listing(top.columns)}."
        )
    if words and len(samples) == 1 and top.index.has_duplicates:
        raise InputError(
            f"{path} looks like a long table. Name its columns with long=(feature, sample, value)."
        )
    if words:
        message = f"In {path}, {listing(top.columns[words])} hold text, so are not samples."
        warnings.warn(message, DataWarning, stacklevel=6)
    if unsure := doubtful(top.columns):
        message = (
            f"In {path}, {listing(unsure)} are taken for annotation. Rename any that is a sample."
        )
        warnings.warn(message, DataWarning, stacklevel=6)
    return samples


def _are_values(labels: Collection[str]) -> bool:
    """Whether labels look like measurements. Doses and times are decimals too, but in order."""
    decimals = [float(label.replace(",", ".")) for label in labels if DECIMAL.fullmatch(label)]
    return 2 * len(decimals) > len(labels) and sorted(decimals) not in (decimals, decimals[::-1])
