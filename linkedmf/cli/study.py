"""A study as files: from the NAME=FILE arguments to a grid, and back to a table for each file."""

import logging
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from numpy.typing import DTypeLike

from linkedmf.cli.options import OnStudy, Report
from linkedmf.cli.writing import Destination
from linkedmf.core.errors import DataWarning, InputError, listing, quote
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS
from linkedmf.core.inputs.spelling import caseless, matching, respelled
from linkedmf.core.inputs.tables import Table
from linkedmf.io.tables.files import SCVERSE, read_scverse
from linkedmf.io.tables.reading import read_parts, read_sample_text

logger = logging.getLogger(__name__)

SHOWN_COLUMNS = 20
PORTABLE_NAME = re.compile(r"\w[\w +-]*")  # can start a file's name on any system


class Source(NamedTuple):
    """A file, and perhaps one of its sheets or modalities."""

    path: Path
    part: str | None

    @classmethod
    def parse(cls, argument: str | Path) -> "Source":
        """Read FILE, or FILE#PART."""
        path = Path(argument).expanduser()
        stem, _, part = path.name.rpartition("#")
        return cls(path.with_name(stem), part) if stem and not path.is_file() else cls(path, None)

    @property
    def is_scverse(self) -> bool:
        return self.path.suffix.lower() in SCVERSE


@dataclass(frozen=True)
class Study:
    """The grid of a study's files, and its table of samples as text, if it has one."""

    data: LinkedMatrices
    samples: pd.DataFrame | None
    file_samples: list[pd.Index]  # the samples of each row set, in the order of its file

    def table(self, grid: LinkedMatrices, i: int, dtype: DTypeLike) -> pd.DataFrame:
        """Return row set `i` of a result in its file's order. Samples that it lacked come last."""
        rows, cols = grid.axes
        labels = cols.index.get_level_values("sample")
        # Where two files spell a sample differently, the grid has the first one's spelling.
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            orders = [respelled(samples, labels, "") for samples in self.file_samples]
        order = orders[i].append(orders).unique()
        values = grid.row_set(i).astype(dtype, copy=False)[:, labels.get_indexer(order)]
        return pd.DataFrame(values, rows.labels[i], order, copy=False)


def read_study(given: OnStudy, out: Destination, outputs: Sequence[str]) -> Study:
    """Read each table as a row set, with the samples split by --group-by.

    The `outputs` are reserved first. In their names, "{}" stands for each row set.
    """
    sources = _named_sources(given.tables)
    first = next(iter(sources.values()))
    sample_file = Source.parse(given.samples) if given.samples else None
    if given.group_by and not sample_file and first.is_scverse:
        sample_file = first
    # A report also takes covariates from the table of samples, so it needs no --group-by.
    only_covariates = sample_file and isinstance(given, Report)
    if (sample_file is None) != (given.group_by is None) and not only_covariates:
        raise InputError("--samples and --group-by go together: a table, and its cohorts' column.")
    inputs = [source.path for source in (*sources.values(), sample_file) if source]
    out.reserve([name.format(row_set) for row_set in sources for name in outputs], inputs)

    read_once = cache(read_scverse)  # one file can hold the samples and several modalities
    samples = groups = None
    if sample_file:
        samples = read_sample_text(*sample_file, read_once)
        if given.group_by is not None:
            groups = samples[find_column(samples, given.group_by, sample_file.path)]
    read = partial(read_parts, aggregate=given.aggregate, keep_sparse=True, read_scverse=read_once)
    any_scverse = any(source.is_scverse for source in sources.values())
    tables: dict[Any, Any] = {}
    for name, source in sources.items():
        logger.info("Reading %s", source.path)
        # --layer is for the files that have layers. If none has, the reader refuses it.
        layer = given.layer if source.is_scverse or not any_scverse else None
        parts = read(source.path, part=source.part, layer=layer)
        parts = {name: parts.popitem()[1]} if len(parts) == 1 else parts
        for row_set in parts:
            _check_name(str(row_set), tables, str(source.path))
        tables |= parts
    # A file with several platforms names its row sets only now.
    out.reserve([name.format(row_set) for row_set in tables for name in outputs], inputs)
    orders = [t.labels[COLS] if isinstance(t, Table) else t.columns for t in tables.values()]
    return Study(LinkedMatrices.vertical(tables, groups=groups), samples, orders)


def find_column(table: pd.DataFrame, name: str, path: Path) -> str:
    """Return the name of the column of a table of samples that is `name`, in any letter case."""
    if len(found := matching(name, table.columns, caseless)) != 1:
        raise InputError(
            f"{path} has {len(found) or 'no'} columns named {quote(name)}. "
            f"Its columns are {listing(table.columns, SHOWN_COLUMNS)}."
        )
    return table.columns[found[0]]


def _named_sources(arguments: Sequence[str]) -> dict[str, Source]:
    """Read NAME=FILE#PART arguments. A bare FILE is named by its part, or up to its first dot."""
    sources: dict[str, Source] = {}
    for argument in arguments:
        name, equals, file = argument.partition("=")
        bare = not equals or Path(argument).is_file()
        source = Source.parse(argument if bare else file)
        name = (source.part or source.path.name.partition(".")[0]) if bare else name
        _check_name(name, sources, argument)
        sources[name] = source
    return sources


def _check_name(name: str, taken: Iterable[object], source: str) -> None:
    """Raise unless a row set's name can be that of a new file, on any system."""
    if not PORTABLE_NAME.fullmatch(name):
        raise InputError(
            f"{name!r} in {source!r} cannot name a table. Write NAME=FILE, with letters, "
            "digits, spaces, '_', '+' and '-' in the name."
        )
    if same := [other for other in taken if caseless(other) == caseless(name)]:
        raise InputError(f"Two tables have one name: {listing([*same, name])}. Write NAME=FILE.")
