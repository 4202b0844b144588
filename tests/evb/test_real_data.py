"""On public studies the fit invents no structure, finds what is there, and predicts well."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import linkedmf as lmf
from benchmarks import labelled, structure
from benchmarks.measure import SHARED_DATA
from benchmarks.tasks import NAMES, Task, recorded_errors
from tests.support import needs, without_notes

pytestmark = [without_notes, pytest.mark.usefixtures("public_data")]
STUDIES = [
    pytest.param(labelled.ucec, marks=needs("ucec")),
    pytest.param(labelled.brca_protein, marks=needs("brca")),
]
studies = pytest.mark.parametrize("loader", STUDIES)


@cache
def loaded(loader):
    return loader()


@studies
@pytest.mark.parametrize("cohorts", [2, 4])
def test_random_cohorts_have_no_specific_variance(loader, cohorts):
    assert structure.random_cohorts(loaded(loader).tables, cohorts) <= 0.02


@studies
@pytest.mark.parametrize("cohorts", [2, 4])
def test_an_axis_planted_in_a_random_cohort_gets_its_share(loader, cohorts):
    share = structure.random_cohorts(loaded(loader).tables, cohorts, planted=True)
    assert share == pytest.approx(structure.PLANTED_SHARE, abs=0.03)


@studies
@pytest.mark.parametrize("size", [12, 40, 100])
def test_a_permuted_platform_shares_nothing(loader, size):
    shares = [structure.permuted_platform(loaded(loader).tables, size, seed=s) for s in range(2)]
    assert np.mean(shares) <= 0.015


@needs("ucec")
def test_the_stromal_axis_of_endometrial_tumours_is_shared_by_all_platforms():
    tables, labels = loaded(labelled.ucec)
    fit = lmf.ev_bidifac(structure.grid(tables))
    everywhere = next(module for module in fit.modules if len(module.row_sets) == len(tables))
    scores = everywhere.scores.droplevel("col_set")
    # A module's scores are orthogonal, so their squared correlations add up to R².
    assert np.sum(structure.correlations(labels[["ESTIMATE_StromalScore"]], scores) ** 2) > 0.6


@needs("brca")
def test_tumours_and_normal_tissue_have_specific_variance():
    tables, labels = labelled.brca_tumor_normal()
    fit = lmf.ev_bidifac(structure.grid(tables, labels["tissue"]))
    assert structure.module_share(fit, lambda module: len(module.col_sets) == 1).min() > 0.05


@needs("studies")
def test_the_noise_of_a_small_study_with_many_features_does_not_collapse():
    with np.load(SHARED_DATA / "studies" / "tmt_kidney.npz") as file:
        fit = lmf.ev_bidifac(file["x"])
    assert fit.data.shape[1] == 24
    assert 3 <= fit.modules[0].rank <= 14
    assert fit.summary().set_index("source").loc["noise", "share_of_block"] > 0.08


@pytest.fixture(scope="module")
def errors():
    """The held-out errors of each method, by task and kind of hole."""
    ours = {
        task.name: task.errors(lmf.ev_bidifac(task.data).fitted().to_numpy())
        for task in map(Task.load, NAMES)
    }
    ours = pd.DataFrame(ours).unstack().dropna()
    assert len(ours) == 10
    peers = recorded_errors().stack().unstack("method")
    return peers.loc[ours.index].assign(ours=ours)


@needs("tasks")
def test_the_default_model_imputes_as_well_as_the_r_scripts(errors):
    ours, theirs = errors["ours"].to_numpy(), errors["r_reference"].to_numpy()
    assert np.mean(ours / theirs) <= 1
    assert np.mean(ours) <= np.mean(theirs)


@needs("tasks")
@pytest.mark.parametrize(
    ("peer", "kinds"),
    [("mofapy2_15", ["entry", "column", "row"]), ("mofapy2_60", ["entry", "column"])],
)
def test_held_out_errors_are_under_those_of_mofapy2(errors, peer, kinds):
    by_kind = errors.groupby(level=1).mean().loc[kinds]
    assert (by_kind["ours"] < by_kind[peer]).all()
