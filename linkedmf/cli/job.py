"""What every command does around its work: check, read, show progress, write, report errors."""

import signal
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import typer

from linkedmf.cli.parsing import fit_options, named_sources, source
from linkedmf.cli.progress import progress
from linkedmf.cli.study import Study
from linkedmf.cli.writing import Content, check_destination, write_files
from linkedmf.core.devices import device_namespace
from linkedmf.core.errors import DataWarning, InputError
from linkedmf.io.tables.containers import SCVERSE


@dataclass(frozen=True)
class Outcome:
    """What a command prints, and the files that it writes."""

    shown: Sequence[object]
    files: Iterable[tuple[str, Content]]


# From a study and the options of a fit to the outcome.
Work: TypeAlias = Callable[[Study, dict[str, Any]], Outcome]
# Checks that files of these names can be written, from these inputs (None is no file).
Claim: TypeAlias = Callable[[Sequence[str], Sequence[Any]], None]


def on_study(
    given: Mapping[str, Any],
    claim: Claim,
    files: Callable[[Sequence[str]], Sequence[str]],
    work: Work,
    *,
    covariates: bool = False,
) -> Outcome:
    """Read a study and work on it. `files` names the outputs from the row sets' names.

    The table of samples must name the cohorts, unless the command also takes `covariates` from it.
    """
    sources = named_sources(given["tables"])
    paths = [path for path, _ in sources.values()]
    samples = given["samples"] and source(given["samples"])
    if given["group_by"] and not samples and paths[0].suffix.lower() in SCVERSE:
        samples = next(iter(sources.values()))
    if (samples is None) != (given["group_by"] is None) and not (covariates and samples):
        raise InputError(
            "--samples and --group-by go together: a table, and its column of cohorts."
        )
    device_namespace(given["device"])
    options, inputs = fit_options(given), [*paths, samples and samples[0]]
    claim(files(list(sources)), inputs)
    study = Study.read(
        sources, samples, given["group_by"], aggregate=given["aggregate"], layer=given["layer"]
    )
    claim(files(list(map(str, study.data.row_sets))), inputs)
    outcome = work(study, options)
    return Outcome([study.data, *outcome.shown], outcome.files)


def perform(given: Mapping[str, Any], work: Callable[[Mapping[str, Any], Claim], Outcome]) -> None:
    """Do some work and write its files. Whatever stops it is one message."""
    out, claims = Path(given["out"]), []

    def claim(names: Sequence[str], inputs: Sequence[Any]) -> None:
        paths = [Path(path) for path in inputs if path]
        check_destination(out, names, inputs=paths, overwrite=given["overwrite"])
        claims.append((names, inputs))

    try:
        with warnings.catch_warnings(record=True) as caught, progress(quiet=given["quiet"]):
            warnings.simplefilter("always", DataWarning)
            outcome = work(given, claim)
            claim(*claims[-1])  # again, since another run may have written there meanwhile
            write_files(out, outcome.files)
    except KeyboardInterrupt as error:
        typer.echo("Interrupted.", err=True)
        raise typer.Exit(128 + signal.SIGINT) from error
    except Exception as error:
        typer.echo(f"Error: {_explained(error)}", err=True)
        raise typer.Exit(1) from error
    shown = "\n\n".join(map(str, outcome.shown))
    for note in dict.fromkeys(str(each.message) for each in caught):
        if note not in shown:
            typer.echo(f"Note: {note}", err=True)
    typer.echo(f"{shown}\n\nWrote {', '.join(claims[-1][0])} to {out}")


def _explained(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory. Keep fewer features with --variable."
    if isinstance(error, InputError | OSError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"a fault in linkedmf, which is worth reporting: {type(error).__name__} at "
        f"{Path(place.filename).name}:{place.lineno}: {error}"
    )
