"""How the variance of the observed values divides among modules, noise and means."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.linked import LinkedMatrices
from linkedmf.core.module import Module
from linkedmf.linalg.arrays import Floats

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
            if data.blocks[i][j] is None:
                continue
            holes = np.isnan(data.block(i, j))
            counts[j] = holes.shape[1] - np.count_nonzero(holes, axis=1)
            centered = np.where(holes, 0.0, data.block(i, j) - means[i][j][:, None])
            residual = np.where(holes, 0.0, centered - signal(i, j))
            total, weighted = np.vdot(centered, centered), centered + residual
            weighted *= noise_sd[i][j][:, None]
            parts = []
            for k, module in enumerate(modules):
                if i in module.support.rows and j in module.support.cols:
                    left, right = module.block_factors(i, j)
                    parts.append((module_name(k), module.rank, np.vdot(left @ weighted, right)))
            parts.append((NOISE, 0, np.vdot(residual, residual)))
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


def _share(part: Any, total: Any) -> float:
    return float(part / total) if total > 0 else 0.0
