"""Whole columns and rows: kernel ridge regression on what the other sets say about them.

A line is a sample seen through other row sets, or a feature seen through other column sets.
Matrices hold one line in each column.
"""

from collections.abc import Sequence

import numpy as np

from linkedmf.linalg.arrays import Floats

# A radial kernel is a square matrix on the training lines, so it takes at most so many.
MOST_LINES = 1200
# New lines meet the training lines so many at a time.
LINES_AT_ONCE = 4096


def linear(source: Floats, target: Floats, new: Floats, ridges: Sequence[float]) -> list[Floats]:
    """Predict the target of `new` lines. A ridge is relative to a line's mean squared length."""
    scale = float(np.sum(source**2)) / max(source.shape[1], 1) or 1.0
    primal = source.shape[0] < source.shape[1]
    gram = source @ source.T if primal else source.T @ source
    before, after = (target @ source.T, new) if primal else (target, source.T @ new)
    return [_through(before, gram, ridge * scale, after) for ridge in ridges]


def radial(source: Floats, target: Floats, new: Floats, sharpness: float, ridge: float) -> Floats:
    """Predict with a Gaussian kernel on the lines' directions, which finds clusters of them."""
    if source.shape[1] > MOST_LINES:  # spread over the lengths, so that order does not matter
        order = np.argsort(np.sum(source**2, axis=0))
        kept = order[np.linspace(0, len(order) - 1, MOST_LINES).astype(int)]
        source, target = source[:, kept], target[:, kept]
    unit, root = _directions(source)
    inner = np.exp(sharpness * (unit.T @ unit - 1))
    margins, middle = inner.mean(axis=0), inner.mean()

    def kernel(similar: Floats, other_root: Floats) -> Floats:
        centered = similar - similar.mean(axis=0) - margins[:, None] + middle
        return np.asarray(centered * root[:, None] * other_root)

    gram = kernel(inner, root)
    starts = range(0, new.shape[1], LINES_AT_ONCE)
    pieces = (_directions(new[:, at : at + LINES_AT_ONCE]) for at in starts)
    kernels = (kernel(np.exp(sharpness * (unit.T @ lines - 1)), roots) for lines, roots in pieces)
    ridge = ridge * float(np.trace(gram)) / len(gram) or 1.0
    return np.hstack([_through(target, gram, ridge, piece) for piece in kernels])


def _directions(lines: Floats) -> tuple[Floats, Floats]:
    """Return unit lines, and the roots of their lengths, by which a prediction grows."""
    lengths = np.linalg.norm(lines, axis=0)
    return lines / np.where(lengths > 0, lengths, 1), np.sqrt(lengths)


def _through(before: Floats, gram: Floats, ridge: float, after: Floats) -> Floats:
    """Return before @ (gram + ridge)⁻¹ @ after, solving for the thinner of the two."""
    system = gram + abs(ridge) * np.eye(len(gram), dtype=gram.dtype)
    if len(before) < after.shape[1]:
        return np.asarray(np.linalg.solve(system, before.T).T @ after)
    return np.asarray(before @ np.linalg.solve(system, after))
