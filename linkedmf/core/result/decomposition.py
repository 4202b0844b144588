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
from linkedmf.core.result.factors import RankedFactors, StoredFactors
from linkedmf.core.result.module import Module
from linkedmf.core.result.printing import SHARES, factor_table, module_table, wrapped_notes
from linkedmf.core.result.solution import Solution
from linkedmf.core.result.variance import NOISE, variance_table
from linkedmf.linalg.arrays import Bools, Floats, Ints, spans
from linkedmf.linalg.factors import Factors
from linkedmf.linalg.storage.chunked import Chunked

# A fit prints this many factors and modules, and notes up to this many lines in all.
SHOWN_FACTORS, SHOWN_MODULES, SCREEN_LINES = 10, 5, 30


class Decomposition(Displayed):
    """The result of every decomposition method: data = means + low-rank modules + noise.

    You get one from `ev_bidifac`, `jive` and the other methods, or from `load`. The parameters are
    for those who write a method.

    Parameters
    ----------
    data : LinkedMatrices
        The grid that was decomposed.
    solution : Solution
        The fitted model, and how its fit ended.
    method : str
        The method's name.
    settings : dict, optional
        The options that the method was called with.
    preparation : Preparation, optional
        The families and the choice of features. By default the data were modelled as they are.
    pseudo_data : LinkedMatrices, optional
        The Gaussian values that stood in for the data, if the model is not linear in them.
    summary : DataFrame, optional
        The table of `summary`, if it is known. By default it is computed from the data.
    informed : ndarray of bool, shape (samples, modules), optional
        The values of `informed`, if they are known. By default they are computed from the data.
    factors : StoredFactors, optional
        The numbers behind `factors`, if they are known. By default they are computed.

    Attributes
    ----------
    factors : RankedFactors
        The signal as one list of factors, F1, F2, …, with the largest first. Read these first.
    data : LinkedMatrices
        The grid that was decomposed, on the input's scale, with only the features that were kept.
        If the fit was saved with `data=False`, it has its labels but no values.
    working : LinkedMatrices
        The same grid on the model's scale. That is the input's for Gaussian data, log₂ for counts
        and intensities, and the logit for binary data.
    families : dict
        The name of each row set's family.
    modules : list of Module
        The modules of rank above zero: those on the most blocks first, then by the order of
        their row sets and column sets.
    R, C : DataFrame of bool
        Row sets × modules and column sets × modules: true where a module covers a set.
    scores : DataFrame
        (column set, sample) × (module, component): all modules' scores, zero outside their sets.
    loadings : DataFrame
        (row set, feature) × (module, component): all modules' loadings, zero outside their sets.
    components : DataFrame
        A row for each (module, component): its `row_sets`, its `col_sets`, its number of `samples`,
        and its `strength`, which is its singular value in units of the noise.
    means, noise_sd : DataFrame
        (row set, feature) × column set, on the model's scale.
    informed : DataFrame of bool
        (column set, sample) × module: false where a sample has no observation inside a module.
    variance_explained : DataFrame
        Row sets × column sets: the share of a block's observed variance about `means` that the
        modules explain. It is NaN for a missing block.
    convergence : Convergence
        How the fit ended: whether it `converged`, its number of `cycles`, and its last `change`.
    converged : bool
        Whether the fit settled before its limit of cycles.
    method : str
        The method's name.
    settings : dict
        The options that it was fitted with.
    notes : tuple of str
        What the fit had to leave out or assume.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> fit = lmf.ev_bidifac(lmf.simulate({"rna": 300, "protein": 200}, 80, rank=1).data)
    >>> [module.row_sets for module in fit.modules]
    [('rna', 'protein'), ('rna',), ('protein',)]
    >>> fit.loadings.shape, fit.scores.shape
    ((500, 3), (80, 3))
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
        factors: StoredFactors | None = None,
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
        # These come from the data when first needed, unless a saved file had them.
        self._summary, self._informed, self._factors = summary, informed, factors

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
            factors=self._factors if same_signal else None,
        )

    @cached_property
    def factors(self) -> RankedFactors:
        return RankedFactors(self, self._factors)

    @cached_property
    def working(self) -> LinkedMatrices:
        return self.pseudo_data or self.preparation.to_model_scale(self.data)

    @property
    def families(self) -> dict[Hashable, str]:
        names = (family.name for family in self.preparation.families)
        return dict(zip(self.data.row_sets, names, strict=True))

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
        table = []
        for module in self.modules:
            sets = [", ".join(map(str, names)) for names in (module.row_sets, module.col_sets)]
            table += [(*sets, len(module.score_values), d) for d in module.singular_values]
        columns = ["row_sets", "col_sets", "samples", "strength"]
        frame = pd.DataFrame(table, self._component_index, columns)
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
        """Return the sum of the modules, or one of them, on the model's scale and without means.

        Parameters
        ----------
        k : int, optional
            The position in `modules` of the one module to return. It is zero outside its sets.

        Returns
        -------
        LinkedMatrices
            The shape of `data`, with a value in every cell. The blocks of a large grid are computed
            when they are read.

        Examples
        --------
        >>> import linkedmf as lmf
        >>> fit = lmf.ev_bidifac(lmf.simulate({"rna": 300, "protein": 200}, 80, rank=1).data)
        >>> fit.signal(0)["rna", "all"].shape
        (300, 80)
        """
        count = len(self.modules)
        if k is not None and not (isinstance(k, int | np.integer) and -count <= k < count):
            raise InputError(f"There is no module {k!r}: the fit has {counted(count, 'module')}.")
        chosen = self.modules if k is None else [self.modules[k]]
        return self.data.derived(partial(self._signal, chosen))

    def fitted(self) -> LinkedMatrices:
        """Return the means plus the signal, back on the input's scale.

        Returns
        -------
        LinkedMatrices
            The shape of `data`, with a value in every cell. Binary values become probabilities. The
            blocks of a large grid are computed when they are read.

        Examples
        --------
        >>> import linkedmf as lmf
        >>> fit = lmf.ev_bidifac(lmf.simulate([300, 200], 80, missing=0.1).data)
        >>> int(fit.fitted().to_frame().isna().sum().sum())
        0
        """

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
        supports = [module.support for module in (self.modules if modules is None else modules)]
        return self.model.block_factors(i, j, supports)

    def transform(self, new: Any, *, col_set: Hashable | None = None) -> pd.DataFrame:
        """Return the scores of new samples, in the form of `scores`, with no refit.

        Parameters
        ----------
        new : LinkedMatrices, dict, DataFrame, array, AnnData or MuData
            The new samples. Tables are features × samples, and a dict holds one for each row set.
            Any row sets, features and values may be absent. Features that the fit lacks are
            ignored.
        col_set : hashable, optional
            The samples' column set, if `new` does not name it. Samples of a column set that the
            fit never saw get the modules that all column sets share, and a `DataWarning`.

        Returns
        -------
        DataFrame
            (column set, sample) × (module, component), with the columns of `scores`.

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
            sets together, and adds to 1 in a row set. The other columns are `row_set`, `col_set`
            and `rank`.

        Examples
        --------
        >>> import linkedmf as lmf
        >>> fit = lmf.ev_bidifac(lmf.simulate({"rna": 300, "protein": 200}, 80, rank=1).data)
        >>> fit.summary().query("row_set == 'protein'")["source"].tolist()
        ['module 0', 'module 2', 'noise']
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

    def _display(self) -> tuple[str, pd.DataFrame, Sequence[str | pd.DataFrame]]:
        state, factors, summary = self.convergence, self.factors, self.summary()
        title = f"{self.method}: {counted(len(factors), 'factor')}"
        title += f" in {counted(len(self.modules), 'module')}"
        if state.cycles:
            ending = "converged in" if state.converged else "NOT converged after"
            title += f", {ending} {counted(state.cycles, 'cycle')}"
        first = factor_table(factors.variance_explained, factors.carrier, summary, SHOWN_FACTORS)
        second = module_table(self.data, self.modules, summary, SHOWN_MODULES)
        gap = "" if self.modules else "No structure stands above the noise: the fit is the means."
        # The title, the two headers, the gap and the legend take five lines.
        notes = wrapped_notes(self.notes, SCREEN_LINES - len(first) - len(second) - 5)
        return title, first, [gap, second, SHARES, *notes]
