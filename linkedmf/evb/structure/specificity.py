"""Which components are specific to some column sets, with samples as the replicates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from linkedmf.evb.structure.correlation import chance_limit
from linkedmf.core.grid.presence import Support
from linkedmf.evb.rotation import sparsest
from linkedmf.evb.structure.sharing import Part
from linkedmf.evb.structure.signals import Signal, noise_limit
from linkedmf.linalg.arrays import Bools, Floats, spans

# A component is specific to the sets in which its variance is so many times that in the others,
# if chance would give that ratio less often than this.
LEAST_RATIO, LEVEL = 4.0, 0.01
# The median of a squared normal value, and the share of a sample's information that a median keeps.
MEDIAN_SQUARE, MEDIAN_EFFICIENCY = 0.4549, 0.37
# A component can cancel another in some samples if it has this share of that one's variance there.
RIVAL_SHARE = 0.25
POINT = 2.02
LEAST_FAINT = 0.01
ROTATION_STEPS, ROTATION_TOL = 100, 1e-5


@dataclass(frozen=True)
class Component:
    """In row set i it is basis @ loadings[i] times the scores, in the column sets of its support."""

    support: Support
    scores: Floats
    loadings: dict[int, Floats]


def by_column_sets(parts: Sequence[Part], signals: Sequence[Signal]) -> Iterator[Component]:
    """Yield the parts' components, each on the column sets that the evidence gives it.

    A specific component that is faintly present elsewhere leaves a weak one on all column sets.
    """
    data = signals[0].state.data
    cohort, centered = (
        np.repeat(np.arange(len(data.widths)), data.widths),
        data.options.center is True,
    )
    scores, loadings, covers = _rotated(parts, signals)
    seen = np.array([signal.seen for signal in signals]).T @ covers
    scores = scores * seen
    # The precision of a score, which is also the component's variance in units of the noise.
    strengths = np.array(
        [s.share * np.vecdot(a.T, a.T) for s, a in zip(signals, loadings, strict=True)]
    )
    members = cohort == np.arange(len(data.widths))[:, None]
    squares, all_dof = members @ scores**2, np.maximum(members @ seen.astype(float) - centered, 0)
    # A contrast between column sets belongs to them all, whichever lies further from the mean.
    between = (data.options.center == "global") * (members @ scores) ** 2 / all_dof.clip(1)
    contrasts = 2 * between.sum(axis=0) > squares.sum(axis=0)
    for r in range(scores.shape[1]):
        rows, z, dof = np.flatnonzero(covers[:, r]).tolist(), scores[:, r], all_dof[:, r]
        own, strength = {i: loadings[i][:, r] for i in rows}, strengths[:, r].sum()
        inside = _stronger_sets(strength * squares[:, r], dof)
        outside, within = ~inside & (dof > 0), inside[cohort]
        if outside.any() and not contrasts[r]:
            high, low = (
                strength * squares[sets, r].sum() / dof[sets].sum() for sets in (inside, outside)
            )
            rivals = strengths[rows].sum(axis=0) * squares[outside].sum(axis=0) / dof[outside].sum()
            count = int(np.count_nonzero(rivals > RIVAL_SHARE * high))
            values = strength * z[within & seen[:, r]] ** 2
            if _beyond_chance(values, dof[inside].sum(), low, dof[outside].sum(), count):
                n = dof[outside].sum()
                m = sum(signals[i].state.data.features for i in rows)
                faint = low * n > max(noise_limit(n, 4) + 4 * min(m, n), LEAST_FAINT * high * n)
                share = faint * low / high
                yield Component(
                    Support.of(rows, np.flatnonzero(inside).tolist()),
                    z * within * np.sqrt(1 - share),
                    own,
                )
                if not faint:
                    continue
                z = z * np.where(within, np.sqrt(share), 1)
        yield Component(Support.of(rows, range(len(dof))), z, own)


def _rotated(
    parts: Sequence[Part], signals: Sequence[Signal]
) -> tuple[Floats, list[Floats], Bools]:
    """Return all scores, each row set's loadings, and row sets × components: which have them.

    The basis is that in which components are near zero in most column sets. Components on the same
    row sets mix freely. One also takes back what chance correlation gave to exactly shared ones.
    """
    scores, ranks = np.hstack([part.scores for part in parts]), [p.scores.shape[1] for p in parts]
    covers = np.repeat(
        [[i in part.loadings for part in parts] for i in range(len(signals))], ranks, 1
    )
    loadings = [np.zeros((signal.basis.shape[1], sum(ranks))) for signal in signals]
    for part, place in zip(parts, spans(ranks), strict=True):
        for i, loading in part.loadings.items():
            loadings[i][: len(loading), place] = loading
    seen = np.array([signal.seen for signal in signals]).T @ covers
    sd = np.sqrt(np.sum(scores**2, axis=0) / seen.sum(axis=0))
    scores, loadings = scores / sd, [loading * sd for loading in loadings]

    within = np.all(covers[:, :, None] <= covers[:, None], axis=0)
    # Loadings tell chance correlation from sharing only where sharing is exact. Elsewhere a shared
    # component and a specific one rightly have like loadings, which must not be rotated apart.
    group = np.repeat([0 if part.exact else k for k, part in enumerate(parts, 1)], ranks)
    features = np.array([signal.weight * signal.state.data.features for signal in signals])
    by_row_set = [
        signal.weight * loading.T @ loading * (group[:, None] == group)
        + np.eye(len(sd)) * m / max(signal.shares.sum(), 1)
        for signal, loading, m in zip(signals, loadings, features, strict=True)
    ]
    precisions = sum(s.share * np.vecdot(a.T, a.T) for s, a in zip(signals, loadings, strict=True))
    uncertainty = np.where(seen, 1 / (1 + precisions), 1)
    places = spans(signals[0].state.data.widths)
    by_column_set = [
        scores[at].T @ scores[at] + np.diag(uncertainty[at].sum(axis=0)) for at in places
    ]
    widths, mix = np.array(signals[0].state.data.widths, float), np.eye(len(sd))
    # With little weight on the loadings, the scores' zeros are found from afar.
    for weight in (min(widths.sum() / features.sum(), 1), 1):
        inverse = np.linalg.inv(mix)
        moments = inverse.T @ np.array(by_row_set) @ inverse, mix @ np.array(by_column_set) @ mix.T
        sizes = weight * features, widths
        mix = sparsest(moments, sizes, within, ROTATION_STEPS, ROTATION_TOL) @ mix
    inverse = np.linalg.inv(mix)
    return (
        scores @ mix.T,
        [a @ inverse * has for a, has in zip(loadings, covers, strict=True)],
        covers,
    )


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


def _beyond_chance(inside: Floats, dof: float, outside: float, outside_dof: float, rivals: int) -> bool:
    """Whether the share of a component's variance that lies inside passes what a rotation can give.

    `inside` has the squared scores there, and `outside` is their mean elsewhere, in units of the
    noise. The variance inside comes from the median, so that a few extreme samples are no evidence.
    With its `rivals`, the component spans a space in which some direction always lies mostly
    inside. That direction's share has the law of a largest squared canonical correlation.
    """
    high, low = dof * (np.median(inside) / MEDIAN_SQUARE + 1), outside_dof * (outside + 1)
    limit = chance_limit(np.array(rivals + 1), np.array(dof), np.array(dof + outside_dof + 1), POINT)
    return bool(high / (high + low) > limit)
