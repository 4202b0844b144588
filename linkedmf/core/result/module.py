"""One low-rank module, with its labels."""

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from linkedmf.core.errors import listing
from linkedmf.core.grid.axis import Axis
from linkedmf.core.grid.presence import COLS, ROWS, Support
from linkedmf.linalg.arrays import Floats
from linkedmf.linalg.factors import Factors, principal_axes


class Module:
    """Low-rank structure on some row sets and some column sets.

    Components are the module's principal axes in units of the noise, the strongest first. Each is
    signed so that its largest loading in those units is positive.

    You get modules from `Decomposition.modules`, which builds them from these parameters.

    Parameters
    ----------
    axes : tuple of Axis
        The grid's row sets and column sets, with their labels.
    support : Support
        The positions of the sets that the module covers.
    factors : tuple of ndarray, shapes (rank, features) and (rank, samples)
        The fitted factors over the whole grid, in units of the noise.
    noise_sd : list of ndarray, shape (column sets, features)
        The noise of each row set.
    rotation : ndarray, shape (rank, rank), optional
        The rotation from the principal axes to the components, if those differ.

    Attributes
    ----------
    row_sets, col_sets : tuple
        The names of the sets that the module covers.
    rank : int
        The number of its components.
    loadings : DataFrame
        (row set, feature) × component, in the data's units.
    scores : DataFrame
        (column set, sample) × component, with a mean square near 1. A sample with no observation
        inside the module scores 0.
    singular_values : ndarray, shape (rank,)
        Each component's strength, in units of the noise.

    Notes
    -----
    `loadings @ scores.T` is the module's signal. The one exception is a module on several row sets
    and several column sets whose blocks' noise levels are no product of a row level and a column
    level: its blocks then differ from that by constant factors. `Decomposition.signal` is exact.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> fit = lmf.ev_bidifac(lmf.simulate({"rna": 300, "protein": 200}, 80, rank=1).data)
    >>> fit.modules[0]
    Module of rank 1 on row sets 'rna', 'protein' and column sets 'all'
    >>> fit.modules[0].loadings.shape, fit.modules[0].scores.shape
    ((500, 1), (80, 1))
    """

    def __init__(
        self,
        axes: tuple[Axis, Axis],
        support: Support,
        factors: Factors,
        noise_sd: Sequence[Floats],
        rotation: Floats | None = None,
    ) -> None:
        self._rotation = rotation
        self._axes, self._factors, self._noise_sd = axes, factors, noise_sd
        self.support = support
        self.row_sets: tuple[Hashable, ...] = tuple(axes[ROWS].names[i] for i in support.rows)
        self.col_sets: tuple[Hashable, ...] = tuple(axes[COLS].names[j] for j in support.cols)
        self.rank = len(factors[ROWS])

    def restore(self, loadings: Floats, scores: Floats, singular_values: Floats) -> None:
        """Take the components from a saved file, so that they are not computed again."""
        self.loading_values, self.score_values = loadings, scores
        self.singular_values = singular_values
        (rows, cols), (by_feature, by_cohort) = self._axes, self._units
        left = on_whole_axis(loadings / by_feature[:, None], rows, self.support.rows)
        right = on_whole_axis(scores, cols, self.support.cols)
        self.components = left, right / np.repeat(by_cohort[:-1], cols.sizes)

    @cached_property
    def singular_values(self) -> Floats:
        return np.asarray(np.linalg.norm(self.components[ROWS], axis=1))

    @property
    def loadings(self) -> pd.DataFrame:
        return self._frame(ROWS, self.loading_values)

    @cached_property
    def loading_values(self) -> Floats:
        """`loadings` without their labels."""
        inside = self._axes[ROWS].within(self.support.rows)
        return np.asarray((self.components[ROWS][:, inside] * self._units[ROWS]).T)

    @property
    def scores(self) -> pd.DataFrame:
        return self._frame(COLS, self.score_values)

    @cached_property
    def score_values(self) -> Floats:
        """`scores` without their labels."""
        right, spans = self._factors[COLS], self._axes[COLS].spans
        return np.vstack([self.as_scores(right[:, spans[j]], j) for j in self.support.cols])

    def as_scores(self, right: Floats, cohort: int) -> Floats:
        """Convert a right factor of samples in one column set into samples × components."""
        return np.asarray((self._to_components @ right).T * self._units[COLS][cohort])

    def __repr__(self) -> str:
        sets = f"row sets {listing(self.row_sets)} and column sets {listing(self.col_sets)}"
        return f"Module of rank {self.rank} on {sets}"

    @cached_property
    def components(self) -> Factors:
        """The factors over the whole grid, in units of the noise. Right ones are orthonormal."""
        left, right = principal_axes(*self._factors)
        if self._rotation is not None:
            left, right = self._rotation @ left, self._rotation @ right
        signs = np.sign(np.take_along_axis(left, np.abs(left).argmax(axis=1)[:, None], axis=1))
        return left * signs, right * signs

    @cached_property
    def _to_components(self) -> Floats:
        """The matrix that takes the fitted right factor to that of `components`."""
        return np.asarray(np.linalg.lstsq(self._factors[COLS].T, self.components[COLS].T)[0].T)

    @cached_property
    def _units(self) -> tuple[Floats, Floats]:
        """Split the noise sd into a factor for each feature and one for each column set.

        Loadings carry the first and scores the second, whose extra last entry is for a column set
        that the fit never saw. √samples moves to the scores, to give them a mean square near 1.
        """
        rows, cols = map(list, self.support)
        widths = np.array(self._axes[COLS].sizes)[cols]
        logs = np.hstack([np.log(self._noise_sd[i]) for i in rows])
        by_feature, root = widths @ logs[cols] / widths.sum(), np.sqrt(widths.sum())
        by_cohort = np.append(np.mean(logs - by_feature, axis=1), 0.0)
        return np.exp(by_feature) / root, np.exp(by_cohort) * root

    def _frame(self, side: int, values: Floats) -> pd.DataFrame:
        axis = self._axes[side]
        index = axis.index[axis.within(self.support[side])].remove_unused_levels()
        return pd.DataFrame(values, index, pd.RangeIndex(self.rank, name="component"), copy=True)


def on_whole_axis(values: Floats, axis: Axis, sets: Sequence[int]) -> Floats:
    """Place (labels of some sets, components) in (components, all labels), with zeros elsewhere."""
    whole = np.zeros((values.shape[1], sum(axis.sizes)), values.dtype)
    whole[:, axis.within(sets)] = values.T
    return whole
