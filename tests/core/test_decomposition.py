import numpy as np
import pytest

import linkedmf as lmf
from tests.support import ranks

PLANTED = [
    ("protein", "tumor"),
    (["rna", "protein"], ["tumor", "normal"]),
    ("rna", ["tumor", "normal"]),
]


@pytest.fixture(scope="module")
def fit():
    data = lmf.simulate(
        {"rna": 200, "protein": 90}, {"tumor": 50, "normal": 30}, modules=PLANTED, missing=0.1
    ).data
    blocks = {(r, c): data[r, c] for r in data.row_sets for c in data.col_sets}
    for row_set, col_set in blocks:  # units by row set, noise and means by column set
        blocks[row_set, col_set] *= (100 if row_set == "rna" else 1) * (
            2 if col_set == "tumor" else 1
        )
        blocks[row_set, col_set] += 3 * (col_set == "tumor")
    return lmf.ev_bidifac(lmf.LinkedMatrices(blocks))


def test_modules_come_widest_first_and_match_the_indicators(fit):
    assert list(ranks(fit).values()) == [2, 2, 2]
    assert fit.R.astype(int).T.to_dict("list") == {"rna": [1, 1, 0], "protein": [1, 0, 1]}
    assert fit.C.astype(int).T.to_dict("list") == {"tumor": [1, 1, 1], "normal": [1, 1, 0]}
    assert ranks(lmf.ev_bidifac(fit.data, modules=(fit.R, fit.C))) == ranks(fit)


def test_loadings_times_scores_is_the_signal_and_it_is_zero_elsewhere(fit):
    for k, module in enumerate(fit.modules):
        signal, product = fit.signal(k).to_frame(), module.loadings @ module.scores.T
        np.testing.assert_allclose(product.reindex_like(signal).fillna(0), signal, atol=1e-8)
        assert module.loadings.index.names == ["row_set", "feature"]


def test_components_are_ordered_and_signed_by_the_rule(fit):
    for k, module in enumerate(fit.modules):
        sd = np.repeat(fit.noise_sd.to_numpy(), [50, 30], axis=1)
        values = np.linalg.svd(fit.signal(k).to_numpy() / sd, compute_uv=False)
        np.testing.assert_allclose(module.singular_values, values[:2])
        standard = module.loadings.div(fit.noise_sd["tumor"][module.loadings.index], axis=0)
        assert (standard.max() == standard.abs().max()).all()


def test_fitted_is_the_means_plus_the_sum_of_the_modules(fit):
    total = sum(fit.signal(k).to_numpy() for k in range(3))
    np.testing.assert_allclose(fit.signal().to_numpy(), total, atol=1e-9)
    np.testing.assert_allclose(
        fit.fitted().to_numpy(), total + np.repeat(fit.means, [50, 30], axis=1), atol=1e-9
    )
    with pytest.raises(lmf.InputError, match="no module 3: the fit has 3 modules"):
        fit.signal(3)


def test_shares_of_variance_come_from_observed_residuals_and_add_up(fit):
    block = fit.data["protein", "tumor"]
    total = np.nansum(block.sub(fit.means.loc["protein", "tumor"], axis=0) ** 2)
    explained = 1 - np.nansum((block - fit.fitted()["protein", "tumor"]) ** 2) / total
    assert 0.2 < explained == pytest.approx(fit.variance_explained.loc["protein", "tumor"])
    summary = fit.summary()
    np.testing.assert_allclose(summary.groupby(["row_set", "col_set"])["share_of_block"].sum(), 1)
    np.testing.assert_allclose(summary.groupby("row_set")["share_of_row_set"].sum(), 1)

    protein = fit.data.to_frame().loc["protein"].T
    within = protein - protein.groupby("col_set").transform("mean")
    between = 1 - np.nansum(within**2) / np.nansum((protein - protein.mean()) ** 2)
    found = summary.set_index(["source", "row_set"]).sort_index()["share_of_row_set"]
    assert found["between column sets", "protein"].item() == pytest.approx(between, abs=0.02)


def test_it_prints_its_factors_and_then_its_modules(fit):
    lines = [line.split() for line in repr(fit).splitlines()]
    count = fit.scores.shape[1]
    assert lines[0][:7] == [
        "EV-BIDIFAC:",
        str(count),
        "factors",
        "in",
        "3",
        "modules,",
        "converged",
    ]
    assert [line[0] for line in lines[2 : 2 + count]] == list(fit.factors.scores.columns)
    assert lines[count + 6][:5] == ["module", "2", "protein", "tumor", "2"]


def test_rank_zero_is_a_result_like_any_other():
    fit = lmf.ev_bidifac(lmf.simulate(rank=0, missing=0.1).data)
    assert (fit.modules, fit.R.shape, fit.C.shape) == ([], (2, 0), (2, 0))
    assert not fit.signal().to_numpy().any()
    np.testing.assert_array_equal(fit.fitted()[0, 1].iloc[:, 0], fit.means.loc[0, 1])
    assert (fit.variance_explained == 0).all(axis=None)
    assert "No structure stands above the noise" in repr(fit)
