"""Each sample's scores, by the same ridge regression that `transform` gives a new sample."""

from collections.abc import Mapping, Sequence

import numpy as np

from linkedmf.core.grid.presence import COLS, Presence, Support
from linkedmf.core.result.projection import Penalty, sample_weights
from linkedmf.evb.structure.signals import Signal
from linkedmf.linalg.arrays import Floats, Ints, spans

# Samples whose shares of each row set round up to the same multiple of this share one system.
SHARE_STEP = 0.05


def penalty(loadings: Sequence[Floats], signals: Sequence[Signal], samples: int) -> Penalty:
    """Return a module's ridge: 1, less what makes weak components shrink as they do under EVB."""
    pairs = [(a, signal) for a, signal in zip(loadings, signals, strict=True) if a.any()]
    features = sum(signal.weight * signal.features for _, signal in pairs)
    squares = samples * np.sum([s.weight * s.share * np.sum(a**2, axis=0) for a, s in pairs], 0)
    return Penalty(np.sqrt(squares / (squares + 2 * (features + samples))))


def scores_of(
    loadings: Mapping[Support, Sequence[Floats]],
    penalties: Mapping[Support, Penalty],
    signals: Sequence[Signal],
    presence: Presence,
) -> dict[Support, Floats]:
    """Return each module's (rank, samples) scores, from its loadings in each row set's basis."""
    group, shares = _alike(signals)
    shares *= [sample_weights(s.precision, a) for s, a in zip(signals, shares, strict=True)]
    ridge = np.concatenate([penalties[support].ridge for support in loadings])
    places, grams = spans(signals[0].widths), []
    scores = np.zeros((len(group), len(ridge)))
    for i, signal in enumerate(signals):
        left, overlaps = np.hstack([module[i] for module in loadings.values()]), signal.overlaps()
        # The data's coordinates in the basis are the fitted scores' plus the residual's.
        measured = np.vstack(
            [signal.fitted[at] @ a for at, a in zip(places, overlaps, strict=True)]
        )
        measured += signal.residual_scores(signal.basis) / signal.shares.clip(1e-9)[:, None]
        scores += shares[i, group, None] * measured @ left
        grams.append(left.T @ overlaps @ left)

    ranks = [len(penalties[support].ridge) for support in loadings]
    cohort = np.repeat(np.arange(len(places)), signals[0].widths)
    members = np.split(np.argsort(group), np.cumsum(np.bincount(group))[:-1])
    for samples, share in zip(members, shares.T, strict=True):
        active = np.repeat([presence.mask(s, COLS)[samples[0]] for s in loadings], ranks)
        gram = np.tensordot(share, [each[cohort[samples[0]]] for each in grams], 1)
        system = (gram + np.diag(ridge))[np.ix_(active, active)]
        solved = np.linalg.solve(system, scores[np.ix_(samples, active)].T)
        scores[samples] = 0
        scores[np.ix_(samples, active)] = solved.T
    return dict(zip(loadings, (scores[:, place].T for place in spans(ranks)), strict=True))


def _alike(signals: Sequence[Signal]) -> tuple[Ints, Floats]:
    """Number the samples by column set and holes. Also returns row sets × groups: their shares."""
    widths = signals[0].widths
    group = np.repeat(np.arange(len(widths)), widths)
    for signal in signals:
        steps = np.ceil(signal.shares / SHARE_STEP).astype(int)
        group = np.unique(group * (steps.max() + 1) + steps, return_inverse=True)[1]
    return group, np.array([np.bincount(group, s.shares) for s in signals]) / np.bincount(group)
