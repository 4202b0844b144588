"""Each feature's regression on the few features that correlate with it most strongly.

Sites of one protein, or a gene's transcript and its protein, agree in ways that no low-rank
structure holds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from linkedmf.linalg.arrays import Array, Bools, Floats, Ints

# The search costs features × candidates × samples, so the last two are capped.
MOST_CANDIDATES = 8192  # in each row set
MOST_SAMPLES = 384
# To avoid a full sort, candidates are split into this many groups, and only each group's best is
# ranked.
GROUPS = 32
CELLS_AT_ONCE = 2**21  # bounds the temporary arrays


@dataclass(frozen=True)
class Neighbors:
    """For each feature, (features, k) positions of others and their coefficients."""

    positions: Ints
    coefficients: Floats
    shares: Floats  # of the feature's sum of squares that each explains

    def predict(self, values: Array, rows: Ints, columns: Ints) -> Floats:
        """Predict some cells from the neighbours' values in the same samples."""
        total = np.zeros(len(rows), self.coefficients.dtype)
        for positions, coefficients in zip(self.positions.T, self.coefficients.T, strict=True):
            total += coefficients[rows] * values[positions[rows], columns]
        return total

    def explained(self, observed: Bools, rows: Ints, columns: Ints) -> Floats:
        """Return the share that is explained in some cells, by the neighbours observed there."""
        return replace(self, coefficients=self.shares).predict(observed, rows, columns)


class NeighborSearch:
    """The closest features to each feature, in every row set."""

    def __init__(self, values: Floats, row_sets: Sequence[slice]) -> None:
        self._row_sets = row_sets
        self._lengths = np.linalg.norm(values, axis=1)
        self._unit = values / np.where(self._lengths > 0, self._lengths, 1)[:, None]
        # Samples are thinned in the order of their sums of cubes, which no shuffle changes.
        order = np.argsort(np.einsum("ij,ij,ij->j", values, values, values))
        samples = order[:: math.ceil(len(order) / MOST_SAMPLES)]
        subsample: Array = self._unit[:, samples].astype(np.float32)
        found = [self._closest(subsample, rows) for rows in row_sets]
        self._positions = np.hstack([positions for positions, _ in found])
        self._similarity = np.stack([similarity for _, similarity in found], axis=1)

    def regress(self, count: int, threshold: float, ridge: float, *, same_set: bool) -> Neighbors:
        """Regress each feature on its `count` closest, in other row sets or the `same_set` too.

        A neighbour's ridge grows as its correlation falls toward `threshold` times √(2 log p / n),
        which is the largest expected among p unrelated features on n samples.
        """
        similarity, (features, samples) = self._similarity.copy(), self._unit.shape
        if not same_set:
            for position, rows in enumerate(self._row_sets):
                similarity[rows, position] = -1
        similarity = similarity.reshape(features, -1)
        best = np.argsort(-similarity, axis=1)[:, :count]
        positions = np.take_along_axis(self._positions, best, axis=1)
        usable = np.take_along_axis(similarity, best, axis=1) > 0
        by_chance = threshold**2 * 2 * np.log(features) / samples
        weights, shares = np.zeros((2, *positions.shape))
        step = max(1, CELLS_AT_ONCE // (count * samples))
        for rows in (slice(at, at + step) for at in range(0, features, step)):
            others = self._unit[positions[rows]] * usable[rows, :, None]
            correlations = (others @ self._unit[rows, :, None])[..., 0].astype(float)
            reliability = np.maximum(1 - by_chance / np.maximum(correlations**2, 1e-12), 1e-3)
            system = others @ others.mT + np.eye(count) * (1 / reliability - 1 + ridge)[..., None]
            weights[rows] = np.linalg.solve(system, correlations[..., None])[..., 0]
            shares[rows] = weights[rows] * correlations
        lengths = self._lengths
        weights *= lengths[:, None] / np.where(lengths > 0, lengths, 1)[positions]
        return Neighbors(positions, weights.astype(self._unit.dtype), shares)

    def _closest(self, subsample: Array, rows: slice) -> tuple[Ints, Floats]:
        """Return each feature's best match in each group of `rows`, and its |correlation|."""
        order = rows.start + np.argsort(-self._lengths[rows])[:MOST_CANDIDATES]
        depth = math.ceil(len(order) / GROUPS)
        padded = np.pad(order, (0, depth * GROUPS - len(order)), constant_values=-1)
        groups = padded.reshape(depth, GROUPS).T.copy()
        candidates = (subsample[groups.ravel()] * (groups.ravel() >= 0)[:, None]).T
        place = np.full(len(subsample), -1)
        place[groups[groups >= 0]] = np.flatnonzero(groups >= 0)
        positions = np.empty((len(subsample), GROUPS), np.intp)
        similarity = np.empty((len(subsample), GROUPS))
        step = max(1, CELLS_AT_ONCE // groups.size)
        for some in (slice(at, at + step) for at in range(0, len(subsample), step)):
            similar = subsample[some] @ candidates
            np.abs(similar, out=similar)
            inside = np.flatnonzero(place[some] >= 0)
            similar[inside, place[some][inside]] = 0  # no feature is a neighbour of itself
            grouped = similar.reshape(-1, GROUPS, depth)
            best = grouped.argmax(axis=2)
            positions[some] = groups[np.arange(GROUPS), best]
            similarity[some] = np.take_along_axis(grouped, best[..., None], axis=2)[..., 0]
        return positions, similarity
