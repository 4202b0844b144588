"""A model of the error of predictions, learned from a hold-out."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from linkedmf.linalg.arrays import Floats, Ints

RIDGE = 20.0  # against the log error's slopes, in cells
SCORING_STEPS = 8
# A feature whose one nonzero value is hidden seems to have no noise. Its error counts as at most
# so many times the 95% quantile, or it would set the scale of all.
WILDEST = 10.0
LEVELS = np.linspace(0, 1, 1001)


@dataclass(frozen=True)
class ErrorModel:
    """The error of one kind of hole: its scale, log-linear in the clues, and its shape.

    Attributes
    ----------
    slopes, center
        The log sd is the first clue + slopes · (clues − center) + the row set's level.
    bounds
        The range of each clue in the hold-out, past which it is not followed.
    quantiles
        Of |error| / sd, at LEVELS.
    """

    slopes: Floats
    center: Floats
    bounds: Floats
    levels: Floats
    quantiles: Floats

    @classmethod
    def learn(cls, clues: Floats, row_set: Ints, row_sets: int, errors: Floats) -> "ErrorModel":
        """Fit the mean absolute error by a gamma regression, which outliers sway little."""
        center, sizes = clues.mean(axis=1), np.abs(errors) / np.exp(clues[0]) + 1e-9
        sizes = np.minimum(sizes, WILDEST * np.quantile(sizes, 0.95))
        design = np.vstack(
            [
                clues - center[:, None],
                np.eye(row_sets, dtype=np.float32)[:, row_set],
                np.ones_like(sizes),
            ]
        )
        penalty = np.diag(np.append(np.full(len(design) - 1, RIDGE), 0))
        inverse = np.linalg.inv(design @ design.T + penalty)
        beta = np.append(np.zeros(len(design) - 1), np.log(sizes.mean()))
        for _ in range(SCORING_STEPS):
            ratios = np.minimum(sizes / np.exp(beta @ design), 10)
            beta += inverse @ (design @ (ratios - 1) - penalty @ beta)
        ratios = sizes / np.exp(beta @ design)
        ratios = np.minimum(ratios, WILDEST * np.quantile(ratios, 0.95))
        root = np.sqrt(np.mean(ratios**2))
        levels = beta[len(clues) : -1] + beta[-1] + np.log(root)
        bounds = np.array([clues.min(axis=1), clues.max(axis=1)])
        return cls(beta[: len(clues)], center, bounds, levels, np.quantile(ratios / root, LEVELS))

    def sd(self, clues: Floats, row_set: int) -> Floats:
        """Return the root mean square error that cells with these clues have."""
        followed = np.clip(clues.T, *self.bounds) - self.center
        return np.asarray(np.exp(clues[0] + followed @ self.slopes + self.levels[row_set]))

    def reach(self, level: float) -> float:
        """Return how many sd an interval of this level extends; past 99.9%, as a normal's does."""
        known = min(level, LEVELS[-2])
        return (
            float(np.interp(known, LEVELS, self.quantiles))
            * normal_reach(level)
            / normal_reach(known)
        )


def normal_reach(level: float) -> float:
    """Return how many sd a normal interval of this level extends."""
    return NormalDist().inv_cdf((1 + level) / 2)
