"""The arguments that the commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Tables = Annotated[
    list[str],
    Argument(
        metavar="NAME=FILE...",
        help="One table for each platform: features in rows, samples in columns. CSV, TSV, "
        "Excel, GCT, h5ad and more. FILE#PART picks a sheet or a modality.",
    ),
]
Out = Annotated[Path, Option(help="The folder for the results.")]
Samples = Annotated[
    Path | None, Option(help="A table with a row for each sample, its label first.")
]
GroupBy = Annotated[str | None, Option(help="The column of --samples that names the cohorts.")]
Features = Annotated[Path | None, Option(help="A table of features, with the id first.")]
Method = Annotated[
    Literal[
        "ev_bidifac",
        "bidifac",
        "eb_sep",
        "eb_joint",
        "nn_sep",
        "nn_joint",
        "ht_sep",
        "ht_joint",
        "jive",
        "ajive",
        "slide",
        "disco_sca",
        "gipca",
        "bifactor",
    ],
    Option(
        case_sensitive=False,
        metavar="NAME",
        help="ev_bidifac, bidifac, jive, ajive, slide, disco_sca, gipca, bifactor, or eb, nn or "
        "ht with _sep or _joint.",
    ),
]
Modules = Annotated[
    Literal["auto", "all", "search", "bidifac"], Option(help="The modules on offer.")
]
Center = Annotated[
    Literal["group", "global", "none"],
    Option(help="Remove each feature's mean in each cohort, over all samples, or not."),
]
Noise = Annotated[Literal["feature", "block"], Option(help="What has a noise level of its own.")]
Family = Annotated[
    list[str] | None,
    Option(help="gaussian, counts, intensity or binary; NAME=FAMILY for one table."),
]
Variable = Annotated[
    list[str] | None, Option(help="Keep the N most variable features, or NAME=N for one table.")
]
Aggregate = Annotated[
    Literal["mean", "median", "sum", "max", "first"] | None,
    Option(help="How to merge repeated features."),
]
Layer = Annotated[str | None, Option(help="The layer of h5ad and h5mu files, in place of X.")]
Device = Annotated[Literal["cpu", "cuda"], Option(help="Where the fits run.")]
Seed = Annotated[int, Option(min=0, help="Seeds everything random.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
Quiet = Annotated[bool, Option("--quiet", help="Show no progress.")]
