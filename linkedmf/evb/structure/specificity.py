"""Which components are specific to some column sets, with samples as the replicates."""

from collections.abc import Iterator

import numpy as np

from linkedmf.core.grid.presence import Support
from linkedmf.evb.structure.components import Components
from linkedmf.evb.structure.correlation import ONCE_IN_100, chance_limit
from linkedmf.evb.structure.signals import noise_limit
from linkedmf.linalg.arrays import Bools, Floats, spans

# A component can be specific to the sets in which its variance is so many times that in the others.
LEAST_RATIO = 4.0
# The median of a squared standard normal value.
MEDIAN_SQUARE = 0.4549
# A component can cancel another in some samples if it has this share of that one's variance there.
RIVAL_SHARE = 0.25
# Under this share of its variance, what a component has in other sets is the rotation's error.
LEAST_FAINT = 0.01
# The weakest m × n component that EVB keeps has a sum of squares of about this times min(m, n).
WEAKEST = 4.0


def by_column_sets(found: Components) -> Iterator[tuple[int, Support, Floats]]:
    """Yield each component with the sets that the evidence gives it, and its scores there.

    A specific component that is faintly present elsewhere is yielded twice: the faint part is on
    all column sets.
    """
    widths, center = found.signals[0].widths, found.signals[0].state.data.options.center
    cohort, places = np.repeat(np.arange(len(widths)), widths), spans(widths)
    counts = np.array([found.seen[place].sum(axis=0) for place in places])
    all_dof = np.maximum(counts - (center is True), 0)
    squares = np.array([np.sum(found.scores[place] ** 2, axis=0) for place in places])
    # Under one mean for all, a contrast between column sets belongs to them all.
    between = np.array([found.scores[place].sum(axis=0) for place in places]) ** 2 / counts.clip(1)
    contrasts = (center == "global") & (2 * between.sum(axis=0) > squares.sum(axis=0))

    for r, (scores, dof) in enumerate(zip(found.scores.T, all_dof.T, strict=True)):
        rows = np.flatnonzero(found.row_sets[:, r]).tolist()
        strengths = found.strengths[rows].sum(axis=0)
        inside = _stronger_sets(strengths[r] * squares[:, r], dof)
        outside, share = ~inside & (dof > 0), 1.0
        if outside.any() and not contrasts[r]:
            n_in, n_out, within = dof[inside].sum(), dof[outside].sum(), inside[cohort]
            high = strengths[r] * squares[inside, r].sum() / n_in
            lows = strengths * squares[outside].sum(axis=0) / n_out
            # The median keeps a few extreme samples from being evidence.
            values = scores[within & found.seen[:, r]]
            typical = strengths[r] * np.median((values - (center is True) * np.median(values)) ** 2)
            rivals = int(np.count_nonzero(lows > RIVAL_SHARE * high))
            if _beyond_chance(typical / MEDIAN_SQUARE, n_in, lows[r], n_out, rivals):
                m = sum(found.signals[i].features for i in rows)
                least = (noise_limit(n_out, 1) + WEAKEST * min(m, n_out)) / n_out
                share = lows[r] / high * (lows[r] > max(least, LEAST_FAINT * high))
                support = Support.of(rows, np.flatnonzero(inside).tolist())
                yield r, support, scores * within * np.sqrt(1 - share)
                scores = scores * np.where(within, np.sqrt(share), 1)
        if share:
            yield r, Support.of(rows, range(len(widths))), scores


def _stronger_sets(squares: Floats, dof: Floats) -> Bools:
    """Mark the column sets in which a component is much stronger, or all if there are none such.

    `squares` are in units of the noise. The sets are cut where two variances are most likely.
    """
    seen = np.flatnonzero(dof > 0)
    order, inside = seen[np.argsort(-squares[seen] / dof[seen])], np.ones(len(dof), bool)
    if len(order) > 1:
        sums = np.cumsum([squares[order], dof[order]], axis=1)
        high, low = sums[:, :-1], sums[:, -1:] - sums[:, :-1]
        cut = np.argmin(sum(n * np.log1p(total / n) for total, n in (high, low)))
        if high[0, cut] / high[1, cut] > LEAST_RATIO * low[0, cut] / low[1, cut]:
            inside = np.isin(np.arange(len(dof)), order[: cut + 1])
    return inside


def _beyond_chance(high: float, n_in: float, low: float, n_out: float, rivals: int) -> bool:
    """Whether a component's variances inside and outside differ more than a rotation can make them.

    With its `rivals`, it spans a space in which some direction always lies mostly inside. That
    direction's share has the law of a largest squared canonical correlation, with the samples
    inside as the other space. The variances are in units of the noise, which is added to both.
    """
    inside, outside = n_in * (high + 1), n_out * (low + 1)
    limit = chance_limit(rivals + 1, n_in, n_in + n_out + 1, ONCE_IN_100)
    return bool(inside / (inside + outside) > limit)
