"""Each update against finite differences of an objective that is written out here."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, log_expit

from linkedmf import recommend as rec
from linkedmf.linalg.kernels.products import as_csr, csr_parts, singles
from linkedmf.linalg.kernels.ridge import CONVERGED_PASSES, Regression, solve_rows
from linkedmf.recommend.data.grids import from_grid
from linkedmf.recommend.models import directau
from linkedmf.recommend.models.fm import solver as fm_solver
from linkedmf.recommend.models.ncf.network import Network
from linkedmf.recommend.scorer import with_biases
from linkedmf.recommend.training import pairwise
from linkedmf.recommend.training.adagrad import Adagrad
from tests.recommend.planted import ratings, slope_of


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_directau(rng):
    vectors = rng.normal(size=(2, 6, 4))

    def objective():
        x, y = vectors / np.linalg.norm(vectors, axis=2, keepdims=True)
        apart = np.triu_indices(6, 1)
        spreads = [
            np.log(np.exp(-2 * np.sum((z[:, None] - z) ** 2, axis=2)[apart]).mean()) for z in (x, y)
        ]
        return np.sum((x - y) ** 2, axis=1).mean() + 0.7 * sum(spreads) / 2

    value, *gradients = directau.loss(*vectors, 0.7)
    assert value == pytest.approx(objective())
    np.testing.assert_allclose(gradients, slope_of(objective, vectors), atol=1e-7)


@pytest.mark.parametrize(("product", "widths"), [(3, ()), (0, (4, 5, 3)), (3, (4, 5, 3))])
def test_ncf(rng, product, widths):
    start = Network.random(product, widths, rng)
    *layers, output = (rng.normal(size=each.shape) for each in (*start.layers, start.output))
    users, items = rng.normal(size=(2, 9, product + sum(widths[:1]) // 2))
    labels = rng.integers(2, size=9)

    def objective():
        hidden = np.hstack([users[:, product:], items[:, product:]])
        for layer in layers:
            hidden = np.maximum(hidden @ layer[:-1] + layer[-1], 0)
        logits = np.hstack([(users * items)[:, :product], hidden, np.ones((9, 1))]) @ output[0]
        return -np.sum(labels * log_expit(logits) + (1 - labels) * log_expit(-logits))

    by_user, by_item, dense = Network(product, layers, output).gradients(users, items, labels)
    for found, values in zip(
        [by_user, by_item, *dense], [users, items, *layers, output], strict=True
    ):
        np.testing.assert_allclose(found, slope_of(objective, values), atol=1e-6)


def test_neumf_starts_as_the_mix_of_its_parts(rng):
    gmf, mlp = Network.random(3, (), rng), Network.random(0, (4, 3), rng)
    gmf.output[:], mlp.output[:] = rng.normal(size=(2, 1, 4))
    users, items = rng.normal(size=(2, 9, 5))
    parts = gmf.logits(users[:, :3], items[:, :3])[0], mlp.logits(users[:, 3:], items[:, 3:])[0]
    np.testing.assert_allclose(
        Network.joined(gmf, mlp, 0.3).logits(users, items)[0], 0.3 * parts[0] + 0.7 * parts[1], 1e-5
    )


@pytest.mark.parametrize(
    ("loss", "formula"),
    [
        (pairwise.BPR, lambda positive, negative: -log_expit(positive - negative)),
        (pairwise.WARP, lambda positive, negative: max(1 + negative - positive, 0)),
        (pairwise.LOGISTIC, lambda positive, negative: -log_expit(positive) - log_expit(-negative)),
        (pairwise.LABELLED, lambda positive, negative: -log_expit(positive)),
    ],
)
def test_a_pairwise_step(rng, loss, formula):
    """One user has chosen item 0 of two, so the negative can only be item 1."""
    start = [
        with_biases(s, rng.normal(0, 0.1, n), rng.normal(0, 0.3, (n, 3)))
        for s, n in enumerate((1, 2))
    ]
    centers = [singles(rng.normal(size=side.shape)) for side in start]
    p, q = (side.astype(float) for side in start)
    used = slice(1 if loss == pairwise.LABELLED else 2)

    def objective():
        return formula(*(q @ p[0])) + 0.1 * (
            np.sum((p - centers[0]) ** 2) + np.sum((q - centers[1])[used] ** 2)
        )

    catalog = from_grid(rec.interactions(sparse.csr_array([[1, 0]])))[0]
    tables = [
        Adagrad.of(side.copy(), 1e12) for side in start
    ]  # so the step is the gradient, at this rate
    pairwise.Schedule(catalog, np.arange(2), rng).run(tables, centers, loss, (1e6, 1e6), 0.2)
    for side, values in enumerate((p, q)):
        expected = slope_of(objective, values)
        expected[:, side] = 0
        np.testing.assert_allclose(start[side] - tables[side].values, expected, atol=1e-5)


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize("constrained", [False, True])
def test_pmf_ends_at_a_minimum_with_each_vector_penalised_once(logistic, constrained):
    table, *_ = ratings(12, 9, share=0.7)
    settings = {"logistic": logistic, "constrained": constrained, "early_stopping": False}
    model = rec.PMF(rank=2, penalty=0.8, biases=False, epochs=1500, **settings)
    scorer = model.fit(rec.interactions(table, rating="rating")).state.scorer
    r, user, item = (table[name].to_numpy() for name in ("rating", "user", "item"))
    # In these units the prediction's steepest slope in the dot product is 1.
    root = np.sqrt(np.ptp(r) / 4 if logistic else r.std())
    p, q = (root * side[:, 2:].astype(float) for side in scorer.vectors)
    w = root * scorer.offsets.astype(float) if constrained else np.zeros_like(q)
    rated = sparse.csr_array((1 / np.bincount(user)[user], (user, item))).toarray()
    free, weight = p - rated @ w, 2 * np.mean(1 / np.bincount(user))

    def objective():
        x = np.sum((free + rated @ w)[user] * q[item], axis=1)
        share = (r.mean() - r.min()) / np.ptp(r)
        curve = r.min() + np.ptp(r) * expit(4 * x / np.ptp(r) + np.log(share / (1 - share)))
        errors = r - (curve if logistic else r.mean() + x)
        return (
            errors @ errors + 0.8 * (np.sum(free**2) + np.sum(q**2) + weight * np.sum(w**2))
        ) / 2

    assert np.abs(q).max() > 0.5
    for values in (free, q, w)[: 2 + constrained]:
        np.testing.assert_allclose(slope_of(objective, values), 0, atol=2e-3)


def test_a_masked_update_minimises_the_expected_error(rng):
    cells = as_csr(sparse.random_array((5, 8), density=0.6, rng=rng))
    other, variances, centers = rng.normal(size=(8, 3)), rng.random((8, 3)), rng.normal(size=(5, 3))
    vectors, ridge = singles(rng.normal(size=(5, 3))), np.array([0.5, np.inf, 2.0])
    fixed = vectors[:, 1].copy()
    _, errors = solve_rows(
        cells, other, vectors, centers, ridge, passes=CONVERGED_PASSES, variances=singles(variances)
    )
    found, seen = vectors.astype(float), cells.toarray() != 0

    def expected_error():
        return np.sum(seen * ((cells.toarray() - found @ other.T) ** 2 + found**2 @ variances.T))

    slopes = slope_of(
        lambda: expected_error() + np.sum([0.5, 0, 2] * (found - centers) ** 2), found
    )
    np.testing.assert_allclose(slopes[:, [0, 2]], 0, atol=1e-4)
    np.testing.assert_array_equal(vectors[:, 1], fixed)
    assert errors == pytest.approx(expected_error(), 1e-5)


def test_the_regression_on_features_is_ridge_regression(rng):
    design = sparse.random_array((30, 6), density=0.4, rng=rng)
    targets = rng.normal(size=(30, 2))
    weights = rng.random(30)
    found = Regression(design).improved(
        np.ones((6, 2), np.float32), singles(targets), weights, 0.3, 40
    )
    x = design.toarray()
    np.testing.assert_allclose(
        found,
        np.linalg.solve(x.T * weights @ x + 0.3 * np.eye(6), x.T * weights @ targets),
        atol=1e-5,
    )


def test_fm_ends_at_a_minimum_of_the_free_energy(rng):
    x, y = rng.normal(size=(40, 4)) * (rng.random((40, 4)) < 0.8), rng.normal(size=40)
    y += 2 * x[:, 0] * x[:, 1] + x[:, 2] * x[:, 1]
    means, centers = singles(rng.normal(size=(2, 3, 4)))
    variances, ridges, noise = np.zeros_like(means), np.full_like(means, 0.7), 0.5

    def values(draws):  # the definition's double sum
        pairs = np.triu(np.einsum("...fi,...fj->...ij", draws[..., 1:, :], draws[..., 1:, :]), 1)
        return draws[..., 0, :] @ x.T + np.einsum("...ij,ni,nj->...n", pairs, x, x)

    errors, features = singles(y - values(means)), as_csr(sparse.csr_array(x.T))
    for _ in range(3000):
        variance = fm_solver._update(
            csr_parts(features), errors, np.float32(noise), (means, variances), (centers, ridges)
        )
    m, s = means.astype(float), variances.astype(float)
    # The prediction is linear in each parameter, so two points of each give its variance exactly.
    signs = np.array(list(np.ndindex(*[2] * m.size))).reshape(-1, *m.shape) * 2 - 1

    def expected_error():
        return np.sum(np.mean((y - values(m + signs * np.sqrt(s))) ** 2, axis=0))

    def free_energy():
        return (expected_error() + 0.7 * np.sum((m - centers) ** 2 + s)) / noise - np.sum(np.log(s))

    assert np.sum(errors**2) + variance == pytest.approx(expected_error(), 1e-3)
    np.testing.assert_allclose(slope_of(free_energy, m), 0, atol=0.02)
    np.testing.assert_allclose(s * slope_of(free_energy, s, 1e-7), 0, atol=1e-3)
