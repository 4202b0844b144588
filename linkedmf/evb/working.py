"""The whole grid as the solver holds it."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from linkedmf.core.grid.presence import COLS, ROWS, SIDES, Presence, Support
from linkedmf.core.result.model import Model
from linkedmf.core.result.projection import Penalty
from linkedmf.core.result.solution import Center
from linkedmf.evb.row_set import WorkingRowSet
from linkedmf.linalg.arrays import Array, Floats, Ints, Namespace
from linkedmf.linalg.blocks.base import BlockOperator
from linkedmf.linalg.blocks.strips import Strip
from linkedmf.linalg.factors import Factors

# Single precision serves while a block's mean square is under so many times its noise's.
LOUDEST_SINGLE = 300.0


class PrecisionError(ArithmeticError):
    """The noise is so low that single precision would add to it."""


class WorkingGrid:
    """Centred and standardised blocks, and their strips along the grid's long side.

    Attributes
    ----------
    presence
        Where the blocks have values that vary.
    block_sizes
        (sides, row sets, column sets): each block's degrees of freedom, M and N.
    has_holes
        Whether the blocks depend on the fit. If not, one compression serves all cycles.
    """

    def __init__(
        self,
        blocks: Sequence[Sequence[BlockOperator | None]],
        sizes: Sequence[Sequence[int]],
        center: Center,
        xp: Namespace,
        *,
        single: bool = False,
    ) -> None:
        self.xp, self.center, self._single = xp, center, single
        self.row_sets = [
            WorkingRowSet(row, height, sizes[COLS], center, xp)
            for row, height in zip(blocks, sizes[ROWS], strict=True)
        ]
        self.has_holes = any(row_set.has_holes for row_set in self.row_sets)
        rows = [row_set.blocks for row_set in self.row_sets]
        columns = list(zip(*rows, strict=True))
        self.long = COLS if sum(sizes[COLS]) > sum(sizes[ROWS]) else ROWS
        self.strips = [
            Strip(line, sizes[1 - self.long], transpose=self.long == COLS, xp=xp)
            for line in (columns if self.long == COLS else rows)
        ]

        by_feature = [row_set.dof for row_set in self.row_sets]
        by_sample = [
            np.array(
                [np.zeros(width, np.intp) if b is None else b.totals.column_counts for b in column]
            )
            for column, width in zip(columns, sizes[COLS], strict=True)
        ]
        self._short_counts = np.hstack(by_sample if self.long == ROWS else by_feature)
        self.presence = Presence([n > 0 for n in by_feature], [n > 0 for n in by_sample])
        features = [np.count_nonzero(counts, axis=1) for counts in by_feature]
        samples = np.transpose([np.count_nonzero(counts, axis=1) for counts in by_sample])
        self.block_sizes = np.array([features, np.maximum(samples - (center is True), 0)])
        fullest_column = np.transpose([counts.max(axis=1) for counts in by_sample])
        fullest_row = np.array([counts.max(axis=1) for counts in by_feature])
        self._fullest = np.minimum(self.block_sizes, np.stack([fullest_column, fullest_row]))

    def degrees_of_freedom(self, support: Support) -> tuple[int, int]:
        """Return a module's M and N: its observed features, and its samples less the means."""
        means = len(support.cols) if self.center is True else self.center == "global"
        m, n = (self.presence.count(support, side) for side in SIDES)
        return m, max(n - means, 1)

    def fullest(self, support: Support) -> tuple[int, int]:
        """Return the most observations that a column and a row of a module can have.

        Only observations carry noise, so these set its edge. Without holes they are M and N.
        """
        inside = self._fullest[:, list(support.rows)][:, :, list(support.cols)]
        return int(inside[ROWS].max(axis=1).sum()), int(inside[COLS].max(axis=0).sum())

    def short_counts(self, support: Support) -> Ints:
        """Return the number of observations inside a module, along the short side."""
        counts = self._short_counts[list(support[self.long])].sum(axis=0)
        return np.asarray(counts * self.presence.mask(support, 1 - self.long))

    def refill(
        self, signal: Callable[[int, int], tuple[Array, Array]], momentum: float
    ) -> tuple[list[Floats], float]:
        """Fill the holes from each block's factors.

        Returns each row set's residual sums of squares, and the squared change of the fill.
        """
        passes = [
            row_set.refill([signal(i, j) for j in range(len(row_set.blocks))], momentum)
            for i, row_set in enumerate(self.row_sets)
        ]
        if self.has_holes:
            self._forget()
        return [squares for squares, _ in passes], sum(moved for _, moved in passes)

    def set_noise(self, noise_sd: Sequence[Floats]) -> Floats:
        """Standardise by other noise levels. Returns how that scaled the short side, on average."""
        if (
            self._single
            and max(map(WorkingRowSet.loudest, self.row_sets, noise_sd)) > LOUDEST_SINGLE
        ):
            raise PrecisionError
        logs = np.log(np.hstack([r.sd / sd for r, sd in zip(self.row_sets, noise_sd, strict=True)]))
        for row_set, sd in zip(self.row_sets, noise_sd, strict=True):
            row_set.set_noise(sd)
        self._forget()
        if self.long == COLS:
            return np.asarray(np.exp(logs.mean(axis=0)))
        return np.repeat(np.exp(logs.mean(axis=1)), self.presence.sizes[COLS])

    def model(
        self, modules: Mapping[Support, Factors], penalties: Mapping[Support, Penalty]
    ) -> Model:
        """Return these modules with the grid's present means and noise."""
        means, unshrunk = zip(*(row_set.fitted_means() for row_set in self.row_sets), strict=True)
        noise_sd = [row_set.sd for row_set in self.row_sets]
        return Model(modules, means, noise_sd, self.presence.sizes[COLS], unshrunk, penalties)

    def _forget(self) -> None:
        for strip in self.strips:
            strip.forget()
