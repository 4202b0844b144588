"""GIPCA: generalised integrative principal component analysis."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from linkedmf.classic.common.irls import Block, State, irls_step
from linkedmf.classic.common.problem import Problem, linked_side, paired_ranks
from linkedmf.classic.common.regressions import (
    block_components,
    joint_and_individual,
    observed_means,
)
from linkedmf.classic.common.spectra import leading, of_full_rank, project_out, right_axes
from linkedmf.core.errors import check_count
from linkedmf.core.grid.linked import LinkedMatrices, as_linked
from linkedmf.core.memory import check_dense
from linkedmf.core.preprocess.logistic import curvatures
from linkedmf.core.preprocess.preparation import Preparation
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.model import Model
from linkedmf.core.result.solution import Convergence, Solution
from linkedmf.linalg.arrays import Floats

START_CYCLES, TRIAL_CYCLES, MOST_CYCLES = 12, 4, 1000  # a trial only has to rank the candidates
TOLERANCE = 1e-5  # the fall of the loss in a cycle, for each observation
LEAST_OVERLAP = 0.7  # a direction starts as joint if its squared cosine with the blocks passes this
BYTES_PER_CELL = 64  # eight copies of the grid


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

    The blocks share their samples. Samples may lack whole blocks, and entries may be missing.
    Counts are Poisson about their size factors, with a dispersion that weighs the block, and their
    model's scale is log₂ of the rate.

    Parameters
    ----------
    data : LinkedMatrices, DataFrame, ndarray, AnnData or MuData
        The grid, as (features, samples).
    joint_rank : int, optional
        The rank of the joint module. Give it with `individual_ranks`, or leave both to a stepwise
        search by BIC.
    individual_ranks : int or list of int, optional
        The rank of every block's individual module, or one rank for each block.
    family : str or dict, default "auto"
        "gaussian", "counts", "intensity" or "binary", or a dict of those by row set. "auto"
        guesses each from its values.
    variable : int or dict, optional
        Keep only this many of each row set's features, or of the row sets that a dict names: those
        that vary most. By default all are kept.
    seed : int, default 0
        Only recorded: the fit draws no random numbers.

    Returns
    -------
    Decomposition
        The joint module and then the individual ones, without those of rank zero.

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
    problem = _problem(as_linked(data), family, variable, seed)
    check_dense((data := problem.data).shape, BYTES_PER_CELL)
    blocks = [_block(data, problem.preparation, i) for i in range(len(data.row_sets))]
    limits = [min(block.values.shape) - 1 for block in blocks]
    ranks = paired_ranks(joint_rank, individual_ranks, limits)
    state = _start(blocks, ranks) if ranks else _search_ranks(blocks, _start(blocks, []), limits)
    state, convergence = _iterate(blocks, state, MOST_CYCLES)
    model, responses = _model(blocks, state)
    gaussian = all(block.family == "gaussian" for block in blocks)
    return problem.result(
        Solution(model, convergence),
        None if gaussian else LinkedMatrices.build(data.axes, lambda i, _: responses[i]),
        joint_rank=joint_rank,
        individual_ranks=individual_ranks,
    )


def _problem(data: LinkedMatrices, family: Any, variable: Any, seed: int) -> Problem:
    """Keep binary values binary, and put counts on the scale of log₂ of their Poisson rate."""
    check_count("seed", seed)
    linked_side(data, "GIPCA", horizontal=False)
    preparation = Preparation.of(data, family, variable)
    notes = [note.replace("log2(1 + count / size factor)", "Poisson") for note in preparation.notes]
    families = [
        replace(f, offset=0.0, trend=None) if f.name == "counts" else f
        for f in preparation.families
    ]
    preparation = replace(preparation, families=families)
    return Problem("GIPCA", preparation.kept_features(data), preparation, notes, True, seed)


def _block(data: LinkedMatrices, preparation: Preparation, i: int) -> Block:
    family, sizes = preparation.families[i], preparation.sizes[i]
    values = data.block(i, 0).astype(float)
    if family.name in ("counts", "binary"):
        observed, offsets = ~np.isnan(values) & (sizes > 0), np.log(np.where(sizes > 0, sizes, 1))
        unit = 1 / math.log(2) if family.name == "counts" else 1.0
        return Block(family.name, np.nan_to_num(values), 1.0 * observed, offsets, unit=unit)
    means = observed_means(values := family.to_model_scale(values))[:, None]
    sd = float(np.sqrt(np.nanmean((values - means) ** 2))) or 1.0
    standardized = np.nan_to_num(values - means) / sd
    return Block("gaussian", standardized, 1.0 * ~np.isnan(values), level=means, unit=sd)


def _pearson_residuals(blocks: Sequence[Block], state: State) -> Iterator[Floats]:
    for block, natural, dispersion in zip(blocks, state.naturals, state.dispersions, strict=True):
        means, variances = block.moments(natural)
        yield block.observed * (block.values - means) / np.sqrt(dispersion * variances)


def _observations(blocks: Sequence[Block]) -> float:
    return float(max(sum(block.observed.sum() for block in blocks), 2))


def _start(blocks: Sequence[Block], ranks: Sequence[int]) -> State:
    """Start from the SVDs of the residuals about the means. With no `ranks`, BIC guesses them."""
    samples, count = blocks[0].values.shape[1], len(blocks)
    naturals = [np.tile(block.intercepts()[:, None], samples) for block in blocks]
    state = irls_step(blocks, State([0] * (count + 1), naturals[0][:0], naturals, [], [1] * count))
    residuals, spaces = list(_pearson_residuals(blocks, state)), []
    for i, residual in enumerate(residuals):
        values, axes = right_axes(residual)
        shares = values**2 / np.cumsum(values[::-1] ** 2)[::-1]  # of the variance that is left
        gains = -residual.size * np.log1p(-np.minimum(shares, 1 - 1e-12))[: len(values) // 2]
        worthwhile = gains > math.log(_observations(blocks)) * sum(residual.shape)
        spaces.append(axes[: ranks[0] + ranks[1 + i] if ranks else np.cumprod(worthwhile).sum()])
    overlaps, joint = right_axes(np.vstack(spaces))
    joint = joint[: ranks[0]] if ranks else joint[overlaps**2 > 1 + LEAST_OVERLAP * (count - 1)]
    individual = [
        leading(project_out(residual, joint), max(len(space) - len(joint), 0))
        for residual, space in zip(residuals, spaces, strict=True)
    ]
    return _iterate(blocks, _with_scores(state, [joint, *individual]), START_CYCLES)[0]


def _with_scores(state: State, modules: Sequence[Floats]) -> State:
    return replace(state, ranks=list(map(len, modules)), scores=np.vstack(modules), loss=np.inf)


def _iterate(blocks: Sequence[Block], state: State, most: int) -> tuple[State, Convergence]:
    observations, cycles, gain = _observations(blocks), 0, np.inf
    while gain > TOLERANCE and cycles < most:
        before, state = state.loss, irls_step(blocks, state)
        cycles, gain = cycles + 1, abs(before - state.loss) / observations
    return state, Convergence(gain <= TOLERANCE, cycles, gain)


def _search_ranks(blocks: Sequence[Block], state: State, limits: Sequence[int]) -> State:
    """Move to the best neighbouring ranks, for as long as that lowers the BIC."""
    features = [len(block.values) for block in blocks]
    samples = [block.observed.any(axis=0).sum() for block in blocks]
    sides = np.add([sum(features), *features], [state.scores.shape[1], *samples])
    cost, tried = math.log(_observations(blocks)), {tuple(state.ranks)}

    def bic(trial: State) -> float:
        return float(trial.loss + cost * np.dot(trial.ranks, sides - trial.ranks))

    while True:
        starts = [start for start in _neighbors(blocks, state) if tuple(start.ranks) not in tried]
        tried |= {tuple(start.ranks) for start in starts}
        allowed = (s for s in starts if (np.add(s.ranks[0], s.ranks[1:]) <= limits).all())
        best = min((_iterate(blocks, s, TRIAL_CYCLES)[0] for s in allowed), key=bic, default=state)
        if bic(best) >= bic(state):
            return state
        state = _iterate(blocks, best, TRIAL_CYCLES)[0]


def _neighbors(blocks: Sequence[Block], state: State) -> Iterator[State]:
    """Yield starts with one component more or fewer, or moved between joint and individual."""
    loadings = [coefficients[:, 1:] for coefficients in state.coefficients]
    principal = of_full_rank(joint_and_individual(loadings, state.scores, state.ranks))
    by_rows = {support.rows: scores for support, (_, scores) in principal.items()}
    row_sets = [tuple(range(len(blocks))), *zip(range(len(blocks)))]
    joint, *individual = modules = [by_rows.get(rows, state.scores[:0]) for rows in row_sets]
    residuals = list(_pearson_residuals(blocks, state))
    for k, residual in enumerate([np.vstack(residuals), *residuals]):
        for changed in (np.vstack([modules[k], leading(residual, 1)]), modules[k][:-1]):
            yield _with_scores(state, [*modules[:k], changed, *modules[k + 1 :]])
    if len(joint):
        yield _with_scores(state, [joint[:-1], *(np.vstack([s, joint[-1:]]) for s in individual)])
    if len(shared := leading(np.vstack(individual), 1)):
        fewer = [right_axes(project_out(s, shared))[1][: max(len(s) - 1, 0)] for s in individual]
        yield _with_scores(state, [np.vstack([joint, shared]), *fewer])


def _model(blocks: Sequence[Block], state: State) -> tuple[Model, list[Floats]]:
    """Return the model, and each block's working response of IRLS on the model's scale."""
    scores, joint = state.scores - state.scores.mean(axis=1, keepdims=True), state.ranks[0]
    design = np.vstack([np.ones(scores.shape[1]), scores[:joint]])
    scaled_loadings, means, noise_sd, responses, weights = [], [], [], [], {}
    for i, (block, rows) in enumerate(zip(blocks, block_components(state.ranks), strict=True)):
        loadings, natural = state.coefficients[i][:, 1:].copy(), state.naturals[i]
        # Make the individual scores orthogonal to the joint ones, which changes no signal.
        present, individual = block.observed.any(axis=0), rows[joint:]
        slopes = np.linalg.lstsq(design.T[present], scores[individual].T[present])[0].T
        scores[individual] = (scores[individual] - slopes @ design) * present
        loadings[:, :joint] += loadings[:, joint:] @ slopes[:, 1:]

        expected, variances = block.moments(natural)
        values = np.where(block.observed, block.values, np.nan)
        curvature = np.maximum(observed_means(np.where(block.observed, variances, np.nan)), 1e-6)
        if block.family == "binary":
            weights[i] = curvature = curvatures(values, natural)
        sd = np.sqrt(state.dispersions[i] / curvature)
        intercepts = np.mean((natural - loadings @ scores[rows])[:, present], axis=1, keepdims=True)
        scaled_loadings.append(loadings / sd[:, None])
        means.append((block.level + block.unit * intercepts).T)
        noise_sd.append(block.unit * sd[None])
        response = natural + (values - expected) / curvature[:, None]
        responses.append(block.level + block.unit * response)
    modules = of_full_rank(joint_and_individual(scaled_loadings, scores, state.ranks))
    return Model(modules, means, noise_sd, [scores.shape[1]], means, curvatures=weights), responses
