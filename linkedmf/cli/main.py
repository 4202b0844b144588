"""The `linkedmf` command."""

import inspect
from typing import Annotated, Any

import typer

import linkedmf as lmf
from linkedmf.cli.options import Common, Fit, Holdout, Impute, Recommend, Report

app = typer.Typer(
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
def _main(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Shared and specific structure in linked matrices, and their missing values."""


def _add_command(options: type[Common]) -> None:
    """Add the command whose arguments are the fields of a dataclass, and which has its name."""
    name = options.__name__.lower()

    def command(**given: Any) -> None:
        from linkedmf.cli import commands, job  # only now, since they are slow to import

        job.perform(getattr(commands, name), options(**given))

    # Typer reads the arguments from the signature. The help lists the common options last.
    fields = inspect.signature(options).parameters.values()
    ordered = sorted(fields, key=lambda field: hasattr(Common, field.name))
    vars(command)["__signature__"] = inspect.Signature(ordered)
    app.command(name, help=options.__doc__)(command)


for options in (Fit, Impute, Holdout, Report, Recommend):
    _add_command(options)
