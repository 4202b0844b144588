"""One row set as the solver holds it: centred, divided by its noise, and filled."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from linkedmf.linalg.arrays import Array, Floats, Ints, Namespace, to_host
from linkedmf.linalg.blocks import BlockOperator

Center: TypeAlias = bool | Literal["global"]

# Subtracting a mean leaves an error of at most this share of it.
ROUNDING = 1e-13
# A mean is shrunk by at most so many standard errors, so that a rare large difference survives.
MOST_SHRINKAGE = 2.0


class WorkingRowSet:
    """The blocks of a row set, each (x − means) / sd with its holes filled.

    Arrays are (column sets, features), on the host.

    Attributes
    ----------
    counts, totals
        The number of observations, and their sum of squares about the first means.
    dof
        The degrees of freedom left after centring; zero where a feature does not vary.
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
        self._blocks = {j: block for j, block in enumerate(blocks) if block is not None}
        self.counts = np.zeros((len(blocks), height), dtype=np.intp)
        sums, self.totals, self.means, self._offsets = np.zeros((4, *self.counts.shape))
        self.sd = np.ones_like(sums)
        for j, block in self._blocks.items():
            self.counts[j], sums[j] = block.row_counts, block.row_sums()
        if center:
            self._subtract(self._average(sums, self.counts))
        for j, block in self._blocks.items():
            self.totals[j] = block.row_squares()
        if not center:
            self._remove_constants(sums)
        varies = self.totals > self.counts * (ROUNDING * self.means) ** 2
        self.totals *= varies
        self.dof = varies * (self.counts - (center is True))
        self.blocks = [b if varies[j].any() else None for j, b in enumerate(blocks)]
        self._previous: dict[int, tuple[Array, Array, Floats]] = {}

    @property
    def has_holes(self) -> bool:
        """Whether the fit changes the blocks, through their holes or through their means."""
        partly = (self.counts < self._widths) & self.dof.any(axis=0)
        used = [block is not None or self._center == "global" for block in self.blocks]
        return bool(partly[used].any())

    def set_noise(self, sd: Floats) -> None:
        """Divide by another noise standard deviation."""
        for j, block in self._blocks.items():
            block.scale(self.sd[j] / sd[j])
        self.sd = sd

    def refill(
        self, signal: Sequence[tuple[Array, Array]], momentum: float
    ) -> tuple[Floats, float]:
        """Fill the holes from each block's factors, and move the means to match.

        Returns the residual sums of squares in the data's units, and the fill's squared change.
        """
        recenter = bool(self._center) and self.has_holes
        if self.has_holes:
            signal = [self._extrapolated(j, *pair, momentum) for j, pair in enumerate(signal)]
        if recenter:
            signal = self._centered(signal)
        sums, squares = np.zeros((2, *self.counts.shape))
        moved = 0.0
        for j, block in self._blocks.items():
            sums[j], squares[j], change = block.refill(signal[j][0].T, signal[j][1])
            moved += change
        sums *= self.sd
        squares *= self.sd**2
        if recenter:
            shift = self._average(sums, self.counts)
            squares -= shift * (2 * sums - self.counts * shift)
            self._subtract(shift)
        return np.maximum(squares, 0) * (self.dof > 0), moved

    def fitted_means(self) -> Floats:
        """Return the means that go with the signal, each shrunk toward its feature's overall mean.

        A feature with no observation takes the median of the others' means.
        """
        means, total = self.means - self._offsets, self.counts.sum(axis=0)
        overall = np.sum(means * self.counts, axis=0) / np.maximum(total, 1)
        if self._center:
            overall[total == 0] = np.median(overall[total > 0])
        seen = self.counts > 0
        # In units of the noise: gap = the column set's own effect + sampling error.
        gaps = seen * (means - overall) / self.sd
        sampling = seen * (1 / np.maximum(self.counts, 1) - 1 / np.maximum(total, 1))
        compared = np.maximum(np.sum((sampling > 0) & self.totals.any(axis=0), axis=1), 1)
        effects = (
            np.maximum(np.sum(gaps**2 - sampling * self.totals.any(axis=0), axis=1), 0) / compared
        )
        pull = gaps * sampling / np.where(sampling > 0, sampling + effects[:, None], 1)
        limit = MOST_SHRINKAGE * np.sqrt(sampling)
        return np.asarray(overall + (gaps - np.clip(pull, -limit, limit)) * self.sd)

    def _average(self, sums: Floats, counts: Ints) -> Floats:
        """Return each feature's mean in each column set, or its one mean over all of them."""
        if self._center is True:
            return np.asarray(sums / np.maximum(counts, 1))
        return np.broadcast_to(sums.sum(axis=0) / np.maximum(counts.sum(axis=0), 1), sums.shape)

    def _subtract(self, means: Floats) -> None:
        self.means += means
        for j, block in self._blocks.items():
            block.shift(-means[j] / self.sd[j], holes=False)

    def _remove_constants(self, sums: Floats) -> None:
        """Give constant features their mean even without centring, to keep them out of the fit."""
        means, count, squares = (
            self._average(sums, self.counts),
            self.counts.sum(axis=0),
            self.totals.sum(axis=0),
        )
        constant = (count > 1) & (squares - count * means[0] ** 2 <= ROUNDING * squares)
        if constant.any():
            self._subtract(means * constant)
            self.totals *= ~constant

    def _extrapolated(
        self, j: int, left: Array, right: Array, momentum: float
    ) -> tuple[Array, Array]:
        xp, previous = self._xp, self._previous.get(j)
        self._previous[j] = left, right, self.sd[j]
        if previous is None or momentum == 0:
            return left, right
        old_left, old_right, old_sd = previous
        old_left = old_left * xp.asarray(old_sd / self.sd[j])
        return xp.concat([left, old_left]), xp.concat(
            [(1 + momentum) * right, -momentum * old_right]
        )

    def _centered(self, signal: Sequence[tuple[Array, Array]]) -> list[tuple[Array, Array]]:
        """Take the signal's own means out of it, or they and the data's would drift together."""
        xp = self._xp
        sums = np.array([to_host(xp.sum(right, axis=1) @ left) for left, right in signal])
        self._offsets = self._average(sums * self.sd, self._widths)
        return [
            (
                xp.concat([left, xp.asarray(offset[None, :])]),
                xp.concat([right, xp.full((1, right.shape[1]), -1.0, dtype=xp.float64)]),
            )
            for (left, right), offset in zip(signal, self._offsets / self.sd, strict=True)
        ]
