"""The posterior of the loadings and of the scores, and the update that serves both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from linkedmf.evb.variational.row_set import Groups
from linkedmf.linalg.arrays import Bools, Floats, Ints

# A prior variance stays above this share of what noise gives a factor, so that it can rise again.
LEAST_PRIOR = 0.02
# The same share, in a set that the listed modules rule out.
RULED_OUT = 1e-12


@dataclass(frozen=True)
class Side:
    """The loadings, in units of the noise, or the scores. No array is ever changed in place.

    Attributes
    ----------
    weight
        The side's weight in the free energy: the row set's for the loadings, and 1 for the scores.
    coupling
        Groups × the other side's groups: the weighted share of those lines that a line here meets.
    step_coupling
        The same, with the shares that a step takes.
    factors
        For each set, the posterior means: lines × components.
    covariances
        (groups, components, components): the posterior covariance of a line.
    priors, allowed
        Sets × components: the prior variances, and whether the listed modules allow the set.
    """

    groups: Groups
    weight: float
    coupling: Floats
    step_coupling: Floats
    factors: Sequence[Floats]
    covariances: Floats
    priors: Floats
    allowed: Bools

    @classmethod
    def empty(
        cls,
        groups: Groups,
        sizes: Sequence[int],
        weight: float,
        coupling: Floats,
        step_coupling: Floats,
        dtype: DTypeLike,
    ) -> "Side":
        """Return a side with no component, whose sets have these `sizes`."""
        factors, priors = [np.zeros((size, 0), dtype) for size in sizes], np.zeros((len(sizes), 0))
        covariances = np.zeros((len(groups.sets), 0, 0))
        return cls(
            groups, weight, coupling, step_coupling, factors, covariances, priors, priors > 0
        )

    @property
    def rank(self) -> int:
        """The number of components."""
        return int(self.priors.shape[1])

    @cached_property
    def grams(self) -> Floats:
        """Each group's sum of the outer products of its means."""
        pairs = zip(self.groups.sets, self.groups.members, strict=True)
        parts = (self.factors[position][members] for position, members in pairs)
        grams = np.array([part.T @ part for part in parts], float)
        return grams.reshape(self.covariances.shape)

    @cached_property
    def uncertainty(self) -> Floats:
        """Each group's sum of its covariances."""
        return self.groups.sizes[:, None, None] * self.covariances

    def by_set(self, values: Floats) -> Floats:
        """Add up values that are given by group."""
        return np.tensordot(np.arange(len(self.priors))[:, None] == self.groups.sets, values, 1)

    def stepped(self, other: "Side", gradients: Sequence[Floats]) -> tuple["Side", list[Floats]]:
        """Move the means toward their optimum, given the residuals times the other side's means.

        Also returns each line's penalty after the step, less the squared error that the step saves.
        """
        ridges = np.tensordot(self.coupling, other.uncertainty, 1) + self._prior_precisions
        steps = np.linalg.inv(np.tensordot(self.step_coupling, other.grams, 1) + ridges)
        factors = [np.zeros_like(factor) for factor in self.factors]
        costs = [np.zeros(len(factor)) for factor in self.factors]
        for at, lines, ridge, step in zip(
            self.groups.sets, self.groups.members, ridges, steps, strict=True
        ):
            old = self.factors[at][lines]
            slope = old @ ridge.astype(old.dtype)
            penalty = np.vecdot(slope, old)
            np.subtract(gradients[at][lines], slope, slope)
            change = slope @ step.astype(old.dtype)
            costs[at][lines] = penalty - np.vecdot(change, slope)
            factors[at][lines] = np.add(old, change, change)
        return self._with_covariances(other, factors), costs

    def with_learned_priors(self, other: "Side", least: float = LEAST_PRIOR) -> "Side":
        """Take a step of Fisher scoring on each prior variance's marginal likelihood.

        A variance that the data does not call for goes to its floor at once, where EM would creep.
        """
        priors, sizes = self.priors[self.groups.sets], self.groups.sizes[:, None]
        determined = 1 - diagonals(self.covariances) / priors
        slope = self.by_set(diagonals(self.grams) - sizes * priors * determined)
        new = self.priors + slope / (self.by_set(sizes * determined**2) + np.finfo(float).tiny)
        precision = np.tensordot(self.coupling, diagonals(other.grams + other.uncertainty), 1)
        noise = 1 / (precision.max(axis=0) + np.finfo(float).tiny ** 0.5)
        floor = least * noise if least > LEAST_PRIOR else np.minimum(least * noise, self.priors)
        new = np.where(self.allowed, np.maximum(new, floor), self.priors)
        changed = replace(self, priors=new)._with_covariances(other, self.factors)
        shifts = changed._prior_precisions - self._prior_precisions
        return changed.mapped(np.eye(self.rank) - shifts @ changed.covariances, self.grams)

    def mapped(self, maps: Floats, grams: Floats) -> "Side":
        """Multiply each group's means, whose `grams` are known, by a matrix."""
        factors = [np.zeros_like(factor) for factor in self.factors]
        for at, lines, matrix in zip(self.groups.sets, self.groups.members, maps, strict=True):
            product = self.factors[at][lines] @ matrix.astype(factors[at].dtype)
            if isinstance(lines, slice):
                factors[at] = product
            else:
                factors[at][lines] = product
        side = replace(self, factors=factors)
        vars(side)["grams"] = maps.mT @ grams @ maps
        return side

    def rotated(self, matrix: Floats) -> "Side":
        """Change the components' basis, and give each prior variance its value under EM."""
        side = replace(self, covariances=matrix.T @ self.covariances @ matrix)
        side = side.mapped(np.broadcast_to(matrix, self.covariances.shape), self.grams)
        sizes = self.by_set(self.groups.sizes)[:, None]
        moments = self.by_set(diagonals(side.grams + side.uncertainty))
        learned = replace(side, priors=np.where(sizes > 0, moments / sizes.clip(1e-9), self.priors))
        vars(learned)["grams"] = side.grams
        return learned

    def only(self, components: Ints) -> "Side":
        """Return the side with some of its components."""
        return replace(
            self,
            factors=[np.take(factor, components, axis=1) for factor in self.factors],
            covariances=self.covariances[:, components][:, :, components],
            priors=self.priors[:, components],
            allowed=self.allowed[:, components],
        )

    def extended(self, factors: Sequence[Floats], priors: Floats, allowed: Bools) -> "Side":
        """Return the side with more components, whose covariances the next step will set."""
        more = priors.shape[1]
        pairs = zip(self.factors, factors, strict=True)
        return replace(
            self,
            factors=[np.hstack([old, new], dtype=old.dtype) for old, new in pairs],
            covariances=np.pad(self.covariances, ((0, 0), (0, more), (0, more))),
            priors=np.hstack([self.priors, priors]),
            allowed=np.hstack([self.allowed, allowed]),
        )

    def divergence(self) -> float:
        """Return the weighted Kullback-Leibler divergence of the posterior from the prior."""
        priors, sizes = self.priors[self.groups.sets], self.groups.sizes
        roots = np.sqrt(priors)
        volumes = np.linalg.slogdet(self.covariances / roots[:, None] / roots[:, :, None])[1]
        squares = np.sum(diagonals(self.grams + self.uncertainty) / priors, axis=1)
        return self.weight * float(np.sum(squares - sizes * (volumes + self.rank))) / 2

    @property
    def _prior_precisions(self) -> Floats:
        return np.eye(self.rank) / self.priors[self.groups.sets][:, None]

    def _with_covariances(self, other: "Side", factors: Sequence[Floats]) -> "Side":
        precisions = np.tensordot(self.coupling, other.grams + other.uncertainty, 1)
        covariances = np.linalg.inv(precisions + self._prior_precisions)
        return replace(self, factors=factors, covariances=(covariances + covariances.mT) / 2)


def diagonals(matrices: Floats) -> Floats:
    """Return the diagonal of each matrix in a stack."""
    return np.diagonal(matrices, axis1=-2, axis2=-1)
