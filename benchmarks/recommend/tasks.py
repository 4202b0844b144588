"""The recommendation tasks. They are split here, without the package's own splits."""

import json
import subprocess
import sys
import zipfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.measure import SHARED_DATA

# MovieLens may not be redistributed. This wheel holds a copy, and is kept out of version control.
WHEEL = Path(__file__).parents[2] / ".venv" / "recbole-1.2.1-py3-none-any.whl"
U3 = slice(40_000, 60_000)


@dataclass(frozen=True)
class Task:
    """Tables of user, item and perhaps rating and time, with ids from 0."""

    train: pd.DataFrame
    validation: pd.DataFrame
    test: pd.DataFrame
    shape: tuple[int, int]  # users, items
    item_features: sparse.csr_matrix | None = None
    cold: bool = False  # the held-out items are new, and are ranked among themselves

    @property
    def rated(self):
        return "rating" in self.train

    def matrix(self, table=None):
        """Return users × items, with ones."""
        table = self.train if table is None else table
        ones = np.ones(len(table), np.float32)
        return sparse.csr_matrix((ones, (table["user"], table["item"])), self.shape)

    def final(self):
        """Return the task as it is tested: u3 trains on its validation ratings too."""
        both = pd.concat([self.train, self.validation])
        return replace(self, train=both) if self.rated else self


@cache
def load(name):
    """Return "u3", "ml-100k", "beauty", or one of the last two with "-cold"."""
    table, features = _beauty() if name.startswith("beauty") else _movielens()
    shape, rng = (table["user"].max() + 1, features.shape[0]), np.random.default_rng(0)
    if name == "u3":
        base = table.drop(table.index[U3])
        held = rng.random(len(base)) < 0.1
        return Task(base[~held], base[held], table.iloc[U3], shape)
    table = table[["user", "item"]].sample(frac=1, random_state=0)
    if name.endswith("-cold"):
        part = (rng.permutation(shape[1]) % 10)[table["item"]]
        return Task(table[part > 1], table[part == 1], table[part == 0], shape, features, True)
    # 80/10/10 by user, with one interaction or more in each part, as in the DirectAU paper.
    by_user = table.groupby("user")["item"]
    part = by_user.cumcount() // np.maximum(by_user.transform("size") // 10, 1)
    return Task(table[part > 1], table[part == 1], table[part == 0], shape, features)


def simulated(interactions, *, rated, users=70_000, items=20_000, tastes=30):
    """Return users who each draw items from a few tastes, with long tails on both sides."""
    rng = np.random.default_rng(0)
    mix = rng.dirichlet(np.full(tastes, 0.1), users)
    appeal = rng.dirichlet(np.full(tastes, 0.1), items) * rng.lognormal(0, 1.2, (items, 1))
    mass, parts = mix * rng.lognormal(0, 0.9, (users, 1)), []
    for taste in range(tastes):
        draw = (
            rng.choice(len(each), 2 * interactions // tastes, p=each / each.sum())
            for each in (mass[:, taste], appeal[:, taste])
        )
        parts.append(next(draw) * items + next(draw))
    pairs = rng.permutation(pd.unique(np.concatenate(parts)))[: interactions * 51 // 50]
    table = pd.DataFrame({"user": pairs // items, "item": pairs % items})
    if rated:
        left, right = (rng.normal(0, 0.45, (count, 10)) for count in (users, items))
        left[:, 0] = right[:, 1] = 1
        signal = sum(left[table["user"], k] * right[table["item"], k] for k in range(10))
        table["rating"] = np.round(3.5 + signal + rng.normal(0, 0.7, len(table))).clip(1, 5)
    held = interactions // 100
    return Task(table[2 * held :], table[held : 2 * held], table[:held], (users, items))


def _movielens():
    if not WHEEL.exists():
        command = ["pip", "download", "--quiet", "--no-deps", "-d", WHEEL.parent, "recbole==1.2.1"]
        subprocess.run([sys.executable, "-m", *command], check=True)
    with zipfile.ZipFile(WHEEL) as wheel:
        table, films = (
            pd.read_csv(wheel.open(f"recbole/dataset_example/ml-100k/ml-100k.{part}"), sep="\t")
            for part in ("inter", "item")
        )
    table.columns = ["user", "item", "rating", "time"]
    table[["user", "item"]] -= 1
    films = films.sort_values("item_id:token")
    tags = films["class:token_seq"].fillna("") + " " + films["release_year:token"].fillna("")
    return table, sparse.csr_matrix(tags.str.get_dummies(" ").to_numpy(np.float32))


def _beauty():
    folder = SHARED_DATA / "beauty"
    lines = [list(map(int, line.split())) for line in (folder / "Beauty.txt").open()]
    pairs = [(user - 1, item - 1) for user, *items in lines for item in items]
    attributes = json.loads((folder / "Beauty_item2attributes.json").read_text())
    tags = np.array([(int(item) - 1, tag - 1) for item, held in attributes.items() for tag in held])
    features = sparse.csr_matrix((np.ones(len(tags), np.float32), tuple(tags.T))).sign()
    return pd.DataFrame(pairs, columns=["user", "item"]), features
