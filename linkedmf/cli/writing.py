"""Writing results into a folder, without losing what is there."""

import csv
import io
import tempfile
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from linkedmf.core.errors import InputError, listing
from linkedmf.io.atomic import staging

# A table to write as TSV, or a function that writes a file.
Content: TypeAlias = pd.DataFrame | Callable[[Path], object]

# Numbers become text so many cells at a time, to bound the memory that takes.
CELLS_AT_ONCE = 2**21


def check_destination(
    folder: Path, names: Collection[str], *, inputs: Sequence[Path], overwrite: bool
) -> None:
    """Raise if these files cannot go into `folder`, or would replace what they should not."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write into {folder}: {nearest} is not a folder.")
    tempfile.TemporaryFile(dir=nearest).close()  # fails now, and not after the fit
    taken = [folder / name for name in names if (folder / name).exists()]
    for path in taken:
        if path.is_dir() or any(source.exists() and path.samefile(source) for source in inputs):
            kind = "a folder" if path.is_dir() else "one of the inputs"
            raise InputError(f"The output {path} would replace {kind}. Choose another --out.")
    if taken and not overwrite:
        raise InputError(
            f"{folder} already holds {listing(path.name for path in taken)}. "
            "Choose another --out, or pass --overwrite."
        )


def write_files(folder: Path, files: Iterable[tuple[str, Content]]) -> None:
    """Write files under their names. None takes its place until all are written."""
    folder.mkdir(parents=True, exist_ok=True)
    with staging(folder) as new:
        for name, content in files:
            if isinstance(content, pd.DataFrame):
                _write_tsv(new / name, content)
            else:
                content(new / name)


def _write_tsv(path: Path, table: pd.DataFrame) -> None:
    if table.empty or any(dtype.kind not in "fiu" for dtype in set(table.dtypes)):
        table.to_csv(path, sep="\t", lineterminator="\n")
        return
    # pyarrow writes the shortest digits that read back exactly, several times faster than pandas.
    # It would put every label in quotes, so the labels are written here.
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t")
    values, step = table.to_numpy(), max(1, CELLS_AT_ONCE // table.shape[1])
    with path.open("wb") as file:
        file.write(_line([*table.index.names, *table.columns]) + b"\n")
        for start in range(0, len(table), step):
            rows = slice(start, start + step)
            columns = [pa.array(column, from_pandas=True) for column in values[rows].T]
            text = io.BytesIO()
            pyarrow.csv.write_csv(pa.table(columns, names=[""] * len(columns)), text, options)
            text.seek(0)
            labels = table.index[rows].to_frame().to_numpy().tolist()
            file.writelines(
                _line([*label, ""]) + line for label, line in zip(labels, text, strict=True)
            )


def _line(cells: Sequence[object]) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerow(cells)
    return text.getvalue().removesuffix("\r\n").encode()
