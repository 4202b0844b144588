"""Samples in units of a model's noise, with the model's signal in their holes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linkedmf.core.grid.axis import Axis
from linkedmf.core.grid.presence import COLS
from linkedmf.core.preprocess.samples import Samples
from linkedmf.core.result.model import Model
from linkedmf.linalg.arrays import Bools, Floats, Ints

# On a grid of more cells than this the predictors work in single precision, to save time.
MOST_DOUBLES = 10**5


@dataclass(frozen=True)
class Standardized:
    """Samples as (x − means) / noise sd.

    Attributes
    ----------
    cohorts
        The position in the fit of each column set. A new cohort comes after the fit's last.
    values, signal, observed
        Features × samples. The holes of `values` hold the `signal`.
    means, sd
        Features × column sets, on the model's scale.
    """

    axes: tuple[Axis, Axis]
    cohorts: list[int]
    values: Floats
    signal: Floats
    observed: Bools
    means: Floats
    sd: Floats

    @classmethod
    def of(cls, samples: Samples, model: Model, *, fitted: bool) -> "Standardized":
        """Standardise the samples that the model was `fitted` to, or new ones."""
        cells = len(samples.values) * sum(model.widths)
        dtype = np.float64 if cells <= MOST_DOUBLES else np.float32
        values, signal = (np.zeros(samples.values.shape, dtype) for _ in range(2))
        levels = [model.levels(cohort) for cohort in samples.cohorts]
        spans = samples.axes[COLS].spans
        for span, cohort, (means, sd) in zip(spans, samples.cohorts, levels, strict=True):
            given = samples.values[:, span]
            values[:, span] = (given - means[:, None]) / sd[:, None]
            known = {support: right[:, span] for support, (_, right) in model.modules.items()}
            if rights := known if fitted else model.scores(given, cohort):
                lefts = [model.modules[support][0] for support in rights]
                signal[:, span] = np.vstack(lefts).T @ np.vstack(list(rights.values()))
        observed = ~np.isnan(values)
        np.copyto(values, signal, where=~observed)
        means, sd = (np.transpose(side) for side in zip(*levels, strict=True))
        return cls(samples.axes, samples.cohorts, values, signal, observed, means, sd)

    @cached_property
    def col_set(self) -> Ints:
        """Each sample's column set."""
        return np.repeat(np.arange(len(self.cohorts)), self.axes[COLS].sizes)

    @cached_property
    def cohort(self) -> Ints:
        """The place in the fit of each sample's column set."""
        return np.repeat(self.cohorts, self.axes[COLS].sizes)

    @cached_property
    def counts(self) -> Ints:
        """Features × column sets: the number of observations."""
        return np.transpose([self.observed[:, s].sum(axis=1) for s in self.axes[COLS].spans])

    @cached_property
    def feature_seen(self) -> Bools:
        """Whether each feature has an observation."""
        return np.asarray(self.observed.any(axis=1))

    @cached_property
    def sample_seen(self) -> Bools:
        """Whether each sample has an observation."""
        return np.asarray(self.observed.any(axis=0))

    @cached_property
    def overall_means(self) -> Floats:
        """Each feature's mean over the column sets that observe it."""
        total = self.counts.sum(axis=1)
        weighted = np.sum(self.means * self.counts, axis=1) / np.maximum(total, 1)
        return np.where(total > 0, weighted, self.means[:, 0])

    @cached_property
    def cohort_differences(self) -> Floats:
        """Features × column sets: a mean less that of the other column sets, over the noise sd.

        It is NaN where either mean has no observation.
        """
        elsewhere = self.counts.sum(axis=1, keepdims=True) - self.counts
        known = (self.counts > 0) & (elsewhere > 0)
        stretch = (self.counts + elsewhere) / np.where(known, elsewhere, np.nan)
        return np.asarray((self.means - self.overall_means[:, None]) * stretch / self.sd)

    @cached_property
    def residuals(self) -> Floats:
        """The values less the signal, which is zero in the holes."""
        return self.values - self.signal
