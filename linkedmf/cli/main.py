"""The `linkedmf` command."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import linkedmf as lmf
from linkedmf.cli import options as shared
from linkedmf.cli.job import Outcome, perform, run
from linkedmf.io.study import (
    FIT_FILES,
    HOLDOUT_FILES,
    REPORT_FILES,
    SAVED_FIT,
    Study,
    fit_tables,
    imputed_files,
)

app = typer.Typer(
    help="Shared and specific structure in linked matrices, and their missing values.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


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
    """Decompose the tables; write loadings, scores, means, noise, a summary and fit.h5."""

    def work(study: Study, options: dict[str, Any]) -> Outcome:
        found = shared.fit_by(method, study.data, options)
        return Outcome([found], [*fit_tables(found), (SAVED_FIT, partial(lmf.save, found))])

    run(context.params, lambda names: [*FIT_FILES, SAVED_FIT], work)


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
    """Fill the holes; write NAME.tsv, with NAME.sd.tsv and NAME.imputed.tsv."""

    def work(study: Study, options: dict[str, Any]) -> Outcome:
        found = lmf.ev_bidifac(study.data, **options)
        filled = lmf.impute(
            study.data, method=method, fit=found, censoring=censoring, device=device, seed=seed
        )
        return Outcome([found, filled], study.imputed_tables(filled))

    run(context.params, lambda names: [f for name in names for f in imputed_files(name)], work)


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
    """Hide some values and fill them; write the error and coverage by block and by feature."""

    def work(study: Study, options: dict[str, Any]) -> Outcome:
        options |= {"methods": method} if method else {}
        found = lmf.holdout(study.data, share=share, repeats=repeats, **options)
        results = (table.set_index("method") for table in (found.blocks, found.features))
        return Outcome([found], zip(HOLDOUT_FILES, results, strict=True))

    run(context.params, lambda names: HOLDOUT_FILES, work)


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
    """Fit, and test the samples' covariates; write report.html, tables.xlsx and fit.h5."""
    from linkedmf.cli.reporting import reported  # matplotlib is slow to import

    run(
        context.params,
        lambda names: REPORT_FILES,
        partial(reported, context.params),
        covariates=True,
    )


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
    """Recommend new items to every user; write recommendations.tsv."""
    from linkedmf.cli import recommending  # numba is slow to import

    perform(context.params, partial(recommending.recommendations, context.params))
