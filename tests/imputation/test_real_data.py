import numpy as np
import pandas as pd
import pytest

import linkedmf as lmf
from benchmarks.measure import ucec
from benchmarks.studies import raw_coverage
from benchmarks.tasks import NAMES, Task, best_recorded, interval_scores
from tests.support import needs, without_notes

pytestmark = without_notes


@needs("tasks")
def test_the_stack_beats_every_peer_with_intervals_that_hold():
    rows = []
    for task in map(Task.load, NAMES):
        filled = lmf.impute(task.data)
        errors = task.errors(filled.values.to_numpy())
        for kind, scores in interval_scores(filled, task.truth, task.held).items():
            rows.append([kind, errors[kind] / best_recorded(task.name, kind), *scores])
    table = pd.DataFrame(rows, columns=["kind", "ratio", "coverage", "score"]).set_index("kind")
    assert len(table) == 10
    assert table["ratio"].mean() <= 0.91
    assert table["ratio"].max() <= 0.98
    by_kind = table.groupby("kind").mean()
    np.testing.assert_allclose(by_kind["coverage"], 0.9, atol=0.03)
    assert (by_kind["score"] < 1).all()


@needs("ucec")
def test_intervals_hold_on_raw_tables():
    whole = ucec()
    data = {(r, c): whole[r, c].iloc[::5] for r in whole.row_sets for c in whole.col_sets}
    runs = [list(raw_coverage(lmf.LinkedMatrices(data), seed).values()) for seed in range(10, 14)]
    assert np.mean(runs, axis=0)[:, 0] == pytest.approx([0.9] * 3, abs=0.03)
