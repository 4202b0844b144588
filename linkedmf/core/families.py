"""What kind of numbers a row set holds, and the scale on which they are modelled."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np

from linkedmf.core.depth import DepthTrend
from linkedmf.linalg.arrays import Bools, Floats

Name: TypeAlias = Literal["gaussian", "counts", "intensity", "binary"]
NAMES: tuple[Name, ...] = get_args(Name)
NEEDS = {"counts": "zero or more", "intensity": "zero or more", "binary": "0 or 1"}

# Whole numbers up to this are codes, such as genotypes and ratings, unless they are mostly zero.
LARGEST_CODE, LARGEST_GENOTYPE, SHALLOW_ZEROS = 10, 3, 0.6
# Whole numbers with so few under this are intensities that were rounded.
SMALL_COUNT, SMALL_SHARE = 5000, 0.01
WHOLE_SHARE = 0.3  # of estimated counts, such as those of RSEM, are whole numbers
EMPTY_LIBRARY = 20  # counts were expected, and none came
LEAST_SKEW = 0.05  # of counts
LOG_GAIN = 0.15  # in log-likelihood for each value, that marks values as unlogged
ZERO_QUANTILE = 0.05  # of the positive intensities, which is added to all if some are zero
# Size factors are medians of ratios if so many features, and this share of them, are never zero.
STEADY_FEATURES, STEADY_SHARE = 10, 0.1


@dataclass(frozen=True)
class Family:
    """The way between a row set's values and the model's scale.

    Counts become log₂(1 + count / size factor), and intensities log₂(value + offset). Binary values
    stay as they are here: their logit is fitted, and is not a function of them.

    Attributes
    ----------
    reference, by_ratio
        For counts, each feature's level in a sample of size factor 1. A sample's factor is the
        median of its ratios to that, or else the ratio of the totals.
    trend
        For counts, what depth still does to the logs of the features that are modelled.
    """

    name: Name
    offset: float = 0.0
    reference: Floats | None = None
    by_ratio: bool = False
    trend: DepthTrend | None = None

    @classmethod
    def of(cls, name: Name, values: Floats) -> "Family":
        """Learn the scale from a row set's features × samples."""
        if name == "intensity":
            positive = values[values > 0]
            zeros = bool((values == 0).any()) and len(positive)
            return cls(
                name,
                float(np.quantile(positive, ZERO_QUANTILE)) if zeros else float(not len(positive)),
            )
        if name != "counts":
            return cls(name)
        seen = ~np.isnan(values) & (np.nansum(values, axis=0) > 0)
        counts, steady = (
            np.maximum(seen.sum(axis=1), 1),
            seen.any(axis=1) & ~(seen & (values == 0)).any(axis=1),
        )
        by_ratio = bool(
            steady.sum() >= max(STEADY_FEATURES, STEADY_SHARE * np.any(values > 0, axis=1).sum())
        )
        if by_ratio:
            logs = np.log(values, where=seen & steady[:, None], out=np.zeros(values.shape))
            reference = steady * np.exp(logs.sum(axis=1) / counts)
        else:
            reference = np.nansum(values, axis=1) / counts
        sizes = cls(name, 1.0, reference, by_ratio).sizes(values)[seen.any(axis=0)]
        return cls(name, 1.0, reference * (np.median(sizes) if len(sizes) else 1), by_ratio)

    @property
    def logged(self) -> bool:
        """Whether the model sees logs of the values."""
        return self.name in ("counts", "intensity")

    def sizes(self, values: Floats) -> Floats:
        """Return each sample's size factor, from its own values alone.

        One with no values gets 1. An empty library gets 0, which makes its values holes.
        """
        sizes = np.ones(values.shape[1])
        if self.reference is None:
            return sizes
        values, reference = values[self.reference > 0], self.reference[self.reference > 0]
        totals = np.nansum(values, axis=0)
        some = totals > 0
        expected = reference @ ~np.isnan(values)
        sizes[expected > EMPTY_LIBRARY] = 0
        sizes[some] = totals[some] / expected[some]
        if self.by_ratio:
            medians = np.nanmedian(values[:, some] / reference[:, None], axis=0)
            sizes[some] = np.where(medians > 0, medians, sizes[some])
        return sizes

    def inward(self, values: Floats, sizes: Floats | float = 1.0) -> Floats:
        """Return values on the model's scale."""
        if not self.logged:
            return values
        with np.errstate(
            divide="ignore", invalid="ignore"
        ):  # a new sample's zero, where the fit had none, is a hole
            logs = np.log2(values / sizes + self.offset)
        logs[np.isinf(logs)] = np.nan
        return self.trend.removed(logs, np.atleast_1d(sizes)) if self.trend else logs

    def outward(self, values: Floats, sizes: Floats | float = 1.0) -> Floats:
        """Undo `inward`. The result is never negative."""
        values = self.trend.restored(values, np.atleast_1d(sizes)) if self.trend else values
        return np.maximum(np.exp2(values) - self.offset, 0) * sizes if self.logged else values


def unfit(name: str, values: Floats) -> Bools:
    """Mark the values that a family cannot hold."""
    if name == "binary":
        return np.asarray((values != 0) & (values != 1) & ~np.isnan(values))
    return values < 0 if name in NEEDS else np.zeros(values.shape, bool)


def guess(values: Floats) -> Name:
    """Return the family that some features × samples look like."""
    seen = values[~np.isnan(values)]
    if not len(seen) or seen.min() < 0 or seen.min() == seen.max():
        return "gaussian"
    whole = np.mean(seen[seen > 0] % 1 == 0)
    if whole == 1 or (whole > WHOLE_SHARE and seen.max() > 10 * LARGEST_CODE):
        if seen.max() <= LARGEST_CODE:
            shallow = seen.max() > LARGEST_GENOTYPE and np.mean(seen == 0) > SHALLOW_ZEROS
            return "binary" if seen.max() == 1 else "counts" if shallow else "gaussian"
        if np.mean(seen[seen > 0] < SMALL_COUNT) > SMALL_SHARE:
            skew = np.mean(((seen - seen.mean()) / seen.std()) ** 3)
            return "counts" if skew > LEAST_SKEW else "gaussian"
    return "intensity" if _log_gain(values / seen.max()) > LOG_GAIN else "gaussian"


def _log_gain(values: Floats) -> float:
    """Return how much likelier the values are as log-normal than as normal, feature by feature.

    Only the higher half of the features counts, since low ones crowd against zero on any scale.
    """
    values = values[np.sum(values > 0, axis=1) > 1]
    if not len(values):
        return 0.0
    means = np.nanmean(values, axis=1)
    values = values[means >= np.median(means)]
    values = np.where(values > 0, values, np.nan)
    logs = np.log(values)
    raw, logged = (
        np.nanmean((own - np.nanmean(own, axis=1)[:, None]) ** 2) for own in (values, logs)
    )
    return float(np.log(raw / logged) / 2 - np.nanmean(logs)) if raw > 0 and logged > 0 else 0.0
