"""How the variance of the observed values divides among modules, noise and means."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.sparse import SparseBlock
from linkedmf.core.result.model import Model
from linkedmf.core.result.module import Module
from linkedmf.linalg.arrays import Floats, Ints, spans
from linkedmf.linalg.blocks.streamed import chunk_operator, is_worth_sparse
from linkedmf.linalg.factors import Factors
from linkedmf.linalg.storage.chunked import Chunked, as_slices
from linkedmf.linalg.storage.values import Chunk

# A block's count of observations in each row, its sum of squares about the means, and the parts
# of that sum: one for each module, then the noise's.
Sums: TypeAlias = tuple[Ints, Any, list[Any]]

NOISE, BETWEEN = "noise", "between column sets"
COLUMNS = ["source", "row_set", "col_set", "rank", "share_of_block", "share_of_row_set"]


def module_name(position: int) -> str:
    """Name a module by its position, in tables."""
    return f"module {position}"


def variance_table(data: LinkedMatrices, modules: Sequence[Module], model: Model) -> pd.DataFrame:
    """Return the table that `Decomposition.summary` describes.

    With X the data less its means, S the signal and E = X − S, module k gets ⟨Sₖ, X + E⟩. That is
    its Shapley share of ‖X‖² − ‖E‖², so overlapping modules still add up to the whole.
    """
    table, means, noise_sd = [], model.means, model.noise_sd
    for i, row_set in enumerate(data.row_sets):
        rows, counts, within = [], np.zeros_like(means[i]), 0.0
        for j, col_set in enumerate(data.col_sets):
            if (block := data.blocks[i][j]) is None:
                continue
            inside = [
                k for k, m in enumerate(modules) if i in m.support.rows and j in m.support.cols
            ]
            factors = [modules[k].block_factors(i, j) for k in inside]
            scaled = [(left * noise_sd[i][j], right) for left, right in factors]
            counts[j], total, shares = (
                _rated_sums(block, means[i][j], scaled)
                if isinstance(block, SparseBlock) and block.absent != 0
                else _sums(data.chunked(i, j), means[i][j], scaled)
            )
            sources = [*((module_name(k), modules[k].rank) for k in inside), (NOISE, 0)]
            parts = [(*source, part) for source, part in zip(sources, shares, strict=True)]
            within += total
            rows += [(name, col_set, rank, _share(part, total), part) for name, rank, part in parts]
        between = 0.0
        if np.ptp(means[i], axis=0).any():
            overall = np.sum(counts * means[i], axis=0) / np.maximum(counts.sum(axis=0), 1)
            between = np.sum(counts * (means[i] - overall) ** 2)
            rows.append((BETWEEN, None, 0, np.nan, between))
        table += [
            (name, row_set, *middle, _share(part, within + between)) for name, *middle, part in rows
        ]
    types = {"rank": int, "share_of_block": float, "share_of_row_set": float}
    return pd.DataFrame(table, columns=COLUMNS, dtype=object).astype(types)


def component_sums(
    values: Chunked, means: Floats, left: Floats, right: Floats
) -> tuple[Floats, Floats]:
    """Return each row's count, total and residual sum of squares, and each component's part."""
    rows = np.zeros((3, len(means)))
    parts = np.zeros(len(left))
    regions = values.regions(values.long)
    tasks = (
        values.call(partial(_chunk_sums, means[a], left[:, a], right[:, b]), values.plan(a, b))
        for a, b in regions
    )
    for region, own in zip(regions, values.results(tasks), strict=True):
        rows[:, as_slices(region)[0]] += own[0]
        parts += own[1]
    return rows, parts


def _chunk_sums(means: Floats, left: Floats, right: Floats, chunk: Chunk) -> tuple[Floats, Floats]:
    block = chunk_operator(chunk, np, single=is_worth_sparse(chunk))
    totals = block.center(means)
    before = np.vecdot(block.times(right, transpose=True), left)
    errors = block.refill([left], right)[1]
    # With the signal S in the holes, the block is S + E.
    after = np.vecdot(block.times(right, transpose=True), left) if block.has_holes else before
    parts = before + after - np.sum((left @ left.T) * (right @ right.T), axis=1)
    return np.array([block.totals.row_counts, totals, errors]), parts


def _sums(values: Chunked, means: Floats, modules: Sequence[Factors]) -> Sums:
    empty = np.zeros((0, values.shape[0])), np.zeros((0, values.shape[1]))
    rows, parts = component_sums(values, means, *map(np.vstack, zip(empty, *modules, strict=True)))
    places = spans(len(left) for left, _ in modules)
    return rows[0].astype(int), rows[1].sum(), [*(parts[at].sum() for at in places), rows[2].sum()]


def _rated_sums(block: SparseBlock, means: Floats, modules: Sequence[Factors]) -> Sums:
    from linkedmf.linalg.kernels.products import pair_products  # numba is slow to import

    entries = block.matrix.tocoo()
    signals = [pair_products(left.T, right.T, *entries.coords) for left, right in modules]
    centered = entries.data - means[entries.row]
    counts, total = np.bincount(entries.row, minlength=len(means)), centered @ centered
    parts = [own @ (2 * centered - sum(signals)) for own in signals]
    return counts, total, [*parts, max(total - sum(parts), 0.0)]


def _share(part: Any, total: Any) -> float:
    return float(part / total) if total > 0 else 0.0
