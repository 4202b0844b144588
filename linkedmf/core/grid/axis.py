"""One side of a grid: its sets, and the labels in each."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError, listing, quote
from linkedmf.linalg.arrays import Bools, spans

KINDS = ("row set", "column set")
_LEVELS = (("row_set", "feature"), ("col_set", "sample"))


@dataclass(frozen=True, eq=False)
class Axis:
    """The row sets of a grid with their features, or its column sets with their samples."""

    side: int
    names: tuple[Hashable, ...]
    labels: tuple[pd.Index, ...]

    @cached_property
    def sizes(self) -> list[int]:
        """The number of labels in each set."""
        return [len(labels) for labels in self.labels]

    @cached_property
    def spans(self) -> list[slice]:
        """Where each set lies in the whole grid."""
        return spans(self.sizes)

    @cached_property
    def index(self) -> pd.MultiIndex:
        """(set, label) for the whole grid."""
        # Built from codes, because names of mixed types cannot be sorted.
        codes, labels = self.labels[0].append(list(self.labels[1:])).factorize()
        levels: list[Any] = [self.name_index, labels]
        positions: list[Any] = [np.repeat(np.arange(len(self.names)), self.sizes), codes]
        return pd.MultiIndex(levels, positions, names=_LEVELS[self.side])

    @cached_property
    def name_index(self) -> pd.Index:
        """The names of the sets."""
        return pd.Index(self.names, name=_LEVELS[self.side][0], tupleize_cols=False)

    def position(self, name: Hashable) -> int:
        """Return the position of a set."""
        if name not in self.names:
            kind = KINDS[self.side]
            raise InputError(
                f"There is no {kind} {quote(name)}. The {kind}s are {listing(self.names)}."
            )
        return self.names.index(name)

    def within(self, positions: Sequence[int]) -> Bools:
        """Mark the labels of some sets in the whole grid."""
        return np.repeat(np.isin(np.arange(len(self.names)), positions), self.sizes)
