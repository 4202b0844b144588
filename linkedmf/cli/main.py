"""The `linkedmf` command."""

from typing import Annotated, Any, Literal

import typer

import linkedmf as lmf
from linkedmf.cli import options as shared
from linkedmf.cli.job import Outcome, run
from linkedmf.io.study import FIT_FILES, HOLDOUT_FILES, Study, fit_tables, imputed_files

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
    modules: shared.Modules = "auto",
    center: shared.Center = "group",
    noise: shared.Noise = "feature",
    device: shared.Device = "cpu",
    seed: shared.Seed = 0,
    overwrite: shared.Overwrite = False,
    quiet: shared.Quiet = False,
) -> None:
    """Decompose the tables; write loadings, scores, means, noise and a summary."""

    def work(study: Study, options: dict[str, Any]) -> Outcome:
        found = lmf.ev_bidifac(study.data, **options)
        return Outcome([found], fit_tables(found))

    run(context.params, lambda names: FIT_FILES, work)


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
    share: Annotated[
        float, typer.Option(help="The share of entries, columns and rows to hide.")
    ] = 0.05,
    repeats: Annotated[int, typer.Option(min=1, help="The number of masks.")] = 3,
    modules: shared.Modules = "auto",
    center: shared.Center = "group",
    noise: shared.Noise = "feature",
    device: shared.Device = "cpu",
    seed: shared.Seed = 0,
    overwrite: shared.Overwrite = False,
    quiet: shared.Quiet = False,
) -> None:
    """Hide some values and fill them; write the error and coverage by block and by feature."""

    def work(study: Study, options: dict[str, Any]) -> Outcome:
        found = lmf.holdout(study.data, share=share, repeats=repeats, **options)
        results = (table.set_index("method") for table in (found.blocks, found.features))
        return Outcome([found], zip(HOLDOUT_FILES, results, strict=True))

    run(context.params, lambda names: HOLDOUT_FILES, work)
