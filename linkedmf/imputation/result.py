"""A grid with its holes filled, and their uncertainty."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.display import Displayed
from linkedmf.core.errors import check_count, check_range, counted, quote
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import ROWS
from linkedmf.core.preprocess.samples import Samples
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.seeds import CELLWISE, generator
from linkedmf.imputation.draws import Errors
from linkedmf.imputation.error_model import normal_reach
from linkedmf.imputation.holes import Kind
from linkedmf.imputation.imputer import Filled, Imputer, weights_table
from linkedmf.imputation.scales import Outward, chances, with_unknown_depths
from linkedmf.linalg.arrays import Floats

# Without a hold-out for it, this share of a hole's error is taken to be its unknown mean's.
UNMEASURED_TOGETHER = 0.5


class Imputation(Displayed):
    """Filled values, with their standard deviations.

    Attributes
    ----------
    values
        The data, with every observed value unchanged and every hole filled, on the input's scale.
        A binary hole gets a probability.
    sd
        The root mean square error expected of each filled value; zero where observed.
    was_missing
        True in the cells that were filled.
    only_mean
        True where nothing links a hole to the data, so that its value is only a mean.
    validation
        What the inner hold-out measured, by kind of hole and row set: the number of `cells`, and
        the squared `error` as a share of that of the means, beside that of the model alone.
    weights
        The weight that each predictor earned there.
    detection_limits
        By row set, where values go missing because they are low: the value at which half do.
    fit
        The decomposition that the values build on.
    """

    def __init__(
        self, fit: Decomposition, imputer: Imputer, filled: Filled, outward: Outward
    ) -> None:
        self.fit, self._imputer, self._filled, self._outward = fit, imputer, filled, outward
        self.values = self._grid(filled.values, lambda p: p)
        self.sd = filled.samples.grid(outward.sd(fit, filled))
        self.was_missing = filled.samples.grid(np.isnan(outward.given.values))
        self.only_mean = filled.samples.grid(filled.only_mean)

    @classmethod
    def of(
        cls, fit: Decomposition, imputer: Imputer, new: tuple[Samples, Floats] | None = None
    ) -> "Imputation":
        """Fill the fit's own samples, or `new` ones with their size factors."""
        filled = with_unknown_depths(fit, imputer.fill(new and fit.preparation.scaled(*new)))
        given, sizes = new or (
            filled.samples if imputer.fit is fit else Samples.of(fit.data),
            fit.preparation.sizes,
        )
        return cls(
            fit, imputer, filled, Outward(given, sizes, chances(fit, filled, stack=imputer.stack))
        )

    @property
    def parts(self) -> dict[str, Any]:
        """The arguments that would make this result again."""
        return {
            "fit": self.fit,
            "imputer": self._imputer,
            "filled": self._filled,
            "outward": self._outward,
        }

    def _grid(self, inner: Floats, binary: Callable[[Floats], Floats]) -> LinkedMatrices:
        return self._filled.samples.grid(self._outward.values(self.fit, inner, binary))

    @property
    def validation(self) -> pd.DataFrame:
        return self._imputer.calibration[1].copy()

    @property
    def weights(self) -> pd.DataFrame:
        return weights_table(self._imputer)

    @property
    def detection_limits(self) -> dict[Hashable, float]:
        return {
            self.fit.data.row_sets[i]: float(
                replace(self.fit.preparation.families[i], trend=None).outward(np.array(limit.level))
            )
            for i, limit in self._imputer.detection.limits.items()
        }

    def interval(self, level: float = 0.9) -> tuple[LinkedMatrices, LinkedMatrices]:
        """Return the low and high ends of intervals that hold this share of the missing values.

        Their widths are quantiles of the inner hold-out's errors, so they allow for heavy tails.
        For a binary value, each end is 0 or 1.
        """
        check_range("level", level, 0, 1)
        filled, reach = self._filled, np.full(len(Kind) + 1, normal_reach(level))
        for kind, lesson in filled.lessons.items():
            reach[kind] = lesson.errors.reach(level)
        half = reach[filled.kinds] * filled.sd
        low = self._grid(filled.values - half, lambda p: np.where(p >= level, 1.0, 0.0))
        return low, self._grid(filled.values + half, lambda p: np.where(1 - p >= level, 0.0, 1.0))

    def draw(self, count: int, *, seed: int = 0) -> list[LinkedMatrices]:
        """Return completed grids for multiple imputation; `pool` combines analyses of them.

        Each hole gets its value plus a normal error of its sd, on the model's scale. Errors are
        correlated within a missing column, row or block. A binary value is drawn as 0 or 1.
        """
        check_count("count", count, 1)
        check_count("seed", seed)
        filled, rng = self._filled, generator(seed, CELLWISE)
        return [
            self._grid(
                filled.values + filled.sd * self._errors.draw(rng),
                lambda p: np.where(rng.random(p.shape) < p, 1.0, 0.0),
            )
            for _ in range(count)
        ]

    def transform(self, new: Any, *, col_set: Hashable | None = None) -> "Imputation":
        """Fill new samples, whole platforms included, with no refit.

        The arguments are those of `Decomposition.transform`. No new sample affects another.
        """
        return Imputation.of(
            self.fit, self._imputer, self.fit.preparation.samples(new, col_set, self.fit.data.axes)
        )

    @cached_property
    def _errors(self) -> Errors:
        filled, together = self._filled, dict.fromkeys(Kind, UNMEASURED_TOGETHER)
        together |= {kind: lesson.together for kind, lesson in filled.lessons.items()}
        return Errors(
            self._imputer.reference,
            self._imputer.standard(None if filled.own else filled.samples),
            filled.kinds,
            together,
        )

    def _display(self) -> tuple[str, pd.DataFrame, Sequence[str]]:
        filled, rows = self._filled, self._filled.samples.axes[ROWS]
        method = "the stack" if self._imputer.stack else self.fit.method
        total = int(np.count_nonzero(filled.kinds))
        title = f"Imputation: {counted(total, 'value')} filled by {method}"
        if not filled.kinds.any():
            return title, pd.DataFrame(), ()
        measured: dict[Any, Any] = {
            (row.kind, row.row_set): row for row in self.validation.itertuples()
        }
        table = []
        for name, span in zip(rows.names, rows.spans, strict=True):
            for kind in Kind:
                if count := np.count_nonzero(holes := filled.kinds[span] == kind):
                    trial = measured.get((kind.name.lower(), name))
                    errors = (
                        [f"{e:.2f}" for e in (trial.error, trial.error_of_model)]
                        if trial
                        else ["", ""]
                    )
                    means = np.count_nonzero(filled.only_mean[span][holes])
                    table.append([name, kind.name.lower(), f"{count:,}", f"{means:,}", *errors])
        columns = ["row set", "holes", "filled", "only a mean", "error", "model alone"]
        notes = ["Errors are squared, on an inner hold-out, where filling in the means scores 1."]
        notes += [
            f"In row set {quote(name)}, low values go missing more often (half of those at "
            f"{level:.3g}), so its scattered holes were filled lower."
            for name, level in self.detection_limits.items()
        ]
        return title, pd.DataFrame(table, columns=columns).set_index(columns[:2]), notes
