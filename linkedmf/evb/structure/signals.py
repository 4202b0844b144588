"""Each row set's signal, reduced to its principal scores, in units that all row sets share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linkedmf.evb.variational.state import State
from linkedmf.linalg.arrays import Bools, Floats
from linkedmf.linalg.factors import gram_axes

# Blocks' noise departs from row level × column level only by what passes so many standard errors.
INTERACTION_ERRORS = 4.0
# What is left of a component counts if it has this many times the most that noise would leave.
LEFTOVER_RATIO = 2.0


@dataclass(frozen=True)
class Signal:
    """A row set's signal is basis @ scoresᵀ, in units of the noise.

    Attributes
    ----------
    levels
        Each block's level of noise in those units, beside the features' levels in `state`.
    basis, scores
        Features × components, with orthonormal columns; and samples × components, over all column
        sets. A score is measured with a variance of about 1 / `share`.
    fitted
        The part of `scores` that the row set's own fit holds.
    shifts
        Column sets × features: what was moved out of the means and into the signal.
    """

    state: State
    levels: Floats
    basis: Floats
    scores: Floats
    fitted: Floats
    shifts: Floats | float = 0.0

    @classmethod
    def of(cls, state: State, levels: Floats) -> "Signal":
        """Return the signal of a fitted row set."""
        loadings = state.loadings.factors[0]
        lengths = np.sqrt(np.diag(gram := state.loadings.grams.sum(axis=0)))
        squares, axes = gram_axes(gram / np.outer(lengths, lengths))
        basis = loadings @ (axes / np.sqrt(squares) / lengths[:, None]).astype(loadings.dtype)
        rescaled = zip(state.scores.factors, state.noise.blocks / levels, strict=True)
        scores = np.vstack([factor * ratio for factor, ratio in rescaled])
        scores = scores * lengths @ (axes * np.sqrt(squares))
        return cls(state, levels, basis, scores, scores)

    @cached_property
    def shares(self) -> Floats:
        """The share of the features that each sample has."""
        data = self.state.data
        listed = np.count_nonzero(data.dof, axis=1) / max(data.features, 1)
        return np.asarray(np.concatenate(data.sample_shares) * np.repeat(listed, data.widths))

    @cached_property
    def seen(self) -> Bools:
        """Whether each sample has the row set."""
        return self.shares > 0

    @cached_property
    def share(self) -> float:
        """The share of the features that a sample has, if it has any."""
        return float(self.shares.sum() / max(np.count_nonzero(self.seen), 1)) or 1.0

    @cached_property
    def mean_terms(self) -> Floats:
        """Column sets × terms: the constant scores that the means could stand for."""
        center = self.state.data.options.center
        if center == "global":
            return 1 / self.levels[:, None]
        return np.eye(len(self.levels)) if center else np.zeros((len(self.levels), 0))

    @cached_property
    def constants(self) -> Floats:
        """The same terms, for each sample that has the row set."""
        return np.repeat(self.mean_terms, self.widths, axis=0) * self.seen[:, None]

    def centered_as(self, scores: Floats) -> "Signal":
        """Move constants from the means into the signal, to bring it nearest to these scores."""
        amounts = np.linalg.lstsq(self.constants, scores - self.scores)[0]
        change, shifts = self.constants @ amounts, self.mean_terms @ amounts @ self.basis.T
        return replace(
            self, scores=self.scores + change, fitted=self.fitted + change, shifts=shifts
        )

    def residual_scores(self, basis: Floats) -> Floats:
        """Return the residual's coordinates in some orthonormal directions. Holes count as zero."""
        products = self.state.column_pass([basis] * len(self.levels))
        ratios = np.repeat(self.state.noise.blocks / self.levels, self.state.data.widths)
        return np.asarray(np.vstack(products) * ratios[:, None])

    def overlaps(self) -> Floats:
        """Return, for each column set, the basis's Gram matrix over a typical sample's features.

        It is divided by that sample's share of the features, so it is near the identity.
        """
        data = self.state.data
        grams = np.tile(np.eye(self.basis.shape[1]), (len(data.widths), 1, 1))
        for j in data.blocks:
            counts = data.counts[j] * (data.dof[j] > 0)
            if np.ptp(counts[data.dof.any(axis=0)]):
                weights = (counts * self.features / counts.sum()).astype(self.basis.dtype)
                grams[j] = self.basis.T * weights @ self.basis
        return grams

    @property
    def features(self) -> int:
        """The number of features that vary."""
        return self.state.data.features

    @property
    def widths(self) -> Sequence[int]:
        """The number of samples in each column set."""
        return self.state.data.widths

    @property
    def precision(self) -> float:
        """The weight of the row set's data in a sample's scores.

        It is under 1, since the loadings have errors too: their variance is 1 / samples each.
        """
        data = self.state.data
        return float(data.weight / (1 + data.weight * data.features / max(data.samples.sum(), 1)))

    @property
    def weight(self) -> float:
        """The row set's weight in the likelihood."""
        return self.state.data.weight


def strongest_first(signals: Sequence[Signal]) -> list[int]:
    """Return the row sets in an order that the data determines, whatever order they came in."""
    squares = [signal.weight * np.vdot(signal.scores, signal.scores) for signal in signals]
    return sorted(range(len(signals)), key=lambda i: -squares[i])


def noise_limit(samples: float, directions: int) -> float:
    """Return the sum of squares that a direction must pass, among so many of unit noise."""
    return float(LEFTOVER_RATIO * (samples**0.5 + directions**0.5) ** 2)


def common_levels(levels: Floats, precisions: Floats) -> Floats:
    """Return the blocks' noise levels, without the interaction that sampling error explains.

    Dividing a shared module by levels that are no product of row and column levels raises its
    rank, and for a strong module even an error of 1% would show as a false component.
    `precisions` are those of the log levels, and are zero for a block that has no level.
    """
    known, logs = precisions > 0, np.log(levels)
    by_row, by_column = precisions.sum(axis=1), precisions.sum(axis=0)
    system = np.block([[np.diag(by_row), precisions], [precisions.T, np.diag(by_column)]])
    sums = np.concatenate([np.sum(precisions * logs, axis=axis) for axis in (1, 0)])
    effects = np.linalg.lstsq(system, sums)[0]
    product = effects[: len(levels), None] + effects[len(levels) :]
    gaps = known * (logs - product)
    free = max(known.sum() - np.count_nonzero(by_row) - np.count_nonzero(by_column) + 1, 1)
    chance = free + INTERACTION_ERRORS * np.sqrt(2 * free)
    kept = 1 - chance / max(np.sum(precisions * gaps**2), chance)
    return np.asarray(np.exp(known.any(axis=1, keepdims=True) * (product + kept * gaps)))


def signals_of(states: Sequence[State], levels: Floats) -> list[Signal]:
    """Return the signals of fitted row sets, given the latest estimates of their blocks' noise."""
    precisions = [
        2 * state.data.dof.sum(axis=1) * (state.data.family != "binary") for state in states
    ]
    return list(map(Signal.of, states, common_levels(levels, np.array(precisions))))
