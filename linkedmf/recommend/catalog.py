"""The interactions as the models see them: positions and plain arrays."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from linkedmf.core.errors import InputError, counted, listing
from linkedmf.core.grid.sparse import SparseBlock
from linkedmf.linalg.arrays import Bools, Floats, Ints, Sparse
from linkedmf.linalg.kernels.products import from_keys, rows_of, where
from linkedmf.recommend.described import Described
from linkedmf.recommend.features import Features
from linkedmf.recommend.ids import ITEM, SIDES, USER, joined, positions
from linkedmf.recommend.interactions import unlinked


@dataclass(frozen=True)
class Catalog:
    """Users × items.

    Attributes
    ----------
    pairs
        CSR with sorted indices: ratings if `rated`, else ones.
    times
        In the order of `pairs.data`.
    """

    ids: Sequence[pd.Index]
    pairs: Sparse
    rated: bool
    times: Floats | None = None
    features: Sequence[Features | None] = (None, None)
    columns: Mapping[str, Hashable] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Any) -> "Catalog":
        """Read the result of `interactions`."""
        ids, block, features = unlinked(data)
        scaled = [Features.of(each) if each else None for each in features]
        return cls(
            ids, block.matrix.T, bool(np.isnan(block.absent)), block.times, scaled, block.columns
        )

    @property
    def block(self) -> SparseBlock:
        """The interactions, as items × users."""
        return SparseBlock(self.pairs.T, np.nan if self.rated else 0.0, self.times, self.columns)

    @cached_property
    def users(self) -> Ints:
        """Each interaction's user."""
        return rows_of(self.pairs)

    @property
    def items(self) -> Ints:
        """Each interaction's item."""
        return np.asarray(self.pairs.indices)

    @cached_property
    def counts(self) -> tuple[Ints, Ints]:
        """The number of interactions of each user, and of each item."""
        return np.diff(self.pairs.indptr), np.bincount(self.items, minlength=len(self.ids[ITEM]))

    @cached_property
    def pool(self) -> Ints:
        """The items that have an interaction. Only those serve as negatives."""
        return np.flatnonzero(self.counts[ITEM])

    @cached_property
    def popularity(self) -> Floats:
        """The share of users who chose each item."""
        users, items = self.positives.counts
        return np.asarray(items / max(int(np.count_nonzero(users)), 1))

    @cached_property
    def positives(self) -> "Catalog":
        """The interactions that a ranking should put first: all but ratings of zero or less."""
        return replace(self.where(self.pairs.data > 0), rated=False) if self.rated else self

    def where(self, kept: Bools) -> "Catalog":
        """Return some of the interactions, among the same users and items."""
        times = None if self.times is None else self.times[kept]
        return replace(self, pairs=where(self.pairs, kept), times=times)

    def of_users(self, users: Ints) -> "Catalog":
        """Return some users alone. Their positions must be in rising order."""
        own = self.where(np.isin(self.users, users, kind="table"))
        of_users, of_items = self.features
        features = of_users and of_users.rows(users), of_items
        ids = self.ids[USER][users], self.ids[ITEM]
        return replace(own, ids=ids, pairs=own.pairs[users], features=features)

    def with_ids(self, ids: Sequence[pd.Index]) -> "Catalog":
        """Return a catalogue that also knows these users and items. New ones come last."""
        ids = [joined(known, more) for known, more in zip(self.ids, ids, strict=True)]
        shape = len(ids[USER]), len(ids[ITEM])
        ends = np.pad(self.pairs.indptr, (0, shape[USER] - len(self.ids[USER])), mode="edge")
        features = [
            own and own.updated(Described(labels, own.labels, sparse.csr_array((len(labels), 0))))
            for own, labels in zip(self.features, ids, strict=True)
        ]
        pairs = sparse.csr_array((self.pairs.data, self.items, ends), shape)
        return replace(self, ids=ids, pairs=pairs, features=features)

    def apart(self, other: "Catalog", role: str) -> "Catalog":
        """Return `other`'s interactions among these users and items. Raise if any is also here."""
        known = [positions(self.ids[side], other.ids[side]) >= 0 for side in SIDES]
        placed = other.where(known[USER][other.users] & known[ITEM][other.items]).placed(self.ids)
        if (both := np.isin(placed.keys, self.keys, assume_unique=True)).any():
            pairs = self.ids[USER][placed.users[both]], self.ids[ITEM][placed.items[both]]
            raise InputError(
                f"The {role} set has {counted(int(both.sum()), 'pair')} that the model trains on: "
                f"{listing(zip(*pairs, strict=True), 2)}. Divide the data with rec.split, which "
                "merges repeated pairs first."
            )
        if not placed.pairs.nnz:
            raise InputError(f"No user and item of the {role} set are both in the training data.")
        return placed

    def placed(self, ids: Sequence[pd.Index]) -> "Catalog":
        """Return these interactions among other users and items, which include theirs."""
        users, items = (ids[side].get_indexer(self.ids[side]) for side in SIDES)
        keys = users[self.users] * len(ids[ITEM]) + items[self.items]
        return replace(self, ids=ids, features=(None, None)).holding(
            keys, self.pairs.data, self.times
        )

    @property
    def keys(self) -> Ints:
        """Each interaction's position in the flattened matrix."""
        return self.users.astype(np.intp) * len(self.ids[ITEM]) + self.items

    def holding(self, keys: Ints, values: Floats, times: Floats | None) -> "Catalog":
        """Return other interactions among these users and items."""
        order, shape = np.argsort(keys, kind="stable"), (len(self.ids[USER]), len(self.ids[ITEM]))
        pairs = from_keys(keys[order], values[order], shape)
        return replace(self, pairs=pairs, times=None if times is None else times[order])
