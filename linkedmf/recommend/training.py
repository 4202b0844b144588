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
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.scorer import Scorer
from linkedmf.recommend.validation import Validation, improves

logger = logging.getLogger(__name__)

# The validation score is checked whenever the number of epochs has grown by this factor.
CHECK_GROWTH = 1.4
# Training stops when it has run so many times as long as it took to make its last clear gain.
PATIENCE, LEAST_PATIENCE = 2.5, 4
# It then returns to its best check, if that was clearly better, and trains on all interactions
# for this share as many epochs again.
FINISH = 0.25
# Products of parameters this large leave the range of single precision.
LARGEST = 1e12


class DivergenceError(InputError):
    """Training left the range of numbers. The message gives the epoch and a remedy."""


class Stepper(Protocol):
    """Parameters that improve by the epoch."""

    @property
    def parameters(self) -> Sequence[NDArray[Any]]:
        """They are changed in place, so that the best can be put back."""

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
    done = best = anchor = (
        0  # the anchor is the last check that was clearly better than the one before
    )
    saved: list[NDArray[Any]] = []
    while done < epochs:
        due = min(max(math.ceil(done * CHECK_GROWTH), 1), epochs)
        run_epochs(name, learner, range(done + 1, due + 1))
        done, checks[due] = due, validation.gains(learner.scorer())
        if not anchor or improves(checks[done], checks[anchor]):
            anchor = done
        if not best or checks[done].mean() > checks[best].mean():
            best, saved = done, snapshot(learner)
        if done >= max(PATIENCE * anchor, anchor + LEAST_PATIENCE, warm_up):
            break
    if improves(checks[best], checks[done]):
        done = best
        restore(learner, saved)
    if validation.train is not catalog:
        learner.prepare(catalog)
        run_epochs(name, learner, range(done + 1, done + math.ceil(FINISH * done) + 1))
    scores = pd.Series({epoch: gains.mean() for epoch, gains in checks.items()}).rename_axis(
        "epoch"
    )
    return pd.DataFrame(
        {"rmse": (-scores) ** 0.5} if validation.held.rated else {"rank_score": scores}
    )


def snapshot(learner: Stepper) -> list[NDArray[Any]]:
    """Return a copy of the parameters."""
    return [parameter.copy() for parameter in learner.parameters]


def restore(learner: Stepper, saved: Sequence[NDArray[Any]]) -> None:
    """Put a snapshot back."""
    for parameter, values in zip(learner.parameters, saved, strict=True):
        parameter[...] = values


def run_epochs(name: str, learner: Stepper, epochs: range) -> None:
    """Make passes, and stop with an error at one that leaves the range of numbers."""
    for epoch in epochs:
        logger.info("%s: epoch %d", name, epoch)
        with np.errstate(all="ignore"):
            learner.epoch()
        if not all(
            p.min(initial=0) > -LARGEST and p.max(initial=0) < LARGEST for p in learner.parameters
        ):
            raise DivergenceError(
                f"{name} diverged in epoch {epoch}. Lower its learning_rate if it has one, or "
                "bring its penalty nearer to the default."
            )
