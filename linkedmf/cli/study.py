"""A study as files: its tables in, and the tables of its results out."""

import logging
import re
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from linkedmf.core.errors import DataWarning, InputError, listing, quote
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS
from linkedmf.core.inputs.spelling import respelled
from linkedmf.core.inputs.tables import Table
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.variance import module_name
from linkedmf.io.tables.containers import SCVERSE
from linkedmf.io.tables.reading import read_tables, scverse_tables
from linkedmf.io.tables.sample_tables import read_sample_text

if TYPE_CHECKING:
    from linkedmf.imputation.result import Imputation

logger = logging.getLogger(__name__)

FIT_FILES = ("summary.tsv", "loadings.tsv", "scores.tsv", "means.tsv", "noise_sd.tsv")
SAVED_FIT = "fit.h5"
REPORT_FILES = ("report.html", "tables.xlsx", SAVED_FIT)
HOLDOUT_FILES = ("holdout_blocks.tsv", "holdout_features.tsv")
SHOWN_COLUMNS = 20
NAME = re.compile(r"\w[\w +-]*")

# A file, and perhaps its sheet or modality.
Source: TypeAlias = tuple[Path, str | None]


@dataclass(frozen=True)
class Study:
    """The grid of a study's files, and the order in which each file listed its samples."""

    data: LinkedMatrices
    file_samples: Sequence[pd.Index]

    @classmethod
    def read(
        cls,
        sources: Mapping[str, Source],
        samples: Source | None,
        group_by: str | None,
        *,
        aggregate: Any,
        layer: str | None,
    ) -> "Study":
        """Read the files' tables as row sets, split by a column of the table of samples."""
        groups = (
            None
            if samples is None or group_by is None
            else column(read_sample_text(*samples), group_by, samples[0])
        )
        tables: dict[Hashable, Any] = {}
        for name, (path, part) in sources.items():
            logger.info("Reading %s", path)
            layered = path.suffix.lower() in SCVERSE or not any(
                p.suffix.lower() in SCVERSE for p, _ in sources.values()
            )
            found: dict[Any, Any] = (
                scverse_tables(path, part, layer)  # these stay sparse
                if path.suffix.lower() in SCVERSE and not aggregate
                else read_tables(
                    path, part=part, aggregate=aggregate, layer=layer if layered else None
                )
            )
            named: dict[Any, Any] = {name: found.popitem()[1]} if len(found) == 1 else found
            for own in named:
                check_name(str(own), map(str, tables), str(path))
            tables |= named
        # A sample that two files spell differently is written as the first one spells it.
        data = LinkedMatrices.vertical(tables, groups=groups)
        known = data.axes[COLS].index.get_level_values("sample")
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            return cls(data, [respelled(_samples(table), known, "") for table in tables.values()])

    def imputed_tables(self, filled: "Imputation") -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield each row set's values, sd and marks, with the samples that it lacked last."""
        rows, cols = filled.values.axes
        in_grid = cols.index.get_level_values("sample")
        for i, own in enumerate(self.file_samples):
            order = own.append(list(self.file_samples)).unique()
            columns = in_grid.get_indexer(order)
            grids = (
                (filled.values, np.float64),
                (filled.sd, np.float32),
                (filled.was_missing, np.uint8),
            )
            for name, (grid, dtype) in zip(imputed_files(str(rows.names[i])), grids, strict=True):
                logger.info("Writing %s", name)
                values = grid.row_set(i).astype(dtype, copy=False)
                yield name, pd.DataFrame(values[:, columns], rows.labels[i], order, copy=False)


def _samples(table: Table | pd.DataFrame) -> pd.Index:
    return table.labels[COLS] if isinstance(table, Table) else table.columns


def imputed_files(row_set: str) -> tuple[str, ...]:
    """Name the files of a row set's filled values, their sd and their marks."""
    return f"{row_set}.tsv", f"{row_set}.sd.tsv", f"{row_set}.imputed.tsv"


def fit_tables(fit: Decomposition) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the tables of a fit, under the names in FIT_FILES."""
    summary = fit.summary().set_index("source")
    tables = summary, _flat(fit.loadings), _flat(fit.scores), fit.means, fit.noise_sd
    return zip(FIT_FILES, tables, strict=True)


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(
        [f"{module_name(int(own[0]))} component {own[1]}" for own in table.columns], axis=1
    )


def check_name(name: str, taken: Iterable[str], source: str) -> None:
    """Raise unless a row set's name can be that of a file of its own, on any system."""
    if not NAME.fullmatch(name):
        raise InputError(
            f"{name!r} in {source!r} cannot name a table. Write NAME=FILE, with letters, "
            "digits, spaces, '_', '+' and '-' in the name."
        )
    if same := [known for known in taken if known.casefold() == name.casefold()]:
        raise InputError(f"Two tables have one name: {listing([*same, name])}. Write NAME=FILE.")


def column(table: pd.DataFrame, name: str, path: Path) -> pd.Series:
    """Return one column of a table of samples, by its name in any letter case."""
    names = list(table.columns)
    matches = [n for n in names if n == name] or [
        n for n in names if n.casefold() == name.casefold()
    ]
    if len(matches) != 1:
        raise InputError(
            f"{path} has {len(matches) or 'no'} columns named {quote(name)}. "
            f"Its columns are {listing(names, SHOWN_COLUMNS)}."
        )
    return table[matches[0]]
