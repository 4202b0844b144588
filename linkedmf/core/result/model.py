"""The numbers of a decomposition, without its labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from linkedmf.core.grid.presence import Support
from linkedmf.core.preprocess.logistic import pseudo_data
from linkedmf.core.result.projection import Penalty, project
from linkedmf.linalg.arrays import Bools, Floats, Ints, spans
from linkedmf.linalg.factors import Factors

# The scores of binary values come from 20 Newton-like steps, each halved so as not to overshoot.
LOGIT_STEPS, LOGIT_DAMPING = 20, 0.5


@dataclass(frozen=True)
class Model:
    """data = means + noise_sd × (modules + unit noise).

    Attributes
    ----------
    modules
        Each module's left factor, (rank, features), and right factor, (rank, samples). They span
        the whole grid, are zero outside the module's sets, and are in units of the noise.
    means, noise_sd
        (column sets, features) for each row set.
    widths
        The number of samples in each column set.
    score_means
        The means that the scores were fitted against: `means`, before those of small column sets
        were shrunk toward the overall mean.
    penalties
        How each module's scores were shrunk. A module with no entry is not shrunk.
    curvatures
        For each binary row set, by position, each feature's mean curvature of the logistic loss.
    rotations
        For each module whose components are not its principal axes, the rotation from those.
    weights
        The power to which each row set's likelihood was raised. It is empty if that is 1 for all.
    logit_steps, logit_damping
        The number and the length of the steps that find the scores of new binary values.
    """

    modules: Mapping[Support, Factors]
    means: Sequence[Floats]
    noise_sd: Sequence[Floats]
    widths: Sequence[int]
    score_means: Sequence[Floats]
    penalties: Mapping[Support, Penalty] = field(default_factory=dict)
    curvatures: Mapping[int, Floats] = field(default_factory=dict)
    rotations: Mapping[Support, Floats] = field(default_factory=dict)
    weights: Sequence[float] = ()
    logit_steps: int = LOGIT_STEPS
    logit_damping: float = LOGIT_DAMPING

    def levels(self, cohort: int) -> tuple[Floats, Floats]:
        """Return every feature's mean and noise sd in a column set.

        The position after the last is a column set that the fit never saw, which gets averages.
        """
        sd = np.exp(self._in_cohort([np.log(sd) for sd in self.noise_sd], cohort))
        return self._in_cohort(self.means, cohort), sd

    def noise_levels(self) -> tuple[Floats, Floats]:
        """Split the noise sd into a factor for each feature and one for each column set.

        The last of those is for a column set that the fit never saw.
        """
        logs = np.log(np.hstack(self.noise_sd))
        by_feature = np.average(logs, axis=0, weights=self.widths)
        return np.exp(by_feature), np.exp(np.append(np.mean(logs - by_feature, axis=1), 0.0))

    def block_factors(self, i: int, j: int, supports: Iterable[Support]) -> Factors:
        """Return the factors of some modules in the block at (i, j), in units of the noise."""
        rows, columns = spans(means.shape[1] for means in self.means)[i], spans(self.widths)[j]
        lefts, rights = [np.zeros((0, self.means[i].shape[1]))], [np.zeros((0, self.widths[j]))]
        for left, right in (self.modules[s] for s in supports if i in s.rows and j in s.cols):
            lefts.append(left[:, rows])
            rights.append(right[:, columns])
        return np.vstack(lefts), np.vstack(rights)

    def linear_block(self, i: int, j: int) -> Floats:
        """Return the means plus the signal of the block at (i, j)."""
        left, right = self.block_factors(i, j, self.modules)
        values: Floats = (left * self.noise_sd[i][j]).T @ right
        values += self.means[i][j][:, None]
        return values

    def scores(self, values: Floats, cohort: int) -> dict[Support, Floats]:
        """Return the right factors of samples of a column set, for the modules that cover it."""
        rows = spans(means.shape[1] for means in self.means)
        working, fitted = values.copy(), np.tile(self.levels(cohort)[0][:, None], values.shape[1])
        for _ in range(self.logit_steps if self.curvatures else 0):
            for i, curvature in self.curvatures.items():
                working[rows[i]] = pseudo_data(values[rows[i]], fitted[rows[i]], curvature)
            target = self.fitted(self._linear_scores(working, cohort), cohort)
            fitted += self.logit_damping * (target - fitted)
        return self._linear_scores(working, cohort)

    def fitted(self, scores: Mapping[Support, Floats], cohort: int) -> Floats:
        """Return the means plus the signal of samples with these right factors."""
        means, sd = self.levels(cohort)
        signal = sum(self.modules[support][0].T @ right for support, right in scores.items())
        return np.asarray(means[:, None] + sd[:, None] * signal)

    def _linear_scores(self, values: Floats, cohort: int) -> dict[Support, Floats]:
        supports = self._covering(cohort)
        heights = [means.shape[1] for means in self.means]
        row_set = np.repeat(np.arange(len(heights)), heights)
        row_sets = list(zip(spans(heights), self.weights or [1.0] * len(heights), strict=True))
        loadings = [self.modules[support][0] for support in supports]
        penalties = [
            self.penalties.get(s) or Penalty.negligible(self.modules[s][0]) for s in supports
        ]
        means, sd = self._in_cohort(self.score_means, cohort), self.levels(cohort)[1]
        covered = [np.isin(row_set, support.rows) for support in supports]
        found = project(
            (values - means[:, None]) / sd[:, None], loadings, covered, penalties, row_sets
        )
        return dict(zip(supports, found, strict=True))

    def signal_variance(self, observed: Bools, cohort: int, features: Ints) -> Floats:
        """Return the posterior variance of a sample's signal in some features, in noise units."""
        loadings = [np.zeros((0, len(observed)))]
        for support in self._covering(cohort):
            left, right = self.modules[support]
            samples = sum(self.widths[j] for j in support.cols)
            loadings.append(left * np.sqrt(np.vecdot(right, right) / samples)[:, None])
        whole = np.vstack(loadings)
        precision = np.eye(len(whole)) + whole[:, observed] @ whole[:, observed].T
        return np.asarray(
            np.sum(whole[:, features] * np.linalg.solve(precision, whole[:, features]), axis=0)
        )

    def _covering(self, cohort: int) -> list[Support]:
        """Return the modules on a column set. An unseen one gets those on every column set."""
        return [s for s in self.modules if cohort in s.cols or len(s.cols) == len(self.widths)]

    def _in_cohort(self, row_sets: Sequence[Floats], cohort: int) -> Floats:
        whole = np.hstack(row_sets)
        seen = cohort < len(self.widths)
        return np.asarray(whole[cohort] if seen else np.average(whole, axis=0, weights=self.widths))
