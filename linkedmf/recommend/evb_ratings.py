"""EVB on ratings: masked variational Bayes, with priors from the linked blocks."""

from dataclasses import dataclass

import numpy as np

from linkedmf.core.result.solution import Convergence
from linkedmf.evb.masked import BIASES, solve_masked
from linkedmf.linalg.arrays import Namespace, Singles
from linkedmf.linalg.kernels.products import as_csr
from linkedmf.linalg.kernels.ridge import TO_THE_END, solve_rows
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.covariates import UserPrior, covariates
from linkedmf.recommend.ids import SIDES, USER
from linkedmf.recommend.scorer import Scale, Scorer, with_biases


@dataclass(frozen=True, kw_only=True)
class Posterior(Scorer):
    """Posterior means, and what a new user's need: the prior, and the variances of the items'."""

    prior: UserPrior
    item_spread: Singles
    noise: float
    convergence: Convergence

    def user_vectors(self, catalog: Catalog) -> Singles:
        """Return the posterior means of a catalogue's users, who rated only items of the fit."""
        cells = as_csr(catalog.pairs, self.scale.inward(catalog.pairs.data))
        centers = self.prior.centers(catalog)
        own = with_biases(USER, centers[:, 1], centers[:, BIASES:])
        solve_rows(
            cells,
            self.items,
            own,
            centers,
            self.prior.ridge,
            passes=TO_THE_END,
            spread=self.item_spread,
        )
        return own


def fit_ratings(catalog: Catalog, rng: np.random.Generator, xp: Namespace) -> Posterior:
    """Fit ratings."""
    scale, (groups, of_users) = Scale.standard(catalog.pairs.data), covariates(catalog, SIDES, rng)
    cells = as_csr(catalog.pairs, scale.inward(catalog.pairs.data))
    (users, items), noise, convergence = solve_masked(cells, groups, rng, xp)
    return Posterior(
        users=users.factors,
        items=items.factors,
        biases=BIASES,
        scale=scale,
        prior=UserPrior.of(of_users, users.prior, users.ridge(noise)),
        item_spread=items.spread,
        noise=noise,
        convergence=convergence,
    )
