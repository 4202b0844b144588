"""Probabilistic matrix factorisation, by alternating least squares."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit

from linkedmf.core.errors import check_choice, check_range
from linkedmf.evb.shrinkage import noise_edge
from linkedmf.linalg.arrays import Floats, Singles, Sparse
from linkedmf.linalg.kernels.products import as_csr, matmul, pair_products, rows_of, singles
from linkedmf.linalg.kernels.ridge import PASSES, Regression, solve_rows
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.ids import ITEM, USER
from linkedmf.recommend.scorer import Scale, Scorer, with_biases
from linkedmf.recommend.training.loop import restore, run_epochs, snapshot
from linkedmf.recommend.training.recommender import IterativeRecommender
from linkedmf.recommend.training.sampler import as_rated
from linkedmf.recommend.training.validation import Options, Validation, coordinate_search

# The prior variance of a bias, and the least noise variance, as shares of the ratings' variance.
BIAS_VARIANCE, LEAST_NOISE = 0.2, 1e-4
FIRST_SIZE = 0.3  # the sd of the items' random start, for ratings of variance 1
# Constrained PMF: the relative penalty on W, and its steps of conjugate gradients in each epoch.
OFFSET_RIDGE, OFFSET_STEPS = 2.0, 3
# The multiples of the default penalty that validation chooses among, and the epochs of each trial.
STRENGTHS, TRIAL_EPOCHS = Options([2.0**power for power in range(-5, 4)], 1.0), 4
FOLD_EPOCHS = 50  # over the histories of new users


@dataclass(frozen=True, kw_only=True)
class PMFScorer(Scorer):
    """Also holds what the ridge regression of a new user's vector needs.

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
class PMF(IterativeRecommender[PMFScorer]):
    """Minimise ½ Σ (rating − prediction)² + ½ λ Σ ‖vector‖², with each vector counted once.

    Parameters
    ----------
    seed : int, default 0
        Seeds every random choice.
    rank : int, default 20
        The number of latent factors of each user and item.
    epochs : int, default 30
        The most passes over the interactions.
    early_stopping : bool, default True
        Stop when the score of held-out interactions has ceased to improve.
    logistic : bool, default False
        Predict through a logistic curve from the lowest rating to the highest.
    constrained : bool, default False
        Add to each user's vector the mean of one more vector for each item that the user rated.
        It helps most for users with few ratings.
    biases : bool, default True
        Fit a bias for each user and item. The overall mean is always fitted.
    penalty : float, optional
        The weight λ. By default it is the largest singular value that the residual would have as
        pure noise, halved or doubled for as long as that improves the validation score.

    Attributes
    ----------
    history : DataFrame
        The validation score by epoch, as in `IterativeRecommender`.

    References
    ----------
    Salakhutdinov, R. and Mnih, A. (2007). Probabilistic matrix factorization. NeurIPS.

    Examples
    --------
    >>> import pandas as pd
    >>> from linkedmf import recommend as rec
    >>> data = rec.interactions(pd.read_csv("data/ratings.csv"), rating="stars")
    >>> 1 <= float(rec.PMF(rank=4).fit(data).predict("u001", "i002")[0]) <= 5
    True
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

    def _fit(self, catalog: Catalog, held: Catalog | None, rng: np.random.Generator) -> PMFScorer:
        learner, (_, validation) = _Learner(self, catalog, rng), self._split(catalog, held, rng)
        if validation is not None and self.penalty is None:
            learner.tune(validation)
        self._train(learner, catalog, validation)
        return learner.scorer()

    def _fold_in(self, scorer: PMFScorer, catalog: Catalog, rng: np.random.Generator) -> Singles:
        rated = as_rated(catalog, rng)
        cells = as_csr(rated.pairs, _raw_units(scorer.scale, rated.pairs.data))
        centers = np.zeros_like(scorer.users)
        if scorer.offsets is not None:
            centers[:, 2:] = matmul(_histories(catalog)[:, : len(scorer.offsets)], scorer.offsets)
        users = with_biases(USER, 0.0, centers[:, 2:])
        for _ in range(FOLD_EPOCHS):
            _update(cells, scorer.scale, users, scorer.items, centers, scorer.ridges[USER])
        return users


def _raw_units(scale: Scale, ratings: Floats) -> Floats:
    """Return ratings in the units of the raw scores. The logistic curve's slope is ¼ at most."""
    return scale.to_model(ratings) * (4 if scale.link == "logistic" else 1)


def _update(
    cells: Sparse, scale: Scale, free: Singles, fixed: Singles, centers: Singles, ridge: Floats
) -> tuple[Singles, float]:
    """Improve `free` in place. Returns its curvatures, and the sum of squared errors."""
    if scale.link != "logistic":
        return solve_rows(cells, fixed, free, centers, ridge, PASSES)
    # A Gauss-Newton step that takes the curve's steepest slope for its slope everywhere.
    raw = pair_products(free, fixed, rows_of(cells), cells.indices)
    curve = expit(raw + np.float32(scale.shift))
    errors = cells.data - 4 * curve
    working = as_csr(cells, raw + errors * 4 * curve * (1 - curve))
    curvature, _ = solve_rows(working, fixed, free, centers, ridge, PASSES)
    return curvature, float(np.sum(errors**2, dtype=np.float64))


def _histories(catalog: Catalog) -> Sparse:
    """Return the matrix that averages over each user's items."""
    return as_csr(catalog.pairs, 1 / catalog.counts[USER][catalog.users])


class _Learner:
    def __init__(self, model: PMF, catalog: Catalog, rng: np.random.Generator) -> None:
        self._model, self._rng, self._tuned = model, rng, False
        ratings = as_rated(catalog, rng).pairs.data
        scale = Scale.standardizing(ratings)
        if model.logistic:
            scale = Scale.between(ratings, "logistic")
            share = np.clip(scale.to_model(ratings).mean(), 1e-6, 1 - 1e-6)
            scale = replace(scale, shift=float(logit(share)))
        self._variance = float(_raw_units(scale, ratings).var()) or 1.0
        self._noise, self._strength = np.array([self._variance]), np.ones(1)
        shapes = [(len(ids), model.rank) for ids in catalog.ids]
        factors = FIRST_SIZE * self._variance**0.25 * rng.standard_normal(shapes[ITEM], np.float32)
        users = with_biases(USER, 0.0, np.zeros(shapes[USER], np.float32))
        items, ridges = with_biases(ITEM, 0.0, factors), list(np.full((2, 2 + model.rank), np.inf))
        offsets = np.zeros(shapes[ITEM], np.float32) if model.constrained else None
        self._scorer = PMFScorer(users, items, 2, scale, ridges=ridges, offsets=offsets)
        self.parameters = [*self._scorer.vectors, self._noise, self._strength]
        self.parameters += [] if offsets is None else [offsets]

    def prepare(self, catalog: Catalog) -> None:
        rated = as_rated(catalog, self._rng)
        cells = as_csr(rated.pairs, _raw_units(self._scorer.scale, rated.pairs.data))
        self._cells = cells, as_csr(cells.T)
        self._edge = noise_edge(*rated.active) * math.sqrt(cells.nnz / math.prod(rated.active))
        self._histories = Regression(_histories(catalog)) if self._model.constrained else None
        # An offset is a mean of W's rows, so this gives it a variance like that of the rest.
        counts = catalog.counts[USER]
        self._offset_ridge = float(np.mean(1 / counts[counts > 0])) * OFFSET_RIDGE

    def epoch(self) -> None:
        model, scorer, strength = self._model, self._scorer, self._strength[0]
        noise = max(float(self._noise[0]), LEAST_NOISE * self._variance)
        penalty = strength * self._edge * math.sqrt(noise)
        if model.penalty is not None:  # it is given in the units of the ratings
            penalty = model.penalty * ((4 if model.logistic else 1) / scorer.scale.unit)
        bias_penalty = max(strength, 1) * noise / (BIAS_VARIANCE * self._variance)
        for side, ridge in enumerate(scorer.ridges):
            ridge[2:], ridge[1 - side] = penalty, bias_penalty if model.biases else np.inf
            free, fixed = scorer.vectors[side], scorer.vectors[1 - side]
            cells, centers = self._cells[side], np.zeros_like(free)
            histories, w = self._histories if side == USER else None, scorer.offsets
            if histories and w is not None:
                centers[:, 2:] = matmul(histories.design, w)
            curvature, errors = _update(cells, scorer.scale, free, fixed, centers, ridge)
            if histories and w is not None:
                # A user with few ratings follows the offset, so tells little about it. Weighting
                # for that reaches the same minimum in far fewer epochs.
                weights = singles(1 - penalty / (penalty + curvature[:, 2:].sum(axis=1)))
                targets = ((free - centers) / np.maximum(weights, 1e-12)[:, None] + centers)[:, 2:]
                w[:] = histories.improved(w, targets, weights, self._offset_ridge, OFFSET_STEPS)
        if not self._tuned:
            self._noise[0] = errors / self._cells[USER].nnz

    def tune(self, validation: Validation) -> None:
        """Scale the penalties: a clear signal needs weaker ones, and very sparse data stronger."""
        self.prepare(validation.train)
        run_epochs("PMF", self, range(1, TRIAL_EPOCHS + 1))
        # The noise is fixed from here on. Otherwise a weaker penalty would lower the residual,
        # which would weaken the penalty further.
        reached, self._tuned = {1.0: snapshot(self)}, True

        def gains(choices: dict[str, float]) -> Floats:
            strength = choices["strength"]
            # Each trial starts from that of the nearest strength.
            restore(self, reached[min(reached, key=lambda tried: abs(math.log(tried / strength)))])
            self._strength[0] = strength
            run_epochs("PMF", self, range(1, TRIAL_EPOCHS + 1))
            reached[strength] = snapshot(self)
            return validation.gains(self._scorer)

        restore(self, reached[coordinate_search({"strength": STRENGTHS}, gains)["strength"]])

    def scorer(self) -> PMFScorer:
        return self._scorer
