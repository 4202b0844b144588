"""SLIDE: structural learning and integrative decomposition.

A structure is a (components, blocks) pattern that is true where a component has loadings.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from linkedmf.classic.common import spectra
from linkedmf.classic.common.one_way import Blocks, Refit, Scores, grouped, solve_one_way, ungrouped
from linkedmf.classic.common.problem import Problem
from linkedmf.core.errors import InputError, check_count
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import Center
from linkedmf.evb.shrinkage import noise_edge
from linkedmf.linalg.arrays import Bools, Floats

FOLDS = 3  # of the features, and of the samples
LOWEST_PENALTY = 0.8  # as a share of the largest singular value that noise alone would give
MOST_RANK = 2 / 3  # as a share of the full rank, which is what a training fold can determine
PATH_STEPS, FOLD_STEPS, FINAL_STEPS, REFIT_STEPS = 150, 5, 1000, 3
PATH_TOLERANCE, TOLERANCE = 1e-6, 1e-8  # the gain in a step, for blocks of norm 1
PATIENCE = 4  # validation stops after this many larger structures that do not lower the error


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

    The blocks share their samples, or their features. A group lasso proposes which blocks each
    component is on. Bi-cross-validation picks one such structure, which is then fitted with no
    penalty.

    Parameters
    ----------
    data : LinkedMatrices, DataFrame, ndarray, AnnData or MuData
        The grid, as (features, samples).
    penalties : int, default 30
        The length of the path, which runs from just under the noise to the largest singular value.
    center : {True, False, "global"}, default True
        True removes each feature's mean in each column set, "global" one mean for each feature,
        and False none.
    family : str or dict, default "auto"
        "gaussian", "counts", "intensity" or "binary", or a dict of those by row set. "auto"
        guesses each from its values.
    variable : int or dict, optional
        Keep only this many of each row set's features, or of the row sets that a dict names: those
        that vary most. By default all are kept.
    seed : int, default 0
        Seeds the folds, and the noise that stands in the holes while the structure is chosen.

    Returns
    -------
    Decomposition
        A module for each subset of the blocks that has a component.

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
    problem = Problem.of("SLIDE", data, family, variable, center, seed)
    solution = solve_one_way(problem, partial(_decompose, penalties))
    return problem.result(solution, penalties=penalties)


def _decompose(penalties: int, blocks: Blocks, rng: np.random.Generator) -> tuple[Scores, Refit]:
    if min(min(block.shape) for block in blocks) < FOLDS:
        raise InputError(
            f"SLIDE needs {FOLDS} features and samples in each block. Use lmf.ev_bidifac."
        )
    roots, folds = list(map(spectra.compressed, blocks)), list(_folds(blocks, rng))
    best = np.zeros((0, len(blocks)), bool), blocks[0][:0]
    least, failures = sum(_error(fold, *best) for fold in folds), 0
    for proposed in reversed(list(_path(blocks, roots, penalties))):
        if (error := sum(_error(fold, *proposed) for fold in folds)) < least:
            best, least, failures = proposed, error, 0
        elif (failures := failures + 1) >= PATIENCE and best[0].size:
            break
    return grouped(best[0], _fit(roots, *best, FINAL_STEPS)), _refit


def _path(blocks: Blocks, roots: Blocks, count: int) -> Iterator[tuple[Bools, Floats]]:
    """Yield each distinct structure of the group lasso, with its scores, as the penalty rises."""
    highest, lowest, width = 0.0, np.inf, 0
    for block, squares in zip(blocks, map(spectra.squared_values, roots), strict=True):
        edge = spectra.noise_level(squares, block.shape) ** 0.5 * noise_edge(*block.shape)
        highest, lowest = max(highest, squares.max(initial=0) ** 0.5), min(lowest, edge)
        width += spectra.evb_rank(squares, block.shape) + 2  # two spare components a block
    if not highest:
        return
    axes, previous = spectra.right_axes(np.vstack(roots))[1], None
    axes = axes[: min(width, int(MOST_RANK * len(axes)))]
    limits = [MOST_RANK * min(block.shape) for block in blocks]
    lowest = np.clip(LOWEST_PENALTY * lowest, 1e-3 * highest, highest / 2)
    for penalty in np.geomspace(lowest, highest, count):
        gain = 0.0
        for _ in range(PATH_STEPS):
            loadings = [axes @ root.T for root in roots]
            lengths = np.array([np.linalg.norm(block, axis=1) for block in loadings])
            excess = np.maximum(lengths - penalty, 0)
            if not (kept := excess.any(axis=0)).any():
                return
            shrunk = map(np.multiply, loadings, (excess / np.maximum(lengths, penalty))[:, :, None])
            products = [block[kept] @ root for block, root in zip(shrunk, roots, strict=True)]
            axes = spectra.polar(np.sum(products, axis=0))
            gain, before = np.sum(excess**2) / 2, gain
            if gain - before < PATH_TOLERANCE:
                break
        structure = excess.T[kept] > 0
        if (structure.sum(axis=0) <= limits).all() and sorted(structure.tolist()) != previous:
            yield structure, axes
            previous = sorted(structure.tolist())


def _fit(blocks: Blocks, structure: Bools, axes: Floats, steps: int) -> Floats:
    """Improve orthonormal scores, for loadings that are zero outside a structure."""
    gain = 0.0
    for _ in range(steps if len(axes) else 0):
        products = np.zeros_like(axes)
        for inside, block in zip(structure.T, blocks, strict=True):
            products[inside] += (axes[inside] @ block.T) @ block
        gain, before, axes = float(np.vdot(products, axes)), gain, spectra.polar(products)
        if gain - before < TOLERANCE:
            break
    return axes


def _refit(blocks: Blocks, scores: Scores) -> Scores:
    structure, axes = ungrouped(scores, len(blocks))
    return grouped(structure, _fit(blocks, structure, axes, REFIT_STEPS))


class _Fold(NamedTuple):
    """The blocks in quarters, by training and held-out features and samples."""

    samples: Bools  # true for the training samples
    training: Blocks
    new_samples: Blocks
    new_features: Blocks
    held_out: Blocks


def _folds(blocks: Blocks, rng: np.random.Generator) -> Iterator[_Fold]:
    sample_folds = rng.permutation(blocks[0].shape[1]) % FOLDS
    by_feature = [(block, rng.permutation(len(block)) % FOLDS) for block in blocks]
    for fold in range(FOLDS):
        kept = [spectra.compressed(block[folds != fold]) for block, folds in by_feature]
        held = [spectra.compressed(block[folds == fold]) for block, folds in by_feature]
        for samples in (sample_folds != other for other in range(FOLDS)):
            yield _Fold(samples, *_split(kept, samples), *_split(held, samples))


def _split(blocks: Blocks, samples: Bools) -> tuple[Blocks, Blocks]:
    """Return the training samples and the others, both less the training samples' means."""
    blocks = [block - block[:, samples].mean(axis=1, keepdims=True) for block in blocks]
    return [b.compress(samples, 1) for b in blocks], [b.compress(~samples, 1) for b in blocks]


def _error(fold: _Fold, structure: Bools, axes: Floats) -> float:
    """Predict the held-out quarters from a fit of the training ones; add their relative errors."""
    if not len(axes):
        return float(sum(block.any() for block in fold.held_out))
    axes = _fit(fold.training, structure, spectra.polar(axes[:, fold.samples]), FOLD_STEPS)
    loadings = np.hstack([structure[:, [i]] * (axes @ b.T) for i, b in enumerate(fold.training)])
    gram = loadings @ loadings.T
    gram += 1e-10 * gram.trace() * np.eye(len(gram))
    scores, error = np.linalg.solve(gram, loadings @ np.vstack(fold.new_samples)), 0.0
    for inside, features, actual in zip(structure.T, fold.new_features, fold.held_out, strict=True):
        predicted = (features @ axes[inside].T) @ scores[inside]
        error += np.sum((actual - predicted) ** 2) / (np.sum(actual**2) or 1)
    return error
