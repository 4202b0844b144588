"""Ten million interactions, and the top-k: `python -m benchmarks.recommend.scale`."""

import multiprocessing

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measure import header, peak_bytes, row, timed
from benchmarks.recommend.judge import judge
from benchmarks.recommend.ours import as_data, scoring
from benchmarks.recommend.peers import THREADS
from benchmarks.recommend.tasks import load, simulated
from benchmarks.recommend.tune import run
from linkedmf import recommend as rec

SIZES = {"1 million": (10**6, 7000, 4000), "10 million": (10**7, 70_000, 20_000)}
# The models that need many epochs are timed over one.
ONE = {"epochs": 1, "early_stopping": False}
FITS = [
    ("Popularity", False, {}),
    ("EVB", False, {}),
    ("implicit_als", False, {"factors": 64, "alpha": 2, "regularization": 20}),
    *((name, False, ONE) for name in ("BPR", "LightFM", "DirectAU", "NCF")),
    ("EVB", True, {}),
    ("PMF", True, {}),
    ("FM", True, {"epochs": 10, "early_stopping": False}),
]


def measure(name, task, settings):
    """Return the seconds of a fit, the process's peak memory in GB, and the scores."""
    if name == "implicit_als":
        (scores,) = run(name, task, [12], settings, "test", 2000)
        return scores["seconds"], peak_bytes() / 1e9, scores
    seconds, model = timed(lambda: getattr(rec, name)(**settings).fit(as_data(task)), 1)
    return seconds, peak_bytes() / 1e9, judge(task, "test", scoring(model, task), 2000)


def top_k(task, rank):
    """Return the seconds for every user's top 10: ours, then implicit's on the same vectors."""
    from implicit.cpu.als import AlternatingLeastSquares

    model = rec.DirectAU(rank=rank, **ONE).fit(rec.interactions(matrix := task.matrix()))
    ours, found = timed(lambda: model.recommend(k=10), 5)
    with threadpool_limits(1, "blas"):
        peer = AlternatingLeastSquares(factors=rank, num_threads=THREADS)
    peer.user_factors, peer.item_factors = model.state.scorer.vectors
    users, seconds = np.arange(task.shape[0]), []
    for blas in (1, THREADS):
        with threadpool_limits(blas, "blas"):
            took, (items, _) = timed(lambda: peer.recommend(users, matrix, N=10), 5)
        seconds.append(took)
    assert np.mean(items.ravel() == found["item"]) > 0.99
    return ours, min(seconds)


if __name__ == "__main__":
    header("Top 10 for all users", "Rank", "linkedmf", "implicit")
    for name, task in {"ml-100k": load("ml-100k"), "beauty": load("beauty")}.items():
        for rank in (32, 128):
            row(name, rank, *(f"{seconds:.3g} s" for seconds in top_k(task, rank)))
    header("Model", "Data", *SIZES, "Peak memory", "Score")
    for rated in (False, True):
        tasks = [
            simulated(n, rated=rated, users=users, items=items)
            for n, users, items in SIZES.values()
        ]
        for name, _, settings in (fit for fit in FITS if fit[1] == rated):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                _, *results = (pool.apply(measure, (name, t, settings)) for t in (tasks[0], *tasks))
            _, peak, scores = results[-1]
            score = f"RMSE {scores['rmse']:.3f}" if rated else f"NDCG@10 {scores['ndcg@10']:.4f}"
            epochs = f", epochs={settings['epochs']}" if "epochs" in settings else ""
            times = (f"{seconds:.3g} s" for seconds, *_ in results)
            row(name + epochs, "ratings" if rated else "implicit", *times, f"{peak:.1f} GB", score)
