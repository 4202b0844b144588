"""The ranked list of factors that a fit's signal is read as."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from linkedmf.core.display import Displayed
from linkedmf.core.errors import counted
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.result.printing import SHARES, factor_table
from linkedmf.core.result.variance import block_sums
from linkedmf.linalg.arrays import Bools, Floats
from linkedmf.linalg.factors import Factors
from linkedmf.linalg.rotation import factor_weights, shares, standardized

if TYPE_CHECKING:
    from linkedmf.core.result.decomposition import Decomposition

DISCOVERY_RATE = 0.05  # among the loadings that are kept, for each factor in each row set
ONE_SAMPLE = 0.5  # a sample carries a factor if it has over this share of the squared scores
SHOWN = 20  # factors, which fit on one screen


class StoredFactors(NamedTuple):
    """What a saved file keeps of the factors, so that they come back exactly and without data."""

    weights: Floats  # (factors, rank): the scores are these times the modules' right factors
    variance_explained: Floats  # (factors, row sets, column sets)


class RankedFactors(Displayed):
    """A fit's signal as one list of factors, F1, F2, …, with the largest first.

    You get one from `Decomposition.factors`. The factors span the sum of the modules, rotated so
    that each moves few features in few blocks, and they may be correlated. They do not depend on a
    seed, on units, on any order, or on how the signal is split into modules. Each is signed so that
    its strongest features rise with it: the cubes of its standardised loadings have a positive sum.

    Parameters
    ----------
    fit : Decomposition
        The fit whose signal is rotated.
    stored : StoredFactors, optional
        The factors of a saved fit. By default they are computed.

    Attributes
    ----------
    scores : DataFrame
        (column set, sample) × factor, with a mean square of 1.
    loadings : DataFrame
        (row set, feature) × factor, on the model's scale: the change in a feature for a score of 1.
        A loading is zero unless it stands out from the noise, at a false discovery rate of 5%.
    dense_loadings : DataFrame
        The same before any was set to zero. `dense_loadings @ scores.T` is the fit's signal, with
        the exception that `Module` notes.
    variance_explained : DataFrame
        Factor × (row set, column set): the share of a block's observed variance about the means, on
        the model's scale. A block's shares add up to its `Decomposition.variance_explained`.
        Correlated factors divide what they have in common, so a share can be slightly negative. It
        is NaN for a missing block.
    share : Series
        What the factors are ranked by: each one's share of the model's total variance when every
        feature is scaled to unit variance and every sample to a signal of about the same size. So a
        row set counts by its number of features, and a few extreme samples count for little.
    carrier : Series
        The (column set, sample) that has over half of a factor's squared scores, or else None. Such
        a factor describes one unusual sample, and no axis of the study.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> data = lmf.simulate({"rna": 300, "protein": 200}, 80, rank=1).data
    >>> factors = lmf.ev_bidifac(data).factors
    >>> list(factors.scores.columns), factors.loadings.shape, factors.variance_explained.shape
    (['F1', 'F2', 'F3'], (500, 3), (3, 2))
    """

    def __init__(self, fit: "Decomposition", stored: StoredFactors | None = None) -> None:
        self._fit, self._axes, self._stored = fit, fit.data.axes, stored
        self._by_feature, self._by_cohort = fit.model.noise_levels()
        rows, cols = self._axes
        left, right = self._signal()
        weights = stored.weights if stored else factor_weights(left, right, rows.sizes, cols.sizes)
        levels = np.repeat(self._by_cohort[:-1], cols.sizes)
        if not stored:
            weights /= np.sqrt(np.mean((weights @ right * levels) ** 2, axis=1, keepdims=True))
        # The signal in units of the noise is self._left.T @ self._right.
        self._weights, self._right = weights, weights @ right
        self._gram = self._right @ self._right.T
        self._left = np.linalg.solve(self._gram, self._right @ right.T) @ left
        self._names = pd.Index([f"F{k + 1}" for k in range(len(weights))], name="factor")

    def __len__(self) -> int:
        return len(self._names)

    @property
    def scores(self) -> pd.DataFrame:
        cols = self._axes[COLS]
        values = self._right * np.repeat(self._by_cohort[:-1], cols.sizes)
        return pd.DataFrame(values.T, cols.index, self._names)

    @property
    def dense_loadings(self) -> pd.DataFrame:
        return pd.DataFrame((self._left * self._by_feature).T, self._axes[ROWS].index, self._names)

    @property
    def loadings(self) -> pd.DataFrame:
        return self.dense_loadings.where(self._discovered.T, 0.0)

    @property
    def variance_explained(self) -> pd.DataFrame:
        rows, cols = self._axes
        codes = np.indices((len(rows.names), len(cols.names))).reshape(2, -1)
        names: list[Any] = [rows.name_index, cols.name_index]
        blocks = pd.MultiIndex(names, list(codes), names=["row_set", "col_set"])
        values = self.stored().variance_explained.reshape(len(self), len(blocks))
        return pd.DataFrame(values, self._names, blocks, copy=True)

    @property
    def share(self) -> pd.Series:
        return pd.Series(shares(*standardized(self._left, self._right)), self._names, name="share")

    @property
    def carrier(self) -> pd.Series:
        squares, samples = self.scores.to_numpy().T ** 2, self._axes[COLS].index
        found = [samples[z.argmax()] if z.max() > ONE_SAMPLE * z.sum() else None for z in squares]
        return pd.Series(found, self._names, object, name="carrier")

    def transform(self, new: Any, *, col_set: Hashable | None = None) -> pd.DataFrame:
        """Return the factor scores of new samples, with no refit.

        Parameters
        ----------
        new : LinkedMatrices, dict, DataFrame, array, AnnData or MuData
            The new samples, as for `Decomposition.transform`.
        col_set : hashable, optional
            The samples' column set, if `new` does not name it.

        Returns
        -------
        DataFrame
            (column set, sample) × factor, on the scale of `scores`.

        Examples
        --------
        >>> import linkedmf as lmf
        >>> data = lmf.simulate({"rna": 300, "protein": 200}, 80, rank=1).data
        >>> lmf.ev_bidifac(data).factors.transform({"rna": data["rna", "all"].iloc[:, :5]}).shape
        (5, 3)
        """
        model, preparation = self._fit.model, self._fit.preparation
        samples = preparation.scaled(*preparation.samples(new, col_set, self._axes))
        cols = samples.axes[COLS]
        values = np.zeros((sum(cols.sizes), len(self)))
        for span, cohort in zip(cols.spans, samples.cohorts, strict=True):
            found, start = model.scores(samples.values[:, span], cohort), 0
            for support, (left, _) in model.modules.items():
                weights, start = self._weights[:, start : start + len(left)], start + len(left)
                if support in found:
                    values[span] += (weights @ found[support]).T * self._by_cohort[cohort]
        return pd.DataFrame(values, cols.index, self._names)

    def stored(self) -> StoredFactors:
        """Return the numbers that a saved file keeps. The first call makes a pass over the data."""
        if self._stored is None:
            (rows, cols), data, model = self._axes, self._fit.working, self._fit.model
            explained = np.full((len(self), len(rows.names), len(cols.names)), np.nan)
            for i, j in product(range(len(rows.names)), range(len(cols.names))):
                if len(self) and data.blocks[i][j] is not None:
                    left = self._left[:, rows.spans[i]] * model.noise_sd[i][j]
                    signal = model.means[i][j], left, self._right[:, cols.spans[j]]
                    _, total, _, parts = block_sums(data, i, j, *signal)
                    explained[:, i, j] = parts / total if total > 0 else 0.0
            self._stored = StoredFactors(self._weights, explained)
        return self._stored

    def _signal(self) -> Factors:
        """Return all the modules as one pair of factors over the whole grid."""
        empty = [np.zeros((0, sum(axis.sizes))) for axis in self._axes]
        left, right = map(np.vstack, zip(empty, *self._fit.model.modules.values(), strict=True))
        return left, right

    @cached_property
    def _discovered(self) -> Bools:
        """Mark the loadings that pass Benjamini and Hochberg's threshold in their row set."""
        from scipy.special import ndtri  # SciPy is slow to import

        errors = np.sqrt(np.diag(np.linalg.inv(self._gram)))[:, None]
        kept = np.zeros(self._left.shape, bool)
        for span in self._axes[ROWS].spans:
            z = np.abs(self._left[:, span]) / errors
            limits = -ndtri(DISCOVERY_RATE / 2 * np.arange(z.shape[1], 0, -1) / z.shape[1])
            passed = np.where(np.sort(z) >= limits, limits, np.inf)
            kept[:, span] = z >= passed.min(axis=1, keepdims=True)
        return kept

    def _display(self) -> tuple[str, pd.DataFrame, Sequence[str]]:
        title = f"{counted(len(self), 'factor')} of {self._fit.method}"
        table = factor_table(self.variance_explained, self.carrier, self._fit.summary(), SHOWN)
        return title, table, [SHARES] if len(self) else []
