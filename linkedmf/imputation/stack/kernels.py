"""Kernel ridge regression, for whole missing columns and rows.

A "line" is one case of the regression: a sample, predicted from its other row sets, or a feature,
predicted from its other column sets. Each matrix has a column for each line. `source` and `target`
are the inputs and outputs of the training lines, and `new` holds the inputs of those to predict.
"""

from collections.abc import Sequence

import numpy as np

from linkedmf.linalg.arrays import Floats

# A radial kernel is a square matrix on the training lines, so it uses at most this many.
MOST_LINES = 1200
# The kernel between training lines and new ones is formed for this many new lines at a time.
LINES_AT_ONCE = 4096


def linear(source: Floats, target: Floats, new: Floats, ridges: Sequence[float]) -> list[Floats]:
    """Predict the target of `new` lines. A ridge is relative to a line's mean squared length."""
    scale = float(np.sum(source**2)) / max(source.shape[1], 1) or 1.0
    primal = source.shape[0] < source.shape[1]
    gram = source @ source.T if primal else source.T @ source
    before, after = (target @ source.T, new) if primal else (target, source.T @ new)
    return [_solved_between(before, gram, ridge * scale, after) for ridge in ridges]


def radial(source: Floats, target: Floats, new: Floats, gamma: float, ridge: float) -> Floats:
    """Predict with the centred kernel exp(gamma · (cosine − 1)), which can follow clusters."""
    if source.shape[1] > MOST_LINES:  # evenly spaced by length, so that order does not matter
        order = np.argsort(np.sum(source**2, axis=0))
        kept = order[np.linspace(0, len(order) - 1, MOST_LINES).astype(int)]
        source, target = source[:, kept], target[:, kept]
    unit, root = _directions(source)
    inner = np.exp(gamma * (unit.T @ unit - 1))
    margins, middle = inner.mean(axis=0), inner.mean()

    def kernel(similar: Floats, other_root: Floats) -> Floats:
        centered = similar - similar.mean(axis=0) - margins[:, None] + middle
        return np.asarray(centered * root[:, None] * other_root)

    gram = kernel(inner, root)
    starts = range(0, new.shape[1], LINES_AT_ONCE)
    pieces = (_directions(new[:, at : at + LINES_AT_ONCE]) for at in starts)
    kernels = (kernel(np.exp(gamma * (unit.T @ lines - 1)), roots) for lines, roots in pieces)
    ridge = ridge * float(np.trace(gram)) / len(gram) or 1.0
    return np.hstack([_solved_between(target, gram, ridge, piece) for piece in kernels])


def _directions(lines: Floats) -> tuple[Floats, Floats]:
    """Return unit lines, and the square roots of their lengths, which scale the kernel."""
    lengths = np.linalg.norm(lines, axis=0)
    return lines / np.where(lengths > 0, lengths, 1), np.sqrt(lengths)


def _solved_between(before: Floats, gram: Floats, ridge: float, after: Floats) -> Floats:
    """Return before @ (gram + ridge)⁻¹ @ after, solving for the thinner of the two."""
    system = gram + abs(ridge) * np.eye(len(gram), dtype=gram.dtype)
    if len(before) < after.shape[1]:
        return np.asarray(np.linalg.solve(system, before.T).T @ after)
    return np.asarray(before @ np.linalg.solve(system, after))
