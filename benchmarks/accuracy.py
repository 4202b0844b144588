"""Imputation error on the four tasks, beside the errors recorded for other programs."""

import numpy as np

import linkedmf as lmf
from benchmarks.measure import header, row
from benchmarks.tasks import NAMES, Task, recorded_errors


def main():
    header("Task", "Holes", "linkedmf", "R scripts", "mofapy2, 60 factors")
    recorded, table = recorded_errors(), []
    for task in map(Task.load, NAMES):
        for kind, error in task.errors(lmf.ev_bidifac(task.data).fitted().to_numpy()).items():
            peers = [
                recorded.loc[(task.name, peer), kind] for peer in ("r_reference", "mofapy2_60")
            ]
            table.append([error, *peers])
            row(task.name, kind, *(f"{value:.3f}" for value in table[-1]))
    row("mean", "", *(f"{value:.3f}" for value in np.mean(table, axis=0)))


if __name__ == "__main__":
    main()
