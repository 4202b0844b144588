"""The noise of a row set: each feature's level, under a common prior, times each block's."""

from dataclasses import dataclass, replace

import numpy as np

from linkedmf.core.moderation import moderated
from linkedmf.evb.variational.row_set import RowSet
from linkedmf.linalg.arrays import Floats

# The prior of a feature's noise is scaled inverse chi-squared, about the share of the variance that
# is noise in a typical feature. It weighs as much as so many values, plus this share of the
# feature's own, so that no component can take a feature for itself.
PRIOR_DOF, PRIOR_SHARE = 4, 0.02
# Noise is at least this share of the variance. Less would be the fit's own rounding error.
LEAST_NOISE = 1e-11
# Counting alone gives log₂(1 + count) this variance where about one count is expected. A rare
# feature has a smaller variance only because it is mostly zero, not because it is measured better.
COUNTING_NOISE = 0.4
# The mean curvature p(1 − p) of the logistic loss is taken to lie in this range.
CURVATURES = (0.05, 0.25)


@dataclass(frozen=True)
class Noise:
    """The noise sd of a standardised cell is its feature's level times its block's.

    Binary values have the noise of their pseudo-data on the logit scale, which is fixed.
    """

    features: Floats
    blocks: Floats

    @classmethod
    def first(cls, data: RowSet) -> "Noise":
        """Return noise that is all of the variance."""
        variances = np.maximum(_floor(data), 1)
        if data.family == "binary" and data.features:
            curvature = np.average(data.sd**2, weights=data.dof.sum(axis=0))
            variances /= np.clip(curvature, *CURVATURES)
        return cls(np.sqrt(variances), np.ones(len(data.widths)))

    def with_features(self, data: RowSet, costs: Floats) -> "Noise":
        """Return the best levels, given each feature's squared error plus its loadings' penalty.

        The penalty stands for the degrees of freedom that the loadings use.
        """
        if data.family == "binary":
            return self
        dof, squares = data.dof.sum(axis=0), costs * self.features**2
        if data.options.noise == "block":
            variances = np.full(len(dof), squares.sum() / dof.sum())
        else:
            prior_dof, typical = self._prior(data)
            variances = moderated(squares, dof, typical, np.maximum(prior_dof, PRIOR_DOF))
        return replace(self, features=np.sqrt(np.maximum(variances, _floor(data))))

    def with_blocks(self, data: RowSet, squares: Floats) -> "Noise":
        """Return the levels that the blocks' expected squared errors suggest, about their mean."""
        if data.family == "binary":
            return self
        if np.median(self.features**2) < 100 * LEAST_NOISE:  # the errors are those of rounding
            return replace(self, blocks=np.ones_like(self.blocks))
        dof = data.dof.sum(axis=1)
        logs = np.log(self.blocks**2 * (squares / dof.clip(1)).clip(LEAST_NOISE))
        logs -= np.average(logs, weights=dof)
        return replace(self, blocks=np.exp((dof > 0) * logs / 2))

    def distance(self, other: "Noise", data: RowSet) -> float:
        """Return the root mean square, over the observed cells, of the change in log sd."""
        logs = np.log(np.outer(self.blocks / other.blocks, self.features / other.features))
        return float(np.sqrt(np.average(logs**2, weights=data.dof)))

    def energy(self, data: RowSet) -> float:
        """Return the terms of the free energy that depend on the noise alone."""
        if data.family == "binary":
            return 0.0
        variances = self.features**2
        total = data.dof.sum(axis=0) @ np.log(variances)
        total += data.dof.sum(axis=1) @ np.log(self.blocks**2)
        if data.options.noise == "feature":
            prior_dof, typical = self._prior(data)
            total += prior_dof @ (np.log(variances / typical) + typical / variances - 1)
        return data.weight * float(total) / 2

    def _prior(self, data: RowSet) -> tuple[Floats, float]:
        """Return each feature's prior degrees of freedom, and the most likely prior level."""
        dof = data.dof.sum(axis=0)
        prior_dof = (dof > 0) * (PRIOR_DOF + PRIOR_SHARE * dof)
        return prior_dof, float(prior_dof.sum() / (prior_dof @ self.features**-2.0))


def _floor(data: RowSet) -> Floats:
    return np.maximum((data.family == "counts") * COUNTING_NOISE / data.sd**2, LEAST_NOISE)
