"""What the linked blocks say of each user and item, as covariates for their priors."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from linkedmf.evb.priors import Prior
from linkedmf.evb.scaled import Scaled
from linkedmf.linalg.arrays import Floats, Singles
from linkedmf.linalg.kernels.products import as_csr, gram, singles, times
from linkedmf.linalg.kernels.svd import ROUNDING, random_start, sparse_svd
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.ids import SIDES, USER

# The components taken of who rated what, and of a block of features.
PATTERN_RANK, FEATURE_RANK, STEPS = 32, 128, 3


@dataclass(frozen=True)
class Turn:
    """Makes a group of covariates centred and orthogonal, as the prior needs."""

    mean: Singles
    axes: Singles

    @classmethod
    def of(cls, covariates: Singles) -> "Turn":
        """Find the principal axes that have any variance."""
        mean = singles(covariates.mean(axis=0, dtype=np.float64))
        squares, axes = np.linalg.eigh(gram(covariates - mean))
        least = max(ROUNDING * squares.max(initial=0), 1e-10 * len(covariates) * mean @ mean)
        return cls(mean, singles(axes[:, squares > least]))

    def __call__(self, covariates: Singles) -> Singles:
        return (covariates - self.mean) @ self.axes


@dataclass(frozen=True)
class UserCovariates:
    """The way from a user's history and features to groups of covariates."""

    pattern: Singles | None  # from a scaled history to its scores
    feature_axes: Singles | None
    turns: Sequence[Turn]

    def __call__(self, catalog: Catalog) -> list[Singles]:
        scores = None
        if self.pattern is not None:
            scaled = as_csr(catalog.pairs, Scaled.scale(catalog.counts[USER])[catalog.users])
            scores = times(as_csr(scaled[:, : len(self.pattern)]), self.pattern)
        groups = _groups(catalog, USER, scores, self.feature_axes)
        return [turn(group) for turn, group in zip(self.turns, groups, strict=True)]


@dataclass(frozen=True)
class UserPrior:
    """The fitted prior of a user's parameters. `ridge` is its weight against one rating."""

    covariates: UserCovariates
    coefficients: Sequence[Floats]
    mean: Floats
    ridge: Floats

    @classmethod
    def of(cls, covariates: UserCovariates, prior: Prior, ridge: Floats) -> "UserPrior":
        """Keep a copy of what `prior` has learned."""
        return cls(covariates, [own.copy() for own in prior.coefficients], prior.mean.copy(), ridge)

    def centers(self, catalog: Catalog) -> Singles:
        """Return the prior means of a catalogue's users."""
        groups = zip(self.covariates(catalog), self.coefficients, strict=True)
        start = np.tile(self.mean, (len(catalog.ids[USER]), 1))
        return singles(sum((group @ coefficients for group, coefficients in groups), start))


def covariates(
    catalog: Catalog, patterned: Collection[int], rng: np.random.Generator
) -> tuple[list[list[Singles]], UserCovariates]:
    """Return each side's groups: its features and, for the `patterned` sides, who rated what."""
    scores: list[Singles | None] = [None, None]
    pattern = None
    if patterned:
        scaled = Scaled.of(catalog.pairs, random_start(catalog.pairs, PATTERN_RANK, rng), STEPS)
        spectrum = scaled.spectrum
        # Weighted by their strength, so that the prior expects the least of the noisiest.
        weights = singles(np.sqrt(spectrum.squares / spectrum.squares[0]))
        both = spectrum.scores * weights, spectrum.axes * weights**2
        scores = [both[side] if side in patterned else None for side in SIDES]
        pattern = (
            spectrum.axes * scaled.column_scale[:, None] * weights if USER in patterned else None
        )
    axes = [
        sparse_svd(own.values, random_start(own.values, FEATURE_RANK, rng), STEPS).axes
        if own
        else None
        for own in catalog.features
    ]
    groups = [_groups(catalog, side, scores[side], axes[side]) for side in SIDES]
    turns = [[Turn.of(group) for group in own] for own in groups]
    turned = [
        [turn(group) for turn, group in zip(*own, strict=True)]
        for own in zip(turns, groups, strict=True)
    ]
    return turned, UserCovariates(pattern, axes[USER], turns[USER])


def _groups(
    catalog: Catalog, side: int, scores: Singles | None, axes: Singles | None
) -> list[Singles]:
    groups = [] if scores is None else [scores, singles(np.log1p(catalog.counts[side]))[:, None]]
    features = catalog.features[side]
    return groups if features is None or axes is None else [*groups, times(features.values, axes)]
