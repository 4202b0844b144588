"""A sample's scores, by ridge regression of its observed values on the loadings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linkedmf.linalg.arrays import Bools, Floats

# Counts within so many standard deviations of the largest differ from it only by chance.
COUNT_MARGIN = 3.0


@dataclass(frozen=True)
class Penalty:
    """How a fit shrank one module's scores.

    Attributes
    ----------
    ridge
        For each component, against loadings in units of the noise.
    relief, fullest
        A sample with few of the `fullest` count of observations is spared up to `relief` of it.
    """

    ridge: Floats
    relief: float = 0.0
    fullest: int = 1


def lacking(counts: Any, fullest: Any) -> Floats:
    """Return the share of the fullest count that each count lacks, beyond chance."""
    return np.asarray(np.maximum(1 - (counts + COUNT_MARGIN * np.sqrt(counts)) / fullest, 0))


def project(
    values: Floats,
    loadings: Sequence[Floats],
    covered: Sequence[Bools],
    penalties: Sequence[Penalty],
) -> list[Floats]:
    """Return each module's (rank, samples) scores for standardised `values`, where NaN is a hole.

    `covered` marks the features of each module's row sets.
    """
    if not loadings:
        return []
    left, observed = np.vstack(loadings), ~np.isnan(values)
    ranks = [len(each) for each in loadings]
    counts = np.array([np.count_nonzero(observed[rows], axis=0) for rows in covered])
    spared = [p.relief * lacking(n, p.fullest) for p, n in zip(penalties, counts, strict=True)]
    ridge = np.concatenate([p.ridge for p in penalties])[:, None] * (
        1 - np.repeat(spared, ranks, 0)
    )
    scores, whole = left @ np.where(observed, values, 0.0), left @ left.T

    alike: dict[bytes, list[int]] = {}
    for sample, pattern in enumerate(np.packbits(observed, axis=0).T):
        alike.setdefault(pattern.tobytes(), []).append(sample)
    for samples in alike.values():
        seen = observed[:, samples[0]]
        mostly = 2 * np.count_nonzero(seen) > len(seen)
        part = np.compress(~seen if mostly else seen, left, axis=1)
        gram = whole - part @ part.T if mostly else part @ part.T
        system = gram + np.diag(ridge[:, samples[0]])
        scores[:, samples] = np.linalg.solve(system, scores[:, samples])
    scores *= np.repeat(counts > 0, ranks, axis=0)
    return np.split(scores, np.cumsum(ranks)[:-1])
