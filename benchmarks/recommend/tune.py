"""Tune the peers on validation data: `python -m benchmarks.recommend.tune [peer ...]`.

Writes two settings for each peer and task to `tuned.json`: the best, and the quickest that comes
near it.
"""

import json
import sys
import time
from pathlib import Path

from benchmarks.recommend import peers
from benchmarks.recommend.judge import judge
from benchmarks.recommend.tasks import load

TUNED = Path(__file__).with_name("tuned.json")
NEAR = {"rmse": 0.0025, "ndcg@10": 0.01, "recall@20": 0.01}  # as a share of the best score
VALIDATION_USERS = 8000

SWEEPS, EPOCHS = [2, 3, 5, 8, 12, 20], [5, 10, 15, 20, 30, 45, 70, 100, 150, 220, 330, 500, 750]
# Peer, task, steps, and the values tried of each setting. The first values are the start.
SEARCHES = [
    (
        "implicit_als",
        "ml-100k",
        SWEEPS,
        {
            "factors": [32, 16, 64, 128],
            "alpha": [2, 1, 3, 4, 8],
            "regularization": [20, 1, 5, 10, 30, 40],
        },
    ),
    (
        "implicit_als",
        "beauty",
        SWEEPS,
        {
            "factors": [512, 64, 128, 256],
            "alpha": [40, 30, 55, 80],
            "regularization": [100, 60, 130, 200],
        },
    ),
    (
        "implicit_bpr",
        "beauty",
        EPOCHS[4:],
        {
            "factors": [128, 64],
            "learning_rate": [0.1, 0.03, 0.2],
            "regularization": [0.01, 0.003, 0.02, 0.04],
        },
    ),
    (
        "cornac_bpr",
        "beauty",
        EPOCHS[4:],
        {
            "k": [128, 64],
            "learning_rate": [0.1, 0.03, 0.2],
            "lambda_reg": [0.01, 0.003, 0.02, 0.04],
            "use_bias": [True, False],
        },
    ),
    (
        "surprise_svd",
        "u3",
        None,
        {
            "steps": [50, 20, 30, 100],
            "n_factors": [100, 20, 50, 200],
            "lr_all": [0.01, 0.005, 0.02],
            "reg_all": [0.1, 0.05, 0.07, 0.14],
        },
    ),
    ("myfm", "u3", None, {"steps": [200, 50, 100, 400], "rank": [10, 5, 20]}),
    (
        "myfm:groups",
        "u3",
        None,
        {"steps": [200, 50, 100, 400], "rank": [10, 5, 20], "groups": [True]},
    ),
    *(
        (
            "lightfm",
            task,
            EPOCHS[:7],
            {
                "loss": ["warp", "bpr"],
                "no_components": [64, 32, 128],
                "learning_rate": [0.05, 0.02, 0.1],
                "item_alpha": [0.0, 1e-5, 1e-4],
                "user_alpha": [0.0, 1e-4, 1e-3],
                "max_sampled": [10, 3, 30],
                "weight": [0.5, 0.1, 1.0] if "cold" in task else [0.1, 0.0, 0.5],
                "identity": [True, False] if "cold" in task else [True],
            },
        )
        for task in ("ml-100k", "ml-100k-cold", "beauty", "beauty-cold")
    ),
    (
        "torch_directau",
        "beauty",
        [3, 5, 8, 12, 18, 25, 35, 50, 70],
        {"batch": [256, 1024], "rate": [0.001, 0.003, 0.01]},
    ),
    (
        "cornac_neumf",
        "ml-100k",
        [2, 3, 4, 6, 8, 12, 16, 22, 30],
        {"width": [32, 16], "lr": [0.001, 0.003], "reg": [0.0, 1e-5], "batch_size": [256]},
    ),
    (
        "cornac_neumf",
        "beauty",
        [2, 4, 6, 9, 13, 18],
        {"width": [32], "lr": [0.001, 0.003], "reg": [0.0, 1e-7], "batch_size": [1024]},
    ),
]


def run(peer, task, steps, settings, part, most_users=None):
    """Return the peer's seconds and scores at each of `steps`, until it has passed its best."""
    trials, start = [], time.perf_counter()

    def report(step, score):
        nonlocal start
        seconds = time.perf_counter() - start
        scores = judge(task, part, score, most_users)
        trials.append({"steps": step, "settings": settings, "seconds": seconds, **scores})
        start = time.perf_counter() - seconds
        return len(trials) > 2 and max(trials, key=_merit(peer, task)) not in trials[-2:]

    getattr(peers, peer.partition(":")[0])(task, steps, report, **settings)
    return trials


def metric(peer, task):
    """Name the measure that a peer is tuned for and compared by."""
    return "rmse" if task.rated else "recall@20" if peer.endswith(("bpr", "au")) else "ndcg@10"


def _merit(peer, task):
    return lambda trial: trial[metric(peer, task)] * (-1 if task.rated else 1)


def search(peer, task, steps, values):
    """Try each value of one setting at a time, from the best so far, until none helps."""
    merit, tried = _merit(peer, task), {}
    best, before = {name: options[0] for name, options in values.items()}, None
    while best != before:
        before = best
        for name, options in values.items():
            for option in options:
                key = tuple((best | {name: option}).items())
                if key not in tried:
                    settings = dict(key)
                    lengths = steps or [settings.pop("steps")]
                    tried[key] = run(peer, task, lengths, settings, "validation", VALIDATION_USERS)
                    print(peer, max(tried[key], key=merit), flush=True)
            best = dict(max(tried, key=lambda key: max(map(merit, tried[key]))))
    trials = [trial for each in tried.values() for trial in each]
    top = max(trials, key=merit)
    near = [
        t for t in trials if merit(top) - merit(t) <= NEAR[metric(peer, task)] * abs(merit(top))
    ]
    best, quick = (
        {key: trial[key] for key in ("steps", "settings")}
        for trial in (top, min(near, key=lambda trial: trial["seconds"]))
    )
    return {"best": best | {"validation": round(top[metric(peer, task)], 5)}, "quick": quick}


if __name__ == "__main__":
    for peer, name, steps, values in SEARCHES:
        if {peer, f"{peer} {name}"} & set(sys.argv[1:]) or not sys.argv[1:]:
            found = {f"{peer} {name}": search(peer, load(name), steps, values)}
            known = json.loads(TUNED.read_text()) if TUNED.exists() else {}
            lines = (
                f"{json.dumps(k)}: {json.dumps(v)}" for k, v in sorted((known | found).items())
            )
            TUNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
