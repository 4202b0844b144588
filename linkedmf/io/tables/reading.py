"""`read` and `read_samples`: from a file of any format to the reader of that format."""

import os
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

import pandas as pd

from linkedmf.core.errors import InputError, check_choice, listing, quote
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.inputs.adapters import anndata_table, anndata_values
from linkedmf.core.inputs.tables import as_numbers
from linkedmf.core.memory import check_dense
from linkedmf.io.tables import dialects, files, wide
from linkedmf.io.tables.delimited import MISSING, Delimited, plain_numbers, trimmed
from linkedmf.io.tables.long import merged, roles, widened

Aggregate: TypeAlias = Literal["mean", "median", "sum", "max", "first"]
# What a file holds, by platform. The key is None if the file names no platform.
Parts: TypeAlias = dict[Hashable, Any]

# cBioPortal's and TCGA's spellings of a missing value.
UNRECORDED = ("[not available]", "[not applicable]", "[not evaluated]", "[unknown]")


def read(
    path: str | os.PathLike[str],
    *,
    part: str | None = None,
    layer: str | None = None,
    long: Sequence[str] | None = None,
    aggregate: Aggregate | None = None,
) -> pd.DataFrame | LinkedMatrices:
    """Read a table of measurements, as features × samples.

    Labels stay text, and columns of annotation are left out.

    Parameters
    ----------
    path : str or path-like
        CSV or TSV (plain or gzipped), Excel, Parquet, GCT, a GEO series matrix, the output of
        MaxQuant, featureCounts, cBioPortal or R, a long table, h5ad or h5mu.
    part : str, optional
        The sheet, the modality, the platform of a long table, or the MaxQuant quantity to read.
    layer : str, optional
        The layer of an h5ad or h5mu file to read. By default it is `X`.
    long : sequence of str, optional
        For a long table whose columns have unusual names: the names of the feature, the sample,
        the value and perhaps the platform.
    aggregate : str, optional
        How to merge repeated features: "mean", "median", "sum", "max" or "first".
        By default they are kept, and a grid refuses them.

    Returns
    -------
    DataFrame or LinkedMatrices
        A DataFrame of shape (features, samples), with NaN where a value is missing. An h5mu file
        or a long table that holds several platforms gives a `LinkedMatrices` with a row set for
        each, unless `part` names one.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> lmf.read("data/rna.tsv").shape
    (200, 70)
    """
    tables = read_parts(Path(path), part=part, layer=layer, long=long, aggregate=aggregate)
    try:
        return LinkedMatrices.vertical(tables) if len(tables) > 1 else tables.popitem()[1]
    except InputError as error:
        raise InputError(f"The platforms in {path} do not form a grid. {error}") from error


def read_samples(path: str | os.PathLike[str], *, part: str | None = None) -> pd.DataFrame:
    """Read a table of samples, such as a clinical table.

    Parameters
    ----------
    path : str or path-like
        Text, Excel or Parquet with one row for each sample, and its label in the first column.
        From a GEO series matrix, GCT, h5ad or h5mu file, the annotation of the samples is read.
    part : str, optional
        The sheet of a workbook, or the modality of an h5mu file.

    Returns
    -------
    DataFrame
        Of shape (samples, columns), indexed by label. A column of numbers becomes numeric, unless
        a leading zero shows it to hold codes. Every other column stays text.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> lmf.read_samples("data/samples.tsv")["tissue"].value_counts().to_dict()
    {'tumor': 40, 'normal': 30}
    """
    return with_numbers(read_sample_text(Path(path), part), Path(path))


def read_parts(
    path: Path,
    *,
    part: str | None,
    layer: str | None,
    aggregate: Aggregate | None,
    long: Sequence[str] | None = None,
    keep_sparse: bool = False,
    read_scverse: Callable[[Path], Any] = files.read_scverse,
) -> Parts:
    """Read each platform in a file as a DataFrame. The first arguments are those of `read`.

    With `keep_sparse`, the values of an h5ad or h5mu file come as they are stored, in an input
    `Table`. A caller that needs such a file twice can pass a `read_scverse` that caches it.
    """
    check_choice("aggregate", aggregate, (None, *get_args(Aggregate)))
    suffix = path.suffix.lower()
    if layer is not None and suffix not in files.SCVERSE:
        raise InputError(f"Only h5ad and h5mu files have layers; got layer={layer!r} for {path}.")
    tables: Parts = {}
    if suffix in files.SCVERSE:
        container = read_scverse(path)
        convert = anndata_table if keep_sparse and not aggregate else _as_frame
        modalities = dict(container.mod) if suffix == ".h5mu" else {None: container}
        for name, adata in _select(modalities, part, path).items():
            place = f"file {path}" if name is None else f"modality {name!r} of {path}"
            tables[name] = convert(adata, layer, place)
    elif suffix in files.PARQUET:
        tables = _select(_from_frame(files.read_parquet(path), long, aggregate, path), part, path)
    else:
        text = files.read_text_or_sheet(path, part)
        tables = _from_text(text, None if suffix in files.EXCEL else part, long, aggregate, path)
    return {name: merged(t, aggregate) if aggregate else t for name, t in tables.items()}


def read_sample_text(
    path: Path, part: str | None, read_scverse: Callable[[Path], Any] = files.read_scverse
) -> pd.DataFrame:
    """Read a table of samples with every cell as it is spelled, or as it is stored."""
    if path.suffix.lower() in files.SCVERSE:
        container = read_scverse(path)
        modalities = getattr(container, "mod", {})
        obs: pd.DataFrame = container.obs
        # A MuData calls a modality's column "rna:batch". It is added as plain "batch" too.
        for adata in [modalities[part]] if part in modalities else modalities.values():
            obs = obs.join(adata.obs[adata.obs.columns.difference(obs.columns)])
        return obs
    if path.suffix.lower() in files.PARQUET:
        table = files.read_parquet(path)
        return table.iloc[:, 1:].set_axis(pd.Index(table.iloc[:, 0].map(str)))
    text = files.read_text_or_sheet(path, part)
    if found := dialects.gct(path, text) or dialects.geo(path, text):
        return found[1]
    table = trimmed(Delimited.of(path, text).texts((*MISSING, *UNRECORDED)), path)
    if table.index.name == "PATIENT_ID" and "SAMPLE_ID" in table:  # cBioPortal's table of samples
        return table.reset_index().set_index("SAMPLE_ID")
    return table


def with_numbers(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Return a table of samples with each column of text made numeric, if it can be."""
    table = table.copy()
    for position, (_, cells) in enumerate(table.items()):
        if cells.dtype == "object" and not cells.dropna().astype(str).str.match(r"0\d").any():
            with suppress(TypeError, ValueError):  # the column holds words
                plain = plain_numbers(cells.to_frame(), path).iloc[:, 0]
                table.isetitem(position, pd.to_numeric(plain).array)
    return table.copy()  # or pandas would warn later that the table is fragmented


def _as_frame(adata: Any, layer: str | None, name: str) -> Any:
    anndata_values(adata, layer, name)  # raises if the layer is absent
    check_dense(adata.shape[::-1], 8)
    return adata.to_df(layer).T.astype(float)


def _select(parts: dict[Any, Any], part: str | None, path: Path) -> Parts:
    """Return the part of this name, or all of them for None."""
    if part is not None and part not in parts:
        known = listing(name for name in parts if name is not None) or "only one table"
        raise InputError(f"{path} has no part {quote(part)}; it has {known}.")
    return parts if part is None else {part: parts[part]}


def _from_text(
    text: str, part: str | None, long: Sequence[str] | None, aggregate: str | None, path: Path
) -> Parts:
    if gct := dialects.gct(path, text):
        return _select({None: trimmed(gct[0], path)}, part, path)
    series = dialects.geo(path, text)
    if (source := series[0] if series else Delimited.of(path, text)) is None:
        raise InputError(
            f"{path} has no values. GEO keeps those of a sequencing study in supplementary files."
        )
    if (proteins := dialects.maxquant(source, part)) is not None:
        return {None: trimmed(proteins, path)}
    if columns := roles(source.header, long, path):
        cells = source.records([*columns[:2], *columns[3:]], columns[2])[columns]
        return _select(widened(cells, aggregate, path), part, path)
    return _select({None: wide.from_text(source)}, part, path)


def _from_frame(
    table: pd.DataFrame, long: Sequence[str] | None, aggregate: str | None, path: Path
) -> Parts:
    if not (columns := roles(list(table.columns), long, path)):
        return {None: wide.from_frame(table, path)}
    table = table.iloc[:, columns].set_axis(range(len(columns)), axis=1)
    cells = table.astype(object).map(str, na_action="ignore")
    cells[2] = as_numbers(table[[2]], str(path))
    return widened(cells, aggregate, path)
