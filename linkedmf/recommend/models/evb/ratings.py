"""EVB on ratings: variational Bayes on the observed cells, with priors from the linked blocks."""

from dataclasses import dataclass

import numpy as np

from linkedmf.core.result.solution import Convergence
from linkedmf.linalg.arrays import Namespace, Singles
from linkedmf.linalg.kernels.products import as_csr
from linkedmf.linalg.kernels.ridge import CONVERGED_PASSES, solve_rows
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.ids import SIDES, USER
from linkedmf.recommend.models.evb.priors import UserPrior, covariates
from linkedmf.recommend.models.evb.variational import BIASES, fit_factors
from linkedmf.recommend.scorer import Scale, Scorer, with_biases


@dataclass(frozen=True, kw_only=True)
class PosteriorScorer(Scorer):
    """The vectors are posterior means. A new user's also needs the prior and `item_variances`."""

    prior: UserPrior
    item_variances: Singles
    noise: float  # the variance, on the standardised scale
    convergence: Convergence

    def user_vectors(self, catalog: Catalog) -> Singles:
        """Return the posterior means of a catalogue's users, who rated only items of the fit."""
        cells = as_csr(catalog.pairs, self.scale.to_model(catalog.pairs.data))
        means, ridge = self.prior.means(catalog), self.prior.ridge
        users = with_biases(USER, means[:, 1], means[:, BIASES:])
        solve_rows(cells, self.items, users, means, ridge, CONVERGED_PASSES, self.item_variances)
        return users


def fit_ratings(catalog: Catalog, rng: np.random.Generator, xp: Namespace) -> PosteriorScorer:
    """Fit ratings."""
    scale, groups = Scale.standardizing(catalog.pairs.data), covariates(catalog, SIDES, rng)
    cells = as_csr(catalog.pairs, scale.to_model(catalog.pairs.data))
    (users, items), noise, convergence = fit_factors(cells, groups, rng, xp)
    return PosteriorScorer(
        users.factors,
        items.factors,
        BIASES,
        scale,
        prior=users.prior.for_new_users(users.ridge(noise)),
        item_variances=items.variances,
        noise=noise,
        convergence=convergence,
    )
