"""The `linkedmf` command."""

from importlib import import_module
from pathlib import Path
from typing import Annotated, Literal

import typer

import linkedmf as lmf
from linkedmf.cli import options as shared

app = typer.Typer(
    help="Shared and specific structure in linked matrices, and their missing values.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _version(asked: bool) -> None:
    if asked:
        typer.echo(f"linkedmf {lmf.__version__}")
        raise typer.Exit


@app.callback()
def _before(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@app.command()
def fit(
    context: typer.Context,
    tables: shared.Tables,
    *,
    out: shared.Out,
    samples: shared.Samples = None,
    group_by: shared.GroupBy = None,
    method: shared.Method = "ev_bidifac",
    modules: shared.Modules = "auto",
    center: shared.Center = "group",
    noise: shared.Noise = "feature",
    family: shared.Family = None,
    variable: shared.Variable = None,
    aggregate: shared.Aggregate = None,
    layer: shared.Layer = None,
    device: shared.Device = "cpu",
    seed: shared.Seed = 0,
    overwrite: shared.Overwrite = False,
    quiet: shared.Quiet = False,
) -> None:
    """Find shared and specific modules. Writes loadings, scores, means, noise and fit.h5."""
    _run("fitting", context)


@app.command()
def impute(
    context: typer.Context,
    tables: shared.Tables,
    *,
    out: shared.Out,
    samples: shared.Samples = None,
    group_by: shared.GroupBy = None,
    method: Annotated[
        Literal["stack", "ev_bidifac"], typer.Option(help="The most accurate, or the model alone.")
    ] = "stack",
    censoring: Annotated[
        bool, typer.Option(help="Look for a limit of detection, and allow for it.")
    ] = True,
    modules: shared.Modules = "auto",
    center: shared.Center = "group",
    noise: shared.Noise = "feature",
    family: shared.Family = None,
    variable: shared.Variable = None,
    aggregate: shared.Aggregate = None,
    layer: shared.Layer = None,
    device: shared.Device = "cpu",
    seed: shared.Seed = 0,
    overwrite: shared.Overwrite = False,
    quiet: shared.Quiet = False,
) -> None:
    """Fill the holes, with error bars. Writes NAME.tsv, with NAME.sd.tsv and NAME.imputed.tsv."""
    _run("fitting", context)


@app.command()
def holdout(
    context: typer.Context,
    tables: shared.Tables,
    *,
    out: shared.Out,
    samples: shared.Samples = None,
    group_by: shared.GroupBy = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            help="stack, a --method of fit, knn, structure_mc, pmf or fm; repeat it for several. "
            "Default: stack and ev_bidifac."
        ),
    ] = None,
    share: Annotated[
        float, typer.Option(help="The share of entries, columns and rows to hide.")
    ] = 0.05,
    repeats: Annotated[int, typer.Option(min=1, help="The number of masks.")] = 3,
    modules: shared.Modules = "auto",
    center: shared.Center = "group",
    noise: shared.Noise = "feature",
    family: shared.Family = None,
    variable: shared.Variable = None,
    aggregate: shared.Aggregate = None,
    layer: shared.Layer = None,
    device: shared.Device = "cpu",
    seed: shared.Seed = 0,
    overwrite: shared.Overwrite = False,
    quiet: shared.Quiet = False,
) -> None:
    """Test imputation on hidden values. Writes errors and coverage, by block and by feature."""
    _run("fitting", context)


@app.command()
def report(
    context: typer.Context,
    tables: shared.Tables,
    *,
    out: shared.Out,
    samples: shared.Samples = None,
    group_by: shared.GroupBy = None,
    method: shared.Method = "ev_bidifac",
    covariate: Annotated[
        list[str] | None,
        typer.Option(help="A column of --samples to test; repeat it for several. Default: all."),
    ] = None,
    adjust: Annotated[
        list[str] | None, typer.Option(help="A column to adjust the tests for.")
    ] = None,
    survival: Annotated[
        tuple[str, str] | None,
        typer.Option(
            metavar="TIME EVENT", help="The columns of a survival time, and of its event."
        ),
    ] = None,
    holdout: Annotated[
        bool, typer.Option("--holdout", help="Also test the imputation on hidden values.")
    ] = False,
    modules: shared.Modules = "auto",
    center: shared.Center = "group",
    noise: shared.Noise = "feature",
    family: shared.Family = None,
    variable: shared.Variable = None,
    aggregate: shared.Aggregate = None,
    layer: shared.Layer = None,
    device: shared.Device = "cpu",
    seed: shared.Seed = 0,
    overwrite: shared.Overwrite = False,
    quiet: shared.Quiet = False,
) -> None:
    """Fit, and test the samples' covariates. Writes report.html, tables.xlsx and fit.h5."""
    _run("reporting", context)


@app.command()
def recommend(
    context: typer.Context,
    table: Annotated[
        Path,
        typer.Argument(
            help="A row for each interaction, under a header. CSV or TSV, plain or gzipped."
        ),
    ],
    *,
    out: shared.Out,
    user: Annotated[str, typer.Option(help="The column of users.")] = "user",
    item: Annotated[str, typer.Option(help="The column of items.")] = "item",
    rating: Annotated[
        str | None, typer.Option(help="The column of ratings. Without it, each row is a click.")
    ] = None,
    time: Annotated[str | None, typer.Option(help="The column of times.")] = None,
    user_features: shared.Features = None,
    item_features: shared.Features = None,
    model: Annotated[
        Literal["evb", "pmf", "bpr", "directau", "fm", "lightfm", "ncf", "popularity"],
        typer.Option(case_sensitive=False, help="The model, at its default settings."),
    ] = "evb",
    k: Annotated[
        int, typer.Option("--k", "-k", min=1, help="The number of items for each user.")
    ] = 10,
    evaluate: Annotated[
        bool, typer.Option("--evaluate", help="First test the model against popularity.")
    ] = False,
    device: shared.Device = "cpu",
    seed: shared.Seed = 0,
    overwrite: shared.Overwrite = False,
    quiet: shared.Quiet = False,
) -> None:
    """Recommend new items to every user. Writes recommendations.tsv."""
    _run("recommending", context)


def _run(module: str, context: typer.Context) -> None:
    """Do a command's work. It is imported only now, so that help and usage errors come at once."""
    from linkedmf.cli.job import perform

    work = getattr(import_module(f"linkedmf.cli.{module}"), str(context.command.name))
    perform(context.params, work)
