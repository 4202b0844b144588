"""The work of `linkedmf fit`, `impute` and `holdout`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import linkedmf as lmf
from linkedmf.cli.job import Claim, Outcome, on_study
from linkedmf.cli.parsing import fit_by
from linkedmf.cli.study import FIT_FILES, HOLDOUT_FILES, SAVED_FIT, Study, fit_tables, imputed_files


def fit(given: Mapping[str, Any], claim: Claim) -> Outcome:
    """Decompose the study in the files."""

    def work(study: Study, options: dict[str, Any]) -> Outcome:
        found = fit_by(given["method"], study.data, options)
        return Outcome([found], [*fit_tables(found), (SAVED_FIT, partial(lmf.save, found))])

    return on_study(given, claim, lambda names: [*FIT_FILES, SAVED_FIT], work)


def impute(given: Mapping[str, Any], claim: Claim) -> Outcome:
    """Fill its holes."""

    def work(study: Study, options: dict[str, Any]) -> Outcome:
        found = lmf.ev_bidifac(study.data, **options)
        settings = {name: given[name] for name in ("method", "censoring", "device", "seed")}
        filled = lmf.impute(study.data, fit=found, **settings)
        return Outcome([found, filled], study.imputed_tables(filled))

    return on_study(given, claim, lambda names: [f for n in names for f in imputed_files(n)], work)


def holdout(given: Mapping[str, Any], claim: Claim) -> Outcome:
    """Hide some of its values, and fill them."""

    def work(study: Study, options: dict[str, Any]) -> Outcome:
        options |= {"methods": given["method"]} if given["method"] else {}
        found = lmf.holdout(study.data, share=given["share"], repeats=given["repeats"], **options)
        results = (table.set_index("method") for table in (found.blocks, found.features))
        return Outcome([found], zip(HOLDOUT_FILES, results, strict=True))

    return on_study(given, claim, lambda names: HOLDOUT_FILES, work)
