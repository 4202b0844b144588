"""The vignettes at a reduced size, and the claims that they make."""

import pytest
from sklearn.metrics import roc_auc_score

from tests.support import needs, without_notes
from vignettes.render import SOURCES, render

pytestmark = [without_notes, pytest.mark.filterwarnings("ignore::FutureWarning")]


@pytest.fixture
def run(public_data, tmp_path, monkeypatch):
    monkeypatch.setenv("LINKEDMF_QUICK", "1")
    return lambda name: render(SOURCES / f"{name}.py", tmp_path)


@needs("cll")
def test_factors_recover_the_known_axes_of_cll(run):
    names = run("cll")
    known, scores = names["known"]["IGHV"].dropna(), names["fit"].factors.scores.loc["all"]
    area = roc_auc_score(known, scores.loc[known.index, names["ighv"]])
    assert max(area, 1 - area) > 0.78
    assert names["best"]["q_value"].max() < 0.01
    assert names["survival"].set_index("factor").loc[names["ighv"], "q_value"] < 0.01
    assert names["ighv"] != names["trisomy"]


@needs("ucec")
def test_factors_follow_the_stroma_and_the_subtype(run):
    assert run("ucec")["best"]["q_value"].max() < 1e-3


@needs("citeseq")
def test_proteins_are_predicted_better_than_by_neighbours(run):
    errors = run("citeseq")["errors"]
    assert min(errors, key=errors.get) == "linkedmf"


def test_the_search_finds_the_planted_modules(run):
    names = run("pan_cancer")
    assert len(names["planted"] & names["found"]) >= len(names["planted"]) - 1


def test_evb_is_near_the_oracle_and_ahead_of_both_thresholds(run):
    errors = run("one_matrix")["table"]["over oracle"].loc[0].loc[1.5:]
    assert (errors["EB"] < 1.1).all()
    assert (errors.idxmin(axis=1) == "EB").all()


def test_ev_bidifac_decomposes_linked_matrices_best(run):
    names = run("linked")
    assert names["vertical"].index[0] == names["grid"].index[0] == "EV-BIDIFAC"


def test_the_check_finds_dependent_loadings(run):
    names = run("uniqueness")
    assert names["check"]["independent"].tolist() == [False, True, True]


@needs("brca")
def test_the_stack_fills_breast_cancer_data_best(run):
    assert (run("brca")["ours"].idxmin() == "stack").all()


@needs("brca")
def test_expression_is_predicted_with_intervals_that_hold(run):
    names = run("expression")
    assert names["error"] < 0.8
    assert names["coverage"] == pytest.approx(0.9, abs=0.03)


@needs("beauty")
def test_attributes_rank_new_items(run):
    names = run("recommending")
    assert names["gains"].loc["EVB", "new items"] > 2 * 20 / len(names["new"])
