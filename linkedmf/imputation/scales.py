"""From predictions on the model's scale to values, sd, intervals and draws on the input's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from linkedmf.core.preprocess.families import Family
from linkedmf.imputation.uncertainty.error_model import normal_multiplier
from linkedmf.linalg.arrays import Floats


@dataclass(frozen=True)
class Prediction:
    """The predictive distribution of some features × samples of one row set.

    Attributes
    ----------
    sizes, training_size
        These samples' size factors, and the number of samples in the fit.
    mean, sd
        On the model's scale. The sd is a function, since it is costly and values do not need it.
    probability
        Of a 1, if the row set is binary. It then takes the place of `mean` and `sd`.
    multiplier
        For a level, the half-width of an interval in units of the sd.
    """

    family: Family
    sizes: Floats
    training_size: int
    mean: Floats
    sd: Callable[[], Floats]
    probability: Floats | None
    multiplier: Callable[[float], Floats | float] = normal_multiplier

    def value(self) -> Floats:
        """Return the filled values."""
        if self.probability is not None:
            return self.probability
        return self.family.to_input_scale(self.mean, self.sizes)

    def error(self) -> Floats:
        """Return the root mean square error of the filled values."""
        if self.probability is not None:
            return np.sqrt(self.probability * (1 - self.probability))
        return self.family.sd(self.mean, self.sd(), self.sizes, self.training_size)

    def bound(self, level: float, sign: int) -> Floats:
        """Return the low ends of intervals for the sign −1, and the high ends for +1."""
        if (p := self.probability) is not None:
            return np.where(p >= level if sign < 0 else 1 - p < level, 1.0, 0.0)
        half_width = self.multiplier(level) * self.sd()
        return self.family.to_input_scale(self.mean + sign * half_width, self.sizes)


Statistic: TypeAlias = Callable[[Prediction], Floats]


def unknown_depth_sd(logs: Floats, sizes: Floats) -> Floats:
    """Return the sd that an unknown depth adds to log₂(1 + count), from the known size factors."""
    slopes = np.maximum(1 - np.exp2(-logs), 0)  # of log(1 + x) against log x
    return np.asarray(slopes * (np.log2(sizes).std() if len(sizes) else 0))
