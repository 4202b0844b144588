"""Random grids, masks, units, dtypes and label orders, through every method."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import linkedmf as lmf
from linkedmf import recommend as rec
from linkedmf.classic.methods import DECOMPOSITIONS
from tests.support import without_notes

pytestmark = [without_notes, pytest.mark.filterwarnings("ignore::linkedmf.ConvergenceWarning")]
KINDS = {
    "float64": lambda x, unit: x * unit,
    "float32": lambda x, unit: ((x + 5) * unit).astype("float32"),
    "Int64": lambda x, unit: np.exp(x.clip(upper=9) + 1).round().astype("Int64"),
    "boolean": lambda x, unit: (x > 0).astype("boolean").mask(x.isna()),
    "positive": lambda x, unit: np.exp(x) * unit,
}


@st.composite
def tables(draw, cohorts=3):
    """Return DataFrames by (row set, column set), each in an order of its own."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    heights = draw(st.lists(st.integers(1, 16), min_size=1, max_size=3))
    widths = draw(st.lists(st.integers(1, 12), min_size=1, max_size=cohorts))
    missing, noise = draw(st.sampled_from([0, 0.2, 0.7])), draw(st.sampled_from([0, 0.1, 1]))
    scores, found = [rng.normal(size=(2, width)) for width in widths], {}
    for i, height in enumerate(heights):
        kind, unit = KINDS[draw(st.sampled_from(list(KINDS)))], 10.0 ** draw(st.integers(-9, 9))
        loadings = rng.normal(size=(height, 2)) * (rng.random((height, 1)) < 0.9)
        for j, own in enumerate(scores):
            values = loadings @ own + noise * rng.normal(size=(height, widths[j]))
            values[(rng.random(values.shape) < missing) | (rng.random(widths[j]) < missing / 3)] = (
                np.nan
            )
            table = pd.DataFrame(values).add_prefix(f"s{j}_").add_prefix(f"f{i}_", axis=0)
            if rng.random() > 0.1:
                shuffled = table.iloc[rng.permutation(height), rng.permutation(widths[j])]
                found[f"r{i}", f"c{j}"] = kind(shuffled, unit)
    return found


def checked(given, work):
    """Return the grid and the result, once it is known that the inputs were left alone."""
    before = {key: table.copy(deep=True) for key, table in given.items()}
    try:
        data = lmf.LinkedMatrices(given)
        whole, result = data.to_numpy(), work(data)
    except lmf.InputError:
        reject()
    np.testing.assert_array_equal(data.to_numpy(), whole)
    for key, table in given.items():
        pd.testing.assert_frame_equal(table, before[key])
    return data, result


@pytest.mark.parametrize("name", DECOMPOSITIONS)
@settings(max_examples=15)
@given(st.data())
def test_a_decomposition_is_finite(name, source):
    any_grid = "bidifac" in name or name.endswith(("_sep", "_joint"))
    _, fit = checked(source.draw(tables(3 if any_grid else 1)), DECOMPOSITIONS[name])
    for part in (fit.fitted(), fit.scores, fit.loadings, fit.noise_sd, fit.transform(fit.data)):
        assert np.isfinite(part.to_numpy()).all()
    assert repr(fit).startswith(fit.method)


@pytest.mark.parametrize("method", ["stack", "ev_bidifac"])
@given(tables())
def test_imputation_is_finite_and_keeps_what_was_observed(method, given):
    _, filled = checked(given, lambda data: lmf.impute(data, method=method))
    low, high = filled.interval(0.9)
    for grid in (filled.values, low, high, *filled.draw(1)):
        assert np.isfinite(grid.to_numpy()).all()
        for key, table in given.items():
            table = table.astype(float)
            found = grid[key].loc[table.index, table.columns].astype(float)
            pd.testing.assert_frame_equal(
                found.where(table.notna()), table, check_exact=True, check_names=False
            )
    assert (filled.sd.to_numpy() >= 0).all()
    assert (low.to_numpy() <= high.to_numpy()).all()


@pytest.mark.parametrize("method", ["stack", "knn", "structure_mc", "pmf", "fm"])
@settings(max_examples=10)
@given(tables())
def test_a_hold_out_has_no_negative_or_infinite_error(method, given):
    _, result = checked(
        given, lambda data: lmf.holdout(data, methods=[method], repeats=1, share=0.2)
    )
    assert result.blocks["error"].dropna().between(0, np.inf, "left").all()


@settings(max_examples=15)
@given(tables())
def test_the_tools_take_any_fit(given):
    def work(data):
        fit = lmf.ev_bidifac(data)
        samples = data.axes[1].index.get_level_values("sample")
        covariates = pd.DataFrame({"x": np.cos(range(len(samples)))}, samples)
        (
            lmf.tl.top_features(lmf.tl.rotate(fit)),
            lmf.tl.uniqueness(fit),
            lmf.tl.associate(fit, covariates),
        )
        return lmf.tl.variance_explained(fit)

    shares = checked(given, work)[1].groupby("row_set")["share"].sum()
    assert (shares < 1 + 1e-6).all()


@pytest.mark.parametrize(
    "model", [rec.EVB, rec.PMF, rec.FM, rec.BPR, rec.LightFM, rec.DirectAU, rec.NCF]
)
@settings(max_examples=6)
@given(
    st.integers(1, 40), st.integers(1, 9), st.sampled_from([None, 1, 1e-6, 1e6]), st.integers(0, 99)
)
def test_recommendations_are_finite_and_unseen(model, count, ids, unit, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.integers(ids, size=(count, 2)), columns=["user", "item"])
    table["stars"] = rng.integers(1, 6, count) * (unit or 1)
    before = table.copy()
    found = model().fit(rec.interactions(table, rating=unit and "stars")).recommend(k=3)
    assert np.isfinite(found["score"]).all()
    assert found.merge(table, on=["user", "item"]).empty
    pd.testing.assert_frame_equal(table, before)
