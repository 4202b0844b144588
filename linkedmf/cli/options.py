"""The arguments of each command, as a dataclass whose docstring is the command's help.

This module imports nothing heavy, so that help and usage errors come at once.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

FeatureFile = Annotated[Path | None, Option(help="A table of features, with the id first.")]
Named = Literal["ev_bidifac", "bidifac", "jive", "ajive", "slide", "disco_sca", "gipca", "bifactor"]
LowRank = Literal["eb_sep", "eb_joint", "nn_sep", "nn_joint", "ht_sep", "ht_joint"]


@dataclass(frozen=True, kw_only=True)
class Common:
    """The arguments of every command."""

    out: Annotated[Path, Option(help="The folder for the results.")]
    device: Annotated[Literal["cpu", "cuda"], Option(help="Where the fits run.")] = "cpu"
    seed: Annotated[int, Option(min=0, help="Seeds everything random.")] = 0
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier results.")] = False
    quiet: Annotated[bool, Option("--quiet", help="Show no progress.")] = False


@dataclass(frozen=True, kw_only=True)
class OnStudy(Common):
    """The arguments of the commands that read a study and fit it."""

    tables: Annotated[
        list[str],
        Argument(
            metavar="NAME=FILE...",
            help="One table for each platform: features in rows, samples in columns. CSV, TSV, "
            "Excel, GCT, h5ad and more. FILE#PART picks a sheet or a modality.",
        ),
    ]
    samples: Annotated[
        Path | None, Option(help="A table with a row for each sample, its label first.")
    ] = None
    group_by: Annotated[str | None, Option(help="The column of cohorts in --samples.")] = None
    modules: Annotated[
        Literal["auto", "all", "search", "bidifac"], Option(help="The modules on offer.")
    ] = "auto"
    center: Annotated[
        Literal["group", "global", "none"],
        Option(help="Remove each feature's mean in each cohort, over all samples, or not."),
    ] = "group"
    noise: Annotated[
        Literal["feature", "block"], Option(help="What has a noise level of its own.")
    ] = "feature"
    family: Annotated[
        list[str] | None,
        Option(help="gaussian, counts, intensity or binary; NAME=FAMILY for one table."),
    ] = None
    variable: Annotated[
        list[str] | None, Option(help="Keep the N most variable features, or NAME=N for one table.")
    ] = None
    tol: Annotated[
        float | None,
        Option(min=0, help="Stop when a cycle moves the fit by this share of its standard error."),
    ] = None
    max_cycles: Annotated[int | None, Option(min=1, help="The most cycles of a fit.")] = None
    max_rank: Annotated[
        int | None, Option(min=1, help="The most factors. Default: the data decide.")
    ] = None
    aggregate: Annotated[
        Literal["mean", "median", "sum", "max", "first"] | None,
        Option(help="How to merge repeated features."),
    ] = None
    layer: Annotated[str | None, Option(help="The layer of h5ad and h5mu files to read.")] = None


@dataclass(frozen=True, kw_only=True)
class Fit(OnStudy):
    """Find the factors. Writes their list, loadings, scores, means, noise and fit.h5."""

    method: Annotated[
        Literal[Named, LowRank],
        Option(
            case_sensitive=False,
            metavar="NAME",
            help="ev_bidifac, bidifac, jive, ajive, slide, disco_sca, gipca, bifactor, or eb, nn "
            "or ht with _sep or _joint.",
        ),
    ] = "ev_bidifac"


@dataclass(frozen=True, kw_only=True)
class Impute(OnStudy):
    """Fill the holes, with error bars. Writes NAME.tsv, with NAME.sd.tsv and NAME.imputed.tsv."""

    method: Annotated[
        Literal["stack", "ev_bidifac"], Option(help="The most accurate, or the model alone.")
    ] = "stack"
    censoring: Annotated[bool, Option(help="Allow for any limit of detection.")] = True


@dataclass(frozen=True, kw_only=True)
class Holdout(OnStudy):
    """Test imputation on hidden values. Writes errors and coverage, by block and by feature."""

    method: Annotated[
        list[str] | None,
        Option(
            help="stack, a --method of fit, knn, structure_mc, pmf or fm; repeat it for several. "
            "Default: stack and ev_bidifac."
        ),
    ] = None
    share: Annotated[float, Option(help="The share of entries, columns and rows to hide.")] = 0.05
    repeats: Annotated[int, Option(min=1, help="The number of masks.")] = 3


@dataclass(frozen=True, kw_only=True)
class Report(Fit):
    """Fit, and test the samples' covariates. Writes report.html, tables.xlsx and fit.h5."""

    covariate: Annotated[
        list[str] | None,
        Option(help="A column of --samples to test; repeat it for several. Default: all."),
    ] = None
    adjust: Annotated[list[str] | None, Option(help="A column to adjust the tests for.")] = None
    survival: Annotated[
        tuple[str, str] | None,
        Option(metavar="TIME EVENT", help="The columns of a survival time, and of its event."),
    ] = None
    holdout: Annotated[bool, Option("--holdout", help="Also test the imputation.")] = False


@dataclass(frozen=True, kw_only=True)
class Recommend(Common):
    """Recommend new items to every user. Writes recommendations.tsv."""

    table: Annotated[
        Path,
        Argument(help="A row for each interaction, under a header. CSV or TSV, plain or gzipped."),
    ]
    user: Annotated[str, Option(help="The column of users.")] = "user"
    item: Annotated[str, Option(help="The column of items.")] = "item"
    rating: Annotated[
        str | None, Option(help="The column of ratings. Without it, each row is a click.")
    ] = None
    time: Annotated[str | None, Option(help="The column of times.")] = None
    user_features: FeatureFile = None
    item_features: FeatureFile = None
    model: Annotated[
        Literal["evb", "pmf", "bpr", "directau", "fm", "lightfm", "ncf", "popularity"],
        Option(case_sensitive=False, help="The model, at its default settings."),
    ] = "evb"
    k: Annotated[int, Option("--k", "-k", min=1, help="The number of items for each user.")] = 10
    evaluate: Annotated[
        bool, Option("--evaluate", help="First test the model against popularity.")
    ] = False
