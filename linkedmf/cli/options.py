"""The arguments that the commands share."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from linkedmf.core.errors import InputError, listing
from linkedmf.evb.means import Center as CenterValue

CENTERS: dict[str, CenterValue] = {"group": True, "global": "global", "none": False}
# A row set's name becomes a file's name on any system.
NAME = re.compile(r"\w[\w +-]*")

Tables = Annotated[
    list[str],
    Argument(
        metavar="NAME=FILE...",
        help="One table for each platform: features in rows, samples in columns. CSV or TSV, "
        "plain or gzipped.",
    ),
]
Out = Annotated[Path, Option(help="The folder for the results.")]
Samples = Annotated[
    Path | None, Option(help="A table with a row for each sample, its label first.")
]
GroupBy = Annotated[str | None, Option(help="The column of --samples that names the cohorts.")]
Features = Annotated[Path | None, Option(help="A table of features, with the id first.")]
Modules = Annotated[Literal["auto", "all", "bidifac"], Option(help="The modules on offer.")]
Center = Annotated[
    Literal["group", "global", "none"],
    Option(help="Remove each feature's mean in each cohort, over all samples, or not."),
]
Noise = Annotated[Literal["feature", "block"], Option(help="What has a noise level of its own.")]
Device = Annotated[Literal["cpu", "cuda"], Option(help="Where the fits run.")]
Seed = Annotated[int, Option(min=0, help="Seeds everything random.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
Quiet = Annotated[bool, Option("--quiet", help="Show no progress.")]


def named_paths(arguments: Sequence[str]) -> dict[str, Path]:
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
