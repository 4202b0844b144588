"""A row set as the fit sees it: standardised blocks, and which of their cells are observed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linkedmf.core.moderation import moderated
from linkedmf.core.result.solution import SolverOptions
from linkedmf.evb.means import first_means
from linkedmf.linalg.arrays import Floats, Ints
from linkedmf.linalg.blocks.base import BlockOperator

# Features are correlated, so tens of thousands of them say far less than as many independent ones
# would. A row set counts as at most this many features for each of its samples.
FEATURES_PER_SAMPLE = 20
# A step toward the optimum of a line with holes takes at least this share of it as observed.
# Any share above one half lowers the free energy, wherever the holes lie.
LEAST_STEP_SHARE = 0.6
# A pattern of holes gets a posterior covariance of its own if this share of its set has it.
RAREST_PATTERN = 1 / 64
# A variance with fewer degrees of freedom than this borrows the rest from the other features.
FEW_DOF = 8


@dataclass(frozen=True)
class Groups:
    """One side's lines (features, or samples), grouped by their pattern of holes.

    The lines of a group share one posterior covariance. A line with no value is in no group.

    Attributes
    ----------
    sets, members, sizes
        Each group's set, its lines in that set, and its degrees of freedom.
    shares, step_shares
        Groups × the other side's sets: the share that is observed, and the share that a step takes.
    """

    sets: Ints
    members: Sequence[Ints | slice]
    sizes: Floats
    shares: Floats
    step_shares: Floats

    @classmethod
    def of(cls, shares: Sequence[Floats], *, centered: bool) -> "Groups":
        """Group lines by their `shares`: for each set, the other side's sets × its lines."""
        groups: list[tuple[Any, ...]] = []
        for position, share in enumerate(shares):
            levels = np.add(share > 0, share > LEAST_STEP_SHARE, dtype=np.uint64)
            seen = np.flatnonzero(levels.any(axis=0))
            keys = (3 ** np.arange(len(levels), dtype=np.uint64) @ levels)[seen]
            _, pattern, counts = np.unique(keys, return_inverse=True, return_counts=True)
            pattern[counts[pattern] < RAREST_PATTERN * len(seen)] = -1
            for lines in (seen[pattern == key] for key in np.unique(pattern)):
                members = slice(None) if len(lines) == share.shape[1] else lines
                size = len(lines) * (1 - centered / len(seen))
                step = np.array([0, LEAST_STEP_SHARE, 1])[levels[:, members].max(axis=1)]
                groups.append((position, members, size, share[:, members].mean(axis=1), step))
        sets, all_members, sizes, *by_set = ([group[at] for group in groups] for at in range(5))
        observed, steps = (np.reshape(each, (len(groups), len(shares[0]))) for each in by_set)
        return cls(np.array(sets, int), all_members, np.array(sizes), observed, steps)


class RowSet:
    """The blocks of one row set, centred, and divided by their features' standard deviations.

    Attributes
    ----------
    blocks
        The blocks in which some feature varies, by column set.
    counts, dof, means
        (column sets, features): the observations, the degrees of freedom that centring leaves,
        and what was subtracted. A feature that does not vary has no degree of freedom.
    sd
        What each feature was divided by. One with few values borrows from the others.
        Binary values stay as they are.
    sample_shares
        For each column set, the share of its block's features that each sample has.
    weight
        The power to which the row set's likelihood is raised: 1, or less for a very large one.
    """

    def __init__(
        self,
        blocks: Sequence[BlockOperator | None],
        height: int,
        widths: Sequence[int],
        options: SolverOptions,
        family: str,
    ) -> None:
        self.widths, self.options, self.family = widths, options, family
        self.counts, self.means, squares = first_means(blocks, height, options.center)
        self.blocks = {j: block for j, block in enumerate(blocks) if block and squares[j].any()}
        varies = np.outer(squares.any(axis=1), squares.any(axis=0))
        self.dof = np.maximum(self.counts - (options.center is True), 0) * varies
        pooled = None if options.noise == "block" else 0
        variances = squares.sum(axis=pooled) / np.maximum(self.dof.sum(axis=pooled), 1)
        if pooled == 0 and variances.any():
            dof = self.dof.sum(axis=0)
            borrowed = np.maximum(min(FEW_DOF, dof.max()) - dof, 0)
            typical = variances[borrowed == 0].mean()
            variances = moderated(dof * variances, dof, typical, borrowed)
        self.sd: Floats = np.sqrt(np.where(variances > 0, variances, 1)) * np.ones(height)
        self.sample_shares = [np.zeros(width) for width in widths]
        for j, block in self.blocks.items():
            self.sample_shares[j] = block.totals.column_counts / np.count_nonzero(self.counts[j])
            if family != "binary":
                block.standardize(self.means[j], 1 / self.sd)
        self.samples = np.array([np.count_nonzero(shares) for shares in self.sample_shares])
        self.features = int(np.count_nonzero(self.dof.any(axis=0)))
        self.weight = min(
            FEATURES_PER_SAMPLE * int(self.samples.sum()) / max(self.features, 1), 1.0
        )
        self.dtype = np.result_type(np.float32, *{block.dtype for block in self.blocks.values()})
        # The best means of complete Gaussian blocks do not depend on the fit.
        holes = any(block.units.holes for block in self.blocks.values())
        self.means_move = bool(options.center) and (
            holes or family == "binary" or (options.center == "global" and len(widths) > 1)
        )

    def groups(self) -> tuple[Groups, Groups]:
        """Group the features, and the samples, by their holes."""
        features = self.counts * (self.dof > 0) / self.samples.clip(1)[:, None]
        samples = [shares[None] for shares in self.sample_shares]
        centered = self.options.center is True
        return Groups.of([features], centered=False), Groups.of(samples, centered=centered)
