"""What every method must do."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import linkedmf as lmf
from benchmarks.measure import split
from linkedmf.classic.methods import DECOMPOSITIONS, name_of
from linkedmf.cli.main import app
from tests.support import ranks, relative_error, without_notes

pytestmark = without_notes
ONE_WAY = ["jive", "ajive", "slide", "disco_sca"]
VERTICAL = [*ONE_WAY, "gipca", "bifactor"]
every_method = pytest.mark.parametrize(
    "name", [name for name in DECOMPOSITIONS if name != "ev_bidifac"]
)


def planted(*sizes, **options):
    return lmf.simulate(*sizes or ([150, 150], 120), **{"rank": 1, "strength": 5} | options)


@pytest.mark.parametrize("name", [*VERTICAL, "bidifac"])
@pytest.mark.parametrize("holes", [{}, {"missing": 0.1, "missing_columns": 0.05}], ids=str)
def test_joint_and_individual_structure_is_found(name, holes):
    study = planted(**holes)
    fit = DECOMPOSITIONS[name](study.data)
    strong = {(m.row_sets, m.col_sets): np.sum(m.singular_values > 15) for m in fit.modules}
    assert strong == ranks(study.truth)
    for k in range(3):
        assert relative_error(fit.signal(k), study.truth.signal(k)) < 0.42


@pytest.mark.parametrize("name", ONE_WAY)
def test_a_horizontal_link_is_the_transposed_problem(name):
    data = planted().data
    transposed = lmf.LinkedMatrices.horizontal([data.block(i, 0).T for i in range(2)])
    found, expected = (DECOMPOSITIONS[name](grid, center=False) for grid in (transposed, data))
    assert [m.col_sets for m in found.modules] == [(0, 1), (0,), (1,)]
    np.testing.assert_allclose(found.signal().to_numpy().T, expected.signal().to_numpy(), atol=1e-6)


@every_method
def test_a_row_sets_units_do_not_matter(name):
    data = planted(missing=0.05).data
    scale = np.repeat([1e6, 1e-3], 150)[:, None]
    other = split(data.to_numpy() * scale + 7 * scale, [150, 150], [120])
    found, expected = (
        DECOMPOSITIONS[name](grid, family="gaussian").signal().to_numpy() for grid in (other, data)
    )
    assert relative_error(found / scale, expected) < 0.01


@every_method
def test_noise_gets_no_more_than_chance(name):
    fit = DECOMPOSITIONS[name](planted(rank=0).data)
    assert np.mean(fit.signal().to_numpy() ** 2) < 0.04


@every_method
def test_a_fit_works_with_the_tools_and_saving(name, tmp_path):
    fit = DECOMPOSITIONS[name](data := planted([60, 50], 50, missing=0.05).data)
    assert name_of(fit) == name
    assert fit.summary().groupby("row_set")["share_of_row_set"].sum().tolist() == pytest.approx(
        [1, 1]
    )
    assert lmf.tl.stability(fit, repeats=1)["congruence"].max() > 0.5
    assert np.corrcoef(fit.transform(data).iloc[:, 0], fit.scores.iloc[:, 0])[0, 1] > 0.95
    lmf.save(fit, tmp_path / "fit.h5")
    assert repr(lmf.load(tmp_path / "fit.h5")) == repr(fit)


@every_method
@pytest.mark.filterwarnings("ignore::linkedmf.ConvergenceWarning")
@settings(max_examples=12)
@given(
    st.lists(st.integers(1, 14), min_size=2, max_size=3),
    st.integers(2, 14),
    st.sampled_from([0, 0.3]),
    st.integers(0, 99),
)
def test_any_small_grid_gives_finite_values_or_a_clear_error(name, rows, columns, missing, seed):
    rng = np.random.default_rng(seed)
    whole = rng.normal(size=(sum(rows), 1)) * rng.normal(size=columns)
    whole += seed % 2 * 0.3 * rng.normal(size=whole.shape)
    whole[: seed % 3] = 1.0
    whole[rng.random(whole.shape) < missing] = np.nan
    try:
        fit = DECOMPOSITIONS[name](split(whole, rows, [columns]), family="gaussian")
    except lmf.InputError as error:
        assert missing or "lmf." in str(error)  # noqa: PT017
        return
    assert np.isfinite(fit.fitted().to_numpy()).all()
    assert np.isfinite(fit.scores).all(axis=None)
    assert repr(fit).startswith(fit.method)


@pytest.mark.parametrize("name", VERTICAL)
def test_a_layout_that_a_method_cannot_take_names_one_that_can(name):
    cases = {"lmf.ev_bidifac": ([20, 20], [10, 10]), "lmf.low_rank": (20, 10)}
    for other, sizes in (cases | ({} if name in ONE_WAY else {"lmf.jive": (20, [10, 10])})).items():
        with pytest.raises(lmf.InputError, match=other):
            DECOMPOSITIONS[name](lmf.simulate(*sizes).data)


def test_imputation_refuses_a_fit_that_its_hold_out_could_not_repeat():
    data = planted(missing=0.1).data
    with pytest.raises(lmf.InputError, match=r"by JIVE.*fitted"):
        lmf.impute(data, fit=lmf.jive(data))


def test_a_hold_out_takes_them_all():
    methods = ["eb_sep", "eb_joint", "nn_joint", "ht_sep", "bidifac", "knn", "structure_mc"]
    data = planted([120, 100], [90, 80], rank=[2, 0, 0, 0, 0, 0, 0, 0, 0], strength=10).data
    errors = (
        lmf.holdout(data, methods=methods, repeats=1)
        .blocks.groupby(["method", "kind"])["error"]
        .mean()
        .unstack()
    )
    assert (errors["entry"].drop("structure_mc") < 0.5).all()
    assert np.isnan(errors.loc["structure_mc", "entry"])
    assert (errors.loc[["eb_joint", "bidifac", "structure_mc"], ["column", "row"]] < 0.7).all(
        axis=None
    )
    np.testing.assert_allclose(errors.loc["eb_sep", ["column", "row"]], 1, atol=0.03)


@pytest.mark.parametrize("command", ["fit", "report"])
def test_the_commands_take_a_method(command, tmp_path):
    arguments = [
        command,
        "rna=data/rna.tsv",
        "protein=data/protein.tsv",
        "--out",
        str(tmp_path),
        "--method",
    ]
    refused = CliRunner().invoke(app, [*arguments, "gipca", "--noise", "block"])
    assert (refused.exit_code, "takes no --noise" in refused.output) == (1, True)
    assert CliRunner().invoke(app, [*arguments, "JIVE"]).exit_code == 0
    expected = lmf.jive(
        lmf.LinkedMatrices.vertical({n: lmf.read(f"data/{n}.tsv") for n in ("rna", "protein")})
    )
    pd.testing.assert_frame_equal(lmf.load(tmp_path / "fit.h5").scores, expected.scores)
