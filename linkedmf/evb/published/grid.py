"""The grid as the cycles see it: centred, divided by its noise, and with its holes filled.

Call its longer side the long side. A strip is the blocks of one set on that side: a row set of a
tall grid, or a transposed column set of a wide one.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from linkedmf.core.grid.presence import COLS, ROWS, SIDES, Position, Presence, Support
from linkedmf.core.result.model import Model
from linkedmf.core.result.projection import Penalty
from linkedmf.evb.means import average, shrunk_means
from linkedmf.evb.variational.row_set import RowSet
from linkedmf.linalg.arrays import Floats, Ints, spans
from linkedmf.linalg.blocks.base import FilledBlock, Prediction
from linkedmf.linalg.factors import Factors

# A strip is replaced by its Gram matrix if the short side has at most so many lines: where that is
# formed once, and where it is formed again after each refill. Past those, passes are cheaper.
MOST_COMPRESSED, MOST_RECOMPRESSED = 3000, 1000
# They are also cheaper for a strip that is under this share as long as the short side.
FLATTEST = 0.4


class Signal(NamedTuple):
    """The components of all modules, in units of the noise."""

    factors: Sequence[Floats]  # for each side, (components, lines of the whole grid)
    weights: Floats
    owner: Ints


class FilledGrid:
    """The blocks of some row sets, in the units that `RowSet` gives them.

    Attributes
    ----------
    counts
        For each side, (the other side's sets, lines): the observations that each line has.
    present
        (strips, short side): whether a line has an observation in a strip. The cycles leave out
        the others, so a missing block, or a line that is missing from a strip, needs no fill.
    shapes, dof, observed
        Each block's M and N, its degrees of freedom, and the share of M × N that those are.
    has_holes, moves
        Whether a block lacks some value, and whether the fill or the means depend on the fit.
    noise_sd
        (row sets, column sets): what each block is divided by.
    """

    def __init__(self, row_sets: Sequence[RowSet]) -> None:
        self.row_sets, self.center = row_sets, row_sets[0].options.center
        self.blocks = {(i, j): b for i, r in enumerate(row_sets) for j, b in r.blocks.items()}
        self.dof = np.array([r.dof.sum(axis=1) for r in row_sets])
        by_sample = [np.zeros((len(row_sets), width)) for width in row_sets[0].widths]
        self.shapes = np.zeros((*self.dof.shape, 2), int)
        for (i, j), block in self.blocks.items():
            by_sample[j][i] = counts = block.totals.column_counts
            samples = np.count_nonzero(counts) - (self.center is True)
            self.shapes[i, j] = np.count_nonzero(row_sets[i].dof[j]), samples
        self.observed = self.dof / self.shapes.prod(axis=2).clip(1)
        self.presence = Presence([r.dof > 0 for r in row_sets], [n > 0 for n in by_sample])
        self.counts = np.hstack([r.dof for r in row_sets]), np.hstack(by_sample)
        self.spans = [spans(sizes) for sizes in self.presence.sizes]
        self.long = ROWS if self.counts[ROWS].shape[1] >= self.counts[COLS].shape[1] else COLS
        self.short = 1 - self.long
        self.present = self.counts[self.short] > 0

        self._holed = {at for at in self.blocks if self._needs_fill(at)}
        self.has_holes = any(block.units.holes for block in self.blocks.values())
        self.moves = bool(self._holed) or any(r.means_move for r in row_sets)
        self.noise_sd = np.ones(self.dof.shape)
        self._offsets = [np.zeros_like(r.means) for r in row_sets]
        nothing = Signal([n[:0] for n in self.counts], np.zeros(0), np.zeros(0, int))
        self._fills = self._latest = {at: self._prediction(at, nothing) for at in self.blocks}
        self._grams: dict[int, Floats] = {}

    def times_gram(self, strip: int, thin: Floats) -> Floats:
        """Return thin @ YᵀY for a strip Y."""
        if (gram := self._gram(strip)) is not None:
            sd = np.repeat(self.noise_sd.take(strip, self.long), self.presence.sizes[self.short])
            return np.asarray(thin / sd @ gram / sd)
        long, result = self.times(strip, thin), np.zeros_like(thin)
        for at, span in self._strip(strip):
            result[:, span] = self._filled(at).times(long.T, self.short).T / self.noise_sd[at]
        return result

    def times(self, strip: int, thin: Floats) -> Floats:
        """Return thin @ Yᵀ for a strip Y."""
        result = np.zeros((self.presence.sizes[self.long][strip], len(thin)))
        for at, span in self._strip(strip):
            result += self._filled(at).times(thin[:, span].T / self.noise_sd[at], self.long)
        return result.T

    def squares(self) -> Floats:
        """Return each block's sum of squares, before any fill and any division by its noise."""
        squares = np.zeros(self.dof.shape)
        for at, fill in self._fills.items():
            squares[at] = self.blocks[at].row_pass(fill, fill.right)[:, -1].sum()
        return squares

    def spectrum(self, at: Position) -> Floats:
        """Return a filled block's squared singular values, before the division by its noise."""
        block, span = self.blocks[at], self.spans[self.short][at[self.short]]
        axis = self.long if block.shape[self.long] >= block.shape[self.short] else self.short
        gram = self._gram(at[self.long]) if axis == self.long else None
        gram = block.gram([self._filled(at)], axis) if gram is None else gram[span, span]
        return np.asarray(np.linalg.eigvalsh(gram), float)

    def refill(self, signal: Signal, momentum: float) -> tuple[Floats, float]:
        """Fill the holes with a signal, and centre the filled grid again, which is EM.

        The fill repeats the share `momentum` of its last move. Returns each block's residual sum
        of squares, and the squared length of that move in units of the noise.
        """
        before, squares, moved = self._latest, np.zeros(self.dof.shape), 0.0
        self._latest = {at: self._prediction(at, signal) for at in self.blocks}
        self._fills, sums = {}, [np.zeros_like(offsets) for offsets in self._offsets]
        for at, new in self._latest.items():
            residual = self.blocks[at].row_pass(new, np.ones((len(new.right), 1)))
            squares[at] = residual[:, -1].sum()
            sums[at[ROWS]][at[COLS]] = residual[:, -2] + new.left @ new.right.sum(axis=0)
            left, right, _ = _mixed(new, before[at], 1, -1)
            moved += np.vdot(left.T @ left, right.T @ right) / self.noise_sd[at] ** 2
            self._fills[at] = _mixed(new, before[at], 1 + momentum, -momentum) if momentum else new
        for i, row_set in enumerate(self.row_sets):
            if row_set.means_move:
                widths = np.c_[row_set.widths] * (row_set.counts > 0)
                shift = average(sums[i] * (widths > 0), widths, self.center)
                self._offsets[i] = self._offsets[i] + shift
                moved += np.sum(widths * (shift / self.noise_sd[i, :, None]) ** 2)
        if self.moves:
            self._grams.clear()
        return squares, max(float(moved), 0.0)

    def model(
        self, modules: Mapping[Support, Factors], penalties: Mapping[Support, Penalty]
    ) -> Model:
        """Return these modules with the means and the noise, in the data's units."""
        means, score_means, noise_sd = [], [], []
        for row_set, offsets, levels in zip(
            self.row_sets, self._offsets, self.noise_sd, strict=True
        ):
            counts, varies = row_set.counts.astype(int), row_set.dof.sum(axis=0) > 0
            fitted = row_set.means + offsets * row_set.sd * varies
            noise_sd.append(sd := np.outer(levels, row_set.sd))
            means.append(shrunk := shrunk_means(fitted, counts, sd, varies))
            if self.center and (seen := counts.any(axis=0)).any():
                shrunk[:, ~seen] = np.median(shrunk[:, seen], axis=1, keepdims=True)
            score_means.append(np.where(counts > 0, fitted, shrunk))
        return Model(modules, means, noise_sd, self.presence.sizes[COLS], score_means, penalties)

    def _needs_fill(self, at: Position) -> bool:
        """Whether a block has holes beside whole lines of the short side."""
        counts = self.blocks[at].totals[self.short]
        return bool(np.any((counts > 0) & (counts < self.blocks[at].shape[self.long])))

    def _prediction(self, at: Position, signal: Signal) -> Prediction:
        """Return what a signal predicts for a block, before the division by its noise."""
        left, right = (signal.factors[s][:, self.spans[s][at[s]]] for s in SIDES)
        inside = left.any(axis=1) & right.any(axis=1)
        offset = self._offsets[at[ROWS]][at[COLS]]
        return Prediction(left[inside].T * self.noise_sd[at], right[inside].T, offset)

    def _filled(self, at: Position) -> FilledBlock:
        left, right = (f if at in self._holed else f[:, :0] for f in self._fills[at][:2])
        fill = Prediction(left, right, self._offsets[at[ROWS]][at[COLS]])
        return FilledBlock(self.blocks[at], fill)

    def _strip(self, strip: int) -> list[tuple[Position, slice]]:
        """List a strip's blocks, each with its place on the short side."""
        places = self.spans[self.short]
        return [(at, places[at[self.short]]) for at in self.blocks if at[self.long] == strip]

    def _gram(self, strip: int) -> Floats | None:
        """Return a strip's Gram matrix before the division by its noise, if it pays to form it."""
        if strip not in self._grams:
            most, size = MOST_RECOMPRESSED if self.moves else MOST_COMPRESSED, self.present.shape[1]
            if size > min(most, self.presence.sizes[self.long][strip] / FLATTEST):
                return None
            filled = [self._filled(at) for at, _ in self._strip(strip)]
            gram = filled[0].block.gram(filled, self.long)
            if len(gram) < size:  # a missing block counts as zero
                lines = np.r_[tuple(span for _, span in self._strip(strip))]
                gram, known = np.zeros((size, size)), gram
                gram[np.ix_(lines, lines)] = known
            self._grams[strip] = gram
        return self._grams[strip]


def _mixed(one: Prediction, other: Prediction, a: float, b: float) -> Prediction:
    """Return a × one + b × other, with the first one's offset."""
    left = np.hstack([a * one.left, b * other.left])
    return Prediction(left, np.hstack([one.right, other.right]), one.offset)
