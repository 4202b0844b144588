"""The cycles of `published`, made fast: no module is ever dense, and no SVD is ever full.

A cycle takes one warm-started step of subspace iteration for all modules together, so it reads the
data twice. The next cycle starts from Nesterov's extrapolation of the last two.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from linkedmf.core.grid.presence import COLS, ROWS, SIDES, Position
from linkedmf.core.result.solution import Center, Convergence, SolverOptions
from linkedmf.core.seeds import generator
from linkedmf.evb.means import average
from linkedmf.evb.shrinkage import Shrinkage
from linkedmf.linalg.arrays import Bools, Floats, Ints, spans
from linkedmf.linalg.blocks.base import BlockOperator, Prediction
from linkedmf.linalg.blocks.dense import DenseBlock
from linkedmf.linalg.factors import directions, gram_axes

logger = logging.getLogger(__name__)

# Beside its components, a module follows two spare directions, and one more for every eight.
SPARES, RANK_PER_SPARE = 2, 8
FIRST_WIDTH = 8  # the spares that a module starts with; it sheds one in each cycle
# Spares start at random, and need so many cycles to come near the top of the spectrum. A fit is
# unfinished while one of them, rising at its present rate, would be kept within as many again.
WARM_UP = 8
# A spare follows the top of a dense spectrum, where more momentum than this makes it oscillate.
MOST_MOMENTUM, MOST_SPARE_MOMENTUM = 0.95, 0.6
EMPTY = 1e-8  # a direction whose squared length is under this holds only rounding error
SLAB_CELLS = 2**23  # a Gram matrix is built from dense slabs of about this size


class Modules(NamedTuple):
    """The singular triplets of all modules, in units of the noise. A spare has a value of zero."""

    vectors: Sequence[Floats]  # for each side, (triplets, lines of the whole grid)
    values: Floats
    unshrunk: Floats
    owner: Ints  # each triplet's module, in rising order

    def select(self, triplets: Ints) -> "Modules":
        """Return a copy of some of the triplets."""
        return Modules([v[triplets] for v in self.vectors], *(a[triplets] for a in self[1:]))


@dataclass
class FilledGrid:
    """The blocks less `offsets` and divided by `noise_sd`, with the modules in their holes."""

    blocks: Mapping[Position, BlockOperator]
    sizes: Sequence[Sequence[int]]
    center: Center
    has_holes: bool
    noise_sd: Floats  # (row sets, column sets)
    offsets: list[
        Floats
    ]  # for each row set, (column sets, features): what EM has added to the means

    def prediction(self, at: Position, modules: Modules | None) -> Prediction:
        """Return what the modules predict for a block, in the data's units."""
        (i, j), (height, width) = at, (self.sizes[side][at[side]] for side in SIDES)
        if modules is None:
            return Prediction(np.zeros((height, 0)), np.zeros((width, 0)), self.offsets[i][j])
        left, right = (modules.vectors[s][:, spans(self.sizes[s])[at[s]]] for s in SIDES)
        kept = (modules.values > 0) & left.any(axis=1) & right.any(axis=1)
        scale = modules.values[kept] * self.noise_sd[at]
        return Prediction(left[kept].T * scale, right[kept].T, self.offsets[i][j])

    def project(self, side: int, modules: Modules) -> Floats:
        """Return the filled grid's product with the other side's vectors, (triplets, lines).

        A pass over the features also centres the filled grid again, which is EM for the means.
        """
        basis, lines = modules.vectors[1 - side], modules.vectors[side]
        product, sums = np.zeros_like(lines), [np.zeros_like(row) for row in self.offsets]
        if self.has_holes:  # the filled grid is the modules plus a residual that is zero in holes
            product += (basis @ basis.T * modules.values) @ lines
        for at, block in self.blocks.items():
            here, across = (spans(self.sizes[s])[at[s]] for s in (side, 1 - side))
            used = np.flatnonzero(basis[:, across].any(axis=1))
            thin = np.column_stack([basis[used, across].T, np.ones(block.shape[1 - side])])
            found = _times(
                block, side, self.prediction(at, modules if self.has_holes else None), thin
            )
            product[used, here] += found[:, :-1].T / self.noise_sd[at]
            if side == ROWS:
                sums[at[ROWS]][at[COLS]] = found[:, -1]
        if side == ROWS and self.center and self.has_holes:
            totals = np.array([basis[:, span].sum(axis=1) for span in spans(self.sizes[COLS])])
            for i, span in enumerate(spans(self.sizes[ROWS])):
                sums[i] += (totals * modules.values) @ lines[:, span] * self.noise_sd[i, :, None]
                self.offsets[i] += average(sums[i], np.c_[self.sizes[COLS]], self.center)
        return product

    def gram(self, places: Sequence[Position], long: int, fill: Modules | None = None) -> Floats:
        """Return the Gram matrix of blocks that lie side by side, summed over their `long` side."""
        known = {at: self.prediction(at, fill) for at in places}

        def times(at: Position, side: int, thin: Floats) -> Floats:
            product, factors = _times(self.blocks[at], side, known[at], thin), known[at][:2]
            if fill is not None:
                product = product + factors[side] @ (factors[1 - side].T @ thin)
            return np.asarray(product / self.noise_sd[at])

        columns = []
        for at in places:
            shape = self.blocks[at].shape
            size, step = shape[1 - long], max(SLAB_CELLS // shape[long], 1)
            for start in range(0, size, step):
                slab = times(at, long, np.eye(size, min(step, size - start), -start))
                columns.append(np.vstack([times(other, 1 - long, slab) for other in places]))
        return np.hstack(columns)

    def compressed(self, long: int) -> "FilledGrid":
        """Replace each set on the long side of a complete grid by the root of its Gram matrix.

        That changes no singular value of any module, and no singular vector on the short side.
        """
        blocks, sizes = {}, [list(side) for side in self.sizes]
        for position in range(len(sizes[long])):
            places = [at for at in self.blocks if at[long] == position]
            squares, axes = gram_axes(self.gram(places, long))
            root, sizes[long][position] = axes * np.sqrt(squares), len(squares)
            for at, span in zip(places, spans(sizes[1 - long]), strict=True):
                values = root[span] * self.noise_sd[at]
                blocks[at] = DenseBlock(values.T if long == ROWS else values, np)
        offsets = [np.zeros((len(sizes[COLS]), height)) for height in sizes[ROWS]]
        return replace(self, blocks=blocks, sizes=sizes, offsets=offsets)


def _times(block: BlockOperator, side: int, prediction: Prediction, thin: Floats) -> Floats:
    """Return the residual's product with `thin`, with a row for each line of `side`."""
    if side == COLS:
        return block.column_pass(prediction, thin)
    return block.row_pass(prediction, thin)[:, prediction.right.shape[1] : -1]


class Cycles:
    """Modules on a grid, and the cycles that update them.

    `masks` are (modules, lines) for each side: true where a module has an observation. `sizes` is
    (modules, sides): M and N.
    """

    def __init__(
        self, grid: FilledGrid, masks: Sequence[Bools], sizes: Ints, options: SolverOptions
    ) -> None:
        self.grid, self._masks, self._sizes, self._options = grid, masks, sizes, options
        self._groups = [_alike(mask) for mask in masks]
        self._rng, self.count = generator(0), 0
        nothing = [np.zeros((0, mask.shape[1])) for mask in masks]
        self.modules = Modules(nothing, np.zeros(0), np.zeros(0), np.zeros(0, int))

    def set_noise(self, noise_sd: Floats) -> None:
        """Divide the grid by other noise levels. The modules follow each set's mean change."""
        old, logs = self.modules, np.log(self.grid.noise_sd / noise_sd)
        ratios = np.exp(logs.mean(axis=1)), np.exp(logs.mean(axis=0) - logs.mean())
        scaled = (old.vectors[s] * np.repeat(ratios[s], self.grid.sizes[s]) for s in SIDES)
        vectors, lengths = zip(*map(directions, scaled), strict=True)
        values = old.values * np.prod(lengths, axis=0)[:, 0]
        self.modules = Modules(vectors, values, old.unshrunk - old.values + values, old.owner)
        self.grid.noise_sd[:] = noise_sd

    def residual_variance(self, at: Position, count: int) -> float:
        """Return the EVB noise variance of a block with `count` observations, from its residual.

        At a minimum of the free energy, a singular value d that is shrunk to e uses e(d − e)
        degrees of freedom. Its loadings and its scores spend those where the other side lies.
        """
        modules, inside = self.modules, [spans(self.grid.sizes[s])[at[s]] for s in SIDES]
        lines = [self._masks[s][modules.owner, inside[s]].sum(axis=1) for s in SIDES]
        shares = [np.sum(modules.vectors[s][:, inside[s]] ** 2, axis=1) for s in SIDES]
        spent = lines[ROWS] * shares[COLS] + lines[COLS] * shares[ROWS]
        spent /= self._sizes.sum(axis=1)[modules.owner]
        used = spent @ (modules.values * (modules.unshrunk - modules.values))
        known = self.grid.prediction(at, modules)
        squares = self.grid.blocks[at].row_pass(known, known.right[:, :0])[:, -1].sum()
        return float(squares / max(count - used, 1))

    def run(self, rules: Sequence[Shrinkage], tol: float, budget: float = 1.0) -> Convergence:
        """Cycle until the modules move by under `tol` of their standard error.

        The run takes at most the share `budget` of the cycles that `max_cycles` still allows.
        """
        ahead, streak, change = self.modules, 0, np.inf
        for _ in range(int(budget * (self._options.max_cycles - self.count))):
            start, old = self._resized(ahead), self.modules
            halfway = self.refit(ROWS, start, rules)
            self.modules = new = self.refit(COLS, halfway, rules)
            self.count += 1

            moves, drifts = _moves(new, old)
            agreement = np.vdot(moves[COLS], _moves(new, start)[0][COLS])
            streak = streak + 1 if agreement >= 0 else 0
            share, kept = min(streak / (streak + 3), MOST_MOMENTUM), new.values[:, None] > 0
            roots = np.sqrt(np.maximum(new.values, EMPTY))[:, None]
            steps = (
                np.where(kept, share * move / roots, min(share, MOST_SPARE_MOMENTUM) * drift)
                for move, drift in zip(moves, drifts, strict=True)
            )
            ahead = new._replace(vectors=[*map(np.add, new.vectors, steps)])

            # A component's squared standard error is about M + N, its number of parameters.
            parameters = self._sizes.sum(axis=1)[new.owner]
            weights = np.where(kept[:, 0], parameters / (new.unshrunk - new.values), new.unshrunk)
            moved = sum(np.vecdot(move, move) for move in moves) @ weights
            moved += np.sum(self._pending(halfway, rules) ** 2)
            last, change = change, np.sqrt(moved / max(parameters @ kept[:, 0], parameters.min()))
            logger.info("Cycle %d: total rank %d, change %.3g", self.count, kept.sum(), change)
            if max(last, change) < tol and self.count >= WARM_UP:
                return Convergence(converged=True, cycles=self.count, change=float(change))
        return Convergence(converged=False, cycles=self.count, change=float(change))

    def refit(self, side: int, modules: Modules, rules: Sequence[Shrinkage]) -> Modules:
        """Replace each module in turn by the shrunk SVD of the residual plus itself.

        The SVD is taken within the span of the module's vectors on the other side.
        """
        basis, product = modules.vectors[1 - side], self.grid.project(side, modules)
        overlap = basis @ basis.T
        factor = self._ridge_solution(side, modules, overlap, product)
        new = modules.select(np.arange(len(basis)))
        for k, span in enumerate(spans(np.bincount(modules.owner))):
            others = np.flatnonzero((new.values > 0) & (modules.owner != k) & overlap[span].any(0))
            target = (product[span] - overlap[span, others] @ factor[others]) * self._masks[side][k]
            squares, axes = np.linalg.eigh(overlap[span, span])
            white = (axes / np.sqrt(np.maximum(squares, EMPTY))).T  # white @ basis is orthonormal
            target = white @ target
            rotation = np.linalg.eigh(target @ target.T)[1].T[::-1]
            target, white = rotation @ target, rotation @ white
            new.unshrunk[span] = singular = np.sqrt(np.vecdot(target, target) + EMPTY)
            new.values[span] = singular * rules[k](singular**2)
            new.values[span] *= new.values[span] >= self._least(new.values)
            new.vectors[side][span] = target / singular[:, None]
            new.vectors[1 - side][span] = white @ basis[span]
            factor[span] = (white.T * new.values[span]) @ new.vectors[side][span]
        return new._replace(values=new.values * (new.values >= self._least(new.values)))

    def _ridge_solution(
        self, side: int, modules: Modules, overlap: Floats, product: Floats
    ) -> Floats:
        """Solve for all modules' factors on one side at once, with their shrinkage as a ridge.

        A fixed point of the cycles solves this regression, so it changes no result. Without it,
        overlapping modules hand a strong component over by one threshold's worth in each cycle.
        """
        factor = np.zeros_like(product)
        for covering, lines in self._groups[side]:
            kept = np.flatnonzero(covering[modules.owner] & (modules.values > 0))
            ridge = np.diag(modules.unshrunk[kept] / modules.values[kept] - 1)
            inverse = np.linalg.inv(overlap[np.ix_(kept, kept)] + ridge)
            cells = np.ix_(kept, lines)
            factor[cells] = inverse @ product[cells]
        return factor

    def _least(self, values: Floats) -> float:
        """Return the smallest value that the cap on the total rank admits."""
        if (most := self._options.max_rank) is None or most > len(values):
            return 0.0
        return float(np.sort(np.r_[values, np.inf])[-most - 1])

    def _pending(self, halfway: Modules, rules: Sequence[Shrinkage]) -> Floats:
        """Return the values that the spares would get if they went on rising for a while."""
        now = self.modules
        later = now.unshrunk + 2 * WARM_UP * np.maximum(now.unshrunk - halfway.unshrunk, 0)
        by_module = zip(rules, spans(np.bincount(now.owner)), strict=True)
        values = later * np.concatenate([rule(later[span] ** 2) for rule, span in by_module])
        return np.asarray(values * (now.values == 0) * (values > self._least(now.values)))

    def _resized(self, modules: Modules) -> Modules:
        """Give each module its spares. One that kept all its directions gets twice as many."""
        count, owner = len(self._sizes), modules.owner
        widths = np.bincount(owner, minlength=count)
        ranks = np.bincount(owner[modules.values > 0], minlength=count)
        wanted = SPARES + np.where(ranks == widths, 2 * ranks, ranks + ranks // RANK_PER_SPARE)
        wanted = np.minimum(
            np.maximum(wanted, widths - 1 if widths.any() else FIRST_WIDTH), self._sizes.min(axis=1)
        )
        fresh = np.repeat(np.arange(count), np.maximum(wanted - widths, 0))
        draws = [self._rng.standard_normal(m[fresh].shape) * m[fresh] for m in self._masks]
        vectors = [
            np.vstack([old, new / np.linalg.norm(new, axis=1, keepdims=True)])
            for old, new in zip(modules.vectors, draws, strict=True)
        ]
        values, unshrunk = (np.r_[a, 0 * fresh] for a in (modules.values, modules.unshrunk))
        order = np.argsort(owner := np.r_[owner, fresh], kind="stable")
        place = np.arange(len(order)) - np.searchsorted(owner[order], owner[order])
        return Modules(vectors, values, unshrunk, owner).select(order[place < wanted[owner[order]]])


def _moves(new: Modules, old: Modules) -> tuple[list[Floats], list[Floats]]:
    """Return the moves of each side's vectors, times the roots of their values and without.

    The old vectors are first rotated toward the new ones, so that signs and order do not count.
    """
    rotation = (new.vectors[COLS] @ old.vectors[COLS].T) * (new.owner[:, None] == old.owner)
    pairs = list(zip(new.vectors, old.vectors, strict=True))
    roots, old_roots = np.sqrt(new.values)[:, None], rotation * np.sqrt(old.values)
    return [roots * a - old_roots @ b for a, b in pairs], [a - rotation @ b for a, b in pairs]


def _alike(mask: Bools) -> list[tuple[Bools, Ints]]:
    """Group the lines that lie in the same modules."""
    groups: dict[bytes, list[int]] = {}
    for line, pattern in enumerate(np.packbits(mask, axis=0).T):
        groups.setdefault(pattern.tobytes(), []).append(line)
    return [(mask[:, lines[0]], np.array(lines)) for lines in groups.values()]
