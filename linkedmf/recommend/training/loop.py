"""The one training loop: epochs, progress, divergence and early stopping."""

import logging
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from linkedmf.core.errors import InputError
from linkedmf.linalg.arrays import Floats
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.scorer import Scorer
from linkedmf.recommend.training.validation import Validation, improves

logger = logging.getLogger(__name__)

# The validation score is checked whenever the number of epochs has grown by this factor.
CHECK_GROWTH = 1.4
# If the last clear gain came at epoch n, training stops at PATIENCE × n, or at n + LEAST_PATIENCE
# if that is later.
PATIENCE, LEAST_PATIENCE = 2.5, 4
# It then returns to its best check, if that was clearly better, and trains on all interactions
# for this share as many epochs again.
FINISH = 0.25
# Products of parameters this large leave the range of single precision.
LARGEST = 1e12


class DivergenceError(InputError):
    """Training overflowed. The message gives the epoch and a remedy.

    Examples
    --------
    >>> import pandas as pd
    >>> from linkedmf import recommend as rec
    >>> data = rec.interactions(pd.read_csv("data/ratings.csv"))
    >>> try:
    ...     rec.BPR(learning_rate=1e30).fit(data)
    ... except rec.DivergenceError as error:
    ...     print(str(error).partition(".")[0])
    BPR diverged in epoch 1
    """


class Stepper(Protocol):
    """Parameters that improve by the epoch. They change in place, so a snapshot can be restored."""

    parameters: list[NDArray[Any]]

    def epoch(self) -> None:
        """Make one pass."""


class Learner(Stepper, Protocol):
    """A model while it is trained."""

    def prepare(self, catalog: Catalog) -> None:
        """Train on these interactions from now on."""

    def scorer(self) -> Scorer:
        """Return the model as it stands. The result may share the parameters."""


def train(
    name: str,
    learner: Learner,
    catalog: Catalog,
    epochs: int,
    validation: Validation | None = None,
    warm_up: int = 0,
) -> pd.DataFrame:
    """Run `epochs`, or stop sooner by `validation` though not during the `warm_up`.

    Returns the validation score by epoch.
    """
    learner.prepare(validation.train if validation else catalog)
    if validation is None:
        run_epochs(name, learner, range(1, epochs + 1))
        return pd.DataFrame()
    checks: dict[int, Floats] = {}
    done = best = last_gain = 0  # epochs: those run, the best, and the last that clearly gained
    saved: list[NDArray[Any]] = []
    while done < epochs:
        due = min(max(math.ceil(done * CHECK_GROWTH), 1), epochs)
        run_epochs(name, learner, range(done + 1, due + 1))
        done, checks[due] = due, validation.gains(learner.scorer())
        if not last_gain or improves(checks[done], checks[last_gain]):
            last_gain = done
        if not best or checks[done].mean() > checks[best].mean():
            best, saved = done, snapshot(learner)
        if done >= max(PATIENCE * last_gain, last_gain + LEAST_PATIENCE, warm_up):
            break
    if improves(checks[best], checks[done]):
        done = best
        restore(learner, saved)
    if validation.train is not catalog:
        learner.prepare(catalog)
        run_epochs(name, learner, range(done + 1, done + math.ceil(FINISH * done) + 1))
    scores = pd.Series({epoch: gains.mean() for epoch, gains in checks.items()})
    history = {"rmse": (-scores) ** 0.5} if validation.held.rated else {"rank_score": scores}
    return pd.DataFrame(history).rename_axis("epoch")


def snapshot(learner: Stepper) -> list[NDArray[Any]]:
    """Return a copy of the parameters."""
    return [parameter.copy() for parameter in learner.parameters]


def restore(learner: Stepper, saved: Sequence[NDArray[Any]]) -> None:
    """Put a snapshot back."""
    for parameter, values in zip(learner.parameters, saved, strict=True):
        parameter[...] = values


def run_epochs(name: str, learner: Stepper, epochs: range) -> None:
    """Make passes, and stop with an error at one that overflows."""
    for epoch in epochs:
        logger.info("%s: epoch %d", name, epoch)
        with np.errstate(all="ignore"):
            learner.epoch()
        extremes = [(array.min(initial=0), array.max(initial=0)) for array in learner.parameters]
        if not np.all(np.abs(extremes) < LARGEST):
            raise DivergenceError(
                f"{name} diverged in epoch {epoch}. Lower its learning_rate if it has one, or "
                "bring its penalty nearer to the default."
            )
