"""Each model beside its tuned peer: `python -m benchmarks.recommend.compare [model ...]`."""

import json
import sys

from benchmarks.measure import header, row, timed
from benchmarks.recommend.judge import judge
from benchmarks.recommend.ours import as_data, scoring
from benchmarks.recommend.tasks import load
from benchmarks.recommend.tune import TUNED, VALIDATION_USERS, metric, run
from linkedmf import recommend as rec

# Model, task and peer.
MATCHES = [
    ("EVB", "u3", "myfm"),
    ("EVB", "u3", "myfm:groups"),
    ("EVB", "ml-100k", "implicit_als"),
    ("EVB", "beauty", "implicit_als"),
    ("PMF", "u3", "surprise_svd"),
    ("FM", "u3", "myfm"),
    ("FM", "u3", "myfm:groups"),
    ("BPR", "beauty", "implicit_bpr"),
    ("BPR", "beauty", "cornac_bpr"),
    ("DirectAU", "beauty", "torch_directau"),
    *(
        ("LightFM", task, "lightfm")
        for task in ("ml-100k", "ml-100k-cold", "beauty", "beauty-cold")
    ),
    ("NCF", "ml-100k", "cornac_neumf"),
    ("NCF", "beauty", "cornac_neumf"),
]
EPOCHS = [1, 2, 3, 5, 8, 12, 20, 30, 45, 70]
# What a model may be tuned over, on validation data, to reach its peer soon.
TRIED = {
    "PMF": [{}, {"constrained": True}],
    "FM": [{}],
    "DirectAU": [{"rank": 64}, {}],
    "LightFM": [{}, {"penalty": 0.2}, {"penalty": 0.3, "learning_rate": 0.1}],
    "NCF": [{}],
}


def fitted(name, task, settings):
    """Return the seconds from the table to a fitted model, and the model."""

    def fit():
        return getattr(rec, name)(**settings).fit(as_data(task, features=name == "LightFM"))

    seconds, model = timed(fit, 1)
    return timed(fit, 5 if seconds < 2 else 3) if seconds < 10 else (seconds, model)


def peer_on_test(peer, task, tuned):
    """Return the peer's seconds and test score."""
    arguments = peer, task.final(), [tuned["steps"]], tuned["settings"], "test"
    trials = run(*arguments)
    while len(trials) < 5 and trials[0]["seconds"] < 2:
        trials += run(*arguments)
    middle = sorted(trials, key=lambda trial: trial["seconds"])[len(trials) // 2]
    return middle["seconds"], middle[metric(peer, task)]


def soonest(name, task, measure, goal):
    """Return the settings with the fewest epochs that reach `goal` on validation, or the best."""
    sign, best = -1 if task.rated else 1, (-float("inf"), None)
    for epochs in EPOCHS:
        for tried in TRIED[name]:
            settings = tried | {"epochs": epochs, "early_stopping": False}
            model = getattr(rec, name)(**settings).fit(as_data(task, features=name == "LightFM"))
            score = (
                sign * judge(task, "validation", scoring(model, task), VALIDATION_USERS)[measure]
            )
            if score >= sign * goal:
                return settings
            best = max(best, (score, settings), key=lambda pair: pair[0])
    return best[1]


def cell(seconds, score):
    return f"{score:.4f} in {seconds:.3g} s"


if __name__ == "__main__":
    header(
        "Model",
        "Task",
        "Peer",
        "Measure",
        "Peer, best",
        "Peer, quick",
        "Ours, default",
        "Ours, tuned",
        "Settings",
    )
    for name, task_name, peer in MATCHES:
        if name not in (sys.argv[1:] or [name]):
            continue
        task, tuned = load(task_name), json.loads(TUNED.read_text())[f"{peer} {task_name}"]
        measure, best = metric(peer, task), peer_on_test(peer, task, tuned["best"])
        same = tuned["quick"].items() <= tuned["best"].items()
        quick = best if same else peer_on_test(peer, task, tuned["quick"])
        settings = [{}]
        if name in TRIED:
            settings.append(soonest(name, task, measure, tuned["best"]["validation"]))
        ours = [fitted(name, task.final(), chosen) for chosen in settings]
        cells = [
            cell(seconds, judge(task.final(), "test", scoring(model, task))[measure])
            for seconds, model in ours
        ]
        chosen = ", ".join(f"{k}={v}" for k, v in settings[-1].items() if k != "early_stopping")
        row(name, task_name, peer, measure, cell(*best), cell(*quick), *[*cells, ""][:2], chosen)
