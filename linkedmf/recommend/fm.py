"""Factorization machines, on interactions or on any design matrix."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from linkedmf.core.errors import InputError, listing
from linkedmf.core.seeds import generator
from linkedmf.evb.masked import BIASES, solve_masked
from linkedmf.linalg.arrays import Floats, Ints, Namespace, Singles
from linkedmf.linalg.kernels.products import as_csr, from_keys, pair_products, singles
from linkedmf.linalg.kernels.ridge import solve_rows
from linkedmf.linalg.kernels.threads import serial_blas
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.columns import as_ratings
from linkedmf.recommend.context import Context
from linkedmf.recommend.covariates import UserPrior, covariates
from linkedmf.recommend.fitted import Fitted
from linkedmf.recommend.fm_solver import Group, Solver, latent_means
from linkedmf.recommend.ids import ITEM, USER
from linkedmf.recommend.machine import Machine, as_design, summary
from linkedmf.recommend.sampler import as_rated
from linkedmf.recommend.scorer import Scale, Scorer, Tiles, with_biases
from linkedmf.recommend.trained import Trained
from linkedmf.recommend.training import run_epochs

GROUPS = ("history", "raters", "time", "last")
# Factors are added for the context to use. These are the first prior variances.
SPARE, SPARE_VARIANCE, CONTEXT_VARIANCE = 2, 0.05, 0.002
FOLD_EPOCHS = 100


@dataclass(frozen=True, kw_only=True)
class Contextual(Scorer):
    """A user's vector moves with the context.

    Attributes
    ----------
    context_parameters
        A row for each of the context's features.
    latest
        The users' vectors just after their latest rating, if they are known.
    """

    prior: UserPrior
    context: Context | None
    context_parameters: Singles
    latest: Singles | None = None

    def moved(self, catalog: Catalog, users: Ints, times: Floats | None) -> Singles:
        """Return users' vectors at some times, by default just after their latest rating."""
        vectors = self.users[users]
        if self.context is not None:
            extra = summary(self.context.design(catalog, users, times), self.context_parameters)
            vectors[:, 1] += np.vecdot(vectors[:, 2:], extra[:, 1:])
            vectors[:, 1:] += extra
        return vectors

    def pairs(self, catalog: Catalog, users: Ints, items: Ints, times: Floats | None) -> Singles:
        if self.latest is not None and (times is None or self.context is None):
            return pair_products(self.latest, self.items, users, items)
        return pair_products(
            self.moved(catalog, users, times), self.items, np.arange(len(users)), items
        )

    def tiles(self, catalog: Catalog, items: Ints, xp: Namespace = np) -> Tiles:
        users = self.users if self.latest is None else self.latest
        return Scorer(users=users, items=self.items).tiles(catalog, items, xp)


@dataclass(kw_only=True, eq=False)
class FM(Trained[Contextual]):
    """A factorization machine of degree 2, with its penalties learned by variational Bayes.

    Its features are the user, the item, the `groups`, and any user and item features. A target with
    only two values is binary, and is predicted through a probit link.

    Parameters
    ----------
    groups
        Any of "history" (the items that the user rated), "raters" (the users who rated the item),
        "time", and "last" (the item that the user rated before). The last two are used if the data
        has times. Implicit data uses none: they would give its answers away.
    rank, epochs, early_stopping, seed
        The most factors for each feature, and the rest as for every trained model.

    References
    ----------
    Rendle, S. (2010). Factorization machines. ICDM.
    """

    rank: int = 16
    epochs: int = 60
    groups: Collection[str] = GROUPS

    predicts_ratings: ClassVar[bool] = True

    def fit_design(self, design: Any, targets: Any, *, groups: Any = None) -> Machine:
        """Fit any design matrix, for all the `epochs`. This model itself is left as it was.

        Parameters
        ----------
        design
            Examples × features, sparse or dense.
        targets
            A number for each example.
        groups
            A label for each feature. Features with the same label share their learned penalties.

        Examples
        --------
        >>> import numpy as np
        >>> from linkedmf import recommend as rec
        >>> x = np.random.default_rng(0).normal(size=(500, 4))
        >>> machine = rec.FM(rank=2).fit_design(x, x[:, 0] * x[:, 1] + x[:, 2])
        >>> machine.predict([[1, 2, 1, 0]]).round(1)
        array([3.])
        """
        self._check_settings()
        design = as_design(design)
        count, width = design.shape
        labels = np.zeros(width) if groups is None else np.asarray(groups)
        if np.shape(targets) != (count,) or labels.shape != (width,):
            raise InputError(
                f"A design of {count:,} × {width:,} needs {count:,} targets and {width:,} groups; "
                f"got the shapes {np.shape(targets)} and {labels.shape}."
            )
        targets = as_ratings(pd.Series(targets, name="targets"))
        codes = pd.factorize(labels, use_na_sentinel=False)[0]
        order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes).tolist()
        units = abs(design).max(axis=0).toarray().ravel()
        units[units == 0] = 1
        scaled = as_csr(design, design.data / units[design.indices])[:, order]
        # So the sum of a row's factors has the same prior variance, however many features it has.
        variance = count / max(np.sum(scaled.data**2, dtype=float), count)
        scale = replace(_scale(targets), range=(-np.inf, np.inf))
        rng = generator(self.seed)
        with serial_blas():
            solver = Solver([Group.new(size, self.rank, variance) for size in sizes], 1.0, rng)
            solver.prepare(scaled, scale.inward(targets), binary=scale.link == "probit")
            run_epochs("FM", solver, range(1, self.epochs + 1))
        return Machine(float(solver.bias[0]), solver.means[np.argsort(order)], units, scale)

    def _check_settings(self) -> None:
        super()._check_settings()
        if not isinstance(self.groups, list | tuple | set) or not set(self.groups) <= set(GROUPS):
            raise InputError(f"groups must be a list from {listing(GROUPS)}; got {self.groups!r}.")

    def _fit(self, catalog: Catalog, held: Catalog | None, rng: np.random.Generator) -> Contextual:
        seen, validation = self._divided(catalog, held, rng)
        learner = _Learner(self, seen, catalog, rng)
        self._train(learner, catalog, validation)
        return learner.scorer()

    def _extended(
        self, state: Fitted[Contextual], catalog: Catalog, changed: Ints
    ) -> Fitted[Contextual]:
        state = super()._extended(state, catalog, changed)
        latest = state.scorer.moved(catalog, np.arange(len(state.scorer.users)), None)
        return replace(state, scorer=replace(state.scorer, latest=latest))

    def _fold(self, scorer: Contextual, catalog: Catalog, rng: np.random.Generator) -> Singles:
        rated, centers = as_rated(catalog, rng), scorer.prior.centers(catalog)
        # A prediction is linear in the user's parameters: base + own · slopes.
        nobody = scorer.holding(with_biases(USER, 0.0, 0 * scorer.users[:, 2:]), scorer.items)
        context, items = nobody.moved(catalog, rated.users, rated.times), scorer.items[rated.items]
        base, slopes = np.vecdot(context, items), singles(items[:, 1:] + context[:, 1:])
        slopes[:, 0] = 1
        own, targets = centers.copy(), scorer.scale.inward(rated.pairs.data)
        cells = sparse.csr_array(
            (targets, np.arange(len(base)), rated.pairs.indptr), (len(own), len(base))
        )
        for _ in range(FOLD_EPOCHS):
            latent = targets
            if scorer.scale.link == "probit":
                latent = latent_means(base + np.vecdot(own[rated.users], slopes), targets)
            solve_rows(
                as_csr(cells, latent - base), slopes, own, centers, scorer.prior.ridge, passes=2
            )
        return with_biases(USER, own[:, 0], own[:, 1:])


def _scale(targets: Floats) -> Scale:
    binary = np.ptp(targets) > 0 and np.isin(targets, [targets.min(), targets.max()]).all()
    return Scale.between(targets, "probit") if binary else Scale.standard(targets)


class _Learner:
    """Whatever describes a user always comes with that user's id, so only the sum of its factors
    matters. The solver fits that sum as the id's, with the rest as its prior mean. Items are alike.
    """

    def __init__(
        self, model: FM, seen: Catalog, catalog: Catalog, rng: np.random.Generator
    ) -> None:
        self._context = Context.of(model.groups, catalog)
        self._rng = rng
        rated = as_rated(seen, rng)
        self._scale = _scale((catalog if catalog.rated else rated).pairs.data)
        standard = Scale.standard(rated.pairs.data) if self._scale.link == "probit" else self._scale
        patterned = [
            side for side, name in enumerate(GROUPS[:2]) if name in model.groups and catalog.rated
        ]
        known, self._covariates = covariates(catalog, patterned, rng)
        # EVB fits the users and items alone, and is surer to find weak components in sparse data.
        sides, noise, _ = solve_masked(
            as_csr(rated.pairs, standard.inward(rated.pairs.data)), known, rng
        )
        order = np.argsort(-(sides[USER].strengths() * sides[ITEM].strengths())[BIASES:])[
            : model.rank
        ]
        spare = min(model.rank - len(order), SPARE if self._context else 0)
        for side in sides:
            side.keep(np.append(1 - side.constant, BIASES + order))
            side.grow(np.zeros((len(side.factors), spare), np.float32), SPARE_VARIANCE)
        groups = [Group(side.prior, side.factors, side.spread) for side in sides]
        for size in self._context.sizes.values() if self._context else ():
            groups.append(Group.new(size, len(order) + spare, CONTEXT_VARIANCE))
        self._solver = Solver(groups, 1.0 if self._scale.link == "probit" else noise, rng)
        self.parameters, self.epoch = self._solver.parameters, self._solver.epoch

    def prepare(self, catalog: Catalog) -> None:
        rated = as_rated(catalog, self._rng)
        count = rated.pairs.nnz
        parts = [
            from_keys(np.arange(count) * width + own, np.ones(count, np.float32), (count, width))
            for own, width in zip((rated.users, rated.items), rated.pairs.shape, strict=True)
        ]
        parts += [self._context.design(catalog, rated.users, rated.times)] if self._context else []
        targets, binary = self._scale.inward(rated.pairs.data), self._scale.link == "probit"
        self._solver.prepare(sparse.hstack(parts, "csr"), targets, binary=binary)

    def scorer(self) -> Contextual:
        solver, means = self._solver, self._solver.means
        users = means[solver.spans[USER]]
        items = means[solver.spans[ITEM]]
        prior = solver.priors[USER]
        return Contextual(
            users=with_biases(USER, users[:, 0], users[:, 1:]),
            items=with_biases(ITEM, items[:, 0] + solver.bias, items[:, 1:]),
            biases=2,
            scale=self._scale,
            prior=UserPrior.of(self._covariates, prior, solver.noise / prior.variances),
            context=self._context,
            context_parameters=means[solver.spans[ITEM].stop :],
        )
