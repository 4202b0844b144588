"""The work of `linkedmf report`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import linkedmf as lmf
from linkedmf.cli.job import Claim, Outcome, on_study
from linkedmf.cli.parsing import fit_by, source
from linkedmf.cli.study import REPORT_FILES, Study, column
from linkedmf.core.errors import InputError
from linkedmf.io.export.excel import write_workbook
from linkedmf.plotting.report import page

SHOWN_TESTS = 10_000  # in the workbook


def report(given: Mapping[str, Any], claim: Claim) -> Outcome:
    """Report on the study in the files."""
    return on_study(
        given, claim, lambda names: REPORT_FILES, partial(_reported, given), covariates=True
    )


def _reported(given: Mapping[str, Any], study: Study, options: dict[str, Any]) -> Outcome:
    """Fit, test the columns of the table of samples, and make the page and the workbook."""
    covariates, tests = _covariates(given)
    fit = fit_by(given["method"], study.data, options)
    sheets = {
        "variance": lmf.tl.variance_explained(fit),
        "components": fit.components.reset_index(),
        "top features": lmf.tl.top_features(fit),
    }
    found = (
        None
        if covariates is None
        else lmf.tl.associate(fit, covariates, seed=given["seed"], **tests)
    )
    if found is not None:
        sheets["associations"] = found[:SHOWN_TESTS]
    held = None
    if given["holdout"]:
        settings: dict[str, Any] = options | {"family": fit.families, "variable": None}
        held = lmf.holdout(fit.data, methods=["stack"], repeats=1, **settings)
    html = page(fit, covariates, found, held, "linkedmf report")
    writers = (
        lambda path: path.write_text(html, "utf-8", "replace"),
        partial(write_workbook, tables=sheets),
        partial(lmf.save, fit),
    )
    return Outcome([fit], zip(REPORT_FILES, writers, strict=True))


def _covariates(given: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    if given["samples"] is None:
        if any(given[name] for name in ("covariate", "adjust", "survival")):
            raise InputError(
                "--covariate, --adjust and --survival name columns of --samples. Give that table."
            )
        return None, {}
    path, part = source(given["samples"])
    table = lmf.read_samples(path, part=part)

    def named(names: Any) -> list[Any]:
        return [column(table, name, path).name for name in names or ()]

    adjust, survival = named(given["adjust"]), named(given["survival"])
    for name in named(filter(None, [given["group_by"]])):
        table[name] = table[name].astype("category")
    if given["covariate"]:
        table = table[list(dict.fromkeys([*named(given["covariate"]), *adjust, *survival]))]
    return table, {
        "adjust": adjust,
        "survival": {"survival": tuple(survival)} if survival else None,
    }
