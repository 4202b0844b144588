"""EV-BIDIFAC as the paper states it, with dense modules and full SVDs: an independent oracle."""

import numpy as np
from scipy.optimize import brentq, minimize_scalar


def threshold(m, n):
    a = np.sqrt(min(m, n) / max(m, n))
    kappa = brentq(lambda k: np.log1p(a * k) / (a * k) + np.log1p(k / a) / (k / a) - 1, 0.5, 20)
    return m + n + np.sqrt(m * n) * (kappa + 1 / kappa)


def evb(d, m, n):
    kept, shrunk = d**2 > threshold(m, n), np.zeros_like(d)
    q = 1 - (m + n) / d[kept] ** 2
    shrunk[kept] = d[kept] / 2 * (q + np.sqrt(q**2 - 4 * m * n / d[kept] ** 4))
    return shrunk


def soft(d, m, n):
    return np.maximum(d - np.sqrt(m) - np.sqrt(n), 0)


def noise(matrix):
    """Minimise the free energy over a fine grid, then polish."""
    m, n = max(matrix.shape), min(matrix.shape)
    d, alpha, limit = np.linalg.svd(matrix, compute_uv=False), n / m, threshold(m, n) / m

    def energy(log_s):
        x = d**2 / (m * np.exp(log_s))
        gap = x[x > limit] - 1 - alpha
        tau = (gap + np.sqrt(gap**2 - 4 * alpha)) / 2
        return np.sum(x + log_s) + np.sum(np.log1p(tau) + alpha * np.log1p(tau / alpha) - tau)

    grid = np.log(np.mean(matrix**2)) + np.linspace(-12, 0.1, 4000)
    best = np.argmin([energy(point) for point in grid])
    return np.exp(
        minimize_scalar(energy, bounds=grid[[best - 1, best + 1]], options={"xatol": 1e-9}).x
    )


def shrink(matrix, rule):
    u, d, vt = np.linalg.svd(matrix, full_matrices=False)
    return (u * rule(d, *matrix.shape)) @ vt


def fit(blocks, supports):
    """Return one dense matrix for each support, in the data's units."""
    sd = np.block([[np.full(b.shape, np.sqrt(noise(b))) for b in row] for row in blocks])
    row_set = np.repeat(np.arange(len(blocks)), [len(row[0]) for row in blocks])
    col_set = np.repeat(np.arange(len(blocks[0])), [block.shape[1] for block in blocks[0]])
    residual, modules = np.block(blocks) / sd, np.zeros((len(supports), *sd.shape))
    for rule in (soft, evb):
        moved = np.inf
        while moved > 1e-5:
            moved = 0
            for module, (rows, cols) in zip(modules, supports, strict=True):
                at = np.ix_(np.isin(row_set, rows), np.isin(col_set, cols))
                change = shrink(residual[at] + module[at], rule) - module[at]
                module[at] += change
                residual[at] -= change
                moved += np.sum(change**2)
    return modules * sd
