"""Small interactions with a known pattern."""

import numpy as np
import pandas as pd

from linkedmf import recommend as rec

RANKERS = {
    "evb": rec.EVB,
    "bpr": rec.BPR,
    "directau": rec.DirectAU,
    "warp": rec.LightFM,
    "lightfm-bpr": lambda **settings: rec.LightFM(loss="bpr", **settings),
    "logistic": lambda **settings: rec.LightFM(loss="logistic", **settings),
    "gmf": lambda **settings: rec.NCF(architecture="gmf", **settings),
    "mlp": lambda **settings: rec.NCF(architecture="mlp", **settings),
    "neumf": rec.NCF,
    "pmf": rec.PMF,
    "fm": rec.FM,
}
RATERS = {
    "evb": rec.EVB,
    "pmf": rec.PMF,
    "logistic": lambda **settings: rec.PMF(logistic=True, **settings),
    "constrained": lambda **settings: rec.PMF(constrained=True, **settings),
    "fm": rec.FM,
}
CLUBS = 3


def club(ids):
    """Users are text such as "u7", and items are multiples of ten."""
    return np.array([int(str(each).lstrip("u")) % CLUBS for each in np.atleast_1d(ids)])


def clicks(users=120, items=60, share=0.6, seed=0):
    """Each user chooses some of the items of that user's club, and no others."""
    rng = np.random.default_rng(seed)
    same = np.arange(users)[:, None] % CLUBS == np.arange(items) % CLUBS
    user, item = np.nonzero(same & (rng.random(same.shape) < share))
    return pd.DataFrame({"user": [f"u{each}" for each in user], "item": 10 * item})


def clubs_of(ids):
    """Features that give the club away, beside a column of noise."""
    noise = np.random.default_rng(0).normal(size=len(ids))
    return pd.DataFrame({"club": np.array(list("abc"))[club(ids)], "noise": noise}, list(ids))


def ratings(users=150, items=80, rank=2, share=0.4, noise=0.3, seed=0):
    """Ratings of mean 3, with biases and an interaction of variance 1. `truth` has no noise."""
    rng = np.random.default_rng(seed)
    left, right = rng.normal(size=(users, rank)), rng.normal(size=(items, rank))
    truth = (
        3 + left @ right.T / rank**0.5 + rng.normal(0, 0.4, (users, 1)) + rng.normal(0, 0.4, items)
    )
    user, item = np.nonzero(rng.random(truth.shape) < share)
    table = pd.DataFrame({"user": user, "item": item, "truth": truth[user, item]})
    return table.assign(rating=table["truth"] + rng.normal(0, noise, len(table))), left, right


def rmse(found, truth):
    return np.sqrt(np.mean((np.asarray(found) - np.asarray(truth)) ** 2))


def slope_of(function, values, step=1e-5):
    """The gradient of `function()` in the array `values`, by central differences."""
    slopes = np.empty(values.shape)
    for at in np.ndindex(values.shape):
        held = values[at]
        values[at] = held + step
        above = function()
        values[at] = held - step
        slopes[at], values[at] = (above - function()) / (2 * step), held
    return slopes
