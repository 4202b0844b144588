"""The prior of one side's factors: normal about a regression on covariates of each user or item."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from linkedmf.linalg.arrays import Bools, Floats, Ints, Singles
from linkedmf.linalg.factors import gram_axes
from linkedmf.linalg.kernels.products import as_csr, gram, matmul, singles
from linkedmf.linalg.kernels.svd import ROUNDING, random_start, sparse_svd
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.ids import ITEM, USER
from linkedmf.recommend.training.spectrum import COUNT_POWER, Normalized, count_scale

# The number of components taken of who rated what and of the features, and the steps of subspace
# iteration that find them.
HISTORY_RANK, FEATURE_RANK, STEPS = 32, 128, 3
# A direction whose variance is under this share of the squared mean is constant, up to rounding.
CONSTANT_SHARE = 1e-10
# Keeps a variance that the data drives to zero from reaching it.
LEAST_VARIANCE = 1e-10


class Covariates(NamedTuple):
    """A group of centred and orthogonal covariates: values = inputs @ weights − shift."""

    values: Singles
    weights: Singles
    shift: Singles

    @classmethod
    def of(cls, scores: Singles, basis: Singles | None = None) -> "Covariates":
        """Return the principal components of scores = inputs @ basis, the weakest first."""
        mean = singles(scores.mean(axis=0, dtype=np.float64))
        squares, found = gram_axes(gram(scores - mean), ROUNDING)
        axes = singles(found[:, squares > CONSTANT_SHARE * len(scores) * mean @ mean][:, ::-1])
        return cls((scores - mean) @ axes, axes if basis is None else basis @ axes, mean @ axes)


def covariates(
    catalog: Catalog, with_history: Collection[int], rng: np.random.Generator
) -> list[dict[str, Covariates]]:
    """Return each side's groups: its features and, for the sides `with_history`, who rated what."""
    groups: list[dict[str, Covariates]] = [{}, {}]
    if with_history:
        start = random_start(catalog.pairs, HISTORY_RANK, rng)
        _, _, column_scale, (squares, scores, axes) = Normalized.of(catalog.pairs, start, STEPS)
        # Components are weighted by their singular values, so the prior expects least of the
        # noisiest.
        weights = singles(np.sqrt(squares / squares[0]))
        basis = axes * column_scale[:, None] * weights
        histories = {USER: (scores * weights, basis), ITEM: (axes * weights**2, None)}
        for side in with_history:
            logs = singles(np.log1p(catalog.counts[side]))[:, None]
            groups[side]["history"] = Covariates.of(*histories[side])
            groups[side]["log_count"] = Covariates.of(logs)
    for side, features in enumerate(catalog.features):
        if features:
            values = features.values
            axes = sparse_svd(values, random_start(values, FEATURE_RANK, rng), STEPS).axes
            groups[side]["features"] = Covariates.of(matmul(values, axes), axes)
    return groups


class UserPrior(NamedTuple):
    """The fitted prior of a user's parameters, for `fold_in`. Its mean is linear in the inputs.

    The inputs that `coefficients` may have are "history", a user's 0/1 row over (count + 1) to the
    `count_power`; "log_count", which is log(count + 1); and "features". `ridge` is the noise
    variance over the prior's variance, for each parameter.
    """

    intercept: Floats
    coefficients: Mapping[str, Floats]
    ridge: Floats
    count_power: float

    def means(self, catalog: Catalog) -> Singles:
        """Return the prior means of a catalogue's users."""
        counts, features = catalog.counts[USER], catalog.features[USER]
        history = as_csr(catalog.pairs, count_scale(counts, self.count_power)[catalog.users])
        inputs = {
            "history": history[:, : len(self.coefficients.get("history", ()))],
            "log_count": np.log1p(counts)[:, None],
            "features": features.values if features else np.zeros((len(counts), 0)),
        }
        terms = (inputs[name] @ slopes for name, slopes in self.coefficients.items())
        return singles(sum(terms, np.tile(self.intercept, (len(counts), 1))))


class Prior:
    """factors = mean + Σ_g covariates_g @ coefficients_g + deviation, with all variances learned.

    Each component has one variance for its deviations, and one for each group's coefficients.
    """

    def __init__(self, groups: Mapping[str, Covariates], count: int) -> None:
        self._groups, self._count = groups, count
        self._values = [group.values for group in groups.values()]
        self._squares = [np.sum(x**2, axis=0, dtype=float)[:, None] for x in self._values]
        self.mean, self.variances = np.zeros(0), np.zeros(0)
        self._coefficients = [np.zeros((x.shape[1], 0)) for x in self._values]
        self._group_variances = [np.zeros(0) for _ in groups]

    def means(self) -> Singles:
        """Return the prior means, (users or items, components)."""
        means = np.tile(singles(self.mean), (self._count, 1))
        for x, coefficients in zip(self._values, self._coefficients, strict=True):
            means += x @ singles(coefficients)
        return means

    def learn(self, factors: Singles, variances: Singles) -> None:
        """Take one step of variational EM, from the factors' posterior means and variances."""
        deviations = factors - self.means()
        shift = deviations.mean(axis=0)
        deviations -= shift
        self.mean += shift
        uncertainty = variances.sum(axis=0, dtype=np.float64)
        for g, (x, squares) in enumerate(zip(self._values, self._squares, strict=True)):
            inverse = 1 / (squares + self.variances / self._group_variances[g])
            old = self._coefficients[g]
            self._coefficients[g] = new = (x.T @ deviations + squares * old) * inverse
            deviations -= x @ singles(new - old)
            expected_squares = np.sum(new**2 + self.variances * inverse, axis=0)
            self._group_variances[g] = expected_squares / max(len(new), 1) + LEAST_VARIANCE**2
            uncertainty += self.variances * np.sum(squares * inverse, axis=0)
        total = np.sum(deviations**2, axis=0, dtype=np.float64) + uncertainty
        self.variances = np.maximum(total / self._count, LEAST_VARIANCE)

    def grow(self, variances: Floats) -> None:
        """Add components. At first each group is expected to explain as much as the deviations."""
        self.mean = np.append(self.mean, np.zeros(len(variances)))
        self.variances = np.append(self.variances, variances)
        for g, squares in enumerate(self._squares):
            self._coefficients[g] = np.pad(self._coefficients[g], ((0, 0), (0, len(variances))))
            first = variances * self._count / (squares.sum() or 1)
            self._group_variances[g] = np.append(self._group_variances[g], first)

    def keep(self, components: Bools | Ints) -> None:
        """Drop the other components."""
        self.mean, self.variances = self.mean[components], self.variances[components]
        self._coefficients = [array[:, components] for array in self._coefficients]
        self._group_variances = [array[components] for array in self._group_variances]

    def for_new_users(self, ridge: Floats) -> UserPrior:
        """Return what the users' prior has learned, in terms of the covariates' inputs."""
        intercept, slopes = self.mean, {}
        for (name, group), fitted in zip(self._groups.items(), self._coefficients, strict=True):
            intercept, slopes[name] = intercept - group.shift @ fitted, group.weights @ fitted
        return UserPrior(intercept.copy(), slopes, ridge, COUNT_POWER)
