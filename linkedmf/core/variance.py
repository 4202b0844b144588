"""How the variance of the observed values divides among modules, noise and means."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from linkedmf.core.linked import LinkedMatrices
from linkedmf.core.module import Module
from linkedmf.core.sparse import SparseBlock
from linkedmf.linalg.arrays import Floats, Ints
from linkedmf.linalg.factors import Factors

# A block's count of observations in each row, its sum of squares about the means, and the parts
# of that sum: one for each module, then the noise's.
Sums: TypeAlias = tuple[Ints, Any, list[Any]]

NOISE, BETWEEN = "noise", "between column sets"
COLUMNS = ["source", "row_set", "col_set", "rank", "share_of_block", "share_of_row_set"]


def module_name(position: int) -> str:
    """Name a module by its position, in tables."""
    return f"module {position}"


def variance_table(
    data: LinkedMatrices,
    modules: Sequence[Module],
    means: Sequence[Floats],
    noise_sd: Sequence[Floats],
    signal: Callable[[int, int], Floats],
) -> pd.DataFrame:
    """Return the table that `Decomposition.summary` describes.

    With X the data less its means, S the signal and E = X − S, module k gets ⟨Sₖ, X + E⟩. That is
    its Shapley share of ‖X‖² − ‖E‖², so overlapping modules still add up to the whole.
    """
    table = []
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
                _sparse_sums(block, means[i][j], scaled)
                if isinstance(block, SparseBlock)
                else _dense_sums(block, means[i][j], scaled, signal(i, j))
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


def _dense_sums(values: Floats, means: Floats, modules: Sequence[Factors], signal: Floats) -> Sums:
    holes = np.isnan(values)
    centered = np.where(holes, 0.0, values - means[:, None])
    residual = np.where(holes, 0.0, centered - signal)
    weighted = centered + residual
    parts = [np.vdot(left @ weighted, right) for left, right in modules]
    counts = holes.shape[1] - np.count_nonzero(holes, axis=1)
    return counts, np.vdot(centered, centered), [*parts, np.vdot(residual, residual)]


def _sparse_sums(block: SparseBlock, means: Floats, modules: Sequence[Factors]) -> Sums:
    from linkedmf.linalg.sparse import pair_products  # numba is slow to import

    entries, (height, width) = block.matrix.tocoo(), block.matrix.shape
    signals = [pair_products(left.T, right.T, *entries.coords) for left, right in modules]
    if np.isnan(block.absent):
        centered = entries.data - means[entries.row]
        counts, total = np.bincount(entries.row, minlength=height), centered @ centered
        parts = [own @ (2 * centered - sum(signals)) for own in signals]
    else:
        counts = np.full(height, width)
        total = entries.data @ (entries.data - 2 * means[entries.row]) + width * means @ means
        parts = [
            2 * (own @ entries.data - (left @ means) @ right.sum(axis=1))
            - sum(np.vdot(left @ a.T, right @ b.T) for a, b in modules)
            for own, (left, right) in zip(signals, modules, strict=True)
        ]
    return counts, total, [*parts, max(total - sum(parts), 0.0)]


def _share(part: Any, total: Any) -> float:
    return float(part / total) if total > 0 else 0.0
