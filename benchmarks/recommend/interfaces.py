"""The command, from a CSV to a file: `python -m benchmarks.recommend.interfaces`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import header, row, timed
from benchmarks.recommend.tasks import load, simulated

# The same job with pandas and implicit's ALS, at the settings that were tuned for the data.
PEER = """
import json, sys, numpy as np, pandas as pd, scipy.sparse, implicit, threadpoolctl
threadpoolctl.threadpool_limits(1, "blas")
table = pd.read_csv(sys.argv[1])
(u, users), (i, items) = pd.factorize(table["user"]), pd.factorize(table["item"])
matrix = scipy.sparse.csr_matrix((np.ones(len(u), np.float32), (u, i)))
model = implicit.als.AlternatingLeastSquares(**json.loads(sys.argv[3]))
model.fit(matrix, show_progress=False)
found, scores = model.recommend(np.arange(len(users)), matrix)
columns = {"user": users.repeat(10), "item": items[found.ravel()], "score": scores.ravel()}
pd.DataFrame(columns).to_csv(sys.argv[2], sep="\\t")
"""
JOBS = {
    "ml-100k": (
        lambda: load("ml-100k"),
        '{"factors": 32, "alpha": 2, "regularization": 20, "iterations": 12}',
    ),
    "beauty": (
        lambda: load("beauty"),
        '{"factors": 512, "alpha": 40, "regularization": 100, "iterations": 8}',
    ),
    "10 million": (
        lambda: simulated(10**7, rated=False),
        '{"factors": 64, "alpha": 2, "regularization": 20, "iterations": 12}',
    ),
}


def seconds(*arguments, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, *map(str, arguments)]
    took, _ = timed(
        lambda: subprocess.run(command, check=True, capture_output=True, env=environment), 1
    )
    return f"{took:.1f} s"


if __name__ == "__main__":
    header("Data", "First ever", "Later", "pandas and implicit")
    for name, (make, settings) in JOBS.items():
        with tempfile.TemporaryDirectory() as folder:
            table, cache = Path(folder, "table.csv"), Path(folder, "cache")
            make().train.to_csv(table, index=False)
            ours = "-m", "linkedmf", "recommend", table, "--out", folder, "--overwrite"
            peer = "-c", PEER, table, Path(folder, "peer.tsv"), settings
            row(name, *(seconds(*command, cache=cache) for command in (ours, ours, peer)))
