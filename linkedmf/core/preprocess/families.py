"""What kind of numbers a row set holds, and the scale on which they are modelled."""

import math
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

import numpy as np

from linkedmf.core.preprocess.depth import DepthTrend
from linkedmf.core.preprocess.logistic import probabilities
from linkedmf.linalg.arrays import Bools, Floats, Ints
from linkedmf.linalg.storage.values import Chunk, SparseValues, column_sums, dense, taken

Name: TypeAlias = Literal["gaussian", "counts", "intensity", "binary"]
NAMES: tuple[Name, ...] = get_args(Name)
NEEDS = {"counts": "zero or more", "intensity": "zero or more", "binary": "0 or 1"}

# Whole numbers up to 10 are codes, such as genotypes and ratings, and are taken as Gaussian. If
# they pass 3 and over 60% are zero, they are shallow counts.
LARGEST_CODE, LARGEST_GENOTYPE, SHALLOW_ZEROS = 10, 3, 0.6
# Whole numbers of which at most 1% are under 5,000 are rounded intensities, and not counts.
SMALL_COUNT, SMALL_SHARE = 5000, 0.01
WHOLE_SHARE = 0.3  # estimated counts, such as RSEM's, have over this share of whole numbers
LEAST_SKEW = 0.05  # counts are skewed to the right by at least this much
# Values with over 30% zeros and none as large as 20 are log(1 + counts) from single cells.
LOGGED_ZEROS, LARGEST_LOG = 0.3, 20
LOG_GAIN = 0.15  # intensities gain this much log-likelihood per value from being logged
OUTLIER_QUANTILE = 0.999  # that gain ignores the values above this, so outliers cannot decide

EMPTY_LIBRARY = 20  # a sample with no counts is absent if it should have had more than this many
HIGHEST_LOG = 400  # logs are clipped here: 2**400 is past any input, and its square is finite
ZERO_QUANTILE = 0.05  # if some intensities are zero, this quantile of the others is added to all
# Size factors are medians of ratios, as in DESeq, if 10 features and 10% of them are never zero.
STEADY_FEATURES, STEADY_SHARE = 10, 0.1


@dataclass(frozen=True)
class Family:
    """The transformation from a row set's values to the model's scale, and back.

    Counts become log₂(1 + count / size factor), and intensities log₂(value + offset). Binary values
    stay as they are here: their logit is fitted, and is not a function of them.

    Attributes
    ----------
    offset
        What is added before the log is taken.
    reference, by_ratio
        For counts, each feature's level in a sample of size factor 1. A sample's factor is the
        median of its ratios to that, or else the ratio of the totals.
    trend
        For counts, the effect of depth that remains in the logs of the features that are modelled.
    outlier_limits
        For Gaussian values, each feature's (low, high), beyond which an outlier becomes a hole.
    """

    name: Name
    offset: float = 0.0
    reference: Floats | None = None
    by_ratio: bool = False
    trend: DepthTrend | None = None
    outlier_limits: Floats | None = None

    @classmethod
    def of(cls, name: Name, values: Floats) -> "Family":
        """Learn the scale from a row set's features × samples."""
        if name == "intensity":
            if not len(positive := values[values > 0]):
                return cls(name, 1.0)
            has_zeros = (values == 0).any()
            return cls(name, float(np.quantile(positive, ZERO_QUANTILE)) if has_zeros else 0.0)
        if name != "counts":
            return cls(name)
        seen = ~np.isnan(values) & (np.nansum(values, axis=0) > 0)
        counts = np.maximum(seen.sum(axis=1), 1)
        steady = seen.any(axis=1) & ~(seen & (values == 0)).any(axis=1)
        detected = np.any(values > 0, axis=1).sum()
        by_ratio = bool(steady.sum() >= max(STEADY_FEATURES, STEADY_SHARE * detected))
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

    @property
    def plain(self) -> bool:
        """Whether the model sees the values as they are."""
        return not self.logged and self.outlier_limits is None

    def part(self, rows: Ints) -> "Family":
        """Return the family of some of the modelled features. It cannot compute size factors."""
        trend = self.trend and replace(
            self.trend, means=self.trend.means[rows], bins=self.trend.bins[rows]
        )
        limits = None if self.outlier_limits is None else self.outlier_limits[:, rows]
        return replace(self, reference=None, trend=trend, outlier_limits=limits)

    def sizes(self, values: Chunk) -> Floats:
        """Return each sample's size factor, which depends on no other sample.

        One with no values gets 1. An empty library gets 0, which makes its values holes.
        """
        sizes = np.ones(values.shape[1])
        if self.reference is None:
            return sizes
        totals, expected = column_sums(values, self.reference)
        some = totals > 0
        sizes[expected > EMPTY_LIBRARY] = 0
        sizes[some] = totals[some] / expected[some]
        if self.by_ratio and some.any():
            used = np.flatnonzero(self.reference)
            ratios = dense(taken(values, used, np.flatnonzero(some))) / self.reference[used, None]
            medians = (np.nanmedian if np.isnan(ratios).any() else np.median)(ratios, axis=0)
            sizes[some] = np.where(medians > 0, medians, sizes[some])
        return sizes

    def to_model_scale(self, values: Chunk, sizes: Floats | float = 1.0) -> Chunk:
        """Return values on the model's scale. Sparse ones stay so."""
        if self.outlier_limits is not None:
            low, high = self.outlier_limits[:, :, None]
            return np.where(((values := dense(values)) < low) | (values > high), np.nan, values)
        if not self.logged:
            return values
        sizes = np.atleast_1d(sizes)
        if isinstance(values, SparseValues) and self.offset and values.offset is None:
            return self._sparse_inward(values, sizes)
        # A new sample's zero, where the fit had none, is a hole.
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log2(dense(values) / sizes + self.offset)
        logs[np.isinf(logs)] = np.nan
        return self.trend.removed(logs, sizes) if self.trend else logs

    def to_input_scale(self, values: Floats, sizes: Floats | float = 1.0) -> Floats:
        """Undo `to_model_scale`. The result is never negative."""
        values = self.trend.restored(values, np.atleast_1d(sizes)) if self.trend else values
        if not self.logged:
            return values
        return np.maximum(np.exp2(np.minimum(values, HIGHEST_LOG)) - self.offset, 0) * sizes

    def expected(self, linear: Floats, sizes: Floats) -> Floats:
        """Return a fit's means plus signal on the input's scale."""
        return (
            probabilities(linear) if self.name == "binary" else self.to_input_scale(linear, sizes)
        )

    def sd(self, linear: Floats, sd: Floats, sizes: Floats, samples: int) -> Floats:
        """Return the error of a prediction on the input's scale, from its sd on the model's."""
        if self.name == "binary":
            return np.sqrt(probabilities(linear) * probabilities(-linear))
        if not self.logged:
            return sd
        # By three-point Gauss-Hermite quadrature.
        low, middle, high = (
            self.to_input_scale(linear + z * sd, sizes) for z in (-(3**0.5), 0, 3**0.5)
        )
        variance = ((low - middle) ** 2 + (high - middle) ** 2) / 6
        if self.name == "counts":  # whose variance is at least their mean
            variance = np.maximum(variance, np.maximum((low + 4 * middle + high) / 6, 1 / samples))
        return np.sqrt(variance)

    def _sparse_inward(self, values: SparseValues, sizes: Floats) -> SparseValues:
        """Take log₂(1 + x / (size · offset)), which keeps zeros, and hold the rest as factors."""
        matrix, (rows, columns) = values.matrix, values.seen
        factors = np.divide(1 / self.offset, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
        lengths = np.diff(matrix.indptr)
        logs = np.repeat(factors.astype(matrix.dtype), lengths)
        logs *= matrix.data
        np.log1p(logs, out=logs)
        logs /= math.log(2)
        offset = np.ones((1, len(rows))), np.full((1, len(columns)), math.log2(self.offset))
        if self.trend:
            scales, offset = self.trend.as_factors(sizes)
            cells = np.repeat(np.arange(len(columns), dtype=np.int32) * len(scales), lengths)
            cells += self.trend.bins.astype(np.int32)[matrix.indices]
            logs /= scales.T.astype(logs.dtype).ravel()[cells]
        found = type(matrix)((logs, matrix.indices, matrix.indptr), matrix.shape)
        return SparseValues(found, (rows, columns & (sizes > 0)), offset)


def invalid_values(name: str, values: Floats) -> Bools:
    """Mark the values that a family cannot hold."""
    if name == "binary":
        return np.asarray((values != 0) & (values != 1) & ~np.isnan(values))
    return values < 0 if name in NEEDS else np.zeros(values.shape, bool)


def guess_family(values: Floats) -> Name:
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
    if np.mean(seen == 0) > LOGGED_ZEROS and 1 < seen.max() < LARGEST_LOG:
        return "gaussian"
    return "intensity" if _log_gain(values / seen.max()) > LOG_GAIN else "gaussian"


def _log_gain(values: Floats) -> float:
    """Return how much likelier the values are as log-normal than as normal, feature by feature.

    Only the higher half of the features counts, since low ones crowd against zero on any scale.
    """
    values = np.where(
        values > np.nanquantile(values, OUTLIER_QUANTILE, method="lower"), np.nan, values
    )
    values = values[np.sum(values > 0, axis=1) > 1]
    if not len(values):
        return 0.0
    means = np.nanmean(values, axis=1)
    values = values[means >= np.median(means)]
    values = np.where(values > 0, values, np.nan)
    logs = np.log(values)
    raw, logged = (np.nanmean((x - np.nanmean(x, axis=1)[:, None]) ** 2) for x in (values, logs))
    return float(np.log(raw / logged) / 2 - np.nanmean(logs)) if raw > 0 and logged > 0 else 0.0
