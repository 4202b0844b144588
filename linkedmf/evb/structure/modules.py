"""From the row sets' signals to modules: shared by evidence, specific by evidence, then scored."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from linkedmf.core.grid.layouts import observable
from linkedmf.core.grid.presence import COLS, ROWS, Presence, Support
from linkedmf.core.result.projection import Penalty
from linkedmf.evb.structure.sharing import split
from linkedmf.evb.structure.signals import Signal
from linkedmf.evb.structure.specificity import Component, by_column_sets
from linkedmf.evb.structure.weak_loadings import with_weak_loadings
from linkedmf.linalg.arrays import Floats, spans
from linkedmf.linalg.factors import Factors, principal_axes

# In units of the noise, a component with a smaller sum of squares is what rounding left of another.
LEAST_SQUARES = 4.0
# Samples whose shares of a row set round to the same multiple of this are scored alike.
SHARE_STEP = 0.05



def modules_of(
    signals: Sequence[Signal],
    presence: Presence,
    listed: Sequence[Support] | None,
    max_rank: int | None,
) -> tuple[dict[Support, Factors], dict[Support, Penalty]]:
    """Return the modules, and the ridge that each one's scores solve."""

    def may_share(rows: Collection[int]) -> bool:
        return listed is None or any(set(rows) <= set(support.rows) for support in listed)

    order = np.argsort([-s.weight * np.vdot(s.scores, s.scores) for s in signals]).tolist()
    signals = [
        with_weak_loadings(signal, [signals[k] for k in order if k != i and may_share((i, k))])
        for i, signal in enumerate(signals)
    ]
    if not (parts := split(signals, may_share)):
        return {}, {}
    members = defaultdict(list)
    for component in by_column_sets(parts, signals):
        for support in observable([component.support], presence):
            for placed in _placed(replace(component, support=support), listed, presence):
                members[placed.support].append(placed)
    places = spans(signal.basis.shape[1] for signal in signals)
    loadings = {s: _loadings(group, places, presence) for s, group in members.items()}
    loadings = _strongest(loadings, presence, max_rank)
    if not loadings:
        return {}, {}
    penalties = {s: _penalty(s, left, places, signals, presence) for s, left in loadings.items()}
    scores = _scores(loadings, penalties, places, signals, presence)
    modules = {}
    for support, left in loadings.items():
        lifted = np.zeros((len(left), sum(presence.sizes[ROWS])))
        for i in support.rows:
            basis = signals[i].basis
            lifted[:, spans(presence.sizes[ROWS])[i]] = (
                left[:, places[i]].astype(basis.dtype) @ basis.T
            )
        modules[support] = lifted, scores[support]
    return modules, penalties


def _placed(
    component: Component, listed: Sequence[Support] | None, presence: Presence
) -> Iterator[Component]:
    """Put a component in the smallest listed module that holds most of it, and likewise the rest."""
    if listed is None:
        yield component
        return
    rows, cols = map(set, component.support)
    by_row = {i: np.sum(component.loadings[i] ** 2) for i in rows}
    by_column = {j: np.sum(component.scores[spans(presence.sizes[COLS])[j]] ** 2) for j in cols}

    def held(support: Support) -> tuple[float, int]:
        squares = sum(by_row.get(i, 0) for i in support.rows) * sum(
            by_column.get(j, 0) for j in support.cols
        )
        return squares, -len(support.rows) * len(support.cols)

    if listed and held(best := max(listed, key=held))[0] > LEAST_SQUARES:
        within = np.repeat(
            [j in cols for j in range(len(presence.sizes[COLS]))], presence.sizes[COLS]
        )
        yield Component(best, component.scores * within, {i: component.loadings[i] for i in rows})
        for rest in (rows - set(best.rows), cols), (rows & set(best.rows), cols - set(best.cols)):
            yield from _placed(replace(component, support=Support.of(*rest)), listed, presence)


def _loadings(
    components: Sequence[Component], places: Sequence[slice], presence: Presence
) -> Floats:
    """Return a module's principal axes in the row sets' bases, for scores of unit variance."""
    support = components[0].support
    left = np.zeros((len(components), places[-1].stop))
    for row, component in zip(left, components, strict=True):
        for i in set(support.rows) & set(component.loadings):
            row[places[i]] = component.loadings[i]
    right = np.array([component.scores for component in components]) * presence.mask(support, COLS)
    left = principal_axes(left, right)[0]
    return np.asarray(
        left[np.vecdot(left, left) > LEAST_SQUARES] / presence.count(support, COLS) ** 0.5
    )


def _strongest(
    loadings: Mapping[Support, Floats], presence: Presence, most: int | None
) -> dict[Support, Floats]:
    """Return the modules with at most so many components in all, and none that is empty."""
    squares = {s: np.vecdot(left, left) * presence.count(s, COLS) for s, left in loadings.items()}
    ranked = np.sort(np.concatenate([[0], *squares.values()]))[::-1]
    least = ranked[min(most or len(ranked), len(ranked) - 1)]
    return {
        s: left[squares[s] > least] for s, left in loadings.items() if (squares[s] > least).any()
    }


def _penalty(
    support: Support,
    left: Floats,
    places: Sequence[slice],
    signals: Sequence[Signal],
    presence: Presence,
) -> Penalty:
    """Return the ridge under which a regression on the loadings shrinks the scores as EVB does."""
    n, inside = presence.count(support, COLS), [signals[i] for i in support.rows]
    m = sum(signal.weight * signal.state.data.features for signal in inside)
    squares = n * sum(
        signals[i].weight * signals[i].share * np.sum(left[:, places[i]] ** 2, axis=1)
        for i in support.rows
    )
    return Penalty(np.sqrt(squares / (squares + 2 * (m + n))))


def _scores(
    loadings: Mapping[Support, Floats],
    penalties: Mapping[Support, Penalty],
    places: Sequence[slice],
    signals: Sequence[Signal],
    presence: Presence,
) -> dict[Support, Floats]:
    """Regress each sample's data on all the loadings, as `transform` does for a new sample."""
    supports, widths = list(loadings), presence.sizes[COLS]
    left, ranks = (
        np.vstack([np.zeros((0, places[-1].stop)), *loadings.values()]),
        [len(a) for a in loadings.values()],
    )
    shares = np.array([signal.shares for signal in signals])
    ridge = np.diag(np.concatenate([penalty.ridge for penalty in penalties.values()]))
    keys = np.vstack([np.repeat(np.arange(len(widths)), widths), np.ceil(shares / SHARE_STEP)])
    group = np.unique(keys, axis=1, return_inverse=True)[1]
    shares = np.array([(np.bincount(group, share) / np.bincount(group))[group] for share in shares])
    scores, grams = np.zeros((len(group), len(left))), []
    for signal, place, share in zip(signals, places, shares, strict=True):
        measured = signal.residual_scores(signal.basis) / signal.shares.clip(1e-9)[:, None]
        scores += signal.precision * share[:, None] * (signal.fitted + measured) @ left[:, place].T
        grams.append(signal.precision * left[:, place] @ left[:, place].T)
    for samples in np.split(np.argsort(group), np.cumsum(np.bincount(group))[:-1]):
        share = shares[:, samples[0]]
        active = np.repeat([presence.mask(s, COLS)[samples[0]] for s in supports], ranks)
        system = np.tensordot(share, grams, 1) + ridge
        solved = np.linalg.solve(system[np.ix_(active, active)], scores[np.ix_(samples, active)].T)
        scores[samples] = 0
        scores[np.ix_(samples, active)] = solved.T
    return dict(zip(supports, (scores[:, at].T for at in spans(ranks)), strict=True))
