"""Imputation on the four tasks: error, coverage and time, beside other programs."""

from functools import partial

import numpy as np
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

import linkedmf as lmf
from benchmarks.measure import header, row, timed
from benchmarks.mofa import mofa_fitted
from benchmarks.tasks import NAMES, Task, best_recorded, interval_scores, recorded_errors

OTHER_MASKS = range(101, 106)


def scikit_learn(imputer, task):
    """Impute with features as the rows, on blocks scaled to unit variance."""
    values, scales = task.data.to_numpy(), np.ones(task.truth.shape)
    for at in task.blocks:
        scales[at] = np.nanstd(values[at])
    return imputer.fit_transform(values / scales) * scales


def main():
    methods = {
        "stack": lambda task: lmf.impute(task.data).values.to_numpy(),
        "EV-BIDIFAC": lambda task: lmf.ev_bidifac(task.data).fitted().to_numpy(),
        "mofapy2": lambda task: mofa_fitted(task.data, 60),
        "KNN": partial(scikit_learn, KNNImputer(n_neighbors=10)),
        "iterative": partial(scikit_learn, IterativeImputer(random_state=0)),
    }
    header("Task", "Holes", *methods, "R scripts", "Stack / best recorded peer")
    tasks, recorded, table, seconds = list(map(Task.load, NAMES)), recorded_errors(), [], 0
    for task in tasks:
        runs = [timed(partial(method, task), repeats=1) for method in methods.values()]
        seconds += np.array([taken for taken, _ in runs])
        errors = [task.errors(values) for _, values in runs]
        for kind, ours in errors[0].items():
            published = recorded.loc[(task.name, "r_reference"), kind]
            table.append(
                [*(e[kind] for e in errors), published, ours / best_recorded(task.name, kind)]
            )
            row(task.name, kind, *(f"{value:.3f}" for value in table[-1]))
    row("mean", "", *(f"{value:.3f}" for value in np.mean(table, axis=0)))
    row("total time", "", *(f"{taken:.1f} s" for taken in seconds), "", "")

    header("Masks", "Holes", "Error", "Coverage", "Interval score / constant width")
    others = [task.remasked(seed) for seed in OTHER_MASKS for task in tasks]
    for name, chosen in (("the tasks' own", tasks), ("five others", others)):
        found = {}
        for task in chosen:
            filled = lmf.impute(task.data)
            errors = task.errors(filled.values.to_numpy())
            for kind, scores in interval_scores(filled, task.truth, task.held).items():
                found.setdefault(kind, []).append([errors[kind], *scores])
        for kind, values in found.items():
            row(name, kind, *(f"{value:.3f}" for value in np.mean(values, axis=0)))


if __name__ == "__main__":
    main()
