"""What every command does around its work: check, read, show progress, write, report errors."""

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import typer

from linkedmf.cli.options import CENTERS, named_paths
from linkedmf.cli.progress import progress
from linkedmf.core.devices import device_namespace
from linkedmf.core.errors import DataWarning, InputError
from linkedmf.io.study import Study
from linkedmf.io.writing import check_destination, write_tables


@dataclass(frozen=True)
class Outcome:
    """What a command prints, and the tables that it writes."""

    shown: Sequence[object]
    tables: Iterable[tuple[str, pd.DataFrame]]


# From a study and the options of a fit to the outcome.
Work: TypeAlias = Callable[[Study, dict[str, Any]], Outcome]


def run(
    given: Mapping[str, Any], files: Callable[[Collection[str]], Sequence[str]], work: Work
) -> None:
    """Run a command on a study. `files` names its outputs from the row sets' names."""
    samples = given["samples"] and Path(given["samples"])
    options = {name: given[name] for name in ("modules", "noise", "device", "seed")}
    with reported():
        paths = named_paths(given["tables"])
        if (samples is None) != (given["group_by"] is None):
            raise InputError(
                "--samples and --group-by go together: a table, and its column of cohorts."
            )
        device_namespace(given["device"])

    def read_and_work() -> Outcome:
        study = Study.read(paths, samples, given["group_by"])
        outcome = work(study, options | {"center": CENTERS[given["center"]]})
        return Outcome([study.data, *outcome.shown], outcome.tables)

    perform(given, files(paths), [*paths.values(), samples], read_and_work)


def perform(
    given: Mapping[str, Any],
    names: Sequence[str],
    inputs: Sequence[Any],
    work: Callable[[], Outcome],
) -> None:
    """Do work that reads the `inputs` (None is no file), and write its tables under `names`."""
    out, paths = Path(given["out"]), [Path(path) for path in inputs if path]
    check = partial(check_destination, out, names, inputs=paths, overwrite=given["overwrite"])
    # The results print their warnings about the data as notes.
    with (
        reported(),
        warnings.catch_warnings(action="ignore", category=DataWarning),
        progress(quiet=given["quiet"]),
    ):
        check()
        outcome = work()
        check()  # again, since another run may have written there meanwhile
        write_tables(out, outcome.tables)
    typer.echo("\n\n".join(map(str, [*outcome.shown, f"Wrote {', '.join(names)} to {out}"])))


@contextmanager
def reported() -> Iterator[None]:
    """Turn an error that the user can mend into one message and exit status 1."""
    try:
        yield
    except (InputError, OSError, MemoryError) as error:
        typer.echo(f"Error: {str(error) or 'out of memory'}", err=True)
        raise typer.Exit(1) from error
