"""Tests of the scores against what is known of the samples."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import DataWarning, InputError, check_count, listing, quote
from linkedmf.core.grid.presence import COLS
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.seeds import generator
from linkedmf.linalg.arrays import Floats
from linkedmf.tools import significance
from linkedmf.tools.access import by_sample, chosen_modules, is_numeric

COLUMNS = [
    "module",
    "component",
    "covariate",
    "test",
    "samples",
    "effect",
    "r2",
    "statistic",
    "p_value",
]
MEANS = "means"  # stands for the module, in a test of the differences between column sets
MOST_LEVELS = 50
UNEVEN, FEWEST_FOR_SD = 1.5, 8
TRUTHS = {"true": 1, "false": 0}


def associate(
    fit: Decomposition,
    covariates: Any,
    *,
    adjust: Sequence[Hashable] | str = (),
    survival: Mapping[str, tuple[Hashable, Hashable]] | None = None,
    modules: Any = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Test each component against each covariate, with the test that suits its type.

    Numbers get a linear regression. Text, categoricals and booleans get an analysis of variance, so
    make a column of codes categorical. Survival gets a Cox regression. A module is tested on the
    samples that have data in it.

    Where the fit removed each column set's means, the tests adjust for the column set. A covariate
    that only tells column sets apart is then tested against those means, by permutation and with no
    adjustment, and its module is "means".

    Parameters
    ----------
    covariates
        A DataFrame or a Series indexed by sample, or by (column set, sample); or an AnnData or a
        MuData, for its `obs`.
    adjust
        Columns to adjust every other test for.
    survival
        From a name to the columns of the time and of the event, which is 1 or True if it was seen.
    modules
        The positions of the modules to test; by default all.
    seed
        Seeds the permutations.

    Returns
    -------
    DataFrame
        The smallest `p_value` first. `q_value` controls the false discovery rate over the whole
        table (Benjamini and Hochberg). `effect` is a partial correlation, the difference of two
        levels (the later less the earlier) in sd of the scores, or a log hazard ratio for one sd.
        `r2` is the share of the scores' adjusted variance that the covariate explains.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> study = lmf.simulate([200, 100], 60, modules=[([0, 1], "all")], rank=1)
    >>> known = study.truth.modules[0].scores.droplevel(0).set_axis(["dose"], axis=1)
    >>> lmf.tl.associate(lmf.ev_bidifac(study.data), known).loc[0, ["covariate", "test"]].tolist()
    ['dose', 'linear']
    """
    chosen, table = chosen_modules(fit, modules), by_sample(fit, covariates)
    check_count("seed", seed)
    adjust, survival = [adjust] if isinstance(adjust, str) else list(adjust), dict(survival or {})
    reserved = [*adjust, *(name for pair in survival.values() for name in pair)]
    if absent := [name for name in reserved if name not in table.columns]:
        raise InputError(
            f"The covariates have no column {listing(absent)}; they have "
            f"{listing(table.columns, 10)}."
        )
    cohort = np.repeat(np.arange(len(fit.data.col_sets)), fit.data.axes[COLS].sizes)
    centered = fit.settings.get("center") is True and cohort.max() > 0
    base = [np.eye(cohort.max() + 1)[cohort] if centered else np.ones((len(cohort), 1))]
    for name in adjust:
        if (own := _design(table[name])) is None:
            raise InputError(
                f"Cannot adjust for {quote(name)}: it has a level for nearly every sample."
            )
        base.append(own)
    designs = {name: _design(table[name]) for name in table.columns if name not in reserved}
    planned: list[Any] = [
        (
            name,
            design,
            significance.linear
            if is_numeric(table[name]) or table[name].dtype.kind in "mM"
            else significance.anova,
        )
        for name, design in designs.items()
        if design is not None
    ]
    planned += [(name, _outcome(table, *pair), significance.cox) for name, pair in survival.items()]

    found, scores, informed = [], fit.scores, fit.informed.to_numpy()
    known = np.hstack(base)
    alike: dict[bytes, list[int]] = {}
    for k in chosen:
        alike.setdefault(informed[:, k].tobytes(), []).append(k)
    for members in alike.values():
        own_scores = scores.loc[:, scores.columns.get_level_values("module").isin(members)]
        for name, design, test in planned:
            used = informed[:, members[0]] & np.isfinite(np.hstack([design, known])).all(axis=1)
            values = own_scores.to_numpy()[used]
            if centered and test is not significance.cox:
                values = _evened(values, cohort[used])
            results = zip(own_scores.columns, test(values, design[used], known[used]), strict=False)
            found += [(*at, name, test.__name__, used.sum(), *own) for at, own in results]
    if centered:
        found += _of_means(fit, designs, cohort, generator(seed))
    if ids := [name for name, design in designs.items() if design is None]:
        message = f"Not tested, since nearly every sample has a value of its own: {listing(ids)}."
        warnings.warn(message, DataWarning, stacklevel=2)
    result = pd.DataFrame(found, columns=COLUMNS).dropna(subset="p_value")
    if chosen and (idle := [name for name, *_ in planned if name not in set(result["covariate"])]):
        message = (
            f"Not tested, since too few samples differ in them, or the fit failed: {listing(idle)}."
        )
        warnings.warn(message, DataWarning, stacklevel=2)
    return significance.with_q_values(result.astype({"component": "Int64"}))


def _evened(scores: Floats, cohort: Any) -> Floats:
    """Give the column sets one sd, for components whose sds differ too much for a pooled test."""
    codes, counts = np.unique(cohort, return_counts=True)
    large = codes[counts >= FEWEST_FOR_SD]
    if len(large) < 2:
        return scores
    sds = np.array([scores[cohort == code].std(axis=0, ddof=1) for code in large]) + 1e-12
    uneven, evened = sds.max(axis=0) > UNEVEN * sds.min(axis=0), scores.copy()
    for code, sd in zip(large, sds, strict=True):
        evened[cohort == code] /= np.where(uneven, sd, 1)
    return evened


def _design(values: pd.Series) -> Floats | None:
    """Return a covariate's columns, with NaN where it is missing; or None for an identifier."""
    if values.dtype.kind in "mM":
        values = (values - values.min()).dt.total_seconds()
    if is_numeric(values):
        numbers = values.astype("Float64").to_numpy(np.float64, na_value=np.nan)
        finite = numbers[np.isfinite(numbers)]
        return np.asarray(
            (numbers - finite.mean()) / (finite.std() or 1) if len(finite) else numbers
        )[:, None]
    labels = (
        values
        if isinstance(values.dtype, pd.CategoricalDtype)
        else values.map(str, na_action="ignore")
    )
    codes, levels = pd.factorize(labels, sort=True)
    if len(levels) > min(MOST_LEVELS, max(np.sum(codes >= 0) / 2, 2)):
        return None
    return np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(max(len(levels), 1)))


def _outcome(table: pd.DataFrame, time: Hashable, event: Hashable) -> Floats:
    events = table[event].astype(object).map(lambda own: TRUTHS.get(str(own).lower(), own))
    times = (
        table[time].dt.total_seconds()
        if table[time].dtype.kind == "m"
        else table[time].astype(object)
    )
    values = np.transpose(
        [
            pd.to_numeric(own, errors="coerce").astype("Float64").to_numpy(float, na_value=np.nan)
            for own in (times, events)
        ]
    )
    for name, sound, needed in (
        (time, values[:, 0] >= 0, "times of zero or more"),
        (event, np.isin(values[:, 1], (0, 1)), "1 or True for an event, and 0 or False for none"),
    ):
        if len(bad := table[name][table[name].notna() & ~sound]):
            raise InputError(
                f"For survival, {quote(name)} must hold {needed}; sample {quote(bad.index[0][1])} "
                f"has {quote(bad.iloc[0])}."
            )
    return np.asarray(values)


def _of_means(
    fit: Decomposition, designs: Mapping[Any, Floats | None], cohort: Any, rng: np.random.Generator
) -> list[tuple[Any, ...]]:
    """Test the covariates that vary only between column sets."""
    some = np.sort(rng.permutation(len(cohort))[: significance.MOST_PERMUTED])
    between = {}
    for name, design in designs.items():
        if design is not None and len(own := pd.DataFrame(design[some]).dropna()):
            within = own.groupby(cohort[some][own.index]).nunique().to_numpy().max()
            if within == 1 < own.nunique().max():
                between[name] = own
    if not between:
        return []
    gram = np.sum([_gram(fit, i, some) for i in range(len(fit.data.row_sets))], axis=0)
    return [
        (
            MEANS,
            None,
            name,
            "permutation",
            len(own),
            *significance.permutation(
                gram[own.index][:, own.index], own.to_numpy(), cohort[some][own.index], rng
            ),
        )
        for name, own in between.items()
    ]


def _gram(fit: Decomposition, i: int, samples: Any) -> Floats:
    """Return the inner products of some samples in one row set, with the cohorts' means left in."""
    values = fit.preparation.inward(fit.data).row_set(i)[:, samples]
    counts = np.maximum(np.sum(~np.isnan(values), axis=1, keepdims=True), 1)
    values = np.nan_to_num(values - np.nansum(values, axis=1, keepdims=True) / counts)
    values /= np.sqrt(np.vecdot(values, values)[:, None] / counts) + 1e-300
    return np.asarray(values.T @ values)
