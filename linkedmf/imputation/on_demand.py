"""The model's own values for a grid too large to hold out from, computed a region at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import check_range, counted
from linkedmf.core.grid.linked import Block, LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS, SIDES
from linkedmf.core.preprocess.families import Family
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.imputation.error_model import normal_reach
from linkedmf.imputation.result import Imputation
from linkedmf.linalg.arrays import Floats, Ints
from linkedmf.linalg.factors import Factors
from linkedmf.linalg.storage.chunked import Chunked
from linkedmf.linalg.storage.values import Chunk, dense


@dataclass(frozen=True)
class _Region:
    """The factors of a region's fit and of its variance, on the model's scale."""

    family: Family
    sizes: Floats
    fit: Factors
    variance: Factors
    samples: int

    def values(self, chunk: Chunk) -> Floats:
        return _patched(chunk, self.family.expected(self._linear, self.sizes))

    def sd(self, chunk: Chunk) -> Floats:
        sd = self.family.sd(self._linear, self._sd, self.sizes, self.samples)
        return np.where(np.isnan(dense(chunk)), sd, 0.0)

    def end(self, level: float, sign: int, chunk: Chunk) -> Floats:
        if self.family.name == "binary":
            p = self.family.expected(self._linear, self.sizes)
            return _patched(chunk, (p >= level if sign < 0 else 1 - p < level).astype(float))
        return _patched(
            chunk,
            self.family.outward(self._linear + sign * normal_reach(level) * self._sd, self.sizes),
        )

    @property
    def _linear(self) -> Floats:
        return self.fit[ROWS].T @ self.fit[COLS]

    @property
    def _sd(self) -> Floats:
        return np.sqrt(self.variance[ROWS].T @ self.variance[COLS])


class ImputationOnDemand(Imputation):
    """Filled values that take no memory until a block is read, or written with `write_zarr`.

    Attributes
    ----------
    values, sd, was_missing, fit
        As in an `Imputation`. The sd is the model's posterior one, and no hold-out has checked it.
    """

    def __init__(self, fit: Decomposition) -> None:
        self.fit = fit
        rows, cols = fit.data.axes
        counts = [
            [fit.data.counts(i, j) for j in range(len(cols.names))] for i in range(len(rows.names))
        ]
        # For each side, (the other side's sets, this side's labels): the number of observations.
        self._counts = (
            np.hstack([[own[ROWS] for own in row] for row in counts]),
            np.vstack([np.hstack([own[COLS] for own in row]) for row in counts]),
        )
        self.values, self.sd = self._lazy_grid(_Region.values), self._lazy_grid(_Region.sd)
        self.was_missing = LinkedMatrices.build(
            fit.data.axes,
            lambda i, j: fit.data.chunked(i, j).map(
                lambda *_: _holes, dtype=np.dtype(bool), sparse=False
            ),
        )

    @property
    def parts(self) -> dict[str, Any]:
        """The arguments that would make this result again."""
        return {"fit": self.fit}

    def interval(self, level: float = 0.9) -> tuple[LinkedMatrices, LinkedMatrices]:
        """Return the low and high ends of normal intervals, on the model's scale, of this level."""
        check_range("level", level, 0, 1)
        return self._lazy_grid(_Region.end, level, -1), self._lazy_grid(_Region.end, level, 1)

    def _lazy_grid(self, work: Callable[..., Floats], *arguments: Any) -> LinkedMatrices:
        fit, (rows, cols) = self.fit, self.fit.data.axes

        def block(i: int, j: int) -> Block:
            if (
                work is not _Region.sd
                and self._counts[ROWS][j, rows.spans[i]].min() == cols.sizes[j]
            ):
                return fit.data.blocks[i][j]
            family, sizes = fit.preparation.families[i], fit.preparation.sizes[i, cols.spans[j]]
            factors = self._fitted(i, j), self._variance(i, j)

            def step(a: Ints, b: Ints) -> Callable[[Chunk], Chunk]:
                own = ((left[:, a], right[:, b]) for left, right in factors)
                return partial(
                    work,
                    _Region(family.part(a), sizes[b], next(own), next(own), fit.data.shape[COLS]),
                    *arguments,
                )

            filled: Chunked = fit.data.chunked(i, j).map(step, sparse=False)
            return filled

        return LinkedMatrices.build(fit.data.axes, block)

    def _fitted(self, i: int, j: int) -> Factors:
        (left, right), model = self.fit.block_factors(i, j), self.fit.model
        return np.vstack([left * model.noise_sd[i][j], model.means[i][j]]), np.vstack(
            [right, np.ones(right.shape[1])]
        )

    def _variance(self, i: int, j: int) -> Factors:
        """Add the noise, the doubt about the mean, and that about each loading and score."""
        fit, (rows, cols) = self.fit, self.fit.data.axes
        at, sd = (rows.spans[i], cols.spans[j]), fit.model.noise_sd[i][j]
        counts, level = self._counts[ROWS][:, at[ROWS]], np.ones(rows.sizes[i])
        lefts, rights = [], []
        for module, doubts in zip(fit.modules, self._doubts, strict=True):
            if i not in module.support.rows:
                continue
            left, right = (
                own[:, span] ** 2 for own, span in zip(module.components, at, strict=True)
            )
            if j in module.support.cols:
                lefts += [left + doubts[ROWS][:, at[ROWS]], doubts[ROWS][:, at[ROWS]]]
                rights += [doubts[COLS][:, at[COLS]], right]
            elif fit.data.blocks[i][j] is None:  # which will have some such module of its own
                level += left.sum(axis=0) / cols.index.size
        gaps = np.where(counts > 0, fit.model.means[i], np.nan) / sd
        known = np.count_nonzero(counts, axis=0) > 1
        gap = 2 * np.nanvar(gaps[:, known], axis=0, ddof=1).mean() if known.any() else 1.0
        level += np.where(counts[j] > 0, 1 / np.maximum(counts[j], 1), gap)
        lefts, rights = [np.vstack([*lefts, level]) * sd**2], [*rights, np.ones(cols.sizes[j])]
        if fit.preparation.families[i].name == "counts":  # an absent sample's depth is unknown
            present, sizes = self._counts[COLS][i] > 0, fit.preparation.sizes[i]
            lefts.append(np.maximum(1 - np.exp2(-fit.model.means[i][j]), 0) ** 2)
            rights.append(~present[at[COLS]] * np.log2(sizes[present & (sizes > 0)]).var())
        return np.vstack(lefts), np.vstack(rights)

    @cached_property
    def _doubts(self) -> list[list[Floats]]:
        """Each module's posterior variances, of its loadings and of its scores."""
        axes, found = self.fit.data.axes, []
        for module in self.fit.modules:
            found.append(sides := list[Floats]())
            for side in SIDES:
                own, other = module.components[side], module.components[1 - side]
                information = np.transpose(
                    [np.mean(other[:, span] ** 2, axis=1) for span in axes[1 - side].spans]
                )
                prior = (
                    np.sum(own**2, axis=1, keepdims=True)
                    / axes[side].within(module.support[side]).sum()
                )
                sides.append(1 / (1 / prior + information @ self._counts[side]))
        return found

    def _display(self) -> tuple[str, pd.DataFrame, Sequence[str]]:
        holes = int(np.prod(self.fit.data.shape) - self._counts[ROWS].sum())
        notes = [
            "Blocks are computed when they are read. The sd is the model's own, with no hold-out."
        ]
        return (
            f"Imputation: {counted(holes, 'value')} filled by {self.fit.method}",
            pd.DataFrame(),
            notes,
        )


def _holes(chunk: Chunk) -> Any:
    return np.isnan(dense(chunk))


def _patched(chunk: Chunk, fill: Floats) -> Floats:
    given = dense(chunk)
    return np.where(np.isnan(given), fill, given)
