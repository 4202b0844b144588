"""What a fit leaves: a vector for each user and each item, and the way from those to scores."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeAlias

import numpy as np
from scipy.special import expit, ndtr

from linkedmf.linalg.arrays import Array, Floats, Ints, Namespace, Singles
from linkedmf.linalg.kernels.products import pair_products
from linkedmf.recommend.data.catalog import Catalog

# Outlying ratings are judged against the quantiles TAIL and 1 − TAIL, of at most MOST_SORTED.
TAIL, MOST_SORTED = 0.01, 10**6

# From some users to their raw scores of a fixed list of items.
Tiles: TypeAlias = Callable[[Ints], Array]


@dataclass(frozen=True)
class Scale:
    """From a raw score x to the caller's scale: offset + unit · link(x + shift), within a range."""

    offset: float = 0.0
    unit: float = 1.0
    link: Literal["identity", "logistic", "probit"] = "identity"
    lowest: float = -np.inf
    highest: float = np.inf
    shift: float = 0.0

    @classmethod
    def standardizing(cls, ratings: Floats) -> "Scale":
        """Return the scale on which these ratings have mean 0 and variance 1.

        Its range leaves out outliers, such as 99 for "no answer". An outlier is further from the
        middle 98% of the ratings than that interval is wide.
        """
        low, high = np.quantile(ratings[:: 1 + len(ratings) // MOST_SORTED], [TAIL, 1 - TAIL])
        if high > low:
            ratings = np.clip(ratings, low - (high - low), high + (high - low))
        limits = float(ratings.min()), float(ratings.max())
        return cls(float(ratings.mean()), float(ratings.std()) or 1.0, "identity", *limits)

    @classmethod
    def between(cls, ratings: Floats, link: Literal["logistic", "probit"]) -> "Scale":
        """Return the scale on which a link's 0 and 1 are the lowest rating and the highest."""
        scale = cls.standardizing(ratings)
        low, high = scale.lowest, scale.highest
        return cls(low, high - low or 1.0, link, low, high)

    def __call__(self, raw: Singles | Floats) -> Floats:
        linked = {"identity": np.asarray, "logistic": expit, "probit": ndtr}[self.link]
        values = self.offset + self.unit * linked(raw.astype(np.float64) + self.shift)
        return np.asarray(np.clip(values, self.lowest, self.highest))

    def to_model(self, ratings: Floats) -> Floats:
        """Return ratings on the scale of link(x), held within the range."""
        return np.asarray((np.clip(ratings, self.lowest, self.highest) - self.offset) / self.unit)


@dataclass(frozen=True)
class Scorer:
    """A raw score is the dot product of a user's vector and an item's.

    The first `biases` coordinates hold the biases, and the rest are the latent factors. Where there
    are two, a user's vector starts with (1, user bias) and an item's with (item bias, 1).
    """

    users: Singles
    items: Singles
    biases: int = 0
    scale: Scale = field(default_factory=Scale)

    @property
    def vectors(self) -> tuple[Singles, Singles]:
        """The users' vectors and the items'."""
        return self.users, self.items

    def factors(self, side: int) -> Singles:
        """Return one side's vectors without the biases."""
        return self.vectors[side][:, self.biases :]

    def with_vectors(self, users: Singles, items: Singles) -> Self:
        """Return the same scorer with other vectors, which may be for more users and items."""
        return replace(self, users=users, items=items)

    def pairs(self, catalog: Catalog, users: Ints, items: Ints, times: Floats | None) -> Singles:
        """Return the raw scores of pairs."""
        return pair_products(self.users, self.items, users, items)

    def tiles(self, catalog: Catalog, items: Ints, xp: Namespace = np) -> Tiles:
        """Return a function that scores all of `items` for some users."""
        columns = xp.asarray(np.ascontiguousarray(self.items[items].T))
        return lambda users: xp.asarray(self.users[users]) @ columns


def with_biases(side: int, biases: Singles | Floats | float, factors: Singles) -> Singles:
    """Return vectors in the layout that has two coordinates for the biases."""
    vectors = np.ones((len(factors), 2 + factors.shape[1]), np.float32)
    vectors[:, 1 - side], vectors[:, 2:] = biases, factors
    return vectors
