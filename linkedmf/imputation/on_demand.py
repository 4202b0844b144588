"""The model's predictions for a grid too large for a hold-out, computed a chunk at a time."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from linkedmf.core.grid.linked import Block, LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.preprocess.families import Family
from linkedmf.core.preprocess.logistic import probabilities
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.module import Module
from linkedmf.imputation.scales import Prediction, Statistic, unknown_depth_sd
from linkedmf.linalg.arrays import Floats, Ints
from linkedmf.linalg.factors import Factors
from linkedmf.linalg.storage.values import Chunk, dense


class OnDemand:
    """Predictions that take no memory until a block is read. Their sd is the posterior one.

    Attributes
    ----------
    counts
        The numbers of observations: column sets × features, and row sets × samples.
    """

    def __init__(self, fit: Decomposition) -> None:
        self.fit = fit
        rows, cols = range(len(fit.data.row_sets)), range(len(fit.data.col_sets))
        counts = [[fit.data.counts(i, j) for j in cols] for i in rows]
        self.counts = (
            np.hstack([[block[ROWS] for block in row] for row in counts]),
            np.vstack([np.hstack([block[COLS] for block in row]) for row in counts]),
        )

    def grid(self, statistic: Statistic, *, keep_observed: bool = True) -> LinkedMatrices:
        """Return a grid with a statistic in its holes, and the observed values or 0 elsewhere."""
        data, (rows, cols), preparation = self.fit.data, self.fit.data.axes, self.fit.preparation
        evaluate = partial(_evaluated, statistic, keep_observed, data.shape[COLS])

        def block(i: int, j: int) -> Block:
            if keep_observed and self.counts[ROWS][j, rows.spans[i]].min() == cols.sizes[j]:
                return data.blocks[i][j]
            family, sizes = preparation.families[i], preparation.sizes[i, cols.spans[j]]
            factors = self._mean(i, j), self._variance(i, j)

            def task(features: Ints, samples: Ints) -> partial[Floats]:
                parts = [(left[:, features], right[:, samples]) for left, right in factors]
                return partial(evaluate, family.part(features), sizes[samples], parts)

            return data.chunked(i, j).map(task, sparse=False)

        return LinkedMatrices.build(data.axes, block)

    def was_missing(self) -> LinkedMatrices:
        """Mark the holes."""
        data, form = self.fit.data, {"dtype": np.dtype(bool), "sparse": False}
        return data.build(data.axes, lambda i, j: data.chunked(i, j).map(lambda *_: _holes, **form))

    def _mean(self, i: int, j: int) -> Factors:
        """Return the factors of a block's means plus signal."""
        (left, right), model = self.fit.block_factors(i, j), self.fit.model
        left = np.vstack([left * model.noise_sd[i][j], model.means[i][j]])
        return left, np.vstack([right, np.ones(right.shape[1])])

    def _variance(self, i: int, j: int) -> Factors:
        """Return the factors of a block's predictive variance.

        It is the sum of the noise and of the posterior variances of the mean and of each module.
        """
        fit, (rows, cols) = self.fit, self.fit.data.axes
        features, samples, sd = rows.spans[i], cols.spans[j], fit.model.noise_sd[i][j]
        counts, by_feature = self.counts[ROWS][:, features], np.ones(rows.sizes[i])
        lefts, rights = [], []
        for module, (of_loadings, of_scores) in zip(fit.modules, self._posteriors, strict=True):
            squared_loadings = module.components[ROWS][:, features] ** 2
            if i in module.support.rows and j in module.support.cols:
                lefts += [squared_loadings + of_loadings[:, features], of_loadings[:, features]]
                rights += [of_scores[:, samples], module.components[COLS][:, samples] ** 2]
            elif i in module.support.rows and fit.data.blocks[i][j] is None:
                # A missing block is taken to have as much specific structure as the observed ones.
                by_feature += squared_loadings.sum(axis=0) / cols.index.size
        # A mean with no observation behind it is off by the typical difference between cohorts.
        means = np.where(counts > 0, fit.model.means[i], np.nan) / sd
        known = np.count_nonzero(counts, axis=0) > 1
        between = 2 * np.nanvar(means[:, known], axis=0, ddof=1).mean() if known.any() else 1.0
        by_feature += np.where(counts[j] > 0, 1 / np.maximum(counts[j], 1), between)
        lefts, rights = [np.vstack([*lefts, by_feature]) * sd**2], [*rights, np.ones(cols.sizes[j])]
        if fit.preparation.families[i].name == "counts":
            present, sizes = self.counts[COLS][i] > 0, fit.preparation.sizes[i]
            lefts.append(unknown_depth_sd(fit.model.means[i][j], sizes[present & (sizes > 0)]) ** 2)
            rights.append(1.0 * ~present[samples])
        return np.vstack(lefts), np.vstack(rights)

    @cached_property
    def _posteriors(self) -> list[Factors]:
        """Each module's posterior variances, of its loadings and of its scores."""
        return [(self._posterior(m, ROWS), self._posterior(m, COLS)) for m in self.fit.modules]

    def _posterior(self, module: Module, side: int) -> Floats:
        axes, factor, other = (
            self.fit.data.axes,
            module.components[side],
            module.components[1 - side],
        )
        squares = np.transpose([np.mean(other[:, s] ** 2, axis=1) for s in axes[1 - side].spans])
        size = axes[side].within(module.support[side]).sum()
        prior = np.sum(factor**2, axis=1, keepdims=True) / size
        return np.asarray(1 / (1 / prior + squares @ self.counts[side]))


def _holes(chunk: Chunk) -> Any:
    return np.isnan(dense(chunk))


def _evaluated(
    statistic: Statistic,
    keep_observed: bool,
    training_size: int,
    family: Family,
    sizes: Floats,
    factors: list[Factors],
    chunk: Chunk,
) -> Floats:
    """Compute one chunk of `OnDemand.grid`, from the factors of its mean and of its variance."""
    (left, right), variance = factors
    given, mean = dense(chunk), left.T @ right
    moments = mean, lambda: np.sqrt(variance[ROWS].T @ variance[COLS])
    probability = probabilities(mean) if family.name == "binary" else None
    found = statistic(Prediction(family, sizes, training_size, *moments, probability))
    return np.where(np.isnan(given), found, given if keep_observed else 0.0)
