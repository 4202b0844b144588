"""Writing results into a folder, without losing what is there."""

import csv
import io
import logging
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from linkedmf.core.errors import InputError, listing
from linkedmf.io.atomic import staging

logger = logging.getLogger(__name__)

# A table to write as TSV, a text, or a function that writes to a path.
Content: TypeAlias = pd.DataFrame | str | Callable[[Path], object]

CELLS_AT_ONCE = 2**21  # numbers become text this many at a time, to bound the memory


@dataclass
class Destination:
    """The folder for a command's results, and the files that the command will write there."""

    folder: Path
    overwrite: bool
    names: Sequence[str] = ()
    inputs: Sequence[Path] = ()

    def reserve(self, names: Iterable[str], inputs: Sequence[Path]) -> None:
        """Name the files to write. Raises if they would replace an input or earlier results."""
        self.names, self.inputs, folder = list(dict.fromkeys(names)), inputs, self.folder
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"Cannot write into {folder}: {nearest} is not a folder.")
        tempfile.TemporaryFile(dir=nearest).close()  # a read-only folder fails before the fit
        taken = [folder / name for name in self.names if (folder / name).exists()]
        for path in taken:
            if path.is_dir() or any(file.exists() and path.samefile(file) for file in inputs):
                kind = "a folder" if path.is_dir() else "one of the inputs"
                raise InputError(f"The output {path} would replace {kind}. Choose another --out.")
        if taken and not self.overwrite:
            raise InputError(
                f"{folder} already holds {listing(path.name for path in taken)}. "
                "Choose another --out, or pass --overwrite."
            )

    def write(self, contents: Iterable[Content]) -> None:
        """Write the reserved files, in order. None takes its place until all are written."""
        self.reserve(self.names, self.inputs)  # another run may have written there meanwhile
        self.folder.mkdir(parents=True, exist_ok=True)
        with staging(self.folder) as new:
            for name, content in zip(self.names, contents, strict=True):
                logger.info("Writing %s", name)
                if isinstance(content, pd.DataFrame):
                    _write_tsv(new / name, content)
                elif isinstance(content, str):
                    (new / name).write_text(content, "utf-8", "replace")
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
