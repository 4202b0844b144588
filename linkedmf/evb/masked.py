"""EVB for a block with few observed cells, by variational updates on those cells alone.

The block is left @ rightᵀ + noise. Each factor has an independent normal posterior, as in the
solution for a complete matrix. The first two components are the biases: each side's factors hold
a constant 1 in one of them, and its own biases in the other.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linkedmf.core.decomposition import Convergence
from linkedmf.evb.priors import Prior
from linkedmf.linalg.arrays import Floats, Singles, Sparse
from linkedmf.linalg.ridge import solve_rows
from linkedmf.linalg.sparse import by_row, pair_products, rows_of, singles
from linkedmf.linalg.subspace import leading, random_start

logger = logging.getLogger(__name__)

BIASES = 2
FIRST_RANK, MOST_RANK = 16, 128
# Components are added when so many cycles have dropped fewer than `SPARE` of the last ones added.
TRIAL_CYCLES, SPARE = 20, 2
MOST_CYCLES = 200
# In variances of the data, which the caller has scaled to 1.
LEAST_NOISE, FIRST_BIAS_VARIANCE = 1e-5, 0.2
NEGLIGIBLE = 2e-5  # a component that explains less than this share of the noise is dropped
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

    def update(self, other: "Side", noise: float) -> float:
        """Update the posterior, then the prior. Returns the expected sum of squared errors."""
        ridge, centers = self.ridge(noise), self.prior.centers()
        curvature, errors = solve_rows(
            self.cells, other.factors, self.factors, centers, ridge, passes=2, spread=other.spread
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

    def keep(self, components: np.ndarray) -> None:
        """Drop the other components."""
        self.factors, self.spread = (singles(a[:, components]) for a in (self.factors, self.spread))
        self.prior.keep(components)


def solve_masked(
    cells: Sparse, covariates: Sequence[Sequence[Singles]], rng: np.random.Generator
) -> tuple[tuple[Side, Side], float, Convergence]:
    """Fit centred cells of variance 1, with each side's groups of covariates.

    Returns the two sides, the noise variance, and how the fit ended.
    """
    left = Side.start(by_row(cells), covariates[0], constant=0)
    right = Side.start(by_row(cells.T), covariates[1], constant=1)
    watched = rng.integers(cells.nnz, size=WATCHED_CELLS)
    at = rows_of(left.cells)[watched], left.cells.indices[watched]
    noise, offered, trial_ends, before, change = 1.0, 0, 1, singles(0 * watched), np.inf
    for cycle in range(1, MOST_CYCLES + 1):
        left.update(right, noise)
        noise = max(right.update(left, noise) / cells.nnz, LEAST_NOISE)
        strong = left.strengths() * right.strengths() > NEGLIGIBLE * noise
        strong[:BIASES] = True
        if not strong.all():
            left.keep(strong)
            right.keep(strong)
        rank = left.factors.shape[1] - BIASES
        logger.info("Cycle %d: rank %d", cycle, rank)

        now = pair_products(left.factors, right.factors, *at)
        doubt = pair_products(left.spread, right.factors**2, *at)
        doubt += pair_products(left.factors**2, right.spread, *at)
        change, before = float(np.sqrt(np.mean((now - before) ** 2) / np.mean(doubt))), now
        if (
            cycle == trial_ends
            and rank > offered - SPARE
            and offered < min(MOST_RANK, *cells.shape)
        ):
            offered += (more := max(offered, FIRST_RANK))
            _add_components(left, right, more, noise, rng)
            trial_ends += TRIAL_CYCLES
        elif cycle >= trial_ends and change < SETTLED:
            break
    return (left, right), noise, Convergence(change < SETTLED, cycle, change)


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
    even = by_row(left.cells, residual * by_row_[rows] * by_column[columns])
    axes, variance = leading(even, random_start(even, count, rng), steps=3).axes, noise**0.5
    left.grow(np.zeros((len(by_row_), axes.shape[1]), np.float32), variance)
    right.grow(axes * np.float32(np.sqrt(variance * len(axes))), variance)
