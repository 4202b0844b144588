"""One row set as the solver holds it: centred, divided by its noise, and filled."""

from collections.abc import Sequence

import numpy as np

from linkedmf.core.result.solution import Center
from linkedmf.evb.means import ROUNDING, average, is_constant, shrunk_means
from linkedmf.linalg.arrays import Array, Floats, Namespace, to_host
from linkedmf.linalg.blocks.base import BlockOperator


class WorkingRowSet:
    """The blocks of a row set, each (x − means) / sd with its holes filled.

    Arrays are (column sets, features), on the host.

    Attributes
    ----------
    counts, totals
        The number of observations, and their sum of squares about the first means.
    dof
        The degrees of freedom left after centring; zero where a feature does not vary.
    blocks
        The blocks in which some feature varies, and None for the others.
    has_holes
        Whether the blocks depend on the fit, through their holes or through their means.
    """

    def __init__(
        self,
        blocks: Sequence[BlockOperator | None],
        height: int,
        widths: Sequence[int],
        center: Center,
        xp: Namespace,
    ) -> None:
        self._xp, self._center, self._widths = xp, center, np.array(widths)[:, None]
        self._given = {j: block for j, block in enumerate(blocks) if block is not None}
        self.counts = np.zeros((len(blocks), height), dtype=np.intp)
        sums, self.totals, self._means, self._shift = np.zeros((4, *self.counts.shape))
        self.sd = np.ones_like(sums)
        for j, block in self._given.items():
            self.counts[j], _, sums[j] = block.totals
        means = average(sums, self.counts, center)
        self._remove(means * bool(center))
        if not center and (constant := is_constant(sums, self.totals, self.counts)).any():
            self._remove(means * constant)  # a constant feature would be a component of its own

        varies = self.totals > self.counts * (ROUNDING * self._means) ** 2
        self.totals *= varies
        self.dof = varies * (self.counts - (center is True))
        self.blocks = [block if varies[j].any() else None for j, block in enumerate(blocks)]
        partly = (self.counts < self._widths) & varies.any(axis=0)
        self.has_holes = bool(partly[varies.any(axis=1) | (center == "global")].any())
        self._last: tuple[Sequence[tuple[Array, Array]], Floats] | None = None

    def set_noise(self, sd: Floats) -> None:
        """Divide by another noise standard deviation."""
        for j, block in self._given.items():
            block.standardize(None, self.sd[j] / sd[j])
        self.sd = sd

    def loudest(self, sd: Floats) -> float:
        """Return the largest mean square that a block's products meet, in units of `sd`."""
        implicit = np.array([[b is not None and not b.explicit] for b in self.blocks])
        squares = (self.totals + implicit * self.counts * self._means**2) / sd**2
        return float(np.max(squares.sum(axis=1) / np.maximum(self.counts.sum(axis=1), 1)))

    def refill(
        self, signal: Sequence[tuple[Array, Array]], momentum: float
    ) -> tuple[Floats, float]:
        """Take one step of EM: fill the holes from each block's factors, and centre again.

        Returns the residual sums of squares in the data's units, and the fill's squared change.
        """
        xp, moved = self._xp, 0.0
        sums, squares = np.zeros((2, *self.counts.shape))
        recenter = self.has_holes and self._center
        for j in range(len(signal)):
            lefts, rights = self._extrapolated(signal, j, momentum)
            if j in self._given:
                sums[j], squares[j], change = self._given[j].refill(lefts, xp.concat(rights))
                moved += change
            if recenter:  # a filled row adds up to its residuals plus its signal
                pairs = zip(lefts, rights, strict=True)
                sums[j] += to_host(sum(xp.sum(right, axis=1) @ left for left, right in pairs))
        if self.has_holes:
            self._last = signal, self.sd
        if recenter:
            self._shift = average(sums * self.sd, self._widths, self._center) * self.dof.any(axis=0)
            self._means += self._shift
            for j, block in self._given.items():
                block.standardize(self._shift[j] / self.sd[j], None)
        return squares * self.sd**2 * (self.dof > 0), moved

    def fitted_means(self) -> tuple[Floats, Floats]:
        """Return the means after shrinkage and before it. An unseen feature takes their median."""
        means = shrunk_means(self._means, self.counts, self.sd, self.dof.sum(axis=0) > 0)
        seen = self.counts.any(axis=0)
        if self._center and seen.any() and not seen.all():
            means[:, ~seen] = np.median(means[:, seen], axis=1, keepdims=True)
        return means, np.where(self.counts > 0, self._means, means)

    def _remove(self, means: Floats) -> None:
        self._means += means
        for j, block in self._given.items():
            self.totals[j] = block.center(means[j])

    def _extrapolated(
        self, signal: Sequence[tuple[Array, Array]], j: int, momentum: float
    ) -> tuple[list[Array], list[Array]]:
        """Return factors of a block's signal plus a share of the last move of signal and means."""
        xp, (left, right) = self._xp, signal[j]
        if self._last is None or momentum == 0:
            return [left], [right]
        (old_left, old_right), old_sd = self._last[0][j], self._last[1]
        if old_sd is not self.sd:
            old_left = old_left * xp.asarray(old_sd[j] / self.sd[j])
        shift = xp.asarray(self._shift[j : j + 1] / self.sd[j])
        level = xp.full((1, right.shape[1]), momentum, dtype=xp.float64)
        return [left, old_left, shift], [(1 + momentum) * right, -momentum * old_right, level]
