import numpy as np
import pytest

import linkedmf as lmf
from tests.support import relative_error, without_notes

pytestmark = without_notes


@pytest.fixture(scope="module")
def study():
    return lmf.simulate(strength=(4, 8), missing=0.2, missing_rows=0.03, missing_columns=0.03)


def test_holes_get_the_models_values_and_observed_cells_do_not_change(study):
    given = study.data.to_numpy()
    holes = np.isnan(given)
    filled = lmf.impute(study.data, method="ev_bidifac")
    values = filled.values.to_numpy()
    assert np.array_equal(filled.was_missing.to_numpy(), holes)
    assert np.array_equal(values, np.where(holes, filled.fit.fitted().to_numpy(), given))
    assert relative_error(values[holes], study.truth.signal().to_numpy()[holes]) < 0.5
    assert f"{holes.sum():,} values filled" in repr(filled)


def test_a_given_fit_is_matched_by_label(study):
    fit = lmf.ev_bidifac(study.data, noise="block")
    block = study.data[1, 0].iloc[::-1, ::-2]
    filled = lmf.impute({(1, 0): block}, method="ev_bidifac", fit=fit)
    assert filled.fit is fit
    assert filled.values[1, 0].equals(block.fillna(fit.fitted()[1, 0]))
    with pytest.raises(lmf.InputError, match="The fit is of other data: its row set 1 lacks 'new"):
        lmf.impute({(1, 0): block.add_prefix("new", axis=0)}, fit=fit)


@pytest.mark.parametrize("option", [{"method": "knn"}, {"fit": "yes"}])
def test_bad_arguments_are_named(study, option):
    with pytest.raises(lmf.InputError, match=f"{next(iter(option))} must be"):
        lmf.impute(study.data, **option)
