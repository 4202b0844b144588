"""The noise of a working grid: its first estimate, and its updates from the residuals."""

from collections.abc import Iterator, Sequence

import numpy as np

from linkedmf.core.grid.presence import COLS, ROWS, Position
from linkedmf.core.result.solution import NoiseKind
from linkedmf.evb.signal import Signal
from linkedmf.evb.spectrum import noise_variance
from linkedmf.evb.variances import (
    block_levels,
    feature_levels,
    residual_dof,
    spread_levels,
    without_chance,
)
from linkedmf.evb.working import WorkingGrid
from linkedmf.linalg.arrays import Floats, to_host

# Noise is at least this share of the variance. The cycles square the data, so that in exactly
# low-rank data anything less would be their own rounding error.
LEAST_NOISE = 1e-10
# In a nearly exact grid, modules would take up each other's errors as structure. So they are sorted
# out with the noise held up at this share of the variance, which then falls by steps.
FIRST_HOLD, HOLD_STEP, LAST_HOLD = 1e-2, 0.1, 1e-9
# One mean for all column sets trades against their modules, and is found less exactly.
LAST_GLOBAL_HOLD = 1e-6
# A fit that uses nearly all degrees of freedom leaves no evidence of the noise, which would then
# collapse. Up to this share of them is made up at the present noise level.
LEAST_DOF = 0.2
# Before the fit, a block's variance is mostly that of a few components, and is known no better.
SIGNAL_DOF = 10


class NoiseModel:
    """Estimates of the noise sd, as (column sets, features) for each row set.

    Block noise on blocks that lack only whole rows and columns comes from their singular values,
    once. Filled entries and estimated feature levels would distort those, so otherwise the noise
    starts as all of the variance, and falls as the modules explain it.

    Attributes
    ----------
    first
        The estimate before any fit.
    fixed
        Whether that is also the last.
    published
        Whether this is the published model, which takes none of the refinements.
    """

    def __init__(self, grid: WorkingGrid, kind: NoiseKind) -> None:
        self._grid, self._kind = grid, kind
        self.published = kind == "block" and grid.center is False
        self._totals = [row_set.totals for row_set in grid.row_sets]
        dof = [row_set.dof.astype(float) for row_set in grid.row_sets]
        variances = self._variances(self._totals, dof, SIGNAL_DOF)
        self._floors = [LEAST_NOISE * variance for variance in variances]
        cells = grid.block_sizes.prod(axis=0)
        self._density = np.array([n.sum(axis=1) for n in dof]) / np.maximum(cells, 1)
        self._whole = whole = bool(np.all(self._density[cells > 0] == 1))
        explicit = all(b.explicit for row_set in grid.row_sets for b in row_set.blocks if b)
        self.fixed = kind == "block" and whole and explicit and grid.center != "global"
        self._hold, self._estimates = (
            FIRST_HOLD,
            self._from_spectra(dof) if self.fixed else variances,
        )
        self.first = self._floored()

    def let_down(self) -> list[Floats] | None:
        """Return the noise one step lower, or None if it is not being held up."""
        last = LAST_GLOBAL_HOLD if self._grid.center == "global" else LAST_HOLD
        held = self._hold > 2 * last and self._lifts().max() > 1
        self._hold = self._hold * HOLD_STEP if held else last
        return self._floored() if held else None

    def from_residuals(
        self, squares: Sequence[Floats], signal: Signal, weights: Floats
    ) -> list[Floats]:
        """Estimate the noise from the sums of squares that components of these weights leave."""
        grid = self._grid
        (lengths, row_shares), (_, shares) = signal.shares(ROWS), signal.shares(COLS)
        # A score rests on the observed part of its loadings, so each of those cells weighs more.
        observed = self._density.T @ row_shares
        per_square = (shares > 0) * weights / (1 + observed * weights) / lengths
        dof = [np.zeros_like(row_set) for row_set in squares]
        for i, row_set in enumerate(grid.row_sets):
            inside = signal.inside(ROWS, i)
            leverage = to_host(grid.xp.asarray(per_square[:, inside]) @ signal.factor(ROWS, i) ** 2)
            for j in np.flatnonzero(grid.presence.blocks[i]):
                size = grid.block_sizes[COLS, i, j]
                dof[i][j] = residual_dof(
                    row_set.dof[j], size, weights[inside], shares[j, inside], leverage[j]
                )
        padding = [
            np.maximum(LEAST_DOF * r.dof - n, 0) for r, n in zip(grid.row_sets, dof, strict=True)
        ]
        squares = [s + n * r.sd**2 for s, n, r in zip(squares, padding, grid.row_sets, strict=True)]
        self._estimates = self._variances(squares, list(map(np.add, dof, padding)))
        return self._floored()

    def distance(self, noise_sd: Sequence[Floats]) -> float:
        """Return the largest root mean square, over a row set, of the change in log sd."""
        gaps = [
            np.sum(row_set.dof * np.log(sd / row_set.sd) ** 2) / max(row_set.dof.sum(), 1)
            for row_set, sd in zip(self._grid.row_sets, noise_sd, strict=True)
        ]
        return float(np.sqrt(max(gaps)))

    def _variances(
        self, squares: Sequence[Floats], dof: Sequence[Floats], trusted: float = np.inf
    ) -> list[Floats]:
        if self._grid.center == "global":  # the one mean takes its degree from all blocks
            counts = (np.maximum(row_set.counts.sum(axis=0), 1) for row_set in self._grid.row_sets)
            dof = [each * (1 - 1 / count) for each, count in zip(dof, counts, strict=True)]
        if self._kind == "block":
            return self._spread(*block_levels(squares, dof), dof, trusted)
        return self._spread(*feature_levels(squares, dof, self._totals), dof, trusted)

    def _spread(
        self, blocks: Floats, features: list[Floats], dof: Sequence[Floats], trusted: float = np.inf
    ) -> list[Floats]:
        if not self.published:
            blocks = without_chance(
                blocks, np.array([each.sum(axis=1) for each in dof]).clip(max=trusted)
            )
        return spread_levels(blocks, features)

    def _lifts(self) -> Floats:
        """Return the factor that holds each block up."""
        pairs = zip(self._estimates, self._floors, strict=True)
        shares = LEAST_NOISE * np.array([np.median(own / least, axis=1) for own, least in pairs])
        return np.asarray(self._hold / np.clip(shares, np.finfo(float).eps ** 2, self._hold))

    def _floored(self) -> list[Floats]:
        parts = zip(self._estimates, self._lifts(), self._floors, strict=True)
        return [np.sqrt(np.maximum(own * lift[:, None], least)) for own, lift, least in parts]

    def _from_spectra(self, dof: Sequence[Floats]) -> list[Floats]:
        grid = self._grid
        levels = np.zeros(grid.presence.blocks.shape)
        for (i, j), squares in block_squares(grid):
            found = noise_variance(squares, *grid.block_sizes[:, i, j].tolist())
            levels[i, j] = max(found, self._floors[i][j, 0])
        return self._spread(levels, [np.ones(size) for size in grid.presence.sizes[ROWS]], dof)


def block_squares(grid: WorkingGrid) -> Iterator[tuple[Position, Floats]]:
    """Yield each block's squared singular values."""
    for i, row_set in enumerate(grid.row_sets):
        for j, block in enumerate(row_set.blocks):
            if block is not None:
                gram = block.gram(block, transpose=block.shape[ROWS] < block.shape[COLS])
                yield (i, j), to_host(grid.xp.linalg.eigvalsh(gram))
