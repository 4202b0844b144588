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
    m = data.features
    if signal.weight < 1 or not data.blocks:  # a large row set has found anything so strong
        return signal
    candidates = [units for other in others if (units := _new_directions(signal, other)).size]
    if not candidates:
        return signal
    stacked = np.hstack(candidates)
    found = signal.state.row_pass([stacked[place] for place in spans(data.widths)])
    products, basis = np.sum([*found.products.values()], axis=0), signal.basis.astype(float)
    for place in spans(units.shape[1] for units in candidates):
        loadings = products[:, place] - basis @ (basis.T @ products[:, place])
        squares, axes = gram_axes(loadings.T @ loadings / signal.share)
        loud = squares > max(2 * m, (m**0.5 + (len(axes) - 1) ** 0.5 + MARGIN) ** 2)
        basis = np.hstack([basis, loadings @ axes[:, loud] / np.sqrt(squares[loud] * signal.share)])
    if not (added := basis[:, signal.basis.shape[1] :].astype(data.dtype)).size:
        return signal
    # Each column set's scores are shrunk by the share of their variance that may be noise.
    measured, places = signal.residual_scores(added), spans(data.widths)
    noise = np.array([[signal.shares[place].sum()] for place in places])
    totals = np.array([np.sum(measured[place] ** 2, axis=0) for place in places])
    kept = np.clip(1 - (noise + MARGIN * np.sqrt(2 * noise)) / totals.clip(1e-9), 0, 1) * (
        noise > 0
    )
    clear = kept.max(axis=0) > LEAST_SQUARE
    added, kept = added[:, clear], np.repeat(kept[:, clear], data.widths, axis=0)
    scores = measured[:, clear] * kept / (1 - (1 - signal.shares[:, None]) * kept)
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
