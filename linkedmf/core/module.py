"""One low-rank module, with its labels."""

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from linkedmf.core.axis import Axis
from linkedmf.core.errors import listing
from linkedmf.core.presence import COLS, ROWS, Support
from linkedmf.linalg.arrays import Floats
from linkedmf.linalg.factors import Factors, principal_axes


class Module:
    """Low-rank structure on some row sets and some column sets.

    Components are the module's principal axes in units of the noise, the strongest first. Each is
    signed so that its largest loading in those units is positive.

    Attributes
    ----------
    row_sets, col_sets
        The names of the sets that the module covers.
    rank
        The number of its components.
    loadings
        (row set, feature) × component, in the data's units.
    scores
        (column set, sample) × component, with a mean square near 1. A sample with no observation
        inside the module scores 0.
    singular_values
        Each component's strength, in units of the noise.

    Notes
    -----
    `loadings @ scores.T` is the module's signal. The one exception is a module on several row sets
    and several column sets whose blocks' noise levels are no product of a row level and a column
    level: its blocks then differ from that by constant factors. `Decomposition.signal` is exact.
    """

    def __init__(
        self,
        axes: tuple[Axis, Axis],
        support: Support,
        factors: Factors,
        noise_sd: Sequence[Floats],
    ) -> None:
        self._axes, self._factors, self._noise_sd = axes, factors, noise_sd
        self.support = support
        self.row_sets: tuple[Hashable, ...] = tuple(axes[ROWS].names[i] for i in support.rows)
        self.col_sets: tuple[Hashable, ...] = tuple(axes[COLS].names[j] for j in support.cols)
        self.rank = len(factors[ROWS])

    @property
    def singular_values(self) -> Floats:
        return np.asarray(np.linalg.norm(self._principal[ROWS], axis=1))

    @property
    def loadings(self) -> pd.DataFrame:
        return self._frame(ROWS)

    @property
    def scores(self) -> pd.DataFrame:
        return self._frame(COLS)

    def block_factors(self, i: int, j: int) -> Factors:
        """Return the factors of the block at (i, j), in units of the noise."""
        left, right = self._factors
        return left[:, self._axes[ROWS].spans[i]], right[:, self._axes[COLS].spans[j]]

    def __repr__(self) -> str:
        sets = f"row sets {listing(self.row_sets)} and column sets {listing(self.col_sets)}"
        return f"Module of rank {self.rank} on {sets}"

    @cached_property
    def _principal(self) -> Factors:
        left, right = principal_axes(*self._factors)
        signs = np.sign(np.take_along_axis(left, np.abs(left).argmax(axis=1)[:, None], axis=1))
        return left * signs, right * signs

    def _frame(self, side: int) -> pd.DataFrame:
        rows, cols = map(list, self.support)
        widths = np.array(self._axes[COLS].sizes)[cols]
        # Split the noise sd into a factor for each feature and one, near 1, for each column set.
        logs = np.hstack([np.log(self._noise_sd[i][cols]) for i in rows])
        by_feature = widths @ logs / widths.sum()
        by_sample = np.repeat(np.mean(logs - by_feature, axis=1), widths)
        root = np.sqrt(widths.sum())
        scale = np.exp(by_feature) / root if side == ROWS else np.exp(by_sample) * root
        axis = self._axes[side]
        inside = axis.within(self.support[side])
        values = (self._principal[side][:, inside] * scale).T
        columns = pd.RangeIndex(values.shape[1], name="component")
        return pd.DataFrame(values, axis.index[inside].remove_unused_levels(), columns)
