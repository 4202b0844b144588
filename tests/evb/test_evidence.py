"""What is called shared has evidence, and what has evidence is called shared."""

import numpy as np
import pytest

import linkedmf as lmf
from benchmarks.measure import split
from benchmarks.structure import module_share
from linkedmf.evb.structure.correlation import chance_limit
from tests.support import low_rank, ranks, relative_error, without_notes

pytestmark = without_notes
TRACY_WIDOM = {0.5: -1.2686, 0.95: 0.9793, 0.99: 2.0234}  # quantiles of the law for real matrices


@pytest.mark.parametrize(("p", "q", "dof"), [(3, 5, 30), (8, 8, 40), (4, 16, 200)])
def test_the_chance_limit_is_the_quantile_of_simulated_canonical_correlations(p, q, dof):
    rng = np.random.default_rng(0)
    one, other = (np.linalg.qr(rng.standard_normal((4000, dof, k)))[0] for k in (p, q))
    largest = np.linalg.svd(one.mT @ other, compute_uv=False)[:, 0] ** 2
    for level, point in TRACY_WIDOM.items():
        limit = chance_limit(np.array(p), np.array(q), np.array(dof), point)
        # The approximation is known to be conservative in the tail when the spaces are small.
        assert (1 - level) ** 1.3 < np.mean(largest > limit) < 1.2 * (1 - level)


def test_spaces_that_must_overlap_can_give_no_evidence():
    limits = chance_limit(np.array([4, 5, 9]), np.array(5), np.array(10), TRACY_WIDOM[0.95])
    assert limits[0] < 1
    assert limits[1:].tolist() == [1, 1]


@pytest.mark.parametrize("samples", [12, 40])
def test_independent_row_sets_of_high_rank_share_nothing(samples):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        signal = np.vstack([low_rank(rng, 200, samples, samples // 3) for _ in range(2)])
        fit = lmf.ev_bidifac(
            split(signal + rng.standard_normal(signal.shape), [200] * 2, [samples])
        )
        assert set(ranks(fit)) == {((0,), (0,)), ((1,), (0,))}


@pytest.mark.parametrize("seed", range(3))
def test_scores_that_correlate_are_shared_and_predict_a_missing_row_set(seed):
    rng, correlation, lacking = np.random.default_rng(seed), 0.8, 60
    scores = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 200).T
    loadings = rng.standard_normal((2, 200))
    signal = np.vstack(list(map(np.outer, loadings, scores)))
    whole = signal + rng.standard_normal(signal.shape)
    whole[200:, :lacking] = np.nan
    fit = lmf.ev_bidifac(split(whole, [200, 200], [200]))
    assert ranks(fit)[(0, 1), (0,)] == 1
    assert (module_share(fit, lambda module: len(module.row_sets) == 2) > 0.3).all()
    # This oracle knows the loadings and the scores, and learns only the line between the scores.
    line = np.polyfit(*scores[:, lacking:], 1)
    best = np.outer(loadings[1], np.polyval(line, scores[0, :lacking]))
    hidden = signal[200:, :lacking]
    found = fit.fitted().to_numpy()
    assert relative_error(found[200:, :lacking], hidden) < 1.1 * relative_error(best, hidden)
    # Where both are seen, each keeps its own scores: one common score would be 32% off.
    assert relative_error(found[:, lacking:], signal[:, lacking:]) < 0.2


def test_binary_features_with_one_carrier_give_no_huge_component():
    rng = np.random.default_rng(0)
    rna = low_rank(rng, 200, 80, 2) + rng.standard_normal((200, 80))
    # Forty features have a carrier each, and eight more all have the same one.
    carriers = np.append(rng.integers(80, size=40), [0] * 8)
    mutations = np.vstack([np.eye(80)[carriers], rng.random((10, 80)) < 0.3])
    fit = lmf.ev_bidifac(lmf.LinkedMatrices.vertical({"rna": rna, "mutations": mutations}))
    assert fit.families["mutations"] == "binary"
    signal = fit.signal().to_numpy() / fit.noise_sd.to_numpy()
    assert np.sum(signal[200:] ** 2) < 0.1 * np.sum(signal[:200] ** 2)
    assert fit.factors.variance_explained.iloc[:2]["rna"].to_numpy().min() > 0.2
    assert np.abs(fit.signal().to_numpy()[200:]).max() < 15  # in logits
