"""Components that a small row set has, but could not have found by itself."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from linkedmf.evb.structure.correlation import LEAST_SQUARE
from linkedmf.evb.structure.signals import Signal
from linkedmf.linalg.arrays import Floats, spans
from linkedmf.linalg.factors import gram_axes

# A largest singular value of noise seldom passes its limit for large matrices by this much.
MARGIN = 3.0


def with_weak_loadings(signal: Signal, others: Sequence[Signal]) -> Signal:
    """Add the loadings that a row set's residual has on other row sets' scores, well beyond chance.

    Those scores owe nothing to this row set, so that is a plain regression, with a far lower
    threshold than a search. A loading must also have more signal than noise.
    """
    data = signal.state.data
    m, n = data.features, int(data.samples.sum())
    if signal.weight < 1 or not data.blocks:  # a large row set has found anything so strong
        return signal
    candidates = [units for other in others if (units := _new_directions(signal, other)).size]
    if not candidates:
        return signal
    stacked = np.hstack(candidates)
    found = signal.state.row_pass([stacked[place] for place in spans(data.widths)])
    products, basis, kept = (
        np.sum([*found.products.values()], axis=0),
        signal.basis.astype(float),
        [],
    )
    for place in spans(units.shape[1] for units in candidates):
        loadings = products[:, place] - basis @ (basis.T @ products[:, place])
        squares, axes = gram_axes(loadings.T @ loadings / signal.share)
        chance = (m**0.5 + (len(axes) - 1) ** 0.5 + MARGIN) ** 2
        loud = squares > max(chance, 2 * m, 2 * LEAST_SQUARE * n)
        basis = np.hstack([basis, loadings @ axes[:, loud] / np.sqrt(squares[loud] * signal.share)])
        kept += list((squares[loud] - m) / (squares[loud] - m + n))
    if not kept:
        return signal
    added = basis[:, -len(kept) :].astype(data.dtype)
    shrinkage = np.array(kept) / (1 - np.outer(1 - signal.shares, kept))
    scores = signal.residual_scores(added) * shrinkage
    return replace(
        signal,
        basis=np.hstack([signal.basis, added]),
        scores=np.hstack([signal.scores, scores]),
        fitted=np.hstack([signal.fitted, 0 * scores]),
    )


def _new_directions(signal: Signal, other: Signal) -> Floats:
    """Return the other row set's scores less their regression on this one's, made orthonormal.

    The residual holds nothing along the row set's own scores.
    """
    common = (signal.seen & other.seen)[:, None]
    scores, known = other.scores * common, signal.scores * common
    scores -= known @ np.linalg.lstsq(known, scores)[0]
    squares, axes = gram_axes(scores.T @ scores)
    return np.asarray(scores @ (axes / np.sqrt(squares))[:, squares > 1])
