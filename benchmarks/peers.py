"""Time and error beside mofapy2, on the same data in the same run."""

from functools import partial

import numpy as np

import linkedmf as lmf
from benchmarks.measure import header, row, split, timed, ucec
from benchmarks.mofa import mofa_fitted

SIMULATED_FACTORS = 20  # a little over the 18 components that are planted
REAL_FACTORS = 60


def fitted(data):
    return lmf.ev_bidifac(data).fitted().to_numpy()


def compare(name, data, truth, scored, factors=SIMULATED_FACTORS):
    """Print each method's squared error on the `scored` cells, over that of features' means."""
    given = data.to_numpy()
    means = np.nansum(given, axis=1) / np.maximum(np.isfinite(given).sum(axis=1), 1)
    baseline = np.sum((truth - means[:, None])[scored] ** 2)
    runs = timed(partial(fitted, data)), timed(partial(mofa_fitted, data, factors), repeats=1)
    errors = [f"{np.sum((values - truth)[scored] ** 2) / baseline:.3f}" for _, values in runs]
    (ours, _), (theirs, _) = runs
    row(name, f"{ours:.2f} s", f"{theirs:.1f} s", f"{theirs / ours:.0f} ×", *errors)


def main():
    header("Data", "linkedmf", "mofapy2", "Speed-up", "Error, linkedmf", "Error, mofapy2")
    for sizes in (([600, 400], [60, 40]), ([6000, 4000], [300, 200]), ([300, 200], [6000, 4000])):
        study = lmf.simulate(*sizes, strength=(2, 10), noise_spread=0.3, missing=0.1)
        signal = study.truth.signal().to_numpy()
        for missing, data in (("complete", study.complete), ("10% missing", study.data)):
            compare("{:,} × {:,}, {}".format(*data.shape, missing), data, signal, np.s_[:])
    study = ucec()
    truth = study.to_numpy()
    held = np.isfinite(truth) & (np.random.default_rng(0).random(truth.shape) < 0.05)
    data = split(np.where(held, np.nan, truth), *(axis.sizes for axis in study.axes))
    compare("UCEC, 5% of entries held out", data, truth, held, REAL_FACTORS)


if __name__ == "__main__":
    main()
