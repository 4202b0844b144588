"""EVB for a block with few observed cells, by variational updates on those cells alone.

The block is left @ rightᵀ + noise. Each factor has an independent normal posterior, as in the
solution for a complete matrix. The first two components are the biases: each side's factors hold
a constant 1 in one of them, and its own biases in the other.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linkedmf.core.result.solution import Convergence
from linkedmf.evb.priors import Prior
from linkedmf.linalg.arrays import Bools, Floats, Ints, Namespace, Singles, Sparse
from linkedmf.linalg.kernels.products import as_csr, pair_products, rows_of, singles, times, where
from linkedmf.linalg.kernels.ridge import solve_rows
from linkedmf.linalg.kernels.svd import random_start, sparse_svd

logger = logging.getLogger(__name__)

BIASES = 2
# Components are offered until an offer leaves none after so many cycles. If all stay, the next
# offer doubles the rank.
FIRST_RANK, LEAST_OFFER, MOST_RANK, MOST_OFFERS, TRIAL_CYCLES = 16, 6, 128, 8, 20
MOST_CYCLES = 200
# In variances of the data, which the caller has scaled to 1.
LEAST_NOISE, FIRST_BIAS_VARIANCE = 1e-5, 0.2
NEGLIGIBLE = 2e-5  # a component that explains less than this share of the noise is dropped
# New components are tried without this share of the cells, up to a number, unless that is too few.
# One is dropped if it gains there under this share of the variance that it has in the others.
HELD_SHARE, MOST_HELD, FEWEST_HELD, LEAST_CARRIED = 0.05, 5000, 50, 0.1
SETTLED = 0.01  # of the standard error of the predictions, in one cycle
WATCHED_CELLS = 5000


@dataclass
class Side:
    """The posterior of the rows' factors, or the columns'."""

    cells: Sparse  # this side's labels × the other's
    factors: Singles
    spread: Singles  # the posterior variances
    prior: Prior
    constant: int  # the component that holds ones

    @classmethod
    def start(cls, cells: Sparse, groups: Sequence[Singles], constant: int) -> "Side":
        """Return a side with zero biases and no components."""
        factors = np.zeros((cells.shape[0], BIASES), np.float32)
        factors[:, constant] = 1
        prior = Prior(groups, len(factors))
        prior.grow(np.full(BIASES, FIRST_BIAS_VARIANCE))
        return cls(cells, factors, np.zeros_like(factors), prior, constant)

    def ridge(self, noise: float) -> Floats:
        """Return the weight of the prior on each component, against one observation."""
        ridge = noise / self.prior.variances
        ridge[self.constant] = np.inf
        return ridge

    def update(self, other: "Side", noise: float, xp: Namespace) -> float:
        """Update the posterior, then the prior. Returns the expected sum of squared errors."""
        ridge, centers = self.ridge(noise), self.prior.centers()
        curvature, errors = solve_rows(
            self.cells,
            other.factors,
            self.factors,
            centers,
            ridge,
            passes=2,
            spread=other.spread,
            xp=xp,
        )
        self.spread = np.float32(noise) / (curvature + singles(ridge))
        self.prior.learn(self.factors, self.spread)
        return errors + float(np.sum(self.spread * curvature, dtype=np.float64))

    def strengths(self) -> Floats:
        """Return the mean square of each component's factors over the observed cells."""
        counts = singles(np.diff(self.cells.indptr) / self.cells.nnz)
        return np.asarray(counts @ self.factors**2, np.float64)

    def grow(self, factors: Singles, variance: float) -> None:
        """Add components, with this prior variance."""
        self.factors = np.hstack([self.factors, factors])
        self.spread = np.hstack([self.spread, np.zeros_like(factors)])
        self.prior.grow(np.full(factors.shape[1], variance))

    def keep(self, components: Bools | Ints) -> None:
        """Drop the other components."""
        self.factors, self.spread = (singles(a[:, components]) for a in (self.factors, self.spread))
        self.prior.keep(components)


def solve_masked(
    cells: Sparse,
    covariates: Sequence[Sequence[Singles]],
    rng: np.random.Generator,
    xp: Namespace = np,
) -> tuple[tuple[Side, Side], float, Convergence]:
    """Fit centred cells of variance 1, with each side's groups of covariates.

    Returns the two sides, the noise variance, and how the fit ended.
    """
    cells = as_csr(cells)
    rows, columns = rows_of(cells), cells.indices
    held = rng.choice(cells.nnz, min(int(HELD_SHARE * cells.nnz), MOST_HELD), replace=False)
    held = held[: len(held) if len(held) >= FEWEST_HELD else 0]
    kept = np.ones(cells.nnz, bool)
    kept[held] = False
    some = where(cells, kept)
    sides = left, right = (
        Side.start(some, covariates[0], 0),
        Side.start(as_csr(some.T), covariates[1], 1),
    )
    watched = rng.integers(cells.nnz, size=WATCHED_CELLS)
    fit = _Cycles(left, right, rows[watched], columns[watched], xp)

    fit.run(1, 1)
    offer = FIRST_RANK
    for _ in range(MOST_OFFERS):
        before = fit.rank
        _add_components(left, right, min(offer, MOST_RANK - before), fit.noise, rng)
        fit.run(2, TRIAL_CYCLES)
        if len(held):
            fit.keep(_carry_over(left, right, rows[held], columns[held], cells.data[held]))
        if not before < fit.rank < min(MOST_RANK, *cells.shape):
            break
        offer = fit.rank if fit.rank == before + offer else LEAST_OFFER
    left.cells, right.cells = cells, as_csr(cells.T)
    fit.run(2, MOST_CYCLES)
    return sides, fit.noise, Convergence(fit.change < SETTLED, fit.count, fit.change)


class _Cycles:
    """Updates the sides in turn, and watches the predictions of some cells."""

    def __init__(self, left: Side, right: Side, rows: Ints, columns: Ints, xp: Namespace) -> None:
        self._left, self._right, self._watched, self._xp = left, right, (rows, columns), xp
        self.noise, self.count, self.change, self._before = 1.0, 0, np.inf, singles(0 * rows)

    @property
    def rank(self) -> int:
        return int(self._left.factors.shape[1]) - BIASES

    def run(self, least: int, most: int) -> None:
        left, right = self._left, self._right
        for cycle in range(1, most + 1):
            left.update(right, self.noise, self._xp)
            self.noise = max(right.update(left, self.noise, self._xp) / left.cells.nnz, LEAST_NOISE)
            self.keep(left.strengths() * right.strengths() > NEGLIGIBLE * self.noise)
            self.count += 1
            logger.info("Cycle %d: rank %d", self.count, self.rank)
            if cycle >= least - 1:
                now = pair_products(left.factors, right.factors, *self._watched)
                doubt = pair_products(left.spread, right.factors**2, *self._watched)
                doubt += pair_products(left.factors**2, right.spread, *self._watched)
                self.change = float(np.sqrt(np.mean((now - self._before) ** 2) / np.mean(doubt)))
                self._before = now
            if cycle >= least and self.change < SETTLED:
                break

    def keep(self, components: Bools) -> None:
        components[:BIASES] = True
        if not components.all():
            self._left.keep(components)
            self._right.keep(components)


def _carry_over(left: Side, right: Side, rows: Ints, columns: Ints, values: Singles) -> Bools:
    """Mark the components that help on held-out cells.

    The noise is taken to be normal, so a rare large value can earn a component of its own.
    """
    parts = left.factors[rows] * right.factors[columns]
    errors = (values - parts.sum(axis=1))[:, None]
    gains = parts * (2 * errors + parts)
    gains = gains.mean(axis=0) - gains.max(axis=0) / len(gains)  # one lucky cell is no evidence
    fitted = np.sum(
        left.factors**2 * times(as_csr(left.cells, np.ones(left.cells.nnz)), right.factors**2),
        axis=0,
    )
    return np.asarray(gains > LEAST_CARRIED * fitted / left.cells.nnz)


def _add_components(
    left: Side, right: Side, count: int, noise: float, rng: np.random.Generator
) -> None:
    """Start components from the leading ones of the residual, with its rows and columns evened.

    Each starts with a prior as wide as the whole residual. A narrow one would end weak components
    before they had turned toward their signal.
    """
    rows, columns = rows_of(left.cells), left.cells.indices
    residual = left.cells.data - pair_products(left.factors, right.factors, rows, columns)
    counts = [np.diff(side.cells.indptr) for side in (left, right)]
    by_row_, by_column = (singles((own + own.mean()) ** -0.5) for own in counts)
    even = as_csr(left.cells, residual * by_row_[rows] * by_column[columns])
    axes, variance = sparse_svd(even, random_start(even, count, rng), steps=3).axes, noise**0.5
    left.grow(np.zeros((len(by_row_), axes.shape[1]), np.float32), variance)
    right.grow(axes * np.float32(np.sqrt(variance * len(axes))), variance)
