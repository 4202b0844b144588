"""Write the simulated example in this folder: `python data/make_example.py`."""

from pathlib import Path

import numpy as np
import pandas as pd

import linkedmf as lmf

TISSUES = {"tumor": 40, "normal": 30}
PLANTED = [
    (["rna", "protein"], ["tumor", "normal"]),
    (["rna", "protein"], "tumor"),
    ("protein", ["tumor", "normal"]),
]


def example_tables():
    """Return the tables by file name. Protein has holes, and lacks four samples."""
    sizes = {"rna": 200, "protein": 120}
    study = lmf.simulate(
        sizes,
        TISSUES,
        modules=PLANTED,
        rank=[2, 1, 1],
        strength=(3, 6),
        noise_spread=0.3,
        missing=0.15,
    )
    rna = pd.concat([study.complete["rna", tissue] for tissue in TISSUES], axis=1)
    protein = pd.concat([study.data["protein", tissue].iloc[:, 2:] for tissue in TISSUES], axis=1)
    tissue = [name for name, size in TISSUES.items() for _ in range(size)]
    return {
        "rna.tsv": (rna + 8).round(2).rename_axis("feature"),
        "protein.tsv": protein.round(2).rename_axis("feature"),
        "samples.tsv": pd.DataFrame({"tissue": tissue}, rna.columns).rename_axis("sample"),
    }


def rating_tables(users=200, items=120):
    """Return ratings and items by file name. Users see, and like, mostly their own genres."""
    rng = np.random.default_rng(0)
    genres = np.array(["action", "comedy", "drama", "horror", "romance"])
    genre, tastes = rng.integers(len(genres), size=items), rng.normal(size=(users, len(genres)))
    liking = 0.8 * tastes[:, genre] + rng.normal(0, 0.4, items)
    seen = np.argsort(-(2 * liking + rng.gumbel(size=liking.shape)), axis=1)[:, :18]
    user, item = np.repeat(np.arange(users), seen.shape[1]), seen.ravel()
    stars = np.round(2.5 + liking[user, item] + rng.normal(0, 0.5, len(user))).clip(1, 5)
    names = np.array([f"i{number:03}" for number in range(1, items + 1)])
    ratings = {
        "item": names[item],
        "stars": stars.astype(int),
        "date": np.datetime64("2024-01-01") + rng.integers(366, size=len(user)),
    }
    described = {"genre": genres[genre], "year": rng.integers(1980, 2024, items)}
    return {
        "ratings.csv": pd.DataFrame(ratings, pd.Index([f"u{u + 1:03}" for u in user], name="user")),
        "items.csv": pd.DataFrame(described, pd.Index(names, name="item")),
    }


if __name__ == "__main__":
    for name, table in example_tables().items():
        table.to_csv(Path(__file__).with_name(name), sep="\t", na_rep="NA")
    for name, table in rating_tables().items():
        table.to_csv(Path(__file__).with_name(name))
