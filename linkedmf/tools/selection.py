"""What a tool or a figure is asked about: some factors, or else some modules' components."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError, counted
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.variance import module_name
from linkedmf.linalg.arrays import Bools, Floats
from linkedmf.tools.access import check_fit

# A sample counts for a factor if it has data in modules that give this share of the factor's
# squared scores. With less, its score is near zero whatever the sample is like.
LEAST_INFORMED = 0.25


@dataclass(frozen=True)
class Selection:
    """Factors or components over the whole grid, with a row of every array for each.

    Attributes
    ----------
    names
        The columns that name each in a table: `factor`, or `module` and `component`.
    titles
        What a figure calls each.
    loadings, scores
        As in `fit.factors` or in `fit`, transposed.
    left, right
        The same in units of the noise, with no loading set to zero. `left.T @ right` is the signal.
    informed
        Whether each sample has the data that its score needs.
    """

    names: pd.DataFrame
    titles: list[str]
    loadings: Floats
    scores: Floats
    left: Floats
    right: Floats
    informed: Bools

    def named(self, table: pd.DataFrame) -> pd.DataFrame:
        """Replace a table's column `position` by the names. Position −1 gets missing names."""
        names = self.names.reindex(table["position"]).reset_index(drop=True)
        return pd.concat([names, table.drop(columns="position").reset_index(drop=True)], axis=1)

    def by_samples(self, positions: Iterable[int]) -> list[list[int]]:
        """Group those that have the same informed samples, so that they can be tested together."""
        groups: dict[bytes, list[int]] = {}
        for k in positions:
            groups.setdefault(self.informed[k].tobytes(), []).append(k)
        return list(groups.values())


def select(fit: Decomposition, factors: Any = None, modules: Any = None) -> Selection:
    """Return the named factors, or all; or else the components of some modules."""
    check_fit(fit)
    if modules is None:
        return _factors(fit, factors)
    if factors is not None:
        raise InputError("Give factors or modules, and not both.")
    chosen = chosen_modules(fit, modules)
    return _components(fit, [(k, c) for k in chosen for c in range(fit.modules[k].rank)])


def select_one(fit: Decomposition, given: Any) -> Selection:
    """Return one factor by its name, or one component by its pair (module, component)."""
    if isinstance(given, str):
        return _factors(fit, given)
    if np.shape(given) != (2,):
        raise InputError(f"Expected a factor such as 'F1', or (module, component); got {given!r}.")
    (k,) = chosen_modules(fit, [given[0]])
    if given[1] not in range(rank := fit.modules[k].rank):
        raise InputError(
            f"There is no component {given[1]!r}: module {k} has {counted(rank, 'component')}."
        )
    return _components(fit, [(k, int(given[1]))])


def chosen_modules(fit: Decomposition, modules: Any) -> list[int]:
    """Return the positions of one module, of several, or of all if `modules` is None or "all"."""
    check_fit(fit)
    every = range(len(fit.modules))
    if modules is None or (isinstance(modules, str) and modules == "all"):
        return list(every)
    for k in (chosen := _listed(modules)):
        if not isinstance(k, int | np.integer) or k not in every:
            raise InputError(
                f"There is no module {k!r}: the fit has {counted(len(every), 'module')}."
            )
    return list(dict.fromkeys(map(int, chosen)))


def _listed(given: Any) -> list[Any]:
    return list(given) if pd.api.types.is_list_like(given) else [given]


def _factors(fit: Decomposition, given: Any) -> Selection:
    every = list((scores := fit.factors.scores).columns)
    for name in (names := every if given is None else _listed(given)):
        if not isinstance(name, str) or name not in every:
            known = f"its factors are 'F1' to {every[-1]!r}" if every else "it has none"
            raise InputError(f"The fit has no factor {name!r}: {known}.")
    names = list(dict.fromkeys(names))
    values, dense, sparse = (
        table[names].to_numpy().T
        for table in (scores, fit.factors.dense_loadings, fit.factors.loadings)
    )
    by_feature, by_cohort = fit.model.noise_levels()
    right = values / np.repeat(by_cohort[:-1], fit.data.axes[COLS].sizes)
    # Each factor's scores are a weighted sum of the components'.
    components = fit.scores.to_numpy()
    parts = np.linalg.lstsq(components, values.T)[0].T ** 2 * np.sum(components**2, axis=0)
    seen = np.repeat(fit.informed.to_numpy(), [module.rank for module in fit.modules], axis=1)
    informed = parts @ seen.T >= LEAST_INFORMED * parts.sum(axis=1, keepdims=True)
    table = pd.DataFrame({"factor": names}, dtype=object)
    return Selection(table, names, sparse, values, dense / by_feature, right, informed)


def _components(fit: Decomposition, pairs: Sequence[tuple[int, int]]) -> Selection:
    loadings, scores = (table[list(pairs)].to_numpy().T for table in (fit.loadings, fit.scores))
    left, right = np.zeros(loadings.shape), np.zeros(scores.shape)
    for at, (k, c) in enumerate(pairs):
        components, root = fit.modules[k].components, np.sqrt(len(fit.modules[k].score_values))
        left[at], right[at] = components[ROWS][c] / root, components[COLS][c] * root
    names = pd.DataFrame(pairs, columns=["module", "component"], dtype="Int64")
    titles = [f"{module_name(k)}, component {c}" for k, c in pairs]
    informed = fit.informed[[k for k, _ in pairs]].to_numpy().T
    return Selection(names, titles, loadings, scores, left, right, informed)
