"""Units, order and seeds."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import linkedmf as lmf
from benchmarks.measure import split
from tests.support import ALL_SETTINGS, PUBLISHED, ranks, relative_error, without_notes

pytestmark = without_notes
SHAPES = [([90, 60], [25, 25]), ([25, 25], [90, 60]), ([40, 40, 40], [30])]
# A failing case is reported as it was drawn, since shrinking it would take minutes of fits.
UNSHRUNK = settings(phases=[Phase.generate])
cases = given(
    sizes=st.sampled_from(SHAPES),
    options=st.sampled_from(ALL_SETTINGS),
    missing=st.sampled_from([0, 0.1]),
    seed=st.integers(0, 1000),
)


def blocks_by_name(sizes, missing, seed):
    data = lmf.simulate(
        *sizes, rank=1, missing=missing, missing_columns=missing / 2, seed=seed
    ).data
    return {(r, c): data[r, c] for r in data.row_sets for c in data.col_sets}


@pytest.mark.parametrize("factor", [1e-9, 1e9])
@settings(UNSHRUNK, max_examples=12)
@cases
def test_rescaling_a_row_set_only_rescales_the_result(factor, sizes, options, missing, seed):
    blocks = blocks_by_name(sizes, missing, seed)
    scaled = {key: block * (factor if key[0] == 1 else 1) for key, block in blocks.items()}
    plain, other = (
        lmf.ev_bidifac(lmf.LinkedMatrices(each), **options) for each in (blocks, scaled)
    )
    assert ranks(other) == ranks(plain) != {}
    units = np.where(plain.means.index.get_level_values("row_set") == 1, factor, 1)[:, None]
    assert relative_error(other.fitted().to_numpy() / units, plain.fitted()) < 1e-6
    for one, two in zip(plain.modules, other.modules, strict=True):
        np.testing.assert_allclose(two.scores, one.scores, atol=1e-5)


@settings(UNSHRUNK, max_examples=20)
@cases
def test_shuffling_labels_only_shuffles_the_result(sizes, options, missing, seed):
    blocks, rng = blocks_by_name(sizes, missing, seed), np.random.default_rng(seed)
    limit = 1e-6
    if options == {"noise": "block", "center": False}:
        # The published cycles start from directions that follow the order, and stop at `tol`.
        options, limit = options | {"tol": 1e-3}, 1e-3
    shuffled = {
        key: block.sample(frac=1, random_state=rng).sample(frac=1, axis=1, random_state=rng)
        for key, block in reversed(blocks.items())
    }
    plain, other = (
        lmf.ev_bidifac(lmf.LinkedMatrices(each), **options) for each in (blocks, shuffled)
    )
    expected = plain.fitted().to_frame()
    assert plain.modules
    assert relative_error(other.fitted().to_frame().reindex_like(expected), expected) < limit
    by_sets = {(frozenset(m.row_sets), frozenset(m.col_sets)): m for m in other.modules}
    for module in plain.modules:
        twin = by_sets[frozenset(module.row_sets), frozenset(module.col_sets)]
        np.testing.assert_allclose(
            twin.scores.loc[module.scores.index], module.scores, atol=10 * limit
        )


@pytest.mark.parametrize("settings", [{}, PUBLISHED], ids=str)
def test_no_seed_and_no_name_for_all_modules_changes_the_fit(settings):
    data = lmf.simulate(rank=1, missing=0.1, missing_columns=0.05).data
    expected = lmf.ev_bidifac(data, **settings)
    assert len(expected.modules) == 9
    names = [] if settings else [{"modules": "all"}, {"modules": "search"}]
    for option in ({"seed": 1}, {"seed": 2**40}, *names):
        found = lmf.ev_bidifac(data, **settings, **option)
        assert found.convergence == expected.convergence
        assert found.scores.equals(expected.scores)
        np.testing.assert_array_equal(found.fitted().to_numpy(), expected.fitted().to_numpy())


@given(
    rows=st.lists(st.integers(1, 25), min_size=1, max_size=3),
    columns=st.lists(st.integers(1, 25), min_size=1, max_size=2),
    missing=st.sampled_from([0, 0.3, 0.8]),
    rounded=st.booleans(),
    options=st.sampled_from(ALL_SETTINGS),
    seed=st.integers(0, 1000),
)
@settings(UNSHRUNK, max_examples=150)
@pytest.mark.filterwarnings("ignore::linkedmf.ConvergenceWarning")
def test_any_small_grid_gives_finite_values_or_a_clear_error(
    rows, columns, missing, rounded, options, seed
):
    rng = np.random.default_rng(seed)
    whole = rng.standard_normal((sum(rows), 1)) * rng.standard_normal(sum(columns))
    whole += 0.3 * rng.standard_normal(whole.shape)
    whole = np.where(rng.random(whole.shape) < missing, np.nan, whole.round() if rounded else whole)
    before = whole.copy()
    try:
        data = split(whole, rows, columns)
    except lmf.InputError:
        assert missing
        return
    family = "gaussian" if options.get("center") is False else "auto"
    fit = lmf.ev_bidifac(data, family=family, **options)
    result = lmf.impute(data, fit=fit)
    filled = result.values.to_numpy()
    assert all(np.isfinite(g.to_numpy()).all() for g in (*result.interval(), *result.draw(1)))
    assert repr(result).startswith("Imputation")
    assert np.abs(filled).max() <= 10 * max(np.nanmax(np.abs(whole)), 1)
    assert np.array_equal(filled[~np.isnan(whole)], whole[~np.isnan(whole)])
    assert np.array_equal(whole, before, equal_nan=True)
    assert np.isfinite(fit.summary()["share_of_row_set"]).all()
    assert all(np.isfinite(m.loadings).all(axis=None) for m in fit.modules)
    assert repr(fit).startswith("EV-BIDIFAC")
