"""Variational Bayes for a block with few observed cells, by updates on those cells alone.

The block is left @ rightᵀ + noise. Each factor has an independent normal posterior, as in the
solution for a complete matrix. The first two components are the biases: each side's factors hold
a constant 1 in one of them, and its own biases in the other.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from linkedmf.core.result.solution import Convergence
from linkedmf.linalg.arrays import Bools, Floats, Ints, Namespace, Singles, Sparse
from linkedmf.linalg.kernels.products import (
    as_csr,
    keep_cells,
    matmul,
    pair_products,
    pattern_of,
    rows_of,
    singles,
)
from linkedmf.linalg.kernels.ridge import PASSES, solve_rows
from linkedmf.linalg.kernels.svd import random_start, sparse_svd
from linkedmf.recommend.models.evb.priors import Covariates, Prior

logger = logging.getLogger(__name__)

BIASES = 2
# Components are added in rounds, and each round is fitted for at most TRIAL_CYCLES. The first adds
# FIRST_RANK. If all of a round's components survive, the next doubles the rank, and otherwise it
# adds SMALL_ROUND. The search ends with a round of which none survives.
FIRST_RANK, SMALL_ROUND, MOST_RANK, MOST_ROUNDS, TRIAL_CYCLES = 16, 6, 128, 8, 20
MOST_CYCLES = 200  # of the final fit
START_STEPS = 3  # of the subspace iteration that starts new components
# The least noise variance, and the first prior variance of the biases. The data has variance 1.
LEAST_NOISE, FIRST_BIAS_VARIANCE = 1e-5, 0.2
NEGLIGIBLE = 2e-5  # a component whose variance is under this share of the noise's is dropped
# The rounds are fitted without this share of the cells: at most MOST_HELD, and none if that would
# be under FEWEST_HELD.
HELD_SHARE, MOST_HELD, FEWEST_HELD = 0.05, 5000, 50
# A component is dropped if its gain on those cells is under this share of its fitted variance.
LEAST_HELD_GAIN = 0.1
# The fit has converged when a cycle moves the predictions of WATCHED_CELLS random cells by under
# this share of their standard error.
TOLERANCE, WATCHED_CELLS = 0.01, 5000


@dataclass
class Side:
    """The posterior of the rows' factors, or the columns'."""

    cells: Sparse  # this side's labels × the other's
    factors: Singles  # the posterior means
    variances: Singles
    prior: Prior
    constant: int  # the component that holds ones

    @classmethod
    def start(cls, cells: Sparse, groups: Mapping[str, Covariates], constant: int) -> "Side":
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
        ridge, means = self.ridge(noise), self.prior.means()
        curvature, errors = solve_rows(
            self.cells, other.factors, self.factors, means, ridge, PASSES, other.variances, xp
        )
        self.variances = np.float32(noise) / (curvature + singles(ridge))
        self.prior.learn(self.factors, self.variances)
        return errors + float(np.sum(self.variances * curvature, dtype=np.float64))

    def mean_squares(self) -> Floats:
        """Return the mean square of each component's factors over the observed cells."""
        counts = singles(np.diff(self.cells.indptr) / self.cells.nnz)
        return np.asarray(counts @ self.factors**2, np.float64)

    def grow(self, factors: Singles, variance: float) -> None:
        """Add components, with this prior variance."""
        self.factors = np.hstack([self.factors, factors])
        self.variances = np.hstack([self.variances, np.zeros_like(factors)])
        self.prior.grow(np.full(factors.shape[1], variance))

    def keep(self, components: Bools | Ints) -> None:
        """Drop the other components."""
        self.factors = singles(self.factors[:, components])
        self.variances = singles(self.variances[:, components])
        self.prior.keep(components)


def fit_factors(
    cells: Sparse,
    covariates: Sequence[Mapping[str, Covariates]],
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
    train = keep_cells(cells, kept)
    left, right = Side.start(train, covariates[0], 0), Side.start(as_csr(train.T), covariates[1], 1)
    watched = rng.integers(cells.nnz, size=WATCHED_CELLS)
    fit = _Cycles(left, right, rows[watched], columns[watched], xp)

    fit.run(1, 1)
    more = FIRST_RANK
    for _ in range(MOST_ROUNDS):
        before = fit.rank
        _add_components(left, right, min(more, MOST_RANK - before), fit.noise, rng)
        fit.run(2, TRIAL_CYCLES)
        if len(held):
            fit.keep(_helpful(left, right, rows[held], columns[held], cells.data[held]))
        if not before < fit.rank < min(MOST_RANK, *cells.shape):
            break
        more = fit.rank if fit.rank == before + more else SMALL_ROUND
    left.cells, right.cells = cells, as_csr(cells.T)
    fit.run(2, MOST_CYCLES)
    return (left, right), fit.noise, Convergence(fit.change < TOLERANCE, fit.count, fit.change)


class _Cycles:
    """Alternates between the two sides, and measures convergence on some cells' predictions."""

    def __init__(self, left: Side, right: Side, rows: Ints, columns: Ints, xp: Namespace) -> None:
        self._left, self._right, self._watched, self._xp = left, right, (rows, columns), xp
        self.noise, self.count, self.change, self._before = 1.0, 0, np.inf, singles(0 * rows)

    @property
    def rank(self) -> int:
        return int(self._left.factors.shape[1]) - BIASES

    def run(self, least: int, most: int) -> None:
        """Run at least `least` cycles, and up to `most` until the fit converges."""
        left, right = self._left, self._right
        for cycle in range(1, most + 1):
            left.update(right, self.noise, self._xp)
            self.noise = max(right.update(left, self.noise, self._xp) / left.cells.nnz, LEAST_NOISE)
            self.keep(left.mean_squares() * right.mean_squares() > NEGLIGIBLE * self.noise)
            self.count += 1
            logger.info("Cycle %d: rank %d", self.count, self.rank)
            if cycle >= least - 1:
                now = pair_products(left.factors, right.factors, *self._watched)
                variance = pair_products(left.variances, right.factors**2, *self._watched)
                variance += pair_products(left.factors**2, right.variances, *self._watched)
                self.change = float(np.sqrt(np.mean((now - self._before) ** 2) / np.mean(variance)))
                self._before = now
            if cycle >= least and self.change < TOLERANCE:
                break

    def keep(self, components: Bools) -> None:
        components[:BIASES] = True
        if not components.all():
            self._left.keep(components)
            self._right.keep(components)


def _helpful(left: Side, right: Side, rows: Ints, columns: Ints, values: Singles) -> Bools:
    """Mark the components that help on held-out cells.

    The noise is taken to be normal, so a rare large value can earn a component of its own.
    """
    parts = left.factors[rows] * right.factors[columns]
    errors = (values - parts.sum(axis=1))[:, None]
    gains = parts * (2 * errors + parts)
    gains = gains.mean(axis=0) - gains.max(axis=0) / len(gains)  # the luckiest cell does not count
    fitted = np.sum(left.factors**2 * matmul(pattern_of(left.cells), right.factors**2), axis=0)
    return np.asarray(gains > LEAST_HELD_GAIN * fitted / left.cells.nnz)


def _add_components(
    left: Side, right: Side, count: int, noise: float, rng: np.random.Generator
) -> None:
    """Add the leading components of the residual, with its rows and columns scaled by count.

    Each starts with a prior as wide as the whole residual. A narrow one would shrink a weak
    component to zero before it had found its signal.
    """
    rows, columns, variance = rows_of(left.cells), left.cells.indices, noise**0.5
    residual = left.cells.data - pair_products(left.factors, right.factors, rows, columns)
    counts = [np.diff(side.cells.indptr) for side in (left, right)]
    row_scale, column_scale = (singles((n + n.mean()) ** -0.5) for n in counts)
    scaled = as_csr(left.cells, residual * row_scale[rows] * column_scale[columns])
    axes = sparse_svd(scaled, random_start(scaled, count, rng), START_STEPS).axes
    left.grow(np.zeros((len(row_scale), axes.shape[1]), np.float32), variance)
    right.grow(axes * np.float32(np.sqrt(variance * len(axes))), variance)
