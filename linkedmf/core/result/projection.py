"""A sample's scores, by ridge regression of its observed values on the loadings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linkedmf.linalg.arrays import Bools, Floats

# A count of observations within this many Poisson standard deviations of the largest count differs
# from it only by chance.
COUNT_MARGIN = 3.0
# Scores that a method does not shrink get a negligible ridge, which keeps the regression solvable:
# the absolute floor, plus the relative floor times the component's squared length.
ABSOLUTE_RIDGE_FLOOR, RELATIVE_RIDGE_FLOOR = 1e-9, 1e-12


@dataclass(frozen=True)
class Penalty:
    """How a fit shrank one module's scores.

    Attributes
    ----------
    ridge
        Each component's ridge penalty, for loadings in units of the noise.
    relief
        The largest share of the ridge that is waived for a sample with few observations.
    fullest
        The number of observations of the best observed sample, which pays the whole ridge.
    margin
        The `COUNT_MARGIN` that the model was fitted with.
    """

    ridge: Floats
    relief: float = 0.0
    fullest: int = 1
    margin: float = COUNT_MARGIN

    @classmethod
    def negligible(cls, left: Floats) -> "Penalty":
        """Return the penalty of a module whose scores are not shrunk, from its left factor."""
        return cls(ABSOLUTE_RIDGE_FLOOR + RELATIVE_RIDGE_FLOOR * np.vecdot(left, left))


def lacking(counts: Any, fullest: Any, margin: float = COUNT_MARGIN) -> Floats:
    """Return the share of the fullest count that each count lacks, beyond chance."""
    return np.asarray(np.maximum(1 - (counts + margin * np.sqrt(counts)) / fullest, 0))


def sample_weights(weight: float, shares: Floats) -> Floats:
    """Return the weight of a row set's values in samples that have these shares of its features.

    The `weight` of a full sample is under 1, because the loadings' errors add up over features.
    """
    return 1 / (1 + shares * (1 / weight - 1))


def project(
    values: Floats,
    loadings: Sequence[Floats],
    covered: Sequence[Bools],
    penalties: Sequence[Penalty],
    row_sets: Sequence[tuple[slice, float]],
) -> list[Floats]:
    """Return each module's (rank, samples) scores for standardised `values`, where NaN is a hole.

    `covered` marks the features of each module's row sets. `row_sets` has each one's features,
    and its weight in a full sample.
    """
    if not loadings:
        return []
    left, observed = np.vstack(loadings), ~np.isnan(values)
    ranks = [len(factor) for factor in loadings]
    counts = np.array([np.count_nonzero(observed[rows], axis=0) for rows in covered])
    ridge = np.vstack(
        [
            np.outer(p.ridge, 1 - p.relief * lacking(count, p.fullest, p.margin))
            for p, count in zip(penalties, counts, strict=True)
        ]
    )
    scores, parts = np.zeros_like(ridge), []
    for rows, weight in row_sets:
        weights = sample_weights(weight, observed[rows].mean(axis=0))
        scores += weights * (left[:, rows] @ np.where(observed[rows], values[rows], 0.0))
        parts.append((rows, weights, left[:, rows] @ left[:, rows].T))

    # Samples with the same holes share one Gram matrix.
    alike: dict[bytes, list[int]] = {}
    for sample, pattern in enumerate(np.packbits(observed, axis=0).T):
        alike.setdefault(pattern.tobytes(), []).append(sample)
    for samples in alike.values():
        system = np.diag(ridge[:, samples[0]])
        for rows, weights, whole in parts:
            seen = observed[rows, samples[0]]
            # The Gram matrix is built from the observed features or the missing ones: the fewer.
            mostly = 2 * np.count_nonzero(seen) > len(seen)
            part = np.compress(~seen if mostly else seen, left[:, rows], axis=1)
            system += weights[samples[0]] * (whole - part @ part.T if mostly else part @ part.T)
        scores[:, samples] = np.linalg.solve(system, scores[:, samples])
    scores *= np.repeat(counts > 0, ranks, axis=0)
    return np.split(scores, np.cumsum(ranks)[:-1])
