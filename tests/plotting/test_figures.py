import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import linkedmf as lmf
from tests.support import without_notes

pytestmark = without_notes
ODD = "_$\\bad{$"


@pytest.fixture(scope="module")
def fit():
    planted = [([ODD, "rna"], ["a", "b"]), ("rna", "a")]
    return lmf.ev_bidifac(
        lmf.simulate(
            {ODD: 100, "rna": 200},
            {"a": 40, "b": 30},
            modules=planted,
            rank=[2, 1],
            strength=(4, 6),
            missing=0.1,
        ).data
    )


@pytest.fixture
def ax():
    yield (axes := Figure().subplots())
    axes.figure.savefig(io.BytesIO())  # which fails on a label that is read as mathematics


def points(ax):
    return np.vstack(
        [dots.get_offsets() for dots in ax.collections if dots.get_sizes().size]
        if ax.collections
        else []
    )


def test_the_map_has_a_dot_on_each_covered_set(fit, ax):
    assert lmf.pl.modules(fit, ax=ax) is ax
    names = dict(zip(ax.get_xticks(), [ODD, "rna", "a", "b"], strict=True))
    assert [(y, names[x]) for x, y in points(ax)] == [
        (0, ODD),
        (0, "rna"),
        (0, "a"),
        (0, "b"),
        (1, "rna"),
        (1, "a"),
    ]


@pytest.mark.parametrize("by", ["factor", "module"])
def test_the_bars_are_the_shares_of_variance(fit, ax, by):
    lmf.pl.variance(fit, by=by, ax=ax)
    widths = np.reshape([bar.get_width() for bar in ax.patches], (-1, 2))
    np.testing.assert_allclose(widths.sum(axis=0), 1, 0.01)
    table = lmf.tl.variance_explained(fit, by=by)
    np.testing.assert_allclose(widths[0], table["share"][table.iloc[:, 0] == table.iloc[0, 0]])


def test_the_heatmaps_add_up(fit):
    axes = lmf.pl.heatmaps(fit)
    data, *parts = (ax.images[0].get_array().filled(np.nan) for ax in axes)
    plt.close(axes[0].figure)
    assert [ax.get_title() for ax in axes] == ["data", "= module 0", "+ module 1", "+ noise"]
    np.testing.assert_allclose(sum(parts), data, atol=1e-9)
    assert np.nanstd(parts[-1]) == pytest.approx(1, abs=0.06)
    assert not parts[1][:200].any()


def test_the_heatmaps_of_factors_add_up(fit):
    axes = lmf.pl.heatmaps(fit, factors=["F2", "F1"])
    data, *parts = (ax.images[0].get_array().filled(np.nan) for ax in axes)
    plt.close(axes[0].figure)
    titles = ["data", "= F2", "+ F1", "+ other factors", "+ noise"]
    assert [ax.get_title() for ax in axes] == titles
    np.testing.assert_allclose(sum(parts), data, atol=1e-9)
    assert [np.linalg.matrix_rank(part, 1e-6) for part in parts[:3]] == [1, 1, 1]


def test_scores_are_joined_to_a_covariate_by_label(fit, ax):
    scores = fit.scores[1, 0].droplevel(0)
    lmf.pl.scores(fit, x=(1, 0), by=(2 * scores).sample(frac=1, random_state=0).rename(ODD), ax=ax)
    x, y = points(ax).T
    assert len(x) == 40
    np.testing.assert_allclose(x, 2 * y)


def test_each_level_has_its_own_look(fit, ax):
    levels = pd.Series([f"{ODD}{n % 9}" for n in range(70)], fit.scores.index)
    lmf.pl.scores(fit, y="F2", by=levels, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("F1", "F2")
    assert len({(key.get_color(), key.get_marker()) for key in ax.get_legend().legend_handles}) == 9
    assert len(points(ax)) == 70


def test_the_loadings_are_the_top_features(fit, ax):
    lmf.pl.loadings(fit, factor="F2", n=4, ax=ax)
    top = lmf.tl.top_features(fit, n=4, factors="F2")
    assert [bar.get_width() for bar in ax.patches] == top["weight"].tolist()


def test_a_components_loadings_are_drawn(fit, ax):
    lmf.pl.loadings(fit, component=1, n=4, ax=ax)
    top = lmf.tl.top_features(fit, n=4, modules=0).query("component == 1")
    assert [bar.get_width() for bar in ax.patches] == top["weight"].tolist()
    with pytest.raises(lmf.InputError, match="no component 2: module 0 has 2"):
        lmf.pl.loadings(fit, component=2, ax=ax)


def test_the_planted_components_pass_the_threshold(fit, ax):
    lmf.pl.spectrum(fit, ax=ax)
    assert [np.sum(line.get_ydata() > 1) for line in ax.lines[:2]] == [2, 3]


def test_missingness_shows_the_share_of_holes(fit, ax):
    assert lmf.pl.missingness(fit.data, ax=ax).images[0].get_array().mean() == pytest.approx(
        0.1, abs=0.01
    )


def test_held_out_values_are_drawn_with_their_intervals(fit, ax):
    result = lmf.holdout(fit.data, methods=["ev_bidifac"], repeats=1)
    cells = result.cells.query("row_set == 'rna' and kind == 'entry'")
    lmf.pl.holdout(result, row_set="rna", ax=ax)
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), cells[["imputed", "actual"]])
    assert (
        len(ax.collections[1].get_segments())
        == cells[:100].eval("low <= actual <= high").sum()
        > 80
    )


@pytest.mark.parametrize("name", ["modules", "scores", "loadings"])
def test_a_fit_of_rank_zero_says_so(name, ax):
    fit = lmf.ev_bidifac(np.random.default_rng(0).normal(size=(50, 20)))
    assert "No structure" in getattr(lmf.pl, name)(fit, ax=ax).texts[0].get_text()
