"""Whether the structure found in real studies is stable, biological and not invented.

Each check takes one study and returns its figures, so it can be called alone. A check's `method`
is a function from a `LinkedMatrices` to a fit.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd

import linkedmf as lmf
from benchmarks.labelled import is_counts, load_studies, log_normalized
from benchmarks.measure import header, row, timed
from benchmarks.measure import ucec as whole_ucec
from benchmarks.tasks import KINDS, NAMES, Task, recorded_errors

LEADING, SEARCHED = 10, 15  # the factors that must be stable, and those searched for labels
JITTER, KEPT_SAMPLES, PLANTED_SHARE = 0.02, 0.8, 0.05
MOFA_FACTORS = 15, 30
PERMUTED_SIZES = 12, 24, 40, 100


def grid(tables, groups=None):
    return lmf.LinkedMatrices.vertical(tables, groups=groups)


def samples_of(tables):
    first, *others = (table.columns for table in tables.values())
    return first.append(others).unique()


def restricted(tables, samples):
    return {name: table.loc[:, table.columns.isin(samples)] for name, table in tables.items()}


def continuous(tables):
    """Return the platforms that noise can be added to, with counts as their logs."""
    logged = {name: log_normalized(t) if is_counts(t) else t for name, t in tables.items()}
    return {name: table for name, table in logged.items() if (table % 1 > 0).any(axis=None)}


def factor_scores(fit):
    return fit.factors.scores.droplevel("col_set")


def our_scores(tables, method=lmf.ev_bidifac):
    return factor_scores(method(grid(tables)))


def peer_scores(tables, factors):
    """Return mofapy2's scores. It gets counts as normalised logs, not as Poisson values."""
    from benchmarks.mofa import mofa_scores

    logged = {name: log_normalized(t) if is_counts(t) else t for name, t in tables.items()}
    return mofa_scores(logged, factors)


def correlations(first, second):
    """Return |r| between the columns of two tables, over the rows that both have."""
    pair = first.dropna().align(second.dropna(), join="inner", axis=0)
    centered = [table.to_numpy(float) - table.to_numpy(float).mean(axis=0) for table in pair]
    a, b = (values / np.maximum(np.linalg.norm(values, axis=0), 1e-300) for values in centered)
    return np.abs(a.T @ b)


def found_again(scores, other):
    """Return the mean, over the leading factors, of the best |r| with a factor of another fit."""
    return correlations(scores.iloc[:, :LEADING], other).max(axis=1, initial=0).mean()


def label_r2(scores, labels):
    """Return each label's best r² with one early factor. A category's levels are averaged."""
    found = {}
    for name, label in labels.items():
        known = label.dropna()
        levels = known.to_frame() if known.dtype.kind == "f" else pd.get_dummies(known)
        best = correlations(levels, scores.iloc[:, :SEARCHED]).max(axis=1, initial=0)
        found[name] = np.mean(best**2)
    return pd.Series(found)


def another_seed(tables, method=lmf.ev_bidifac):
    """Return how well the leading factors of two seeds agree, and whether the modules do."""
    fits = [method(grid(tables), seed=seed) for seed in (0, 1)]
    ranks = [{module.support: module.rank for module in fit.modules} for fit in fits]
    return found_again(*map(factor_scores, fits)), ranks[0] == ranks[1]


def jittered(tables, seed=0):
    """Return the study before and after a little noise is added to its continuous platforms."""
    rng, smooth = np.random.default_rng(seed), continuous(tables)
    moved = {
        name: table + JITTER * table.std(axis=1).to_numpy()[:, None] * rng.normal(size=table.shape)
        for name, table in smooth.items()
    }
    return tables | smooth, tables | moved


def jitter(tables, method=lmf.ev_bidifac, seed=0):
    """Return how far a jitter moves the signal, in units of the noise, and the factors' |r|."""
    fits = [method(grid(version)) for version in jittered(tables, seed)]
    before, after = (fit.signal().to_numpy() / fits[0].noise_sd.to_numpy() for fit in fits)
    moved = np.linalg.norm(after - before) / np.linalg.norm(before)
    return moved, found_again(*map(factor_scores, fits))


def subsampled(tables, seed):
    samples = np.random.default_rng(seed).permutation(samples_of(tables))
    return restricted(tables, samples[: round(KEPT_SAMPLES * len(samples))])


def subsamples(tables, scores=our_scores, repeats=3):
    """Return how well 80% of the samples give the leading factors. `scores` takes tables."""
    whole = scores(tables)
    return np.mean([found_again(whole, scores(subsampled(tables, s))) for s in range(repeats)])


def module_share(fit, chosen):
    """Return the share of variance in the modules that `chosen` accepts, by row set."""
    sources = [f"module {k}" for k, module in enumerate(fit.modules) if chosen(module)]
    table = fit.summary()
    shares = table["share_of_row_set"].where(table["source"].isin(sources), 0)
    return shares.groupby(table["row_set"]).sum()


def with_planted_axis(tables, inside, rng):
    """Add one axis to the samples `inside`, so that it is 5% of each platform's variance."""
    scores, planted = pd.Series(rng.normal(size=len(inside)), inside), {}
    for name, table in tables.items():
        loadings = rng.normal(size=len(table)) * table.std(axis=1)
        axis = np.outer(loadings, (scores - scores.mean()).reindex(table.columns, fill_value=0))
        total = np.nansum(table.sub(table.mean(axis=1), axis=0) ** 2)
        wanted = total * PLANTED_SHARE / (1 - PLANTED_SHARE)
        planted[name] = table + axis * np.sqrt(wanted / np.sum(axis[table.notna()] ** 2))
    return planted


def random_cohorts(tables, cohorts, method=lmf.ev_bidifac, seed=0, planted=False):
    """Return the share of variance called specific to random cohorts, averaged over platforms.

    With `planted`, only the continuous platforms are used, and the right answer is 5%.
    """
    rng, tables = np.random.default_rng(seed), continuous(tables) if planted else tables
    samples = samples_of(tables)
    groups = pd.Series(rng.permutation(len(samples)) % cohorts, samples)
    if planted:
        tables = with_planted_axis(tables, samples[groups == 0], rng)
    fit = method(grid(tables, groups))
    return module_share(fit, lambda module: len(module.col_sets) < cohorts).mean()


def permuted_platform(tables, size, method=lmf.ev_bidifac, seed=0):
    """Return the share of variance called shared by two platforms whose samples are unrelated."""
    rng, (first, second) = np.random.default_rng(seed), list(tables.values())[:2]
    samples = rng.permutation(first.columns.intersection(second.columns))[:size]
    shuffled = second[rng.permutation(samples)].set_axis(samples, axis=1)
    fit = method(grid({"first": first[samples], "second": shuffled}))
    return module_share(fit, lambda module: len(module.row_sets) > 1).mean()


def held_out_errors(method=lmf.ev_bidifac):
    """Return each kind of hole's mean error over the four tasks, beside mofapy2's recorded ones."""
    tasks = map(Task.load, NAMES)
    ours = pd.DataFrame([task.errors(method(task.data).fitted().to_numpy()) for task in tasks])
    peers = recorded_errors().groupby("method")[list(KINDS)].mean().T
    return peers[["mofapy2_15", "mofapy2_60"]].assign(linkedmf=ours.mean())


def time_in_svds(method=lmf.ev_bidifac):
    """Return the time of the whole UCEC study's fit, and of its factors, in thin SVDs."""
    data = whole_ucec()
    svd, _ = timed(partial(np.linalg.svd, np.nan_to_num(data.to_numpy()), full_matrices=False))
    seconds, fit = timed(partial(method, data))
    return seconds / svd, timed(lambda: fit.factors, repeats=1)[0] / svd


def stability_row(tables, labels):
    agreement, same = another_seed(tables)
    moved, kept = jitter(tables)
    return {
        "seed, |r| (≥ 0.995)": agreement,
        "same modules": same,
        "jitter, signal (≤ 0.06)": moved,
        "jitter, |r|": kept,
        "80%, |r| (≥ 0.95)": subsamples(tables),
        "label r² (≥ mofapy2)": label_r2(our_scores(tables), labels).mean(),
    }


def peer_row(tables, labels):
    found = {
        f"label r², mofapy2 at {count}": label_r2(peer_scores(tables, count), labels).mean()
        for count in MOFA_FACTORS
    }
    fewest = partial(peer_scores, factors=MOFA_FACTORS[0])
    return found | {"80%, |r|, mofapy2 at 15": subsamples(tables, fewest)}


def cohort_row(tables, labels):
    return {
        f"{count} cohorts{name}": random_cohorts(tables, count, planted=planted)
        for name, planted in ((" (≤ 0.02)", False), (", planted (0.02 to 0.08)", True))
        for count in (2, 4)
    }


def permuted_row(tables, labels):
    return {
        f"permuted, n = {size} (≤ 0.015)": np.mean(
            [permuted_platform(tables, size, seed=seed) for seed in range(3)]
        )
        for size in (PERMUTED_SIZES if len(tables) > 1 else [])
    }


def show(title, table):
    header(title, *(name.replace("|r|", "abs(r)") for name in table.columns))
    for name, values in table.iterrows():
        row(name, *(f"{value:.3f}" for value in values))


def main(peers=True):
    warnings.simplefilter("ignore", lmf.DataWarning)
    studies = load_studies()
    for check in (stability_row, *([peer_row] if peers else []), cohort_row, permuted_row):
        rows = {name: check(*study) for name, study in studies.items()}
        table = pd.DataFrame.from_dict(rows, orient="index", dtype=float)
        show("Study", pd.concat([table, table.mean().to_frame("mean").T]))
    show("Held-out error", held_out_errors())
    show("Time in SVDs", pd.DataFrame([time_in_svds()], ["UCEC"], ["fit (≤ 8)", "factors"]))


if __name__ == "__main__":
    main(peers="--no-peers" not in sys.argv)
