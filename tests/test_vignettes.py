import runpy

import matplotlib.pyplot as plt
import pytest
from sklearn.metrics import roc_auc_score

from tests.support import needs, without_notes

pytestmark = [without_notes, pytest.mark.usefixtures("public_data")]


def run(name):
    names = runpy.run_path(f"vignettes/{name}.py")
    plt.close("all")
    return names


@needs("cll")
def test_shared_components_recover_the_known_axes_of_cll():
    names = run("cll")
    for axis, component in (("IGHV", names["ighv"]), ("trisomy12", names["trisomy"])):
        known = names["known"][axis].dropna()
        area = roc_auc_score(known, names["fit"].scores.loc["all", component][known.index])
        assert max(area, 1 - area) > 0.78
    assert names["ighv"] != names["trisomy"]


@needs("ucec")
def test_tumour_specific_modules_follow_the_subtype():
    assert run("ucec")["tests"]["q_value"].min() < 1e-3


@needs("citeseq")
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_proteins_are_predicted_better_than_by_neighbours():
    errors = run("citeseq")["errors"]
    assert min(errors, key=errors.get) == "linkedmf"
