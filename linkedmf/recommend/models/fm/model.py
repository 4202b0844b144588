"""A factorisation machine whose features are the user, the item and the context of a rating."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from linkedmf.core.errors import InputError, listing
from linkedmf.core.seeds import generator
from linkedmf.linalg.arrays import Floats, Ints, Namespace, Singles
from linkedmf.linalg.kernels.products import as_csr, from_keys, pair_products, singles
from linkedmf.linalg.kernels.ridge import PASSES, solve_rows
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.ids import ITEM, SIDES, USER
from linkedmf.recommend.fitted import Fitted
from linkedmf.recommend.models.evb.priors import UserPrior, covariates
from linkedmf.recommend.models.evb.variational import BIASES, fit_factors
from linkedmf.recommend.models.fm.design import Context, FactorizationMachine, fit_design
from linkedmf.recommend.models.fm.solver import Group, Solver, forward, latent_means, target_scale
from linkedmf.recommend.scorer import Scale, Scorer, Tiles, with_biases
from linkedmf.recommend.training.recommender import IterativeRecommender
from linkedmf.recommend.training.sampler import as_rated

GROUPS = ("history", "raters", "time", "last")  # the first two are the users' and the items'
# The context may need directions that EVB's start lacks, so this many factors are added for it.
SPARE_FACTORS = 2
# The first prior variances: of those factors, and of the context's parameters.
SPARE_VARIANCE, CONTEXT_VARIANCE = 0.05, 0.002
FOLD_EPOCHS = 100  # over the histories of new users


@dataclass(frozen=True, kw_only=True)
class FMScorer(Scorer):
    """A user's vector depends on the context.

    Attributes
    ----------
    context_parameters
        The weight and the factors of each of the context's features.
    latest
        The users' vectors just after their latest rating. It is None during training.
    """

    prior: UserPrior
    context: Context | None
    context_parameters: Singles
    latest: Singles | None = None

    def in_context(self, catalog: Catalog, users: Ints, times: Floats | None) -> Singles:
        """Return users' vectors at some times, by default just after their latest rating."""
        vectors = self.users[users]
        if self.context:
            extra = forward(self.context.design(catalog, users, times), self.context_parameters)
            vectors[:, 1] += np.vecdot(vectors[:, 2:], extra[:, 1:])
            vectors[:, 1:] += extra
        return vectors

    def pairs(self, catalog: Catalog, users: Ints, items: Ints, times: Floats | None) -> Singles:
        if self.latest is not None and (times is None or self.context is None):
            return pair_products(self.latest, self.items, users, items)
        vectors = self.in_context(catalog, users, times)
        return pair_products(vectors, self.items, np.arange(len(users)), items)

    def tiles(self, catalog: Catalog, items: Ints, xp: Namespace = np) -> Tiles:
        users = self.users if self.latest is None else self.latest
        return Scorer(users, self.items).tiles(catalog, items, xp)


@dataclass(kw_only=True, eq=False)
class FM(IterativeRecommender[FMScorer]):
    """A factorisation machine of degree 2, with its penalties learned by variational Bayes.

    Its features are the user, the item, the `groups`, and any user and item features. A target with
    only two values is binary, and is predicted through a probit link.

    Parameters
    ----------
    seed : int, default 0
        Seeds every random choice.
    rank : int, default 16
        The most latent factors of each feature.
    epochs : int, default 60
        The most passes over the interactions.
    early_stopping : bool, default True
        Stop when the score of held-out interactions has ceased to improve.
    groups : list, tuple or set of str, default ("history", "raters", "time", "last")
        Any of "history" (the items that the user rated), "raters" (the users who rated the item),
        "time", and "last" (the item that the user rated before). The last two are used if the data
        has times. Implicit data uses none: they would give its answers away.

    Attributes
    ----------
    history : DataFrame
        The validation score by epoch, as in `IterativeRecommender`.

    References
    ----------
    Rendle, S. (2010). Factorization machines. ICDM.

    Examples
    --------
    >>> import pandas as pd
    >>> from linkedmf import recommend as rec
    >>> data = rec.interactions(pd.read_csv("data/ratings.csv"), rating="stars", time="date")
    >>> rec.FM(rank=4, epochs=5).fit(data).predict("u001", "i002", times="2024-06-01").shape
    (1,)
    """

    rank: int = 16
    epochs: int = 60
    groups: Collection[str] = GROUPS

    predicts_ratings: ClassVar[bool] = True

    def fit_design(self, design: Any, targets: Any, *, groups: Any = None) -> FactorizationMachine:
        """Fit any design matrix, for all the `epochs`.

        Parameters
        ----------
        design : array-like or sparse matrix of shape (n_examples, n_features)
            The features of each example.
        targets : array-like of shape (n_examples,)
            A number for each example. If there are only two values, the target is binary.
        groups : array-like of shape (n_features,), optional
            A label for each feature. Features with the same label share their learned penalties;
            by default all do.

        Returns
        -------
        FactorizationMachine
            The fit. This model itself is left as it was.

        Examples
        --------
        >>> import numpy as np
        >>> from linkedmf import recommend as rec
        >>> x = np.random.default_rng(0).normal(size=(500, 4))
        >>> fit = rec.FM(rank=2).fit_design(x, x[:, 0] * x[:, 1] + x[:, 2])
        >>> fit.predict([[1, 2, 1, 0]]).round(1)
        array([3.])
        """
        self._check_settings()
        return fit_design(design, targets, groups, self.rank, self.epochs, generator(self.seed))

    def _check_settings(self) -> None:
        super()._check_settings()
        if not isinstance(self.groups, list | tuple | set) or not set(self.groups) <= set(GROUPS):
            raise InputError(f"groups must be a list from {listing(GROUPS)}; got {self.groups!r}.")

    def _fit(self, catalog: Catalog, held: Catalog | None, rng: np.random.Generator) -> FMScorer:
        seen, validation = self._split(catalog, held, rng)
        learner = _Learner(self, seen, catalog, rng)
        self._train(learner, catalog, validation)
        return learner.scorer()

    def _updated(
        self, state: Fitted[FMScorer], catalog: Catalog, changed: Ints
    ) -> Fitted[FMScorer]:
        state = super()._updated(state, catalog, changed)
        latest = state.scorer.in_context(catalog, np.arange(len(state.scorer.users)), None)
        return replace(state, scorer=replace(state.scorer, latest=latest))

    def _fold_in(self, scorer: FMScorer, catalog: Catalog, rng: np.random.Generator) -> Singles:
        rated, means = as_rated(catalog, rng), scorer.prior.means(catalog)
        # A prediction is linear in the user's parameters: base + parameters · slopes.
        blank = replace(scorer, users=with_biases(USER, 0.0, 0 * scorer.factors(USER)))
        context = blank.in_context(catalog, rated.users, rated.times)
        items = scorer.items[rated.items]
        base, slopes = np.vecdot(context, items), singles(items[:, 1:] + context[:, 1:])
        slopes[:, 0] = 1
        users, targets = means.copy(), scorer.scale.to_model(rated.pairs.data)
        parts = targets, np.arange(len(base)), rated.pairs.indptr
        cells, latent = sparse.csr_array(parts, (len(users), len(base))), targets
        for _ in range(FOLD_EPOCHS):
            if scorer.scale.link == "probit":
                latent = latent_means(base + np.vecdot(users[rated.users], slopes), targets)
            residuals = as_csr(cells, latent - base)
            solve_rows(residuals, slopes, users, means, scorer.prior.ridge, PASSES)
        return with_biases(USER, users[:, 0], users[:, 1:])


class _Learner:
    """Trains on the one-hot user, the one-hot item and the context, from EVB's fit.

    A user's history and features always come with that user's id, so only the sum of their factors
    matters. The solver fits that sum as the id's, with the rest as its prior mean. Items are alike.
    """

    def __init__(
        self, model: FM, seen: Catalog, catalog: Catalog, rng: np.random.Generator
    ) -> None:
        self._context, self._rng = Context.of(model.groups, catalog), rng
        rated = as_rated(seen, rng)
        self._scale = target_scale((catalog if catalog.rated else rated).pairs.data)
        self._binary = self._scale.link == "probit"
        linear = Scale.standardizing(rated.pairs.data) if self._binary else self._scale
        with_history = [side for side in SIDES if GROUPS[side] in model.groups and catalog.rated]
        # EVB fits the users and items alone, and is surer to find weak components in sparse data.
        cells = as_csr(rated.pairs, linear.to_model(rated.pairs.data))
        sides, noise, _ = fit_factors(cells, covariates(catalog, with_history, rng), rng)
        strengths = sides[USER].mean_squares() * sides[ITEM].mean_squares()
        order = np.argsort(-strengths[BIASES:])[: model.rank]
        spare = min(model.rank - len(order), SPARE_FACTORS if self._context else 0)
        for side in sides:
            side.keep(np.append(1 - side.constant, BIASES + order))
            side.grow(np.zeros((len(side.factors), spare), np.float32), SPARE_VARIANCE)
        groups = [Group(side.prior, side.factors, side.variances) for side in sides]
        for size in self._context.sizes.values() if self._context else ():
            groups.append(Group.new(size, len(order) + spare, CONTEXT_VARIANCE))
        self._solver = Solver(groups, 1.0 if self._binary else noise, rng)
        self.parameters, self.epoch = self._solver.parameters, self._solver.epoch

    def prepare(self, catalog: Catalog) -> None:
        rated = as_rated(catalog, self._rng)
        count = rated.pairs.nnz
        parts = [
            from_keys(np.arange(count) * width + ids, np.ones(count, np.float32), (count, width))
            for ids, width in zip((rated.users, rated.items), rated.pairs.shape, strict=True)
        ]
        parts += [self._context.design(catalog, rated.users, rated.times)] if self._context else []
        targets = self._scale.to_model(rated.pairs.data)
        self._solver.prepare(sparse.hstack(parts, "csr"), targets, binary=self._binary)

    def scorer(self) -> FMScorer:
        solver, means, prior = self._solver, self._solver.means, self._solver.priors[USER]
        users, items = means[solver.spans[USER]], means[solver.spans[ITEM]]
        return FMScorer(
            with_biases(USER, users[:, 0], users[:, 1:]),
            with_biases(ITEM, items[:, 0] + solver.bias, items[:, 1:]),
            BIASES,
            self._scale,
            prior=prior.for_new_users(solver.noise / prior.variances),
            context=self._context,
            context_parameters=means[solver.spans[ITEM].stop :],
        )
