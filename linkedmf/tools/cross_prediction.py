"""How much of each platform and each cohort the others predict, out of sample."""

from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import check_count, check_range
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.grid.sparse import SparseBlock
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.seeds import generator
from linkedmf.linalg.arrays import Bools, Floats, Ints
from linkedmf.linalg.factors import gram_axes
from linkedmf.tools.access import check_fit
from linkedmf.tools.ridge import across_features, across_samples, centered, standardized
from linkedmf.tools.subsampling import observations, presence

# These bound the time and the memory. A row set is predicted in at most 600 samples, and a column
# set in 200, from 400 samples of at most 20 others. Features are drawn to fill so many cells.
MOST_SAMPLES, MOST_TARGETS, MOST_SOURCES, MOST_SOURCE_SETS = 600, 200, 400, 20
TARGET_CELLS, PREDICTOR_CELLS, BLOCK_CELLS = 2**21, 2**22, 2**20
# What a few samples predict depends on which they are, so a small column set is halved up to five
# times, until 100 samples have been predicted.
MATCHED_SAMPLES, MOST_HALVINGS = 100, 5
FEWEST_SAMPLES = 4  # with fewer, a mean leaves too little to predict and to learn from


def sharing(fit: Decomposition, *, level: float = 0.95, seed: int = 0) -> pd.DataFrame:
    """Return the share of each row set and column set that the others predict out of sample.

    A row set is predicted from the other row sets, by ridge regression with ten folds of samples.
    A column set is predicted along the directions in which the other column sets vary, with five
    folds of features: a sample's position along those comes from its other features. Variance is
    about each column set's means, on the model's scale, with binary values as 0 and 1.

    Only the fit's data and families are used, so the result does not depend on its method or its
    modules. A large grid is represented by a random part of its samples and features.

    Parameters
    ----------
    fit : Decomposition
        A fit by any method.
    level : float, default 0.95
        The confidence level of the intervals.
    seed : int, default 0
        Seeds the folds, and the choice of a part of a large grid.

    Returns
    -------
    DataFrame
        A row for each `set` that has others of its `kind`, which is "row_set" or "col_set". `share`
        is the held-out R², or 0 if the means predict better. `low` and `high` are its
        jackknife interval over the `samples` that were predicted. A column set also has `relative`:
        what the others predict over what equally many of its own samples predict, which is near 1
        if the column sets are alike. A value that too few samples inform is NaN.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> planted = [(["rna", "protein"], "all"), ("mirna", "all")]
    >>> study = lmf.simulate({"rna": 150, "protein": 100, "mirna": 50}, 80, modules=planted)
    >>> table = lmf.tl.sharing(lmf.ev_bidifac(study.data))
    >>> table.query("low > 0")["set"].tolist()
    ['rna', 'protein']
    """
    check_fit(fit)
    check_range("level", level, 0, 1)
    check_count("seed", seed)
    data, rng = observations(fit), generator(seed)
    present, (rows, cols) = presence(data), data.axes
    # Every choice of samples follows one random order, so the row sets get the same ones.
    order = rng.permutation(data.shape[COLS])
    table: list[tuple[Any, ...]] = []
    for i, name in enumerate(rows.names if len(rows.names) > 1 else ()):
        sums = _row_set_sums(data, i, present, order, rng)
        table.append(("row_set", name, *_estimate(sums[:, None], np.ones(1), level), np.nan))
    for j, name in enumerate(cols.names if len(cols.names) > 1 else ()):
        blocks = [_block_sums(data, i, j, seen, order, rng) for i, seen in enumerate(present)]
        cells = np.array([data.counts(i, j)[COLS].sum() for i in range(len(present))])
        whole, matched, within = (_estimate(s, cells, level) for s in np.stack(blocks, axis=2))
        relative = matched[0] / within[0] if within[1] > 0 else np.nan
        table.append(("col_set", name, *whole, relative))
    types = {"share": float, "low": float, "high": float, "samples": int, "relative": float}
    return pd.DataFrame(table, columns=["kind", "set", *types], dtype=object).astype(types)


def _row_set_sums(
    data: LinkedMatrices, i: int, present: Bools, order: Ints, rng: np.random.Generator
) -> Floats:
    """Return the residual and total sums of squares, (2, samples), of row set i given the rest."""
    others = [k for k in range(len(present)) if k != i]
    samples = _first(present[i] & present[others].any(axis=0), order, MOST_SAMPLES)
    if len(samples) < FEWEST_SAMPLES:
        return np.zeros((2, 0))
    groups, kernel = _column_sets(data)[samples], np.zeros((len(samples), len(samples)))
    for k in others:
        values = _read(data, k, samples, PREDICTOR_CELLS // len(others), rng)
        values = np.nan_to_num(standardized(centered(values, groups))[0])
        # Each platform gets the same total variance, however many features it has.
        kernel += values @ values.T / (np.sum(values**2) or 1)
    # The principal components give the same ridge regression as all the features, at less cost.
    variances, axes = gram_axes(kernel)
    target = _read(data, i, samples, TARGET_CELLS, rng)
    return across_samples(axes * np.sqrt(variances), target, groups, rng)


def _block_sums(
    data: LinkedMatrices, i: int, j: int, present: Bools, order: Ints, rng: np.random.Generator
) -> Floats:
    """Return the residual and total sums of squares of three predictions, as (3, 2, samples).

    The first is from the other column sets. For the other two the block is halved, and each half
    is predicted from as many samples of the other column sets, and from the other half.
    """
    span, codes = data.axes[COLS].spans[j], _column_sets(data)
    sums = np.zeros((3, 2, span.stop - span.start))
    inside = _first(present & (codes == j), order, MOST_TARGETS)
    usable = np.flatnonzero(np.bincount(codes[present]) > 1)
    others = rng.permutation(usable[usable != j])[:MOST_SOURCE_SETS]
    if len(inside) < FEWEST_SAMPLES or not len(others):
        return sums
    outside = [_first(present & (codes == k), order, MOST_SOURCES // len(others)) for k in others]
    samples = np.sort(np.concatenate([inside, *outside]))
    values = centered(_read(data, i, samples, BLOCK_CELLS, rng), codes[samples])
    is_target = codes[samples] == j
    # A feature that the other column sets never measured cannot be judged.
    values, scales = standardized(values[:, ~np.isnan(values[~is_target]).all(axis=0)])
    target, source, at = values[is_target], values[~is_target], inside - span.start
    folds = rng.permutation(values.shape[1])
    sums[0][:, at] = across_features(source, target, scales, folds)
    count = min(-(-MATCHED_SAMPLES // len(target)), MOST_HALVINGS)
    halvings = [np.array_split(rng.permutation(len(target)), 2) for _ in range(count)]
    for held, rest in (halves[::step] for halves in halvings for step in (1, -1)):
        # The halves are centred apart, since values that add up to zero predict each other.
        # Centring n samples leaves n − 1 independent ones, and so many are drawn from the others.
        size = min(len(rest) - 1, len(source) - len(others))
        tested, within = centered(target[held]), centered(target[rest[: size + 1]])
        matched = source[rng.permutation(len(source))[:size]]
        sums[1][:, at[held]] += across_features(matched, tested, scales, folds)
        sums[2][:, at[held]] += across_features(within, tested, scales, folds)
    return sums


def _estimate(sums: Floats, weights: Floats, level: float) -> tuple[float, float, float, int]:
    """Return a share, its interval and its number of samples, from (2, row sets, samples) sums.

    The row sets' shares are averaged with `weights`. The interval is the jackknife's, for the log
    of the share that is left, so it stays under 1.
    """
    from scipy.special import stdtrit  # SciPy is slow to import

    usable = np.count_nonzero(sums[1], axis=1) >= FEWEST_SAMPLES
    sums, weights = sums[:, usable], weights[usable]
    sums = sums[:, :, sums.any(axis=(0, 1))]
    if not (count := sums.shape[2]):
        return np.nan, np.nan, np.nan, 0
    # The first column leaves nothing out, and each of the others one sample.
    kept = sums.sum(axis=2, keepdims=True) - np.pad(sums, ((0, 0), (0, 0), (1, 0)))
    residual, total = np.maximum(kept, np.finfo(float).eps * kept[1, :, :1])
    logs = np.log(np.average(residual / total, axis=0, weights=weights))
    margin = stdtrit(count - 1, (1 + level) / 2) * np.sqrt((count - 1) * logs[1:].var())
    share, low, high = 1 - np.exp(np.minimum(logs[0] + np.array([0, margin, -margin]), 0))
    return share, low, high, count


def _column_sets(data: LinkedMatrices) -> Ints:
    return np.repeat(np.arange(len(data.col_sets)), data.axes[COLS].sizes)


def _first(eligible: Bools, order: Ints, most: int) -> Ints:
    """Return the eligible samples that come first in `order`, sorted by position."""
    return np.sort(order[eligible[order]][:most])


def _read(
    data: LinkedMatrices, i: int, samples: Ints, cells: int, rng: np.random.Generator
) -> Floats:
    """Return sorted samples × features of row set i, with random features if all pass `cells`."""
    features = np.sort(rng.permutation(data.axes[ROWS].sizes[i])[: cells // len(samples) + 1])
    parts = []
    for j, span in enumerate(data.axes[COLS].spans):
        if len(at := samples[(span.start <= samples) & (samples < span.stop)] - span.start):
            if isinstance(block := data.blocks[i][j], SparseBlock):
                parts.append(SparseBlock(block.matrix[:, at][features], block.absent).dense().T)
            else:
                parts.append(data.chunked(i, j).take(features, at).dense().T)
    return np.vstack(parts, dtype=float)
