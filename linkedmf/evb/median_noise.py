"""BIDIFAC's noise: each block's median singular value, against that of Marchenko and Pastur."""

from collections.abc import Sequence

import numpy as np

from linkedmf.core.grid.presence import ROWS
from linkedmf.evb.noise import NoiseModel, block_squares
from linkedmf.evb.signal import Signal
from linkedmf.evb.working import WorkingGrid
from linkedmf.linalg.arrays import Floats

ANGLES = (np.arange(2000) + 0.5) * np.pi / 2000


class MedianNoise(NoiseModel):
    """With scattered holes, it is measured again on the filled block, for the observed share."""

    def __init__(self, grid: WorkingGrid) -> None:
        super().__init__(grid, "feature")
        self.published, self.fixed = True, self._whole
        self.first = self._medians()

    def from_residuals(
        self, squares: Sequence[Floats], signal: Signal, weights: Floats
    ) -> list[Floats]:
        return self._medians()

    def _medians(self) -> list[Floats]:
        grid = self._grid
        levels = np.zeros(grid.presence.blocks.shape)
        for (i, j), squares in block_squares(grid):
            short, long = sorted(grid.block_sizes[:, i, j].tolist())
            median = (
                np.median(np.sort(squares)[::-1][: max(short, 1)]) * grid.row_sets[i].sd[j, 0] ** 2
            )
            levels[i, j] = max(
                median / (long * law_median(short / long) * self._density[i, j]),
                self._floors[i][j].max(),
            )
        dof = [row_set.dof.astype(float) for row_set in grid.row_sets]
        return list(
            map(
                np.sqrt,
                self._spread(levels, [np.ones(size) for size in grid.presence.sizes[ROWS]], dof),
            )
        )


def law_median(ratio: float) -> float:
    """Return the median of the Marchenko-Pastur law, for a ratio of sides up to 1."""
    values = 1 + ratio - 2 * np.sqrt(ratio) * np.cos(ANGLES)
    weights = np.sin(ANGLES) ** 2 / values
    return float(np.interp(0.5, (np.cumsum(weights) - weights / 2) / weights.sum(), values))
