"""Probabilistic matrix factorisation, by alternating least squares."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import expit

from linkedmf.core.errors import check_choice, check_range
from linkedmf.evb.shrinkage import noise_edge
from linkedmf.linalg.arrays import Floats, Singles, Sparse
from linkedmf.linalg.kernels.products import as_csr, pair_products, rows_of, singles, times
from linkedmf.linalg.kernels.ridge import Regression, solve_rows
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.ids import ITEM, SIDES, USER
from linkedmf.recommend.sampler import as_rated
from linkedmf.recommend.scorer import Scale, Scorer, with_biases
from linkedmf.recommend.trained import Trained
from linkedmf.recommend.training import restore, run_epochs, snapshot
from linkedmf.recommend.validation import Validation, climb

# In variances of the ratings.
BIAS_VARIANCE, LEAST_NOISE = 0.2, 1e-4
FIRST_SIZE = 0.3
OFFSET_RIDGE, OFFSET_STEPS = 2.0, 3
STRENGTHS, TRIAL_EPOCHS = ((1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0, 2.0, 4.0, 8.0), 5), 4
FOLD_EPOCHS = 50


@dataclass(frozen=True, kw_only=True)
class Factored(Scorer):
    """The problem that each vector solves.

    Attributes
    ----------
    ridges
        For each side, the penalty on each coordinate, on the scale of the raw scores.
    offsets
        W of constrained PMF, with a row for each item of the fit.
    """

    ridges: Sequence[Floats]
    offsets: Singles | None


@dataclass(kw_only=True, eq=False)
class PMF(Trained[Factored]):
    """Minimise ½ Σ (rating − prediction)² + ½ λ Σ ‖vector‖², with each vector counted once.

    Parameters
    ----------
    logistic
        Predict through a logistic curve from the lowest rating to the highest.
    constrained
        Add to each user's vector the mean of one more vector for each item that the user rated.
        It helps most for users with few ratings.
    biases
        Fit a bias for each user and item. The overall mean is always fitted.
    penalty
        λ. By default it is the largest singular value that the residual would have as pure noise,
        halved or doubled for as long as that improves the validation score.
    rank, epochs, early_stopping, seed
        The length of the vectors, and the rest as for every trained model.

    References
    ----------
    Salakhutdinov, R. and Mnih, A. (2007). Probabilistic matrix factorization. NeurIPS.
    """

    rank: int = 20
    epochs: int = 30
    logistic: bool = False
    constrained: bool = False
    biases: bool = True
    penalty: float | None = None

    predicts_ratings: ClassVar[bool] = True

    def _check_settings(self) -> None:
        super()._check_settings()
        for name in ("logistic", "constrained", "biases"):
            check_choice(name, getattr(self, name), (True, False))
        if self.penalty is not None:
            check_range("penalty", self.penalty, 0)

    def _fit(self, catalog: Catalog, held: Catalog | None, rng: np.random.Generator) -> Factored:
        learner, (_, validation) = _Learner(self, catalog, rng), self._divided(catalog, held, rng)
        if validation is not None and self.penalty is None:
            learner.tune(validation)
        self._train(learner, catalog, validation)
        return learner.scorer()

    def _fold(self, scorer: Factored, catalog: Catalog, rng: np.random.Generator) -> Singles:
        rated = as_rated(catalog, rng)
        cells = as_csr(rated.pairs, _inward(scorer.scale, rated.pairs.data))
        centers = np.zeros_like(scorer.users)
        if scorer.offsets is not None:
            centers[:, 2:] = times(_histories(catalog)[:, : len(scorer.offsets)], scorer.offsets)
        own = with_biases(USER, 0.0, centers[:, 2:])
        for _ in range(FOLD_EPOCHS):
            _update(cells, scorer.scale, own, scorer.items, centers, scorer.ridges[USER])
        return own


def _inward(scale: Scale, ratings: Floats) -> Floats:
    """Return ratings in the units of the raw scores. The logistic curve's slope is ¼ at most."""
    return scale.inward(ratings) * (4 if scale.link == "logistic" else 1)


def _update(
    cells: Sparse, scale: Scale, own: Singles, other: Singles, centers: Singles, ridge: Floats
) -> tuple[Singles, float]:
    """Improve one side. Returns its curvatures, and the sum of squared errors."""
    if scale.link != "logistic":
        return solve_rows(cells, other, own, centers, ridge, passes=2)
    # A Gauss-Newton step that takes the curve's steepest slope for its slope everywhere.
    raw = pair_products(own, other, rows_of(cells), cells.indices)
    curve = expit(raw + np.float32(scale.shift))
    errors = cells.data - 4 * curve
    working = as_csr(cells, raw + errors * 4 * curve * (1 - curve))
    curvature, _ = solve_rows(working, other, own, centers, ridge, passes=2)
    return curvature, float(np.sum(errors**2, dtype=np.float64))


def _histories(catalog: Catalog) -> Sparse:
    return as_csr(catalog.pairs, 1 / catalog.counts[USER][catalog.users])


class _Learner:
    def __init__(self, model: PMF, catalog: Catalog, rng: np.random.Generator) -> None:
        self._model, self._rng, self._tuned = model, rng, False
        ratings = as_rated(catalog, rng).pairs.data
        scale = Scale.between(ratings, "logistic") if model.logistic else Scale.standard(ratings)
        if model.logistic:
            share = np.clip(scale.inward(ratings).mean(), 1e-6, 1 - 1e-6)
            scale = replace(scale, shift=math.log(share / (1 - share)))
        self._variance = float(_inward(scale, ratings).var()) or 1.0
        self._noise, self._strength = np.array([self._variance]), np.ones(1)
        shapes = [(len(ids), model.rank) for ids in catalog.ids]
        tastes = FIRST_SIZE * self._variance**0.25 * rng.standard_normal(shapes[ITEM], np.float32)
        self._scorer = Factored(
            users=with_biases(USER, 0.0, np.zeros(shapes[USER], np.float32)),
            items=with_biases(ITEM, 0.0, tastes),
            biases=2,
            scale=scale,
            ridges=[np.full(2 + model.rank, np.inf) for _ in SIDES],
            offsets=np.zeros(shapes[ITEM], np.float32) if model.constrained else None,
        )
        self.parameters = [*self._scorer.vectors, self._noise, self._strength]
        self.parameters += [] if self._scorer.offsets is None else [self._scorer.offsets]

    def prepare(self, catalog: Catalog) -> None:
        rated = as_rated(catalog, self._rng)
        cells = as_csr(rated.pairs, _inward(self._scorer.scale, rated.pairs.data))
        self._cells = cells, as_csr(cells.T)
        sizes = [int(np.count_nonzero(counts)) for counts in rated.counts]
        self._edge = noise_edge(*sizes) * math.sqrt(cells.nnz / math.prod(sizes))
        self._histories = Regression(_histories(catalog)) if self._model.constrained else None
        # An offset is a mean of W's rows, so this gives it a variance like that of the rest.
        self._offset_ridge = (
            float(np.mean(1 / catalog.counts[USER][catalog.counts[USER] > 0])) * OFFSET_RIDGE
        )

    def epoch(self) -> None:
        model, scorer = self._model, self._scorer
        per_rating = float(_inward(replace(scorer.scale, offset=0.0, range=(0, 1)), np.ones(1))[0])
        noise = max(float(self._noise[0]), LEAST_NOISE * self._variance)
        penalty = (
            self._strength[0] * self._edge * math.sqrt(noise)
            if model.penalty is None
            else model.penalty * per_rating
        )
        for side, ridge in enumerate(scorer.ridges):
            ridge[2:] = penalty
            ridge[1 - side] = (
                max(self._strength[0], 1) * noise / (BIAS_VARIANCE * self._variance)
                if model.biases
                else np.inf
            )
            own, other = scorer.vectors[side], scorer.vectors[1 - side]
            centers = np.zeros_like(own)
            histories, offsets = self._histories if side == USER else None, scorer.offsets
            if histories is not None and offsets is not None:
                centers[:, 2:] = times(histories.design, offsets)
            curvature, errors = _update(self._cells[side], scorer.scale, own, other, centers, ridge)
            if histories is not None and offsets is not None:
                # A user with few ratings follows the offset, so tells little about it. Weighting
                # for that reaches the same minimum in far fewer epochs.
                weights = singles(1 - penalty / (penalty + curvature[:, 2:].sum(axis=1)))
                targets = (own - centers)[:, 2:] / np.maximum(weights, 1e-12)[:, None] + centers[
                    :, 2:
                ]
                offsets[:] = histories.improved(
                    offsets, targets, weights, self._offset_ridge, OFFSET_STEPS
                )
        if not self._tuned:
            self._noise[0] = errors / self._cells[USER].nnz

    def tune(self, validation: Validation) -> None:
        """Scale the penalties: a clear signal needs weaker ones, and very sparse data stronger."""
        self.prepare(validation.train)
        run_epochs("PMF", self, range(1, TRIAL_EPOCHS + 1))
        # From here on the residual would shrink with the penalty, and shrink the penalty in turn.
        reached, self._tuned = {1.0: snapshot(self)}, True

        def gains(choices: dict[str, float]) -> Floats:
            strength = choices["strength"]
            restore(self, reached[min(reached, key=lambda tried: abs(math.log(tried / strength)))])
            self._strength[0] = strength
            run_epochs("PMF", self, range(1, TRIAL_EPOCHS + 1))
            reached[strength] = snapshot(self)
            return validation.gains(self._scorer)

        restore(self, reached[climb({"strength": STRENGTHS}, gains)["strength"]])

    def scorer(self) -> Factored:
        return self._scorer
