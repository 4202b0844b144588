"""Vectors for users and items that have no interactions."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from linkedmf.linalg.arrays import Ints, Singles, Sparse
from linkedmf.linalg.factors import directions
from linkedmf.linalg.kernels.products import as_csr, singles, times
from linkedmf.linalg.kernels.ridge import Regression
from linkedmf.recommend.features import Features

# A vector that rests on so many interactions counts half, and a feature's prior counts so much.
HALF_WEIGHT, RIDGE = 1.0, 1.5
STEPS = 30
INTERCEPT = 3.0  # the constant feature is large, so that it is hardly shrunk


@dataclass(frozen=True)
class Guess:
    """A vector is guessed as the average, plus the sum of its features' embeddings."""

    average: Singles
    embeddings: Singles | None = None  # the last is that of a constant feature

    @classmethod
    def of(
        cls, vectors: Singles, counts: Ints, features: Features | None, *, damped: bool = False
    ) -> "Guess":
        """Regress the vectors of those who have interactions on their features.

        `damped` takes each length halfway to the median, for vectors of which a few are very long.
        """
        if damped and features is not None:
            units, lengths = directions(vectors)
            vectors = singles(units * np.sqrt(lengths * np.median(lengths[counts > 0])))
        average = singles(vectors[counts > 0].mean(axis=0, dtype=np.float64))
        if features is None:
            return cls(average)
        regression = Regression(design(features))
        start = np.zeros((len(features.labels) + 1, len(average)), np.float32)
        found = regression.improved(start, vectors - average, reliability(counts), RIDGE, STEPS)
        return cls(average, found)

    def scaled(self, factors: Singles) -> "Guess":
        """Return the guess of the first coordinates alone, each times its factor."""
        found, count = self.embeddings, len(factors)
        return Guess(
            self.average[:count] * factors, None if found is None else found[:, :count] * factors
        )

    def vectors(self, features: Features | None, chosen: Ints) -> Singles:
        """Return the guesses for some users, or items."""
        guesses = np.tile(self.average, (len(chosen), 1))
        if features is not None and self.embeddings is not None:
            guesses += times(design(features.rows(chosen)), self.embeddings)
        return guesses


def design(features: Features) -> Sparse:
    """Return the features, and a constant one for each id that has any."""
    return as_csr(
        sparse.hstack([features.values, sparse.csr_array(INTERCEPT * features.known[:, None])])
    )


def reliability(counts: Ints) -> Singles:
    """Return the weight of vectors that rest on so many interactions."""
    return singles(counts / (counts + HALF_WEIGHT))
