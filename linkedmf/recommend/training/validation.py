"""Interactions that are kept from a fit, to tell how good it is."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from linkedmf.linalg.arrays import Floats, Ints, Singles
from linkedmf.linalg.kernels.products import singles
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.ids import ITEM, USER
from linkedmf.recommend.ranking import count_above
from linkedmf.recommend.scorer import Scorer

# This share of the interactions is held out. MOST_HELD are enough to tell fits apart, and under
# FEWEST_HELD would tell nothing, so then none is.
SHARE, MOST_HELD, FEWEST_HELD = 0.05, 5000, 50
# A held-out item is ranked among a sample of about this many, with popular ones the likeliest.
SAMPLED_ITEMS = 2000
# An item's gain falls to half when this many others outrank it.
HALF_RANK = 5
# A gain is clear if it passes this many standard errors, and this share of the score.
LEAST_Z, LEAST_GAIN = 1.0, 0.001


class Options(NamedTuple):
    """The values that a hyperparameter may take, in order, and the one to try first."""

    values: Sequence[float]
    first: float


def hold_out(catalog: Catalog, rng: np.random.Generator) -> tuple[Catalog, Catalog] | None:
    """Return the interactions to fit and those to judge by, unless there are too few.

    Every user and item keeps an interaction to fit.
    """
    count = catalog.pairs.nnz
    chosen = rng.choice(count, min(int(SHARE * count), MOST_HELD), replace=False)
    for ids, counts in zip((catalog.users, catalog.items), catalog.counts, strict=True):
        left = counts - np.bincount(ids[chosen], minlength=len(counts))
        chosen = chosen[left[ids[chosen]] > 0]
    if len(chosen) < FEWEST_HELD:
        return None
    held = np.zeros(count, bool)
    held[chosen] = True
    return catalog.where(~held), catalog.where(held)


def improves(gains: Floats, before: Floats) -> bool:
    """Whether one scorer's gains are clearly higher than another's."""
    change = gains - before
    error = change.std() / np.sqrt(len(change))
    return bool(change.mean() > max(LEAST_Z * error, LEAST_GAIN * abs(before.mean())))


def coordinate_search(
    options: Mapping[str, Options], gains: Callable[[dict[str, float]], Floats]
) -> dict[str, float]:
    """Move one hyperparameter at a time down its values, or else up, while that clearly helps."""
    choices = {name: option.first for name, option in options.items()}
    best = gains(choices)
    for name, (values, first) in options.items():
        at = values.index(first)
        for direction in (values[:at][::-1], values[at + 1 :]):
            for value in direction:
                if not improves(found := gains(choices | {name: value}), best):
                    break
                choices[name], best = value, found
            if choices[name] != first:
                break
    return choices


class Validation(NamedTuple):
    """Judges scorers of `train` on `held`: by squared error if it has ratings, else by rank."""

    train: Catalog
    held: Catalog
    sample: Ints
    weights: Singles  # the number of items that each of the sample stands for

    @classmethod
    def of(cls, train: Catalog, held: Catalog, rng: np.random.Generator) -> "Validation":
        """Draw the sample of items that the held-out ones are ranked among."""
        counts = train.counts[ITEM]
        appeal = (counts + counts.mean()) * (counts > 0)
        chance = np.minimum(SAMPLED_ITEMS * appeal / appeal.sum(), 1)
        if np.count_nonzero(counts) <= SAMPLED_ITEMS:
            chance = np.sign(chance)
        sample = np.flatnonzero(rng.random(len(chance)) < chance)
        return cls(train, held, sample, singles(1 / chance[sample]))

    def gains(self, scorer: Scorer) -> Floats:
        """Return how well each held-out interaction is predicted. Higher is better."""
        held = self.held
        raw = scorer.pairs(self.train, held.users, held.items, held.times)
        if held.rated:
            return np.asarray(-((scorer.scale(raw) - held.pairs.data) ** 2))
        tiles = scorer.tiles(self.train, self.sample)
        above = count_above(tiles, held.pairs, self.sample, self.train.pairs, raw, self.weights)
        # Each user counts the same, as in `evaluate`.
        weights = 1 / held.counts[USER][held.users]
        return np.asarray(weights / weights.mean() * HALF_RANK / (HALF_RANK + above))
