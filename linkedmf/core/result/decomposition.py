"""The result of a decomposition."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.display import Displayed
from linkedmf.core.errors import InputError, counted
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.preprocess.preparation import Preparation
from linkedmf.core.result.module import Module
from linkedmf.core.result.solution import Solution
from linkedmf.core.result.variance import BETWEEN, NOISE, module_name, variance_table
from linkedmf.linalg.arrays import Bools, Floats, Ints, spans
from linkedmf.linalg.factors import Factors
from linkedmf.linalg.storage.chunked import Chunked

LONGEST_NAMES = 40  # characters, past which a module's sets are only counted


class Decomposition(Displayed):
    """data = means + a sum of low-rank modules + noise.

    Attributes
    ----------
    data
        The grid that was decomposed, on the input's scale, with only the features that were kept.
    working
        The same on the model's scale. That is the input's for Gaussian data, log₂ for counts and
        intensities, and the logit for binary data.
    families
        The family of each row set.
    modules
        The modules of rank above zero: those on the most blocks first, then by the order of
        their row sets and column sets.
    R, C
        Row sets × modules and column sets × modules: true where a module covers a set.
    scores, loadings
        (column set, sample), or (row set, feature), × (module, component): all modules' scores or
        loadings, zero outside their sets.
    components
        For each (module, component): its sets, its number of samples, and its singular value in
        units of the noise.
    means, noise_sd
        (row set, feature) × column set, on the model's scale.
    informed
        (column set, sample) × module: false where a sample's scores have no data behind them.
    variance_explained
        Row sets × column sets: the share of a block's observed variance about `means` that the
        modules explain. NaN for a missing block.
    convergence
        How the fit ended; `converged` is its verdict.
    settings
        The options that it was fitted with.
    notes
        What the fit had to leave out or assume.
    """

    def __init__(
        self,
        data: LinkedMatrices,
        solution: Solution,
        *,
        method: str,
        settings: Mapping[str, Any] | None = None,
        preparation: Preparation | None = None,
        pseudo_data: LinkedMatrices | None = None,
        summary: pd.DataFrame | None = None,
        informed: Bools | None = None,
    ) -> None:
        self.data, self.solution, self.method = data, solution, method
        self.model = model = solution.model
        self.convergence, self.notes = solution.convergence, tuple(solution.notes)
        order = sorted(model.modules, key=lambda s: (-len(s.rows) * len(s.cols), -len(s.rows), s))
        self.modules = [
            Module(data.axes, s, model.modules[s], model.noise_sd, model.rotations.get(s))
            for s in order
        ]
        self.settings = dict(settings or {})
        self.preparation, self.pseudo_data = preparation or Preparation.plain(data), pseudo_data
        # These two come from the data when first needed, unless a saved file had them.
        self._summary, self._informed = summary, informed

    def with_model(self, **changes: Any) -> "Decomposition":
        """Return a copy in which some fields of the model are changed."""
        same_signal = changes.keys() <= {"rotations"}
        return Decomposition(
            self.data,
            replace(self.solution, model=replace(self.model, **changes)),
            method=self.method,
            settings=self.settings,
            preparation=self.preparation,
            pseudo_data=self.pseudo_data,
            summary=self._summary if same_signal else None,
            informed=self._informed if same_signal else None,
        )

    @cached_property
    def working(self) -> LinkedMatrices:
        return self.pseudo_data or self.preparation.inward(self.data)

    @property
    def families(self) -> dict[Hashable, str]:
        return {
            name: own.name
            for name, own in zip(self.data.row_sets, self.preparation.families, strict=True)
        }

    @property
    def informed(self) -> pd.DataFrame:
        cols = self.data.axes[COLS]
        if self._informed is None:
            seen = np.zeros((len(self.data.row_sets), sum(cols.sizes)), bool)
            for i, j in np.ndindex(len(seen), len(cols.names)):
                if self.data.blocks[i][j] is not None:
                    seen[i, cols.spans[j]] = self.data.counts(i, j)[COLS] > 0
            self._informed = np.zeros((seen.shape[1], len(self.modules)), bool)
            for k, (row_sets, col_sets) in enumerate(m.support for m in self.modules):
                self._informed[:, k] = seen[list(row_sets)].any(axis=0) & cols.within(col_sets)
        return pd.DataFrame(self._informed, cols.index, copy=True).rename_axis(columns="module")

    @property
    def converged(self) -> bool:
        return self.convergence.converged

    @property
    def R(self) -> pd.DataFrame:
        return self._indicators(ROWS)

    @property
    def C(self) -> pd.DataFrame:
        return self._indicators(COLS)

    @property
    def means(self) -> pd.DataFrame:
        return self._by_feature(self.model.means)

    @property
    def noise_sd(self) -> pd.DataFrame:
        return self._by_feature(self.model.noise_sd)

    @property
    def scores(self) -> pd.DataFrame:
        return self._side_by_side(COLS, [module.score_values for module in self.modules])

    @property
    def loadings(self) -> pd.DataFrame:
        return self._side_by_side(ROWS, [module.loading_values for module in self.modules])

    @property
    def components(self) -> pd.DataFrame:
        sizes = self.data.axes[COLS].sizes
        table = [
            (
                *(", ".join(map(str, names)) for names in (m.row_sets, m.col_sets)),
                sum(sizes[j] for j in m.support.cols),
                strength,
            )
            for m in self.modules
            for strength in m.singular_values
        ]
        frame = pd.DataFrame(
            table, self._component_index, ["row_sets", "col_sets", "samples", "strength"]
        )
        return frame.astype({"samples": int, "strength": float})

    @cached_property
    def _component_index(self) -> pd.MultiIndex:
        pairs = [(k, at) for k, module in enumerate(self.modules) for at in range(module.rank)]
        return pd.MultiIndex.from_tuples(pairs, names=["module", "component"])

    @property
    def variance_explained(self) -> pd.DataFrame:
        rows, cols = self.data.axes
        shares = np.full((len(rows.names), len(cols.names)), np.nan)
        for (row_set, col_set), block in self.summary().groupby(["row_set", "col_set"], sort=False):
            explained = block["share_of_block"][block["source"] != NOISE].sum()
            shares[rows.position(row_set), cols.position(col_set)] = explained
        return pd.DataFrame(shares, rows.name_index, cols.name_index)

    def signal(self, k: int | None = None) -> LinkedMatrices:
        """Return the sum of the modules, or `modules[k]` alone, on the model's scale.

        The blocks of a large grid are computed when they are read, as are those of `fitted`.
        """
        count = len(self.modules)
        if k is not None and not (isinstance(k, int | np.integer) and -count <= k < count):
            raise InputError(f"There is no module {k!r}: the fit has {counted(count, 'module')}.")
        chosen = self.modules if k is None else [self.modules[k]]
        return self.data.derived(partial(self._signal, chosen))

    def fitted(self) -> LinkedMatrices:
        """Return the means plus the signal, in every cell, back on the input's scale."""

        def block(i: int, j: int) -> Chunked:
            linear = self._signal(self.modules, i, j, means=True)
            span = self.data.axes[COLS].spans[j]
            family, sizes = self.preparation.families[i], self.preparation.sizes[i, span]
            return linear.map(
                lambda rows, columns: partial(family.part(rows).expected, sizes=sizes[columns])
            )

        return self.data.derived(block)

    def block_factors(self, i: int, j: int, modules: Sequence[Module] | None = None) -> Factors:
        """Return the factors of a block's signal, in units of the noise."""
        rows, cols = self.data.axes
        parts = [(np.zeros((0, rows.sizes[i])), np.zeros((0, cols.sizes[j])))]
        chosen = self.modules if modules is None else modules
        parts += [
            m.block_factors(i, j) for m in chosen if i in m.support.rows and j in m.support.cols
        ]
        left, right = map(np.vstack, zip(*parts, strict=True))
        return left, right

    def transform(self, new: Any, *, col_set: Hashable | None = None) -> pd.DataFrame:
        """Return the scores of new samples, in the form of `scores`, with no refit.

        Parameters
        ----------
        new
            A `LinkedMatrices`, a dict of tables by row set, one table, an AnnData or a MuData.
            Any row sets, features and values may be absent. Features that the fit lacks are
            ignored.
        col_set
            The samples' column set, if `new` does not name it. Samples of a column set that the
            fit never saw get the modules that all column sets share, and a `DataWarning`.

        Examples
        --------
        >>> import linkedmf as lmf
        >>> data = lmf.simulate({"rna": 300, "protein": 200}, 80, rank=1).data
        >>> lmf.ev_bidifac(data).transform({"rna": data["rna", "all"].iloc[:, :5]}).shape
        (5, 3)
        """
        samples = self.preparation.scaled(*self.preparation.samples(new, col_set, self.data.axes))
        cols = samples.axes[COLS]
        places = spans(module.rank for module in self.modules)
        values = np.zeros((sum(cols.sizes), len(self._component_index)))
        for span, cohort in zip(cols.spans, samples.cohorts, strict=True):
            found = self.model.scores(samples.values[:, span], cohort)
            for module, place in zip(self.modules, places, strict=True):
                if module.support in found:
                    values[span, place] = module.as_scores(found[module.support], cohort)
        return pd.DataFrame(values, cols.index, self._component_index)

    def summary(self) -> pd.DataFrame:
        """Return the rank and the share of variance of each module in each block.

        Returns
        -------
        DataFrame
            One row for each `source` in each observed block: a module, or "noise". A row set whose
            means differ between column sets has a further row, "between column sets".
            `share_of_block` is out of the block's observed sum of squares about `means`, and adds
            to 1 in a block. `share_of_row_set` is out of those sums and the part between column
            sets together, and adds to 1 in a row set.
        """
        if self._summary is None:
            self._summary = variance_table(self.working, self.modules, self.model)
        return self._summary.copy()

    def _signal(self, modules: Sequence[Module], i: int, j: int, *, means: bool = False) -> Chunked:
        left, right = self.block_factors(i, j, modules)
        left, levels = left * self.model.noise_sd[i][j], means * self.model.means[i][j]

        def region(rows: Ints, columns: Ints) -> Floats:
            values: Floats = left[:, rows].T @ right[:, columns]
            values += levels[rows, None]
            return values

        return Chunked((left.shape[1], right.shape[1]), self.data.dtype, region)

    def _side_by_side(self, side: int, tables: Sequence[Floats]) -> pd.DataFrame:
        """Join the modules' loadings or scores, with zeros outside each module's sets."""
        axis, places = self.data.axes[side], spans(module.rank for module in self.modules)
        values = np.zeros((sum(axis.sizes), len(self._component_index)))
        for module, table, place in zip(self.modules, tables, places, strict=True):
            values[axis.within(module.support[side]), place] = table
        return pd.DataFrame(values, axis.index, self._component_index)

    def _by_feature(self, row_sets: Sequence[Floats]) -> pd.DataFrame:
        rows, cols = self.data.axes
        return pd.DataFrame(np.hstack(row_sets).T, rows.index, cols.name_index)

    def _indicators(self, side: int) -> pd.DataFrame:
        names = self.data.axes[side].name_index
        covers = [[at in m.support[side] for m in self.modules] for at in range(len(names))]
        return pd.DataFrame(covers, names, pd.RangeIndex(len(self.modules), name="module"), bool)

    def _display(self) -> tuple[str, pd.DataFrame, Sequence[str]]:
        state = self.convergence
        title = f"{self.method}: {counted(len(self.modules), 'module')}"
        if state.cycles:
            ending = "converged in" if state.converged else "NOT converged after"
            title += f", {ending} {counted(state.cycles, 'cycle')}"
        rows = {
            module_name(k): [*(self._names(m, side) for side in (ROWS, COLS)), m.rank]
            for k, m in enumerate(self.modules)
        }
        rows |= {name: ["", "", ""] for name in (BETWEEN, NOISE)}
        shares = self.summary().groupby(["source", "row_set"], sort=False)["share_of_row_set"].sum()
        found = shares.to_dict()
        cells = {
            name: start
            + [f"{found[name, r]:.1%}" if (name, r) in found else "" for r in self.data.row_sets]
            for name, start in rows.items()
            if name in shares.index
        }
        columns = ["row sets", "column sets", "rank", *self.data.row_sets]
        legend = "Percentages are shares of each row set's observed variance."
        empty = (
            [] if self.modules else ["No structure stands above the noise: the fit is the means."]
        )
        table = pd.DataFrame.from_dict(cells, orient="index", columns=columns)
        return title, table, [legend, *empty, *self.notes]

    def _names(self, module: Module, side: int) -> str:
        names = self.data.axes[side].names
        if len(module.support[side]) == len(names) > 1:
            return f"all {len(names)}"
        text = ", ".join(str(names[at]) for at in module.support[side])
        return (
            text
            if len(text) <= LONGEST_NAMES or len(module.support[side]) == 1
            else f"{len(module.support[side])} of {len(names)}"
        )
