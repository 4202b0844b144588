"""Each feature's regression on the few features that follow it most closely.

Sites of one protein, or a gene's transcript and its protein, agree in ways that no low-rank
structure holds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from linkedmf.linalg.arrays import Array, Bools, Floats, Ints

# The search costs features × candidates × samples, so both of the last are capped.
MOST_CANDIDATES = 8192  # in each row set
MOST_SAMPLES = 384
# Candidates are dealt into so many groups, and only each group's best is ranked.
GROUPS = 32
CELLS_AT_ONCE = 2**21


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


class Search:
    """The closest features to each feature, in every row set."""

    def __init__(self, values: Floats, row_sets: Sequence[slice]) -> None:
        self._row_sets = row_sets
        self._lengths = np.linalg.norm(values, axis=1)
        self._unit = values / np.where(self._lengths > 0, self._lengths, 1)[:, None]
        # Orders come from the data, so that a shuffle changes nothing.
        samples = np.argsort(np.einsum("ij,ij,ij->j", values, values, values))[
            :: -(-values.shape[1] // MOST_SAMPLES)
        ]
        probe: Array = self._unit[:, samples].astype(np.float32)
        found = [self._closest(probe, rows) for rows in row_sets]
        self._positions, self._closeness = (
            np.stack(each, axis=1) for each in zip(*found, strict=True)
        )

    def regress(self, count: int, *, own_set: bool, caution: float, ridge: float) -> Neighbors:
        """Regress each feature on its `count` closest, from other row sets or its `own_set` too.

        A neighbour is distrusted as its correlation nears `caution` times what chance gives.
        """
        closeness, (features, samples) = self._closeness.copy(), self._unit.shape
        if not own_set:
            for position, rows in enumerate(self._row_sets):
                closeness[rows, position] = -1
        closeness = closeness.reshape(features, -1)
        best = np.argsort(-closeness, axis=1)[:, :count]
        positions = np.take_along_axis(self._positions.reshape(features, -1), best, axis=1)
        usable = np.take_along_axis(closeness, best, axis=1) > 0
        chance = caution**2 * 2 * np.log(features) / samples
        weights, shares = np.zeros((2, *positions.shape))
        step = max(1, CELLS_AT_ONCE // (count * samples))
        for rows in (slice(at, at + step) for at in range(0, features, step)):
            others = self._unit[positions[rows]] * usable[rows, :, None]
            correlations = (others @ self._unit[rows, :, None])[..., 0].astype(float)
            trust = np.maximum(1 - chance / np.maximum(correlations**2, 1e-12), 1e-3)
            system = others @ others.mT + np.eye(count) * (1 / trust - 1 + ridge)[..., None]
            weights[rows] = np.linalg.solve(system, correlations[..., None])[..., 0]
            shares[rows] = weights[rows] * correlations
        lengths = self._lengths
        weights *= lengths[:, None] / np.where(lengths > 0, lengths, 1)[positions]
        return Neighbors(positions, weights.astype(self._unit.dtype), shares)

    def _closest(self, probe: Array, rows: slice) -> tuple[Ints, Floats]:
        order = rows.start + np.argsort(-self._lengths[rows])[:MOST_CANDIDATES]
        depth = -(-len(order) // GROUPS)
        padded = np.pad(order, (0, depth * GROUPS - len(order)), constant_values=-1)
        dealt = padded.reshape(depth, GROUPS).T.copy()
        candidates = (probe[dealt.ravel()] * (dealt.ravel() >= 0)[:, None]).T
        place = np.full(len(probe), -1)
        place[dealt[dealt >= 0]] = np.flatnonzero(dealt >= 0)
        positions = np.empty((len(probe), GROUPS), np.intp)
        closeness = np.empty((len(probe), GROUPS))
        step = max(1, CELLS_AT_ONCE // dealt.size)
        for some in (slice(at, at + step) for at in range(0, len(probe), step)):
            similar = probe[some] @ candidates
            np.abs(similar, out=similar)
            inside = np.flatnonzero(place[some] >= 0)
            similar[inside, place[some][inside]] = 0  # a feature is not its own neighbour
            grouped = similar.reshape(-1, GROUPS, depth)
            best = grouped.argmax(axis=2)
            positions[some] = dealt[np.arange(GROUPS), best]
            closeness[some] = np.take_along_axis(grouped, best[..., None], axis=2)[..., 0]
        return positions, closeness
