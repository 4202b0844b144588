"""Interactions that are kept from a fit, to tell how good it is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from linkedmf.linalg.arrays import Floats, Ints, Singles
from linkedmf.linalg.kernels.products import singles
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.ids import ITEM, USER
from linkedmf.recommend.ranking import outranked
from linkedmf.recommend.scorer import Scorer

# The values of a choice, and the position of the one to start from.
Ladder: TypeAlias = tuple[Sequence[float], int]

# This share is held out, up to a number that tells fits apart. Too few tell nothing.
SHARE, MOST_HELD, FEWEST_HELD = 0.05, 5000, 50
# A held-out item is ranked among a sample of about so many, with popular ones the likeliest.
RIVALS = 2000
# An item's gain falls to half at this rank.
HALF_RANK = 5
# A gain is clear if it passes so many standard errors, and this share of the score.
EVIDENCE, LEAST_GAIN = 1.0, 0.001


def held_out(catalog: Catalog, rng: np.random.Generator) -> tuple[Catalog, Catalog] | None:
    """Return the interactions to fit and those to judge by, unless there are too few."""
    count = catalog.pairs.nnz
    chosen = rng.choice(count, min(int(SHARE * count), MOST_HELD), replace=False)
    for own, counts in zip((catalog.users, catalog.items), catalog.counts, strict=True):
        left = counts - np.bincount(own[chosen], minlength=len(counts))
        chosen = chosen[left[own[chosen]] > 0]
    if len(chosen) < FEWEST_HELD:
        return None
    held = np.zeros(count, bool)
    held[chosen] = True
    return catalog.where(~held), catalog.where(held)


def improves(gains: Floats, before: Floats) -> bool:
    """Whether one scorer's gains are clearly higher than another's."""
    change = gains - before
    error = change.std() / np.sqrt(len(change))
    return bool(change.mean() > max(EVIDENCE * error, LEAST_GAIN * abs(before.mean())))


def climb(
    ladders: Mapping[str, Ladder], gains: Callable[[dict[str, float]], Floats]
) -> dict[str, float]:
    """Move each choice in turn along its ladder, for as long as that clearly helps."""
    choices = {name: values[first] for name, (values, first) in ladders.items()}
    best = gains(choices)
    for name, (values, first) in ladders.items():
        for rungs in (values[:first][::-1], values[first + 1 :]):
            for value in rungs:
                if not improves(found := gains(choices | {name: value}), best):
                    break
                choices[name], best = value, found
            if choices[name] != values[first]:
                break
    return choices


@dataclass(frozen=True)
class Validation:
    """Judges scorers of `train` on `held`: by squared error if it has ratings, else by rank."""

    train: Catalog
    held: Catalog
    rivals: Ints
    weights: Singles  # the number of items that each rival stands for

    @classmethod
    def of(cls, train: Catalog, held: Catalog, rng: np.random.Generator) -> "Validation":
        """Draw the rivals."""
        counts = train.counts[ITEM]
        appeal = (counts + counts.mean()) * (counts > 0)
        chance = np.minimum(RIVALS * appeal / appeal.sum(), 1)
        if np.count_nonzero(counts) <= RIVALS:
            chance = np.sign(chance)
        rivals = np.flatnonzero(rng.random(len(chance)) < chance)
        return cls(train, held, rivals, singles(1 / chance[rivals]))

    def gains(self, scorer: Scorer) -> Floats:
        """Return how well each held-out interaction is predicted. Higher is better."""
        held = self.held
        raw = scorer.pairs(self.train, held.users, held.items, held.times)
        if held.rated:
            return np.asarray(-((scorer.scale(raw) - held.pairs.data) ** 2))
        tiles = scorer.tiles(self.train, self.rivals)
        above = outranked(tiles, held.pairs, self.rivals, self.train.pairs, raw, self.weights)
        # Each user counts the same, as in `evaluate`.
        weights = 1 / held.counts[USER][held.users]
        return np.asarray(weights / weights.mean() * HALF_RANK / (HALF_RANK + above))
