"""Studies at scale, with planted structure."""

import numpy as np
import pandas as pd
from scipy import sparse

import linkedmf as lmf


def pan_cancer(
    seed=0, strength=(2.5, 8), *, cohorts=29, modules=50, scale=1.0, absent=0.0, **options
):
    """Return 4 platforms × 29 cohorts with unequal noise, and the planted ranks by support.

    Supports run from one block to everything. A share `absent` of the blocks is missing, and a
    support counts as what its observed blocks show of it.
    """
    rng = np.random.default_rng(seed)
    heights = {"mrna": 1000, "methylation": 1000, "mirna": 743, "protein": 198}
    widths = np.maximum(rng.lognormal(0, 0.7, cohorts), 0.2)
    widths = np.round(widths / widths.sum() * 241 * cohorts * scale).astype(int).clip(12)
    rows, cols = list(heights), [f"cohort {j + 1}" for j in range(cohorts)]
    supports = set()
    while len(supports) < modules:
        count = rng.choice(
            [1, 2, 3, rng.integers(1, cohorts + 1), cohorts], p=[0.2, 0.15, 0.1, 0.45, 0.1]
        )
        sizes = (len(rows), rng.integers(1, len(rows) + 1)), (cohorts, count)
        supports.add(tuple(tuple(np.sort(rng.permutation(n)[:k]).tolist()) for n, k in sizes))
    study = lmf.simulate(
        {name: round(height * scale) for name, height in heights.items()},
        dict(zip(cols, widths, strict=True)),
        modules=[([rows[i] for i in a], [cols[j] for j in b]) for a, b in sorted(supports)],
        rank=rng.integers(1, 4, modules),
        strength=strength,
        seed=seed,
        **options,
    )
    units = np.outer(rng.lognormal(0, 1, len(rows)), rng.lognormal(0, 0.2, cohorts))
    given = rng.random(units.shape) >= absent
    given[0] = True
    blocks = {
        (rows[i], cols[j]): study.data[rows[i], cols[j]] * units[i, j]
        for i, j in np.argwhere(given)
    }
    planted = {}
    for module in study.truth.modules:
        inside = given[np.ix_(*module.support)]
        if inside.any():
            key = tuple(
                frozenset(np.array(names)[inside.any(axis=1 - side)].tolist())
                for side, names in enumerate((module.row_sets, module.col_sets))
            )
            planted[key] = planted.get(key, 0) + module.rank
    return lmf.LinkedMatrices(blocks), planted


def recovery(fit, planted):
    """Count the supports that are exactly right, the right ranks, and the modules on others."""
    found = {(frozenset(m.row_sets), frozenset(m.col_sets)): m.rank for m in fit.modules}
    right = found.keys() & planted.keys()
    return len(right), sum(found[key] == planted[key] for key in right), len(found) - len(right)


def cite_seq(cells=100_000, genes=20_000, proteins=200, batches=4, density=0.05, seed=0):
    """Return an AnnData of sparse counts, and each cell's scores on its 12 shared programmes.

    Each batch has its own means and 2 programmes of its own. Depths differ from cell to cell.
    """
    import anndata

    rng, width = np.random.default_rng(seed), genes + proteins
    levels = rng.normal(0, 1.6, genes)
    for _ in range(20):
        levels += np.log(density / np.mean(1 - np.exp(-1.2 * np.exp(levels))))
    levels = np.append(levels, rng.normal(2.5, 0.7, proteins))
    loadings = rng.normal(0, 0.35, (12 + 2 * batches, width)) * (
        rng.random((12 + 2 * batches, width)) < 0.25
    )
    loadings = np.vstack([loadings, levels + rng.normal(0, 0.1, (batches, width))]).astype(
        np.float32
    )
    batch = np.sort(rng.integers(batches, size=cells))
    scores = np.hstack([rng.normal(size=(cells, 12 + 2 * batches)), np.eye(batches)[batch]])
    scores[:, 12:-batches] *= np.repeat(scores[:, -batches:], 2, axis=1)
    parts = []
    for own in np.array_split(scores.astype(np.float32), -(-cells // 500)):
        rates = np.exp(own @ loadings + rng.normal(0, 0.35, (len(own), 1)).astype(np.float32))
        # The first event of a Poisson process, and then the others: most cells have none.
        rates -= rng.standard_exponential(rates.shape, np.float32)
        part = sparse.csr_matrix(np.maximum(rates, 0))
        part.data = (1 + rng.poisson(part.data)).astype(np.float32)
        parts.append(part)
    obs = pd.DataFrame({"batch": batch.astype(str)}, [f"cell{at}" for at in range(cells)])
    var = pd.DataFrame(
        {"kind": ["rna"] * genes + ["protein"] * proteins}, [f"f{at}" for at in range(width)]
    )
    return anndata.AnnData(sparse.vstack(parts, format="csr"), obs, var), scores[:, :12]
