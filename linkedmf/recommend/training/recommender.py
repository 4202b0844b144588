"""The base of the models that are trained in epochs."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from linkedmf.core.errors import check_choice, check_count
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.recommend.base import Recommender
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.fitted import ScorerT
from linkedmf.recommend.training.loop import Learner, train
from linkedmf.recommend.training.validation import Validation, hold_out

# On small data an epoch is only a few steps. So a fit is not stopped early before it has either
# stepped through this many interactions or run this many epochs.
WARM_UP_PAIRS, WARM_UP_EPOCHS = 50_000, 10


@dataclass(kw_only=True, eq=False)
class IterativeRecommender(Recommender[ScorerT]):
    """The base of the models that are trained in epochs: all but `EVB` and `Popularity`.

    Parameters
    ----------
    seed : int, default 0
        Seeds every random choice. A seed gives the same model on any number of threads.
    rank : int
        The number of latent factors of each user and item. Each model has its own default.
    epochs : int
        The most passes over the interactions. Each model has its own default.
    early_stopping : bool, default True
        Hold out 5% of the interactions, at most 5,000, and stop when their score has ceased to
        improve. Training then goes on briefly, from its best epoch, on all the interactions.

    Attributes
    ----------
    history : DataFrame
        The validation score, indexed by the epochs at which it was checked. Its column is `rmse`,
        or `rank_score`, the mean of 5 / (4 + rank). It is empty if nothing was held out.

    Examples
    --------
    >>> import pandas as pd
    >>> from linkedmf import recommend as rec
    >>> data = rec.interactions(pd.read_csv("data/ratings.csv"))
    >>> rec.BPR(rank=8, epochs=3, seed=1).fit(data).history.index.tolist()
    [1, 2, 3]
    """

    rank: int
    epochs: int
    early_stopping: bool = True

    least_epochs: ClassVar[int] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.history = pd.DataFrame()

    def fit(self, data: LinkedMatrices, *, validation: LinkedMatrices | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        data : LinkedMatrices
            The result of `interactions`. A model of ratings also takes any dense grid, with its
            samples as users and its features as items.
        validation : LinkedMatrices, optional
            Other interactions to stop early by. They are never trained on.

        Returns
        -------
        IterativeRecommender
            The model itself.

        Examples
        --------
        >>> import pandas as pd
        >>> from linkedmf import recommend as rec
        >>> data = rec.interactions(pd.read_csv("data/ratings.csv"), rating="stars")
        >>> train, held = rec.split(data)
        >>> rec.PMF(rank=4).fit(train, validation=held).history.columns.tolist()
        ['rmse']
        """
        return self._fit_with(data, validation)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_count("rank", self.rank, 1)
        check_count("epochs", self.epochs, 1)
        check_choice("early_stopping", self.early_stopping, (True, False))

    def _split(
        self, catalog: Catalog, held: Catalog | None, rng: np.random.Generator
    ) -> tuple[Catalog, Validation | None]:
        """Return the interactions to start from, and the validation to stop by."""
        parts = (catalog, held) if held else hold_out(catalog, rng) if self.early_stopping else None
        return (parts[0], Validation.of(*parts, rng)) if parts else (catalog, None)

    def _train(self, learner: Learner, catalog: Catalog, validation: Validation | None) -> None:
        warm_up = min(math.ceil(WARM_UP_PAIRS / catalog.pairs.nnz), WARM_UP_EPOCHS)
        name, least = type(self).__name__, max(warm_up, self.least_epochs)
        self.history = train(name, learner, catalog, self.epochs, validation, least)
