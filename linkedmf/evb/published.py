"""EV-BIDIFAC as published (Lock 2024), and BIDIFAC (Park and Lock 2020), which is its start."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from linkedmf.core.grid.layouts import observable
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.placement import operators
from linkedmf.core.grid.presence import COLS, ROWS, SIDES, Presence, Support
from linkedmf.core.result.model import Model
from linkedmf.core.result.projection import Penalty
from linkedmf.core.result.solution import Convergence, ShrinkageRule, SolverOptions
from linkedmf.evb.cycles import Cycles, FilledGrid, Modules
from linkedmf.evb.means import first_means, shrunk_means
from linkedmf.evb.shrinkage import Shrinkage, evb_rule, noise_edge, soft_rule
from linkedmf.evb.spectrum import LEAST_NOISE, median_variance, noise_variance
from linkedmf.linalg.arrays import Bools, Floats, Namespace

# The convex start only decides which module gets what, so it ends at this multiple of `tol`. The
# result is compared with other programs module by module, so it runs on to the second multiple.
START_TOL, FINAL_TOL = 2.5, 0.1
START_SHARE = 0.2  # a run of cycles before the last takes at most this share of those that are left
# With holes, a floor under the noise sd starts at the data's sd, and falls by this factor a round.
# Otherwise, in nearly exact data, the error of the first fill would pass for structure.
NOISE_STEP = 3.0
# While the noise still falls under this share of its last value, it mostly measures the error of
# the fill. It is then taken as a row level times a column level, which keeps each module's rank.
FALLING = 0.8
MOST_NOISE_UPDATES = 25  # a component at its threshold can enter and leave with the noise for ever
NOISE_TOL = 0.5  # the noise has settled when no log sd changes by this multiple of `tol`
# Gram matrices cost more than cycles past these sides: to compress a grid, and for a block's noise.
MOST_COMPRESSED, MOST_SPECTRUM = 2000, 5000
# Blocks' noise departs from row level × column level only by what passes so many standard errors.
INTERACTION_MARGIN = 4.0


def fit_published(
    data: LinkedMatrices,
    supports: Sequence[Support],
    options: SolverOptions,
    xp: Namespace,
    *,
    rough: bool = False,
) -> tuple[Model, Convergence]:
    """Fit data = means + block noise × (the sum of the modules on `supports` + unit noise).

    Holes are filled with the current signal in every cycle. A `rough` fit stops once its total
    signal is near the end, which is all that a hold-out needs.
    """
    study = _Study(data, options, xp)
    if not (supports := observable(supports, study.presence)):
        return study.model([], None), Convergence(converged=True, cycles=0, change=0.0)
    # The smallest modules go first, so that a larger one takes only what they leave.
    supports = sorted(supports, key=lambda support: noise_edge(*study.size(support)))
    soft, evb = ([rule(support) for support in supports] for rule in (study.soft, study.evb))
    rules = evb if options.shrinkage is ShrinkageRule.PUBLISHED else soft
    cycles, tol = study.cycles(supports, study.grid), options.tol

    # 1. Estimate each block's noise, and divide by it.
    cycles.set_noise(study.noise(None))
    for _ in range(MOST_NOISE_UPDATES):
        # 2. Start: cycle with the soft threshold √M + √N. This is BIDIFAC, and it is convex.
        cycles.run(soft, START_TOL * tol, START_SHARE)
        # 3. Cycle again with EVB shrinkage at unit noise.
        if rules is evb:
            cycles.run(evb, START_TOL * tol, START_SHARE)
        # With holes, the new fill gives a better estimate of the noise, and the steps are repeated.
        noise_sd = study.noise(cycles)
        settled = np.allclose(noise_sd, study.grid.noise_sd, rtol=NOISE_TOL * tol, atol=0)
        if (cut_short := not settled and cycles.count > options.max_cycles / 2) or settled:
            break
        cycles.set_noise(noise_sd)
    end = cycles.run(rules, (START_TOL if rough else FINAL_TOL) * tol)

    # 4. Return to the data's units.
    model = study.model(supports, study.lifted(cycles.modules, supports, rules))
    return model, replace(end, converged=end.converged and not cut_short)


class _Study:
    """The centred blocks, and how many observations they have."""

    def __init__(self, data: LinkedMatrices, options: SolverOptions, xp: Namespace) -> None:
        blocks, sizes = operators(data, xp, single=False), [axis.sizes for axis in data.axes]
        self.options, shape = options, (len(sizes[ROWS]), len(sizes[COLS]))
        rows = [[blocks.get((i, j)) for j in range(shape[COLS])] for i in range(shape[ROWS])]
        self._counts, self._means, squares = zip(
            *map(first_means, rows, sizes[ROWS], [options.center] * len(rows)), strict=True
        )
        lost = options.center is True  # the degree of freedom that a mean costs
        by_feature = [(n - lost) * (s > 0) for n, s in zip(self._counts, squares, strict=True)]
        self.dof = np.array([counts.sum(axis=1) for counts in by_feature])
        self._totals = np.array([s.sum(axis=1) for s in squares]) / self.dof.clip(1)
        # The blocks' sd as a row level times a column level: dividing by it keeps a module's rank.
        self._level = _two_way(np.sqrt(self._totals), self.dof > 0)
        self._variances, self._updates = self._level**2, 0
        blocks = {at: blocks[at] for at in sorted(blocks) if self.dof[at]}
        by_sample = [np.zeros((shape[ROWS], width)) for width in sizes[COLS]]
        # Each block's M and N, and the most observations that one of its columns and rows has.
        self._shapes, self._fullest = np.zeros((2, *shape, 2), int)
        for (i, j), block in blocks.items():
            block.standardize(self._means[i][j], np.ones(sizes[ROWS][i]))
            by_sample[j][i], counts = block.totals.column_counts, by_feature[i][j]
            self._shapes[i, j] = np.count_nonzero(counts), np.count_nonzero(by_sample[j][i]) - lost
            self._fullest[i, j] = min(by_sample[j][i].max(), self._shapes[i, j, ROWS]), counts.max()
        self._varies = [counts.any(axis=0) for counts in by_feature]
        self.presence = Presence([n > 0 for n in by_feature], [n > 0 for n in by_sample])
        self._observed = self.dof / self._shapes.prod(axis=2).clip(1)

        holes = len(blocks) < self.dof.size or any(b.units.holes for b in blocks.values())
        offsets = [np.zeros_like(means) for means in self._means]
        self._whole = FilledGrid(blocks, sizes, options.center, holes, self._level.copy(), offsets)
        self._long = long = ROWS if data.shape[ROWS] >= data.shape[COLS] else COLS
        most = min(data.shape[long] / (2 * shape[long]), MOST_COMPRESSED)
        compress = not holes and data.shape[1 - long] <= most
        self.grid = self._whole.compressed(long) if compress else self._whole

    def size(self, support: Support) -> tuple[int, int]:
        """Return a module's M and N: its observed features, and its samples less the means."""
        center = self.options.center
        means = len(support.cols) if center is True else center == "global"
        m, n = (self.presence.count(support, side) for side in SIDES)
        return m, max(n - means, 1)

    def soft(self, support: Support, inflation: float = 1.0) -> Shrinkage:
        """Return a module's soft threshold."""
        return soft_rule(inflation * self._edge(support))

    def evb(self, support: Support) -> Shrinkage:
        """Return a module's EVB rule. The published model, with no means, ignores its holes."""
        observed = min(self._edge(support) / noise_edge(*self.size(support)), 1) ** 2
        return evb_rule(*self.size(support), observed if self.options.center else 1.0)

    def _edge(self, support: Support) -> float:
        """Return √M + √N for the fullest column and row, since a hole carries no noise."""
        fullest = self._fullest[np.ix_(*support)]
        return noise_edge(
            fullest[..., ROWS].max(axis=1).sum(), fullest[..., COLS].max(axis=0).sum()
        )

    def noise(self, cycles: Cycles | None) -> Floats:
        """Return each block's noise sd, given the fit so far."""
        grid, median = self.grid, self.options.shrinkage is ShrinkageRule.SOFT
        variances = self._variances
        for at, block in grid.blocks.items():
            (m, n), scattered = self._shapes[at].tolist(), self._observed[at] < 1
            if not median and (scattered or min(m, n) > MOST_SPECTRUM):
                if cycles:
                    variances[at] = min(
                        cycles.residual_variance(at, self.dof[at]), self._totals[at]
                    )
            elif scattered == (cycles is not None):
                gram = grid.gram(
                    [at], int(np.argmax(block.shape)), cycles.modules if cycles else None
                )
                estimate = median_variance if median else noise_variance
                squares = np.linalg.eigvalsh(gram) * grid.noise_sd[at] ** 2
                variances[at] = estimate(squares, m, n) / self._observed[at]
        self._updates += 1
        least = max(np.sqrt(LEAST_NOISE), grid.has_holes / NOISE_STEP**self._updates)
        noise_sd = self._completed(np.sqrt(np.maximum(variances, (least * self._level) ** 2)))
        product, last = (_two_way(sd, self.dof) for sd in (noise_sd, grid.noise_sd))
        return product if grid.has_holes and np.any(product < FALLING * last) else noise_sd

    def _completed(self, noise_sd: Floats) -> Floats:
        """Give missing blocks the noise of their row set and column set, and drop chance.

        Dividing a shared module by levels that are no product of a row level and a column level
        raises its rank. So, outside the published model, what sampling error explains is removed.
        """
        known = self.dof > 0
        product = _two_way(noise_sd, self.dof)
        gaps = np.log(np.where(known, noise_sd / product, 1))
        free = known.sum() - known.any(axis=0).sum() - known.any(axis=1).sum() + 1
        if free > 0 and self.options.center and self.options.shrinkage is ShrinkageRule.PUBLISHED:
            chance = free + INTERACTION_MARGIN * np.sqrt(2 * free)
            gaps *= 1 - chance / max(2 * np.sum(self.dof * gaps**2), chance)
        return np.asarray(product * np.exp(gaps))

    def cycles(self, supports: Sequence[Support], grid: FilledGrid) -> Cycles:
        """Return empty modules on these supports."""
        masks = [np.array([self.presence.mask(s, side) for s in supports]) for side in SIDES]
        if grid is not self._whole:
            sets = np.repeat(np.arange(len(grid.sizes[self._long])), grid.sizes[self._long])
            masks[self._long] = np.array([np.isin(sets, s[self._long]) for s in supports])
        return Cycles(grid, masks, np.array([self.size(s) for s in supports]), self.options)

    def lifted(
        self, modules: Modules, supports: Sequence[Support], rules: Sequence[Shrinkage]
    ) -> Modules:
        """Undo the compression, by one pass over the data."""
        if self.grid is self._whole:
            return modules
        vectors = list(modules.vectors)
        vectors[self._long] = np.zeros((len(modules.owner), sum(self._whole.sizes[self._long])))
        cycles = self.cycles(supports, self._whole)
        return cycles.refit(self._long, modules._replace(vectors=vectors), rules)

    def model(self, supports: Sequence[Support], modules: Modules | None) -> Model:
        """Return the modules, with the ridge that their scores solve, the means and the noise."""
        factors, penalties = {}, {}
        for k, support in enumerate(supports):
            if modules and len(kept := np.flatnonzero((modules.owner == k) & (modules.values > 0))):
                (left, right), values, unshrunk, _ = modules.select(kept)
                factors[support] = left * values[:, None], right
                penalties[support] = Penalty(values * (unshrunk - values))
        means, score_means, noise_sd = [], [], []
        for i, (counts, varies) in enumerate(zip(self._counts, self._varies, strict=True)):
            fitted = self._means[i] + self._whole.offsets[i] * varies
            noise_sd.append(np.outer(self.grid.noise_sd[i], np.ones(len(varies))))
            means.append(shrunk := shrunk_means(fitted, counts, noise_sd[i], varies))
            if self.options.center and (seen := counts.any(axis=0)).any():
                shrunk[:, ~seen] = np.median(shrunk[:, seen], axis=1, keepdims=True)
            score_means.append(np.where(counts > 0, fitted, shrunk))
        return Model(factors, means, noise_sd, self._whole.sizes[COLS], score_means, penalties)


def _two_way(levels: Floats, weights: Floats | Bools) -> Floats:
    """Fit level = row level × column level, by weighted least squares on the logs."""
    rows, cols = levels.shape
    design = np.hstack([np.repeat(np.eye(rows), cols, axis=0), np.tile(np.eye(cols), (rows, 1))])
    root, logs = np.sqrt(1.0 * weights).ravel(), np.log(np.where(weights > 0, levels, 1)).ravel()
    # Where the blocks leave it open, a slight ridge on the columns leaves the units to the rows.
    system = np.vstack([design * root[:, None], 1e-6 * np.eye(rows + cols)[rows:]])
    effects = np.linalg.lstsq(system, np.append(logs * root, np.zeros(cols)))[0]
    return np.asarray(np.exp(design @ effects).reshape(rows, cols))
