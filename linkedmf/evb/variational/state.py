"""The posterior of one row set, its passes over the data, and its free energy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from linkedmf.evb.means import shrunk_means
from linkedmf.evb.variational.noise import Noise
from linkedmf.evb.variational.posterior import Side
from linkedmf.evb.variational.row_set import LEAST_STEP_SHARE, RowSet
from linkedmf.linalg.arrays import Floats
from linkedmf.linalg.blocks.base import Prediction


@dataclass(frozen=True)
class RowPass:
    """What a pass finds in the residual E, in units of the noise.

    Attributes
    ----------
    gradient
        E times the scores.
    sums, squares
        (column sets, features): each row's sum, and sum of squares, in each block.
    products
        For each column set, its block of E times any other vectors that the pass was given.
    """

    gradient: Floats
    sums: Floats
    squares: Floats
    products: dict[int, Floats]


@dataclass(frozen=True)
class State:
    """standardised block = offset + noise sd × (loadings @ scoresᵀ + unit noise)."""

    data: RowSet
    loadings: Side
    scores: Side
    noise: Noise
    offsets: Floats  # (column sets, features)

    @classmethod
    def empty(cls, data: RowSet) -> "State":
        """Return the state with no component, in which everything is noise."""
        (rows, columns), noise = data.groups(), Noise.first(data)
        offsets, stiffness = np.zeros_like(data.means), 1.0
        if data.family == "binary":
            # A rare feature's rate in a small column set is too uncertain to be fitted freely.
            rates = shrunk_means(data.means, data.counts, data.sd, data.dof.sum(axis=0) > 0)
            total = data.counts.sum(axis=0)
            offsets = logit((rates.clip(0, 1) * total + 0.5) / (total + 1))
            # A step allows for the logistic loss's greatest curvature, which is ¼.
            stiffness = max(LEAST_STEP_SHARE * noise.features[0] ** 2 / 4, 1)
        # The holes of a group of features are taken to be independent of those of the samples.
        across, fullness = rows.shares[:, columns.sets], columns.shares[:, 0]
        typical = np.array([shares.sum() for shares in data.sample_shares]) / data.samples.clip(1)
        meeting = across * fullness / typical[columns.sets]
        row_steps = stiffness * rows.step_shares[:, columns.sets]
        column_steps = stiffness * data.weight * (across.T > 0) * columns.step_shares
        loadings = Side.empty(rows, [len(data.sd)], data.weight, meeting, row_steps, data.dtype)
        scores = Side.empty(
            columns, data.widths, 1.0, data.weight * meeting.T, column_steps, data.dtype
        )
        return cls(data, loadings, scores, noise, offsets)

    @property
    def rank(self) -> int:
        """The number of components."""
        return self.scores.rank

    def row_pass(self, vectors: Sequence[Floats] | None = None) -> RowPass:
        """Multiply the residual by the scores, and by any `vectors` for each column set."""
        data, left = self.data, self._left()
        found = RowPass(np.zeros_like(left), 0 * self.offsets, 0 * self.offsets, {})
        for j, block in data.blocks.items():
            level, ones = self.noise.blocks[j], np.ones((data.widths[j], 1), data.dtype)
            thin = np.hstack([vectors[j], ones]) if vectors else ones
            thin *= level
            products = block.row_pass(self._prediction(j, left), thin)
            whitening = self._whitening(j) / level
            found.squares[j] = products[:, -1] * whitening / self.noise.features
            products *= whitening[:, None].astype(data.dtype)
            np.add(found.gradient, products[:, : self.rank], found.gradient)
            found.sums[j], found.products[j] = products[:, -2], products[:, self.rank : -2]
        return found

    def column_pass(self, vectors: Sequence[Floats]) -> list[Floats]:
        """Multiply each block's transposed residual by its `vectors` over the features."""
        data, left = self.data, self._left()
        shapes = zip(data.widths, vectors, strict=True)
        found = [np.zeros((width, thin.shape[1]), data.dtype) for width, thin in shapes]
        for j, block in data.blocks.items():
            thin = vectors[j] * self._whitening(j)[:, None].astype(data.dtype)
            found[j] = block.column_pass(self._prediction(j, left), thin)
        return found

    def expected_squares(self, found: RowPass) -> Floats:
        """Return each block's squared error, averaged over the posterior."""
        loadings, scores = self.loadings, self.scores
        uncertain, known = (
            np.tensordot(scores.coupling, a, 1) for a in (loadings.uncertainty, loadings.grams)
        )
        products = uncertain * (scores.grams + scores.uncertainty) + known * scores.uncertainty
        variances = products.sum(axis=(1, 2))
        return np.asarray(found.squares.sum(axis=1) + scores.by_set(variances) / self.data.weight)

    def free_energy(self, found: RowPass) -> float:
        """Return minus the evidence lower bound, in nats and up to a constant."""
        errors = self.data.weight * float(self.expected_squares(found).sum()) / 2
        divergences = self.loadings.divergence() + self.scores.divergence()
        return errors + self.noise.energy(self.data) + divergences

    def _left(self) -> Floats:
        sd = self.noise.features[:, None].astype(self.data.dtype)
        return np.asarray(self.loadings.factors[0] * sd)

    def _prediction(self, j: int, left: Floats) -> Prediction:
        right = self.scores.factors[j] * float(self.noise.blocks[j])
        return Prediction(left, right, self.offsets[j])

    def _whitening(self, j: int) -> Floats:
        """Return the factor from a block operator's residual to units of the noise."""
        sd = self.noise.features * self.noise.blocks[j]
        return np.asarray((self.data.dof[j] > 0) * (sd if self.data.family == "binary" else 1 / sd))
