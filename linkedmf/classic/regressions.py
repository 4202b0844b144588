"""Many small weighted regressions at once, for the methods that alternate them."""

from collections.abc import Sequence

import numpy as np

from linkedmf.classic.entry import of_full_rank
from linkedmf.core.grid.presence import Support
from linkedmf.linalg.arrays import Floats, Ints, spans
from linkedmf.linalg.factors import Factors


def grams(weights: Floats, design: Floats) -> Floats:
    """Return Σⱼ weights[i, j] · design[:, j] design[:, j]ᵀ for each row i of the weights."""
    outer = (design[:, None] * design).reshape(-1, design.shape[1])
    return np.asarray(weights @ outer.T).reshape(len(weights), len(design), len(design))


def solved(systems: Floats, pulls: Floats) -> Floats:
    """Solve each system for its row of `pulls`."""
    return np.asarray(np.linalg.solve(systems, pulls[..., None])[..., 0])


def places(ranks: Sequence[int]) -> list[Ints]:
    """Return each block's components, from the joint rank and then the individual ones."""
    joint, *own = (np.arange(at.start, at.stop) for at in spans(ranks))
    return [np.concatenate([joint, at]) for at in own]


def joint_and_individual(
    loadings: Sequence[Floats], scores: Floats, ranks: Sequence[int], *, tidy: bool
) -> dict[Support, Factors]:
    """Return the modules, from each block's (features, its components) and all the scores."""
    rows = spans(map(len, loadings))
    whole = np.zeros((len(scores), rows[-1].stop))
    for at, span, own in zip(places(ranks), rows, loadings, strict=True):
        whole[at, span] = own.T
    sets = [tuple(range(len(rows))), *zip(range(len(rows)))]
    modules = {
        Support(own, (0,)): (whole[at], scores[at])
        for own, at, rank in zip(sets, spans(ranks), ranks, strict=True)
        if rank
    }
    return of_full_rank(modules) if tidy else modules
