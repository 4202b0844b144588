"""The `linkedmf` command."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from linkedmf.cli.progress import progress
from linkedmf.core.devices import device_namespace
from linkedmf.core.errors import DataWarning, InputError, listing
from linkedmf.evb.fit import ev_bidifac
from linkedmf.evb.means import Center
from linkedmf.imputation.impute import impute
from linkedmf.io.study import FIT_FILES, Study, fit_tables, imputed_files
from linkedmf.io.writing import check_destination, write_tables

CENTERS: dict[str, Center] = {"group": True, "global": "global", "none": False}
# A row set's name becomes a file's name on any system.
NAME = re.compile(r"\w[\w +-]*")

app = typer.Typer(
    help="Shared and specific structure in linked matrices, and their missing values.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command(
    "fit", help="Decompose the tables; write loadings, scores, means, noise and a summary."
)
@app.command("impute", help="Fill the holes; write NAME.tsv, and NAME.imputed.tsv to mark them.")
def run(
    context: typer.Context,
    tables: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME=FILE...",
            help="One table for each platform: features in rows, samples in columns. CSV or TSV, "
            "plain or gzipped.",
        ),
    ],
    *,
    out: Annotated[Path, typer.Option(help="The folder for the results.")],
    samples: Annotated[
        Path | None, typer.Option(help="A table with one row for each sample, its label first.")
    ] = None,
    group_by: Annotated[
        str | None, typer.Option(help="The column of --samples that names each sample's cohort.")
    ] = None,
    modules: Annotated[
        Literal["auto", "all", "bidifac"], typer.Option(help="The modules on offer.")
    ] = "auto",
    center: Annotated[
        Literal["group", "global", "none"],
        typer.Option(help="Remove each feature's mean in each cohort, over all samples, or not."),
    ] = "group",
    noise: Annotated[
        Literal["feature", "block"], typer.Option(help="What has a noise level of its own.")
    ] = "feature",
    device: Annotated[Literal["cpu", "cuda"], typer.Option(help="Where to compute.")] = "cpu",
    seed: Annotated[int, typer.Option(min=0, help="Seeds the starting directions.")] = 0,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace earlier results.")
    ] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress.")] = False,
) -> None:
    """Run `fit` or `impute`, which differ only in what they write."""
    imputing = context.info_name == "impute"
    with _plain_errors(), progress(quiet=quiet):
        paths = _named_paths(tables)
        if (samples is None) != (group_by is None):
            raise InputError(
                "--samples and --group-by go together: a table, and its column of cohorts."
            )
        device_namespace(device)
        files = [file for name in paths for file in imputed_files(name)] if imputing else FIT_FILES
        inputs = [*paths.values(), *([samples] if samples else [])]
        check = partial(check_destination, out, files, inputs=inputs, overwrite=overwrite)
        check()
        study = Study.read(paths, samples, group_by)
        fit = ev_bidifac(
            study.data,
            modules=modules,
            center=CENTERS[center],
            noise=noise,
            device=device,
            seed=seed,
        )
        check()  # again, since another run may have written there meanwhile
        write_tables(
            out, study.imputed_tables(impute(study.data, fit=fit)) if imputing else fit_tables(fit)
        )
    typer.echo(f"{study.data}\n\n{fit}\n\nWrote {', '.join(files)} to {out}")


def _named_paths(arguments: Sequence[str]) -> dict[str, Path]:
    """Read NAME=FILE arguments. A bare FILE is named by what precedes its first dot."""
    paths: dict[str, Path] = {}
    for argument in arguments:
        name, equals, file = argument.partition("=")
        if not equals or Path(argument).is_file():
            name, file = Path(argument).name.partition(".")[0], argument
        if not NAME.fullmatch(name):
            raise InputError(
                f"{name!r} in {argument!r} cannot name a table. Write NAME=FILE, with letters, "
                "digits, spaces, '_', '+' and '-' in the name."
            )
        if same := [known for known in paths if known.casefold() == name.casefold()]:
            raise InputError(
                f"Two tables have one name: {listing([*same, name])}. Write NAME=FILE."
            )
        paths[name] = Path(file).expanduser()
    return paths


@contextmanager
def _plain_errors() -> Iterator[None]:
    """End with one message and no traceback, when the input or the system is at fault."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # the fit prints them as its notes
        try:
            yield
        except (InputError, OSError, MemoryError) as error:
            typer.echo(f"Error: {str(error) or 'out of memory'}", err=True)
            raise typer.Exit(1) from error
