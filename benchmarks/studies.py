"""Imputation beyond the tasks: raw tables, another study, and values missing for being low."""

import numpy as np
import pandas as pd

import linkedmf as lmf
from benchmarks.measure import SHARED_DATA, header, row, split, ucec
from benchmarks.tasks import KINDS, interval_scores
from linkedmf.imputation.holes import Kind, MaskSampler, classify, without


def raw_coverage(data, seed):
    """Hide entries, columns and rows of uncentred tables; return each kind's interval scores."""
    truth = data.to_numpy()
    hidden = MaskSampler(truth, data.axes, seed).cells(set(Kind), 0.05, 0.05, like_holes=False)
    masked = without(data, hidden)
    held = classify(~np.isnan(masked.to_numpy()), data.axes) * hidden
    return interval_scores(lmf.impute(masked), truth, held)


def label_free():
    """Return the log intensities of the proteins that all nine samples have."""
    table = pd.read_csv(SHARED_DATA / "tables" / "proteinGroups.txt", sep="\t", low_memory=False)
    real = table[["Reverse", "Potential contaminant"]].isna().all(axis=1)
    values = table[real].filter(like="LFQ intensity").to_numpy(float)
    return np.log2(values[(values > 0).all(axis=1)])


def simulated_intensities(seed=0):
    signal = lmf.simulate(1500, 40, rank=3, noise_spread=0.3, seed=seed).complete.to_numpy()
    return 0.5 * signal + np.random.default_rng(seed).normal(25, 2, (len(signal), 1))


def censored(truth, softness, share=0.2, seed=0):
    """Hide the lowest values, judged with an error of sd `softness`; infinity hides at random.

    Features that keep no value are dropped, as a search engine would never report them.
    """
    noise = np.random.default_rng(seed).standard_normal(truth.shape)
    judged = noise if np.isinf(softness) else truth + softness * noise
    hidden = judged < np.quantile(judged, share)
    kept = ~hidden.all(axis=1)
    return truth[kept], hidden[kept]


def bias_and_error(truth, hidden, **options):
    filled = lmf.impute(
        split(np.where(hidden, np.nan, truth), [len(truth)], [truth.shape[1]]), **options
    )
    errors = (filled.values.to_numpy() - truth)[hidden]
    low, high = (grid.to_numpy() for grid in filled.interval())
    return (
        errors.mean(),
        np.sqrt(np.mean(errors**2)),
        np.mean(((low <= truth) & (truth <= high))[hidden]),
    )


def main():
    header("Raw UCEC", "Coverage", "Interval score / constant width")
    data = ucec()
    runs = [raw_coverage(data, seed) for seed in range(3)]
    for kind in KINDS:
        row(kind, *(f"{value:.3f}" for value in np.mean([run[kind] for run in runs], axis=0)))

    header("Other study", "Holes", "Error, stack", "Error, EV-BIDIFAC", "Coverage, stack")
    folder = SHARED_DATA / "cll"
    tables = {name: lmf.read(folder / f"cll_{name}.csv") for name in ("drugs", "mutations")}
    blocks = lmf.holdout(lmf.LinkedMatrices.vertical(tables), repeats=10).blocks
    for kind, found in blocks[blocks["row_set"] == "drugs"].set_index("method").groupby("kind"):
        figures = *found.loc[["stack", "ev_bidifac"], "error"], found.loc["stack", "coverage"]
        row("CLL drug response", kind, *(f"{value:.3f}" for value in figures))

    header("Data", "Limit", "Bias, off", "Bias, on", "RMSE, off", "RMSE, on", "Coverage, on")
    for name, complete in (("label-free", label_free()), ("simulated", simulated_intensities())):
        for limit, softness in (
            ("hard", 0),
            ("soft, sd 0.5", 0.5),
            ("soft, sd 1", 1),
            ("none", np.inf),
        ):
            off, on = (
                bias_and_error(*censored(complete, softness), censoring=c) for c in (False, True)
            )
            row(name, limit, *(f"{v:.2f}" for v in (off[0], on[0], off[1], on[1], on[2])))


if __name__ == "__main__":
    main()
