"""What the models that are trained in epochs share."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from linkedmf.core.errors import check_choice, check_count
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.recommender import Own, Recommender
from linkedmf.recommend.training import Learner, train
from linkedmf.recommend.validation import Validation, held_out

# On small data the first epochs are few steps, so a fit is not stopped before it has seen so many
# interactions, or has run so many epochs.
WARM_UP_PAIRS, WARM_UP_EPOCHS = 50_000, 10


@dataclass(kw_only=True, eq=False)
class Trained(Recommender[Own]):
    """A model with a `rank`, trained for at most `epochs`.

    With `early_stopping`, up to 5% of the interactions are held out, and training stops when their
    score has ceased to improve. It then goes on briefly, from its best, on all the interactions.

    Attributes
    ----------
    history
        The validation score by epoch: `rmse`, or `rank_score`, the mean of 5 / (4 + rank).
    """

    rank: int
    epochs: int
    early_stopping: bool = True

    least_epochs: ClassVar[int] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.history = pd.DataFrame()

    def fit(self, data: Any, *, validation: Any = None) -> Self:
        """Fit the result of `interactions` or, for a model of ratings, any grid. Returns itself.

        `validation` gives other interactions to stop early by. They are never trained on.
        """
        return self._fit_with(data, validation)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_count("rank", self.rank, 1)
        check_count("epochs", self.epochs, 1)
        check_choice("early_stopping", self.early_stopping, (True, False))

    def _divided(
        self, catalog: Catalog, held: Catalog | None, rng: np.random.Generator
    ) -> tuple[Catalog, Validation | None]:
        """Return the interactions to start from, and the validation to stop by."""
        parts = (catalog, held) if held else held_out(catalog, rng) if self.early_stopping else None
        return (parts[0], Validation.of(*parts, rng)) if parts else (catalog, None)

    def _train(self, learner: Learner, catalog: Catalog, validation: Validation | None) -> None:
        warm_up = min(math.ceil(WARM_UP_PAIRS / catalog.pairs.nnz), WARM_UP_EPOCHS)
        self.history = train(
            type(self).__name__,
            learner,
            catalog,
            self.epochs,
            validation,
            max(warm_up, self.least_epochs),
        )
