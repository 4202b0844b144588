"""A study as files: its tables in, and the tables of its results out."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from linkedmf.core.decomposition import Decomposition
from linkedmf.core.errors import InputError, listing, quote
from linkedmf.core.linked import LinkedMatrices
from linkedmf.core.presence import COLS, ROWS
from linkedmf.core.variance import module_name
from linkedmf.io.reading import read, read_sample_text

if TYPE_CHECKING:
    from linkedmf.imputation.result import Imputation

logger = logging.getLogger(__name__)

FIT_FILES = ("summary.tsv", "loadings.tsv", "scores.tsv", "means.tsv", "noise_sd.tsv")
HOLDOUT_FILES = ("holdout_blocks.tsv", "holdout_features.tsv")
SHOWN_COLUMNS = 20


@dataclass(frozen=True)
class Study:
    """The grid of a study's files, and the order in which each file listed its samples."""

    data: LinkedMatrices
    file_samples: Sequence[pd.Index]

    @classmethod
    def read(cls, paths: Mapping[str, Path], samples: Path | None, group_by: str | None) -> "Study":
        """Read one table for each row set, and split it by a column of the table of samples."""
        groups = None if samples is None or group_by is None else _column(samples, group_by)
        tables = {}
        for name, path in paths.items():
            logger.info("Reading %s", path)
            tables[name] = read(path)
        data = LinkedMatrices.vertical(tables, groups=groups)
        return cls(data, [table.columns for table in tables.values()])

    def imputed_tables(self, filled: "Imputation") -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield each row set's values, sd and marks, with the samples that it lacked last."""
        rows, cols = self.data.axes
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
                values = np.hstack([grid.block(i, j) for j in range(len(cols.names))], dtype=dtype)
                yield name, pd.DataFrame(values[:, columns], rows.labels[i], order, copy=False)


def imputed_files(row_set: str) -> tuple[str, ...]:
    """Name the files of a row set's filled values, their sd and their marks."""
    return f"{row_set}.tsv", f"{row_set}.sd.tsv", f"{row_set}.imputed.tsv"


def fit_tables(fit: Decomposition) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the tables of a fit, under the names in FIT_FILES."""
    summary = fit.summary().set_index("source")
    tables = summary, _components(fit, ROWS), _components(fit, COLS), fit.means, fit.noise_sd
    return zip(FIT_FILES, tables, strict=True)


def _components(fit: Decomposition, side: int) -> pd.DataFrame:
    """Put all modules' loadings, or scores, side by side: zero outside a module's sets."""
    axis, columns = fit.data.axes[side], {}
    for k, module in enumerate(fit.modules):
        inside = axis.within(module.support[side])
        for component, values in (module.scores if side == COLS else module.loadings).items():
            column = columns[f"{module_name(k)} component {component}"] = np.zeros(len(inside))
            column[inside] = values
    return pd.DataFrame(columns, axis.index)


def _column(path: Path, name: str) -> pd.Series:
    """Read one column of a table of samples, by its name in any letter case."""
    table = read_sample_text(path)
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
