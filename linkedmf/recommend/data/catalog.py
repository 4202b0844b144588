"""The interactions as the models see them: positions and plain arrays."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError, counted, listing
from linkedmf.linalg.arrays import Bools, Floats, Ints, Sparse
from linkedmf.linalg.kernels.products import enlarged, from_keys, keep_cells, rows_of
from linkedmf.recommend.data.features import Features
from linkedmf.recommend.data.ids import ITEM, SIDES, USER, appended, positions


@dataclass(frozen=True)
class Catalog:
    """The users, the items, and the interactions between them.

    Attributes
    ----------
    ids
        The users' ids and the items', in the order of their positions.
    pairs
        Users × items, as CSR with sorted indices. It holds ratings if `rated`, and otherwise ones.
    times
        In the order of `pairs.data`.
    columns
        The names that the user, item, rating and time had in the caller's table.
    features
        Those of the users and of the items, once a model has scaled them.
    fitted_items
        If these are the histories of new users, the items that the model was fitted on.
    """

    ids: Sequence[pd.Index]
    pairs: Sparse
    rated: bool
    times: Floats | None = None
    columns: Mapping[str, Hashable] = field(default_factory=dict)
    features: Sequence[Features | None] = (None, None)
    fitted_items: Ints | None = None

    @cached_property
    def users(self) -> Ints:
        """Each interaction's user."""
        return rows_of(self.pairs)

    @property
    def items(self) -> Ints:
        """Each interaction's item."""
        return np.asarray(self.pairs.indices)

    @property
    def keys(self) -> Ints:
        """Each interaction's position in the flattened matrix."""
        return self.users.astype(np.intp) * len(self.ids[ITEM]) + self.items

    @cached_property
    def counts(self) -> tuple[Ints, Ints]:
        """The number of interactions of each user, and of each item."""
        return np.diff(self.pairs.indptr), np.bincount(self.items, minlength=len(self.ids[ITEM]))

    @property
    def active(self) -> list[int]:
        """The number of users that have an interaction, and the number of items."""
        return [int(np.count_nonzero(counts)) for counts in self.counts]

    @cached_property
    def pool(self) -> Ints:
        """The items with an interaction in the fit. Negative examples come from these alone."""
        return np.flatnonzero(self.counts[ITEM]) if self.fitted_items is None else self.fitted_items

    @cached_property
    def popularity(self) -> Floats:
        """The share of users who chose each item."""
        return np.asarray(self.positives.counts[ITEM] / max(self.positives.active[USER], 1))

    @cached_property
    def positives(self) -> "Catalog":
        """The interactions that a ranking should put first: all but ratings of zero or less."""
        return replace(self.where(self.pairs.data > 0), rated=False) if self.rated else self

    def where(self, kept: Bools) -> "Catalog":
        """Return some of the interactions, among the same users and items."""
        times = None if self.times is None else self.times[kept]
        return replace(self, pairs=keep_cells(self.pairs, kept), times=times)

    def of_users(self, users: Ints) -> "Catalog":
        """Return some users alone. Their positions must be in rising order."""
        theirs = self.where(np.isin(self.users, users, kind="table"))
        of_users, of_items = self.features
        features = of_users and of_users.rows(users), of_items
        ids = self.ids[USER][users], self.ids[ITEM]
        return replace(theirs, ids=ids, pairs=theirs.pairs[users], features=features)

    def with_ids(self, more: Sequence[pd.Index]) -> "Catalog":
        """Return a catalogue that also knows these users and items. New ones come last."""
        new = [more[side][positions(self.ids[side], more[side]) < 0].unique() for side in SIDES]
        ids = list(map(appended, self.ids, new))
        shape = len(ids[USER]), len(ids[ITEM])
        features = [f and f.padded(count) for f, count in zip(self.features, shape, strict=True)]
        return replace(self, ids=ids, pairs=enlarged(self.pairs, shape), features=features)

    def with_entries(self, keys: Ints, values: Floats, times: Floats | None) -> "Catalog":
        """Return other interactions among these users and items."""
        order, shape = np.argsort(keys, kind="stable"), (len(self.ids[USER]), len(self.ids[ITEM]))
        pairs = from_keys(keys[order], values[order], shape)
        return replace(self, pairs=pairs, times=None if times is None else times[order])

    def reindexed(self, ids: Sequence[pd.Index]) -> "Catalog":
        """Return these interactions among other users and items, which include theirs."""
        users, items = (ids[side].get_indexer(self.ids[side]) for side in SIDES)
        keys = users[self.users] * len(ids[ITEM]) + items[self.items]
        return Catalog(ids, None, self.rated).with_entries(keys, self.pairs.data, self.times)

    def held_out_from(self, train: "Catalog", role: str) -> "Catalog":
        """Return these interactions among the ids of `train`. Raise if any is in both."""
        users, items = (positions(train.ids[side], self.ids[side]) >= 0 for side in SIDES)
        held = self.where(users[self.users] & items[self.items]).reindexed(train.ids)
        if (both := np.isin(held.keys, train.keys, assume_unique=True)).any():
            pairs = train.ids[USER][held.users[both]], train.ids[ITEM][held.items[both]]
            raise InputError(
                f"The {role} set has {counted(int(both.sum()), 'pair')} that the model trains on: "
                f"{listing(zip(*pairs, strict=True), 2)}. Divide the data with rec.split, which "
                "merges repeated pairs first."
            )
        if not held.pairs.nnz:
            raise InputError(f"No user and item of the {role} set are both in the training data.")
        return held
