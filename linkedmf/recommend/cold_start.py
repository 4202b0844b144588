"""Vectors for users and items that have no interactions."""

from dataclasses import dataclass

import numpy as np

from linkedmf.linalg.arrays import Ints, Singles
from linkedmf.linalg.factors import directions
from linkedmf.linalg.kernels.products import matmul, singles
from linkedmf.linalg.kernels.ridge import Regression
from linkedmf.recommend.data.features import Features

# In the regression on features, a vector that was learned from n interactions has the weight
# n / (n + HALF_WEIGHT), and the ridge penalty is in the same units.
HALF_WEIGHT, RIDGE = 1.0, 1.5
STEPS = 30  # of conjugate gradients


@dataclass(frozen=True)
class ColdStart:
    """Predicts a vector as the average one, plus the sum of its features' embeddings."""

    average: Singles
    embeddings: Singles | None = None  # a row for each column of `Features.design`

    @classmethod
    def of(
        cls, vectors: Singles, counts: Ints, features: Features | None, *, damped: bool = False
    ) -> "ColdStart":
        """Regress the vectors of the users, or items, that have interactions on their features.

        `damped` first replaces each length by its geometric mean with the median length, so that a
        few very long vectors do not decide the regression.
        """
        if damped and features is not None:
            units, lengths = directions(vectors)
            vectors = singles(units * np.sqrt(lengths * np.median(lengths[counts > 0])))
        average = singles(vectors[counts > 0].mean(axis=0, dtype=np.float64))
        if features is None:
            return cls(average)
        regression, weights = Regression(features.design()), reliability(counts)
        start = np.zeros((len(features.labels) + 1, len(average)), np.float32)
        return cls(average, regression.improved(start, vectors - average, weights, RIDGE, STEPS))

    def scaled(self, factors: Singles) -> "ColdStart":
        """Return the predictor of the first coordinates alone, each times its factor."""
        kept = slice(len(factors))
        embeddings = None if self.embeddings is None else self.embeddings[:, kept] * factors
        return ColdStart(self.average[kept] * factors, embeddings)

    def vectors(self, features: Features | None, chosen: Ints) -> Singles:
        """Return the predicted vectors of some users, or items."""
        vectors = np.tile(self.average, (len(chosen), 1))
        if features is not None and self.embeddings is not None:
            vectors += matmul(features.rows(chosen).design(), self.embeddings)
        return vectors


def reliability(counts: Ints) -> Singles:
    """Return the weights of vectors that were learned from these numbers of interactions."""
    return singles(counts / (counts + HALF_WEIGHT))
