"""GIPCA: generalised integrative principal component analysis."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from linkedmf.classic.entry import check_paired, checked, linked_side, paired_ranks
from linkedmf.classic.exponential import Observed, State, improved
from linkedmf.classic.regressions import joint_and_individual, places
from linkedmf.classic.spectra import leading, outside, right_axes
from linkedmf.core.errors import DataWarning, check_count
from linkedmf.core.grid.linked import LinkedMatrices, as_linked
from linkedmf.core.memory import check_dense
from linkedmf.core.preprocess.logistic import curvatures
from linkedmf.core.preprocess.preparation import Preparation
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.model import Model
from linkedmf.core.result.solution import Convergence, Solution
from linkedmf.linalg.arrays import Floats

TRIAL_CYCLES, MOST_CYCLES, SETTLED = 4, 1000, 1e-5  # the gain in a cycle, for each observation
LEAST_OVERLAP = 0.7  # of a direction with the blocks' spaces, to start as joint


def gipca(
    data: Any,
    *,
    joint_rank: int | None = None,
    individual_ranks: int | Sequence[int] | None = None,
    family: Any = "auto",
    variable: Any = None,
    seed: int = 0,
) -> Decomposition:
    """Fit natural parameters = means + joint + individual, to Gaussian, binary and count blocks.

    Samples may lack whole blocks, and entries may be missing. Counts are Poisson about their size
    factors, with a dispersion that weighs the block, and their scale is log₂ of the rate.

    Parameters
    ----------
    data, family, variable, seed
        As in `ev_bidifac`. The blocks share their samples.
    joint_rank, individual_ranks
        Give both, or leave both to a stepwise search by BIC.

    References
    ----------
    Zhu, H., Li, G. and Lock, E. F. (2020). Biostatistics, 21(2), 302-318.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> study = lmf.simulate([200, 150], 80, rank=1, strength=6, missing_columns=0.1)
    >>> [module.rank for module in lmf.gipca(study.data).modules]
    [1, 1, 1]
    """
    check_count("seed", seed)
    check_paired(joint_rank, individual_ranks)
    linked_side(data := as_linked(data), "GIPCA", horizontal=False)
    preparation = Preparation.of(data, family, variable)
    notes = [note.replace("log2(1 + count / size factor)", "Poisson") for note in preparation.notes]
    for note in preparation.cautions:
        warnings.warn(note, DataWarning, stacklevel=2)
    families = [
        replace(f, offset=0.0, trend=None) if f.name == "counts" else f
        for f in preparation.families
    ]
    preparation = replace(preparation, families=families)
    check_dense((data := preparation.chosen(data)).shape, 64)
    blocks, units = zip(
        *(_observed(data, preparation, i) for i in range(len(families))), strict=True
    )
    limits = [min(own.values.shape) - 1 for own in blocks]
    ranks = paired_ranks(joint_rank, individual_ranks, limits)
    state = _started(blocks, ranks)
    state, convergence = _fitted(
        blocks, state if ranks else _by_bic(blocks, state, limits), MOST_CYCLES
    )
    model, working = _model(blocks, units, state)
    settings = {
        "joint_rank": joint_rank,
        "individual_ranks": individual_ranks,
        "center": True,
        "seed": seed,
    }
    plain = all(own.family == "gaussian" for own in blocks)
    pseudo_data = None if plain else LinkedMatrices.build(data.axes, lambda i, _: working[i])
    return checked(
        Decomposition(
            data,
            Solution(model, convergence, notes),
            method="GIPCA",
            settings=settings,
            preparation=preparation,
            pseudo_data=pseudo_data,
        )
    )


def _observed(
    data: LinkedMatrices, preparation: Preparation, i: int
) -> tuple[Observed, tuple[Floats, float]]:
    """Return a block, with the means and the unit that put it on the model's scale."""
    family = preparation.families[i]
    sizes = preparation.sizes[i]
    given = data.block(i, 0).astype(float)
    zeros = np.zeros(len(given))
    if family.name in ("counts", "binary"):
        seen = ~np.isnan(given) & (sizes > 0)
        block = Observed(
            family.name,
            np.nan_to_num(given),
            seen.astype(float),
            np.log(np.where(sizes > 0, sizes, 1)),
        )
        return block, (zeros, 1 / math.log(2) if family.name == "counts" else 1.0)
    seen = ~np.isnan(given := family.inward(given))
    means = np.nansum(given, axis=1) / np.maximum(seen.sum(axis=1), 1)
    unit = float(np.sqrt(np.nanmean((given - means[:, None]) ** 2))) or 1.0
    return Observed("gaussian", np.nan_to_num(given - means[:, None]) / unit, seen.astype(float)), (
        means,
        unit,
    )


def _residuals(blocks: Sequence[Observed], state: State) -> list[Floats]:
    """Return Pearson's residuals."""
    found = []
    for block, natural, scale in zip(blocks, state.naturals, state.dispersions, strict=True):
        means, variances = block.expected(natural)
        found.append(block.seen * (block.values - means) / np.sqrt(scale * variances))
    return found


def _started(blocks: Sequence[Observed], ranks: Sequence[int] | None) -> State:
    """Start from the spectra of the residuals about the means, which also suggest the ranks."""
    samples, cost = blocks[0].values.shape[1], _cost(blocks)
    naturals = [np.tile(own.start()[:, None], samples) for own in blocks]
    state = improved(
        blocks,
        State([0] * (len(blocks) + 1), np.zeros((0, samples)), naturals, [], [1.0] * len(blocks)),
    )
    residuals, spaces = _residuals(blocks, state), []
    for at, own in enumerate(residuals):
        values, axes = right_axes(own)
        left = np.cumsum(values[::-1] ** 2)[::-1]
        gains = -own.size * np.log1p(-np.minimum(values**2 / left, 1 - 1e-12))[: len(values) // 2]
        count = (
            ranks[0] + ranks[1 + at]
            if ranks
            else np.logical_and.accumulate(gains > cost * sum(own.shape)).sum()
        )
        spaces.append(axes[:count])
    overlaps, joint = right_axes(np.vstack(spaces))
    joint = (
        joint[: ranks[0]] if ranks else joint[overlaps**2 > 1 + LEAST_OVERLAP * (len(blocks) - 1)]
    )
    parts = [
        joint,
        *(
            leading(outside(own, joint), max(len(space) - len(joint), 0))
            for own, space in zip(residuals, spaces, strict=True)
        ),
    ]
    return _fitted(blocks, _with(state, parts), 3 * TRIAL_CYCLES)[0]


def _with(state: State, parts: Sequence[Floats]) -> State:
    return replace(state, ranks=list(map(len, parts)), scores=np.vstack(parts), loss=np.inf)


def _fitted(blocks: Sequence[Observed], state: State, cycles: int) -> tuple[State, Convergence]:
    cells, done, gain = max(sum(own.seen.sum() for own in blocks), 1), 0, np.inf
    while gain > SETTLED and done < cycles:
        before, state = state.loss, improved(blocks, state)
        done, gain = done + 1, abs(before - state.loss) / cells
    return state, Convergence(gain <= SETTLED, done, gain)


def _cost(blocks: Sequence[Observed]) -> float:
    return math.log(max(sum(own.seen.sum() for own in blocks), 2))


def _by_bic(blocks: Sequence[Observed], state: State, limits: Sequence[int]) -> State:
    """Move to the best neighbouring ranks, for as long as that lowers the BIC."""
    heights = [len(own.values) for own in blocks]
    present = [own.seen.any(axis=0).sum() for own in blocks]
    sizes = np.add([sum(heights), *heights], [state.scores.shape[1], *present])

    def bic(own: State) -> float:
        return float(own.loss + _cost(blocks) * np.dot(own.ranks, sizes - own.ranks))

    tried = {tuple(state.ranks)}
    while True:
        options = [
            own
            for own in _neighbors(blocks, state)
            if tuple(own.ranks) not in tried
            and (own.ranks[0] + np.array(own.ranks[1:]) <= limits).all()
        ]
        tried |= {tuple(own.ranks) for own in options}
        best = min(
            (_fitted(blocks, own, TRIAL_CYCLES)[0] for own in options), key=bic, default=state
        )
        if bic(best) >= bic(state):
            return state
        state = _fitted(blocks, best, TRIAL_CYCLES)[0]


def _neighbors(blocks: Sequence[Observed], state: State) -> Iterator[State]:
    """Yield starts with one component more or fewer, or moved between joint and individual."""
    residuals, (joint, *own) = _residuals(blocks, state), _principal(state)
    more = [leading(part, 1) for part in (np.vstack(residuals), *residuals)]
    parts = [joint, *own]
    for at, part in enumerate(parts):
        for other in (np.vstack([part, more[at]]), part[:-1]):
            yield _with(state, [other if k == at else each for k, each in enumerate(parts)])
    if len(joint):
        yield _with(state, [joint[:-1], *(np.vstack([part, joint[-1:]]) for part in own)])
    if len(shared := leading(np.vstack(own), 1)):
        rest = (right_axes(outside(part, shared))[1] for part in own)
        fewer = [each[: max(len(part) - 1, 0)] for each, part in zip(rest, own, strict=True)]
        yield _with(state, [np.vstack([joint, shared]), *fewer])


def _principal(state: State) -> list[Floats]:
    """Return the joint scores and each individual one's, as principal axes."""
    modules = joint_and_individual(
        [own[:, 1:] for own in state.loadings], state.scores, state.ranks, tidy=True
    )
    found = {support.rows: right for support, (_, right) in modules.items()}
    blocks = range(len(state.loadings))
    return [found.get(rows, state.scores[:0]) for rows in (tuple(blocks), *zip(blocks))]


def _model(
    blocks: Sequence[Observed], units: Sequence[tuple[Floats, float]], state: State
) -> tuple[Model, list[Floats]]:
    """Return the model, and the working response. Each block's scores are orthogonal."""
    scores, joint = state.scores - state.scores.mean(axis=1, keepdims=True), state.ranks[0]
    loadings, means, noise_sd, working, weights = [], [], [], [], {}
    for i, (block, at, (level, unit)) in enumerate(
        zip(blocks, places(state.ranks), units, strict=True)
    ):
        own = state.loadings[i][:, 1:].copy()
        natural = state.naturals[i]
        present = block.seen.any(axis=0)
        design = np.vstack([np.ones(scores.shape[1]), scores[:joint]])
        slopes = np.linalg.lstsq(design.T[present], scores[at[joint:]].T[present])[0].T
        scores[at[joint:]] = (scores[at[joint:]] - slopes @ design) * present
        own[:, :joint] += own[:, joint:] @ slopes[:, 1:]
        expected, variances = block.expected(natural)
        curvature = np.maximum(
            np.sum(block.seen * variances, axis=1) / np.maximum(block.seen.sum(axis=1), 1), 1e-6
        )
        if block.family == "binary":
            weights[i] = curvature = curvatures(
                np.where(block.seen > 0, block.values, np.nan), natural
            )
        sd = np.sqrt(state.dispersions[i] / curvature)
        loadings.append(own / sd[:, None])
        means.append(
            (level + unit * np.mean((natural - own @ scores[at])[:, present], axis=1))[None]
        )
        noise_sd.append(unit * sd[None])
        response = natural + (block.values - expected) / curvature[:, None]
        working.append(np.where(block.seen > 0, level[:, None] + unit * response, np.nan))
    modules = joint_and_individual(loadings, scores, state.ranks, tidy=True)
    return Model(modules, means, noise_sd, [scores.shape[1]], means, curvatures=weights), working
