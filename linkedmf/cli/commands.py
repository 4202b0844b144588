"""The work of each command. Each writes its files, and returns the objects to print."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import linkedmf as lmf
from linkedmf.cli.options import Fit, Holdout, Impute, OnStudy, Recommend, Report
from linkedmf.cli.study import Source, Study, find_column, read_study
from linkedmf.cli.writing import Destination
from linkedmf.core.errors import InputError
from linkedmf.io.export.factors import factor_list
from linkedmf.io.tables.ratings import read_features, read_interactions
from linkedmf.io.tables.reading import with_numbers

FIT_TABLES = ("factors", "scores", "loadings", "sparse_loadings", "summary", "means", "noise_sd")
FIT_FILES = (*(f"{name}.tsv" for name in FIT_TABLES), "fit.h5")
IMPUTE_FILES = ("{}.tsv", "{}.sd.tsv", "{}.imputed.tsv")  # for each row set
HOLDOUT_FILES = ("holdout_blocks.tsv", "holdout_features.tsv")
REPORT_FILES = ("report.html", "tables.xlsx", "fit.h5")
CENTERS = {"group": True, "global": "global", "none": False}
SHOWN_TESTS = 10_000  # the workbook lists this many of the strongest associations


def fit(given: Fit, out: Destination) -> list[object]:
    """Decompose a study."""
    options, study = _fit_options(given), read_study(given, out, FIT_FILES)
    found = _decompose(study.data, given, options)
    factors, summary = found.factors, found.summary().set_index("source")
    tables = [_factor_table(found), factors.scores, factors.dense_loadings, factors.loadings]
    out.write([*tables, summary, found.means, found.noise_sd, partial(lmf.save, found)])
    return [study.data, found]


def impute(given: Impute, out: Destination) -> list[object]:
    """Fill a study's holes."""
    options, study = _fit_options(given), read_study(given, out, IMPUTE_FILES)
    found = lmf.ev_bidifac(study.data, **options)
    settings = {name: getattr(given, name) for name in ("method", "censoring", "device", "seed")}
    filled = lmf.impute(study.data, fit=found, **settings)
    grids = (filled.values, np.float64), (filled.sd, np.float32), (filled.was_missing, np.uint8)
    row_sets = range(len(study.data.row_sets))
    out.write(study.table(grid, i, dtype) for i in row_sets for grid, dtype in grids)
    return [study.data, found, filled]


def holdout(given: Holdout, out: Destination) -> list[object]:
    """Hide some of a study's values, fill them, and measure the error."""
    options, study = _fit_options(given), read_study(given, out, HOLDOUT_FILES)
    options |= {"methods": given.method} if given.method else {}
    found = lmf.holdout(study.data, share=given.share, repeats=given.repeats, **options)
    out.write(table.set_index("method") for table in (found.blocks, found.features))
    return [study.data, found]


def report(given: Report, out: Destination) -> list[object]:
    """Decompose a study, test the columns of its table of samples, and write the report."""
    from linkedmf.io.export.excel import write_workbook  # both are slow to import
    from linkedmf.plotting.report import page

    options, study = _fit_options(given), read_study(given, out, REPORT_FILES)
    covariates, tests = _covariates(given, study)
    found, associations, held_out = _decompose(study.data, given, options), None, None
    sheets = {
        "factors": _factor_table(found).reset_index(),
        "top features": lmf.tl.top_features(found),
        "variance": lmf.tl.variance_explained(found, by="module"),
    }
    if covariates is not None:
        associations = lmf.tl.associate(found, covariates, seed=given.seed, **tests)
        sheets["associations"] = associations[:SHOWN_TESTS]
    if given.holdout:
        options |= {"family": found.families, "variable": None}
        held_out = lmf.holdout(found.data, methods=["stack"], repeats=1, **options)
    html = page(found, covariates, associations, held_out, "linkedmf report")
    out.write([html, partial(write_workbook, tables=sheets), partial(lmf.save, found)])
    return [study.data, found]


def recommend(given: Recommend, out: Destination) -> list[object]:
    """Evaluate a recommender if asked, fit it on all the data, and recommend to every user."""
    rec = lmf.recommend
    features = {"user_features": given.user_features, "item_features": given.item_features}
    names = ["recommendations.tsv", *(["metrics.tsv"] if given.evaluate else [])]
    out.reserve(names, [given.table, *filter(None, features.values())])
    roles = {"user": given.user, "item": given.item, "rating": given.rating, "time": given.time}
    table = read_interactions(given.table, {role: name for role, name in roles.items() if name})
    options: dict[str, Any] = {role: role for role in table.columns}
    options |= {name: read_features(path) for name, path in features.items() if path}
    data = rec.interactions(table, **options)
    model_name = next(name for name in rec.__all__ if name.lower() == given.model)
    model = getattr(rec, model_name)(seed=given.seed)
    if hasattr(model, "device"):
        model.device = given.device
    kind = "ratings" if given.rating else "implicit data, since no --rating was given"
    shown, metrics = [data, f"{model_name} on {kind}"], []
    if given.evaluate:
        train, test = rec.split(data, by="user", seed=given.seed)
        scores = [rec.evaluate(m.fit(train), test, k=given.k) for m in (model, rec.Popularity())]
        metrics.append(pd.concat(scores, axis=1).rename_axis("metric"))
        text = metrics[0].round(4).to_string(na_rep="")
        shown.append(f"Tested on a fifth of each user's items, at k = {given.k}:\n{text}")
    recommendations = model.fit(data).recommend(k=given.k, device=given.device)
    out.write([recommendations.set_index("user"), *metrics])
    return shown


def _fit_options(given: OnStudy) -> dict[str, Any]:
    """Return the keyword arguments of a fit."""
    options = {name: getattr(given, name) for name in ("modules", "noise", "device", "seed")}
    options["center"] = CENTERS[given.center]
    limits = {name: getattr(given, name) for name in ("tol", "max_cycles", "max_rank")}
    options |= {name: value for name, value in limits.items() if value is not None}
    for name, texts in (("family", given.family), ("variable", given.variable)):
        pairs = [text.rpartition("=") for text in texts or ()]
        values = {
            table: int(text) if text.isdecimal() else text.lower() for table, _, text in pairs
        }
        if "" in values and len(pairs) > 1:
            raise InputError(f"Give one --{name} for all tables, or --{name} NAME=VALUE for each.")
        if values:
            options[name] = values.get("", values)
    return options


def _decompose(data: lmf.LinkedMatrices, given: Fit, options: dict[str, Any]) -> lmf.Decomposition:
    """Fit by --method. An option that the method lacks must be at its default."""
    if given.method == "ev_bidifac":
        return lmf.ev_bidifac(data, **options)
    from linkedmf.classic.methods import (  # these are slow to import
        DECOMPOSITIONS,
        accepted_options,
    )

    known = accepted_options(given.method, options)
    for name in options:
        if name not in known and getattr(given, name) != getattr(Fit, name):
            raise InputError(f"--method {given.method} takes no --{name.replace('_', '-')}.")
    return DECOMPOSITIONS[given.method](data, **known)


def _factor_table(found: lmf.Decomposition) -> pd.DataFrame:
    """Return the list of factors, with a column for their share of each row set's variance."""
    row_sets = [f"share of {name}" for name in found.data.row_sets]
    shares = lmf.tl.variance_explained(found)["share"].to_numpy().reshape(-1, len(row_sets))
    return factor_list(found).assign(**dict(zip(row_sets, shares.T, strict=True)))


def _covariates(given: Report, study: Study) -> tuple[pd.DataFrame | None, dict[str, Any]]:
    """Return the columns of --samples to test, and the keyword arguments of `tl.associate`."""
    if given.samples is None or study.samples is None:
        if given.covariate or given.adjust or given.survival:
            raise InputError("--covariate, --adjust and --survival need the table --samples.")
        return None, {}
    path = Source.parse(given.samples).path
    table = with_numbers(study.samples, path)
    tested, adjust, survival, cohorts = (
        [find_column(table, name, path) for name in names or () if name is not None]
        for names in (given.covariate, given.adjust, given.survival, [given.group_by])
    )
    table = table.astype(dict.fromkeys(cohorts, "category"))
    if tested:
        table = table[list(dict.fromkeys([*tested, *adjust, *survival]))]
    outcomes = {"survival": tuple(survival)} if survival else None
    return table, {"adjust": adjust, "survival": outcomes}
