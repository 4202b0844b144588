"""How the variance of the observed values divides among modules, noise and means."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.sparse import SparseBlock
from linkedmf.core.result.model import Model
from linkedmf.core.result.module import Module
from linkedmf.linalg.arrays import Floats, Ints, spans
from linkedmf.linalg.blocks.base import Prediction
from linkedmf.linalg.blocks.streamed import chunk_operator, is_worth_sparse
from linkedmf.linalg.storage.chunked import Chunked, as_slices
from linkedmf.linalg.storage.values import Chunk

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
    table, means = [], model.means
    for i, row_set in enumerate(data.row_sets):
        rows: list[tuple[Any, ...]] = []
        counts, within = np.zeros_like(means[i]), 0.0
        for j, col_set in enumerate(data.col_sets):
            if data.blocks[i][j] is None:
                continue
            inside = [
                k for k, m in enumerate(modules) if i in m.support.rows and j in m.support.cols
            ]
            ranks = [modules[k].rank for k in inside]
            left, right = model.block_factors(i, j, [modules[k].support for k in inside])
            signal = means[i][j], left * model.noise_sd[i][j], right
            counts[j], total, residual, parts = block_sums(data, i, j, *signal)
            within += total
            sources = [*map(module_name, inside), NOISE]
            sums = [*(parts[at].sum() for at in spans(ranks)), residual]
            for source, rank, part in zip(sources, [*ranks, 0], sums, strict=True):
                rows.append((source, col_set, rank, _share(part, total), part))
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


def block_sums(
    data: LinkedMatrices, i: int, j: int, means: Floats, left: Floats, right: Floats
) -> tuple[Ints, float, float, Floats]:
    """Return each row's count, the total and residual sums of squares, and each component's part.

    They are over the observed cells of the block at (i, j).
    """
    block = data.blocks[i][j]
    if isinstance(block, SparseBlock) and block.absent != 0:
        return _rating_sums(block, means, left, right)
    (counts, totals, residuals), parts = component_sums(data.chunked(i, j), means, left, right)
    return counts.astype(int), totals.sum(), residuals.sum(), parts


def component_sums(
    values: Chunked, means: Floats, left: Floats, right: Floats
) -> tuple[Floats, Floats]:
    """Return each row's count, total and residual sum of squares, and each component's part.

    The first result is (3, rows). The signal is `left.T @ right`, in the data's units.
    """
    rows = np.zeros((3, len(means)))
    parts = np.zeros(len(left))
    regions = values.regions(values.long)
    tasks = (
        values.call(partial(_chunk_sums, means[a], left[:, a], right[:, b]), values.plan(a, b))
        for a, b in regions
    )
    for region, (by_row, by_component) in zip(regions, values.results(tasks), strict=True):
        rows[:, as_slices(region)[0]] += by_row
        parts += by_component
    return rows, parts


def _chunk_sums(means: Floats, left: Floats, right: Floats, chunk: Chunk) -> tuple[Floats, Floats]:
    block = chunk_operator(chunk, np, single=is_worth_sparse(chunk))
    totals, (height, width) = block.squares(means), block.shape
    block.standardize(means, np.ones(height))
    nothing = Prediction(np.zeros((height, 0)), np.zeros((width, 0)), np.zeros(height))
    of_data = block.row_pass(nothing, right.T)[:, :-1]
    of_residual = block.row_pass(Prediction(left.T, right.T, nothing.offset), nothing.right)
    parts, errors = np.vecdot((of_data + of_residual[:, :-1]).T, left), of_residual[:, -1]
    return np.array([block.totals.row_counts, totals, errors]), parts


def _rating_sums(
    block: SparseBlock, means: Floats, left: Floats, right: Floats
) -> tuple[Ints, float, float, Floats]:
    """Return `block_sums` for ratings, whose signal is computed in the stored cells alone."""
    from linkedmf.linalg.kernels.products import pair_products  # numba is slow to import

    entries = block.matrix.tocoo()
    centered = entries.data - means[entries.row]
    weights = entries.copy()
    weights.data = 2 * centered - pair_products(left.T, right.T, *entries.coords)
    parts, total = np.vecdot(left, (weights @ right.T).T), centered @ centered
    return np.bincount(entries.row, minlength=len(means)), total, max(total - parts.sum(), 0), parts


def _share(part: Any, total: Any) -> float:
    return float(part / total) if total > 0 else 0.0
