"""Tables of samples, such as clinical tables, from files."""

import os
from pathlib import Path

import pandas as pd

from linkedmf.io.tables import containers, dialects
from linkedmf.io.tables.cells import MISSING, plain_numbers, texts, trimmed
from linkedmf.io.tables.delimited import Delimited

# cBioPortal's and TCGA's spellings of a missing value.
UNRECORDED = ("[not available]", "[not applicable]", "[not evaluated]", "[unknown]")


def read_samples(path: str | os.PathLike[str], *, part: str | None = None) -> pd.DataFrame:
    """Read a table of samples, such as a clinical table: one row a sample, its label first.

    Of a GEO series matrix, a GCT, an h5ad or an h5mu file, it reads what is recorded of the
    samples. A column of numbers becomes numeric, unless a leading zero shows it to hold codes;
    every other column stays text. `part` names a sheet of a workbook.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> lmf.read_samples("data/samples.tsv")["tissue"].value_counts().to_dict()
    {'tumor': 40, 'normal': 30}
    """
    table = read_sample_text(Path(path), part)
    for position, dtype in enumerate(table.dtypes):
        column = table.iloc[:, [position]]
        if dtype == "object" and not column.iloc[:, 0].dropna().astype(str).str.match(r"0\d").any():
            try:
                table.isetitem(
                    position, pd.to_numeric(plain_numbers(column, Path(path)).iloc[:, 0]).array
                )
            except (TypeError, ValueError):
                continue  # it holds text
    return table.copy()  # which joins the columns' blocks again


def read_sample_text(path: Path, part: str | None = None) -> pd.DataFrame:
    """Read a table of samples with every cell as it is spelled, or as it is stored."""
    if path.suffix.lower() in containers.SCVERSE:
        data = containers.scverse(path)
        parts = getattr(data, "mod", {})
        own = [parts[part]] if part in parts else parts.values()
        obs: pd.DataFrame = data.obs
        for each in own:  # a modality's columns also go by their plain names
            obs = obs.join(each.obs[each.obs.columns.difference(obs.columns)])
        return obs
    if path.suffix.lower() in containers.PARQUET:
        table = containers.parquet(path)
        return table.iloc[:, 1:].set_axis(pd.Index(table.iloc[:, 0].map(str)))
    text = containers.text_of(path, part)
    if found := dialects.gct(path, text) or dialects.geo(path, text):
        return found[1]
    source = Delimited.of(path, text)
    table = trimmed(texts(source, (*MISSING, *UNRECORDED)), path)
    if source.header[0] == "PATIENT_ID" and "SAMPLE_ID" in table:  # cBioPortal's table of samples
        return table.reset_index().set_index("SAMPLE_ID")
    return table
