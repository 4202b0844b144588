"""The published model on grids with holes, against a dense EM that shares no code with the package.

The oracle holds every module as a whole matrix, and takes a full SVD for each update.
"""

from functools import cache
from itertools import combinations, product

import numpy as np
import pytest
from scipy.optimize import brentq, minimize_scalar

import linkedmf as lmf
from tests.support import relative_error, without_notes

pytestmark = without_notes


@cache
def threshold(m, n):
    """The squared singular value above which EVB keeps a component, at unit noise."""
    a = np.sqrt(min(m, n) / max(m, n))
    kappa = brentq(lambda k: np.log1p(a * k) / (a * k) + np.log1p(k / a) / (k / a) - 1, 1e-3, 1e3)
    return m + n + np.sqrt(m * n) * (kappa + 1 / kappa)


def evb(d, m, n):
    d = d[d**2 > threshold(m, n)]
    q = 1 - (m + n) / d**2
    return d / 2 * (q + np.sqrt(q**2 - 4 * m * n / d**4))


def soft(d, m, n):
    return d[d > np.sqrt(m) + np.sqrt(n)] - np.sqrt(m) - np.sqrt(n)


def noise_variance(matrix):
    """Minimise the free energy of one complete matrix, on a grid and then locally."""
    (n, m), squares = sorted(matrix.shape), np.linalg.svd(matrix, compute_uv=False) ** 2
    alpha = n / m

    def energy(log_s):
        x = squares / (m * np.exp(log_s))
        gap = x[m * x > threshold(m, n)] - 1 - alpha
        tau = (gap + np.sqrt(gap**2 - 4 * alpha)) / 2
        return np.sum(x + log_s) + np.sum(np.log1p(tau) + alpha * np.log1p(tau / alpha) - tau)

    grid = np.log(np.mean(matrix**2)) + np.linspace(-6, 0.5, 40)
    best = np.argmin([energy(log_s) for log_s in grid])
    return np.exp(minimize_scalar(energy, bounds=grid[[best - 1, best + 1]]).x)


def subsets(sets):
    every = range(sets.max() + 1)
    return [subset for size in every for subset in combinations(every, size + 1)]


def observed_part(observed, row_set, col_set, rows, cols):
    """Index the rows and columns that have an observation inside some sets."""
    inside = observed & np.outer(np.isin(row_set, rows), np.isin(col_set, cols))
    return np.ix_(inside.any(axis=1), inside.any(axis=0))


def dense_em(values, row_set, col_set):
    """Return each module's signal by its sets, and each cell's noise sd."""
    observed, parts = ~np.isnan(values), {}
    for rows, cols in product(subsets(row_set), subsets(col_set)):
        i, j = part = observed_part(observed, row_set, col_set, rows, cols)
        if i.size:  # a module is named by the sets in which it has data, which merges duplicates
            parts[tuple(np.unique(row_set[i])), tuple(np.unique(col_set[j]))] = part
    modules, sd = {sets: np.zeros(values.shape) for sets in parts}, np.ones(values.shape)
    for shrink in (soft, evb):
        for _ in range(5000):
            before = dict(modules)
            filled = np.where(observed, values, sum(modules.values()))
            for (rows, cols), part in parts.items():
                if len(rows) == len(cols) == 1:
                    variance = noise_variance(filled[part]) / observed[part].mean()
                    sd[np.ix_(row_set == rows, col_set == cols)] = np.sqrt(variance)
            for sets, part in parts.items():
                target = (filled - sum(modules.values()) + modules[sets]) / sd
                u, d, vt = np.linalg.svd(target[part], full_matrices=False)
                d = shrink(d, len(u), vt.shape[1])
                modules[sets] = np.zeros(values.shape)
                modules[sets][part] = (u[:, : len(d)] * d) @ vt[: len(d)] * sd[part]
            change = sum(np.linalg.norm(modules[sets] - before[sets]) for sets in parts)
            if change < 1e-5 * np.linalg.norm(filled):
                break
        else:
            pytest.fail("The oracle did not converge.")
    return {sets: signal for sets, signal in modules.items() if signal.any()}, sd


# The sizes of the row sets and of the column sets, and the rank of each planted module.
GRIDS = {
    "single": ([90], [50], {((0,), (0,)): 3}),
    "vertical": ([70, 50], [45], {((0, 1), (0,)): 2, ((0,), (0,)): 1, ((1,), (0,)): 1}),
    "bidimensional": (
        [60, 50],
        [40, 35],
        {((0, 1), (0, 1)): 1, ((0,), (0, 1)): 1, ((0, 1), (0,)): 1, ((0,), (1,)): 1},
    ),
}
CASES = [*product(GRIDS, ["entries", "lines", "both"]), ("three blocks", "block")]
# No module is planted on all four blocks: with one of them missing, two smaller modules could
# take its place.
GRIDS["three blocks"] = [60, 50], [40, 35], {((0,), (0, 1)): 2, ((0, 1), (0,)): 1, ((1,), (0,)): 1}


def planted(grid, holes):
    heights, widths, ranks = GRIDS[grid]
    row_set, col_set = (np.repeat(range(len(sizes)), sizes) for sizes in (heights, widths))
    rng = np.random.default_rng(0)
    values = rng.normal(size=(len(row_set), len(col_set)))
    for (rows, cols), rank in ranks.items():
        loadings = rng.normal(size=(len(row_set), rank)) * np.isin(row_set, rows)[:, None]
        values += loadings @ (rng.normal(size=(rank, len(col_set))) * np.isin(col_set, cols))
    values *= 3.0 ** row_set[:, None]  # so that the blocks differ in noise
    if holes != "lines":
        values[rng.random(values.shape) < 0.15] = np.nan
    if holes in ("lines", "both"):
        values[np.ix_(row_set == row_set[-1], range(4))] = np.nan
        values[np.ix_(range(5), col_set == col_set[-1])] = np.nan
    if holes == "block":
        values[np.ix_(row_set == 1, col_set == 1)] = np.nan
    return values, row_set, col_set


@pytest.mark.parametrize(("grid", "holes"), CASES)
def test_the_published_model_with_holes_matches_a_dense_em(grid, holes):
    values, row_set, col_set = planted(grid, holes)
    heights, widths, ranks = GRIDS[grid]
    expected, sd = dense_em(values, row_set, col_set)
    assert {sets: np.linalg.matrix_rank(s / sd) for sets, s in expected.items()} == ranks

    blocks = [
        [values[np.ix_(row_set == i, col_set == j)] for j in range(len(widths))]
        for i in range(len(heights))
    ]
    data = lmf.LinkedMatrices([[None if np.isnan(b).all() else b for b in row] for row in blocks])
    fit = lmf.ev_bidifac(data, noise="block", center=False, family="gaussian")
    assert {(m.row_sets, m.col_sets): m.rank for m in fit.modules} == ranks
    for k, module in enumerate(fit.modules):
        assert relative_error(fit.signal(k), expected[module.row_sets, module.col_sets]) < 0.05
    # The total is better determined than its split into modules.
    observed, signal, total = ~np.isnan(values), fit.signal().to_numpy(), sum(expected.values())
    assert relative_error(signal[observed], total[observed]) < 0.005
    assert np.linalg.norm((signal - total)[~observed]) <= 0.05 * np.linalg.norm(total[~observed])
    np.testing.assert_allclose(fit.noise_sd.to_numpy()[:, col_set][observed], sd[observed], 0.02)
