"""Each block's noise: from its singular values if it is complete, and else from its residual."""

import numpy as np

from linkedmf.core.grid.presence import COLS, ROWS, SIDES
from linkedmf.core.result.solution import ShrinkageRule, SolverOptions
from linkedmf.evb.published.candidates import Candidates
from linkedmf.evb.published.grid import FilledGrid, Signal
from linkedmf.evb.spectrum import LEAST_NOISE, median_variance, noise_variance
from linkedmf.evb.structure.signals import common_levels
from linkedmf.linalg.arrays import Bools, Floats

MOST_SPECTRUM = 5000  # past this short side, a block's singular values cost more than the fit
# In nearly exact data, modules would take up each other's errors as structure. So they are sorted
# out with a floor under the noise, at this share of the variance. It then falls by this factor.
FIRST_FLOOR, FLOOR_STEP = 1e-2, 0.1
LEAST_DOF = 0.2  # the residual keeps this share of its degrees of freedom, or noise could collapse
# Before the fit, a block's variance is mostly that of a few components, and is known no better.
SIGNAL_DOF = 10
PRODUCT_DOF = 1  # a level that rests on so little shows no interaction beyond chance
FALLING = 0.8  # noise that falls under this share of its last value was mostly error in the fill


class BlockNoise:
    """The estimates of the noise. The first is given to the grid at once.

    `fixed` says whether no estimate depends on the fit.
    """

    def __init__(self, grid: FilledGrid, options: SolverOptions) -> None:
        self._grid, self._median = grid, options.shrinkage is ShrinkageRule.SOFT
        totals = grid.squares() / grid.dof.clip(1)
        self._known = grid.dof > 0
        self._totals = self._pooled(totals, grid.dof.clip(max=SIGNAL_DOF))
        self._floor, self._variances = FIRST_FLOOR, self._totals.copy()
        affordable = self._median | (grid.shapes.min(axis=2) <= MOST_SPECTRUM)
        self._complete = self._known & (grid.observed >= 1) & affordable
        self.fixed = np.array_equal(self._complete, self._known)
        self._from_spectra(self._known if self._median else self._complete)
        grid.noise_sd = self.levels()

    @property
    def is_held(self) -> bool:
        """Whether a floor that can still fall holds some block's noise up."""
        held = self._known & (self._variances < self._floor * self._totals)
        return self._floor > LEAST_NOISE and bool(held.any())

    def lower_floor(self) -> None:
        """Take the floor one step down."""
        self._floor = max(self._floor * FLOOR_STEP, LEAST_NOISE)

    def levels(self) -> Floats:
        """Return each block's noise sd. A missing block gets that of its row set and column set.

        Dividing a shared module by levels that are no product of a row level and a column level
        raises its rank. So the levels are such a product while they are held up or falling. After
        that they depart from it only beyond chance, unless the paper says otherwise.
        """
        grid, variances = self._grid, np.maximum(self._variances, self._floor * self._totals)
        product = np.sqrt(self._pooled(variances, grid.dof.clip(max=PRODUCT_DOF)))
        if self.is_held or (not self.fixed and np.any(product < FALLING * grid.noise_sd)):
            return product
        published = self._median or not grid.center
        # With holes and a strong signal, each chance change of a level would start the fit anew.
        separate = self._known & (published and (self.fixed or self._floor == FIRST_FLOOR))
        return np.sqrt(np.where(separate, variances, self._pooled(variances, grid.dof)))

    def update(self, squares: Floats, signal: Signal, modules: Candidates) -> None:
        """Estimate the noise of the incomplete blocks, given the residual sums of `squares`.

        At a minimum of the free energy, a singular value d that is shrunk to e uses e(d − e)
        degrees of freedom. Its loadings and its scores spend those where the other side lies.
        """
        grid, incomplete = self._grid, self._known & ~self._complete
        if self._median:
            self._from_spectra(incomplete)
            return
        starts = [[span.start for span in side] for side in grid.spans]
        lines, parts = (
            [np.add.reduceat(arrays[s], starts[s], axis=1, dtype=float) for s in SIDES]
            for arrays in ([m[signal.owner] for m in modules.masks], [f**2 for f in signal.factors])
        )
        totals = [part.sum(axis=1, keepdims=True) for part in parts]
        scale = (signal.weights * modules.sizes.sum(axis=1)[signal.owner])[:, None]
        used = (lines[ROWS] * totals[ROWS] / scale).T @ parts[COLS]
        used += parts[ROWS].T @ (lines[COLS] * totals[COLS] / scale)
        dof = np.maximum(grid.dof - used, LEAST_DOF * grid.dof).clip(1)
        self._variances[incomplete] = (squares / dof)[incomplete]

    def _from_spectra(self, chosen: Bools) -> None:
        grid, estimate = self._grid, median_variance if self._median else noise_variance
        for at in filter(chosen.__getitem__, grid.blocks):
            self._variances[at] = estimate(grid.spectrum(at), *grid.shapes[at].tolist())
            self._variances[at] /= grid.observed[at]

    def _pooled(self, variances: Floats, dof: Floats) -> Floats:
        """Return variances without the interaction of rows and columns that chance explains."""
        return common_levels(np.sqrt(np.where(self._known, variances, 1)), 2 * dof) ** 2
