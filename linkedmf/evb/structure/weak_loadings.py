"""Loadings that a small row set has on components which it could not have found by itself."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from linkedmf.evb.structure.sharing import MayShare, Part
from linkedmf.evb.structure.signals import Signal
from linkedmf.linalg.arrays import spans

# A largest singular value of noise seldom passes its limit for large matrices by this much.
MARGIN = 3.0
# Scores that keep under this share of their variance in a row set's samples say nothing about it.
LEAST_VISIBLE = 0.05


def with_weak_loadings(
    parts: Sequence[Part], i: int, signal: Signal, may_share: MayShare
) -> tuple[list[Part], Signal]:
    """Give row set i the components whose scores its residual follows well beyond chance.

    Those scores owe nothing to the row set, so that is a plain regression. A loading must also have
    more signal than noise. Returns all parts, and the signal with a basis that holds the new loadings.
    """
    data = signal.state.data
    tried = [
        k
        for k, part in enumerate(parts)
        if i not in part.loadings and may_share((*part.loadings, i))
    ]
    if not tried or not data.blocks or signal.weight < 1:  # a large row set finds any such alone
        return list(parts), signal
    # The residual holds nothing along the row set's own scores.
    units, whitenings = [], []
    for k in tried:
        scores = parts[k].scores * signal.seen[:, None]
        scores -= signal.scores @ np.linalg.lstsq(signal.scores, scores)[0]
        gram = (
            scores.T @ scores
            + LEAST_VISIBLE * signal.seen.mean() * parts[k].scores.T @ parts[k].scores
        )
        squares, axes = np.linalg.eigh(gram)
        whitenings.append(axes / np.sqrt(squares))
        units.append(scores @ whitenings[-1])
    stacked = np.hstack(units)
    found = signal.state.row_pass([stacked[place] for place in spans(data.widths)])
    products = sum(found.products.values())
    result, basis = list(parts), [signal.basis]
    for k, whitening, place in zip(
        tried, whitenings, spans(u.shape[1] for u in units), strict=True
    ):
        squares, axes = np.linalg.eigh(products[:, place].T @ products[:, place] / signal.share)
        m, count = data.features, len(squares)
        loud = squares > max(2 * m, (m**0.5 + (count - 1) ** 0.5 + MARGIN) ** 2)
        if loud.any():
            part = parts[k].in_basis(whitening @ axes)
            lengths = np.sqrt(squares[loud] * signal.share)
            basis.append(products[:, place] @ (axes[:, loud] / lengths))
            loadings = np.diag(lengths * (1 - m / squares[loud]) / signal.share)
            loadings = np.pad(loadings, ((sum(b.shape[1] for b in basis[:-1]), 0), (0, 0)))
            shared = part.only(loud)
            result[k] = part.only(~loud)
            exact = part.exact or len(part.loadings) == 1
            result.append(Part(shared.scores, shared.loadings | {i: loadings}, exact))
    wider = np.hstack(basis, dtype=signal.basis.dtype)
    scores = np.pad(signal.scores, ((0, 0), (0, wider.shape[1] - signal.basis.shape[1])))
    return [part for part in result if part.scores.size], replace(
        signal, basis=wider, scores=scores
    )
