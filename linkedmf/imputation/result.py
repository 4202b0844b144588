"""A grid with its holes filled, and their uncertainty."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.display import Displayed
from linkedmf.core.errors import InputError, check_count, check_range, counted, quote
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import ROWS
from linkedmf.core.seeds import CELLWISE, generator
from linkedmf.imputation.calibration import HoldoutSummary, holdout_tables
from linkedmf.imputation.holes import cells_by_kind
from linkedmf.imputation.in_memory import InMemory
from linkedmf.imputation.on_demand import OnDemand
from linkedmf.imputation.scales import Prediction

LAZY_NOTE = "Blocks are computed when they are read. The sd is the model's own, with no hold-out."
ERROR_NOTE = "Errors are squared, on an inner hold-out, where filling in the means scores 1."
LIMIT_NOTE = (
    "In row set {}, low values go missing more often (half of those at {:.3g}), so its scattered "
    "holes were filled lower."
)


class Imputation(Displayed):
    """Filled values with their standard deviations, as `impute` returns them.

    With `method="ev_bidifac"`, a grid of over 33 million cells is filled on demand: its blocks take
    no memory until they are read, or written with `write_zarr`. It has no inner hold-out, so its
    `sd` is the model's posterior one, `validation` and `weights` are empty, and `only_mean`, `draw`
    and `transform` raise an `InputError`.

    Parameters
    ----------
    source : InMemory or OnDemand
        The predictions on the model's scale. `impute` and `transform` supply them.

    Attributes
    ----------
    values : LinkedMatrices
        The data on the input's scale, with every observed value unchanged and every hole filled.
        A binary hole gets a probability.
    sd : LinkedMatrices
        The root mean square error expected of each filled value; zero where observed.
    was_missing : LinkedMatrices
        True in the cells that were filled.
    only_mean : LinkedMatrices
        True where nothing links a hole to the data, so that its value is only a mean.
    validation : DataFrame
        What the inner hold-out measured. It has a row for each `kind` of hole and `row_set`, with
        the number of `cells`, their squared `error` as a share of that of the means, and the same
        for the model alone, `error_of_model`.
    weights : DataFrame
        The `weight` of each `predictor`, by `kind` of hole and `row_set`.
    detection_limits : dict
        For each row set in which low values go missing more often, the value at which half do.
    fit : Decomposition
        The decomposition that the values build on.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> filled = lmf.impute(lmf.simulate({"rna": 60, "protein": 40}, 30, missing=0.1).data)
    >>> filled.values["protein", "all"].shape
    (40, 30)
    """

    def __init__(self, source: InMemory | OnDemand) -> None:
        self.source, self.fit = source, source.fit
        self.values = source.grid(Prediction.value)
        self.sd = source.grid(Prediction.error, keep_observed=False)
        self.was_missing = source.was_missing()

    @property
    def only_mean(self) -> LinkedMatrices:
        source = self._in_memory("only_mean")
        return source.labelled(source.filled.only_mean)

    @property
    def validation(self) -> pd.DataFrame:
        return self._summary().validation.copy()

    @property
    def weights(self) -> pd.DataFrame:
        return self._summary().weights.copy()

    @property
    def detection_limits(self) -> dict[Hashable, float]:
        limits = self.source.filled.limits if isinstance(self.source, InMemory) else {}
        # A limit is given for size factor 1, where depth has no trend.
        scales = [replace(family, trend=None) for family in self.fit.preparation.families]
        names = self.fit.data.row_sets
        return {names[i]: float(scales[i].to_input_scale(np.array(at))) for i, at in limits.items()}

    def interval(self, level: float = 0.9) -> tuple[LinkedMatrices, LinkedMatrices]:
        """Return intervals for the values that would have been measured.

        Their widths are quantiles of the inner hold-out's errors, so they allow for heavy tails.
        Without a hold-out they are normal on the model's scale. A binary value's ends are 0 or 1.

        Parameters
        ----------
        level : float, default 0.9
            The share of the missing values that the intervals should hold, between 0 and 1.

        Returns
        -------
        low : LinkedMatrices
            The low ends, in the shape of `values`. In an observed cell, both ends are its value.
        high : LinkedMatrices
            The high ends.

        Examples
        --------
        >>> import linkedmf as lmf
        >>> low, high = lmf.impute(lmf.simulate(60, 30, missing=0.1).data).interval(0.8)
        >>> bool((low.to_numpy() <= high.to_numpy()).all())
        True
        """
        check_range("level", level, 0, 1)
        bound = partial(Prediction.bound, level=level)
        return self.source.grid(partial(bound, sign=-1)), self.source.grid(partial(bound, sign=1))

    def draw(self, count: int, *, seed: int = 0) -> list[LinkedMatrices]:
        """Return completed grids for multiple imputation; `pool` combines analyses of them.

        Each hole gets its value plus a normal error of its sd, on the model's scale. Errors are
        correlated within a missing column, row or block. A binary value is drawn as 0 or 1.

        Parameters
        ----------
        count : int
            The number of grids, 1 or more.
        seed : int, default 0
            Seeds the errors.

        Returns
        -------
        list of LinkedMatrices
            The grids, each in the shape of `values` and with the observed values unchanged.

        Examples
        --------
        >>> import linkedmf as lmf
        >>> draws = lmf.impute(lmf.simulate(60, 30, missing=0.1).data).draw(5)
        >>> len(draws), draws[0].shape
        (5, (60, 30))
        """
        check_count("count", count, 1)
        check_count("seed", seed)
        source, rng = self._in_memory("draw"), generator(seed, CELLWISE)
        return [source.draw(rng) for _ in range(count)]

    def transform(self, new: Any, *, col_set: Hashable | None = None) -> "Imputation":
        """Fill new samples, whole platforms included, with no refit.

        No new sample affects another.

        Parameters
        ----------
        new : LinkedMatrices, dict, DataFrame, array, AnnData or MuData
            The new samples. A dict holds features × samples tables by row set. Any row sets,
            features and values may be absent, and features that the fit lacks are ignored.
        col_set : hashable, default None
            The samples' column set, if `new` does not name it. Samples of a column set that the
            fit never saw get the modules that all column sets share, and a `DataWarning`.

        Returns
        -------
        Imputation
            Its grids have all the fit's features, and a column for each new sample.

        Examples
        --------
        >>> import linkedmf as lmf
        >>> data = lmf.simulate({"rna": 60, "protein": 40}, 30).data
        >>> new = {"rna": data["rna", "all"].iloc[:, :5].add_prefix("new_")}
        >>> lmf.impute(data).transform(new).values["protein", "all"].shape
        (40, 5)
        """
        imputer = self._in_memory("transform").imputer
        samples = self.fit.preparation.samples(new, col_set, self.fit.data.axes)
        return Imputation(InMemory.of(self.fit, imputer, samples))

    def _in_memory(self, name: str) -> InMemory:
        if isinstance(self.source, OnDemand):
            raise InputError(
                f"A grid this large is filled on demand, and has no {name}. To get it, keep fewer "
                "features with variable=, or take part of the grid with .select."
            )
        return self.source

    def _summary(self) -> HoldoutSummary:
        if isinstance(self.source, OnDemand):
            return HoldoutSummary(*holdout_tables([], []), {}, {})
        return self.source.filled.summary or self.source.imputer.calibrated().summary

    def _display(self) -> tuple[str, pd.DataFrame, Sequence[str]]:
        source, method, table, notes = self.source, self.fit.method, pd.DataFrame(), []
        if isinstance(source, OnDemand):
            holes = np.prod(self.fit.data.shape) - source.counts[ROWS].sum()
            notes.append(LAZY_NOTE)
        else:
            method = "the stack" if source.imputer.stack else method
            if holes := np.count_nonzero(source.filled.kinds):
                table = _holes_table(source, self.validation)
                limits = self.detection_limits.items()
                notes = [ERROR_NOTE, *(LIMIT_NOTE.format(quote(name), at) for name, at in limits)]
        return f"Imputation: {counted(int(holes), 'value')} filled by {method}", table, notes


def _holes_table(source: InMemory, validation: pd.DataFrame) -> pd.DataFrame:
    """Count the holes of each kind in each row set, beside the errors of the inner hold-out."""
    filled, rows, table = source.filled, source.axes[ROWS], []
    errors: dict[Any, list[str]] = {
        (row.kind, row.row_set): [f"{row.error:.2f}", f"{row.error_of_model:.2f}"]
        for row in validation.itertuples()
    }
    for cells in cells_by_kind(filled.kinds, rows.spans):
        name, kind = rows.names[cells.row_set], cells.kind.name.lower()
        counts = f"{len(cells.rows):,}", f"{filled.only_mean[cells.at].sum():,}"
        table.append([name, kind, *counts, *errors.get((kind, name), ["", ""])])
    columns = ["row set", "holes", "filled", "only a mean", "error", "model alone"]
    return pd.DataFrame(table, columns=columns).set_index(columns[:2])
