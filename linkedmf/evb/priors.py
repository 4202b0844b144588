"""The prior of one side's factors: normal about a regression on what is known of each label."""

from collections.abc import Sequence

import numpy as np

from linkedmf.linalg.arrays import Bools, Floats, Ints, Singles
from linkedmf.linalg.kernels.products import singles

# Keeps a variance that the data drives to zero from reaching it.
LEAST_VARIANCE = 1e-10


class Prior:
    """factors = mean + Σ_g covariates_g @ coefficients_g + deviation, with all variances learned.

    The columns of each group of covariates are orthogonal over the labels, and sum to about zero.
    Each component has one variance for its deviations, and one for each group's coefficients.
    """

    def __init__(self, groups: Sequence[Singles], count: int) -> None:
        self.groups, self._count = groups, count
        self._squares = [np.sum(group**2, axis=0, dtype=float).reshape(-1, 1) for group in groups]
        self.mean, self.variances = np.zeros(0), np.zeros(0)
        self.coefficients = [np.zeros((group.shape[1], 0)) for group in groups]
        self._scales = [np.zeros(0) for _ in groups]

    def centers(self) -> Singles:
        """Return the prior means, (labels, components)."""
        centers = np.tile(singles(self.mean), (self._count, 1))
        for group, coefficients in zip(self.groups, self.coefficients, strict=True):
            centers += group @ singles(coefficients)
        return centers

    def learn(self, factors: Singles, spread: Singles) -> None:
        """Take one step of variational EM, from the factors' posterior means and variances."""
        deviations = factors - self.centers()
        shift = deviations.mean(axis=0)
        deviations -= shift
        self.mean += shift
        doubt = spread.sum(axis=0, dtype=np.float64)
        for g, (group, squares) in enumerate(zip(self.groups, self._squares, strict=True)):
            old, inverse = self.coefficients[g], 1 / (squares + self.variances / self._scales[g])
            self.coefficients[g] = new = (group.T @ deviations + squares * old) * inverse
            deviations -= group @ singles(new - old)
            self._scales[g] = (
                np.sum(new**2 + self.variances * inverse, axis=0) / max(len(new), 1)
                + LEAST_VARIANCE**2
            )
            doubt += self.variances * np.sum(squares * inverse, axis=0)
        total = np.sum(deviations**2, axis=0, dtype=np.float64) + doubt
        self.variances = np.maximum(total / self._count, LEAST_VARIANCE)

    def grow(self, variances: Floats) -> None:
        """Add components, whose covariates are at first expected to explain as much again."""
        self.mean = np.append(self.mean, np.zeros(len(variances)))
        self.variances = np.append(self.variances, variances)
        for g, squares in enumerate(self._squares):
            self.coefficients[g] = np.pad(self.coefficients[g], ((0, 0), (0, len(variances))))
            self._scales[g] = np.append(
                self._scales[g], variances * self._count / (squares.sum() or 1)
            )

    def keep(self, components: Bools | Ints) -> None:
        """Drop the other components."""
        self.mean, self.variances = self.mean[components], self.variances[components]
        self.coefficients = [each[:, components] for each in self.coefficients]
        self._scales = [each[components] for each in self._scales]
