"""Random grids, masks, units, dtypes and label orders, through every method.

What must be refused is predicted here from the tables alone, by the rules in the manual. Any other
refusal fails the test.
"""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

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
def any_tables(draw, cohorts=3, absent=0.1, shares_missing=(0, 0.2, 0.7)):
    """Return DataFrames by (row set, column set), each with its labels shuffled."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    heights = draw(st.lists(st.integers(1, 16), min_size=1, max_size=3))
    widths = draw(st.lists(st.integers(1, 12), min_size=1, max_size=cohorts))
    missing, noise = draw(st.sampled_from(shares_missing)), draw(st.sampled_from([0, 0.1, 1]))
    scores, found = [rng.normal(size=(2, width)) for width in widths], {}
    for i, height in enumerate(heights):
        kind, unit = KINDS[draw(st.sampled_from(list(KINDS)))], 10.0 ** draw(st.integers(-9, 9))
        loadings = rng.normal(size=(height, 2)) * (rng.random((height, 1)) < 0.9)
        for j, width in enumerate(widths):
            values = loadings @ scores[j] + noise * rng.normal(size=(height, width))
            holes = (rng.random(values.shape) < missing) | (rng.random(width) < missing / 3)
            values[holes] = np.nan
            table = pd.DataFrame(values).add_prefix(f"s{j}_").add_prefix(f"f{i}_", axis=0)
            if rng.random() > absent:
                shuffled = table.iloc[rng.permutation(height), rng.permutation(width)]
                found[f"r{i}", f"c{j}"] = kind(shuffled, unit)
    return found


def grid_refusal(given):
    """Return what the error must say if these tables make no grid, and otherwise None."""
    if not given:
        return "no blocks"
    observed = {key: table.notna() for key, table in given.items() if table.notna().any(axis=None)}
    for side in (0, 1):
        if {key[side] for key in given} != {key[side] for key in observed}:
            return "Every value of .* is missing"
    # No label recurs in another set, so two blocks are linked if one label is observed in both.
    labels = [
        {*seen.index[seen.any(axis=1)], *seen.columns[seen.any(axis=0)]}
        for seen in observed.values()
    ]
    links = np.array([[bool(one & other) for other in labels] for one in labels])
    return "Nothing links" if connected_components(links)[0] > 1 else None


def method_refusal(name, given):
    """Return what the error must say if a one-way method cannot take a vertical grid."""
    if len(given) == 1:
        return "two or more linked blocks"
    if name == "slide" and min(min(table.shape) for table in given.values()) < 3:
        return "needs 3 features and samples"
    return None


def tables(cohorts=3):
    return any_tables(cohorts).filter(lambda given: grid_refusal(given) is None)


@settings(max_examples=150)
@given(any_tables(absent=0.35, shares_missing=(0, 0.7, 0.9)))
def test_a_grid_is_refused_only_if_a_set_is_empty_or_the_blocks_are_not_linked(given):
    if message := grid_refusal(given):
        with pytest.raises(lmf.InputError, match=message):
            lmf.LinkedMatrices(given)
        return
    data = lmf.LinkedMatrices(given)
    for key, table in given.items():
        found = data[key].loc[table.index, table.columns]
        np.testing.assert_array_equal(found, table.astype(float))
    observed = sum(table.count().sum() for table in given.values())
    assert np.count_nonzero(~np.isnan(data.to_numpy())) == observed


def checked(given, work):
    """Return the grid and the result, once it is known that the inputs were left alone."""
    before = {key: table.copy(deep=True) for key, table in given.items()}
    data = lmf.LinkedMatrices(given)
    whole, result = data.to_numpy(), work(data)
    np.testing.assert_array_equal(data.to_numpy(), whole)
    for key, table in given.items():
        pd.testing.assert_frame_equal(table, before[key])
    return data, result


@pytest.mark.parametrize("name", DECOMPOSITIONS)
@settings(max_examples=20)
@given(st.data())
def test_a_decomposition_is_finite(name, source):
    any_grid = "bidifac" in name or name.endswith(("_sep", "_joint"))
    given = source.draw(tables(3 if any_grid else 1))
    if message := not any_grid and method_refusal(name, given):
        with pytest.raises(lmf.InputError, match=message):
            DECOMPOSITIONS[name](lmf.LinkedMatrices(given))
        return
    _, fit = checked(given, DECOMPOSITIONS[name])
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
    # A value can be hidden only if its feature keeps another. The mask is random, so a few such
    # values may all escape it, but 40 do so with a chance of 0.8 ** 40, or 1 in 7,500.
    counts = pd.concat(table.count(axis=1) for table in given.values()).groupby(level=0).sum()
    candidates, refusal = counts[counts > 1].sum(), None
    try:
        _, result = checked(given, partial(lmf.holdout, methods=[method], repeats=1, share=0.2))
    except lmf.InputError as error:
        refusal = str(error)
    if refusal:
        assert "too small to hide" in refusal
        assert candidates < 40 or method == "structure_mc"  # it fills only whole rows and columns
        return
    assert candidates > 0
    assert result.blocks["error"].dropna().between(0, np.inf, "left").all()


@settings(max_examples=15)
@given(tables())
def test_the_tools_take_any_fit(given):
    def work(data):
        fit = lmf.ev_bidifac(data)
        samples = data.axes[1].index.get_level_values("sample")
        covariates = pd.DataFrame({"x": np.cos(range(len(samples)))}, samples)
        rotated = lmf.tl.rotate(fit)
        assert set(lmf.tl.top_features(rotated)["feature"]) <= set(data.to_frame().index.levels[1])
        lmf.tl.uniqueness(fit)
        assert lmf.tl.associate(fit, covariates)["p_value"].dropna().between(0, 1).all()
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
