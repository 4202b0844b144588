import numpy as np

import linkedmf as lmf
from benchmarks.tasks import NAMES, Task, recorded_errors
from tests.support import needs, without_notes


@needs("tasks")
@without_notes
def test_the_default_model_imputes_as_well_as_the_r_scripts():
    recorded, ours, theirs = recorded_errors(), [], []
    for task in map(Task.load, NAMES):
        for kind, error in task.errors(lmf.ev_bidifac(task.data).fitted().to_numpy()).items():
            ours.append(error)
            theirs.append(recorded.loc[(task.name, "r_reference"), kind])
    assert len(ours) == 10
    assert np.mean(np.divide(ours, theirs)) <= 1
    assert np.mean(ours) <= np.mean(theirs)
