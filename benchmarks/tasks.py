"""The four held-out imputation tasks, and their scoring."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.measure import SHARED_DATA, split
from linkedmf.linalg.arrays import spans

NAMES = ["brca_protein", "brca_three_platforms", "brca_tumor_normal", "ucec_tumor_normal"]
KINDS = {"entry": 1, "column": 2, "row": 3}
HIDDEN = 0.05


@dataclass(frozen=True)
class Task:
    name: str
    truth: np.ndarray
    held: np.ndarray  # 0 where observed, else a value of KINDS
    row_sizes: list
    col_sizes: list

    @classmethod
    def load(cls, name):
        with np.load(SHARED_DATA / "tasks" / f"{name}.npz") as file:
            sizes = file["row_sizes"].tolist(), file["col_sizes"].tolist()
            return cls(name, file["truth"].astype(float), file["held"], *sizes)

    @property
    def data(self):
        return split(np.where(self.held > 0, np.nan, self.truth), self.row_sizes, self.col_sizes)

    @property
    def blocks(self):
        return list(product(spans(self.row_sizes), spans(self.col_sizes)))

    def errors(self, filled):
        """Return each kind's squared error over that of the mean, averaged over the blocks."""
        squares = (filled - self.truth) ** 2
        return {
            kind: np.mean(
                [
                    squares[at][self.held[at] == code].sum()
                    / np.sum(self.truth[at][self.held[at] == code] ** 2)
                    for at in self.blocks
                ]
            )
            for kind, code in KINDS.items()
            if (self.held == code).any()
        }

    def remasked(self, seed):
        """Return the task with other holes of the same kinds, and centred on what they leave."""
        rng = np.random.default_rng(seed)
        held = (rng.random(self.held.shape) < HIDDEN).astype(np.uint8)
        rows, columns = spans(self.row_sizes), spans(self.col_sizes)
        for view, lines, across, code in ((held, rows, columns, 2), (held.T, columns, rows, 3)):
            for span in across if len(lines) > 1 else []:
                count = round(HIDDEN * (span.stop - span.start))
                order = span.start + rng.permutation(span.stop - span.start)
                for position, line in enumerate(lines):
                    view[line, order[position * count : (position + 1) * count]] = code
        truth = self.truth.copy()
        for span in columns:
            used = (held[:, span] == 0) | (held[:, span] == 3).all(axis=1, keepdims=True)
            truth[:, span] -= np.mean(truth[:, span], axis=1, keepdims=True, where=used)
        return replace(self, truth=truth, held=held)


def recorded_errors():
    """Return the peers' errors on the tasks, by (task, method)."""
    return pd.read_csv(SHARED_DATA / "tasks" / "peers.csv", index_col=["task", "method"])


def best_recorded(name, kind):
    return recorded_errors().loc[name].drop("prototype")[kind].min()


def interval_scores(filled, truth, held, level=0.9):
    """Return each kind's coverage, and its interval score over that of the best constant width.

    The constant width is chosen for each row set, knowing the truth.
    """
    values, low, high = (grid.to_numpy() for grid in (filled.values, *filled.interval(level)))
    scores = {}
    for kind, code in KINDS.items():
        if (cells := held == code).any():
            error, half = np.abs(values - truth)[cells], (high - low)[cells] / 2
            row_set = filled.values.axes[0].index.codes[0][np.nonzero(cells)[0]]
            constant = pd.Series(error).groupby(row_set).transform("quantile", level).to_numpy()
            ours, theirs = (
                np.mean(h + np.maximum(error - h, 0) / (1 - level)) for h in (half, constant)
            )
            scores[kind] = np.mean(error <= half), ours / theirs
    return scores
