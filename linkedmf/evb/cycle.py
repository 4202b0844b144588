"""One cycle: replace each module by the shrunk SVD of the residual plus itself."""

from collections.abc import Sequence

import numpy as np

from linkedmf.evb.candidates import Candidates, Rules
from linkedmf.evb.components import Components
from linkedmf.linalg.arrays import Array, Ints, namespace, spans, take_rows
from linkedmf.linalg.blocks.strips import Strip

# Noise alone gives a direction about M + N. Under this share of that, it holds rounding error.
EMPTY = 1e-4


def cycle(
    strips: Sequence[Strip],
    candidates: Candidates,
    current: Components,
    rules: Rules,
) -> Components:
    """Update every module in turn by one step of subspace iteration.

    With the residual E = Y(I + Σ)⁻¹ and U = EVᵀ, module k is Uₖ diag(wₖ) Vₖ. It becomes the shrunk
    SVD of the residual plus itself, within the span of Uₖ, which needs only UᵀU and UᵀE.
    Each module's new directions are orthonormal, the strongest first.
    """
    xp = namespace(current.directions)
    overlap, residual = _residual_products(strips, candidates, current)
    old = current.directions * current.weights[:, None]
    kept = old
    if rules.relief is not None:  # shrinkage takes Uₖ Vₖ / |Vₖ|² from a module; give some back
        lengths = xp.where(
            current.weights > 0, xp.vecdot(current.directions, current.directions), np.inf
        )
        kept = old + current.directions / lengths[:, None] * take_rows(rules.relief, current.owner)
    change = xp.zeros_like(old)
    floors = (EMPTY * candidates.sizes.sum(axis=0)).tolist()
    rights, squares, shares = [], [], []
    for k, own in enumerate(spans(np.bincount(current.owner))):
        done = slice(0, own.start)
        target = residual[own, :] - overlap[own, done] @ change[done, :]
        target *= candidates.short_mask[k, :]
        target += overlap[own, own] @ kept[own, :]

        norms, basis = xp.linalg.eigh(overlap[own, own])
        basis /= xp.sqrt(xp.maximum(norms, floors[k]))  # so that Uₖ @ basis is orthonormal
        target = basis.T @ target
        square, rotation = xp.linalg.eigh(target @ target.T)
        square, rotation = square[::-1], rotation[:, ::-1]
        right = rotation.T @ target  # the right singular vectors, times their singular values

        share = rules.shrinkage[k](square)
        change[own, :] = (basis @ (rotation * share)) @ right - old[own, :]
        rights.append(right)
        squares.append(square)
        shares.append(share)
    share, length = xp.concat(shares), xp.sqrt(xp.maximum(xp.concat(squares), EMPTY))
    return Components(xp.concat(rights) / length[:, None], share / (1 - share), current.owner)


def _residual_products(
    strips: Sequence[Strip], candidates: Candidates, current: Components
) -> tuple[Array, Array]:
    """Return UᵀU and UᵀE, summed over the strips."""
    xp = namespace(current.directions)
    overlap = xp.zeros((len(current.owner),) * 2, dtype=xp.float64)
    residual = xp.zeros_like(current.directions)
    for strip, covered in zip(strips, candidates.covers[candidates.long].T, strict=True):
        inside = covered[current.owner]
        if not inside.any():
            continue
        local = current.select(inside)
        seen, filters = local.filters(strip)
        products = strip.times_gram(filters)
        crossed = products @ filters.T
        products -= (crossed * local.weights) @ seen
        source = np.where(inside, np.cumsum(inside), 0)
        residual += _spread(products, source)
        overlap += _spread(_spread(crossed, source).T, source)
    return overlap, residual


def _spread(rows: Array, source: Ints) -> Array:
    """Scatter rows among zeros. The array API has no scatter, so this gathers; 0 reads a zero."""
    xp = namespace(rows)
    return take_rows(xp.concat([xp.zeros_like(rows[:1, :]), rows]), source)
