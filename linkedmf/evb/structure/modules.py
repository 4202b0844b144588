"""From the row sets' signals to modules: shared by evidence, specific by evidence, then scored."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from linkedmf.core.grid.layouts import observable
from linkedmf.core.grid.presence import COLS, ROWS, Presence, Support
from linkedmf.core.result.projection import Penalty
from linkedmf.evb.structure.components import Components, rotated_components
from linkedmf.evb.structure.scoring import penalty, scores_of
from linkedmf.evb.structure.sharing import split
from linkedmf.evb.structure.signals import Signal, strongest_first
from linkedmf.evb.structure.specificity import by_column_sets
from linkedmf.evb.structure.weak_loadings import with_weak_loadings
from linkedmf.linalg.arrays import Floats, spans
from linkedmf.linalg.factors import Factors, principal_axes

# In units of the noise, a component with a smaller sum of squares is what rounding left of another.
LEAST_SQUARES = 4.0


def modules_of(
    signals: Sequence[Signal],
    presence: Presence,
    listed: Sequence[Support] | None,
    max_rank: int | None,
) -> tuple[dict[Support, Factors], dict[Support, Penalty], list[Signal]]:
    """Return the modules, among any `listed`, their scores' ridges, and the final signals."""

    def may_share(rows: Collection[int]) -> bool:
        return listed is None or any(set(rows) <= set(support.rows) for support in listed)

    order = strongest_first(signals)
    signals = [
        with_weak_loadings(signal, [signals[k] for k in order if k != i and may_share((i, k))])
        for i, signal in enumerate(signals)
    ]
    if not any(signal.scores.size for signal in signals):
        return {}, {}, signals
    found = rotated_components(split(signals, may_share), signals)
    loadings, totals = _grouped(found, presence, listed)
    signals = [signal.centered_as(total) for signal, total in zip(signals, totals, strict=True)]
    if not (loadings := _strongest(loadings, presence, max_rank)):
        return {}, {}, signals
    penalties = {s: penalty(a, signals, presence.count(s, COLS)) for s, a in loadings.items()}
    scores = scores_of(loadings, penalties, signals, presence)

    modules, features = {}, spans(presence.sizes[ROWS])
    for support, right in scores.items():
        left = np.zeros((len(right), features[-1].stop))
        for i in support.rows:
            basis = signals[i].basis
            left[:, features[i]] = loadings[support][i].T.astype(basis.dtype) @ basis.T
        modules[support] = left, right
    return modules, penalties, signals


def _grouped(
    found: Components, presence: Presence, listed: Sequence[Support] | None
) -> tuple[dict[Support, list[Floats]], list[Floats]]:
    """Return each module's principal axes in each row set's basis, for scores of unit variance.

    Also returns each row set's total signal, as scores in its basis.
    """
    sizes = [len(loading) for loading in found.loadings]
    stacked, row_set = np.vstack(found.loadings), np.repeat(np.arange(len(sizes)), sizes)
    members, columns = defaultdict(list), spans(presence.sizes[COLS])
    for r, wanted, scores in by_column_sets(found):
        squares = np.outer(found.strengths[:, r], [scores[at] @ scores[at] for at in columns])
        for linked in observable([wanted], presence):
            for home, part in _homes(linked, squares, listed):
                inside = np.repeat(np.isin(range(len(columns)), part.cols), presence.sizes[COLS])
                members[home].append((stacked[:, r] * np.isin(row_set, part.rows), scores * inside))
    loadings, total, cuts = {}, np.zeros((len(found.scores), len(stacked))), np.cumsum(sizes)[:-1]
    for support, pairs in members.items():
        left, right = map(np.array, zip(*pairs, strict=True))
        total += right.T @ left
        axes = principal_axes(left, right)[0].T / presence.count(support, COLS) ** 0.5
        loadings[support] = np.split(axes, cuts)
    return loadings, np.split(total, cuts, axis=1)


def _homes(
    wanted: Support, squares: Floats, listed: Sequence[Support] | None
) -> Iterator[tuple[Support, Support]]:
    """Yield the module that takes a component, with the part of its sets that the module takes.

    That is the smallest listed module that holds most of its `squares`, which are by block. What is
    left over goes to others in the same way.
    """

    def overlap(support: Support) -> Support:
        return Support.of(*(set(a) & set(b) for a, b in zip(support, wanted, strict=True)))

    def merit(support: Support) -> tuple[float, int]:
        return squares[np.ix_(*overlap(support))].sum(), -len(support.rows) * len(support.cols)

    home = max([wanted] if listed is None else listed, key=merit, default=None)
    if home and merit(home)[0] > LEAST_SQUARES:
        yield home, (taken := overlap(home))
        rows, cols = (set(a) - set(b) for a, b in zip(wanted, taken, strict=True))
        for rest in Support.of(rows, wanted.cols), Support.of(taken.rows, cols):
            yield from _homes(rest, squares, listed)


def _strongest(
    loadings: Mapping[Support, list[Floats]], presence: Presence, most: int | None
) -> dict[Support, list[Floats]]:
    """Return the modules with at most so many components in all, and none that is empty."""
    squares = {
        support: np.sum(np.vstack(module) ** 2, axis=0) * presence.count(support, COLS)
        for support, module in loadings.items()
    }
    ranked = np.sort(np.concatenate([[0], *squares.values()]))[::-1]
    least = max(ranked[min(most or len(ranked), len(ranked) - 1)], LEAST_SQUARES)
    kept = {support: values > least for support, values in squares.items()}
    return {s: [a[:, kept[s]] for a in module] for s, module in loadings.items() if kept[s].any()}
