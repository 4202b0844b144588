"""The package's models on a task."""

import numpy as np

from linkedmf import recommend as rec


def as_data(task, table=None, features=False):
    """Return a task's training table, or another, as the package takes it."""
    table = task.train if table is None else table
    return rec.interactions(
        table,
        rating="rating" if task.rated else None,
        time="time" if "time" in table else None,
        item_features=task.item_features if features else None,
    )


def scoring(model, task):
    """Return the model's scores in the form that `judge` takes, through its public methods."""
    if task.rated:
        return lambda held: model.predict(held["user"], held["item"], times=held.get("time"))
    among = np.union1d(task.validation["item"], task.test["item"]) if task.cold else None
    # Enough that twenty are left when a user's validation items are hidden.
    k = len(among) if task.cold else 20 + task.validation["user"].value_counts().max()

    def score(users):
        found = model.recommend(users, k=k, items=among)
        rows = np.argsort(users)[np.searchsorted(np.sort(users), found["user"])]
        scores = np.full((len(users), task.shape[1]), -np.inf, np.float32)
        scores[rows, found["item"]] = -found["rank"]
        return scores

    return score
