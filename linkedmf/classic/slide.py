"""SLIDE: structural learning and integrative decomposition."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from linkedmf.classic.one_way import Refit, Scores, one_way
from linkedmf.classic.spectra import compressed, evb_rank, noise_level, polar, right_axes, squares
from linkedmf.core.errors import InputError, check_count
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import Center
from linkedmf.evb.shrinkage import noise_edge
from linkedmf.linalg.arrays import Bools, Floats

FOLDS = 3  # on each side
LOWEST_PENALTY, MOST_RANK = 0.8, 2 / 3  # as shares of the noise's edge, and of the full rank
PATH_STEPS, FOLD_STEPS, FINAL_STEPS, REFIT_STEPS = 150, 5, 1000, 3
SETTLED = 1e-6
PATIENCE = 4  # larger structures that may fail to gain, before the rest are skipped


def slide(
    data: Any,
    *,
    penalties: int = 30,
    center: Center = True,
    family: Any = "auto",
    variable: Any = None,
    seed: int = 0,
) -> Decomposition:
    """Find orthogonal components, each on any subset of the blocks.

    A group lasso proposes which blocks each component is on. Bi-cross-validation picks one such
    structure, which is then fitted with no penalty.

    Parameters
    ----------
    data, center, family, variable, seed
        As in `ev_bidifac`. The blocks share their samples, or their features.
    penalties
        The length of the path, which runs from just under the noise to the largest singular value.

    References
    ----------
    Gaynanova, I. and Li, G. (2019). Biometrics, 75(4), 1121-1132.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> study = lmf.simulate([200, 150, 100], 80, modules=[([0, 2], "all")])
    >>> lmf.slide(study.data).modules
    [Module of rank 2 on row sets 0, 2 and column sets 'all']
    """
    check_count("penalties", penalties, 2)

    def method(blocks: Sequence[Floats], rng: np.random.Generator) -> tuple[Scores, Refit]:
        if min(min(own.shape) for own in blocks) < FOLDS:
            raise InputError(
                f"SLIDE needs {FOLDS} features and samples in each block. Use lmf.ev_bidifac."
            )
        roots, folds = list(map(compressed, blocks)), list(_folds(blocks, rng))
        best = np.zeros((len(blocks), 0), bool), blocks[0][:0]
        least, failures = sum(fold.error(*best) for fold in folds), 0
        for proposed in reversed(list(_path(blocks, roots, penalties))):
            if (error := sum(fold.error(*proposed) for fold in folds)) < least:
                best, least, failures = proposed, error, 0
            elif (failures := failures + 1) >= PATIENCE and best[0].size:
                break
        return _grouped(best[0], _fit(roots, *best, FINAL_STEPS)), _refit

    return one_way(
        data,
        "SLIDE",
        method,
        {"penalties": penalties, "center": center, "seed": seed},
        family,
        variable,
    )


def _path(
    blocks: Sequence[Floats], roots: Sequence[Floats], count: int
) -> Iterator[tuple[Bools, Floats]]:
    """Yield each distinct structure, as blocks × components, with its scores. Penalties rise."""
    spectra = [squares(own) for own in roots]
    edges = [
        noise_level(own, b.shape) ** 0.5 * noise_edge(*b.shape)
        for own, b in zip(spectra, blocks, strict=True)
    ]
    highest = max(own.max(initial=0) for own in spectra) ** 0.5
    if not highest:
        return
    # No more components than the blocks could need: those of each, and a few.
    width = sum(evb_rank(own, b.shape) + 2 for own, b in zip(spectra, blocks, strict=True))
    axes, before = right_axes(np.vstack(roots))[1], None
    axes = axes[: min(width, int(MOST_RANK * len(axes)))]
    limits = [MOST_RANK * min(b.shape) for b in blocks]
    lowest = np.clip(LOWEST_PENALTY * min(edges), 1e-3 * highest, highest / 2)
    for penalty in np.geomspace(lowest, highest, count):
        gain = 0.0
        for _ in range(PATH_STEPS):
            loadings = [axes @ own.T for own in roots]
            lengths = np.array([np.linalg.norm(own, axis=1) for own in loadings])
            excess = np.maximum(lengths - penalty, 0)
            if not (kept := excess.any(axis=0)).any():
                return
            shares = excess / np.maximum(lengths, penalty)
            pulls = [
                (own * share[:, None])[kept] @ root
                for own, share, root in zip(loadings, shares, roots, strict=True)
            ]
            axes = polar(np.sum(pulls, axis=0))
            gain, last = np.sum(excess**2) / 2, gain
            if gain - last < SETTLED:
                break
        structure = excess[:, kept] > 0
        if (structure.sum(axis=1) <= limits).all() and (
            key := sorted(structure.T.tolist())
        ) != before:
            yield structure, axes
            before = key


def _fit(roots: Sequence[Floats], structure: Bools, axes: Floats, steps: int) -> Floats:
    """Improve orthonormal scores, for loadings that are zero outside a structure."""
    gain = 0.0
    for _ in range(steps if len(axes) else 0):
        pulls = np.zeros_like(axes)
        for inside, root in zip(structure, roots, strict=True):
            pulls[inside] += (axes[inside] @ root.T) @ root
        gain, last, axes = float(np.vdot(pulls, axes)), gain, polar(pulls)
        if gain - last < SETTLED / 100:
            break
    return axes


def _grouped(structure: Bools, axes: Floats) -> Scores:
    sets = [tuple(np.flatnonzero(own).tolist()) for own in structure.T]
    return {key: axes[[own == key for own in sets]] for key in dict.fromkeys(sets)}


def _refit(blocks: Sequence[Floats], scores: Scores) -> Scores:
    structure = np.array(
        [[at in sets for sets, own in scores.items() for _ in own] for at in range(len(blocks))],
        bool,
    )
    return _grouped(
        structure,
        _fit(blocks, structure, np.vstack([blocks[0][:0], *scores.values()]), REFIT_STEPS),
    )


class _Fold:
    """Each block in quarters. The held one is predicted from a fit of the opposite one."""

    def __init__(self, kept: Sequence[Floats], held: Sequence[Floats], columns: Bools) -> None:
        self._columns, self._parts = columns, []
        for rows in (kept, held):
            centered = [own - own[:, columns].mean(axis=1, keepdims=True) for own in rows]
            self._parts.append(
                [
                    [np.ascontiguousarray(own[:, at]) for own in centered]
                    for at in (columns, ~columns)
                ]
            )

    def error(self, structure: Bools, axes: Floats) -> float:
        """Add up the held quarters' squared errors, each as a share of its squares."""
        (known, beside), (below, held) = self._parts
        if not len(axes):
            return float(sum(own.any() for own in held))
        axes = _fit(known, structure, polar(axes[:, self._columns]), FOLD_STEPS)
        loadings = np.hstack(
            [inside[:, None] * (axes @ own.T) for inside, own in zip(structure, known, strict=True)]
        )
        gram = loadings @ loadings.T
        scores = np.linalg.solve(
            gram + 1e-10 * gram.trace() * np.eye(len(gram)), loadings @ np.vstack(beside)
        )
        errors = (
            np.sum((own - (other @ axes[inside].T) @ scores[inside]) ** 2)
            for own, other, inside in zip(held, below, structure, strict=True)
        )
        return float(
            sum(error / (np.sum(own**2) or 1) for error, own in zip(errors, held, strict=True))
        )


def _folds(blocks: Sequence[Floats], rng: np.random.Generator) -> Iterator[_Fold]:
    columns = rng.permutation(blocks[0].shape[1]) % FOLDS
    rows = [rng.permutation(len(own)) % FOLDS for own in blocks]
    parts = [
        [
            [compressed(own[(at == fold) == held]) for own, at in zip(blocks, rows, strict=True)]
            for held in (False, True)
        ]
        for fold in range(FOLDS)
    ]
    for (kept, held), fold in product(parts, range(FOLDS)):
        yield _Fold(kept, held, columns != fold)
