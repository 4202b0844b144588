"""Builders and comparisons that several test files share."""

import numpy as np
import pytest

import linkedmf as lmf
from benchmarks.measure import SHARED_DATA

ALL_SETTINGS = [
    {},
    {"noise": "block"},
    {"center": "global"},
    {"center": False},
    {"noise": "block", "center": False},
]
PUBLISHED = ALL_SETTINGS[-1]

every_setting = pytest.mark.parametrize("settings", ALL_SETTINGS, ids=str)
without_notes = pytest.mark.filterwarnings("ignore::linkedmf.DataWarning")


def needs(folder):
    return pytest.mark.skipif(
        not (SHARED_DATA / folder).is_dir(), reason=f"the public data in {folder}/ is absent"
    )


def ranks(fit):
    return {(module.row_sets, module.col_sets): module.rank for module in fit.modules}


def relative_error(estimate, truth):
    estimate, truth = (
        each.to_numpy() if isinstance(each, lmf.LinkedMatrices) else np.asarray(each)
        for each in (estimate, truth)
    )
    return np.linalg.norm(estimate - truth) / np.linalg.norm(truth)


def low_rank(rng, rows, columns, rank):
    return rng.standard_normal((rows, rank)) @ rng.standard_normal((rank, columns))


def with_holes(rng, values, share):
    return np.where(rng.random(values.shape) < share, np.nan, values)
