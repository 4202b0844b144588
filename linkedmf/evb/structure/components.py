"""All components in one table, and the basis in which they show their column sets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linkedmf.evb.rotation import sparsest
from linkedmf.evb.structure.sharing import LEAST_OVERLAP, Part
from linkedmf.evb.structure.signals import Signal
from linkedmf.evb.variational.posterior import diagonals
from linkedmf.linalg.arrays import Bools, Floats, spans

ROTATION_STEPS, ROTATION_TOL = 100, 1e-5


@dataclass(frozen=True)
class Components:
    """In row set i, the signal is signals[i].basis @ loadings[i] @ scoresᵀ.

    `row_sets` is row sets × components, and is true where a component has loadings.
    """

    signals: Sequence[Signal]
    scores: Floats
    loadings: Sequence[Floats]
    row_sets: Bools

    @cached_property
    def seen(self) -> Bools:
        """Samples × components: whether a sample has any of a component's row sets."""
        return np.array([signal.seen for signal in self.signals]).T @ self.row_sets

    @cached_property
    def strengths(self) -> Floats:
        """Row sets × components: what a score of 1 adds to a sample's squares, in noise units."""
        pairs = zip(self.signals, self.loadings, strict=True)
        return np.array([signal.share * np.sum(a**2, axis=0) for signal, a in pairs])

    def in_basis(self, mix: Floats) -> "Components":
        """Return the same signal, with scores that are mixed by an invertible matrix."""
        inverse, pairs = np.linalg.inv(mix), zip(self.loadings, self.row_sets, strict=True)
        loadings = [loading @ inverse * covered for loading, covered in pairs]
        return replace(self, scores=self.scores @ mix.T * self.seen, loadings=loadings)


def rotated_components(parts: Sequence[Part], signals: Sequence[Signal]) -> Components:
    """Return the parts' components, in the basis in which they are near zero in most column sets.

    Components on the same row sets mix freely. One may also take on the scores of a component on
    more row sets, which undoes what their chance correlation moved into that one.
    """
    ranks = [part.scores.shape[1] for part in parts]
    covered = [[i in part.loadings for part in parts] for i in range(len(signals))]
    loadings = [np.zeros((signal.basis.shape[1], sum(ranks))) for signal in signals]
    for part, place in zip(parts, spans(ranks), strict=True):
        for i, loading in part.loadings.items():
            loadings[i][:, place] = loading
    scores = np.hstack([part.scores for part in parts])
    found = Components(signals, scores, loadings, np.repeat(covered, ranks, axis=1))
    found = found.in_basis(np.diag(np.sqrt(found.seen.sum(axis=0) / np.vecdot(scores.T, scores.T))))

    # Where sharing is only partial, a shared component and a specific one rightly have like
    # loadings. The rotation must not see that, or it would make both specific.
    kinds = np.repeat([0 if part.exact else k for k, part in enumerate(parts, 1)], ranks)
    features = np.array([signal.weight * signal.features for signal in signals])
    samples = np.array(signals[0].widths, float)
    mix, moments = np.eye(sum(ranks)), _moments(found, kinds[:, None] == kinds)
    # With little weight on the loadings at first, the scores' zeros are found from further away.
    first = min(samples.sum() / features.sum(), 1)
    for weight in (first, first, 1):
        inverse = np.linalg.inv(mix)
        by_row_set, by_column_set = inverse.T @ moments[0] @ inverse, mix @ moments[1] @ mix.T
        # A component's loadings are open in a row set that lacks all the samples that carry it.
        blind = _blind(found, mix)
        by_row_set += np.eye(len(mix)) * (blind * diagonals(by_row_set).max(axis=0))[:, None]
        allowed = found.row_sets | blind
        mixable = np.all(found.row_sets[:, :, None] <= allowed[:, None], axis=0)
        # Taking on partly shared scores would undo their shrinkage, and overstate the sharing.
        mixable &= (kinds == 0) | (kinds[:, None] == kinds)
        sizes = weight * features, samples
        mix = (
            sparsest((by_row_set, by_column_set), sizes, mixable, ROTATION_STEPS, ROTATION_TOL)
            @ mix
        )
    return found.in_basis(mix)


def _blind(found: Components, mix: Floats) -> Bools:
    """Mark, by row set, the components that have next to no variance in its samples."""
    squares, seen = (found.scores @ mix.T) ** 2, np.array([signal.seen for signal in found.signals])
    return np.asarray(
        seen @ squares < LEAST_OVERLAP * np.outer(seen.mean(axis=1), squares.sum(axis=0))
    )


def _moments(found: Components, compared: Bools) -> tuple[Floats, Floats]:
    """Return each row set's second moments of the loadings, and each column set's of the scores."""
    by_row_set = []
    for signal, loading in zip(found.signals, found.loadings, strict=True):
        errors = np.eye(len(compared)) * max(signal.features, 1) / max(signal.shares.sum(), 1)
        by_row_set.append(signal.weight * (loading.T @ loading * compared + errors))
    by_column_set, precisions = [], 1 + found.strengths.sum(axis=0)
    center = found.signals[0].state.data.options.center
    for place in spans(found.signals[0].widths):
        scores, known = found.scores[place], found.seen[place]
        # Only a sample that has all its row sets shows whether a mix of their scores is zero.
        full = np.asarray(known[:, known.any(axis=0)].all(axis=1))
        if len(full) > np.count_nonzero(full) > len(full) / 2:
            scores, known = scores[full], known[full]
            scores = scores - (center is True) * scores.mean(axis=0)
        seen = known.sum(axis=0)
        moments = scores.T @ scores + np.diag(seen / precisions + len(scores) - seen)
        by_column_set.append(moments * len(full) / len(scores))
    return np.array(by_row_set), np.array(by_column_set)
