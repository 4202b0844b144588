"""Tests of the scores against what is known of the samples."""

import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.classic.common.regressions import observed_means
from linkedmf.core.errors import DataWarning, InputError, check_count, listing, quote
from linkedmf.core.grid.presence import COLS
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.seeds import generator
from linkedmf.linalg.arrays import Floats, Ints
from linkedmf.tools import significance
from linkedmf.tools.access import (
    as_floats,
    by_sample,
    column_set_codes,
    is_numeric,
    level_codes,
    removed_set_means,
)
from linkedmf.tools.selection import Selection, select

COLUMNS = ["position", "covariate", "test", "samples"]
RESULTS = ["effect", "r2", "statistic", "p_value"]
MEANS = "means"  # stands for the factor, in a test of the differences between column sets
MOST_LEVELS = 50  # a covariate with more is taken for an identifier
# A pooled test is unreliable if the scores' sd is over 1.5 times as large in one set as in another.
# A set's sd is estimated only if it has 8 samples.
MOST_SD_RATIO, FEWEST_FOR_SD = 1.5, 8
BOOLEANS = {"true": 1, "false": 0}


def associate(
    fit: Decomposition,
    covariates: Any,
    *,
    adjust: Sequence[Hashable] | str = (),
    survival: Mapping[str, tuple[Hashable, Hashable]] | None = None,
    factors: Any = None,
    modules: Any = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Test each factor against each covariate, with the test that suits its type.

    Numbers get a linear regression. Text, categoricals and booleans get an analysis of variance, so
    make a column of codes categorical. Survival gets a Cox regression. A factor is tested on the
    samples that have data in the modules that it comes from, less any one sample that is its
    `carrier`.

    Where the fit removed each column set's means, the tests adjust for the column set. A covariate
    that only tells column sets apart is then tested against those means, by permutation and with no
    adjustment, and its factor is "means".

    Parameters
    ----------
    fit : Decomposition
        A fit by any method.
    covariates : DataFrame, Series, AnnData or MuData
        A table of shape (samples, covariates), indexed by sample or by (column set, sample). An
        AnnData or a MuData stands for its `obs`.
    adjust : str or list of str, default ()
        Columns to adjust every other test for.
    survival : dict, optional
        From a name to the pair of columns (time, event). The event is 1 or True if it was seen.
    factors : str or list of str, optional
        The names of the factors to test, such as "F1". By default, all.
    modules : int, list of int or "all", optional
        The positions of modules whose components to test in place of factors. The table then has
        `module` and `component` in place of `factor`.
    seed : int, default 0
        Seeds the permutations.

    Returns
    -------
    DataFrame
        A row for each `factor` and `covariate`, the smallest `p_value` first, with
        the `test`, its number of `samples` and its `statistic`. `q_value` controls the false
        discovery rate over the whole table (Benjamini and Hochberg). `effect` is a partial
        correlation, the difference of two levels (the later less the earlier) in sd of the scores,
        or a log hazard ratio for one sd. `r2` is the share of the scores' adjusted variance that
        the covariate explains.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> study = lmf.simulate([200, 100], 60, modules=[([0, 1], "all")], rank=1)
    >>> known = study.truth.modules[0].scores.droplevel(0).set_axis(["dose"], axis=1)
    >>> lmf.tl.associate(lmf.ev_bidifac(study.data), known).loc[0, :"test"].tolist()
    ['F1', 'dose', 'linear']
    """
    chosen, table = select(fit, factors, modules), by_sample(fit, covariates)
    check_count("seed", seed)
    adjust, survival = [adjust] if isinstance(adjust, str) else list(adjust), dict(survival or {})
    reserved = [*adjust, *(name for pair in survival.values() for name in pair)]
    if absent := [name for name in reserved if name not in table.columns]:
        raise InputError(
            f"The covariates have no column {listing(absent)}; they have "
            f"{listing(table.columns, 10)}."
        )
    cohort = column_set_codes(fit.data)
    centered = removed_set_means(fit) and cohort.max() > 0
    base = np.eye(cohort.max() + 1)[cohort] if centered else np.ones((len(cohort), 1))
    for name in adjust:
        if (design := _design(table[name])) is None:
            raise InputError(
                f"Cannot adjust for {quote(name)}: it has a level for nearly every sample."
            )
        base = np.hstack([base, design])
    designs = {name: _design(table[name]) for name in table.columns if name not in reserved}
    planned: list[tuple[Hashable, Floats, significance.Test]] = []
    for name, design in designs.items():
        if design is not None:
            numeric = is_numeric(table[name]) or table[name].dtype.kind in "mM"
            planned.append((name, design, significance.linear if numeric else significance.anova))
    planned += [(name, _outcome(table, *pair), significance.cox) for name, pair in survival.items()]

    if modules is None:
        chosen = _without_carriers(fit, chosen)
    rows = []
    for group in chosen.by_samples(range(len(chosen.names))):
        for name, design, test in planned:
            used = chosen.informed[group[0]] & np.isfinite(np.hstack([design, base])).all(axis=1)
            values = chosen.scores[group].T[used]
            if centered and test is not significance.cox:
                values = _with_equal_sd(values, cohort[used])
            results = zip(group, test(values, design[used], base[used]), strict=False)
            rows += [(k, name, test.__name__, used.sum(), *numbers) for k, numbers in results]
    if centered:
        rows += _tests_of_means(fit, designs, cohort, generator(seed))
    if ids := [name for name, design in designs.items() if design is None]:
        message = f"Not tested, since nearly every sample has a value of its own: {listing(ids)}."
        warnings.warn(message, DataWarning, stacklevel=2)
    result = pd.DataFrame(rows, columns=COLUMNS + RESULTS).dropna(subset="p_value")
    if len(chosen.names) and (
        failed := [name for name, *_ in planned if name not in set(result["covariate"])]
    ):
        reason = "too few samples differ in them, or the fit failed"
        warnings.warn(f"Not tested, since {reason}: {listing(failed)}.", DataWarning, stacklevel=2)
    result = chosen.named(result)
    result[result.columns[0]] = result.iloc[:, 0].astype(object).where(lambda c: c.notna(), MEANS)
    return significance.with_q_values(result)


def _without_carriers(fit: Decomposition, chosen: Selection) -> Selection:
    """Leave out each factor's carrier, which would make any rare trait of its own significant."""
    informed, samples = chosen.informed.copy(), fit.data.axes[COLS].index
    for k, carrier in enumerate(fit.factors.carrier[chosen.titles]):
        if carrier is not None:
            informed[k, samples.get_loc(carrier)] = False
    return replace(chosen, informed=informed)


def _with_equal_sd(scores: Floats, cohort: Ints) -> Floats:
    """Give the column sets one sd, for scores whose sds differ too much for a pooled test."""
    codes, counts = np.unique(cohort, return_counts=True)
    large = codes[counts >= FEWEST_FOR_SD]
    if len(large) < 2:
        return scores
    sds = np.array([scores[cohort == code].std(axis=0, ddof=1) for code in large]) + 1e-12
    uneven, scaled = sds.max(axis=0) > MOST_SD_RATIO * sds.min(axis=0), scores.copy()
    for code, sd in zip(large, sds, strict=True):
        scaled[cohort == code] /= np.where(uneven, sd, 1)
    return scaled


def _design(values: pd.Series) -> Floats | None:
    """Return a covariate's columns, with NaN where it is missing; or None for an identifier."""
    if values.dtype.kind in "mM":
        values = (values - values.min()).dt.total_seconds()
    if is_numeric(values):
        numbers = as_floats(values)[:, None]
        finite = numbers[np.isfinite(numbers)]
        return (numbers - finite.mean()) / (finite.std() or 1) if len(finite) else numbers
    codes, levels = level_codes(values)
    if len(levels) > min(MOST_LEVELS, max(np.sum(codes >= 0) / 2, 2)):
        return None
    return np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(max(len(levels), 1)))


def _outcome(table: pd.DataFrame, time: Hashable, event: Hashable) -> Floats:
    """Return the checked times and events, as (samples, 2)."""
    events = table[event].astype(object).map(lambda cell: BOOLEANS.get(str(cell).lower(), cell))
    times = table[time].dt.total_seconds() if table[time].dtype.kind == "m" else table[time]
    columns = (pd.to_numeric(column.astype(object), errors="coerce") for column in (times, events))
    values = np.column_stack(list(map(as_floats, columns)))
    for name, valid, needed in (
        (time, values[:, 0] >= 0, "times of zero or more"),
        (event, np.isin(values[:, 1], (0, 1)), "1 or True for an event, and 0 or False for none"),
    ):
        if len(bad := table[name][table[name].notna() & ~valid]):
            raise InputError(
                f"For survival, {quote(name)} must hold {needed}; sample {quote(bad.index[0][1])} "
                f"has {quote(bad.iloc[0])}."
            )
    return values


def _tests_of_means(
    fit: Decomposition, designs: Mapping[Any, Floats | None], cohort: Ints, rng: np.random.Generator
) -> Iterator[tuple[Any, ...]]:
    """Test the covariates that vary only between column sets, on a subsample if need be."""
    samples, gram = np.sort(rng.permutation(len(cohort))[: significance.MOST_PERMUTED]), None
    for name, design in designs.items():
        if design is None or not len(known := pd.DataFrame(design[samples]).dropna()):
            continue
        sets = cohort[samples][known.index]
        if known.groupby(sets).nunique().to_numpy().max() == 1 < known.nunique().max():
            gram = _gram(fit, samples) if gram is None else gram
            among = gram[known.index][:, known.index]
            result = significance.permutation(among, known.to_numpy(), sets, rng)
            yield -1, name, "permutation", len(known), *result


def _gram(fit: Decomposition, samples: Ints) -> Floats:
    """Return samples' inner products over standardised features, with the sets' means left in."""
    data, gram = fit.preparation.to_model_scale(fit.data), np.zeros((len(samples), len(samples)))
    for i in range(len(data.row_sets)):
        values = data.row_set(i)[:, samples]
        values = values - observed_means(values)[:, None]
        values = np.nan_to_num(values) / (np.sqrt(observed_means(values**2))[:, None] + 1e-300)
        gram += values.T @ values
    return gram
